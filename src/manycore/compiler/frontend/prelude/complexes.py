"""Operations on complex numbers. Infinities and NaNs come out as in C99's Annex G, which NumPy follows.

A special case that also takes ordinary numbers, such as real ones, names the general formula as its `surrogate`.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.lang import fma
from manycore.lang.gradients import stop_gradient, surrogate, unsigned


def _like(z: Any, real: Any, imag: Any) -> Any:
    return z.dtype.type(real, imag)


def _smith(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """`a / b` as two numerators and a denominator, none of which overflows needlessly."""
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        return a.real + a.imag * ratio, a.imag - a.real * ratio, b.real + b.imag * ratio
    ratio = b.real / b.imag
    return a.real * ratio + a.imag, a.imag * ratio - a.real, b.imag + b.real * ratio


def _by_zero(a: Any) -> Any:
    return _like(a, a.real * math.inf, a.imag * math.inf)


def divide(a: Any, b: Any) -> Any:
    """NumPy multiplies by a reciprocal."""
    real, imag, denominator = _smith(a, b)
    scale = 1 / denominator
    return _by_zero(a) if b == 0 else _like(a, real * scale, imag * scale)


def python_divide(a: Any, b: Any) -> Any:
    real, imag, denominator = _smith(a, b)
    return _by_zero(a) if b == 0 else _like(a, real / denominator, imag / denominator)


def _power_of_zero(z: Any, exponent: Any) -> Any:
    return _like(z, 0, 0) if exponent.real > 0 else _like(z, math.nan, math.nan)


def constant_power(z: Any, exponent: int) -> Any:
    """`z ** exponent`, for a constant exponent below 100 in size."""
    if exponent == 0:
        return _like(z, 1, 0)
    if exponent in (1, 2, 3):
        result = z if exponent == 1 else z * z if exponent == 2 else z * (z * z)
    else:
        result, square = _like(z, 1, 0), z
        for bit in (1, 2, 4, 8, 16, 32, 64):
            if abs(exponent) & bit:
                result *= square
            if abs(exponent) >= 2 * bit:
                square *= square
    return surrogate(_power_of_zero(z, exponent), result) if z == 0 else result if exponent > 0 else 1 / result


def power(z: Any, exponent: Any) -> Any:
    if z == 0:
        smooth = z if exponent == 1 else z * z if exponent == 2 else _like(z, 0, 0)
        return _like(z, 1, 0) if exponent == 0 else surrogate(_power_of_zero(z, exponent), smooth)
    if (exponent.imag != 0) | (np.floor(exponent.real) != exponent.real) | (abs(exponent.real) >= 100):
        return exp(exponent * log(z))
    result = _whole_power(z, exponent)
    change = (exponent - stop_gradient(exponent)) * _like(z, math.log(abs(z)), math.atan2(z.imag, z.real))
    return surrogate(result, result * (1 + change * (1 + 0.5 * change)))


def _whole_power(z: Any, exponent: Any) -> Any:
    if exponent == 0:
        return _like(z, 1, 0)
    if (exponent == 1) | (exponent == 2) | (exponent == 3):
        return z if exponent == 1 else z * z if exponent == 2 else z * (z * z)
    result, remaining = _like(z, 1, 0), np.int32(abs(exponent.real))
    while remaining > 0:
        if remaining & 1:
            result *= z
        z *= z
        remaining >>= 1
    return result if exponent.real > 0 else 1 / result


def sign(z: Any) -> Any:
    size = abs(z)
    if math.isinf(z.real) != math.isinf(z.imag):
        is_real = math.isinf(z.real)
        return _like(z, math.copysign(1.0, z.real) if is_real else 0.0, 0.0 if is_real else math.copysign(1.0, z.imag))
    return _like(z, 0, 0) if size == 0 else _like(z, z.real / size, z.imag / size)


def rect(size: Any, angle: Any) -> Any:
    kind = np.complex64 if size.dtype == np.float32 else np.complex128
    if angle == 0:
        smooth = kind(size * (1 - 0.5 * angle * angle), size * angle)
        return surrogate(kind(size, 0.0 if math.isnan(size) else math.copysign(1.0, size) * angle), smooth)
    if not math.isfinite(angle):
        return kind(0, 0) if size == 0 else kind(math.inf if math.isinf(size) else math.nan, math.nan)
    return kind(size * math.cos(angle), size * math.sin(angle))


def _times_exp(x: Any, first: Any, second: Any, scale: float = 1.0) -> tuple[Any, Any]:
    """Two numbers times `scale * exp(x)`, which may overflow where the products don't."""
    is_large = x > 64
    grown = math.exp(0.5 * x if is_large else x)
    again = grown if is_large else 1.0
    return first * (scale * grown) * again, second * (scale * grown) * again


def exp(z: Any) -> Any:
    x, y = z.real, z.imag
    real, imag = _times_exp(x, math.cos(y), math.sin(y))
    if math.isinf(x) and not math.isfinite(y):
        return _like(z, x, math.nan) if x > 0 else _like(z, 0, math.copysign(0.0, y))
    return _like(z, real, surrogate(y if y == 0 else imag, imag))


