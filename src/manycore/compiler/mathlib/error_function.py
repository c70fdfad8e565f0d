"""The error function and its complement."""

from manycore.compiler.mathlib.arithmetic import Real, flip_sign, format_of, polynomial, sign_bit, wide_product
from manycore.compiler.mathlib.exponential import scale, wide_exp
from manycore.compiler.mathlib.intrinsics import mul_add


def erf(x: Real) -> Real:
    """The eighth root of erfc is tame enough for one polynomial, so there is no exponential, division or select."""
    f = format_of(x)
    size = min(abs(x), f.Float(f.ERF_LIMIT))
    # `gap` is n (1 - erfc**(1 / n)) for n = 8, 4, 2 and 1. Squaring the root in this form cancels no digits.
    gap = size * polynomial(size, f.ERF)
    for n in (8, 4, 2):
        gap = mul_add(gap * gap, -0.5 / n, gap)
    return flip_sign(gap, sign_bit(x))


def erfc(x: Real, fused: bool = True) -> Real:
    f = format_of(x)
    size = min(abs(x), f.Float(f.ERFC_LIMIT))
    inverse = 1.0 / mul_add(size, 0.5, 1.0)
    t = 0.5 * size * inverse
    factor = mul_add(t, polynomial(t - 0.5, f.ERFC), 1.0) * inverse
    high, low = wide_product(-size, size, fused)
    decay, field = wide_exp(high, low, True)
    result = scale(decay * factor, field)
    return 2.0 - result if x < 0 else result
