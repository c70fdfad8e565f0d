"""Powers and roots."""

import math

import numpy as np

from manycore.compiler.mathlib.arithmetic import (
    Real,
    flip_sign,
    format_of,
    from_bits,
    is_finite,
    polynomial,
    sign_bit,
    sqrt,
    to_bits,
    upper_half,
    wide_product,
)
from manycore.compiler.mathlib.exponential import nearest_multiple, power_of_two, scale, wide_exp
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.compiler.mathlib.logarithm import split, wide_log


def pow(x: Real, y: Real, fast: bool = False, fused: bool = True) -> Real:
    """exp(y log(x)). The exponential magnifies the error of its argument, so that is carried in two floats."""
    f = format_of(x)
    logarithm, logarithm_low = wide_log(abs(x), fused)
    high, low = wide_product(y, logarithm, fused)
    power, field = wide_exp(high, mul_add(y, logarithm_low, low), fast)
    result = power * power_of_two(field - f.BIAS)
    if not (x > 0) & (abs(high) < (f.BIAS - 1) * f.LN2):
        limit = f.Float(math.inf) if (abs(x) > 1) == (y > 0) else f.Float(0)
        result = _unusual_pow(x, y, scale(power, field) if abs(high) < f.BIAS else limit)
    return result


def cbrt(x: Real) -> Real:
    f = format_of(x)
    k, u = split(abs(x))
    third, field = nearest_multiple(k, 1 / 3, f.BIAS)
    left_over = mul_add(third, -3.0, k)  # -1, 0 or 1
    cube = from_bits(to_bits(1.0 + u) + (to_bits(left_over + f.ROUNDER) << f.MANTISSA_BITS))
    # The parabola through 2**(-1/3), 1 and 2**(1/3).
    factor = polynomial(left_over, ((f.CBRT_2 + 1 / f.CBRT_2) / 2 - 1, (f.CBRT_2 - 1 / f.CBRT_2) / 2, 1.0))
    guess = upper_half(polynomial(u, f.CBRT) * factor)  # its square is exact
    # One step of Halley's method triples the digits.
    miss = mul_add(guess * guess, -guess, cube)
    root = mul_add(guess, miss / mul_add(miss, -2.0, 3.0 * cube), guess)
    return flip_sign(root * power_of_two(field), sign_bit(x)) if is_finite(k) else x


def hypot(x: Real, y: Real, fast: bool = False) -> Real:
    f = format_of(x)
    squares = mul_add(x, x, y * y)
    result = sqrt(squares)
    if fast:
        return result
    if not (squares >= f.TINY * 2.0**f.MANTISSA_BITS) & (squares < math.inf):
        stretch = 2.0 ** (3 * (f.BIAS + 1) // 4)
        factor = f.Float(stretch) if squares < 1 else f.Float(1 / stretch)
        a, b = x * factor, y * factor
        result = sqrt(mul_add(a, a, b * b)) / factor
        result = f.Float(math.inf) if (abs(x) == math.inf) | (abs(y) == math.inf) else result
    return result


def rsqrt(x: Real) -> Real:
    return 1.0 / sqrt(x)


def _unusual_pow(x: Real, y: Real, size: Real) -> Real:
    """C99's rules for signs, zeros, infinities and NaN. `size` is abs(x)**y, unless they say otherwise."""
    f = format_of(x)
    is_whole = np.rint(y) == y
    is_odd = is_whole & (np.rint(0.5 * y) != 0.5 * y)
    result = f.Float(1) if abs(x) == 1 else size
    result = flip_sign(result, sign_bit(x)) if is_odd else result
    has_no_root = (x < 0) & (x > -math.inf) & (np.rint(y) != y)
    result = f.Float(math.nan) if has_no_root | (x != x) | (y != y) else result
    return f.Float(1) if (x == 1) | (y == 0) else result
