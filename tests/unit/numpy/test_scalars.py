"""Arrays with no axes, where NumPy gives a scalar: they keep their value, and `+=` makes another."""

import contextlib
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manycore as mc
import manycore.numpy as xp


@pytest.fixture(params=[True, False], ids=["delegated", "kernels"])
def each_path(request):
    with mc.settings.override(delegate=request.param):
        yield


@mc.kernel
def set_to_seven(cell):
    cell[()] = 7


def sorted_by_swaps(a):
    for end in range(len(a) - 1, 0, -1):
        for i in range(end):
            if a[i] > a[i + 1]:
                a[i], a[i + 1] = a[i + 1], a[i]
    return a


@pytest.mark.parametrize("dtype", ["f4", "i2", "m8[s]"])
def test_swaps_lose_no_element(device, each_path, dtype):
    values = np.array([3, 1, 4, 2]).astype(dtype)
    assert_array_equal(sorted_by_swaps(mc.asarray(values, device=device)).numpy(), np.sort(values))


def test_elements_that_were_iterated_over_keep_their_values(each_path):
    a = xp.arange(3)
    items = [*a, *reversed(a), *xp.unstack(a)]
    a[...] = 9
    assert [*map(int, items)] == [0, 1, 2, 2, 1, 0, 0, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        *("a[0, 1]", "a[0][np.int8(1)]", "a[1, a[1].argmin()]", "a[0, 1, ...]", "a[0, 1, ...][()]"),
        *("a.sum()", "a.max()", "a.mean()", "a[0] @ a[1]", "m.linalg.det(a)", "m.linalg.slogdet(a)[1]", "m.median(a)"),
        *("a[0, 0] * 2", "-m.ones(())", "m.sqrt(a[0, 0])", "m.quantile(a, 0.5)", "m.einsum('ij->', a)", "m.take(a, 1)"),
        *("a.sum().copy()", "a.sum().astype('f4')", "a.sum().real", "(a.sum() * 1j).imag", "a.sum().T"),
        *("m.zeros(())", "m.full((), 2.0)", "m.ones(()).copy()", "m.ones(()).astype('f4')", "m.ones_like(a[0, 0])"),
        *("m.asarray(a.sum())", "m.array(a[0, 0])", "m.copy(a[0, 0])", "a[:1, :1].reshape(())", "a[:1, 0].squeeze()"),
        *("a[0, 0].imag", "a[0, 0].squeeze()", "m.flip(a.sum())", "pickle.loads(pickle.dumps(a[0, 0]))"),
        *("pickle.loads(pickle.dumps(m.ones(())))", "(m.ones(()) == None).astype('f4')"),
        *("m.add(a[0, 0], 1, out=m.zeros(()))", "m.sum(a, out=m.zeros(()))", "m.mean(a, out=m.zeros(()))"),
    ],
)
def test_an_update_changes_what_it_does_in_numpy(each_path, text):
    def run(m):
        a = m.array([[1.0, 2.0], [4.0, 3.0]])
        before = value = eval(text, {"a": a, "m": m, "np": np, "pickle": pickle})
        value += 1
        a *= 2
        return [float(before), float(value), *a.ravel().tolist()]

    for _ in range(3):  # the later calls are traces
        assert run(xp) == pytest.approx(run(np))


@pytest.mark.parametrize("text", ["m.atleast_1d(x)", "m.atleast_2d(x)", "x.ravel()", "m.expand_dims(x, 0)"])
def test_an_array_that_is_made_of_a_scalar_is_new(each_path, text):
    def run(m):
        a = m.arange(3.0)
        scalars = [a[1], a.sum()]
        arrays = [eval(text, {"x": x, "m": m}) for x in scalars]
        for array in arrays:
            array += 1
        return [each.tolist() for each in (a, *scalars, *arrays)]

    assert run(xp) == run(np)


def test_an_integer_scalar_repeats_a_list(each_path):
    def run(m):
        a, items = m.arange(3), [5]
        items *= a[2]
        products = [m.array(2) * [1, 2], a[2] + [1, 2]]
        return [0] * (a.max() + 1), a[2] * (1, 2), items, [each.tolist() for each in products]

    assert run(xp) == run(xp) == run(np)


def test_isscalar_answers_as_numpy_does():
    def run(m):
        a = m.arange(3)
        return [*map(m.isscalar, (a, a[0], a.sum(), a[0, ...], m.zeros(()), 1.5, [1]))]

    assert run(xp) == run(np)


@pytest.mark.parametrize("dtype", [xp.bfloat16, "c8", "M8[s]", "i4,f4"])
def test_a_pickled_element_keeps_its_type_and_value(dtype):
    values = np.arange(3).astype(dtype)
    loaded = pickle.loads(pickle.dumps(mc.asarray(values)[2]))
    assert xp.isscalar(loaded)
    assert_array_equal(loaded.numpy(), values[2, ...], strict=True)


