"""Atomics, on global and shared arrays. What is checked doesn't depend on the order of the work-items."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import HALVES, LINE, PLANE, between, blank, noise

NARROW = tuple(map(np.dtype, ("int32", "uint32", "float32")))
WIDE = tuple(map(np.dtype, ("int64", "uint64", "float64")))


def operands(dtype, shape, seed=0):
    """Floats are small whole numbers, so that their sums are exact in any order."""
    if dtype in HALVES:
        return between(-3, 4, shape, dtype, seed)
    return between(-99, 99, shape, dtype, seed) if dtype.kind == "f" else noise(dtype, shape, seed)


def apply_each(cells, slot, value):
    mc.atomic_add(cells, (0, slot), value)
    mc.atomic_min(cells, (1, slot), value)
    mc.atomic_max(cells[2], slot, value)
    if cells.dtype.kind in "iu":
        mc.atomic_and(cells, (3, slot), value | 0x7FF0FF)
        mc.atomic_or(cells, (4, slot), value & 0x7FF0FF)
        mc.atomic_xor(cells, (-1, slot), value)


def contend(x, slots, cells):
    i = mc.global_id(0)
    apply_each(cells, slots[i], x[i])
    if i % 3:
        apply_each(cells, 7, x[i])


def contend_in_shared(x, slots, start, out):
    i, me = mc.global_id(0), mc.local_id(0)
    cells = mc.shared((6, 8), x.dtype)
    if me < 48:
        cells[me // 8, me % 8] = start[me // 8, me % 8]
    mc.barrier()
    apply_each(cells, slots[i], x[i])
    mc.barrier()
    if me < 48:
        out[mc.group_id(0), me] = cells[me // 8, me % 8]


def return_old_values(x, cells, old):
    i = mc.global_id(0)
    a = x[i]
    old[0, i] = mc.atomic_add(cells, i, a)
    old[1, i] = mc.atomic_min(cells, i, a)
    old[2, i] = mc.atomic_max(cells, i, 5)
    old[3, i] = mc.atomic_exchange(cells, i, a)
    old[4, i] = mc.atomic_cas(cells, i, x[i - i % 2], 9)
    old[5, i] = cells[i]
    if cells.dtype.kind in "iu":
        old[6, i] = mc.atomic_or(cells, i, 0x55)
        old[7, i] = mc.atomic_and(cells, i, a)
        old[8, i] = mc.atomic_xor(cells, i, a)


def every_operation(trial, dtype):
    x, slots, cells = operands(dtype, 210), between(-8, 6, 210), operands(dtype, (6, 8), 1)
    trial.agrees(contend, x, slots, cells, grid=LINE)
    trial.agrees(contend_in_shared, x, slots, cells, blank((3, 48), dtype), grid=210, group=70)
    trial.agrees(return_old_values, x, operands(dtype, LINE, 2), blank((9, LINE), dtype), grid=LINE)


@case(each=NARROW)
def of_32_bits(trial, dtype):
    every_operation(trial, dtype)


@case("atomics64", each=WIDE)
def of_64_bits(trial, dtype):
    every_operation(trial, dtype)


def count_beside_stores(cells, tickets):
    """The counters share their words with each other, and with elements that take plain stores."""
    i = mc.global_id(0)
    tickets[i] = mc.atomic_add(cells, 1 + i % 2 * (i % 4), 1)
    if i % 100 == 99:
        cells[i // 100 * 3] = i


@case(each=HALVES)
def of_16_bits(trial, dtype):
    every_operation(trial, dtype)
    cells, tickets = np.zeros(5, dtype), blank(200, dtype)
    trial.launch(count_beside_stores, cells, tickets, grid=200)
    trial.same(cells, np.array([99, 100, 50, 199, 50], dtype))
    trial.same(np.sort(tickets[::2].astype(int)), np.arange(100))


def round_each_sum(cells, x):
    mc.atomic_add(cells, mc.global_id(0) % 3, x)


@case(each=HALVES)
def each_sum_of_16_bits_is_rounded(trial, dtype):
    trial.agrees(round_each_sum, np.array([7, 0, 250, 2040], dtype)[1:], 1, grid=LINE)


def take_tickets(wanted, counters, tickets):
    i, j = mc.global_id(0), mc.global_id(1)
    tickets[0, i, j] = mc.atomic_add(counters, 0, 1)
    if wanted[i, j]:
        tickets[1, i, j] = mc.atomic_add(counters, 1, 1)
    tickets[2, i, j] = mc.atomic_exchange(counters, 2, i * mc.grid_size(1) + j + 1)
    tickets[3, i, j] = mc.atomic_cas(counters, 3, 0, 1)
    tickets[4, i, j] = mc.atomic_add(counters, 4 + j % 2, 1)


@case()
def old_values_are_handed_out_once(trial):
    wanted, counters, tickets = noise(bool, PLANE), np.zeros(6, np.int32), blank((5, *PLANE))
    trial.launch(take_tickets, wanted, counters, tickets, grid=PLANE)
    trial.same(np.sort(tickets[0].ravel()), np.arange(wanted.size))
    trial.same(np.sort(tickets[1][wanted]), np.arange(wanted.sum()))
    trial.same(np.sort(np.append(tickets[2], counters[2])), np.arange(wanted.size + 1))
    trial.same(np.sort(tickets[3].ravel()), np.arange(wanted.size) > 0)
    trial.same(np.sort(tickets[4, :, 1::2].ravel()), np.arange(wanted[:, 1::2].size))
    trial.same(counters[:2], [wanted.size, wanted.sum()])


def multiply_by_swapping(x, product):
    factor = x[mc.global_id(0)] | 1
    expected = np.uint32(1)
    while (seen := mc.atomic_cas(product, 0, expected, expected * factor)) != expected:
        expected = seen


@case()
def compare_and_swap_loops(trial):
    trial.agrees(multiply_by_swapping, noise(np.uint32, LINE), np.ones(1, np.uint32), grid=LINE)


def histogram(x, counts, weights):
    i = mc.global_id(0)
    mc.atomic_add(counts, x[i], 1)
    mc.atomic_add(weights, x[i] % 2, 0.5)


@case()
def no_update_is_lost(trial):
    x, counts, weights = between(0, 5, 40_000, np.uint8), np.zeros(10, np.int32), np.zeros(2, np.float32)
    trial.launch(histogram, x, counts[::2], weights, grid=x.size)
    trial.same(counts.reshape(5, 2).T, [np.bincount(x), [0] * 5])
    trial.same(weights, np.bincount(x % 2) / 2)


def keep_extremes(x, slots, low, high, total):
    i = mc.global_id(0)
    mc.atomic_min(low, slots[i], x[i])
    mc.atomic_max(high, slots[i], x[i])
    mc.atomic_add(total, slots[i], x[i])


def meet_once(x, low, high, old):
    i = mc.global_id(0)
    old[0, i] = mc.atomic_min(low, i, x[i])
    old[1, i] = mc.atomic_max(high, i, x[i])


@case("ieee")
def extremes_of_every_sign(trial):
    values = np.array([-np.nan, -np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan], np.float32)
    x, cells = np.repeat(values, len(values)), np.tile(values, len(values))
    low, high, old = cells.copy(), cells.copy(), np.zeros((2, x.size), np.float32)
    trial.launch(meet_once, x, low, high, old, grid=x.size)
    trial.same(old, [cells, cells])
    trial.same(low, np.where((cells <= x) | np.isnan(cells), cells, x))
    trial.same(high, np.where((cells >= x) | np.isnan(cells), cells, x))


@case("ieee", each=(np.dtype(np.float32), *HALVES))
def nan_and_infinity(trial, dtype):
    x, slots = between(1, 4, LINE, dtype), np.arange(LINE, dtype=np.int32) % 5
    x[[50, 101, 152]] = np.nan, np.inf, -np.inf
    cells = (np.array([2, 2, 2, np.nan, -50], dtype) for _ in range(3))
    trial.agrees(keep_extremes, x, slots, *cells, grid=LINE)
