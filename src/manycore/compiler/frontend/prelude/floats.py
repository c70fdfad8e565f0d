"""Operations on real floats."""

import math
from typing import Any

import numpy as np

from manycore.lang import bitcast, fma
from manycore.lang.gradients import stop_gradient, surrogate, unsigned

_POWERS_OF_TEN = tuple(float(10**n) for n in range(23))


def _layout(x: Any) -> tuple[Any, int, int]:
    """The signed integer type of the same size, the bits of the fraction, and the exponent's bias."""
    return (np.int32, 23, 127) if x.dtype == np.float32 else (np.int64, 52, 1023)


def modulo(a: Any, b: Any) -> Any:
    """`a % b`, which has the sign of `b`."""
    remainder = math.fmod(a, b)
    if remainder == 0:
        return surrogate(math.copysign(0.0, b), remainder)
    return remainder + b if (remainder < 0) != (b < 0) else remainder


def floor_divide(a: Any, b: Any) -> Any:
    """`a // b`, which agrees with `modulo` even where `a / b` rounds up to a whole number."""
    remainder = math.fmod(a, b)
    near = (a - remainder) / b
    if (remainder != 0) & ((remainder < 0) != (b < 0)):
        near -= 1
    whole = np.floor(near)
    if near - whole > 0.5:
        whole += 1
    plain = a / b
    return plain if b == 0 else math.copysign(0.0, plain) if near == 0 else whole


def power_half(x: Any) -> Any:
    """`x ** 0.5`, which differs from the square root at -0 and -inf."""
    return abs(x) if x == -math.inf else unsigned(math.sqrt(x))


