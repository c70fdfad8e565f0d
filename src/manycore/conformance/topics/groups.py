"""Shared memory and barriers."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import ELEMENTS, between, blank, noise, table


def positions(out):
    z, y, x = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    for axis in (0, 1, 2):
        out[0, axis, z, y, x] = mc.local_id(axis)
        out[1, axis, z, y, x] = mc.group_id(axis)
        out[2, axis, z, y, x] = mc.group_size(axis)
        out[3, axis, z, y, x] = mc.num_groups(axis)
        out[4, axis, z, y, x] = mc.grid_size(axis)


@case()
def ids(trial):
    for group in ((2, 3, 5), (1, 1, 35), (4, 2, 1)):
        trial.agrees(positions, blank((5, 3, 4, 6, 70)), grid=(4, 6, 70), group=group)


def rotate(x, iterations, out):
    i, me, size = mc.global_id(0), mc.local_id(0), mc.group_size(0)
    ring = mc.shared(size, np.int32)
    # These must outlive the barriers: one for each item, one for the group, and an array.
    value, odd, base = x[i], x[i] % 2 == 1, mc.group_id(0) * 10
    history = mc.local(3, np.int32)
    for step in range(iterations):
        ring[me] = value
        mc.barrier()
        value = ring[(me + step + 1) % size] + ring[-1 - me] + ring[0]
        if odd:
            history[step % 3] += value
        mc.barrier()
    out[0, i], out[1, i] = value + base, history[me % 3]


@case(each=(1, 3, 16, 37, 64, 100, 256))
def barriers_in_a_loop(trial, size):
    for iterations in (0, 4):
        trial.agrees(rotate, between(0, 99, 3 * size), iterations, blank((2, 3 * size)), grid=3 * size, group=size)


def tree_sum(x, out):
    me, size = mc.local_id(0), mc.group_size(0)
    partial = mc.shared(size, x.dtype)
    i = mc.global_id(0)
    partial[me] = x[i] if i < len(x) else 0
    mc.barrier()
    live = size
    while live > 1:
        half = (live + 1) // 2
        if me + half < live:
            partial[me] += partial[me + half]
        mc.barrier()
        live = half
    if me == 0:
        out[mc.group_id(0)] = partial[0]


@case("ieee", each=(7, 96, 256))
def reduction(trial, size):
    trial.agrees(tree_sum, noise(np.float32, 3 * size - 5), blank(3, np.float32), grid=3 * size, group=size)


def tiled_product(a, b, out):
    i, j = mc.global_id(0), mc.global_id(1)
    row, column, tile = mc.local_id(0), mc.local_id(1), mc.group_size(0)
    a_tile = mc.shared((tile, tile), np.float32)
    b_tile = mc.shared((tile, tile), np.float32)
    total = 0.0
    for start in range(0, a.shape[1], tile):
        a_tile[row, column] = a[i, start + column] if i < len(a) and start + column < a.shape[1] else 0
        b_tile[row, column] = b[start + row, j] if start + row < len(b) and j < b.shape[1] else 0
        mc.barrier()
        for k in range(tile):
            total += a_tile[row, k] * b_tile[k, column]
        mc.barrier()
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = total


@case("ieee", each=(5, 16))
def tiles(trial, tile):
    a, b = noise(np.float32, (tile + 2, 2 * tile - 1), 1), noise(np.float32, (2 * tile - 1, 2 * tile), 2)
    out = blank((tile + 2, 2 * tile), np.float32)
    trial.agrees(tiled_product, a, b, out, grid=(2 * tile, 2 * tile), group=(tile, tile))


def with_a_halo(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    row, column = mc.local_id(0), mc.local_id(1)
    height, width = mc.group_size(0), mc.group_size(1)
    tile = mc.shared((height + 2, width + 2), u.dtype)
    for y in range(row, height + 2, height):
        for x in range(column, width + 2, width):
            tile[y, x] = u[(i - row + y - 1) % u.shape[0], min(max(j - column + x - 1, 0), u.shape[1] - 1)]
    mc.barrier()
    above = tile[row]
    out[i, j] = (
        above[column + 1] + 2 * tile[row + 2, column + 1] + 3 * tile[row + 1, column] + tile[row + 1][column + 2]
    )


@case()
def halos(trial):
    for group in ((3, 7), (2, 70), (6, 1)):
        trial.agrees(with_a_halo, noise(np.int32, (6, 140)), blank((6, 140)), grid=(6, 140), group=group)


def flip_blocks(x, out):
    z, y, k = mc.local_id(0), mc.local_id(1), mc.local_id(2)
    block = mc.shared((mc.group_size(2), mc.group_size(1), mc.group_size(0)), x.dtype)
    here = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    block[k, y, z] = x[here]
    mc.barrier()
    out[here] = block[-1 - k, -1 - y, -1 - z] - block[0, y, 0]


@case()
def three_axes(trial):
    for group in ((2, 3, 5), (4, 1, 20)):
        trial.agrees(flip_blocks, noise(np.int32, (4, 6, 20)), blank((4, 6, 20)), grid=(4, 6, 20), group=group)


def from_neighbour(value, distance):
    me, size = mc.local_id(0), mc.group_size(0)
    slots = mc.shared(size, np.int32)
    slots[me] = value
    mc.barrier()
    result = slots[(me + distance) % size]
    mc.barrier()
    return result


def unless_zero(value, distance):
    if distance == 0:
        return value
    return from_neighbour(value, distance)


def uniform_control(x, plan, mode, out):
    i, group = mc.global_id(0), mc.group_id(0)
    value = x[i]
    if group == 3:
        return
    if mode > 0:
        value = from_neighbour(value, 1)
    elif group % 2:
        value = from_neighbour(value, 2) - from_neighbour(-value, 3)
    out[0, i] = value
    for step in range(plan[group]):
        if step == 1:
            continue
        for inner in range(len(plan)):
            if inner > step:
                break
            if value % 2:
                value += inner
            value = unless_zero(value, inner)
        if step == mode + 2:
            break
    else:
        value = from_neighbour(value, -1)
    out[1, i] = value
    count = 0
    while count < value % 5:
        count += 1
    out[2, i] = from_neighbour(count, 1)
    if value % 3 == 0:
        return
    out[3, i] = 1


@case(each=(6, 70))
def barriers_in_branches_and_helpers(trial, size):
    x, plan = between(0, 99, 5 * size), np.int32([0, 4, 3, 2, 1])
    for mode in (0, 1):
        trial.agrees(uniform_control, x, plan, mode, table(5 * size, rows=4), grid=5 * size, group=size)


def by_rows(x, lengths, out):
    row, me = mc.global_id(0), mc.local_id(1)
    slots = mc.shared(mc.group_size(1), np.int32)
    value = x[row, me]
    for _ in range(lengths[row] + row % 2):
        slots[me] = value
        mc.barrier()
        value += slots[me - 1]
        mc.barrier()
    out[row, me] = value


@case()
def an_axis_of_group_size_one_is_uniform(trial):
    trial.agrees(by_rows, between(0, 9, (6, 21)), between(0, 4, 6), blank((6, 21)), grid=(6, 21), group=(1, 21))


def through_global_memory(x, scratch, out):
    i, me, size = mc.global_id(0), mc.local_id(0), mc.group_size(0)
    first = i - me
    scratch[i] = x[i] * 2
    mc.barrier()
    seen = scratch[first + (me + 1) % size]
    mc.barrier()
    if me == size - 1:
        scratch[first] = -seen
    mc.barrier()
    out[i] = seen + scratch[first]


@case()
def barriers_order_global_memory(trial):
    trial.agrees(through_global_memory, between(0, 99, 300), blank(300), blank(300), grid=300, group=100)


def share_each_type(arrays):
    i, me = mc.global_id(0), mc.local_id(0)
    for x in arrays:
        slots = mc.shared(mc.group_size(0), x.dtype)
        own = x[i]
        slots[me] = own
        mc.barrier()
        x[i] = slots[me - 1] if me % 3 else own


@case("int64 float16 float64")
def shared_arrays_of_every_type(trial):
    trial.agrees(share_each_type, tuple(noise(dtype, 42) for dtype in ELEMENTS), grid=42, group=21)


def bitonic_sort(x):
    i, me, size = mc.global_id(0), mc.local_id(0), mc.group_size(0)
    keys = mc.shared(size, x.dtype)
    keys[me] = x[i]
    mc.barrier()
    run = 2
    while run <= size:
        gap = run // 2
        while gap:
            other = me ^ gap
            if other > me and (keys[me] > keys[other]) == (me & run == 0):
                keys[me], keys[other] = keys[other], keys[me]
            mc.barrier()
            gap >>= 1
        run <<= 1
    x[i] = keys[me]


@case()
def sorting(trial):
    x = noise(np.int32, 256)
    expected = np.sort(x.reshape(2, 128)).ravel()
    trial.launch(bitonic_sort, x, grid=256, group=128)
    trial.same(x, expected)
