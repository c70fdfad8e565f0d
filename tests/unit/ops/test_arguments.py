"""Layouts, keywords and mistakes."""

import itertools

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops.samples import agrees, assert_same, whole

VIEWS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "reversed": lambda a: a[::-1, :, ::-1],
    "sliced": lambda a: a[1:, ::2, :-1],
    "ones": lambda a: a[:1, None, :, 2:3],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("place", [np.asarray, mc.asarray], ids=["host", "device"])
def test_every_axis_of_a_view(cpu, view, place):
    array = VIEWS[view](place(whole((3, 70, 19))))
    for axis in (None, *range(-1, array.ndim)):
        for name in ("sum", "argmax"):
            agrees(name, array, axis=axis)
            agrees(name, array, axis=axis, keepdims=True)
        for name in ("cumsum", "sort", "argsort"):
            agrees(name, array, axis=axis)
        agrees("compress", [1, 0, 2.5][: array.shape[axis or 0]], array, axis=axis)
    for count in range(array.ndim + 1):
        for axes in itertools.combinations(range(array.ndim), count):
            agrees("sum", array, axis=axes[::-1], initial=3)
    agrees("histogram", array)


def test_views_watched(watched):
    array = whole((2, 7, 4)).transpose(1, 0, 2)[::-1]
    for name, axis in itertools.product(("sum", "argmin", "cumsum", "sort"), (0, 1, 2)):
        agrees(name, array, axis=axis)
    agrees("histogram", array, 3)


@pytest.mark.parametrize("name", ["sum", "argmax", "cumsum", "argsort", "histogram"])
def test_whatever_numpy_takes(cpu, name):
    values = whole(100)
    packed = np.zeros(100, "u1,f4")
    packed["f1"] = values
    for given in (values.astype(">f4"), packed["f1"], np.broadcast_to(values, (3, 100)), values.tolist(), values[0]):
        agrees(name, given)


def test_sum_of_a_broadcast_array_makes_no_copy(cpu):
    mc.empty_cache()
    before = cpu.memory_info()
    assert mc.ops.sum(np.broadcast_to(np.ones(3000, np.float32), (3000, 3000))) == 9e6
    after = cpu.memory_info()
    assert after.used + after.cached - before.used - before.cached < 8 * 2**20


def test_where_and_initial(cpu):
    matrix = whole((70, 5))
    for where in (matrix > 0, np.array([True, False, True, True, False]), False):
        agrees("sum", matrix, axis=0, where=where)
        agrees("min", mc.asarray(matrix), axis=1, where=where, initial=2)
    agrees("max", matrix, initial=50)
    agrees("max", matrix, initial=np.nan)


def test_out_inside_the_input(cpu):
    matrix = whole((200, 200))
    for name, view in (("sum", lambda a: a[3]), ("sum", lambda a: a[::-1, 3]), ("max", lambda a: a[-1])):
        expected, found = matrix.copy(), matrix.copy()
        view(expected)[...] = getattr(np, name)(matrix, axis=0)
        getattr(mc.ops, name)(found, axis=0, out=view(found))
        assert_same(found, expected)
    values = whole(9000, np.int64)
    found = mc.asarray(values)
    mc.ops.argsort(np.asarray(found), out=found)
    assert_same(found, np.argsort(values, stable=True))
    found, keep = values.copy(), values > 0
    mc.ops.compress(keep, found, out=found[-keep.sum() :])
    assert_same(found[-keep.sum() :], values[keep])
    found = values.copy()
    mc.ops.histogram(found, out=found[:10])
    assert_same(found[:10], np.histogram(values)[0])


def test_histogram_bins(cpu):
    values = np.random.default_rng(0).normal(size=999).astype(np.float32)
    for bins in ("auto", "sqrt", [0, 1], [-2, 0.1, 0.3, 5], np.int8(3), [1]):
        agrees("histogram", values, bins)
    agrees("histogram", mc.asarray(values), mc.asarray([0.1, 0.2, 0.7]))
    agrees("histogram", values, 9, (np.float64(0.1), np.float64(0.7)), density=True)
    agrees("histogram", np.ones(5), 4)
    agrees("histogram", np.float32([1e-44, 3e-44, 9e-44]), 3)
    agrees("histogram", whole(999, np.float16) / 7, 300)


