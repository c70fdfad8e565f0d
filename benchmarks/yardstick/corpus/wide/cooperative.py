"""Groups that cooperate through shared memory: reductions, tiles and trellises."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _tile_equalise_inputs():
    shape = (768, 1024)
    return [(255 * uniform(1, shape) ** 2).astype(np.uint8), zeros(shape, np.uint8)], {
        "grid": (192, 256),
        "group": (16, 16),
    }


@workload(_tile_equalise_inputs)
def tile_equalise(image, out):
    """Equalises the histogram of each 64x64 tile, by shared atomics and a scan."""
    bins = mc.shared(256, np.int32)
    ty, tx = mc.local_id(0), mc.local_id(1)
    t, top, left = 16 * ty + tx, 64 * mc.group_id(0), 64 * mc.group_id(1)
    bins[t] = 0
    mc.barrier()
    for y in range(top + ty, top + 64, 16):
        for x in range(left + tx, left + 64, 16):
            mc.atomic_add(bins, image[y, x], 1)
    for level in range(8):
        mc.barrier()
        earlier = bins[t - (1 << level)] if t >= 1 << level else 0
        mc.barrier()
        bins[t] += earlier
    mc.barrier()
    for y in range(top + ty, top + 64, 16):
        for x in range(left + tx, left + 64, 16):
            out[y, x] = bins[image[y, x]] * 255 // 4096


def _cross_entropy_rows_inputs():
    n = 151
    return [uniform(1, (n, 5003), -6, 6), integers(2, n, 0, 5003), zeros(n)], {"grid": n * 128, "group": 128}


@workload(_cross_entropy_rows_inputs)
def cross_entropy_rows(logits, labels, loss):
    """Each row's loss, from running maxima and sums that are merged in a tree."""
    peaks = mc.shared(128, np.float32)
    sums = mc.shared(128, np.float32)
    row, t = mc.group_id(0), mc.local_id(0)
    peak, total = logits[row, t], np.float32(1)
    for k in range(t + 128, logits.shape[1], 128):
        v = logits[row, k]
        if v > peak:
            peak, total = v, total * math.exp(peak - v) + 1
        else:
            total += math.exp(v - peak)
    peaks[t], sums[t] = peak, total
    half = 64
    while half > 0:
        mc.barrier()
        if t < half:
            peak = max(peaks[t], peaks[t + half])
            sums[t] = sums[t] * math.exp(peaks[t] - peak) + sums[t + half] * math.exp(peaks[t + half] - peak)
            peaks[t] = peak
        half //= 2
    if t == 0:
        loss[row] = peaks[0] + math.log(sums[0]) - logits[row, labels[row]]


def _viterbi_trellis_inputs():
    n, steps = 47, 101
    model = [uniform(2, (32, 32), -6, 0), uniform(3, (20, 32), -5, 0)]
    results = [zeros((n, steps, 32), np.uint8), zeros((n, 32))]
    return [integers(1, (n, steps), 0, 20, np.uint8), *model, *results], {"grid": n * 32, "group": 32}


@workload(_viterbi_trellis_inputs)
def viterbi_trellis(symbols, transition, emission, back, final):
    """The forward pass of Viterbi's algorithm, with a group a sequence and an item a state."""
    score = mc.shared((2, 32), np.float32)
    n, s = mc.group_id(0), mc.local_id(0)
    score[0, s] = 0
    for t in range(symbols.shape[1]):
        mc.barrier()
        best, origin = score[t & 1, 0] + transition[0, s], 0
        for p in range(1, 32):
            candidate = score[t & 1, p] + transition[p, s]
            if candidate > best:
                best, origin = candidate, p
        score[(t + 1) & 1, s] = best + emission[symbols[n, t], s]
        back[n, t, s] = origin
    final[n, s] = score[symbols.shape[1] & 1, s]


def _floyd_warshall_blocks_inputs():
    n = 601
    return [integers(1, (n, 16, 16), 1, 1000)], {"grid": (n, 16, 16), "group": (1, 16, 16)}


@workload(_floyd_warshall_blocks_inputs)
def floyd_warshall_blocks(distance):
    """All shortest paths within each graph of sixteen vertices, in place."""
    d = mc.shared((16, 16), np.int32)
    g, i, j = mc.global_id(0), mc.local_id(1), mc.local_id(2)
    d[i, j] = 0 if i == j else distance[g, i, j]
    for k in range(16):
        mc.barrier()
        through = d[i, k] + d[k, j]
        if through < d[i, j]:
            d[i, j] = through
    distance[g, i, j] = d[i, j]


