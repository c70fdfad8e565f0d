"""Vectors and matrices: arithmetic on whole arrays, and which of them are one array."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, between, blank, noise

Vectors = mc.Array[None, (None, 3)]
Matrices = mc.Array[None, (None, 3, 3)]

GRAVITY = np.array((0, -9.8, 0.5), np.float32)
TYPES = tuple(map(np.dtype, ("float32", "float64", "float16", "int32", "uint8")))


def rows(count, dtype=np.float32):
    return blank((count, LINE, 3), dtype)


def arithmetic(x: Vectors, m: Matrices, out):
    i = mc.global_id(0)
    a, b = x[i], x[-1 - i]
    out[0, i] = a + b * 2 - a[0]
    out[1, i] = np.where(a < b, a, 1) + np.minimum(a, b)
    out[2, i] = (m[i] * a).sum(axis=0) + (m[i].T - b[:, None]).max(axis=1)
    out[3, i] = m[i] @ a + b @ m[i]
    out[4, i] = np.cross(a, b)
    out[5, i] = (np.outer(a, b) @ m[i].T)[1]
    out[6, i] = np.dot(a, b), np.trace(m[i]), m[i].sum()
    out[7, i] = a.argmin(), (a > b).any(), np.all(a != 7)
    out[8, i] = np.clip(a, 1, 5)[::-1]
    first, second, third = abs(a)
    out[9, i] = np.array((third, first, second)) + np.eye(3, dtype=a.dtype)[i % 3]


@case(each=TYPES)
def operations(trial, dtype):
    x, m = (
        between(0, 11, shape, dtype) if dtype.kind in "iu" else noise(dtype, shape)
        for shape in ((LINE, 3), (LINE, 3, 3))
    )
    trial.agrees(arithmetic, x, m, rows(10, dtype), grid=LINE)


def algebra(m: mc.Array[np.float32, (None, 4, 4)], out):
    i = mc.global_id(0)
    for n in (1, 2, 3, 4):
        part = m[i, :n, :n] + 40 * np.eye(n)
        out[i, n - 1, :n, :n] = np.linalg.inv(part)
        out[i, 4, 0, n - 1] = np.linalg.det(part)
        out[i, 4, 1, n - 1] = np.linalg.norm(part[0])


@case("ieee")
def inverses_and_determinants(trial):
    trial.agrees(
        algebra, noise(np.float32, (LINE, 4, 4)) / 2, blank((LINE, 5, 4, 4), np.float32), grid=LINE, float32=True
    )


def invert(m: Matrices, out):
    out[mc.global_id(0)] = np.linalg.inv(m[mc.global_id(0)])


@case()
def a_singular_matrix_is_a_fault(trial):
    m = np.tile(np.eye(3, dtype=np.float32), (LINE, 1, 1))
    m[70, 2] = m[70, 1]
    trial.faults(invert, m, np.zeros_like(m), grid=LINE, item=70, says=["singular"])


def doubled(v):
    v *= 2
    return v


def larger(a, b):
    if a.sum() > b.sum():
        return a
    return b


def sharing(x: Vectors, out):
    i = mc.global_id(0)
    a = x[i].copy()
    b = a
    b += 1
    out[0, i] = a
    row = x[i]
    x[i, 0] = 5
    out[1, i] = row
    row[:] = row[::-1]
    x[i, 1:] += x[i, :2]
    m = np.outer(a, row)
    m += m.T
    column = m[:, 1]
    doubled(column)
    out[2, i] = m[2]
    c = a + 0
    larger(c, row)[1] = -7
    out[3, i] = c
    out[4, i] = a if i % 3 else row
    chosen = a if i % 2 else c
    doubled(chosen)
    out[5, i] = a + 100 * c


@case()
def names_share_arrays_as_in_numpy(trial):
    trial.agrees(sharing, between(-9, 9, (LINE, 3)), rows(6, np.int32), grid=LINE)


def carrying(x: Vectors, counts, out):
    i = mc.global_id(0)
    position, total = x[i], np.zeros(3, np.int32)
    older, newer = np.ones(3, np.int32), x[i] + 1
    for k in range(counts[i]):
        position = position + k
        total += position
        if total[0] > 9:
            total = total // 2
            continue
        older, newer = newer, older + newer
        newer[k % 3] -= 1
        if newer[1] > 30:
            break
    x[i, 2] = 50  # which `position` sees, where the loop ran no iterations
    out[0, i], out[1, i], out[2, i], out[3, i] = position, total, older, newer
    while True:
        last = total * 2
        total += 7
        if last.min() > 0:
            break
    out[4, i] = last


@case()
def loops_carry_arrays(trial):
    trial.agrees(carrying, between(-9, 9, (LINE, 3)), between(0, 7, LINE), rows(5, np.int32), grid=LINE)


def widening(x: Vectors, out):
    i = mc.global_id(0)
    v = x[i].astype(np.int16)
    if i % 2:
        v = v + np.float32(0.5)
    out[i] = v * 30_000


@case()
def arrays_promote_where_paths_meet(trial):
    trial.agrees(widening, between(-9, 9, (LINE, 3)), blank((LINE, 3), np.float32), grid=LINE)


def picking(m: Matrices, picks, out):
    i = mc.global_id(0)
    j, k = picks[i], picks[-1 - i]
    small, large = m[i] * 2, np.arange(40, dtype=np.int32)
    small[j, k] = 100
    small[k] += small[:, j]
    large[13 * k] = small[j, 0]
    out[i] = small[j] + large[13 * j]


@case()
def indices_may_be_run_time_values(trial):
    m, picks = between(-9, 9, (LINE, 3, 3)), between(-3, 3, LINE)
    trial.agrees(picking, m, picks, blank((LINE, 3)), grid=LINE)
    picks[101] = 3
    trial.faults(picking, m, picks, blank((LINE, 3)), grid=LINE, item=101, says=["index 3", "`small`", "(3, 3)"])


def selecting(x: Vectors, corners: Vectors, out):
    i = mc.global_id(0)
    v = x[corners[i]].sum(axis=0)[[2, 0, 1]]
    v[v < 0] *= -2
    out[i][v > 4] = v[0]
    out[i][x[i] < -5] += 1


@case()
def arrays_as_indices(trial):
    trial.agrees(selecting, between(-9, 9, (LINE, 3)), between(-LINE, LINE, (LINE, 3)), blank((LINE, 3)), grid=LINE)


def windows(flat, x, out):
    i = mc.global_id(0)
    out[i] = flat[3 * i : 3 * i + 3] * x[i, :3] + GRAVITY * x[i, -3:]


@case()
def slices_and_global_arrays_have_constant_shapes(trial):
    flat, x, out = noise(np.float32, 3 * LINE), noise(np.float32, (LINE, 5)), blank((LINE, 3), np.float32)
    trial.agrees(windows, flat, x, out, grid=LINE)
    trial.faults(windows, flat[:-1], x, out, grid=LINE, item=LINE - 1)
    trial.faults(windows, flat, x, blank((LINE, 4), np.float32), grid=LINE)


def scatter(x: Vectors, cells):
    v = x[mc.global_id(0)]
    base = np.floor(v[:2]).astype(np.int32) % 4
    for offset in np.ndindex(2, 2):
        mc.atomic_add(cells, tuple(base + offset), v.astype(np.int32) * (1 + offset[0]))
    mc.atomic_max(cells, (5, 0), v.astype(np.int32))


@case()
def atomics_take_rows(trial):
    trial.agrees(scatter, noise(np.float32, (LINE, 3)), blank((6, 5, 3)), grid=LINE)


def centred(x: Vectors, out):
    i, me = mc.global_id(0), mc.local_id(0)
    tile = mc.shared((16, 3), np.int32)
    v = x[i] * 2
    tile[me] = v
    mc.barrier()
    for step in range(1, 3):
        v = v + tile[me - step]
        mc.barrier()
    out[i] = v - mc.group_sum(v) + mc.group_max(x[i])


@case()
def vectors_cross_barriers(trial):
    trial.agrees(centred, between(-9, 9, (64, 3)), blank((64, 3)), grid=64, group=16)


def unannotated(x, out):
    out[mc.global_id(0)] = x[mc.global_id(0)] * 2


@case()
def a_row_needs_no_annotation(trial):
    x = noise(np.float32, (4, 3))
    trial.agrees(unannotated, x, x.copy(), grid=4)
