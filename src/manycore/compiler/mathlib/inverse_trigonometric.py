"""Inverse sine, cosine and tangent."""

from manycore.compiler.mathlib.arithmetic import (
    Real,
    flip_sign,
    format_of,
    odd_polynomial,
    polynomial,
    sign_bit,
    sqrt,
)
from manycore.compiler.mathlib.intrinsics import mul_add


def asin(x: Real, fast: bool = False) -> Real:
    angle = _folded_asin(abs(x), fast)
    angle = mul_add(angle, -2.0, format_of(x).PI / 2) if abs(x) > 0.5 else angle
    return flip_sign(angle, sign_bit(x))


def acos(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    angle = flip_sign(_folded_asin(abs(x), fast), sign_bit(x))
    nearest_end = f.Float(f.PI) if x < 0 else f.Float(0)
    return mul_add(angle, 2.0, nearest_end) if abs(x) > 0.5 else f.PI / 2 - angle


def atan(x: Real, fast: bool = False) -> Real:
    size = abs(x)
    angle = _small_atan(min(size, 1.0 / size), fast)
    angle = format_of(x).PI / 2 - angle if size > 1 else angle
    return flip_sign(angle, sign_bit(x))


def atan2(y: Real, x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    rise, run = abs(y), abs(x)
    slope = min(rise, run) / max(run, rise)  # in this order a NaN of either gets through
    # Two zeros or two infinities have no quotient.
    slope = f.Float(rise != 0) if rise == run else slope
    angle = _small_atan(slope, fast)
    angle = f.PI / 2 - angle if rise > run else angle
    angle = f.PI - angle if sign_bit(x) != 0 else angle
    return flip_sign(angle, sign_bit(y))


def _folded_asin(size: Real, fast: bool) -> Real:
    """asin(size) up to 1/2. Beyond, where that grows steep, half of acos(size)."""
    f = format_of(size)
    folded = mul_add(size, -0.5, 0.5)
    square = min(size * size, folded)
    root = sqrt(folded) if size > 0.5 else size
    return mul_add(root * square, polynomial(square, f.FAST_ASIN if fast else f.ASIN), root)


def _small_atan(slope: Real, fast: bool) -> Real:
    f = format_of(slope)
    return odd_polynomial(slope, f.FAST_ATAN if fast else f.ATAN)