def log_in_base(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


def degrees(x: Any) -> Any:
    return x * (x.dtype.type(180) / x.dtype.type(math.pi))


def radians(x: Any) -> Any:
    return x * (x.dtype.type(math.pi) / x.dtype.type(180))


def sign(x: Any) -> Any:
    """Of an integer too."""
    one = x.dtype.type(1)
    return one if x > 0 else -one if x < 0 else stop_gradient(abs(x))


def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else x if x != x else x.dtype.type(x > 0)


def _near_tie(a: Any, b: Any, bend: float) -> Any:
    """`a`, which equals `b`, with the first two derivatives that the logarithm of a sum has there."""
    gap = a - b if math.isfinite(a) else a.dtype.type(0)
    return surrogate(a, 0.5 * (a + b) + bend * gap * gap)


def logaddexp(a: Any, b: Any) -> Any:
    if a == b:
        return _near_tie(a, b, 1 / 8) + math.log(2)
    return np.maximum(a, b) + math.log1p(math.exp(-abs(a - b)))


def logaddexp2(a: Any, b: Any) -> Any:
    if a == b:
        return _near_tie(a, b, math.log(2) / 8) + 1
    return np.maximum(a, b) + math.log1p(math.exp2(-abs(a - b))) * math.log2(math.e)


def sinc(x: Any) -> Any:
    angle = math.pi * x
    return surrogate(x.dtype.type(1), 1 - angle * angle / 6) if x == 0 else math.sin(angle) / angle


def is_integer(x: Any) -> Any:
    return (np.floor(x) == x) & math.isfinite(x)


def is_positive_infinity(x: Any) -> Any:
    return x == math.inf


def is_negative_infinity(x: Any) -> Any:
    return x == -math.inf


def replace_special(x: Any, nan: Any, positive: Any, negative: Any) -> Any:
    return nan if x != x else positive if x == math.inf else negative if x == -math.inf else x


def isclose(a: Any, b: Any, relative: Any, absolute: Any) -> Any:
    gap = abs(a - b)
    is_near = (gap <= abs(relative * a)) | (gap <= abs(relative * b)) | (gap <= absolute)
    return (a == b) | (is_near & math.isfinite(a) & math.isfinite(b))


def numpy_isclose(a: Any, b: Any, relative: Any, absolute: Any, equal_nan: bool) -> Any:
    """Of any types."""
    is_near = (abs(a - b) <= absolute + relative * abs(b)) & np.isfinite(b)
    return is_near | (a == b) | (equal_nan & np.isnan(a) & np.isnan(b))


def modf(x: Any) -> tuple[Any, Any]:
    whole = np.trunc(x)
    return surrogate(math.copysign(0.0 if math.isinf(x) else x - whole, x), x), whole


def power_of_two(like: Any, exponent: int) -> Any:
    integer, fraction_bits, bias = _layout(like)
    return bitcast(integer(exponent + bias) << fraction_bits, like.dtype)


def scales(x: Any, exponent: int) -> tuple[Any, Any]:
    """The normal power of two that brings `x` nearest to `2**exponent`, and its reciprocal."""
    integer, fraction_bits, bias = _layout(x)
    own = (bitcast(stop_gradient(x), integer) >> fraction_bits) & (2 * bias + 1)
    biased = np.minimum(np.maximum(exponent + 2 * bias - own, 1), 2 * bias - 1)
    return bitcast(biased << fraction_bits, x.dtype), bitcast((2 * bias - biased) << fraction_bits, x.dtype)


def frexp(x: Any) -> tuple[Any, int]:
    integer, fraction_bits, bias = _layout(x)
    is_denormal = abs(x) < power_of_two(x, 1 - bias)
    normal = x * 2.0**64 if is_denormal else x
    bits = bitcast(stop_gradient(normal), integer)
    excess = ((bits >> fraction_bits) & (2 * bias + 1)) - (bias - 1)
    if (x == 0) | ~np.isfinite(x):
        return x, 0
    smooth = normal * 0.25 * power_of_two(x, 2 - excess)
    return surrogate(bitcast(bits - (excess << fraction_bits), x.dtype), smooth), int(excess) - 64 * bool(is_denormal)


def ldexp(x: Any, exponent: int) -> Any:
    """`x * 2**exponent`. Only the last product can round, so a denormal result is rounded once."""
    _, fraction_bits, bias = _layout(x)
    fraction, own = frexp(x)
    total = min(max(own + min(max(exponent, -4096), 4096), -bias - fraction_bits - 2), bias + 2)
    half = total >> 1
    third = min(max(exponent, -3 * bias + 6), 3 * bias - 6) // 3
    last = min(max(exponent - 2 * third, 1 - bias), bias)
    smooth = x * power_of_two(x, third) * power_of_two(x, third) * power_of_two(x, last)
    return surrogate(fraction * power_of_two(x, half) * power_of_two(x, total - half), smooth)


def next_half(a: Any, b: Any) -> Any:
    """`nextafter` of 16-bit floats."""
    bits = bitcast(a, np.uint16)
    bits = bits + 1 if (a < b) == (a > 0) else bits - 1
    if a == 0:
        bits = (bitcast(b, np.uint16) & 0x8000) | 1
    return a + b if (a != a) | (b != b) else surrogate(b if a == b else bitcast(bits, a.dtype), a)


def ulp(x: Any) -> Any:
    """Of 16-bit floats too, like `spacing`."""
    size = abs(x)
    above = math.nextafter(size, math.inf)
    return size if math.isinf(x) else size - math.nextafter(size, 0.0) if math.isinf(above) else above - size


def spacing(x: Any) -> Any:
    if x.dtype == np.float16:  # for this type alone, NumPy always looks towards +inf
        return math.nextafter(x, math.inf) - x if math.isfinite(x) else x - x
    return math.nextafter(x, -math.inf if x < 0 else x.dtype.type(math.inf)) - x


def numpy_round(x: Any, digits: int) -> Any:
    """Of 16-bit floats too."""
    unit = x.dtype.type(_POWERS_OF_TEN[abs(digits)])
    return np.rint(x * unit) / unit if digits >= 0 else np.rint(x / unit) * unit


def python_round(x: Any, digits: int) -> Any:
    """Rounds the exact value of a float64. What the scaling lost decides what looks like a tie."""
    x, unit = stop_gradient(x), _POWERS_OF_TEN[abs(digits)]
    scaled = x * unit if digits >= 0 else x / unit
    lost = fma(x, unit, -scaled) if digits >= 0 else fma(-scaled, unit, x)
    whole = np.rint(scaled)
    if (abs(scaled - whole) == 0.5) & (lost != 0):
        whole = math.copysign(scaled + math.copysign(0.5, lost), x)
    if not abs(scaled) < 2.0**53:
        return x
    return whole / unit if digits >= 0 else whole * unit


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def compensated_add(total: float, lost: float, term: float) -> Any:
    """A step of the `sum` of Python floats, from Python 3.12 on."""
    total, error = _two_sum(float(total), float(term))
    return total, lost + error


def compensated(total: float, lost: float) -> Any:
    return total + lost if lost != 0 and math.isfinite(lost) else total


def exact_sum(terms: tuple[Any, ...]) -> Any:
    """`math.fsum`. `parts` don't overlap, rise in size but for zeros, and add up to the terms so far exactly."""
    parts: Any = ()
    plain = zero = terms[0].dtype.type(0)
    for term in terms:
        plain += term
        smaller: Any = ()
        for part in parts:
            term, error = _two_sum(term, part)
            smaller += (error,)
        parts = (*smaller, term)
    total = lost = rest = zero
    for part in reversed(parts):
        if lost == 0:
            total, lost = _two_sum(total, part)
        elif rest == 0:
            rest = part
    # If `lost` is exactly half a unit, the rest breaks the tie.
    other = total + 2 * lost
    if (rest != 0) & ((rest < 0) == (lost < 0)) & (other - total == 2 * lost):
        total = other
    return total if math.isfinite(plain) else plain
