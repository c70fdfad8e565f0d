"""Results on each path that the CPU's code can take: wrong guesses, tiles, streaming stores and the grid's cuts."""

import numpy as np
import pytest

import manycore as mc
from benchmarks import workloads


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


@mc.kernel
def count_visits(first, last, visits):
    i, j, k = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    if first <= k < last and j > 0:
        visits[i, j, k] += 1


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("shape", [(1, 2, 300_001), (3, 301, 517), (4001, 5, 3), (2, 7, 33)])
@pytest.mark.parametrize(("first", "last"), [(0, 10**9), (3, 30), (200, 100), (-5, 250_000)])
def test_every_item_runs_once_wherever_the_guard_holds(threads, shape, first, last):
    visits, expected = np.zeros(shape, np.int8), np.zeros(shape, np.int8)
    expected[:, 1:, max(first, 0) : last] = 1
    with mc.settings.override(num_threads=threads):
        count_visits(first, last, visits, grid=shape)
    np.testing.assert_array_equal(visits, expected)


@mc.kernel
def running_sums(x, out):
    row = mc.global_id(0)
    if row % 5 != 0:
        total = x.dtype.type(0)
        for j in range(1, x.shape[1]):
            total += x[row, j]
            out[row, j - 1] = total


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 2, 17, 65, 200])
@pytest.mark.parametrize("in_place", [False, True])
def test_walking_rows(dtype, length, in_place):
    x = numbers(150, length, dtype=dtype)
    out = x if in_place else np.zeros_like(x)
    expected, chosen = out.copy(), np.arange(150) % 5 != 0
    expected[chosen, :-1] = np.cumsum(x[chosen, 1:], axis=1, dtype=dtype)
    running_sums(x, out, grid=150)
    np.testing.assert_array_equal(out, expected)


def test_a_row_walk_sees_its_own_writes_through_another_argument():
    @mc.kernel
    def carry(x, out):
        row = mc.global_id(0)
        for j in range(x.shape[1] - 1):
            out[row, j + 1] = x[row, j] + 1

    x = np.zeros((100, 90), np.int32)
    carry(x, x, grid=100)
    np.testing.assert_array_equal(x, np.broadcast_to(np.arange(90), x.shape))


@pytest.mark.parametrize("length", [5, 64, 130])
def test_rows_that_are_walked_again_and_again(length):
    @mc.kernel
    def products(points, axes, out):
        i = mc.global_id(0)
        for a in range(len(axes)):
            total = 0.0
            for k in range(points.shape[1]):
                total += points[i, k] * axes[a, k]
            out[a, i] = total

    points, axes, out = numbers(203, length), numbers(3, length), np.zeros((3, 203), np.float32)
    products(points, axes, out, grid=203)
    np.testing.assert_array_equal(out, axes @ points.T)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_transposing(dtype):
    @mc.kernel
    def transpose_twice(x, turned, back):
        i, j = mc.global_id(0), mc.global_id(1)
        turned[i, j] = x[j, i]
        back[j, i] = turned[i, j] + turned[i, j]

    x, turned, back = numbers(203, 77, dtype=dtype), np.zeros((77, 203), dtype), np.zeros((203, 77), dtype)
    transpose_twice(x, turned, back, grid=turned.shape)
    np.testing.assert_array_equal(turned, x.T)
    np.testing.assert_array_equal(back, x + x)


@pytest.mark.parametrize("channels", [3, 4])
def test_pixels_that_are_not_packed_as_guessed(channels):
    @mc.kernel
    def mix(pixels, out):
        i = mc.global_id(0)
        out[i] = pixels[i, 0] + 2 * pixels[i, 1] - pixels[i, 2]

    pixels, out = numbers(1000, channels), np.zeros(1000, np.float32)
    mix(pixels, out, grid=1000)
    np.testing.assert_array_equal(out, pixels[:, :3] @ np.float32([1, 2, -1]))


@pytest.mark.parametrize("skew", [0, 1, 5])
def test_an_output_large_enough_to_bypass_the_cache(skew):
    x, out = numbers(4_000_003), np.zeros(4_000_019, np.float32)
    mc.kernel(workloads.triad)(2.0, x, x, out[skew:], grid=x.size)
    np.testing.assert_array_equal(out, np.pad(3 * x, (skew, 16 - skew)))


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 3, 15), (13, 70, 100), (100, 0, 130)])
def test_rows_that_run_in_step(shape):
    a, b, out = numbers(*shape[:2]), numbers(*shape[1:]), np.ones(shape[::2], np.float32)
    mc.kernel(workloads.matmul)(a, b, out, grid=out.shape)
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("odd_one", [3.5, -2.5, 2.0**31, -1e30, np.nan])
def test_gangs_that_go_back_to_the_general_version_write_once(odd_one):
    @mc.kernel
    def look_up(table, where, out):
        i = mc.global_id(0)
        whole = int(np.int64(where[i]))
        out[i] += table[whole % 100 - 50] + table[min(max(whole, -5), 5)] + np.sin(where[i] * 1e6) * 0

    table, where, out = numbers(100), numbers(203) + 0.25, np.ones(203, np.float32)
    where[[40, 201]] = odd_one
    whole = [0 if x != x else max(-(2**63), int(x)) for x in where]
    with np.errstate(all="ignore"):
        expected = [1 + table[n % 100 - 50] + table[min(max(n, -5), 5)] for n in whole] + np.sin(where * 1e6) * 0
    look_up(table, where, out, grid=203)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 8, 64])