def _acoustic_wave_tiles_inputs():
    shape = (768, 1024)
    fields = [uniform(1, shape, -1, 1), uniform(2, shape, 0.05, 0.2), uniform(3, shape, -1, 1)]
    return fields, {"grid": shape, "group": (8, 32)}


@workload(_acoustic_wave_tiles_inputs)
def acoustic_wave_tiles(now, courant, other):
    """A fourth-order leapfrog step from a tile with a halo. `other` goes from the last step to the next."""
    tile = mc.shared((12, 36), np.float32)
    ty, tx = mc.local_id(0), mc.local_id(1)
    for k in range(32 * ty + tx, 12 * 36, 256):
        y, x = 8 * mc.group_id(0) + k // 36 - 2, 32 * mc.group_id(1) + k % 36 - 2
        tile[k // 36, k % 36] = now[y, x] if 0 <= y < now.shape[0] and 0 <= x < now.shape[1] else 0
    mc.barrier()
    j, i = ty + 2, tx + 2
    near = tile[j - 1, i] + tile[j + 1, i] + tile[j, i - 1] + tile[j, i + 1]
    far = tile[j - 2, i] + tile[j + 2, i] + tile[j, i - 2] + tile[j, i + 2]
    y, x = mc.global_id(0), mc.global_id(1)
    other[y, x] = 2 * tile[j, i] - other[y, x] + courant[y, x] * (4 / 3 * near - far / 12 - 5 * tile[j, i])


def _pack_deltas_inputs():
    n = 4001
    values = np.cumsum(integers(1, (n, 128), 0, 256) >> integers(2, (n, 1), 0, 7), axis=1).astype(np.uint32)
    return [values, zeros(n, np.uint8), zeros((n, 128), np.uint32)], {"grid": n * 128, "group": 128}


@workload(_pack_deltas_inputs)
def pack_deltas(values, widths, packed):
    """Packs the gaps in each block of a posting list into as few bits as its largest needs."""
    words = mc.shared(129, np.uint32)
    largest = mc.shared(1, np.uint32)
    b, t = mc.group_id(0), mc.local_id(0)
    gap = values[b, t] - values[b, t - 1] if t > 0 else values[b, 0]
    words[t] = 0
    if t == 0:
        largest[0] = 0
    mc.barrier()
    mc.atomic_max(largest, 0, gap)
    mc.barrier()
    width = 1
    while width < 32 and largest[0] >> width != 0:
        width += 1
    word, shift = t * width // 32, t * width % 32
    mc.atomic_add(words, word, gap << shift)
    if shift + width > 32:
        mc.atomic_add(words, word + 1, gap >> (32 - shift))
    mc.barrier()
    if t < 4 * width:
        packed[b, t] = words[t]
    if t == 0:
        widths[b] = width


def _kernel_density_tiles_inputs():
    n = 1001
    points = [uniform(1, (n, 2), 0, 5, np.float64), uniform(2, (777, 2), 0, 5, np.float64)]
    return [*points, 0.4, zeros(n, np.float64)], {"grid": 1024, "group": 64}


@workload(_kernel_density_tiles_inputs)
def kernel_density_tiles(queries, samples, bandwidth, density):
    """A Gaussian density estimate in the plane, with the samples staged in shared memory."""
    tile = mc.shared((64, 2), np.float64)
    i, t = mc.global_id(0), mc.local_id(0)
    x, y = queries[min(i, len(queries) - 1), 0], queries[min(i, len(queries) - 1), 1]
    total, scale = 0.0, -0.5 / bandwidth**2
    for start in range(0, len(samples), 64):
        if start + t < len(samples):
            tile[t, 0], tile[t, 1] = samples[start + t, 0], samples[start + t, 1]
        mc.barrier()
        for k in range(min(64, len(samples) - start)):
            total += math.exp(scale * ((x - tile[k, 0]) ** 2 + (y - tile[k, 1]) ** 2))
        mc.barrier()
    if i < len(queries):
        density[i] = -total * scale / (math.pi * len(samples))


def _ensemble_percentiles_inputs():
    n = 2003
    return [uniform(1, (n, 51), 270, 300), zeros((n, 11))], {"grid": n * 64, "group": 64}


@workload(_ensemble_percentiles_inputs)
def ensemble_percentiles(members, out):
    """The deciles of 51 forecasts at each station. Each item ranks one forecast by counting."""
    values = mc.shared(64, np.float32)
    s, t = mc.group_id(0), mc.local_id(0)
    n = members.shape[1]
    if t < n:
        values[t] = members[s, t]
    mc.barrier()
    if t < n:
        rank = 0
        for k in range(n):
            if values[k] < values[t] or (values[k] == values[t] and k < t):
                rank += 1
        if rank % 5 == 0:
            out[s, rank // 5] = values[t]
