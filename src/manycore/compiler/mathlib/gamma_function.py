"""The gamma function and the logarithm of its size.

Small arguments step to 2 + u by gamma(x + 1) = x gamma(x), which keeps factorials exact. Large ones use Stirling's
series, and large negative ones the reflection gamma(-a) = -pi / (a sin(pi a) gamma(a)).
"""

import math

import numpy as np

from manycore.compiler.mathlib.arithmetic import Real, format_of, polynomial, wide_product, wide_sum
from manycore.compiler.mathlib.exponential import scale, wide_exp
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.compiler.mathlib.logarithm import log, wide_log
from manycore.compiler.mathlib.trigonometric import small_sin


def gamma(x: Real, fused: bool = True) -> Real:
    f = format_of(x)
    u = x - np.rint(x)
    if abs(x) < f.STIRLING_FROM:
        near_two = mul_add(u, polynomial(u, f.GAMMA), 1.0)
        product = _steps_to_two(x, u)
        result = near_two * product if x >= 1.5 else near_two / product
    else:
        size = min(abs(x), f.Float(f.GAMMA_LIMIT))
        high, low = _wide_stirling(size, fused)
        power, field = wide_exp(-high if x < 0 else high, -low if x < 0 else low, False)
        factor = f.Float(f.SQRT_TWO_PI)
        if x < 0:
            sine = small_sin(f.PI * u)
            is_even = np.rint(0.5 * (x - u)) == 0.5 * (x - u)
            factor = (0.5 * f.SQRT_TWO_PI) / (size * (sine if is_even else -sine))
        result = scale(power * factor, field)
    return f.Float(math.nan) if (x < 0) & (x == np.rint(x)) else result


def lgamma(x: Real) -> Real:
    f = format_of(x)
    size = abs(x)
    u = x - np.rint(x)
    if size < f.STIRLING_FROM:
        steps = log(abs(_steps_to_two(x, u)))
        return mul_add(u, polynomial(u, f.LGAMMA), steps if x >= 1.5 else -steps)
    result = mul_add(size - 0.5, log(size) - 1.0, _stirling_tail(size) + (f.LOG_SQRT_TWO_PI - 0.5))
    if x < 0:
        reflected = -log(abs(size * small_sin(f.PI * u) * f.INVERSE_PI)) - result
        result = f.Float(math.inf) if x == np.rint(x) else reflected
    return result


def _steps_to_two(x: Real, u: Real) -> Real:
    """gamma(x) / gamma(2 + u) from x = 1.5 on, and its inverse below."""
    f = format_of(x)
    n = np.rint(x)
    # The factors lie between x and 2 + u, the greater left out. They step away from x, so only 1 + u is rounded.
    step = f.Float(-1) if n >= 2 else f.Float(1)
    factor = x - 1.0 if n >= 2 else x
    remaining = abs(n - 2.0)
    product = f.Float(1)
    while remaining > 0:
        product *= factor
        factor += step
        remaining -= 1.0
    return product


def _stirling_tail(size: Real) -> Real:
    inverse = 1.0 / size
    return inverse * polynomial(inverse * inverse, format_of(size).STIRLING)


def _wide_stirling(size: Real, fused: bool) -> tuple[Real, Real]:
    """log(gamma(size) / sqrt(2 pi)) as a sum of two floats."""
    logarithm, logarithm_low = wide_log(size, fused)
    high, low = wide_product(size - 0.5, logarithm, fused)
    high, lost = wide_sum(high, -size)
    return wide_sum(high, mul_add(size - 0.5, logarithm_low, low + lost) + _stirling_tail(size))