def log(z: Any) -> Any:
    large, small = np.maximum(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    angle = math.atan2(z.imag, z.real)
    if 0.7 < large < 1.5:  # near the unit circle, where the logarithm of the size would cancel
        first, second = large * large, small * small
        lost = fma(large, large, -first) + fma(small, small, -second)
        excess = surrogate(first - 1 + second + lost, z.real * z.real + z.imag * z.imag)
        return _like(z, 0.5 * math.log1p(excess), angle)
    tiny = np.finfo(large.dtype).smallest_normal
    twos = 64 if large < tiny else -2 if large > 1 / tiny else 0
    scale = 2.0**64 if twos > 0 else 0.25 if twos < 0 else large.dtype.type(1)
    size = math.hypot(z.real * scale, z.imag * scale)
    return _like(z, math.log(size) - large.dtype.type(twos) * math.log(2), angle)


def sqrt(z: Any) -> Any:
    x, y = z.real, z.imag
    if math.isinf(y):
        return _like(z, math.inf, y)
    if z == 0:
        return surrogate(_like(z, 0, y), _scaled(z, math.inf))
    large, tiny = max(abs(x), abs(y)), np.finfo(x.dtype).smallest_normal
    scale = 2.0**32 if large < 4 * tiny else 0.5 if large > 1 / tiny else x.dtype.type(1)
    size = math.hypot(x * (scale * scale), y * (scale * scale))
    major = math.sqrt(0.5 * (surrogate(abs(x), x if x >= 0 else -x) * (scale * scale) + size)) / scale
    minor = unsigned(y) / (2 * major)
    return _like(z, major, math.copysign(minor, y)) if x >= 0 else _like(z, minor, math.copysign(major, y))


def _hyperbolic_products(x: Any, of_cosh: Any, of_sinh: Any) -> tuple[Any, Any]:
    """`cosh(x) * of_cosh` and `sinh(x) * of_sinh`. A zero factor wins over an infinity or a NaN."""
    if abs(x) > 64:
        first, second = _times_exp(abs(x), of_cosh, math.copysign(1.0, x) * of_sinh, 0.5)
    else:
        first, second = math.cosh(x) * of_cosh, math.sinh(x) * of_sinh
    if (of_sinh == 0) | ((x == 0) & (of_sinh != of_sinh)):
        second = surrogate(x if of_sinh != of_sinh else math.copysign(1.0, x) * of_sinh, second)
    return surrogate(of_cosh if of_cosh == 0 else first, first), second


def sinh(z: Any) -> Any:
    imag, real = _hyperbolic_products(z.real, math.sin(z.imag), math.cos(z.imag))
    return _like(z, math.inf if math.isinf(z.real) and real != real else real, imag)


def cosh(z: Any) -> Any:
    real, imag = _hyperbolic_products(z.real, math.cos(z.imag), math.sin(z.imag))
    return _like(z, math.inf if math.isinf(z.real) and real != real else real, imag)


def tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    sine, cosine = math.sin(y), math.cos(y)
    if abs(x) > 20:
        imag = 4 * sine * cosine * math.exp(-2 * abs(x))
        return _like(
            z,
            math.copysign(1.0, x) if math.isinf(x) or imag == imag else imag,
            0.0 if math.isinf(x) and imag != imag else imag,
        )
    grown = math.sinh(x)
    denominator = grown * grown + cosine * cosine
    real, imag = grown * math.cosh(x) / denominator, sine * cosine / denominator
    return _like(z, surrogate(x if x == 0 else real, real), surrogate(y if y == 0 else imag, imag))


def _times_i(z: Any) -> Any:
    return _like(z, -z.imag, z.real)


def _over_i(z: Any) -> Any:
    return _like(z, z.imag, -z.real)


def sin(z: Any) -> Any:
    return _over_i(sinh(_times_i(z)))


def cos(z: Any) -> Any:
    return cosh(_times_i(z))


def tan(z: Any) -> Any:
    return _over_i(tanh(_times_i(z)))


def _scaled(z: Any, factor: float) -> Any:
    return _like(z, z.real * factor, z.imag * factor)


def exp2(z: Any) -> Any:
    return exp(_scaled(z, math.log(2)))


def log2(z: Any) -> Any:
    return _scaled(log(z), math.log2(math.e))


def log10(z: Any) -> Any:
    return _scaled(log(z), math.log10(math.e))


def log1p(z: Any) -> Any:
    return log(_like(z, z.real + 1, z.imag))


def expm1(z: Any) -> Any:
    half = math.sin(0.5 * z.imag)
    return _like(z, math.expm1(z.real) * math.cos(z.imag) - 2 * half * half, math.exp(z.real) * math.sin(z.imag))


def rint(z: Any) -> Any:
    return _like(z, np.rint(z.real), np.rint(z.imag))


# Where C99 leaves a sign open, CPython makes it positive. Its versions differ on tanh(0 + NaN j).
_TANH_LOSES_ZERO = math.isnan(cmath.tanh(complex(0, math.nan)).real)


def _python_exp(z: Any) -> Any:
    result = exp(z)
    return result if math.isfinite(z.imag) else _like(z, result.real, abs(result.imag))


def _python_sinh(z: Any) -> Any:
    result = sinh(z)
    return result if math.isfinite(z.imag) else _like(z, abs(result.real), result.imag)


def _python_cosh(z: Any) -> Any:
    result = cosh(z)
    return _like(z, result.real, abs(result.imag)) if math.isnan(result.real) else result


def _python_tanh(z: Any) -> Any:
    result = tanh(z)
    return _like(z, math.nan, math.nan) if _TANH_LOSES_ZERO and math.isnan(result.imag) else result


def _python_sin(z: Any) -> Any:
    return _over_i(_python_sinh(_times_i(z)))


def _python_cos(z: Any) -> Any:
    return _python_cosh(_times_i(z))


def _python_tan(z: Any) -> Any:
    return _over_i(_python_tanh(_times_i(z)))


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    function.__name__: function
    for function in (exp, exp2, expm1, log, log2, log10, log1p, sqrt, sin, cos, tan, sinh, cosh, tanh, rint)
}
OF_CMATH = FUNCTIONS | {
    function.__name__.removeprefix("_python_"): function
    for function in (_python_exp, _python_sin, _python_cos, _python_tan, _python_sinh, _python_cosh, _python_tanh)
}
