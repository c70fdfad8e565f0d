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
    divisor, lift, drop = _lifted(abs(y), fused)
    return flip_sign(_rest(abs(x), divisor, lift, fused) * drop, sign_bit(x))


def remainder(x: Real, y: Real, fused: bool = True) -> Real:
    divisor, lift, drop = _lifted(abs(y), fused)
    # Taking out an even multiple first leaves a quotient of 0, 1 or 2, and ties go to the even ones.
    rest = _rest(abs(x), divisor + divisor, lift, fused)
    once = rest - divisor
    nearest = once - divisor if once + once >= divisor else once
    return flip_sign((nearest if rest + rest > divisor else rest) * drop, sign_bit(x))


def nextafter(x: Real, y: Real) -> Real:
    bits = to_bits(x)
    stepped = bits + 1 if (y > x) == (x > 0) else bits - 1
    result = from_bits(sign_bit(y) | 1 if x == 0 else stepped)
    result = y if x == y else result
    return x + y if (x != x) | (y != y) else result


def _base(x: Real, fused: bool) -> float:
    """The largest quotient that `_short_rest` can take."""
    bits: int = format_of(x).MANTISSA_BITS
    return 2.0 ** (bits if fused else bits // 2)


def _lifted(divisor: Real, fused: bool) -> tuple[Real, Real, Real]:
    """The divisor times a factor that keeps partial remainders from being denormal; that factor; and its inverse."""
    f = format_of(divisor)
    lift = _base(divisor, fused) ** (2 if fused else 3)
    is_tiny = divisor < f.TINY * 2.0 ** (f.MANTISSA_BITS + 2)
    return (divisor * lift, f.Float(lift), f.Float(1 / lift)) if is_tiny else (divisor, f.Float(1), f.Float(1))


def _rest(dividend: Real, divisor: Real, lift: Real, fused: bool) -> Real:
    """fmod(dividend * lift, divisor) of operands without signs, by long division. The product may be too large."""
    base = _base(dividend, fused)
    rest = dividend
    if ((dividend >= divisor * base) | (lift > 1)) & (dividend < math.inf) & (divisor > 0):
        place = divisor
        while dividend >= place * base:
            place *= base
        while (place > divisor) | (lift > 1):
            rest = _short_rest(rest, place, fused)
            if place > divisor:
                place *= 1 / base
            else:
                rest *= base
                lift *= 1 / base
    return rest if rest < divisor else _short_rest(rest, divisor, fused)


def _short_rest(dividend: Real, divisor: Real, fused: bool) -> Real:
    quotient = np.floor(dividend / divisor)  # one too many, if the division rounded up to a whole number
    if fused:
        rest = fma(-quotient, divisor, dividend)
    else:
        high = upper_half(divisor)
        rest = (dividend - quotient * high) - quotient * (divisor - high)
        rest = rest - divisor if rest >= divisor else rest  # one too few, where division isn't rounded correctly
    return rest + divisor if rest < 0 else rest
