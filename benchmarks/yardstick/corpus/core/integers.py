"""Integer work: hashes, bit tricks, codecs, searches and sorting networks."""

import numpy as np
from inputs import integers, workload, zeros

import manycore as mc


def _mix64(key):
    h = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return h ^ (h >> np.uint64(31))


def _hash_join_probe_inputs():
    slots, built, n = 1 << 17, 70000, 600000
    universe = integers(1, 100000, 1, 2**63, np.uint64)
    keys, rows = [0] * slots, [-1] * slots
    for row, slot in enumerate((_mix64(universe[:built]) % np.uint64(slots)).tolist()):
        while keys[slot]:
            slot = (slot + 1) % slots
        keys[slot], rows[slot] = int(universe[row]), row
    probes = universe[integers(2, n, 0, len(universe))]
    return [np.array(keys, np.uint64), np.array(rows, np.int32), probes, zeros(n, np.int32)], {"grid": n}


@workload(_hash_join_probe_inputs)
def hash_join_probe(keys, rows, probes, matches):
    """Looks 64-bit keys up in an open-addressed table, with linear probing."""
    i = mc.global_id(0)
    key = probes[i]
    mask = len(keys) - 1
    slot = int(_mix64(key) & np.uint64(mask))
    found = np.int32(-1)
    while keys[slot] != 0:
        if keys[slot] == key:
            found = rows[slot]
            break
        slot = (slot + 1) & mask
    matches[i] = found


def _base64_digit(v):
    if v < 26:
        return v + 65
    if v < 52:
        return v + 71
    if v < 62:
        return v - 4
    return np.int32(43) if v == 62 else np.int32(47)


def _base64_encode_inputs():
    size = 6000001
    n = (size + 2) // 3
    return [integers(1, size, 0, 256, np.uint8), zeros(4 * n, np.uint8)], {"grid": n}


@workload(_base64_encode_inputs)
def base64_encode(data, text):
    """Encodes three bytes as four characters, padding the last group."""
    i = mc.global_id(0)
    left = len(data) - 3 * i
    word = np.int32(data[3 * i]) << 16
    if left > 1:
        word |= np.int32(data[3 * i + 1]) << 8
    if left > 2:
        word |= np.int32(data[3 * i + 2])
    text[4 * i] = _base64_digit(word >> 18)
    text[4 * i + 1] = _base64_digit((word >> 12) & 63)
    text[4 * i + 2] = _base64_digit((word >> 6) & 63) if left > 1 else np.int32(61)
    text[4 * i + 3] = _base64_digit(word & 63) if left > 2 else np.int32(61)


def _adpcm_decode_inputs():
    n, size = 4000, 256
    steps = np.minimum(np.round(7 * 1.1 ** np.arange(89)), 32767).astype(np.int32)
    adjust = np.array([-1, -1, -1, -1, 2, 4, 6, 8], np.int32)
    rng = np.random.default_rng(1)
    codes = rng.choice(8, (n, size, 2), p=[0.2, 0.22, 0.2, 0.16, 0.1, 0.06, 0.04, 0.02]) + 8 * rng.integers(
        0, 2, (n, size, 2)
    )
    packed = (codes[..., 0] | codes[..., 1] << 4).astype(np.uint8)
    headers = [integers(2, n, -5000, 5000, np.int16), integers(3, n, 0, 60, np.uint8)]
    return [packed, *headers, steps, adjust, zeros((n, 2 * size), np.int16)], {"grid": n}


@workload(_adpcm_decode_inputs)
def adpcm_decode(packed, first_sample, first_index, steps, adjust, samples):
    """Decodes IMA-style 4-bit ADPCM audio, a block to each item."""
    block = mc.global_id(0)
    sample = np.int32(first_sample[block])
    index = np.int32(first_index[block])
    for t in range(samples.shape[1]):
        byte = np.int32(packed[block, t >> 1])
        code = byte >> 4 if (t & 1) != 0 else byte & 15
        step = steps[index]
        delta = step >> 3
        if (code & 4) != 0:
            delta += step
        if (code & 2) != 0:
            delta += step >> 1
        if (code & 1) != 0:
            delta += step >> 2
        if (code & 8) != 0:
            sample = max(sample - delta, -32768)
        else:
            sample = min(sample + delta, 32767)
        index = min(max(index + adjust[code & 7], 0), 88)
        samples[block, t] = np.int16(sample)


def _sort_rows_of_eight_inputs():
    n = 600000
    return [integers(1, (n, 8), -(10**9), 10**9), zeros((n, 8), np.int32)], {"grid": n}


@workload(_sort_rows_of_eight_inputs)
def sort_rows_of_eight(rows, out):
    """Batcher's odd-even merge network of 19 comparators, on each row."""
    i = mc.global_id(0)
    a, b, c, d = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
    e, f, g, h = rows[i, 4], rows[i, 5], rows[i, 6], rows[i, 7]
    a, b = min(a, b), max(a, b)
    c, d = min(c, d), max(c, d)
    e, f = min(e, f), max(e, f)
    g, h = min(g, h), max(g, h)
    a, c = min(a, c), max(a, c)
    b, d = min(b, d), max(b, d)
    e, g = min(e, g), max(e, g)
    f, h = min(f, h), max(f, h)
    b, c = min(b, c), max(b, c)
    f, g = min(f, g), max(f, g)
    a, e = min(a, e), max(a, e)
    b, f = min(b, f), max(b, f)
    c, g = min(c, g), max(c, g)
    d, h = min(d, h), max(d, h)
    c, e = min(c, e), max(c, e)
    d, f = min(d, f), max(d, f)
    b, c = min(b, c), max(b, c)
    d, e = min(d, e), max(d, e)
    f, g = min(f, g), max(f, g)
    out[i, 0] = a
    out[i, 1] = b
    out[i, 2] = c
    out[i, 3] = d
    out[i, 4] = e
    out[i, 5] = f
    out[i, 6] = g
    out[i, 7] = h
