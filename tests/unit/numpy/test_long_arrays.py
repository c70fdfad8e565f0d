"""The ways that only long arrays take."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manycore as mc
import manycore.numpy as xp
from manycore.numpy import folds
from manycore.ops import registry, tuning
from manycore.ops.reduce import compression, truth
from manycore.ops.sorting import radix
from tests.unit.numpy.oracle import agree
from tests.unit.ops.conftest import TINY
from tests.unit.ops.samples import on_few_devices

pytestmark = pytest.mark.extended


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=["cpu", "debug"])
def walker(request, monkeypatch):
    """A device that runs the CPU's kernels, and a length that takes all their ways."""
    registry.forget()
    if request.param == "debug":
        monkeypatch.setattr(tuning, "of", lambda _: TINY._replace(walks=True, iterations=32, run=32))
        monkeypatch.setattr(compression, "_FEW_FLAGS", 64)
        monkeypatch.setattr(radix, "_PIECE", 500)
        monkeypatch.setattr(truth, "_BLOCK", 16)
        monkeypatch.setattr(truth, "_PIECE", 64)
    monkeypatch.setattr(truth, "_ALONE", 2**8 if request.param == "debug" else 2**15)
    yield request.param, 515 if request.param == "debug" else 70_003
    registry.forget()


@pytest.fixture
def length(device, monkeypatch):
    """That is cut into runs."""
    registry.forget()
    if device.backend == "debug":
        monkeypatch.setattr(folds, "_LEAST_RUN", 5)
        monkeypatch.setattr(folds, "_LEAST_RUNS", 4)
    yield 28 if device.backend == "debug" else 9001
    registry.forget()


def test_products_overflow_and_vanish_where_numpys_do(device, length, random):
    big, middle = 2.0**100, length // 2
    stretches = [
        [],
        [big, big, 1 / big, 1 / big],
        [0, big, big, big],
        [big, big, 0],
        [-0.0, np.inf],
        [np.nan],
        [-np.inf, 1 / big, 1 / big, 1 / big],
    ]
    if device.backend in ("cpu", "debug"):  # which have denormals
        stretches.append([1 / big, 1 / big, big, big])
    lines = random.choice(np.float32([1, -1]), (2 * len(stretches) + 1, length))
    for n, stretch in enumerate(stretches):
        lines[2 * n, middle : middle + len(stretch)] = stretch
        lines[2 * n + 1, 1 :: length // 5][: len(stretch)] = stretch
    lines[-1, [1, middle, middle + 1, middle + 2, middle + 3]] = 1 / big, big, big, 1 / big, 2  # only a run overflows
    agree(lambda xp, x: (xp.prod(x, 1), xp.cumprod(x, 1), xp.prod(x[0]), xp.cumprod(x[2])), lines, device=device)
    agree(lambda xp, x: xp.cumprod(x), 1 + random.uniform(-0.01, 0.01, length).astype("f4"), device=device, ulps=300)


@on_few_devices
def test_exact_functions_are_folded_in_runs(device, length, random):
    x = random.integers(-99, 99, (length, 2), np.int32) * 2 + 1
    y = np.where(np.arange(length) == length - 9, np.nan, x[:, 0]).astype("f4")
    agree(lambda xp, x: (xp.bitwise_xor.reduce(x), xp.cumprod(x, 0, "i4"), xp.subtract.reduce(x)), x, device=device)
    agree(lambda xp, x: (xp.maximum.accumulate(x), xp.fmin.reduce(x), xp.nanmax(x), xp.nansum(x)), y, device=device)


@on_few_devices
def test_counts_and_additions_with_many_repeats(device, length, random):
    def added(xp, places):
        totals = xp.zeros((5, 2), dtype=xp.int32)
        xp.add.at(totals, places, places[:, None])
        return totals, xp.bincount(places, minlength=7), xp.repeat(places, places)

    places = random.integers(0, 5, length, np.int32)
    agree(added, places, device=device)
    agree(lambda xp, x: xp.bincount(x - 1), places, device=device)
    if device.has("float64"):
        agree(lambda xp, x: xp.bincount(x, x * 0.5), places, device=device)


def test_any_and_all_find_one_element_anywhere(walker):
    cases = itertools.product((5000, 70_003), (bool, "f4")) if walker[0] == "cpu" else [(150, "f4")]
    for size, dtype in cases:
        for place in (None, 0, size // 2, size - 1):
            x = (np.arange(size) == place).astype(dtype)
            agree(lambda xp, x, y: (xp.any(x), xp.all(y, keepdims=True)), x, (x == 0).astype(dtype), device=walker[0])


def test_masks_that_are_sparse_dense_and_unaligned(walker, random):
    def through_mask(xp, x, bytes):
        mask, copy = bytes.view(bool), x.copy()
        copy[mask] = -x[mask]
        return copy, x[1:][mask[1:]], xp.flatnonzero(mask)

    device, size = walker
    shares = np.repeat([0.5, 0, 1, 0.02], size // 4 + 1)[:size]
    mask = (random.random(size) < shares) * random.choice(np.uint8([1, 1, 2, 128]) if device == "cpu" else [1], size)
    agree(through_mask, np.arange(size, dtype=np.int32), mask.astype(np.uint8), device=device)


def test_integers_of_any_range_sort(walker, random):
    device, size = walker
    wide = [("i2", -(2**15), 2**15 - 1), ("u2", 250, 260), ("i8", 7, 7), ("i8", -(2**63), 2**63 - 1), ("i8", -300, 300)]
    for dtype, low, high in wide if device == "cpu" else [("i2", -3, 4)]:
        x = random.integers(low, high, size, dtype, endpoint=True)
        agree(lambda xp, x: (xp.argsort(x, stable=True), xp.sort(x) if device == "cpu" else 0), x, device=device)


def test_rows_are_taken_whole_and_checked():
    x = np.arange(2 * 7 * 6, dtype=np.int32).reshape(2, 7, 6)
    for places in ([[6, -7], [0, 0]], [7], [-8]):
        for device in ("cpu", "debug"):
            agree(lambda xp, x, k: (xp.take(x, k, 1), x[0][k], x.T[k % 6]), x, np.array(places), device=device)


def test_thin_arrays_and_symmetric_products(random):
    agree(lambda xp, x: (xp.repeat(x, 2, 0), x[:, 1:] - x[:, :1]), random.random((2000, 3)))
    agree(lambda xp, x: (x.mT @ x, x[0].T @ x[1]), random.integers(-9, 9, (2, 130, 515)).astype("f4"))


def test_long_complex_vectors_are_conjugated(random):
    for length in (2**14, 2**14 + 1001):
        a, b = random.integers(-9, 9, (2, 2 * length)).astype("f4").view("c8")
        agree(lambda xp, a, b: (xp.vdot(a, b), xp.vdot(a[::-1], a)), a, b)


@pytest.mark.parametrize("kind", [np.asarray, mc.asarray])
def test_results_are_laid_out_like_their_operands(kind):
    def sums(xp, kind):
        x = kind(np.arange(2.0**18).reshape(32, 64, 128)).transpose(2, 0, 1)
        return [xp.add(x, other) for other in (x, x[0], x[:, ::-1], kind(np.ones(x.shape)))]

    for _ in range(2):
        for found, wanted in zip(sums(xp, kind), sums(np, np.asarray), strict=True):
            assert_array_equal(np.asarray(found), wanted)
            assert found.strides == wanted.strides
