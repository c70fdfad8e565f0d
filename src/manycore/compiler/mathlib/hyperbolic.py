"""The hyperbolic functions and their inverses."""

import math

from manycore.compiler.mathlib.arithmetic import (
    Real,
    flip_sign,
    format_of,
    odd_polynomial,
    polynomial,
    sign_bit,
    sqrt,
)
from manycore.compiler.mathlib.exponential import minus_ln2_times, nearest_multiple, power_of_two, scale, small_expm1
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.compiler.mathlib.logarithm import log1p


def sinh(x: Real) -> Real:
    return flip_sign(_half_sum(abs(x), -1.0), sign_bit(x))


def cosh(x: Real) -> Real:
    return _half_sum(abs(x), 1.0)


def tanh(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    twice = min(2.0 * abs(x), f.Float((f.MANTISSA_BITS + 4) * f.LN2))
    k, field = nearest_multiple(twice, f.LOG2_E, f.BIAS)
    power = power_of_two(field)
    # One rounded log(2) will do: its error grows with k, but tanh flattens faster.
    grown = mul_add(small_expm1(mul_add(k, -f.LN2, twice), fast), power, power - 1.0)
    return flip_sign(grown / (grown + 2.0), sign_bit(x))


def asinh(x: Real, fast: bool = False) -> Real:
    size = abs(x)
    excess = size + size * size / (1.0 + sqrt(mul_add(size, size, 1.0)))
    return flip_sign(_log1p_unless_huge(excess, size, fast), sign_bit(x))


def acosh(x: Real, fast: bool = False) -> Real:
    rise = x - 1.0
    result = _log1p_unless_huge(rise + sqrt(mul_add(rise, rise, rise + rise)), x, fast)
    return result if x >= 1 else format_of(x).Float(math.nan)


def atanh(x: Real, fast: bool = False) -> Real:
    size = abs(x)
    return flip_sign(0.5 * log1p((size + size) / (1.0 - size), fast), sign_bit(x))


def _half_sum(size: Real, sign: float) -> Real:
    """(exp(size) + sign * exp(-size)) / 2 without a division, from cosh(r) and sinh(r) of size = k log(2) + r."""
    f = format_of(size)
    size = min(size, f.Float((f.BIAS + 3) * f.LN2))
    k, field = nearest_multiple(size, f.LOG2_E, 2 * f.BIAS - 1)
    r = minus_ln2_times(k, size)
    _, inverse_field = nearest_multiple(min(k, f.Float(f.MANTISSA_BITS)), -2.0, f.BIAS)
    ratio = power_of_two(inverse_field)  # 2**-k / 2**k, or something as negligible
    even, odd = mul_add(ratio, sign, 1.0), mul_add(ratio, -sign, 1.0)
    square = r * r
    rest = mul_add(odd, odd_polynomial(r, f.SINH), even * square * polynomial(square, f.COSH))
    return scale(even + rest, field)


def _log1p_unless_huge(excess: Real, size: Real, fast: bool) -> Real:
    """log1p(excess), where `excess` tends to 2 * size but overflows on the way."""
    f = format_of(size)
    huge = size > 2.0**f.MANTISSA_BITS
    result = log1p(size if huge else excess, fast)
    return result + f.LN2 if huge else result