def test_exchanging_with_partners(dtype, size):
    @mc.kernel
    def exchange(x, out):
        me = mc.local_id(0)
        board = mc.shared(mc.group_size(0), x.dtype)
        board[me] = x[mc.global_id(0)]
        mc.barrier()
        distance = mc.group_size(0) - 1
        while distance > 0:
            out[distance, mc.global_id(0)] = board[me ^ distance]
            distance //= 3

    x, out = numbers(128, dtype=dtype), np.zeros((size, 128), dtype)
    exchange(x, out, grid=128, group=size)
    for distance in {(size - 1) // 3**n for n in range(5)} - {0}:
        np.testing.assert_array_equal(out[distance], x[np.arange(128) ^ distance])


@pytest.mark.parametrize("length", [0, 100, 5000])
def test_a_group_that_strides_through_an_array(length):
    @mc.kernel
    def sums(x, out):
        total = 0.0
        for k in range(mc.global_id(0), len(x), mc.grid_size(0)):
            if x[k] > 10:
                total += x[k]
        out[mc.global_id(0)] = total + mc.group_max(total)

    x, out = numbers(length), np.zeros(256, np.float32)
    sums(x, out, grid=256, group=128)
    totals = np.pad(x * (x > 10), (0, 5120 - length)).reshape(-1, 2, 128).sum(0)
    np.testing.assert_array_equal(out, (totals + totals.max(1, keepdims=True)).ravel())


def test_branches_that_all_end_in_stores():
    @mc.kernel
    def classify(x, out):
        i = mc.global_id(0)
        if x[i] > 60:
            out[0, i], out[1, i] = 1, 2
        elif x[i] > 30:
            out[1, i] = 9
            out[0, i], out[1, i] = out[1, i], x[i]
        else:
            out[1, i], out[0, i] = 3, 4

    x, out = numbers(203), np.zeros((2, 203), np.float32)
    classify(x, out, grid=203)
    np.testing.assert_array_equal(out, [np.select([x > 60, x > 30], *row) for row in (([1, 9], 4), ([2, x], 3))])


def test_loops_whose_length_follows_from_an_outer_one():
    @mc.kernel
    def sort_columns(x):
        j = mc.global_id(0)
        for a in range(5):
            for b in range(a + 1, 5):
                x[a, j], x[b, j] = min(x[a, j], x[b, j]), max(x[a, j], x[b, j])

    x = numbers(5, 203)
    expected = np.sort(x, axis=0)
    sort_columns(x, grid=203)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("fields", [2, 3, 4])
def test_storing_an_items_neighbouring_elements(dtype, fields):
    @mc.kernel
    def spread(x, out):
        i = mc.global_id(0)
        value = x[i]
        for field in range(fields):
            out[i * fields + field] = value + x.dtype.type(field)

    x, out = numbers(203, dtype=dtype), np.zeros(203 * fields, dtype)
    spread(x, out, grid=203)
    np.testing.assert_array_equal(out, (x[:, None] + np.arange(fields)).ravel())


def test_gathering_and_scattering_complex_numbers():
    @mc.kernel
    def permute(order, z, out):
        i = mc.global_id(0)
        out[order[i]] = z[order[len(z) - 1 - i]]

    order, z = np.random.default_rng(0).permutation(203), numbers(406).view(np.complex64)
    out = np.zeros_like(z)
    permute(order, z, out, grid=203)
    np.testing.assert_array_equal(out[order], z[order[::-1]])


@mc.kernel
def spread(x, y):
    i = mc.global_id(0)
    mc.atomic_add(y, i + 3, x[i])
    mc.atomic_add(y, i, 2 * x[i])
    mc.atomic_add(y, i + 1, 3 * x[i])


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_additions_to_a_window_in_the_threads_copies(dtype):
    x = numbers(50_003, dtype=dtype)
    for threads in (1, 2):
        y = np.ones(len(x) + 3, dtype)
        with mc.settings.override(num_threads=threads):
            spread(x, y, grid=len(x))
        np.testing.assert_array_equal(y, 1 + np.convolve(x, [2, 3, 0, 1]))


@mc.kernel
def convert_after_an_effect(x, whole, real):
    i = mc.global_id(0)
    whole[i] = 0
    whole[i] = int(x[i])
    real[i] = whole[i] + i


def test_conversions_of_small_and_large_int64():
    x = numbers(300, dtype=np.float64) - 50.5
    x[[7, 100, 101, 299]] = 2.0**31, -(2.0**31) - 1, 2.0**31 - 0.5, 3e18
    whole, real = np.empty(300, np.int64), np.empty(300)
    convert_after_an_effect(x, whole, real, grid=300)
    np.testing.assert_array_equal(whole, x.astype(np.int64))
    np.testing.assert_array_equal(real, (whole + np.arange(300)).astype(np.float64))
