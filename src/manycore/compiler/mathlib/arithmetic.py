"""What the maths functions share: formats, bits, polynomials, and sums and products that keep their rounding errors.

`f` is always the module of `constants` for the operands' format.
"""

import math
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from manycore.compiler.mathlib.constants import float32, float64
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.lang import bitcast, fma

Real: TypeAlias = Any  # a float32 or a float64
Word: TypeAlias = Any  # the unsigned integer of the same width

_LONGEST_CHAIN = 9


def format_of(x: Real) -> ModuleType:
    return float32 if x.dtype == np.float32 else float64


def to_bits(x: Real) -> Word:
    return bitcast(x, format_of(x).Unsigned)


def from_bits(word: Word) -> Real:
    return bitcast(word, np.float32 if word.dtype == np.uint32 else np.float64)


def sqrt(x: Real) -> Real:
    """Unlike `math.sqrt`, it keeps its type when run as plain Python too."""
    return np.sqrt(x)


def sign_bit(x: Real) -> Word:
    return to_bits(x) & (1 << format_of(x).BITS - 1)


def flip_sign(x: Real, sign: Word) -> Real:
    return from_bits(to_bits(x) ^ sign)


def is_finite(x: Real) -> Any:
    return abs(x) < math.inf


def clamp(x: Real, low: float, high: float) -> Real:
    """Holds `x` within bounds. In this order NaN passes through, and each bound is one instruction on x86."""
    f = format_of(x)
    return min(max(x, f.Float(low)), f.Float(high))


def polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    """The coefficients come highest power first."""
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(x, coefficients[0], coefficients[1:])
    # Each step waits for the one before, so the odd and even powers go side by side. The lowest two decide the error.
    square = x * x
    leading = _horner(square, coefficients[0], coefficients[2:-2:2])
    following = _horner(square, coefficients[1], coefficients[3:-2:2])
    total = mul_add(following, x, leading) if len(coefficients) % 2 else mul_add(leading, x, following)
    return _horner(x, total, coefficients[-2:])


def _horner(x: Real, start: Real, coefficients: tuple[float, ...]) -> Real:
    total = format_of(x).Float(start)
    for coefficient in coefficients:
        total = mul_add(total, x, coefficient)
    return total


def odd_polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    """x + x**3 P(x**2)."""
    square = x * x
    return mul_add(x * square, polynomial(square, coefficients), x)


def upper_half(x: Real) -> Real:
    """x cut to half of its digits, so that the product of two such is exact."""
    f = format_of(x)
    return from_bits(to_bits(x) & ((1 << f.BITS) - (1 << f.MANTISSA_BITS // 2 + 1)))


def residual(a: Real, b: Real, c: Real, fused: bool) -> Real:
    """a * b + c where the two nearly cancel, so that the product must not be rounded."""
    if fused:
        return fma(a, b, c)
    a_high, b_high = upper_half(a), upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return (a_high * b_high + c) + a_high * b_low + a_low * b_high + a_low * b_low


def wide_product(a: Real, b: Real, fused: bool) -> tuple[Real, Real]:
    """The rounded product, and what the rounding lost."""
    product = a * b
    return product, residual(a, b, -product, fused)


def wide_sum(large: Real, small: Real) -> tuple[Real, Real]:
    """The rounded sum, and what the rounding lost. `large` is zero, or has at least the exponent of `small`."""
    total = large + small
    return total, (large - total) + small
