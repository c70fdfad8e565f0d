"""Audio and radio: resampling, detection and error correction."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _polyphase_resample_inputs():
    n, up, down, taps = 200003, 160, 147, 24
    t = np.arange(taps) - taps / 2 + np.arange(up)[:, None] / up
    bank = (np.sinc(t) * np.cos(np.pi * t / taps) ** 2).astype(np.float32)
    return [uniform(1, n * down // up + 1, -1, 1), bank, down, zeros(n)], {"grid": n}


@workload(_polyphase_resample_inputs)
def polyphase_resample(x, bank, down, out):
    """Resamples by a rational factor, with one filter for each phase."""
    i = mc.global_id(0)
    up, taps = bank.shape
    phase = i * down % up
    newest = i * down // up
    total = np.float32(0)
    for k in range(min(taps, newest + 1)):
        total += bank[phase, k] * x[newest - k]
    out[i] = total


def _goertzel_tones_inputs():
    n = 1201
    tones = np.array([697, 770, 852, 941, 1209, 1336, 1477, 1633], np.float32)
    return [integers(1, (n, 205), -9000, 9000, np.int16), tones, zeros((n, 8))], {"grid": (n, 8)}


@workload(_goertzel_tones_inputs)
def goertzel_tones(frames, tones, power):
    """The power of each dialling tone in each frame of 16-bit audio."""
    f, k = mc.global_id(0), mc.global_id(1)
    coefficient = 2 * math.cos(2 * math.pi * tones[k] / 8000)
    s1 = s2 = np.float32(0)
    for t in range(frames.shape[1]):
        s1, s2 = np.float32(frames[f, t]) / 32768 + coefficient * s1 - s2, s1
    power[f, k] = s1 * s1 + s2 * s2 - coefficient * s1 * s2


def _cfar_detect_inputs():
    shape = (127, 500)
    return [-np.log(uniform(1, shape, 1e-6, 1)), np.float32(3.5), zeros(shape, np.uint8)], {"grid": shape}


@workload(_cfar_detect_inputs, strays=0.001)
def cfar_detect(power, factor, hits):
    """Marks radar cells that stand out from a ring of their neighbours. The Doppler axis wraps."""
    d, r = mc.global_id(0), mc.global_id(1)
    dopplers, ranges = power.shape
    noise, cells = np.float32(0), 0
    for i in range(-3, 4):
        for j in range(-6, 7):
            if abs(i) <= 1 and abs(j) <= 2:
                continue
            if 0 <= r + j < ranges:
                noise += power[(d + i + dopplers) % dopplers, r + j]
                cells += 1
    hits[d, r] = 1 if power[d, r] * cells > factor * noise else 0


def _reed_solomon_parity_inputs():
    powers = [1]
    for _ in range(254):
        powers.append((powers[-1] << 1) ^ (0x11D if powers[-1] & 128 else 0))
    logs = zeros(256, np.uint8)
    logs[powers] = np.arange(255)
    n = 901
    tables = [logs, np.array(powers * 2, np.uint8), integers(2, 16, 0, 255, np.uint8)]
    return [integers(1, (n, 188), 0, 256, np.uint8), *tables, zeros((n, 16), np.uint8)], {"grid": n}


@workload(_reed_solomon_parity_inputs)
def reed_solomon_parity(packets, logs, powers, generator_logs, parity):
    """Sixteen parity bytes for each packet, by polynomial division in GF(256)."""
    p = mc.global_id(0)
    register = mc.local(17, np.uint8)
    for i in range(packets.shape[1]):
        feedback = packets[p, i] ^ register[0]
        for k in range(16):
            register[k] = register[k + 1]
        if feedback != 0:
            for k in range(16):
                register[k] ^= powers[int(logs[feedback]) + int(generator_logs[k])]
    for k in range(16):
        parity[p, k] = register[k]
