import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manycore as mc

COMPARISONS = {
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}


def telling(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        numbers = (limits.min, -1, 0, 1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, limits.max)
        return np.array([number for number in numbers if limits.min <= number <= limits.max], dtype)
    if dtype.kind == "c":
        return np.array([complex(x, y) for x in (0, 1, np.nan) for y in (0, 1, np.nan)], dtype)
    return np.array([-np.inf, -0.0, 0, 1e-310, 1e-40, 0.1, 1, 2048, np.inf, np.nan], dtype)


def check(found, expected):
    assert isinstance(found, mc.Array)
    assert_array_equal(found.numpy(), np.asarray(expected), strict=True)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("types", ["? ?", "i8 u8", "u8 i1", "u1 i1", "f4 f4", "i2 f2", "c8 f4", "c8 c8"])
def test_arrays_compare_as_in_numpy(device, types):
    first, second = map(telling, types.split())
    ours = [mc.asarray(each, device=device) for each in (first[:, None], second)]
    for compare in COMPARISONS if device.backend == "cpu" else (operator.ne, operator.ge):
        check(compare(*ours), compare(first[:, None], second))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        ("u1", [1, -1, 255, 256, 2**70, 0.5, np.int8(-1), True]),
        ("i8", [2**53 + 1, 2**63, -(2**63), -(2**63) - 1, np.uint64(2**63), np.uint64(2**53 + 1), float(2**53)]),
        ("u8", [-1, 2**64 - 1, 2**64, np.int64(-1), np.int64(2**63 - 1)]),
        ("?", [1, 2, -1, False]),
        ("f4", [0.1, np.float64(0.1), 1, 1e300, np.nan, 2**70]),
        ("f2", [0.1, 2049, 100_000]),
    ],
)
def test_numbers_compare_as_in_numpy(cpu, dtype, numbers):
    host = telling(dtype)
    array = mc.asarray(host)
    for number in numbers * 2:
        for compare in (operator.eq, operator.lt):
            check(compare(array, number), compare(host, number))
            check(compare(number, array), compare(number, host))


def test_bfloat16_meets_a_python_float_in_its_own_type(cpu):
    check(mc.asarray([0.1, 0.2], ml_dtypes.bfloat16) == 0.1, [True, False])


@pytest.mark.parametrize("compare", COMPARISONS)
def test_every_spelling_runs_on_the_device(cpu, compare):
    x, y, ufunc = np.array([1, 2, 3]), np.array([3, 2, 1]), COMPARISONS[compare]
    a, b, expected = mc.asarray(x), mc.asarray(y), compare(x, y)
    for found in (compare(a, y), compare(x, b), compare(a, list(y)), compare(tuple(x), b), ufunc(a, b), ufunc(x, b)):
        check(found, expected)
    out = mc.empty(3, np.int64)
    assert ufunc(a, b, out=out) is out
    check(out, expected.astype(np.int64))
    assert_array_equal(getattr(mc.ops, ufunc.__name__)(x, y), expected, strict=True)


def test_in(device):
    array = mc.asarray([[1, 0], [2, 5]], device=device)
    assert [value in array for value in (0, 3, 2**70, [9, 5], [5, 9], None)] == [True, False, False, True, False, False]
    assert 0 not in array[:0] and 5 in array[1, 1] and array[1, 0] in [1, 2] and array[1, 0] not in (3, 4)


def test_other_objects_mean_what_they_mean_to_numpy(cpu):
    host, records = np.array([0.5, 1]), np.array([(1, 2.0), (3, 4.0)], "i4,f4")
    for other in (None, "text", Fraction(1, 2), range(2), np.array([None, 1])):
        check(mc.asarray(host) == other, host == other)
        check(mc.asarray(host)[1] != other, host[1, ...] != other)
    check(mc.asarray(records) == mc.asarray(records[:1]), [True, False])
    assert mc.asarray(host) == pytest.approx(host + 1e-9)
    with pytest.raises(TypeError):
        _ = mc.asarray(host) < None


def test_what_has_no_answer_is_an_error(cpu):
    array = mc.zeros(3)
    with pytest.raises(ValueError, match="broadcast"):
        _ = array == mc.zeros(2)
    with pytest.raises(ValueError, match=r"np\.all"):
        bool(array == array)
    with pytest.raises(TypeError, match="unhashable"):
        _ = array[0] in {0, 1}
