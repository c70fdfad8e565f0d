"""Groups with shared memory and barriers: wavefronts, blocked factorisations and transforms."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

STRIP = 256
PYRAMID = 16
HAAR = 512
WALSH = 1024


def _pathfinder_inputs():
    cols = 250000
    groups = -(-cols // (STRIP - 2 * PYRAMID))
    arguments = [integers(1, (PYRAMID, cols), 0, 10), integers(2, cols, 0, 50), zeros(cols, np.int32)]
    return arguments, {"grid": groups * STRIP, "group": STRIP}


@workload(_pathfinder_inputs)
def pathfinder(wall, source, result):
    """The cheapest paths down several rows of a grid, in strips with shrinking halos."""
    previous = mc.shared(STRIP, np.int32)
    t = mc.local_id(0)
    rows, cols = wall.shape
    col = mc.group_id(0) * (STRIP - 2 * rows) - rows + t
    cost = np.int32(1000000)
    if 0 <= col < cols:
        cost = source[col]
    for row in range(rows):
        previous[t] = cost
        mc.barrier()
        if row < t < STRIP - 1 - row and 0 <= col < cols:
            cost = min(previous[t - 1], previous[t], previous[t + 1]) + wall[row, col]
        mc.barrier()
    if rows <= t < STRIP - rows and col < cols:
        result[col] = cost


def _haar_wavelet_inputs():
    n = 4096
    return [uniform(1, (n, HAAR), -1, 1), zeros((n, HAAR))], {"grid": n * HAAR // 2, "group": HAAR // 2}


@workload(_haar_wavelet_inputs)
def haar_wavelet(signals, out):
    """The full Haar decomposition of each signal, with half as many items busy at each level."""
    smooth = mc.shared(HAAR, np.float32)
    s = mc.group_id(0)
    t = mc.local_id(0)
    smooth[t] = signals[s, t]
    smooth[t + HAAR // 2] = signals[s, t + HAAR // 2]
    mc.barrier()
    busy = HAAR // 2
    while busy > 0:
        average = np.float32(0)
        if t < busy:
            a, b = smooth[2 * t], smooth[2 * t + 1]
            average = (a + b) * 0.70710678
            out[s, busy + t] = (a - b) * 0.70710678
        mc.barrier()
        if t < busy:
            smooth[t] = average
        mc.barrier()
        busy //= 2
    if t == 0:
        out[s, 0] = smooth[0]


def _jpeg_dct_inputs():
    shape = (1024, 1280)
    k, n = np.indices((8, 8))
    basis = (np.cos((2 * n + 1) * k * np.pi / 16) * np.where(k == 0, 8**-0.5, 0.5)).astype(np.float32)
    steps = (11.3 + 4.1 * (k + n)).astype(np.float32)
    return [integers(1, shape, 0, 256, np.uint8), basis, steps, zeros(shape, np.int16)], {
        "grid": shape,
        "group": (8, 8),
    }


@workload(_jpeg_dct_inputs, strays=0.001)
def jpeg_dct(image, basis, steps, out):
    """The 8x8 discrete cosine transform of each block, quantised."""
    block = mc.shared((8, 8), np.float32)
    half_done = mc.shared((8, 8), np.float32)
    ty, tx = mc.local_id(0), mc.local_id(1)
    y, x = mc.global_id(0), mc.global_id(1)
    block[ty, tx] = np.float32(image[y, x]) - 128
    mc.barrier()
    total = np.float32(0)
    for k in range(8):
        total += basis[ty, k] * block[k, tx]
    half_done[ty, tx] = total
    mc.barrier()
    total = np.float32(0)
    for k in range(8):
        total += half_done[ty, k] * basis[tx, k]
    out[y, x] = np.int16(math.floor(total / steps[ty, tx] + 0.5))


def _walsh_hadamard_inputs():
    n = 600
    return [uniform(1, (n, WALSH), -1, 1), zeros((n, WALSH))], {"grid": n * 256, "group": 256}


@workload(_walsh_hadamard_inputs)
def walsh_hadamard(x, out):
    """The Walsh-Hadamard transform of each row, in radix-4 passes."""
    data = mc.shared(WALSH, np.float32)
    row = mc.group_id(0)
    t = mc.local_id(0)
    for k in range(t, WALSH, mc.group_size(0)):
        data[k] = x[row, k]
    stride = WALSH // 4
    while stride > 0:
        mc.barrier()
        low = t & (stride - 1)
        base = ((t - low) << 2) + low
        a, b = data[base], data[base + stride]
        c, d = data[base + 2 * stride], data[base + 3 * stride]
        data[base] = (a + c) + (b + d)
        data[base + stride] = (a + c) - (b + d)
        data[base + 2 * stride] = (a - c) + (b - d)
        data[base + 3 * stride] = (a - c) - (b - d)
        stride >>= 2
    mc.barrier()
    for k in range(t, WALSH, mc.group_size(0)):
        out[row, k] = data[k] / 32
