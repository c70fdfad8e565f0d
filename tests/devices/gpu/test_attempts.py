"""A loop with checks first runs as a speculative copy, in strips. What that copy gives up on must come out right."""

import numpy as np
import pytest

import manycore as mc

ROWS = 9
LENGTHS = np.array([0, 1, 255, 256, 257, 3, 512, 700, 5])


def sums(starts, columns, x, out):
    i = mc.global_id(0)
    total = 0
    for k in range(starts[i], starts[i + 1]):
        total += x[columns[k]]
    out[i] = total


def adds_in_place(starts, columns, x, out):
    i = mc.global_id(0)
    out[i] += 1
    total = 0
    for k in range(starts[i], starts[i + 1]):
        total += x[columns[k]] // (x[k % len(x)] | 1)
    out[i] += total


def gathers(starts, columns, x, out):
    i = mc.global_id(0)
    for k in range(starts[i], starts[i + 1]):
        out[k] = x[columns[k]]


def accumulates(starts, columns, x, out):
    i = mc.global_id(0)
    for k in range(starts[i], starts[i + 1]):
        out[i] += x[columns[k]]
        mc.atomic_add(out, ROWS + i, 1)


def counts_locally(starts, columns, x, out):
    i = mc.global_id(0)
    counts = mc.local(8, np.int32)
    for k in range(starts[i], starts[i + 1]):
        counts[x[columns[k]] % 8] += 1
    out[i] = counts[i % 8]


def chases(starts, columns, x, out):
    i = mc.global_id(0)
    k, place, far = starts[i], 0, 1
    while k < starts[i + 1]:
        place = int(columns[k + place % 1])
        far = far * 3 if far < 2**40 else 1
        k += 1 + x[place] % 2
    out[i] = x[place] + far % 1000


def between_barriers(starts, columns, x, out):
    i = mc.global_id(0)
    totals = mc.shared(ROWS, np.int64)
    total = 0
    for k in range(starts[i], starts[i + 1]):
        total += x[columns[k]]
    totals[i] = total
    mc.barrier()
    out[i] = totals[ROWS - 1 - i]


FUNCTIONS = [sums, adds_in_place, gathers, accumulates, counts_locally, chases, between_barriers]


def arguments(lowest):
    rng, starts = np.random.default_rng(0), np.cumsum([0, *LENGTHS]).astype(np.int32)
    columns = rng.integers(0, 50, starts[-1], np.int32)
    columns[[300, 769, -1]] = lowest
    return starts, columns, rng.integers(1, 99, 50, np.int32), np.zeros(starts[-1], np.int64)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_negative_indices_count_from_the_end_and_others_fault(gpu, function):
    kernel = mc.kernel(function)
    for lowest in (0, -1, -50):
        mine, expected = arguments(lowest), arguments(lowest)
        kernel(*mine, grid=ROWS, group=ROWS, device=gpu)
        kernel(*expected, grid=ROWS, group=ROWS, device="cpu")
        assert np.array_equal(mine[-1], expected[-1])
    for beyond in (-51, 50, 2**31 - 1, -(2**31)):
        with pytest.raises(mc.KernelError, match=f"index {beyond} is out of range"):
            kernel(*arguments(beyond), grid=ROWS, group=ROWS, device=gpu)


def test_an_empty_array_is_not_read(gpu):
    starts, columns, x, out = arguments(0)
    with pytest.raises(mc.KernelError, match="out of range"):
        mc.kernel(sums)(starts, columns, x[:0], out, grid=ROWS, device=gpu)


def asserts_both(columns, x, out):
    far, total = int(columns[0]), 0
    for k in range(len(columns)):
        assert (columns[k] > 0) & (far >= 0) & (far < len(x)), "too far"
        total += x[far]
    out[0] = total


def asserts_a_choice(columns, x, out):
    far, total = (mc.global_id(0) + 1) * 2**28, 0
    for k in range(len(columns)):
        assert (far if columns[k] > 0 else far + 1) < len(x), "too far"
        total += x[far]
    out[0] = total


@pytest.mark.parametrize("function", [asserts_both, asserts_a_choice])
def test_what_an_assertion_proves_safe_is_not_read_once_it_fails(gpu, function):
    with pytest.raises(mc.KernelError, match="too far"):
        mc.kernel(function)(np.full(700, 2**30, np.int32), *arguments(0)[2:], grid=1, device=gpu)


def test_a_fault_ends_a_loop_that_would_take_years(gpu):
    @mc.kernel
    def endless(columns, x, out):
        total = np.int32(0)
        for k in range(2**60):
            total += x[columns[k & 1023]]
        out[0] = total

    with pytest.raises(mc.KernelError, match="index 50 is out of range"):
        endless(*arguments(50)[1:], grid=1, device=gpu)


@pytest.mark.parametrize("n", [0, 1, 63, 64, 65, 1000])
def test_a_grid_stride_loop_visits_each_element_once(gpu, n):
    @mc.kernel
    def visit(out):
        for k in range(mc.global_id(0), len(out), mc.grid_size(0)):
            out[k] += k
        for k in range(mc.global_id(0), len(out), mc.num_groups(0) * mc.group_size(0)):
            out[k] += 1

    out = np.zeros(n, np.int32)
    visit(out, grid=64, group=32, device=gpu)
    assert np.array_equal(out, np.arange(n) + 1)
    assert (
        "mc_fault"
        not in visit.inspect(out, grid=64, group=32, target=gpu.backend)
        .source.split("mc_fast")[1]
        .split("mc_general")[0]
    )