def test_a_borrower_that_knows_no_read_only_memory_gets_a_copy_of_an_element():
    class Unversioned:
        def __dlpack_device__(self):
            return element.__dlpack_device__()

        def __dlpack__(self, **keywords):
            return element.__dlpack__()

    element = mc.asarray(np.arange(3.0), device="cpu")[2]
    borrowed = np.from_dlpack(Unversioned())
    assert borrowed == 2 and not np.shares_memory(borrowed, np.asarray(element))


def test_an_update_of_a_scalar_promotes_and_broadcasts(each_path):
    a = xp.arange(3)
    total = a.sum()
    total /= 2
    total += a
    a[1] += 1.75
    assert (total.tolist(), a.tolist()) == ([1.5, 2.5, 3.5], [0, 2, 2])


@pytest.mark.parametrize(
    "write",
    [
        lambda cell: cell.fill(7),
        lambda cell: cell.__setitem__(..., 7),
        lambda cell: mc.copy(cell, np.array(7.0)),
        lambda cell: xp.add(xp.asarray(3.0), 4, out=cell),
        lambda cell: set_to_seven(cell, grid=1),
    ],
)
def test_a_write_needs_a_view_of_the_element(each_path, write):
    a = xp.zeros(3)
    for _ in range(3):
        write(a[0, ...])
        for key in (1, xp.asarray(1)):
            with pytest.raises(mc.Error, match=r"read-only.*a\[i, \.\.\.\]"):
                write(a[key])
    write(total := a[1:].sum())
    assert (a.tolist(), total.item()) == ([7, 0, 0], 7)


def test_a_kernel_updates_a_variable_and_refuses_a_scalar(device):
    @mc.kernel
    def add_to(start, x):
        total = start
        total += x[0]
        x[1] = total

    @mc.kernel
    def add_to_a_copy(start, x):
        total = np.float32(start)
        total += x[0]
        x[1] = total

    x = xp.ones(2, np.float32, device=device)
    variable, computed = xp.array(x[0]), x.sum()
    for _ in range(3):  # the later launches are native
        add_to(variable, x, grid=1)
        for scalar, scope in itertools.product((x[0], computed), (contextlib.nullcontext, mc.capture)):
            with pytest.raises(mc.LaunchError, match=r"`start = float\(start\)`"), scope():
                add_to(scalar, x, grid=1)
        add_to_a_copy(computed, x, grid=1)
    assert (variable.item(), computed.item(), x.tolist()) == (4, 2, [1, 3])


def test_only_a_view_of_an_element_has_its_address():
    a = mc.zeros(3, np.int32, device="cpu")
    assert a[2, ...].ptr == a.ptr + 8
    with pytest.raises(mc.Error, match=r"no `.ptr`.*a\[i, \.\.\.\]"):
        _ = a[2].ptr


def test_a_record_is_a_view_and_its_fields_are_scalars(each_path):
    def run(m):
        a = m.asarray(np.array([(1, (2, 3)), (4, (5, 6))], [("x", "i4"), ("v", "i4", 2)]))
        first, second = a[0], a[a["x"].argmax()]
        first["x"], second["x"] = second["x"], first["x"]
        first["v"][1] += 10
        m.asarray(second)["x"] += 1
        return a["x"].tolist(), a["v"].tolist()

    assert run(xp) == run(np) == ([4, 2], [[2, 13], [5, 6]])


def test_each_replay_reads_its_elements_again(device):
    a = mc.asarray(np.array([0, 1], np.int32), device=device)
    with mc.capture() as graph:
        a[0], a[1] = a[1], a[0] + a[1]
        a[0] += 0
    graph.replay(times=10)
    assert a.tolist() == [55, 89]


def test_a_graph_adds_to_a_variable_and_refuses_to_add_to_an_earlier_scalar():
    a = xp.arange(4.0)
    total = a.sum()
    with pytest.raises(mc.LaunchError, match="Make it a variable"), mc.capture():
        total += a[1]
    total = xp.array(total)
    with mc.capture() as graph:
        total += a[1]
    graph.replay(times=3)
    assert total.item() == 9


def test_gradients_flow_through_a_swap():
    def swapped(x):
        x[0], x[1] = x[1], x[0] * x[1]
        before = total = x.sum()
        total *= 3
        return total + before

    assert mc.grad(swapped)(np.array([2.0, 5.0])).tolist() == [20, 12]


def test_a_derivative_with_no_axes_is_a_scalar():
    def square(x):
        return x * x

    x = xp.arange(4.0)[3]
    for slope in (mc.grad(square)(x), mc.jvp(lambda x: x, (x,), (6.0,))[1]):
        before = slope
        slope += 1
        assert (before.item(), slope.item()) == (6, 7)
