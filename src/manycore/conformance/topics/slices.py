"""Whole arrays whose shapes are large, or known only at run time."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import between, blank, noise

ROWS, COLUMNS = 19, 21
TYPES = tuple(map(np.dtype, ("float32", "float16", "complex64", "int32", "uint8")))


def grid_of(dtype=np.float32, rows=ROWS, columns=COLUMNS, seed=0):
    return noise(dtype, (rows, columns), seed)


def layer(x, w, out):
    i = mc.global_id(0)
    row = x[i] - x[i].mean()
    out[i] = np.where(row > 0, row * (row * row).sum(), -row) * w


@case()
def a_named_row_is_used_several_times(trial):
    for columns, weights in ((COLUMNS, COLUMNS), (150, 150), (COLUMNS, 1), (1, 1)):
        x = grid_of(columns=columns)
        trial.agrees(layer, x, noise(np.float32, weights), blank(x.shape, np.float32), grid=ROWS)


def prefix_sums(x, lengths, out):
    i = mc.global_id(0)
    out[i] = x[: lengths[i]].sum()


@case(each=TYPES)
def sums_have_numpys_bits(trial, dtype):
    lengths = np.array([0, 1, 3, 7, 8, 9, 63, 64, 65, 127, 128, 129, 136, 255, 257, 263, 520, 1031, 2100], np.int32)
    out = blank(len(lengths), dtype if dtype.kind in "fc" else np.int32)
    trial.agrees(prefix_sums, noise(dtype, 2100), lengths, out, grid=len(lengths))


def sliding(x, image, starts, out):
    i = mc.global_id(0)
    k, window = starts[i], x[i : i + 5]
    out[i, 0], out[i, 1] = x[k : k + 3].sum(), window.max()
    out[i, 2] = image[i // 2 : i // 2 + 3, i % 4 : i % 4 + 3].sum()
    out[i, 3] = np.abs(window - window.min()).sum() + max(window)


@case()
def the_end_of_an_axis_cuts_a_window_short(trial):
    x, starts = noise(np.float32, ROWS), between(-ROWS - 4, ROWS + 4, ROWS)
    trial.agrees(sliding, x, grid_of(rows=10, columns=4), starts, blank((ROWS, 4), np.float32), grid=ROWS)


def membership(x, keys, out):
    i = mc.global_id(0)
    k = keys[i]
    out[i, :3] = k in x[i], k not in x[:i], k in x[i, i : i + 3]
    out[i, 3:] = 300 in x, 2 in x[i, :4], (k in x[0]) + (k in x[1])


@case(each=TYPES)
def a_number_is_found_in_an_array(trial, dtype):
    x, keys = between(0, 25, (ROWS, ROWS)).astype(dtype), between(-2, 25, ROWS).astype(np.int16)
    trial.agrees(membership, x, keys, blank((ROWS, 6), np.int32), grid=ROWS)


def along_axes(x, down, across, whole):
    i = mc.global_id(0)
    down[i, 0], down[i, 1] = x[i].sum(axis=0), x[i].argmax(axis=0)
    across[i] = (x[i] - x[i].max(axis=1, keepdims=True)).min(-1)
    whole[i] = x[i].sum(), x[i].argmin(), (x[i] > 9).any(), np.count_nonzero(x[i] > 0), np.trace(x[i])


@case()
def reductions(trial):
    for rows, columns in ((13, 11), (20, 1)):
        x = noise(np.float32, (5, rows, columns))
        x[3, 2, 0] = np.nan
        outputs = (blank((5, *shape), np.float32) for shape in ((2, columns), (rows,), (5,)))
        trial.agrees(along_axes, x, *outputs, grid=5)


def products(a, b, n, out, numbers):
    i = mc.global_id(0)
    out[0, i] = a[i] @ b
    out[1, i] = np.dot(b.T, a[i]) + np.outer(a[i, :2], b[0])[1]
    numbers[i] = a[i, :n] @ b[:n, 0], a[i, :i] @ a[0, :i], (a[:2] @ b)[1, 2]


@case(each=TYPES[::3])
def matrix_products(trial, dtype):
    a, b = grid_of(dtype), grid_of(dtype, COLUMNS, 6, 1)
    trial.agrees(products, a, b, 9, blank((2, ROWS, 6), dtype), blank((ROWS, 3), dtype), grid=ROWS)


def elements(m: mc.Array[None, (None, 16, 16)], out):
    i = mc.global_id(0)
    stiffness = np.zeros((24, 24), np.float32)
    stiffness[4:20, :16] += m[i] @ m[i].T
    out[i] = (stiffness + np.eye(24, dtype=np.float32))[3:6]


@case()
def large_constant_shapes(trial):
    trial.agrees(elements, noise(np.float32, (3, 16, 16)), blank((3, 3, 24), np.float32), grid=3)


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] += b[1:-1, 1:-1]
    b[0] = 0


@case()
def arguments_may_overlap(trial):
    a, both = grid_of(rows=9, columns=14), grid_of(rows=10, columns=15)
    trial.agrees(jacobi, a, grid_of(rows=9, columns=14, seed=1), 2, grid=1)
    trial.agrees(jacobi, a, a, 2, grid=1)
    trial.agrees(jacobi, both[1:, 1:], both[:-1, :-1], 2, grid=1)


def overlapping(x):
    row = x[mc.global_id(0)]
    row[0, 1:] = row[0, :-1]
    row[1] += row[1, ::-1]
    row[2] -= row[2, :1]
    row[3], row[4] = row[4].copy(), row[3] * 2
    row[5] = row[5] * row[4, 3:4] - row[5, 2]
    row[6][row[6, ::-1] > 0] = 1
    row[7:9, :2] = row[7:9, :2].T
    row[9:] *= row[9]


@case()
def the_right_side_is_read_first(trial):
    trial.agrees(overlapping, noise(np.float32, (5, 12, 9)), grid=5)


def outliving(x, out):
    i = mc.global_id(0)
    before, same = x[i] + 1, x[i] * 2
    other = same
    for k in range(3):
        x[i, k] = before[k + 1] + before[0]
    other[1:] += before[:-1]
    chosen = before * 3 if i % 3 else x[i, ::-1]
    if i % 2:
        chosen = chosen - same
    out[i] = chosen


@case()
def named_arrays_keep_their_values(trial):
    trial.agrees(outliving, grid_of(), blank((ROWS, COLUMNS), np.float32), grid=ROWS)


def carried(x, out):
    i = mc.global_id(0)
    now, earlier, shrinking = x[i].copy(), x[i], x[i]
    for _ in range(i % 4):
        now, earlier = now * 0.5 - earlier, now
        shrinking = shrinking[1:] - shrinking[:-1]
    out[i] = now + earlier
    out[i, : len(shrinking)] += shrinking


@case()
def loops_carry_arrays(trial):
    trial.agrees(carried, grid_of(), blank((ROWS, COLUMNS), np.float32), grid=ROWS)


def with_scratch(x, n, out):
    i = mc.global_id(0)
    counts, order = np.zeros(n, np.int32), np.empty_like(x[i])
    for value in x[i]:
        counts[value % n] += 1
    for k in range(len(order)):
        order[-1 - k] = counts[x[i, k] % n]
    out[i] = order + np.arange(i, i + len(order), dtype=np.int32)


@case()
def scratch_arrays_follow_the_launch(trial):
    for n, columns in ((3, 5), (70, COLUMNS), (5, 40)):
        x = between(0, 1000, (ROWS, columns))
        trial.agrees(with_scratch, x, n, blank(x.shape), grid=ROWS)


def sparse(starts, columns, values, x, out):
    i = mc.global_id(0)
    first, last = starts[i], starts[i + 1]
    out[i] = values[first:last] @ x[columns[first:last]]


@case()
def an_array_of_indices(trial):
    starts, columns = np.cumsum(between(0, 9, ROWS + 1), dtype=np.int32), between(-30, 30, 200)
    given = noise(np.float32, 200), noise(np.float32, 30, 1), blank(ROWS, np.float32)
    trial.agrees(sparse, starts, columns, *given, grid=ROWS)
    columns[starts[-1] - 1] = 30
    trial.faults(sparse, starts, columns, *given, grid=ROWS, says=["index 30 is out of range"])


def picking(x, at, out):
    i = mc.global_id(0)
    a, mine = x[i], at[i]
    out[i, 0] = a[1, mine] + a[mine % 3, mine] + a[:, mine][2] + x[i, :, mine][:, 1]
    large = a[0][a[0] > 0]
    out[i, 1, : len(large)] = large[: len(mine)]
    out[i, 2, mine] = a[a[:, 0] > a[0, 0] - 99].sum(axis=0)
    out[i, 3, mine[::-1]] += out[i, 3] * a[2]


@case()
def masks_and_indices_pick_elements(trial):
    x, at = noise(np.float32, (7, 3, 10)), between(-10, 10, (7, 10))
    trial.agrees(picking, x, at, blank((7, 4, 10), np.float32), grid=7)


def rearranged(x, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = np.roll(a, i, axis=1) + np.vstack((a[1:], a[0]))
    out[1, i] = a.T.flatten().reshape(-1, a.shape[1]) + np.diag(a[0])[: len(a)]
    out[2, i] = np.array((a[1], a[0] * 2)).sum(axis=0) + np.concatenate((a[0, 2:], a[1, :2]))


@case()
def rearranging(trial):
    trial.agrees(rearranged, noise(np.float32, (7, 4, 6)), blank((3, 7, 4, 6), np.float32), grid=7)


def misfit(which, a, b, out):
    if which == 0:
        out[:] = a + b
    elif which == 1:
        out[:] = b
    elif which == 2:
        out[0] = a @ b[:1]
    elif which == 3:
        out[0] = a[: which - 3].max()
    elif which == 4:
        out[:1] += a
    else:
        out[0] = (a // (b[:4] - b[3]))[0]


@case()
def shapes_that_do_not_fit_are_faults(trial):
    for which in range(6):
        trial.faults(misfit, which, between(1, 9, 4), np.arange(5, dtype=np.int32), blank(4), grid=1)
