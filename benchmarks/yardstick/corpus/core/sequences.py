"""Sequences: dynamic programming, strings, time series and rolling windows."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

WARP_LENGTH = 96
RNA_LENGTH = 40
CAPACITY = 200


def _time_warp_distance_inputs():
    n = 3000
    series = np.cumsum(uniform(1, (n, WARP_LENGTH), -1, 1), axis=1)
    return [np.cumsum(uniform(2, WARP_LENGTH, -1, 1)), series, zeros(n), 12], {"grid": n}


@workload(_time_warp_distance_inputs)
def time_warp_distance(query, series, distance, band):
    """Dynamic time warping of each series against a query, within a band."""
    cost = mc.local((2, WARP_LENGTH + 1), np.float32)
    s = mc.global_id(0)
    for j in range(WARP_LENGTH + 1):
        cost[0, j] = 1e30
        cost[1, j] = 1e30
    cost[0, 0] = 0
    for i in range(1, WARP_LENGTH + 1):
        now = i % 2
        before = 1 - now
        first = max(1, i - band)
        cost[now, first - 1] = 1e30
        for j in range(first, min(WARP_LENGTH, i + band) + 1):
            d = series[s, i - 1] - query[j - 1]
            cost[now, j] = d * d + min(cost[before, j - 1], cost[before, j], cost[now, j - 1])
    distance[s] = math.sqrt(cost[WARP_LENGTH % 2, WARP_LENGTH])


def _rolling_zscore_inputs():
    shape = (100, 2500)
    prices = 100 + np.cumsum(uniform(1, shape, -1, 1, np.float64), axis=1)
    return [prices, zeros(shape, np.float64), 50], {"grid": shape}


@workload(_rolling_zscore_inputs)
def rolling_zscore(prices, out, window):
    """How many deviations each price lies from the mean of its trailing window."""
    s = mc.global_id(0)
    t = mc.global_id(1)
    first = max(0, t - window + 1)
    count = t - first + 1
    if count < 2:
        out[s, t] = 0
        return
    mean = np.float64(0)
    for k in range(first, t + 1):
        mean += prices[s, k]
    mean /= count
    squares = np.float64(0)
    for k in range(first, t + 1):
        squares += (prices[s, k] - mean) ** 2
    out[s, t] = (prices[s, t] - mean) / math.sqrt(squares / (count - 1))


def _rna_fold_inputs():
    n = 2000
    return [integers(1, (n, RNA_LENGTH), 0, 4, np.uint8), zeros(n, np.int32)], {"grid": n}


@workload(_rna_fold_inputs)
def rna_fold(bases, pairs):
    """Nussinov's algorithm: the most base pairs that each short RNA can form."""
    table = mc.local((RNA_LENGTH, RNA_LENGTH), np.int16)
    s = mc.global_id(0)
    for i in range(RNA_LENGTH - 1, -1, -1):
        table[i, i] = 0
        for j in range(i + 1, RNA_LENGTH):
            best = np.int32(0)
            if j - i > 3 and np.int32(bases[s, i]) + np.int32(bases[s, j]) == 3:
                best = np.int32(table[i + 1, j - 1]) + 1
            for k in range(i, j):
                best = max(best, np.int32(table[i, k]) + np.int32(table[k + 1, j]))
            table[i, j] = np.int16(best)
    pairs[s] = table[0, RNA_LENGTH - 1]


def _knapsack_inputs():
    n = 2000
    return [integers(1, (n, 32), 1, 50), integers(2, (n, 32), 1, 100), zeros(n, np.int32)], {"grid": n}


@workload(_knapsack_inputs)
def knapsack(weights, values, out):
    """The best value of a 0/1 knapsack, a problem to each item."""
    best = mc.local(CAPACITY + 1, np.int32)
    p = mc.global_id(0)
    for room in range(CAPACITY + 1):
        best[room] = 0
    for item in range(weights.shape[1]):
        weight = int(weights[p, item])
        value = values[p, item]
        for room in range(CAPACITY, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    out[p] = best[CAPACITY]
