"""Kernels that between them use what the yardstick's README promises."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

Rows = mc.Array[np.float32, (None, 3)]
GRAVITY = np.array((0, -9.8, 0.5), np.float32)
STEPS = ((0, 1), (1, 0), (2, 2))
TAPS = (0.25, 0.5, 0.25)


def _extremes(values, scale=2):
    low, where = math.inf, 0
    for k, value in enumerate(values):
        if value < low:
            low, where = value, k
        if value > 0.97:
            return scale * low, k
    return scale * low, where


def _scale_into(out, values, factor):
    for k in reversed(range(len(out))):
        out[k] = factor * values[k]


@workload(lambda: ([uniform(1, (37, 37)), integers(2, 37, 1, 37), zeros((37, 37)), zeros((37, 5))], {"grid": 37}))
def views(a, lengths, scaled, out):
    i = mc.global_id(0)
    row = a[i, : lengths[i]]
    if i % 3 == 0:
        row = a[1:, i]
    low, where = _extremes(row)
    out[i, 0], out[i, 1] = low, where / 37
    _scale_into(scaled[i, 2:-1], a.T[i], row[-1])
    total = np.float32(0)
    for x, y in zip(row[1:], a[i], strict=False):
        total += x * y
    for dy, dx in STEPS:
        total += TAPS[dx] * a[(i + dy) % 37][dx]
    out[i, 2] = total / row.size
    k = 0
    while k < 30 and _extremes(a[i, k : k + 4], scale=1)[0] > 0.1:
        k += 1
    out[i, -1] = k / 30


def _unit(v):
    v = v / np.linalg.norm(v)
    return v


def _damp(v, rate):
    v *= rate
    v[0] += 0.125


@workload(
    lambda: ([uniform(1, (37, 3), -1, 1), uniform(2, 111, -1, 1), zeros((37, 5, 3)), zeros((2, 3))], {"grid": 37})
)
def vectors(x: Rows, flat, out, sums):
    i = mc.global_id(0)
    p, v = x[i], flat[3 * i : 3 * i + 3].copy()
    for step in range(3):
        old = p
        p = p + 0.01 * (v + GRAVITY)
        v = np.cross(p - old, v) + _unit(p) if p[step] > 0 else np.clip(v, -0.5, 0.5)
        _damp(v, 0.9)
    p, v = v, p
    out[i, 0] = p
    out[i, 1] += np.where(v > 0, v, np.abs(v).max()) ** 2
    m = np.outer(p, v) + 5 * np.eye(3, dtype=np.float32)
    m[0] += p
    out[i, 2] = np.linalg.solve(m, v) + (m.T @ np.stack((p, v, p))).sum(axis=0) / np.linalg.det(m)
    a, b, c = x[i]
    out[i, 3] = (a, b * np.trace(m) / 15, c)
    out[i, 4] = np.array((v @ m)[i % 3] * np.ones(3), np.float32) / 5
    mc.atomic_add(sums, i % 2, p)


@workload(lambda: ([uniform(1, 37, 0.1, 0.9), zeros((37, 6)), zeros(2), zeros(2, np.int64)], {"grid": 8}))
def functions(x, out, largest, bits):
    for i in range(mc.global_id(0), len(x), mc.grid_size(0)):
        v = x[i]
        out[i, 0] = math.cbrt(-v) + math.hypot(v, 1) + np.exp2(v) + math.expm1(v)
        out[i, 1] = math.log2(v) + math.log10(v) + math.log1p(v) + math.pow(v, v)
        out[i, 2] = math.sinh(v) + math.cosh(v) + math.tanh(v) + np.arctan2(v, 2) + math.asin(v) + math.tan(v)
        out[i, 3] = round(9 * v) + math.trunc(-3 * v) + np.floor(4 * v) + math.copysign(v, v - 0.5)
        out[i, 4] = mc.rsqrt(v) + mc.fma(v, v, v) + math.fmod(7 * v, 2)
        out[i, 5] = i.bit_count() + min(i, np.iinfo(np.int8).max) % 3 + x.dtype.type(i) / 37
        mc.atomic_max(largest, i % 2, v)
        mc.atomic_or(bits, i % 2, np.int64(1) << i)


def _share(value):
    return value / mc.group_sum(value) + mc.local_id(0)


@workload(
    lambda: (
        [uniform(1, 64, dtype=np.float64), zeros((64, 4), np.float64), zeros(1, np.float64)],
        {"grid": 64, "group": 16},
    )
)
def collectives(x, out, total):
    i = mc.global_id(0)
    tile = mc.shared((2, 16), np.float64)
    _scale_into(tile[:, mc.local_id(0)], x[i // 2 :], 3)
    mc.barrier()
    out[i, 0] = _share(x[i]) + _extremes(tile[1])[0]
    out[i, 1] = mc.group_scan(x[i]) + mc.group_broadcast(x[i], 3)
    out[i, 2] = mc.group_min(x[i]) + mc.group_max(i) / 64
    out[i, 3] = int(mc.group_any(x[i] > 0.95)) + 2 * int(mc.group_all(x[i] > 0.05)) + mc.group_sum(x[i] > 0.5)
    mc.atomic_add(total, 0, x[i])
