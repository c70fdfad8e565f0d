"""Every element type: compiled for the CPU, and through the kernels for GPUs on the debug device."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops.samples import BFLOAT16, DTYPES, agrees, assert_same, awkward, reference, whole, widened

each_type = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def check_order(values):
    comparable = widened(values) if values.dtype == BFLOAT16 else values  # its own sort ignores NaN
    order = reference("argsort", comparable)
    assert_same(mc.ops.argsort(values), order)
    assert_same(mc.ops.sort(values), values[order])
    for part in (slice(None), ~np.isnan(comparable)):
        assert mc.ops.argmax(values[part]) == np.argmax(comparable[part])
        assert_same(mc.ops.min(values[part]), values[part][np.argmin(comparable[part])])


def check_sums(values):
    if values.dtype in (np.float16, BFLOAT16):
        sums = np.cumsum(widened(values)).astype(values.dtype)
        assert_same(mc.ops.cumsum(values), sums)
        assert_same(mc.ops.sum(values), sums[-1])
    else:
        agrees("sum", values)
        agrees("cumsum", values)


def check(dtype, length):
    values = awkward(length, dtype)
    check_order(values)
    check_sums(values if dtype.kind in "biu" else whole(length, dtype))
    agrees("compress", whole(length) > 0, values)


@each_type
def test_on_the_cpu(cpu, dtype):
    check(dtype, 5000)


@pytest.mark.extended
@pytest.mark.parametrize("dtype", list(map(np.dtype, ["?", "i1", "u8", "c8", BFLOAT16])), ids=str)
def test_watched(watched, dtype):
    check(dtype, 26)


@pytest.mark.parametrize("watched", ["by_items"], indirect=True)
def test_radix_sort_watched(watched):
    agrees("argsort", awkward(260, np.int8))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind not in "cV"], ids=str)
def test_histogram(cpu, dtype):
    agrees("histogram", whole(500, dtype), 7)
    agrees("histogram", awkward(500, dtype), 4, (0, 100))


def test_histogram_of_large_integers(cpu):
    values = 2**60 + np.arange(-300, 5000)
    agrees("histogram", values, 3, (2**60 + 1, 2**60 + 4000))
    agrees("histogram", values, 2**60 + np.array([-1, 0, 1, 5, 5, 77]))
    agrees("histogram", values.astype(np.uint64), 3, (-5, 2**60))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float64, np.complex64])
def test_weights(cpu, dtype):
    agrees("histogram", whole(300), 30, weights=whole(300, dtype, seed=1))


@pytest.mark.parametrize(
    ("source", "dtype"), [("i1", "i1"), ("f4", "f8"), ("f8", "i2"), ("c8", "f4"), ("f4", "?"), ("?", "?"), ("i8", "c8")]
)
def test_dtype_converts_each_element(cpu, source, dtype):
    values = (whole(60, source) * 1.5).astype(source)
    agrees("sum", values, dtype=dtype)
    agrees("cumsum", values, dtype=dtype)


@pytest.mark.parametrize(("source", "target"), [("f8", "i8"), ("i1", "i2"), ("f4", "f8"), ("?", "?"), ("f4", ">f4")])
def test_out_of_another_type(cpu, source, target):
    values = (whole(60, source) * 1.5).astype(source)
    for name, shape in (("sum", ()), ("cumsum", 60), ("max", ())):
        expected = getattr(np, name)(values, out=np.zeros(shape, target))
        assert_same(getattr(mc.ops, name)(values, out=np.zeros(shape, target)), expected)
