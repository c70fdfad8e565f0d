"""The maths functions, compiled for this CPU."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manycore as mc
from manycore.compiler.mathlib import FUNCTIONS
from tests.unit.compiler.mathlib import accuracy
from tests.unit.compiler.mathlib.kernels import compute

SAMPLES = {np.float32: 20_000, np.float64: 1_200}

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
in_both_modes = pytest.mark.parametrize("fast", [False, True], ids=["default", "fastmath"])


@in_both_modes
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_its_bound(name, dtype, fast):
    reference = accuracy.sampled(name, dtype, SAMPLES[dtype])
    error, where = reference.worst(compute(name, dtype, *reference.operands, fast=fast), fast)
    assert error <= accuracy.bound(name, fast), where


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_does_not_depend_on_the_other_lanes(name, dtype):
    operands = accuracy.sampled(name, dtype, SAMPLES[dtype]).operands
    order = np.random.default_rng(0).permutation(operands[0].size)
    shuffled = compute(name, dtype, *(column[order] for column in operands))
    assert_array_equal(shuffled, compute(name, dtype, *operands)[order])


@in_both_modes
@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        *[(name, 0, 1) for name in ("exp", "exp2", "cos", "cosh", "erfc")],
        *[(name, 0, 0) for name in ("expm1", "log1p", "sin", "tan", "asin", "atan", "sinh", "tanh", "erf")],
        *[(name, 1, 0) for name in ("log", "log2", "log10", "acos", "acosh", "lgamma")],
        ("lgamma", 2, 0),
        ("sin", math.pi / 2, 1),
        ("cos", math.pi, -1),
        ("asin", 1, math.pi / 2),
        ("acos", -1, math.pi),
    ],
)
def test_landmarks_are_exact(name, x, expected, dtype, fast):
    assert compute(name, dtype, x, fast=fast) == dtype(expected)


@in_both_modes
def test_powers_of_two_and_ten_are_exact(dtype, fast):
    k = np.arange(np.finfo(dtype).minexp, np.finfo(dtype).maxexp)
    assert_array_equal(compute("exp2", dtype, k, fast=fast), 2.0**k)
    assert_array_equal(compute("log2", dtype, 2.0**k, fast=fast), k)
    digits = range(11 if dtype is np.float32 else 23)
    assert_array_equal(compute("log10", dtype, [float(10**n) for n in digits]), digits)


def test_whole_powers_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    triples = [(x, y, x**y) for x in range(-1000, 1000) for y in range(54) if abs(x**y) <= limit]
    x, y, expected = np.array(triples, np.float64).T
    assert_array_equal(compute("pow", dtype, x, y), expected)


def test_roots_of_whole_powers_are_exact(dtype):
    n = np.arange(256.0 if dtype is np.float32 else 200_000.0)
    assert_array_equal(compute("cbrt", dtype, -n * n * n), -n)
    assert_array_equal(compute("pow", dtype, n * n, 0.5), n)


@pytest.mark.parametrize("name", ["fmod", "remainder"])
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_remainders_of_tiny_divisors_are_exact_where_denormals_are_flushed(name, device, dtype, require_backend):
    if dtype is np.float64 and not require_backend(device)[0].has("float64"):
        pytest.skip("no float64")
    info, random = np.finfo(dtype), np.random.default_rng(0)
    y = float(info.tiny) * 2 ** random.uniform(0, info.nmant + 4, 3000)
    x = np.concatenate(
        [y[:2000] * 2 ** random.uniform(0, 40, 2000), 2 ** random.uniform(info.minexp, info.maxexp, 1000)]
    )
    x, y = np.append(x, -2.0709988e26).astype(dtype), np.append(y, 1.1991405e-35).astype(dtype)
    expected = np.array(list(map(getattr(math, name), x.tolist(), y.tolist())))
    normal = abs(expected) >= info.tiny
    with mc.settings.override(flush_denormal=True):
        results = compute(name, dtype, x, y, device=require_backend(device)[0])
    assert_array_equal(results[normal], expected[normal])


def test_the_first_power_changes_nothing(dtype):
    x = accuracy.sampled("pow", dtype, SAMPLES[dtype]).operands[0]
    assert_array_equal(compute("pow", dtype, x, 1), x)


def test_factorials_are_exact(dtype):
    n = range(1, 15 if dtype is np.float32 else 24)
    assert_array_equal(compute("gamma", dtype, n), [float(math.factorial(k - 1)) for k in n])


@in_both_modes
@pytest.mark.parametrize(
    ("name", "low", "high"), [("sin", 1.569, 1.573), ("cos", -0.002, 0.002), ("tanh", 7, 21), ("erf", 3, 7)]
)
def test_bounded_functions_never_pass_one(name, low, high, dtype, fast):
    middle = (low + high) / 2
    x = np.concatenate([np.linspace(low, high, 200_001), middle + np.linspace(-1e-7, 1e-7, 200_001)])
    x = np.concatenate([x, math.pi / 2 + np.linspace(-1e-7, 1e-7, 200_001)])
    assert abs(compute(name, dtype, np.concatenate([x, -x]), fast=fast)).max() == 1


@in_both_modes
@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_sigmoids_saturate(name, dtype, fast):
    x = np.array([25, 1e4, 1e30, np.inf])
    assert_array_equal(compute(name, dtype, np.concatenate([x, -x]), fast=fast), [1] * 4 + [-1] * 4)


@pytest.mark.parametrize("name", ["exp", "exp2"])
def test_fast_exponentials_end_in_zero_and_infinity(name, dtype):
    x = np.array([1100, 1e9, np.finfo(dtype).max, np.inf])
    assert_array_equal(compute(name, dtype, -x, fast=True), 0)
    assert_array_equal(compute(name, dtype, x, fast=True), np.inf)


@pytest.mark.parametrize("name", ["log", "log2", "log10"])
def test_fast_logarithms_keep_their_edges(name, dtype):
    assert_array_equal(compute(name, dtype, [0, -1, np.inf], fast=True), [-np.inf, np.nan, np.inf])


def test_fast_pow_of_zero_and_of_negative_bases(dtype):
    assert_array_equal(compute("pow", dtype, 0, [2.2, 0, -1], fast=True), [0, 1, np.inf])
    assert_allclose(compute("pow", dtype, -2, [3, 2, -1, 0.5], fast=True), [-8, 4, -0.5, np.nan], rtol=1e-6)
