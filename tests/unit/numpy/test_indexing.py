"""Indexing by masks and arrays of integers."""

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

import manycore as mc
import manycore.numpy as xp
from tests.unit.numpy.oracle import agree, arrays, seeded

MASK = np.array([True, False, True])
PARTS = st.sampled_from(
    [
        *(
            0,
            -1,
            3,
            np.int8(1),
            None,
            ...,
            slice(None),
            slice(None),
            slice(None, None, -2),
            slice(1, 1),
            slice(0, 2, 0),
            slice(0.5),
            True,
            False,
        ),
        *([0, 2, 0], [[1], [-3]], [], [1, 3], np.array(1), np.array([2, 2, 1], np.uint8), np.array([0.5])),
        *(MASK, MASK.tolist(), MASK[:2], np.zeros(3, bool), np.eye(3, dtype=bool)),
    ]
)
KEYS = PARTS | st.lists(PARTS, max_size=3).map(tuple)
CUBES = arrays("f4", st.sampled_from([(3, 3, 3), (3, 3, 3), (3, 3), (3,), (3, 0), ()]))
TIERS = pytest.mark.parametrize(
    ("spec", "examples"),
    [("debug", 10), pytest.param("cpu", 20, marks=pytest.mark.extended)],
)


def values_for(x, key, form):
    """A number, or distinct values of the selection's shape or of one that broadcasts to it."""
    try:
        shape = x[key].shape
    except (IndexError, TypeError, ValueError):
        return 7
    values = np.arange(100, 100 + np.prod(shape, dtype=int)).reshape(shape)
    return [7, values, values.astype(x.dtype), values[(slice(1),) * values.ndim + (...,)]][form]


@TIERS
def test_reading(spec, examples):
    @seeded(examples)
    @given(CUBES, KEYS)
    def run(x, key):
        agree(lambda _, x, key: x[key], x, key, device=spec)

    run()


@TIERS
def test_writing(spec, examples):
    def write(_, x, key, values):
        x = x.copy()
        x[key] = values
        return x

    @seeded(examples)
    @given(CUBES, KEYS, st.integers(0, 3))
    def run(x, key, form):
        agree(write, x, key, values_for(x, key, form), device=spec)

    run()


@pytest.mark.extended
def test_updating():
    def update(xp, x, key, values):
        x = x.copy()
        xp.add.at(x, key, values)
        return x

    @seeded(15)
    @given(CUBES, KEYS, st.integers(0, 3))
    def run(x, key, form):
        agree(update, x, key, values_for(x, key, form))

    run()


@pytest.mark.extended
def test_repeated_indices_are_taken_in_order(device):
    def code(xp, x, places, values):
        last, total, most = x.copy(), x.copy(), x.copy()
        last[places] = values
        xp.add.at(total, places, values)
        xp.maximum.at(most, places, values)
        return last, total, most

    random = np.random.default_rng(0)
    agree(code, np.zeros(7, "f4"), random.integers(-5, 5, 20), random.random(20, "f4"), device=device)


@pytest.mark.parametrize("bad", [4, -5, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error_and_nothing_is_written(device, bad):
    x, index = xp.arange(4, device=device), xp.asarray([0, bad, 1], device=device)
    for act in (lambda: x[index], lambda: x.__setitem__(index, 9), lambda: xp.add.at(x, index, 9)):
        with pytest.raises(IndexError, match=f"index {bad} is out of range for an axis of length 4") as caught:
            act()
            device.default_stream.synchronize()
        assert isinstance(caught.value, mc.KernelError)
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.extended
def test_values_and_indices_may_overlap_the_target(device):
    def code(_, x):
        x = x.copy()
        x[x] = x[::-1]
        x[x > 1] = x[0]
        x[[1, 0]] += 10
        return x

    agree(code, np.array([2, 3, 1, 0]), device=device)


def test_an_array_as_an_index_gives_a_copy_and_numpys_integer_a_view():
    x = xp.zeros((2, 2), device="cpu")
    x[xp.asarray([0], device="cpu")][...] = 1
    x[np.int64(1)][...] = 2
    assert_array_equal(x.numpy(), [[0, 0], [2, 2]])


def test_a_read_only_array_refuses_every_write():
    x = xp.broadcast_to(xp.zeros(1, device="cpu"), (3,))
    for key in ([0], MASK, ...):
        with pytest.raises(ValueError, match="read-only"):
            x[key] = xp.ones((), np.int8, device="cpu")


def test_writing_reads_no_unset_element():
    x, mask = xp.empty(3, device="debug"), xp.asarray(MASK, device="debug")
    x[mask] = 1
    x[[1]] = 2
    assert x.tolist() == [1, 2, 1]


@pytest.mark.parametrize("dtype", ["M8[s]", "i2,f4", pytest.param("u1,f8", marks=pytest.mark.extended)])
def test_records_and_times(dtype):
    def code(_, x, mask):
        y = x.copy()
        y[mask, 0] = x[1, 1]
        y[..., [2, 0]] = x[0, :2]
        return x[mask], x[[2, 0], ..., [1, 1]], x[x.shape[0] - 1, mask], y

    agree(code, np.arange(9).reshape(3, 3).astype(dtype)[:, ::-1], MASK, device="debug")


@pytest.mark.parametrize("delegate", [False, True])
def test_a_row_that_a_reduction_picks_is_a_view(delegate):
    mc.settings.delegate = delegate
    a, expected = xp.arange(6).reshape(3, 2), np.arange(6).reshape(3, 2)
    for array in (a, expected):
        pivot = array[:, 0].argmax()
        row, column = array[pivot], array[:, pivot - 1]
        row *= 2
        column += array[pivot, 0]
    assert_array_equal(a.numpy(), expected)
    pivot = a[:, 0].argmax()
    with mc.capture() as graph:
        row = a[pivot]
        with pytest.raises(mc.Error, match="read-only"):
            row *= 2
    pivot[...] = 1
    graph.replay()
    assert_array_equal(row.numpy(), expected[1])
