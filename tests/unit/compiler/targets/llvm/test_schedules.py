"""Each kind of schedule gives what CPython does, on the inputs that its transformation is likeliest to get wrong."""

import copy

import numpy as np
import pytest

import manycore as mc
from fuzz.tuning import taking_turns
from tests.unit.compiler.support import run_in_python

TEAMS = ["width=1 loops=1 columns=1", "width=1 loops=1 columns=4"]


def numbers(*shape, high=100, dtype=np.int32):
    return np.random.default_rng(0).integers(0, high, shape).astype(dtype)


def agrees(kernel, *arguments, grid=1):
    expected = copy.deepcopy(arguments)
    run_in_python(kernel.function, *expected, grid=grid)
    kernel(*arguments, grid=grid)
    for result, wanted in zip(arguments, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


@pytest.fixture(params=TEAMS)
def teams(request):
    with mc.settings.override(schedule=request.param):
        yield


def is_vectorised(kernel, *arguments):
    return any(", lanes " in text for text in kernel.inspect(*arguments, grid=1).stages.values())


def test_a_loop_whose_accesses_may_meet(teams):
    @mc.kernel
    def shift(x, source, target):
        for k in range(150):
            x[target + k] = x[source + k] + 1
        for k in range(149, -1, -1):
            x[target + k] += x[source + k] % 7
        for k in range(70):
            x[target + 2 * k] = x[source + k] + x[source]

    assert is_vectorised(shift, numbers(400), 0, 0)
    for target in (0, 36, 37, 84, 99, 100, 101, 103, 115, 116, 131, 132, 163, 164, 169, 170, 249):
        agrees(shift, numbers(400), 100, target)


def test_a_loop_sees_its_own_writes_through_another_argument(teams):
    @mc.kernel
    def carry(x, out):
        for k in range(len(x) - 1):
            out[k + 1] = x[k] + 1

    x = np.zeros(200, np.int32)
    carry(x, x, grid=1)
    np.testing.assert_array_equal(x, np.arange(200))


def test_a_search_stops_at_the_first_match(teams):
    @mc.kernel
    def find(x, key, out):
        total, place = 0, -1
        for k in range(len(x)):
            if x[k] == key:
                place = k
                break
            total += int(x[k])
            out[k + 2] = x[k]
        out[0], out[1] = place, total

    assert is_vectorised(find, numbers(300), 0, numbers(302))
    for place in (0, 1, 15, 16, 63, 64, 65, 255, 256, 299, 300):
        x = numbers(300)
        x[place::3] = -1
        agrees(find, x, -1, np.zeros(302, np.int32))


@pytest.mark.parametrize("place", [0, 17, 64, 199])
def test_a_fault_in_a_vectorised_loop_comes_after_the_earlier_iterations(teams, place):
    @mc.kernel
    def look_up(table, keys, out):
        for k in range(len(keys)):
            out[k] = table[keys[k]]

    table, keys, out = numbers(50) + 1, numbers(200, high=100) - 50 * (np.arange(200) > 150), np.zeros(200, np.int32)
    keys %= np.where(np.arange(200) > 150, -50, 50)
    expected = np.where(np.arange(200) < place, table[keys], 0)
    keys[place], keys[place + 1 :] = 77, 88
    with pytest.raises(mc.KernelError, match="index 77 "):
        look_up(table, keys, out, grid=1)
    np.testing.assert_array_equal(out, expected)


def test_a_local_array_that_is_walked_backwards(teams):
    @mc.kernel
    def knapsack(weights, out):
        p, best = mc.global_id(0), mc.local(90, np.int32)
        for item in range(weights.shape[1]):
            weight = int(weights[p, item])
            for room in range(89, weight - 1, -1):
                best[room] = max(best[room], best[room - weight] + item)
        for room in range(90):
            out[p, room] = best[room]

    agrees(knapsack, numbers(5, 12, high=40), np.zeros((5, 90), np.int32), grid=5)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_division_in_vectors_is_exact(dtype):
    @mc.kernel
    def divide(x, divisor, others, out):
        i = mc.global_id(0)
        out[0, i], out[1, i], out[2, i], out[3, i] = x[i] // divisor, x[i] % divisor, x[i] // others[i], x[i] // 7

    limits = np.iinfo(dtype)
    edges = [0, 49, 2**15, 2**31, 2**46, 2**47, 2**48, 2**53, limits.max]
    for divisor in (n for n in (1, 3, 7, 49, -49, 10_007, 2**31 - 1, limits.max) if limits.min <= n <= limits.max):
        near = [s * (edge // divisor * divisor + d) for edge in edges for s in (1, -1) for d in range(-32, 32)]
        x = np.array([n for n in near if limits.min < n <= limits.max], dtype)
        out = np.zeros((4, len(x)), dtype)
        divide(x, dtype(divisor), np.full_like(x, divisor), out, grid=len(x))
        np.testing.assert_array_equal(out, [x // dtype(divisor), x % dtype(divisor), x // dtype(divisor), x // 7])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 5, 17, 33, 100])
def test_tables_of_a_known_length(dtype, length):
    def look_up(flat, rows, keys, out):
        i = mc.global_id(0)
        out[0, i] = flat[keys[i]]
        for r in range(len(rows)):
            out[1 + r, i] = rows[r, length - 1 - keys[i] % length] + rows[r, keys[i]]

    keys = numbers(203, high=2 * length) - length
    with taking_turns(length, "axis=0", share=1):
        tables = numbers(length, dtype=dtype), numbers(11, length, dtype=dtype)
        agrees(mc.kernel(look_up), *tables, keys, np.zeros((12, 203), dtype), grid=203)


@pytest.mark.parametrize("schedule", ["axis=1", "axis=2", "axis=1 rows=4", "unroll-far=1 rows=4", "prefetch=512"])
def test_windows_on_any_axis(schedule):
    def window(x, out):
        i, j, k = mc.global_id(0), mc.global_id(1), mc.global_id(2)
        total, most = np.int32(i), np.int32(-5)
        for a in range(3):
            for b in range(3):
                total += x[i, j + a, k + b]
                most = max(most, x[i, j + a, k + b])
        out[i, j, k] = total * most

    x, out = numbers(19, 39, 43), np.zeros((19, 37, 41), np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    with mc.settings.override(schedule=schedule):
        mc.kernel(window)(x, out, grid=out.shape)
        with pytest.raises(mc.KernelError, match=r"work-item \(\d+, 36, \d+\)"):
            mc.kernel(window)(x[:, :-1], out.copy(), grid=out.shape)
    np.testing.assert_array_equal(out, (windows.sum((3, 4)) + np.arange(19)[:, None, None]) * windows.max((3, 4)))


def test_a_fault_names_its_work_item_on_any_axis():
    def look_up(keys, out):
        i, j = mc.global_id(0), mc.global_id(1)
        out[i, j] = 1
        out[i, j] = keys[0, keys[i, j]]

    keys = np.zeros((50, 9), np.int32)
    keys[37, 4] = 99
    with mc.settings.override(schedule="axis=1"), pytest.raises(mc.KernelError, match=r"work-item \(37, 4\)"):
        mc.kernel(look_up)(keys, keys.copy(), grid=keys.shape)


def test_integers_that_are_wrongly_guessed_to_stay_small():
    def grow(x, out):
        i, total = mc.global_id(0), 1
        for _ in range(6):
            total = total * int(x[i]) - 3
            if total == 5:
                break
        out[i] = total

    with mc.settings.override(schedule="small-integers=1"):
        agrees(mc.kernel(grow), np.arange(-100, 103, dtype=np.int32), np.zeros(203, np.int64), grid=203)


@pytest.mark.parametrize("groups", [1, 15, 16, 70])
@pytest.mark.parametrize("schedule", ["groups=1 axis=1", "groups=1 axis=1 columns=2", "width=1"])
def test_groups_side_by_side(groups, schedule):
    def eliminate(x, out):
        g, row, col = mc.group_id(0), mc.local_id(0), mc.local_id(1)
        column, count = mc.shared(4, np.int32), mc.shared(1, np.int32)
        mine = x[g, row, col]
        if row == 0 and col == 0:
            count[0] = 0
        for k in range(4):
            if col == k:
                column[row] = mine
            mc.barrier()
            if k < col <= row + 3:
                mine -= column[row] * column[col % 4]
                mc.atomic_add(count, 0, mine & 1)
            mc.barrier()
        out[g, row, col] = mine + count[0] + mc.group_scan(mine)

    x, geometry = numbers(groups, 4, 6, high=4), {"grid": (4 * groups, 6), "group": (4, 6)}
    out, expected = np.zeros_like(x), np.zeros_like(x)
    mc.kernel(eliminate)(x, expected, device="debug", **geometry)
    with mc.settings.override(schedule=schedule):
        mc.kernel(eliminate)(x, out, **geometry)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("first", "last"), [(0, 0), (5, 3), (-7, 90), (2**63 - 9, 2**63 - 5), (-(2**63), 9 - 2**63)])
def test_while_loops_that_count(first, last):
    @mc.kernel
    def count(first, last, out):
        i, up, down = mc.global_id(0), first, last
        while up <= last:
            up += 3
            out[0, i] += 1
        while down > first:
            down -= 1
            out[1, i] += 1
        out[2, i] = up - down

    agrees(count, first, last, np.zeros((3, 5), np.int64), grid=5)


def test_a_while_loop_whose_limit_is_the_largest_integer():
    @mc.kernel
    def count(limit, step, out):
        i = 0
        while i <= limit:
            out[0] += 1
            if out[0] == 7:
                break
            i += (step & 3) + 1

    agrees(count, 2**63 - 1, 0, np.zeros(1, np.int64))


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_short_integers_at_their_limits(dtype):
    @mc.kernel
    def shape(x, out):
        i = mc.global_id(0)
        a = np.int32(abs(x[i]))
        out[0, i], out[1, i] = max(min(a - 1, 100) - 2, a - 7), (a - 120) * 255 - min(a - 3, 9)

    x = np.arange(-20, 20).astype(dtype) + dtype(np.iinfo(dtype).min)
    agrees(shape, x, np.zeros((2, 40), np.int32), grid=40)


def test_an_unchecked_search_reads_nothing_after_its_match(teams):
    @mc.kernel(checked=False)
    def length(text, limit, out):
        for i in range(limit):
            if text[i] == 0:
                out[0] = i
                return

    assert not is_vectorised(length, numbers(10), 1000, numbers(1))
    assert is_vectorised(mc.kernel(length), numbers(10), 1000, numbers(1))


def test_a_schedule_that_is_not_legal_is_refused():
    def fill(out):
        out[mc.global_id(0)] = 1

    with mc.settings.override(schedule="rows=4"), pytest.raises(mc.CompileError, match="rows can't be 4"):
        mc.kernel(fill)(np.zeros(9), grid=9)


def test_inspect_names_the_schedule_and_its_obstacles():
    def chase(links, out):
        i = at = mc.global_id(0)
        while links[at] > 0:
            at = int(links[at])
        out[i] = at

    def total(x, out):
        so_far = np.float32(0)
        for k in range(len(x)):
            so_far += x[k]
        out[0] = so_far

    with mc.settings.override(schedule="width=8 columns=2"):
        found = mc.kernel(chase).inspect(numbers(9), numbers(9), grid=9, target="cpu:avx2")
    assert found.schedule == "width=8 columns=2"
    assert any("some lanes idle" in line for line in found.obstacles)
    arguments = numbers(9, dtype=np.float32), numbers(1, dtype=np.float32)
    (line,) = mc.kernel(total).inspect(*arguments, grid=1).obstacles
    assert line.startswith(f"{__file__}:{total.__code__.co_firstlineno + 2}: ") and "without fastmath" in line
    assert mc.kernel(total, fastmath=True).inspect(*arguments, grid=1).obstacles == ()
