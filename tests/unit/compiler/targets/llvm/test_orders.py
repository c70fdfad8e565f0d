"""Each legal order of a kernel's loops and of the grid's axes gives what CPython does, and no other is offered."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import manycore as mc
from fuzz.tuning import taking_turns
from manycore.compiler.ir.parser import parse
from manycore.compiler.targets.llvm import machine
from manycore.compiler.targets.llvm.search import Search
from tests.unit.compiler.support import run_in_python
from tests.unit.compiler.targets.llvm.test_schedules import agrees, numbers


def product(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def columns(x, out):
    for j in range(x.shape[1]):
        for i in range(1, x.shape[0]):
            out[i, j] = x[i - 1, j] * 3 + 1


def orders_of(function, *arguments, **options):
    return set(mc.kernel(function, **options).inspect(*arguments, grid=1).orders)


@pytest.mark.parametrize("order", [132, *(pytest.param(n, marks=pytest.mark.extended) for n in (213, 231, 312, 321))])
def test_a_product_keeps_its_bits(order):
    a, b, c = (np.random.default_rng(0).random(shape, np.float32) for shape in ((7, 9), (9, 37), (7, 37)))
    with mc.settings.override(schedule=f"width=1 loops=1 interchange={order}"):
        agrees(mc.kernel(product), a, b, c)


def test_a_first_compile_walks_along_rows():
    x = numbers(9, 40)
    assert "interchange=21" in mc.kernel(columns).inspect(x, x.copy(), grid=1).schedule
    assert "interchange" not in mc.kernel(columns).inspect(x.T, x.copy().T, grid=1).schedule


@pytest.mark.parametrize(
    ("down", "right", "is_legal"), [(1, 0, True), (0, 1, True), (1, 1, True), (1, -1, False), (-1, 1, False)]
)
def test_a_dependence_decides(down, right, is_legal):
    def spread(x):
        for j in range(1, x.shape[1] - 1):
            for i in range(1, x.shape[0] - 1):
                x[i, j] += x[i - down, j - right]

    assert orders_of(spread, numbers(9, 9)) == ({"interchange=21"} if is_legal else set())
    agrees(mc.kernel(spread), numbers(9, 21))


@pytest.mark.parametrize(("right", "orders"), [(-1, set()), (1, {"interchange=21"})])
def test_a_falling_loop_turns_a_dependence_round(right, orders):
    def spread(x):
        for j in range(x.shape[1] - 2, 0, -1):
            for i in range(1, x.shape[0] - 1):
                x[i, j] += x[i - 1, j + right]

    assert orders_of(spread, numbers(9, 9)) == orders
    agrees(mc.kernel(spread), numbers(9, 21))


@pytest.mark.extended
@pytest.mark.parametrize(("pitch", "is_legal"), [(5, False), (18, False), (40, True)])
def test_a_flat_index_whose_rows_may_overlap(pitch, is_legal):
    def spread(x):
        for j in range(1, 20):
            for i in range(1, 20):
                x[i * pitch + j] += 3 * x[(i - 1) * pitch + j - 1]

    assert orders_of(spread, numbers(1000)) == ({"interchange=21"} if is_legal else set())
    with mc.settings.override(schedule="width=1 loops=1" + " interchange=21" * is_legal):
        agrees(mc.kernel(spread), numbers(1000))


@pytest.mark.extended
@pytest.mark.parametrize("schedule", ["width=1 loops=1", "width=4"])
def test_a_nest_in_each_work_item(schedule):
    def spread(x):
        item = mc.global_id(0)
        for j in range(1, x.shape[2]):
            for i in range(1, x.shape[1]):
                x[item, i, j] += 3 * x[item, i - 1, j - 1] + x[item, i, j - 1]

    with mc.settings.override(schedule=f"{schedule} interchange=21"):
        agrees(mc.kernel(spread), numbers(19, 9, 21), grid=19)


def test_the_terms_of_an_element_keep_their_order():
    def window(x, out):
        for i in range(len(out)):
            for a in range(x.shape[1]):
                for b in range(x.shape[2]):
                    out[i] += x[i, a, b]

    assert orders_of(window, np.ones((3, 3, 3)), np.ones(3)) == {"interchange=213", "interchange=231"}


def test_only_sums_that_keep_their_bits_are_carried():
    def total(x, out):
        so_far = out[0]
        for j in range(x.shape[1]):
            for i in range(x.shape[0]):
                so_far += x[i, j]
        out[0] = so_far

    assert not orders_of(total, np.ones((3, 3)), np.ones(1))
    assert orders_of(total, np.ones((3, 3)), np.ones(1), fastmath=True) == {"interchange=21"}
    with mc.settings.override(schedule="width=1 loops=1 interchange=21"):
        agrees(mc.kernel(total), numbers(9, 21), numbers(1))


@pytest.mark.parametrize("known", [False, pytest.param(True, marks=pytest.mark.extended)])
def test_rows_that_overlap(known):
    def double(x):
        for j in range(x.shape[1]):
            for i in range(x.shape[0]):
                x[i, j] = x[i, j] * 2 + i

    kernel = mc.kernel(double)
    for pitch in (0, 1, 39, 40, 41, -39, -40):
        result, expected = numbers(4000), numbers(4000)
        views = [as_strided(x[2000:], (40, 40), (4 * pitch, 4)) for x in (result, expected)]
        with taking_turns(0, "width=1", 1) if known else mc.settings.override(schedule="width=1 interchange=21"):
            (mc.kernel(double) if known else kernel)(views[0], grid=1)
        run_in_python(double, views[1], grid=1)
        np.testing.assert_array_equal(result, expected)
    kernel(np.zeros((2**40, 0), np.int32), grid=1)


def test_arguments_that_overlap():
    kernel = mc.kernel(columns)
    for views in (lambda x: (x[:, 1:], x[:, :-1]), lambda x: (x + 1, as_strided(x, x.shape, (4, 4)))):
        result, expected = numbers(9, 21), numbers(9, 21)
        kernel(*views(result), grid=1)
        run_in_python(columns, *views(expected), grid=1)
        np.testing.assert_array_equal(result, expected)


def test_a_fault_comes_after_the_same_writes():
    x, out, expected = numbers(9, 21), numbers(8, 21), numbers(8, 21)
    expected[1:, 0] = x[:7, 0] * 3 + 1
    with pytest.raises(mc.KernelError, match="index 8 "):
        mc.kernel(columns)(x, out, grid=1)
    np.testing.assert_array_equal(out, expected)

    def look_up(keys, out):
        for j in range(keys.shape[1]):
            for i in range(keys.shape[0]):
                out[i, j] = keys[0, keys[i, j]]

    assert not orders_of(look_up, x, out)


def test_known_strides_in_any_layout():
    for x in (numbers(41, 39).T, numbers(39, 82)[::-1, ::2]):
        out, expected = np.zeros_like(x), np.zeros_like(x)
        with taking_turns(0, "width=1 loops=1 interchange=21", share=1):
            mc.kernel(columns)(x, out, grid=1)
        run_in_python(columns, x, expected, grid=1)
        np.testing.assert_array_equal(out, expected)


def reverse(x, out):
    i, j, k = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    out[i, j, k] = x[k, j, i] + 100 * j


_WALKS = [f"{kind} axis={n} order={order}" for kind in ("width=1", "rows=4") for n in range(3) for order in (0, 1)]


@pytest.mark.parametrize(
    "schedule", [each if "1 order=1" in each else pytest.param(each, marks=pytest.mark.extended) for each in _WALKS]
)
def test_the_grid_in_any_order(schedule):
    x, out = numbers(37, 35, 41), np.zeros((41, 35, 37), np.int32)
    with mc.settings.override(schedule=schedule):
        kernel = mc.kernel(reverse)
        kernel(x, out, grid=out.shape)
        with pytest.raises(mc.KernelError, match=r"work-item \(\d+, 34, \d+\)"):
            kernel(x[:, :-1], out.copy(), grid=out.shape)
    np.testing.assert_array_equal(out, x.T + 100 * np.arange(35)[:, None])


def test_inspect_lists_the_orders_of_the_grid():
    found = mc.kernel(reverse).inspect(numbers(2, 2, 2), numbers(2, 2, 2), grid=(2, 2, 2))
    assert set(found.orders) == {"axis=1", "axis=2", *(f"axis={axis} order=1" for axis in range(3))}


def search_for(function, *arguments, grid):
    """The tuner's candidates for one launch."""
    program = parse(mc.kernel(function).inspect(*arguments, grid=grid).ir)
    words = dict(enumerate([*[1] * (3 - len(grid)), *grid, 1]))
    for buffer, array in zip(program.buffers, arguments, strict=True):
        for axis, length, stride in zip(buffer.axes, array.shape, array.strides, strict=True):
            words |= {axis.length_word: length, axis.stride_word: stride // array.itemsize}
    return Search(program, machine.named("cpu:avx2"), words, words)


def test_the_tuner_is_offered_the_orders_that_strides_favour():
    x = numbers(200, 200)
    prices = search_for(columns, x, x, grid=(1,)).prices
    assert ("interchange", 21) in min(prices, key=prices.get).options
    assert not any(each.options for each in search_for(columns, x.T, x.T, grid=(1,)).prices)
    x = numbers(64, 64, 64)
    assert any(each.order for each in search_for(reverse, x, x, grid=x.shape).prices)
    assert not any(each.order for each in search_for(reverse, x.T, x, grid=x.shape).prices)
