"""Kernels whose work-items cooperate, through barriers and collectives."""

import math

import numpy as np

import manycore as mc
from benchmarks.pictures import photograph
from benchmarks.workloads import BLOCK, TILE, Workload, uniform, zeros

PATCH = 64
POINTS = 2 * BLOCK


def block_scan(x, out):
    me = mc.local_id(0)
    sums = mc.shared(BLOCK, np.float32)
    total = x[mc.global_id(0)]
    reach = 1
    while reach < BLOCK:
        sums[me] = total
        mc.barrier()
        if me >= reach:
            total += sums[me - reach]
        mc.barrier()
        reach *= 2
    out[mc.global_id(0)] = total


def tiled_transpose(a, out):
    row, col = mc.local_id(0), mc.local_id(1)
    tile = mc.shared((TILE, TILE + 1), np.float32)
    tile[row, col] = a[mc.global_id(0), mc.global_id(1)]
    mc.barrier()
    out[mc.group_id(1) * TILE + row, mc.group_id(0) * TILE + col] = tile[col, row]


def bitonic_sort(x, out):
    me = mc.local_id(0)
    keys = mc.shared(BLOCK, np.float32)
    mine = x[mc.global_id(0)]
    run = 2
    while run <= BLOCK:
        gap = run // 2
        while gap > 0:
            keys[me] = mine
            mc.barrier()
            other = keys[me ^ gap]
            keeps_smaller = ((me & run) == 0) == ((me & gap) == 0)
            mine = min(mine, other) if keeps_smaller else max(mine, other)
            mc.barrier()
            gap //= 2
        run *= 2
    out[mc.global_id(0)] = mine


def patch_histograms(image, out):
    """A histogram for each patch of an image, as adaptive equalisation needs."""
    me = mc.local_id(0) * TILE + mc.local_id(1)
    counts = mc.shared(256, np.int32)
    counts[me] = 0
    mc.barrier()
    top, left = mc.group_id(0) * PATCH, mc.group_id(1) * PATCH
    for row in range(mc.local_id(0), PATCH, TILE):
        for col in range(mc.local_id(1), PATCH, TILE):
            mc.atomic_add(counts, image[top + row, left + col], 1)
    mc.barrier()
    out[mc.group_id(0), mc.group_id(1), me] = counts[me]


def layer_norm(x, gain, bias, out):
    row, me, width = mc.group_id(0), mc.local_id(0), x.shape[1]
    total = np.float32(0)
    for j in range(me, width, BLOCK):
        total += x[row, j]
    mean = mc.group_sum(total) / width
    squares = np.float32(0)
    for j in range(me, width, BLOCK):
        squares += (x[row, j] - mean) ** 2
    scale = 1 / math.sqrt(mc.group_sum(squares) / width + 1e-5)
    for j in range(me, width, BLOCK):
        out[row, j] = (x[row, j] - mean) * scale * gain[j] + bias[j]


def batched_fft(twiddles, x, out):
    """Stockham's radix-2 transform of each row."""
    row, me = mc.group_id(0), mc.local_id(0)
    data = mc.shared(POINTS, np.complex64)
    even, odd = x[row, me], x[row, me + BLOCK]
    span = 1
    while span < POINTS:
        k = me & (span - 1)
        odd *= twiddles[k * (BLOCK // span)]
        data[2 * me - k] = even + odd
        data[2 * me - k + span] = even - odd
        mc.barrier()
        even, odd = data[me], data[me + BLOCK]
        mc.barrier()
        span *= 2
    out[row, me], out[row, me + BLOCK] = even, odd


def signals(n):
    twiddles = np.exp(-2j * np.pi * np.arange(BLOCK) / POINTS).astype(np.complex64)
    return [twiddles, uniform(1, (n, 2 * POINTS), -1, 1).view(np.complex64), zeros(n, POINTS, dtype=np.complex64)]


def histograms_reference(image, out):
    rows, cols = np.indices(image.shape) // PATCH
    return np.bincount(np.ravel_multi_index((rows, cols, image), out.shape).ravel(), None, out.size).reshape(out.shape)


def layer_norm_reference(x, gain, bias, out):
    x = x.astype(np.float64)
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias


WORKLOADS = {
    "block_scan": Workload(
        block_scan,
        2**23,
        lambda n: ([uniform(1, n), zeros(n)], {"grid": n, "group": BLOCK}),
        lambda x, out: x.reshape(-1, BLOCK).cumsum(1, np.float64).ravel(),
    ),
    "tiled_transpose": Workload(
        tiled_transpose,
        3200,
        lambda n: ([uniform(1, (n, n)), zeros(n, n)], {"grid": (n, n), "group": (TILE, TILE)}),
        lambda a, out: a.T.copy(),
    ),
    "bitonic_sort": Workload(
        bitonic_sort,
        2**20,
        lambda n: ([uniform(1, n), zeros(n)], {"grid": n, "group": BLOCK}),
        lambda x, out: np.sort(x.reshape(-1, BLOCK)).ravel(),
    ),
    "patch_histograms": Workload(
        patch_histograms,
        32,
        lambda n: (
            [photograph(n * PATCH), zeros(n, n, 256, dtype=np.int32)],
            {"grid": (n * TILE, n * TILE), "group": (TILE, TILE)},
        ),
        histograms_reference,
    ),
    "layer_norm": Workload(
        layer_norm,
        4096,
        lambda n: (
            [uniform(1, (n, 1024), -2, 3), uniform(2, 1024, 0.5, 1.5), uniform(3, 1024), zeros(n, 1024)],
            {"grid": n * BLOCK, "group": BLOCK},
        ),
        layer_norm_reference,
    ),
    "batched_fft": Workload(
        batched_fft,
        2048,
        lambda n: (signals(n), {"grid": n * BLOCK, "group": BLOCK}),
        lambda twiddles, x, out: np.fft.fft(x.astype(np.complex128)),
    ),
}
