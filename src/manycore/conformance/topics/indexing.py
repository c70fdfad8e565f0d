"""Positions, indices, views and local arrays."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import ELEMENTS, INTEGERS, LINE, PLANE, between, blank, noise, table


def visit_line(out):
    out[mc.global_id(0)] += mc.grid_size(0)


def visit_plane(out):
    out[mc.global_id(0), mc.global_id(1)] += mc.grid_size(0) * 1000 + mc.grid_size(1)


def visit_volume(out):
    out[mc.global_id(0), mc.global_id(1), mc.global_id(2)] += mc.grid_size(0) + mc.grid_size(1) * mc.grid_size(2)


@case()
def each_item_runs_once(trial):
    lines = [(n,) for n in (0, 1, 2, 15, 16, 17, 63, 64, 65, 255, 256, 257, 4099)]
    planes = [(0, 5), (5, 0), (1, 1), (1, 200), (200, 1), (67, 3), (3, 64), (4, 65), (5, 128), (33, 70)]
    volumes = [(1, 1, 1), (2, 0, 2), (70, 1, 1), (1, 70, 1), (3, 5, 67), (9, 8, 2)]
    for grid in lines + planes + volumes:
        kernel = (visit_line, visit_plane, visit_volume)[len(grid) - 1]
        out = np.zeros(np.add(grid, 2), np.int32)
        trial.launch(kernel, out, grid=grid)
        added = (
            grid[0] if len(grid) == 1 else grid[0] * 1000 + grid[1] if len(grid) == 2 else grid[0] + grid[1] * grid[2]
        )
        trial.same(out, np.pad(np.full(grid, added), (0, 2)))


def local_positions(out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] = mc.local_id(0) * 100 + mc.local_id(1)


@case()
def a_group_need_not_divide_the_grid(trial):
    out = blank(PLANE)
    trial.launch(visit_plane, out, grid=PLANE, group=(4, 7))
    trial.same(out, 77 + PLANE[0] * 1000 + PLANE[1])
    trial.agrees(local_positions, blank((8, 70)), grid=(8, 70), group=(4, 7))


def index_forms(x, picks, n, out):
    i = mc.global_id(0)
    out[0, i] = x[-1] + x[0] + x[-n]
    out[1, i] = x[-1 - i]
    out[2, i] = x[i - 100]
    out[3, i] = x[n - 1 - i]
    out[4, i] = x[i // 2] + x[i >> 2] + x[i % 7]
    out[5, i] = x[2 * i - n]
    out[6, i] = x[i ^ 1 if i < n - 1 else 0]
    out[7, i] = x[(i * i) % n]
    out[8, i] = x[picks[i]]
    out[9, i] = x[picks[picks[i]]]
    out[10, -1 - i] = i
    out[11, (i * 5) % n] = i
    out[12, i - n] = i
    out[-1, i] = i


@case(each=("checked", "unchecked"))
def indices(trial, checks):
    x, picks = noise(np.int32, LINE), between(-LINE, LINE, LINE)
    trial.agrees(index_forms, x, picks, LINE, table(LINE), grid=LINE, checked=checks == "checked")


def index_by_each_type(x, indices, out):
    i = mc.global_id(0)
    for row, picks in enumerate(indices):
        out[0, row, i] = x[picks[i]]
        out[1, row, i] = x[np.uint8(i) + np.uint8(100 + row)]
        out[2, row, i] = x[np.int8(i + row)]


@case("int64")
def indices_of_every_type(trial):
    indices = tuple(
        between(-128, 128, LINE, np.int8).astype(d if d.kind == "i" else np.uint8).astype(d) for d in INTEGERS
    )
    trial.agrees(index_by_each_type, noise(np.int32, 300), indices, table((8, LINE), rows=3), grid=LINE)


def move(x, order, keep, gathered, scattered, masked, spaced):
    i = mc.global_id(0)
    gathered[i] = x[order[i]]
    scattered[order[i]] = x[i]
    if keep[i]:
        masked[i] = x[i]
        spaced[2 * i] = x[-1 - i]
    elif i % 3:
        spaced[2 * i + 1] = x[7]


@case(each=ELEMENTS)
def moves(trial, dtype):
    order = np.random.default_rng(0).permutation(LINE).astype(np.int32)
    outputs = *(blank(LINE, dtype) for _ in range(3)), blank(2 * LINE, dtype)
    trial.agrees(move, noise(dtype, LINE), order, noise(bool, LINE, 1), *outputs, grid=LINE)


def fingerprint(view):
    total = np.int32(len(view))
    for value in view:
        total = total * 31 + value
    return total


def slice_forms(x, starts, stops, steps, out):
    i = mc.global_id(0)
    start, stop, step = starts[i], stops[i], steps[i]
    out[0, i] = fingerprint(x[start:])
    out[1, i] = fingerprint(x[:stop])
    out[2, i] = fingerprint(x[start:stop])
    out[3, i] = fingerprint(x[start:stop:step])
    out[4, i] = fingerprint(x[::step])
    out[5, i] = fingerprint(x[start::-1])
    out[6, i] = fingerprint(x[:stop:-2])
    out[7, i] = fingerprint(x[1:-1][::-1][start:])
    out[8, i] = x[2:][-1] + x[:3][-1] + x[5:2].size + x[:1000].shape[0]


@case()
def slices(trial):
    starts, stops = between(-12, 12, LINE, seed=1), between(-12, 12, LINE, seed=2)
    steps = np.resize(np.int32([1, -1, 2, -3, 20]), LINE)
    trial.agrees(slice_forms, noise(np.int32, 9), starts, stops, steps, table(LINE), grid=LINE)


def view_forms(cube, out):
    i = mc.global_id(0)
    plane = cube[i % 3]
    out[0, i] = fingerprint(plane[i % 4])
    out[1, i] = fingerprint(plane[:, i % 5])
    out[2, i] = fingerprint(cube[:, -1, i % 5])
    out[3, i] = fingerprint(cube[1:, ::2][i % 2, 1])
    out[4, i] = plane.shape[0] * 100 + plane.size + plane.ndim
    row = plane[0] if i % 2 else plane[3]
    out[5, i] = row[i % 5]
    rest = plane[1]
    while len(rest) > i % 4 + 1:
        rest = rest[1:]
    out[6, i] = rest[0]
    column = out[8:, i]
    column[0] = i
    column[::-1][0] = column[0] + out[8, i]


@case()
def views(trial):
    trial.agrees(view_forms, noise(np.int32, (3, 4, 5)), table(LINE), grid=LINE)


def ping_pong(both, iterations):
    i = mc.global_id(0)
    source, target = both[0], both[1]
    for _ in range(iterations[i]):
        target[i] = source[i] * 2 + 1
        source, target = target, source


@case()
def views_chosen_at_run_time(trial):
    both = between(0, 9, (2, LINE))
    trial.agrees(ping_pong, both, between(0, 5, LINE), grid=LINE)


def sort_in_place(values):
    for k in range(1, len(values)):
        value, slot = values[k], k
        while slot > 0 and values[slot - 1] > value:
            values[slot] = values[slot - 1]
            slot -= 1
        values[slot] = value


def use_local_arrays(rows, out):
    i = mc.global_id(0)
    window = mc.local(7, rows.dtype)
    counts = mc.local((3, 5), np.uint8)
    large = mc.local(300, np.int16)
    seen = mc.local(4, np.bool_)
    for k in range(7):
        window[k] = rows[i, k]
        counts[window[k] % 3, -1 - window[k] % 5] += 100
        large[window[k] * 3] += k
        seen[window[k] % 4] = True
    alias = window
    sort_in_place(alias)
    out[0, i] = fingerprint(window)
    out[1, i] = fingerprint(counts[i % 3]) + fingerprint(counts[:, i % 5])
    out[2, i] = large[i] + large[window[0] * 3] + large[-1]
    out[3, i] = seen[i % 4]
    out[4, i] = counts.shape[1] + counts.size + len(window[2:])
    total = np.int32(0)
    for k in range(i % 4):
        fresh = mc.local(3, np.int32)
        fresh[k] += k + 1
        if i % 2:
            total += fresh[0] + fresh[1] + fresh[2]
    out[5, i] = total


@case()
def local_arrays(trial):
    trial.agrees(use_local_arrays, between(0, 99, (LINE, 7)), table(LINE), grid=LINE)


def local_of_each_type(arrays):
    i, j = mc.global_id(0), mc.global_id(1)
    for x in arrays:
        held = mc.local(3, x.dtype)
        held[(i + j) % 3] = x[i, j]
        x[i, j] = held[j % 3]


@case("int64 float16 float64")
def local_arrays_of_every_type(trial):
    trial.agrees(local_of_each_type, tuple(noise(dtype, (5, 70)) for dtype in ELEMENTS), grid=(5, 70))
