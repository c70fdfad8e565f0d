"""Sine, cosine and tangent: take the nearest multiple of pi, or of pi / 2, from the angle and approximate the rest."""

from manycore.compiler.mathlib.arithmetic import (
    Real,
    Word,
    clamp,
    flip_sign,
    format_of,
    polynomial,
    sign_bit,
    to_bits,
    wide_product,
    wide_sum,
)
from manycore.compiler.mathlib.intrinsics import mul_add
from manycore.lang import bitcast, fma


def sin(x: Real, fused: bool = True) -> Real:
    r, odd = _reduce(x, 1, False, fused)
    return small_sin(flip_sign(r, odd))


def cos(x: Real, fused: bool = True) -> Real:
    r, odd = _reduce(abs(x), 1, True, fused)
    return small_sin(flip_sign(r, odd))


def tan(x: Real, fused: bool = True) -> Real:
    f = format_of(x)
    r, odd = _reduce(x, 2, False, fused)
    # Odd quadrants need a division anyway, and a quotient needs half the terms of a polynomial.
    above, below = _falling_polynomial(r, f.TAN_ABOVE), polynomial(r * r, f.TAN_BELOW)
    is_odd = bitcast(odd, f.Signed) < 0
    return flip_sign((below if is_odd else above) / (above if is_odd else below), odd)


def small_sin(r: Real) -> Real:
    """sin(r), for r within pi / 2 of zero."""
    # Rounding can pass 1, which would make NaN of sqrt(1 - sin(x)**2).
    return clamp(_falling_polynomial(r, format_of(r).SIN), -1.0, 1.0)


def _falling_polynomial(r: Real, coefficients: tuple[float, ...]) -> Real:
    """r + r**3 P(r**2) for a negative P. Adding 0.0 to the cube keeps the sign of a zero r."""
    square = r * r
    return mul_add(mul_add(r, square, 0.0), polynomial(square, coefficients), r)


def _reduce(x: Real, steps: int, half_step: bool, fused: bool) -> tuple[Real, Word]:
    """r and a sign bit that is set for an odd n, where x = n pi / steps + r, or (n - 1/2) pi / steps + r."""
    f = format_of(x)
    if half_step:
        shifted = mul_add(x, steps * f.INVERSE_PI, 0.5) + f.ROUNDER
        n = (shifted - f.ROUNDER) - 0.5
    else:
        shifted = mul_add(x, steps * f.INVERSE_PI, f.ROUNDER)
        n = shifted - f.ROUNDER
    odd = to_bits(shifted) << f.BITS - 1
    r = x
    for part in f.FUSED_PI_PARTS if fused else f.SHORT_PI_PARTS:
        r = fma(n, -part / steps, r) if fused else mul_add(n, -part / steps, r)
    if abs(x) > (f.FUSED_ANGLE_LIMIT if fused else f.SHORT_ANGLE_LIMIT):
        r, odd = _reduce_huge(x, steps, half_step, fused)
    return r, odd


def _reduce_huge(x: Real, steps: int, half_step: bool, fused: bool) -> tuple[Real, Word]:
    """Payne and Hanek's method: multiply in fixed point by only those digits of 1 / pi that matter to this x."""
    f = format_of(x)
    top_bit = 1 << f.BITS - 1
    magnitude = to_bits(abs(x))
    mantissa = magnitude & ((1 << f.MANTISSA_BITS) - 1) | 1 << f.MANTISSA_BITS
    # The digits before these add a multiple of 2 to x * steps / pi.
    skipped = (magnitude >> f.MANTISSA_BITS) - (f.BIAS + f.MANTISSA_BITS + 2 - steps - f.BITS)
    first, second, third = _inverse_pi_digits(skipped, x)

    # x * steps / pi modulo 2, in two words, with the point after the top bit.
    middle = mantissa * second
    low = middle + _upper_product(mantissa, third, f.BITS)
    high = mantissa * first + _upper_product(mantissa, second, f.BITS) + f.Unsigned(low < middle)
    high += low >> f.BITS - 1  # `low` counts as signed from here
    if half_step:
        high += top_bit >> 1
    odd = (high + (top_bit >> 1)) & top_bit
    fraction = bitcast(high - odd, f.Signed)

    last_digits = fraction & ((1 << f.BITS // 2) - 1)
    turns, turns_low = wide_sum(f.Float(fraction - last_digits), f.Float(last_digits))
    turns_low = mul_add(f.Float(bitcast(low, f.Signed)), 0.5**f.BITS, turns_low)
    pi, pi_low, _ = f.FUSED_PI_PARTS
    r, r_low = wide_product(turns, f.Float(pi), fused)
    r += mul_add(turns_low, f.PI, mul_add(turns, pi_low, r_low))
    r = mul_add(r, 0.5 ** (f.BITS - 1) / steps, x - x)  # NaN for an infinity
    return flip_sign(r, sign_bit(x)), odd


def _inverse_pi_digits(skipped: Word, x: Real) -> tuple[Word, Word, Word]:
    """Three words of `INVERSE_PI_WORDS`, from the bit `skipped` on. Selects need neither memory nor gathers."""
    f = format_of(x)
    words = f.INVERSE_PI_WORDS
    a, b, c, d = f.Unsigned(words[0]), f.Unsigned(words[1]), f.Unsigned(words[2]), f.Unsigned(words[3])
    for passed, word in enumerate(words[4:]):
        if skipped >= (passed + 1) * f.BITS:
            a, b, c, d = b, c, d, f.Unsigned(word)
    left = skipped & f.BITS - 1
    right = f.BITS - 1 - left
    return a << left | b >> 1 >> right, b << left | c >> 1 >> right, c << left | d >> 1 >> right


def _upper_product(a: Word, b: Word, bits: int) -> Word:
    """The upper word of a * b."""
    half = bits // 2
    mask = (1 << half) - 1
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    first_cross = a_high * b_low + (a_low * b_low >> half)
    second_cross = a_low * b_high + (first_cross & mask)
    return a_high * b_high + (first_cross >> half) + (second_cross >> half)
