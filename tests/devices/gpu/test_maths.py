"""Kernels call the vendor's maths library, which must keep manycore's bounds."""

import numpy as np
import pytest

from manycore.compiler.mathlib import FUNCTIONS
from tests.unit.compiler.mathlib import accuracy
from tests.unit.compiler.mathlib.kernels import kernel_of


@pytest.mark.usefixtures("hardware")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_its_bound(name, dtype, gpu):
    reference = accuracy.sampled(name, dtype, 20_000 if dtype is np.float32 else 600)
    out = np.empty_like(reference.operands[0])
    for fast in (False, True):
        kernel_of(name, fast)(out, *reference.operands, grid=out.size)
        error, where = reference.worst(out, fast, gpu)
        assert error <= accuracy.bound(name, fast), where


@pytest.mark.parametrize("name", ["exp", "exp2", "log"])
def test_the_short_forms_of_fastmath_keep_the_bound_and_the_special_values(name):
    limits, spread = np.finfo(np.float32), np.linspace(-1, 1, 20_001)
    ordinary = [1 + 0.4 * spread, 10 ** (18 * spread)] if name == "log" else [87 * spread, spread**9]
    special = [0, 1, np.inf, -np.inf, np.nan, limits.min, -1000, *[limits.max, 1000] * (name != "log")]
    x = np.concatenate([special, *ordinary]).astype(np.float32)
    out = np.empty_like(x)
    kernel_of(name, True)(out, x, grid=x.size)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    is_exact = ~np.isfinite(expected) | (expected == 0) | (x == 0)
    assert np.array_equal(out[is_exact], expected[is_exact], equal_nan=True)
    np.testing.assert_array_max_ulp(out[~is_exact], expected[~is_exact], accuracy.bound(name, True))