def test_compress_ignores_false_past_the_end(cpu):
    agrees("compress", [True, False, True, False, False], whole(3))


X = np.arange(6.0).reshape(2, 3)
MISTAKES = {
    "axis 2 is out of range": (np.exceptions.AxisError, lambda: mc.ops.sum(X, axis=2)),
    "axis -1 is out of range": (np.exceptions.AxisError, lambda: mc.ops.sort(1.0)),
    "an axis twice": (ValueError, lambda: mc.ops.min(X, axis=(0, -2))),
    "must be an int, not 1.0": (ValueError, lambda: mc.ops.cumsum(X, axis=1.0)),
    r"must be an int, not \(0,": (ValueError, lambda: mc.ops.argmax(X, axis=(0, 1))),
    "empty axis.*initial": (ValueError, lambda: mc.ops.max(X[:0])),
    "argmin has no result": (ValueError, lambda: mc.ops.argmin(X[:0], axis=0)),
    "needs `initial`": (ValueError, lambda: mc.ops.max(X, where=X > 0)),
    "`where` must be bools": (ValueError, lambda: mc.ops.sum(X, where=X)),
    "broadcast": (ValueError, lambda: mc.ops.sum(X, where=[True, False])),
    "int8 can hold": (ValueError, lambda: mc.ops.max(X.astype("i1"), initial=200)),
    "the dtype <U1": (ValueError, lambda: mc.ops.sort(["b", "a"])),
    "the dtype object": (ValueError, lambda: mc.ops.sum(None)),
    "mask": (ValueError, lambda: mc.ops.sum(np.ma.masked_less(X, 1))),
    r"`out` has the shape \(2,\)": (ValueError, lambda: mc.ops.sum(X, axis=0, out=np.zeros(2))),
    "must be an array": (ValueError, lambda: mc.ops.sum(X, out=[0])),
    "read-only": (ValueError, lambda: mc.ops.sort(X, out=np.broadcast_to(X, X.shape))),
    "integers up to 299": (ValueError, lambda: mc.ops.argsort(np.zeros(300), out=np.zeros(300, "u1"))),
    "`kind`": (ValueError, lambda: mc.ops.sort(X, kind="bogus")),
    "`order`": (ValueError, lambda: mc.ops.sort(X, order="a")),
    "must have one axis": (ValueError, lambda: mc.ops.compress(X > 0, X)),
    "past the end": (IndexError, lambda: mc.ops.compress([0, 0, 1], X, axis=0)),
    "not finite": (ValueError, lambda: mc.ops.histogram([1, np.nan])),
    "monotonically": (ValueError, lambda: mc.ops.histogram(X, [1, 0])),
    "none may be NaN": (ValueError, lambda: mc.ops.histogram(X, [0, np.nan, 1])),
    "positive": (ValueError, lambda: mc.ops.histogram(X, 0)),
    "at most": (ValueError, lambda: mc.ops.histogram(X, 10**12)),
    "real numbers": (ValueError, lambda: mc.ops.histogram(X * 1j)),
    "weights.*shape": (ValueError, lambda: mc.ops.histogram(X, weights=X.T)),
    "cpu and debug": (mc.LaunchError, lambda: mc.ops.sum(mc.asarray(X), out=mc.empty((), device="debug"))),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(cpu, message):
    kind, call = MISTAKES[message]
    with pytest.raises(mc.Error, match=message) as caught:
        call()
    assert isinstance(caught.value, kind)


@pytest.mark.parametrize("name", ["sum", "sort", "relu", "rearrange", "rms_norm"])
def test_records_are_refused(name):
    with pytest.raises(mc.LaunchError, match="mass"):
        getattr(mc.ops, name)(np.zeros(3, [("mass", np.float32)]))
