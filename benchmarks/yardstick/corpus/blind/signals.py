"""Images, scans and sound."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

FRAME = 256


def _spectrogram_frames_inputs():
    frames, hop = 900, 128
    audio = uniform(41, frames * hop + FRAME, -1, 1)
    angle = -2 * np.pi * np.arange(FRAME // 2) / FRAME
    twiddle = np.stack((np.cos(angle), np.sin(angle))).astype(np.float32)
    args = [audio, np.hanning(FRAME).astype(np.float32), twiddle, hop, zeros((frames, FRAME // 2))]
    return args, {"grid": frames * 128, "group": 128}


@workload(_spectrogram_frames_inputs)
def spectrogram_frames(audio, window, twiddle, hop, power):
    """The log power spectrum of each windowed frame, by a Stockham FFT in shared memory."""
    frame, t = mc.group_id(0), mc.local_id(0)
    re = mc.shared((2, FRAME), np.float32)
    im = mc.shared((2, FRAME), np.float32)
    half = FRAME // 2
    for k in range(t, FRAME, half):
        re[0, k] = audio[frame * hop + k] * window[k]
        im[0, k] = 0.0
    mc.barrier()
    for stage in range(8):
        src, dst = stage % 2, (stage + 1) % 2
        span = 1 << stage
        k = t & (span - 1)
        c, s = twiddle[0, k * (half >> stage)], twiddle[1, k * (half >> stage)]
        br = c * re[src, t + half] - s * im[src, t + half]
        bi = s * re[src, t + half] + c * im[src, t + half]
        j = 2 * (t - k) + k
        re[dst, j], im[dst, j] = re[src, t] + br, im[src, t] + bi
        re[dst, j + span], im[dst, j + span] = re[src, t] - br, im[src, t] - bi
        mc.barrier()
    power[frame, t] = 10.0 * math.log10(re[0, t] ** 2 + im[0, t] ** 2 + 1e-3)


def _carve_seams_inputs():
    h, w, seams = 180, 240, 24
    scratch = [zeros((h, w), np.uint8), zeros((h, w), np.int32)]
    return [integers(42, (h, w), 0, 256, np.uint8), *scratch, zeros((seams, h), np.int32)], {"grid": 1}


@workload(_carve_seams_inputs)
def carve_seams(image, carved, cost, seams):
    """Narrows a grey image by removing its cheapest vertical seams one at a time."""
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            carved[y, x] = image[y, x]
    for s in range(len(seams)):
        for y in range(h):
            for x in range(w):
                left, right = max(x - 1, 0), min(x + 1, w - 1)
                energy = abs(int(carved[y, right]) - int(carved[y, left]))
                energy += abs(int(carved[min(y + 1, h - 1), x]) - int(carved[max(y - 1, 0), x]))
                if y > 0:
                    energy += min(cost[y - 1, left], cost[y - 1, x], cost[y - 1, right])
                cost[y, x] = energy
        first, last = 0, w
        for y in range(h - 1, -1, -1):
            at = first
            for x in range(first + 1, last):
                if cost[y, x] < cost[y, at]:
                    at = x
            seams[s, y] = at
            for x in range(at, w - 1):
                carved[y, x] = carved[y, x + 1]
            first, last = max(at - 1, 0), min(at + 2, w)
        w -= 1


def _fan_beam_backproject_inputs():
    size, views, bins = 120, 90, 192
    angle = np.linspace(0, 2 * np.pi, views, endpoint=False, dtype=np.float32)
    sinogram = uniform(43, (views, bins)) * np.hanning(bins).astype(np.float32)
    return [sinogram, np.cos(angle), np.sin(angle), 300.0, 0.8, zeros((size, size))], {"grid": (size, size)}


@workload(_fan_beam_backproject_inputs)
def fan_beam_backproject(sinogram, cosines, sines, source_distance, pitch, image):
    """Weighted backprojection of a filtered fan-beam CT scan from a flat detector."""
    row, col = mc.global_id(0), mc.global_id(1)
    views, bins = sinogram.shape
    x = np.float32(col) - 0.5 * np.float32(image.shape[1] - 1)
    y = np.float32(row) - 0.5 * np.float32(image.shape[0] - 1)
    total = np.float32(0)
    for v in range(views):
        zoom = source_distance / (source_distance + x * sines[v] - y * cosines[v])
        u = zoom * (x * cosines[v] + y * sines[v]) / pitch + 0.5 * np.float32(bins - 1)
        k = math.floor(u)
        if 0 <= k < bins - 1:
            f = u - np.float32(k)
            total += zoom * zoom * ((1 - f) * sinogram[v, k] + f * sinogram[v, k + 1])
    image[row, col] = total * math.pi / np.float32(views)


def _inner(a, b):
    total = 0.0
    for x, y in zip(a, b):  # noqa: B905
        total += x * y
    return total


def _levinson(r, a):
    error = r[0]
    a[0] = 1.0
    for m in range(1, len(a)):
        acc = 0.0
        for j in range(m):
            acc += a[j] * r[m - j]
        k = -acc / error
        a[m] = 0.0
        for j in range(m // 2 + 1):
            a[j], a[m - j] = a[j] + k * a[m - j], a[m - j] + k * a[j]
        error *= 1.0 - k * k
    return error


def _linear_prediction_inputs():
    frames, length, hop, order = 1500, 400, 160, 16
    speech = np.convolve(uniform(44, frames * hop + length, -1, 1, np.float64), 0.8 ** np.arange(20), "same")
    return [speech, length, hop, zeros((frames, order + 1), np.float64), zeros(frames, np.float64)], {"grid": frames}


@workload(_linear_prediction_inputs)
def linear_prediction(speech, length, hop, coefficients, gain):
    """Each frame's LPC coefficients, by autocorrelation and the Levinson-Durbin recursion."""
    f = mc.global_id(0)
    frame = speech[f * hop : f * hop + length]
    r = mc.local(33, np.float64)
    for lag in range(coefficients.shape[1]):
        r[lag] = _inner(frame[: length - lag], frame[lag:])
    gain[f] = math.sqrt(_levinson(r, coefficients[f]))


def _census_disparity_inputs():
    h, w = 96, 160
    left = integers(45, (h, w), 0, 1 << 24, np.uint32)
    right = np.roll(left, -9, axis=1) ^ (integers(46, (h, w), 0, 1 << 24, np.uint32) & np.uint32(0x5A5A5A))
    return [left, right, 32, zeros((h, w), np.uint8)], {"grid": (h, w)}


@workload(_census_disparity_inputs)
def census_disparity(left, right, disparities, out):
    """Stereo matching of census codes over 3 by 3 windows, where an ambiguous match gives 255."""
    y, x = mc.global_id(0), mc.global_id(1)
    h, w = left.shape
    if y == 0 or x == 0 or y == h - 1 or x == w - 1:
        out[y, x] = 255
        return
    best, second, found = 1000, 1000, 0
    for d in range(min(disparities, x)):
        cost = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                cost += int((left[y + dy, x + dx] ^ right[y + dy, x + dx - d]).bit_count())
        if cost < best:
            best, second, found = cost, best, d
        elif cost < second:
            second = cost
    out[y, x] = found if best * 10 < second * 9 else 255
