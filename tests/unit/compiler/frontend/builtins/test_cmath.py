"""The special values of `cmath`."""

import cmath
from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manycore as mc

PARTS = [nan, *(sign * size for size in (0.0, 0.5, 1.0, 2.0, 4.0, inf) for sign in (1, -1))]
NAMES = ["exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "phase", "isnan", "isinf"]


def rect(z):
    return cmath.rect(z.real, z.imag)


def polar(z):
    return complex(*cmath.polar(z))


@mc.kernel
def apply(function, z, out):
    out[mc.global_id(0)] = function(z[mc.global_id(0)])


@pytest.mark.parametrize(("device", "dtype"), [("cpu", "c16"), ("cpu", "c8"), ("debug", "c16")])
@pytest.mark.parametrize("function", [*(getattr(cmath, name) for name in NAMES), rect, polar])
def test_special_values(function, device, dtype):
    z = np.array([complex(real, imag) for real in PARTS for imag in PARTS], dtype)
    out = np.empty_like(z)
    apply(function, z, out, grid=z.size, device=device)
    for operand, result in zip(z.tolist(), out.tolist(), strict=True):
        try:
            wanted = complex(function(operand))
        except ValueError:
            assert not cmath.isfinite(result), operand
            continue
        pair = np.array([[result.real, result.imag], [wanted.real, wanted.imag]])
        assert_allclose(*pair, 1e-6, err_msg=str(operand))
        assert_array_equal(*np.signbit(pair) & ~np.isnan(pair), str(operand))


def test_a_denormal_part_beside_a_huge_one():
    z, out = np.array([complex(709.9, 5e-324)]), np.empty(1, complex)
    apply(cmath.cosh, z, out, grid=1)
    assert_allclose(out.imag, cmath.cosh(z[0]).imag, 1e-14)
