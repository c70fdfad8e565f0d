"""Sums, extremes, votes, scans and broadcasts over a group."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import between, blank, noise, table

TYPES = tuple(map(np.dtype, ("uint8", "int16", "uint32", "int64", "uint64", "float16", "float32", "float64")))


def collect(x, source, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = mc.group_sum(a)
    out[1, i] = mc.group_min(a)
    out[2, i] = mc.group_max(a)
    out[3, i] = mc.group_scan(a)
    out[4, i] = mc.group_broadcast(a, source)
    out[5, i] = mc.group_broadcast(a, mc.group_id(0) % mc.group_size(0))
    out[6, i] = mc.group_any(a == x[1])
    out[7, i] = mc.group_all(a != x[1])


@case(each=(1, 2, 7, 32, 65, 200))
def group_sizes(trial, size):
    x = noise(np.int32, 3 * size)
    trial.agrees(collect, x, size - 1, table(x.size, rows=8), grid=x.size, group=size)


@case(each=TYPES)
def types(trial, dtype):
    # Floats are small whole numbers, so that their sums are exact in any order.
    x = between(-20, 20, 111, dtype) if dtype.kind == "f" else noise(dtype, 111)
    trial.agrees(collect, x, 20, table(111, dtype, 8), grid=111, group=37)


@case("ieee")
def nan_and_infinity(trial):
    x = between(1, 20, 148, np.float32)
    x[[5, 40, 80, 81]] = np.nan, np.inf, np.inf, -np.inf
    x[111:] = -x[111:]
    trial.agrees(collect, x, 20, table(148, np.float32, 8), grid=148, group=37)


def collect_in_a_volume(x, out):
    z, y, k = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    a = x[z, y, k]
    out[0, z, y, k] = mc.group_sum(a)
    out[1, z, y, k] = mc.group_scan(a)
    out[2, z, y, k] = mc.group_max(a - mc.group_min(a))
    out[3, z, y, k] = mc.group_broadcast(a, 11)
    out[4, z, y, k] = mc.group_sum(1) + mc.group_scan(2)
    out[5, z, y, k] = mc.group_sum(k * y - z)
    out[6, z, y, k] = mc.group_scan(a > 50)
    out[7, z, y, k] = mc.group_all(a) + 2 * mc.group_any(z)


@case()
def several_axes(trial):
    x = between(0, 99, (4, 6, 10))
    for group in ((2, 3, 5), (1, 6, 2)):
        trial.agrees(collect_in_a_volume, x, table(x.shape, rows=8), grid=x.shape, group=group)


def mean_of(value):
    return mc.group_sum(value) // mc.group_size(0)


def converge(x, out):
    i = mc.global_id(0)
    value, iterations = x[i], 0
    while mc.group_any(value > 1):
        if value > 1:
            value //= 2
        iterations += 1
    out[0, i] = iterations
    value = x[i]
    while True:
        value += mc.local_id(0) + 1
        if mc.group_all(value > 60):
            break
    out[1, i] = value
    if mean_of(x[i]) % 2:
        value = mc.group_scan(value)
    for _ in range(mc.group_max(x[i]) % 4):
        value -= mean_of(value)
    out[2, i] = value


@case(each=(5, 70))
def results_decide_control_flow(trial, size):
    x = between(50, 99, 4 * size) * np.repeat(np.int32([1, 2, 9, 30]), size)
    trial.agrees(converge, x, table(x.size, rows=3), grid=x.size, group=size)


def compact(x, counts, out):
    i, group = mc.global_id(0), mc.group_id(0)
    keep = i < len(x) and x[i] > 0
    slot = mc.group_scan(np.int32(keep)) - 1
    total = mc.group_broadcast(slot, mc.group_size(0) - 1) + 1
    if keep:
        out[group, slot] = x[i]
    counts[group] = total


@case()
def compaction(trial):
    trial.agrees(compact, between(-9, 9, 130), blank(3), blank((3, 48)), grid=144, group=48)
