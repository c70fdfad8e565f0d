"""The functions whose results have no error."""

import math

import numpy as np

from manycore.compiler.mathlib.arithmetic import (
    Real,
    flip_sign,
    format_of,
    from_bits,
    sign_bit,
    to_bits,
    upper_half,
)
from manycore.lang import fma


def fmod(x: Real, y: Real, fused: bool = True) -> Real:
    return flip_sign(_rest(abs(x), abs(y), fused), sign_bit(x))


def remainder(x: Real, y: Real, fused: bool = True) -> Real:
    divisor = abs(y)
    # Taking out an even multiple first leaves a quotient of 0, 1 or 2, and ties go to the even ones.
    rest = _rest(abs(x), divisor + divisor, fused)
    once = rest - divisor
    nearest = once - divisor if once + once >= divisor else once
    return flip_sign(nearest if rest + rest > divisor else rest, sign_bit(x))


def nextafter(x: Real, y: Real) -> Real:
    bits = to_bits(x)
    stepped = bits + 1 if (y > x) == (x > 0) else bits - 1
    result = from_bits(sign_bit(y) | 1 if x == 0 else stepped)
    result = y if x == y else result
    return x + y if (x != x) | (y != y) else result


def _rest(dividend: Real, divisor: Real, fused: bool) -> Real:
    """fmod of operands without signs, by long division with digits as large as `_short_rest` can take."""
    f = format_of(dividend)
    base = 2.0 ** (f.MANTISSA_BITS if fused else f.MANTISSA_BITS // 2)
    rest = dividend
    if (dividend >= divisor * base) & (dividend < math.inf) & (divisor > 0):
        place = divisor
        while dividend >= place * base:
            place *= base
        while place > divisor:
            rest = _short_rest(rest, place, fused)
            place *= 1 / base
    return dividend if dividend < divisor else _short_rest(rest, divisor, fused)


def _short_rest(dividend: Real, divisor: Real, fused: bool) -> Real:
    quotient = np.floor(dividend / divisor)  # one too many, if the division rounded up to a whole number
    if fused:
        rest = fma(-quotient, divisor, dividend)
    else:
        high = upper_half(divisor)
        rest = (dividend - quotient * high) - quotient * (divisor - high)
        rest = rest - divisor if rest >= divisor else rest  # one too few, where division isn't rounded correctly
    return rest + divisor if rest < 0 else rest
