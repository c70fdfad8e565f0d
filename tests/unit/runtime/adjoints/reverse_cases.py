"""Kernels `(x, out)` over two arrays of 16 by 6 floats, with a work-item for each row, in groups of 8."""

import math

import numpy as np

import manycore as mc

_MANY = tuple(range(40))


def branches(x, out):
    i = mc.global_id(0)
    root = np.sqrt(x[i, 0])  # NaN where no branch uses it
    if x[i, 0] > 0:
        out[i, 0] = root * x[i, 1]
    elif x[i, 1] > 0:
        out[i, 1] = x[i - 1, 2] ** 2
        return
    assert x[i, 3] < 5
    out[i, 2] *= x[i, 3]


def nested_recurrences(x, out):
    i = mc.global_id(0)
    a = x[i, 0]
    for j in range(x.shape[1]):
        b, at = a, 0
        for k in range(j):
            for _ in range(x.shape[1] // 3):
                b = math.sin(b + x[i, at // 2]) * x[i, k]
            at += 2
        a = a * 0.5 + b
        out[i, j] = a


def _first_large(row, scale):
    for k in range(len(row)):
        scale *= 1 + row[k] / 4
        if row[k] > 0.5:
            return scale * row[k]
    return -scale


def early_exits(x, out):
    i = mc.global_id(0)
    light, total = x.dtype.type(1), x.dtype.type(0)
    for j in range(len(x)):
        for k in range(x.shape[1]):
            if x[j, k] * x[i, 0] < 0:
                continue
            light *= 1 - x[j, k] * x[i, 0] / 2
            if light < 0.2:
                out[i, 1] = light * total
                return
            if x[j, k] > 0.6:
                break
            total += light * _first_large(x[j], x[i, 1])
        else:
            total *= x[i, 2]
    out[i, 0] = total


def sum_with_break(x, out):
    i = mc.global_id(0)
    total, state = x.dtype.type(0), i
    for j in range(len(x)):
        state = (state * 5 + 3) % 16
        for k in range(x.shape[1]):
            if total > 4:
                break
            if x[j, k] > -0.5:
                total += x[state, k] ** 2 * x[i, 0]
    out[i, 0] = total


def unknown_length(x, out):
    i = mc.global_id(0)
    a, b = x[i, 0] ** 2 + 1, x[i, 1]
    while a < 30:
        c = a
        while c > 1.5:
            c = math.sqrt(c) + b / 100
        a, b = a * 1.3 + c, math.cos(a * b / 10)
    out[i, 0] = a * b


def in_place(x, out):
    i = mc.global_id(0)
    for k in range(1, x.shape[1]):
        x[i, k] = math.tanh(x[i, k - 1] * x[i, k]) + out[i, k - 1]
        out[i, k] *= x[i, k]
        if x[i, k] > 0:
            for j in range(k):
                out[i, j] *= x[i, j]


def ends_by_its_own_writes(x, out):
    i = mc.global_id(0)
    while abs(out[i, 0]) < 20:
        out[i, 0] *= 2 + x[i, 0] * x[i, 1]
        x[i, 1] = math.sin(out[i, 0] / 9)


def local_memory(x, out):
    i = mc.global_id(0)
    state = mc.local(6, x.dtype)
    for j in range(len(x)):
        fresh = mc.local(6, x.dtype)
        for k in range(x.shape[1]):
            fresh[(k + i) % 6] = state[k] * x[j, k] + x[i, k]
        for k in range(x.shape[1]):
            state[k] = math.sin(fresh[k]) * fresh[5 - k]
    for k in range(x.shape[1]):
        out[i, k] = state[k] ** 2


def sum_over_temporaries(x, out):
    i = mc.global_id(0)
    total = x.dtype.type(0)
    for j in range(len(x)):
        powers = mc.local(6, x.dtype)
        for k in range(int(3 + 3 * x[j, 0])):
            for n in range(k + 1):
                powers[n] = powers[n] * x[i, k] + x[j, n]
        total += powers[j % 3] ** 2
    out[i, 0] = total


def many_exits(x, out):
    i = mc.global_id(0)
    a = x[i, 0]
    for k in _MANY:
        a = a * x[i, k % 6] + x[i, 0]
        if a > 2.5 - k / 16:
            break
    out[i, 0] = a


def sorts_locally(x, out):
    i = mc.global_id(0)
    row = mc.local(6, x.dtype)
    for k in range(x.shape[1]):
        at = k
        while at > 0 and row[at - 1] > x[i, k]:
            row[at] = row[at - 1] * 0.9
            at -= 1
        row[at] = x[i, k]
    for k in range(x.shape[1]):
        out[i, k] = row[k] * row[0]


def tiles(x, out):
    i, own = mc.global_id(0), mc.local_id(0)
    tile, light, total = mc.shared((8, 2), x.dtype), x.dtype.type(1), x.dtype.type(0)
    for start in range(0, len(x), 8):
        tile[own] = x[start + own, :2] * x[start + own, 2]
        mc.barrier()
        if i != 3:
            for k in range(8):
                total += light * math.sin(tile[k, 0] * x[i, 3])
                light *= 1 - tile[k, 1] ** 2 / 3
        mc.barrier()
    out[i, 0] = total * tile[own, 0]


def tree_product(x, out):
    i, own = mc.global_id(0), mc.local_id(0)
    part, step = mc.shared(8, x.dtype), 4
    part[own] = 1 + x[i, 0]
    mc.barrier()
    while step:
        if own < step:
            part[own] *= part[own + step]
        mc.barrier()
        step //= 2
    out[i - own, 0] = part[0]  # all items store it


def collectives(x, out):
    i = mc.global_id(0)
    a = x[i, 0] + 2
    while mc.group_any(a < 9):
        a *= 1.2 + mc.group_sum(x[i, 1] * a) ** 2 / mc.group_max(a) ** 2 / 9
    out[i, 0] = mc.group_scan(a * x[i, 2]) * mc.group_broadcast(a, 3) + mc.group_min(x[i, 3])


def atomic_sums(x, out):
    i, own = mc.global_id(0), mc.local_id(0)
    bins = mc.shared(2, x.dtype)
    bins[own % 2] = 0
    mc.barrier()
    mc.atomic_add(bins, int(x[i, 0] > 0), x[i, 1] ** 2)
    mc.barrier()
    for k in range(x.shape[1]):
        mc.atomic_add(out, (int(x[i, k] * 7), k), x[i, k] * bins[k % 2])


def slices(x, out):
    i = mc.global_id(0)
    row = np.exp(x[i] - x[i].max())
    for _ in range(x.shape[1] // 2):
        row = row[::-1] * x[i - 1] + row.sum() / 8
    out[i] *= row / np.linalg.norm(x[i])


def linear_algebra(x, out):
    i = mc.global_id(0)
    matrix = np.outer(x[i, :3], x[i - 1, :3]) + 3 * np.eye(3, dtype=x.dtype)
    out[i, :3] = np.linalg.solve(matrix, x[i, 3:6])


def complex_numbers(x, out):
    i = mc.global_id(0)
    z = c = (x[i, 0] + 1j * x[i, 1]) / 2
    for _ in range(x.shape[1]):
        if abs(z) > 1:
            break
        z = z * z / (2 + c) + c
    out[i, 0], out[i, 1] = z.real, np.exp(z).imag


PLAIN = [branches, nested_recurrences, early_exits, sum_with_break, unknown_length, in_place, ends_by_its_own_writes]
PLAIN += [local_memory, sum_over_temporaries, many_exits, sorts_locally, slices, linear_algebra, complex_numbers]
COOPERATIVE = [tiles, tree_product, collectives, atomic_sums]
