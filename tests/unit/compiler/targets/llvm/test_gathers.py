"""Results where the CPU's code avoids gathers: inner loops, records and permutes. Sums are of small whole numbers."""

import ctypes
import math
import mmap

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.targets.llvm import machine


@pytest.fixture(autouse=True, params=["avx512", "avx2", "sse4"])
def features(request, monkeypatch):
    wanted = machine.named(f"cpu:{request.param}")
    if not wanted.features <= machine.host().features:
        pytest.skip(f"needs a processor with {request.param}")
    monkeypatch.setattr(machine, "host", lambda: wanted)


def numbers(*shape, dtype=np.float32, below=20):
    return np.random.default_rng(sum(shape)).integers(0, below, shape).astype(dtype)


def fenced(array):
    """A copy that ends where readable memory does."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def test_sums_and_extremes_of_rows():
    @mc.kernel(fastmath=True)
    def summarise(x, out):
        row = mc.global_id(0)
        if row % 7 != 3:
            total, low, high, evens = np.float32(row), np.float32(15), np.float32(-1), 0
            for j in range(x.shape[1]):
                total -= x[row, j] * 2
                low, high = min(low, x[row, j]), max(high, x[row, j])
                if int(x[row, j]) % 2 == 0:
                    evens += j
            out[row, 0], out[row, 1], out[row, 2], out[row, 3] = total, low, high, evens

    for length in (0, 3, 31, 32, 33, 64, 100):
        x, out = fenced(numbers(150, length, below=60)), np.zeros((150, 4), np.float32)
        evens = (x % 2 == 0) @ np.arange(length)
        expected = np.stack([np.arange(150) - 2 * x.sum(1), x.min(1, initial=15), x.max(1, initial=-1), evens], 1)
        expected[3::7] = 0
        summarise(x, out, grid=150)
        np.testing.assert_array_equal(out, expected)


def test_a_float_sum_keeps_its_order_without_fastmath():
    @mc.kernel
    def add_up(x, out):
        row, total = mc.global_id(0), np.float32(0)
        for j in range(x.shape[1]):
            total += x[row, j]
        out[row] = total

    x, out = np.random.default_rng(0).random((40, 200), np.float32), np.zeros(40, np.float32)
    add_up(x, out, grid=40)
    np.testing.assert_array_equal(out, np.cumsum(x, 1)[:, -1])


def test_sums_of_scaled_sums():
    @mc.kernel(fastmath=True)
    def apply(weights, scales, x, out):
        row, total = mc.global_id(0), np.float32(5)
        for run in range(scales.shape[1]):
            part = np.float32(0)
            for k in range(32 * run, 32 * run + 32):
                part += weights[row, k] * x[k]
            total += scales[row, run] * part
        out[row] = total

    weights, scales, x = numbers(21, 96, dtype=np.int8), numbers(21, 3), numbers(96)
    apply(weights, scales, x, out := np.zeros(21, np.float32), grid=21)
    np.testing.assert_array_equal(out, (weights * scales.repeat(32, 1)) @ x + 5)


@pytest.mark.parametrize("fastmath", [False, True])
def test_ranges_that_come_from_data(fastmath):
    @mc.kernel(fastmath=fastmath)
    def add_up(ends, x, out):
        row, total = mc.global_id(0), np.float32(0)
        for k in range(ends[row, 0], ends[row, 1]):
            total += x[k]
        out[row] = total

    x, ends, out = fenced(numbers(90)), numbers(70, 2, dtype=np.int32, below=91), np.zeros(70, np.float32)
    ends[5], ends[40] = (-4, 3), (70, 90)
    add_up(ends, x, out, grid=70)
    np.testing.assert_array_equal(out, [x[np.arange(*pair)].sum() for pair in ends])
    ends[40, 1] = 91
    with pytest.raises(mc.KernelError, match=r"index 90 is out of range(?s:.*)work-item \(?40"):
        add_up(ends, x, out, grid=70)


@pytest.mark.parametrize("shift", [0, 1])
def test_rounds_that_store(shift):
    @mc.kernel
    def raise_by_one(x, out):
        row = mc.global_id(0)
        for j in range(x.shape[1]):
            out[row, j] = x[row, j] + 1

    memory = numbers(20, 76, dtype=np.int32)
    expected = memory.copy()
    for j in range(75):
        expected[:, j + shift] = expected[:, j] + 1
    x, out = memory[:, :75], memory[:, shift : 75 + shift]
    raise_by_one(x, separate := np.zeros_like(x), grid=20)
    np.testing.assert_array_equal(separate, x + 1)
    raise_by_one(x, out, grid=20)
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_records_at_any_place(dtype):
    @mc.kernel
    def pick(places, table, out):
        i = mc.global_id(0)
        row = table[places[i]]
        a, b, c = row[2], row[0], row[1]
        out[i, 0], out[i, 1], out[i, 2] = a, b, c
        if a > 5:
            out[i, 3], out[i, 4], out[i, 5] = c, a, b

    places = numbers(203, dtype=np.int32, below=40)
    for table in (fenced(numbers(40, 3, dtype=dtype)), fenced(numbers(40, 3, dtype=dtype))[::-1]):
        pick(places, table, out := np.zeros((203, 7), dtype), grid=203)
        picked = table[places]
        np.testing.assert_array_equal(out[:, :3], picked[:, [2, 0, 1]])
        np.testing.assert_array_equal(out[:, 3:6], picked[:, [1, 2, 0]] * (picked[:, 2:] > 5))
        assert not out[:, 6].any()


def test_neighbours_near_a_smooth_place():
    @mc.kernel
    def resample(first, step, x, out):
        i = mc.global_id(0)
        left = int(first + np.float32(i) * step)
        if i % 5 != 1:
            out[i] = x[left] * 100 + x[left + 1]

    x = fenced(numbers(600))
    for first, step in [(0, 0.25), (598, -1), (300, 1.5), (0, 3), (598, 0), (-20, 0.5)]:
        resample(first, np.float32(step), x, out := np.zeros(199, np.float32), grid=199)
        left = (first + np.arange(199) * step).astype(int)
        np.testing.assert_array_equal(out, (x[left] * 100 + x[left + 1]) * (np.arange(199) % 5 != 1))
    with pytest.raises(mc.KernelError, match="index 600 is out of range"):
        resample(401, np.float32(1), x, out, grid=199)


def test_rare_arguments_of_maths_functions_after_a_write():
    @mc.kernel
    def waves(x, out):
        i = mc.global_id(0)
        for k in range(len(out)):
            out[k, i] = math.sin(x[i]) + math.fmod(x[i], 3) + math.cos(x[k])

    x, out = np.float32([0.5, 1e30, -3e9, *range(70)]), np.zeros((3, 73), np.float32)
    waves(x, out, grid=73)
    exact = x.astype(np.float64)
    np.testing.assert_allclose(out, np.sin(exact) + np.fmod(exact, 3) + np.cos(exact[:3, None]), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32, np.float64])
def test_arrays_that_are_only_added_to(dtype):
    @mc.kernel
    def deposit(cells, amounts, grid, total):
        i = mc.global_id(0)
        cell, a, b = grid[cells[i]], amounts[i, 0], amounts[i, 1]
        mc.atomic_add(cell, 0, a)
        mc.atomic_add(cell, 1, b)
        if a > 5:
            mc.atomic_add(cell, 0, b)
            mc.atomic_add(cell, 1, a)
            mc.atomic_add(cell, 2, a)
        mc.atomic_add(total, 0, a)

    for count, rows in [(3, 50), (100_001, 50), (100_001, 9000), (1000, 200_000)]:
        cells, amounts = numbers(count, dtype=np.int32, below=rows), numbers(count, 2, dtype=dtype)
        grid, total = numbers(rows, 5, dtype=dtype)[::-1], np.ones(1, dtype)
        expected = grid.copy()
        np.add.at(expected[:, :2], cells, amounts)
        np.add.at(expected[:, :3], cells, amounts[:, [1, 0, 0]] * (amounts[:, :1] > 5))
        deposit(cells, amounts, grid, total, grid=count)
        np.testing.assert_array_equal(grid, expected)
        assert total[0] == 1 + amounts[:, 0].sum()


def test_additions_before_a_fault_stay():
    @mc.kernel
    def count(totals):
        for k in range(100):
            mc.atomic_add(totals, k, np.float32(k % 2))

    totals = np.float32([-0.0, 5])
    with pytest.raises(mc.KernelError, match="index 2 is out of range"):
        count(totals, grid=1)
    assert totals.tobytes() == np.float32([0.0, 6]).tobytes()


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_items_that_claim_places_in_a_list(dtype):
    @mc.kernel
    def claim(sizes, end, owners):
        i = mc.global_id(0)
        if sizes[i] != 3:
            first = mc.atomic_add(end, 0, sizes[i])
            for k in range(sizes[i]):
                owners[int(first) + k] = i

    sizes, end, owners = numbers(70_001, dtype=dtype, below=5), np.full(1, 2, dtype), np.full(300_000, -1)
    claim(sizes, end, owners, grid=len(sizes))
    expected = np.repeat(np.arange(len(sizes)), np.where(sizes == 3, 0, sizes).astype(int))
    assert end[0] == 2 + len(expected)
    np.testing.assert_array_equal(np.sort(owners[2 : end[0]]), expected)


def test_many_additions_reach_the_last_part_of_a_complex_array():
    @mc.kernel
    def add(z):
        mc.atomic_add(z.imag, 1, 1.0)

    add(z := np.zeros(2, np.complex64), grid=1000, device="cpu")
    assert z.tolist() == [0, 1000j]
