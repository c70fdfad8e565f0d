"""Exponentials: x = k log(2) + r with a whole k and a small r, so exp(x) = 2**k exp(r).

k travels as the bits of `ROUNDER + bias + k`, whose low end is an exponent field: no float is ever cast to an integer.
"""

from manycore.compiler.mathlib.arithmetic import Real, Word, clamp, format_of, from_bits, polynomial, to_bits, wide_sum
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.lang import fma


def exp(x: Real, fast: bool = False, fused: bool = True) -> Real:
    f = format_of(x)
    if fast:
        # At these bounds the power of two is itself 0 or infinity.
        x = clamp(x, -f.BIAS * f.LN2, (f.BIAS + 1) * f.LN2)
        k, field = nearest_multiple(x, f.LOG2_E, f.BIAS)
        # With the 11-bit exponents of float64, one rounded log(2) isn't enough.
        r = fma(k, -f.LN2, x) if fused and f.BITS == 32 else minus_ln2_times(k, x)
        return mul_add(polynomial(r, f.FAST_EXP), r, 1.0) * power_of_two(field)
    x = clamp(x, -(f.BIAS + f.MANTISSA_BITS + 2) * f.LN2, (f.BIAS + 2) * f.LN2)
    k, field = nearest_multiple(x, f.LOG2_E, 2 * f.BIAS)
    r = minus_ln2_times(k, x)
    return scale(mul_add(polynomial(r, f.EXP), r, 1.0), field)


def exp2(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    x = clamp(x, -f.BIAS, f.BIAS + 1) if fast else clamp(x, -f.BIAS - f.MANTISSA_BITS - 2, f.BIAS + 2)
    rounder = f.ROUNDER + (f.BIAS if fast else 2 * f.BIAS)
    shifted = x + rounder
    r = x - (shifted - rounder)
    if fast:
        return mul_add(polynomial(r, f.FAST_EXP2), r, 1.0) * power_of_two(to_bits(shifted))
    return scale(mul_add(polynomial(r, f.EXP2), r, 1.0), to_bits(shifted))


def expm1(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    held = clamp(x, -(f.MANTISSA_BITS + 4) * f.LN2, (f.BIAS + 1.25) * f.LN2)
    k, field = nearest_multiple(held, f.LOG2_E, f.BIAS - 1)
    half_power = power_of_two(field)  # 2**k itself can overflow where the result doesn't
    result = 2.0 * mul_add(small_expm1(minus_ln2_times(k, held), fast), half_power, half_power - 0.5)
    if fast:
        return result
    return x if abs(x) < 4 * f.TINY else result


def nearest_multiple(x: Real, inverse_step: float, bias: int) -> tuple[Real, Word]:
    """The whole number k nearest to x * inverse_step, and a word whose low bits are k + bias."""
    rounder = format_of(x).ROUNDER + bias
    shifted = mul_add(x, inverse_step, rounder)
    return shifted - rounder, to_bits(shifted)


def minus_ln2_times(k: Real, x: Real) -> Real:
    high, low = format_of(x).LN2_PARTS
    return mul_add(k, -low, mul_add(k, -high, x))


def small_expm1(r: Real, fast: bool) -> Real:
    """exp(r) - 1, for r within log(2) / 2 of zero."""
    f = format_of(r)
    return mul_add(r * r, polynomial(r, f.FAST_EXPM1 if fast else f.EXPM1), r)


def power_of_two(field: Word) -> Real:
    """2**k, given k + BIAS in the low bits."""
    return from_bits(field << format_of(from_bits(field)).MANTISSA_BITS)


def scale(x: Real, field: Word) -> Real:
    """x * 2**k, given k + 2 BIAS in the low bits. Two factors reach the denormals and infinity with one rounding."""
    half = field >> 1
    return x * power_of_two(half) * power_of_two(field - half)


def wide_exp(high: Real, low: Real, fast: bool) -> tuple[Real, Word]:
    """exp(high + low), as the operands of `scale`. Unless `fast`, a result that the format can hold is exact."""
    f = format_of(high)
    k, field = nearest_multiple(high, f.LOG2_E, 2 * f.BIAS)
    head = mul_add(k, -f.LN2_PARTS[0], high)
    tail = mul_add(k, -f.LN2_PARTS[1], low)
    r = head + tail
    if fast:
        return mul_add(polynomial(r, f.EXP), r, 1.0), field
    leading, lost = wide_sum(f.Float(1), head)
    return leading + mul_add(r * r, polynomial(r, f.EXPM1), lost + tail), field
