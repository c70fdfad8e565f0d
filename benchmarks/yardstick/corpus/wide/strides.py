"""Grid-stride loops and group collectives, as GPU programmers write them."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _weighted_moments_inputs():
    n = 2000003
    return [uniform(1, n, -1, 3), uniform(2, n), zeros((32, 3))], {"grid": 32 * 256, "group": 256}


@workload(_weighted_moments_inputs)
def weighted_moments(x, weights, partial):
    """Each group's share of the sums behind a weighted mean and variance."""
    s0 = s1 = s2 = np.float32(0)
    for k in range(mc.global_id(0), len(x), mc.grid_size(0)):
        s0 += weights[k]
        s1 += weights[k] * x[k]
        s2 += weights[k] * x[k] * x[k]
    s0, s1, s2 = mc.group_sum(s0), mc.group_sum(s1), mc.group_sum(s2)
    if mc.local_id(0) == 0:
        g = mc.group_id(0)
        partial[g, 0], partial[g, 1], partial[g, 2] = s0, s1, s2


def _gated_blend_inputs():
    n = 1500007
    return [uniform(1, n, -4, 4), uniform(2, n), uniform(3, n), zeros(n)], {"grid": 4096}


@workload(_gated_blend_inputs)
def gated_blend(gate, new, old, out):
    """A highway layer's mix, by a grid far smaller than the arrays."""
    k = mc.global_id(0)
    while k < out.size:
        share = 1 / (1 + math.exp(-gate[k]))
        out[k] = share * new[k] + (1 - share) * old[k]
        k += mc.grid_size(0)


def _quantise_rows_inputs():
    shape = (509, 3001)
    return [uniform(1, shape, -3, 3), zeros(shape, np.int8), zeros(509)], {"grid": 509 * 128, "group": 128}


@workload(_quantise_rows_inputs, strays=0.001)
def quantise_rows(x, codes, scales):
    """Rounds each row to 8 bits, scaled by its largest magnitude."""
    row, t = mc.group_id(0), mc.local_id(0)
    peak = np.float32(0)
    for k in range(t, x.shape[1], mc.group_size(0)):
        peak = max(peak, abs(x[row, k]))
    scale = mc.group_max(peak) / 127
    for k in range(t, x.shape[1], mc.group_size(0)):
        codes[row, k] = np.int8(round(x[row, k] / scale))
    if t == 0:
        scales[row] = scale


def _compact_hits_inputs():
    shape = (301, 4099)
    outputs = [zeros(shape, np.int32), zeros(301, np.int32)]
    return [integers(1, shape, 0, 4096, np.uint16), 3000, *outputs], {"grid": 301 * 64, "group": 64}


@workload(_compact_hits_inputs)
def compact_hits(samples, threshold, places, counts):
    """Lists where each channel of a detector passes a threshold, in order."""
    channel, t = mc.group_id(0), mc.local_id(0)
    found = 0
    for start in range(0, samples.shape[1], 64):
        hit = 1 if start + t < samples.shape[1] and samples[channel, start + t] > threshold else 0
        rank = mc.group_scan(hit)
        if hit == 1:
            places[channel, found + rank - 1] = start + t
        found += mc.group_broadcast(rank, 63)
    if t == 0:
        counts[channel] = found
