"""Logarithms: x = 2**k (1 + u) with 1 + u between sqrt(1/2) and sqrt(2), so log(x) = k log(2) + log1p(u)."""

import math

from manycore.compiler.mathlib.arithmetic import (
    Real,
    Word,
    format_of,
    from_bits,
    polynomial,
    residual,
    sqrt,
    to_bits,
    wide_product,
    wide_sum,
)
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.lang import bitcast


def log(x: Real, fast: bool = False) -> Real:
    k, u = split(x)
    a, b = _tail_factors(u, fast)
    return mul_add(k, format_of(x).LN2, mul_add(a, b, u))


def log2(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    k, u = split(x)
    a, b = _tail_factors(u, fast)
    if fast:
        return mul_add(mul_add(a, b, u), f.LOG2_E, k)
    return k + mul_add(u, f.LOG2_E, a * f.LOG2_E * b)


def log10(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    k, u = split(x)
    a, b = _tail_factors(u, fast)
    # Adding the small terms first makes the logarithm of a power of ten whole.
    high, low = f.LOG10_2_PARTS
    return mul_add(k, high, mul_add(u, f.LOG10_E, mul_add(a * f.LOG10_E, b, k * low)))


def log1p(x: Real, fast: bool = False) -> Real:
    f = format_of(x)
    whole = 1.0 + x
    k, shift = _exponent(whole)
    # u = x / 2**k + (1 / 2**k - 1) keeps the digits of x that 1 + x lost. 4 / 2**k is normal for every k.
    four_over_power = from_bits(to_bits(f.Float(4)) - shift)
    u = from_bits(to_bits(x) - shift) + mul_add(four_over_power, 0.25, -1.0)
    a, b = _tail_factors(u, fast)
    high, low = f.LN2_PARTS  # u is rounded here, which leaves no room for the error of a rounded log(2)
    result = x if x == 0 else mul_add(k, high, u + mul_add(a, b, k * low))
    if not _is_positive_normal(whole):
        result, _ = split(whole)
    return result


def split(x: Real) -> tuple[Real, Real]:
    """k and u. Where log(x) is infinite or NaN, so is k, and u is finite."""
    f = format_of(x)
    k, u = _split_normal(x)
    if not _is_positive_normal(x):
        k, u = _split_normal(x * 2.0**f.MANTISSA_BITS)
        # The root of a negative number, infinity or NaN is also its logarithm.
        edge = f.Float(-math.inf) if x == 0 else sqrt(x)
        k = k - f.MANTISSA_BITS if (x > 0) & (x < f.TINY) else edge
    return k, u


def wide_log(x: Real, fused: bool) -> tuple[Real, Real]:
    """log(x) as a sum of two floats, good to about as many more bits as an exponent has. NaN if it isn't finite."""
    f = format_of(x)
    k, u = split(x)
    # log1p(u) = 2 s + 2/3 s**3 + ..., where s = u / (2 + u).
    inverse = 1.0 / (2.0 + u)
    s = u * inverse
    s_low = residual(-s, u, mul_add(s, -2.0, u), fused) * inverse
    high, low = wide_sum(k * f.LN2_PARTS[0], s + s)
    z = s * s
    low = mul_add(s_low, mul_add(z, 2.0, 2.0), low)
    if f.BITS == 32:
        low = mul_add(s * z, polynomial(z, f.WIDE_LOG), low)
    else:
        cube, cube_low = wide_product(s, z, fused)
        cube_low = mul_add(s, residual(s, s, -z, fused), cube_low)
        two_thirds, two_thirds_low = f.TWO_THIRDS_PARTS
        term, term_low = wide_product(cube, f.Float(two_thirds), fused)
        high, lost = wide_sum(high, term)
        rest = mul_add(z, polynomial(z, f.WIDE_LOG), two_thirds_low)
        low = mul_add(cube, rest, mul_add(cube_low, two_thirds, term_low) + (low + lost))
    return wide_sum(high, mul_add(k, f.LN2_PARTS[1], low))


def _is_positive_normal(x: Real) -> bool:
    """Tests it in one signed comparison: the sum wraps for infinity and NaN, and stays low for all below TINY."""
    f = format_of(x)
    step = 1 << f.MANTISSA_BITS
    return bool(bitcast(to_bits(x) + step, f.Signed) >= 2 * step)


def _exponent(x: Real) -> tuple[Real, Word]:
    """k of a positive normal number: as a float, and in the place of the exponent field."""
    f = format_of(x)
    offset = to_bits(x) - f.SQRT_HALF_BITS
    shift = offset & ((1 << f.BITS) - (1 << f.MANTISSA_BITS))
    if f.BITS == 32:
        return f.Float(bitcast(offset, f.Signed) >> f.MANTISSA_BITS), shift
    # Before AVX-512, x86 can neither shift nor convert vectors of signed 64-bit integers.
    field = (offset + (f.BIAS << f.MANTISSA_BITS)) >> f.MANTISSA_BITS
    return from_bits(field | to_bits(f.Float(f.ROUNDER))) - (f.ROUNDER + f.BIAS), shift


def _split_normal(x: Real) -> tuple[Real, Real]:
    k, shift = _exponent(x)
    return k, from_bits(to_bits(x) - shift) - 1.0


def _tail_factors(u: Real, fast: bool) -> tuple[Real, Real]:
    """a and b such that log1p(u) = u + a * b."""
    f = format_of(u)
    coefficients = f.FAST_LOG if fast else f.LOG
    if f.BITS == 32:
        return u * u, polynomial(u, coefficients)
    # Here a division saves a dozen terms.
    s = u / (2.0 + u)
    z = s * s
    return s, mul_add(z, polynomial(z, coefficients), -u)
