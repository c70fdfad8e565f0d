"""Every operator on every device. Drivers compile slowly, so these keep to few types and layouts."""

import math

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops.samples import agrees, assert_same, awkward, whole

ALONG_AN_AXIS = ["sum", "min", "max", "argmin", "argmax", "cumsum", "sort", "argsort"]


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
def test_lengths_around_each_boundary(size, name):
    lengths = [1, 2, 12, 13, 32, 33, 65, 4096, 4097, 8961, size]
    for length in (length for length in lengths if length <= size):
        agrees(name, mc.asarray(whole(length, seed=length)))


@pytest.mark.parametrize("name", ["sum", "argmax", "cumsum", "argsort"])
def test_either_axis(size, name):
    side = math.isqrt(size)
    matrix = mc.asarray(whole((side, side + 1)))
    agrees(name, matrix, axis=0)
    agrees(name, matrix, axis=1)


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax", "sort", "argsort"])
def test_nan_infinities_and_zeros(size, name):
    values = awkward(size, np.float32)
    agrees(name, values)
    agrees(name, values[~np.isnan(values)])
    for value in (np.nan, np.inf, -np.inf):
        agrees(name, np.full(size, value, np.float32))


def test_sort_keeps_every_bit(size):
    values = awkward(size, np.float32)
    assert_same(mc.ops.sort(values).view(np.uint32), np.sort(values, stable=True).view(np.uint32))


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax", "sort", "argsort"])
def test_denormals_are_not_zero(size, name):
    agrees(name, whole(size) * np.finfo(np.float32).smallest_subnormal)


def test_denormals_in_bins_and_conditions(size):
    least = np.finfo(np.float32).smallest_subnormal
    values = whole(size) * least
    agrees("histogram", values, np.float32([-5, -1, 0, 1, 3]) * least)
    agrees("histogram", values, 4, (-1, 1))
    agrees("histogram", values, 2)
    agrees("compress", values, values)


def test_infinity_and_nan_reach_only_later_sums(size):
    values = whole(size)
    values[size // 3], values[2 * size // 3] = np.inf, -np.inf
    agrees("cumsum", values)
    agrees("sum", values)


def test_signs_of_zero_sums(size):
    zeros = np.full(size, -0.0, np.float32)
    assert np.signbit(mc.ops.cumsum(zeros)).all()
    assert not np.signbit(mc.ops.sum(zeros))


@pytest.mark.parametrize("kind", ["uniform", "constant", "mixed"])
def test_float_sums_keep_their_bound(size, kind):
    random, length = np.random.default_rng(1), size if size < 1000 else 2**22 + 5
    values = {"uniform": random.random, "constant": lambda n: np.full(n, 0.1), "mixed": random.standard_cauchy}
    values = values[kind](length).astype(np.float32)
    exact = np.cumsum(values, dtype=np.float64)
    bound = 12 * math.log2(length) * 2.0**-24 * np.cumsum(abs(values), dtype=np.float64)
    assert abs(mc.ops.sum(values) - exact[-1]) <= bound[-1]
    assert (abs(mc.ops.cumsum(values) - exact) <= bound).all()


def test_nothing_at_all(size):
    for shape in [(0,), (0, 3), (3, 0)]:
        for empty in (np.zeros(shape, np.float32), mc.zeros(shape, np.float32)):
            for name in ("sum", "cumsum", "sort", "argsort"):
                for axis in (None, 0, -1):
                    agrees(name, empty, axis=axis)
            agrees("max", empty, initial=4)
            agrees("histogram", empty)
            agrees("compress", [], empty, axis=0)
    agrees("argmax", np.zeros((0, 3)), axis=1)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_compress(size, share):
    values, condition = awkward(size, np.float32), np.random.default_rng(2).random(size) < share
    agrees("compress", condition, values)
    agrees("compress", mc.asarray(condition[: size // 2]), mc.asarray(values))


def test_compress_rows_and_columns(size):
    matrix = whole((9, 11))
    agrees("compress", whole(9) > 0, matrix, axis=0)
    agrees("compress", whole(11) > 0, matrix, axis=1)


@pytest.mark.parametrize("count", [1, 7, 256, None])
def test_histogram_on_and_beside_every_edge(size, count):
    count = count or size + 1024  # too many for shared memory
    edges = np.histogram_bin_edges(np.zeros(0, np.float32), count, (-0.3, 1.1))
    edges = np.random.default_rng(3).choice(edges, size // 4)
    near = [np.nextafter(edges, np.float32(towards)) for towards in (-9, 9)]
    values = np.concatenate([edges, *near, awkward(size // 4, np.float32), np.float32([-0.3, 1.1])])
    agrees("histogram", mc.asarray(values), count, (-0.3, 1.1))


def test_histogram_options(size):
    values = whole(size)
    agrees("histogram", values)
    agrees("histogram", values, np.float32([-np.inf, -3, 0, 0, 0.5, 7]))
    agrees("histogram", mc.asarray(values), 5, weights=mc.asarray(whole(size, seed=1)), density=True)


@pytest.mark.parametrize("count", [3, 5000])
def test_integer_weights_are_added_exactly(size, count):
    values, weights = np.arange(size, dtype=np.int32) % 3, np.random.default_rng(4).integers(-(2**50), 2**50, size)
    counts, _ = mc.ops.histogram(values, np.arange(count + 1, dtype=np.int32), weights=weights)
    assert counts.tolist() == [weights[n::3].sum() for n in range(3)] + [0] * (count - 3)


def test_a_heavy_weight_swallows_no_light_ones(size):
    weights = np.ones(size, np.float32)
    weights[0] = 2**24
    counts, _ = mc.ops.histogram(np.zeros(size, np.float32), 1, weights=weights)
    assert abs(float(counts[0]) - (2**24 + size - 1)) <= 16


@pytest.mark.parametrize("name", ["cumsum", "sort"])
def test_out_that_overlaps(size, name):
    values = whole(size + 5)
    for source, target in [(slice(5, None), slice(5, None)), (slice(-5), slice(5, None)), (slice(5, None), slice(-5))]:
        expected = values.copy()
        expected[target] = getattr(np, name)(values[source])
        for array in (values.copy(), mc.asarray(values)):
            out = array[target]
            assert getattr(mc.ops, name)(array[source], out=out) is out
            assert_same(array, expected)


def test_on_a_stream(size):
    values = whole(size)
    with mc.Stream():
        sums = mc.ops.cumsum(mc.ops.sort(mc.asarray(values)))
        agrees("cumsum", values)
    assert_same(sums, np.cumsum(np.sort(values)))


def test_runs_where_its_arrays_are(device, require_backend):
    array = mc.asarray(whole(5), device=device)
    (other,) = require_backend("debug" if device.backend == "cpu" else "cpu")
    with other, mc.profile() as profile:
        total = mc.ops.sum(array)
    assert total.device is device
    assert {str(record.device) for record in profile.records if record.kind == "kernel"} == {str(device)}
