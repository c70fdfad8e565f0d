"""Kernels' functions of elements, for the cases in which NumPy's ufunc is a fault in a kernel, or is missing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore.errors import ValueFault
from manycore.lang.gradients import surrogate, unsigned
from manycore.ops.reduce.folding import greatest, least

NEGATIVE_POWER = "integers can't be raised to negative integer powers"


def _is_integer(x: Any) -> Any:
    return x.dtype.kind == "i" or x.dtype.kind == "u"


def _divisor(b: Any) -> Any:
    return b if b != 0 else b.dtype.type(1)


def floor_divide(a: Any, b: Any) -> Any:
    if _is_integer(a):
        return a // _divisor(b) if b != 0 else b
    return a // b


def remainder(a: Any, b: Any) -> Any:
    return a % _divisor(b) if _is_integer(a) else a % b


def fmod(a: Any, b: Any) -> Any:
    return np.fmod(a, _divisor(b) if _is_integer(a) else b)


def power(a: Any, b: Any) -> Any:
    if b.dtype.kind == "i" and b < 0:
        raise ValueFault(NEGATIVE_POWER)
    return np.power(a, b)


def squared(a: Any, _: Any) -> Any:
    return a * a


def rooted(a: Any, _: Any) -> Any:
    return np.sqrt(a)


def inverted(a: Any, _: Any) -> Any:
    return 1 / a


def reciprocal(x: Any) -> Any:
    if _is_integer(x):
        return x if x == 1 or x == -1 else x.dtype.type(0)
    return 1 / x


# Complex numbers are ordered by their real parts first.


def maximum(a: Any, b: Any) -> Any:
    return greatest(a, 0, b, 0)[0] if a.dtype.kind == "c" else np.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    return least(a, 0, b, 0)[0] if a.dtype.kind == "c" else np.minimum(a, b)


def _without_nan(choose: Any, a: Any, b: Any) -> Any:
    return a if np.isnan(b) else b if np.isnan(a) else choose(a, b)


def fmax(a: Any, b: Any) -> Any:
    return _without_nan(maximum, a, b) if a.dtype.kind == "c" else np.fmax(a, b)


def fmin(a: Any, b: Any) -> Any:
    return _without_nan(minimum, a, b) if a.dtype.kind == "c" else np.fmin(a, b)


def _complex(like: Any, real: Any, imag: Any) -> Any:
    return like.dtype.type(complex(real, imag))


def expm1(z: Any) -> Any:
    """With the standard's special cases, which NumPy's lacks."""
    if z.dtype.kind != "c":
        return np.expm1(z)
    x, y = z.real, z.imag
    if y == 0:
        return _complex(z, np.expm1(x) + 0, y)
    if np.isinf(x) and not np.isfinite(y):
        return _complex(z, -1, 0) if x < 0 else _complex(z, x, np.nan)
    return np.expm1(z)


# The inverse functions of complex numbers, by the formulas of Kahan's "Branch Cuts for Complex Elementary Functions".


def _is_huge(z: Any) -> Any:
    """Whether 1 is lost beside its square, which may overflow."""
    return (abs(z.real) > 2.0**30) | (abs(z.imag) > 2.0**30)


def _log_of_twice(z: Any) -> Any:
    return np.log(np.hypot(z.real / 2, z.imag / 2)) + 2 * math.log(2)


def _turned(function: Any, z: Any) -> Any:
    """`-i f(i z)`."""
    w = function(_complex(z, -z.imag, z.real))
    return _complex(z, w.imag, -w.real)


def asinh(z: Any) -> Any:
    if z.dtype.kind != "c":
        return np.arcsinh(z)
    x, y = z.real, z.imag
    if _is_huge(z):
        return _complex(z, np.copysign(_log_of_twice(z), x), np.arctan2(y, unsigned(x)))
    a, b = np.sqrt(_complex(z, 1 + y, -x)), np.sqrt(_complex(z, 1 - y, x))
    size = np.arcsinh(a.real * b.imag - b.real * a.imag)
    angle = np.arctan2(y, a.real * b.real - a.imag * b.imag)
    found = _complex(z, np.arcsinh(x), y) if y == 0 else _complex(z, np.copysign(size, x), angle)
    return surrogate(found, _complex(z, size, angle))


def asin(z: Any) -> Any:
    return _turned(asinh, z) if z.dtype.kind == "c" else np.arcsin(z)


def acos(z: Any) -> Any:
    if z.dtype.kind != "c":
        return np.arccos(z)
    x, y = z.real, z.imag
    if _is_huge(z):
        return _complex(z, np.arctan2(unsigned(y), x), -np.copysign(_log_of_twice(z), y))
    if x == 0 and np.isnan(y):
        return _complex(z, np.arccos(x), y)
    a, b = np.sqrt(_complex(z, 1 - x, -y)), np.sqrt(_complex(z, 1 + x, y))
    size = np.arcsinh(b.real * a.imag - b.imag * a.real)
    return _complex(z, 2 * np.arctan2(a.real, b.real), surrogate(np.copysign(size, -y), size))


def acosh(z: Any) -> Any:
    if z.dtype.kind != "c":
        return np.arccosh(z)
    w = acos(z)
    return _complex(z, unsigned(w.imag), np.copysign(w.real, z.imag))


def atanh(z: Any) -> Any:
    if z.dtype.kind != "c":
        return np.arctanh(z)
    x, y = unsigned(z.real), unsigned(z.imag)
    if np.isinf(x) or np.isinf(y) or _is_huge(z):
        half = np.hypot(x / 2, y / 2)
        real, imag = (x.dtype.type(0) if np.isinf(half) else x / 4 / half / half), x.dtype.type(math.pi / 2)
        imag = y if np.isnan(y) else imag if np.isinf(half) or not np.isnan(x) else x
    elif x == 0:
        slope = x / (1 + y * y)
        real, imag = surrogate(x, slope), surrogate(np.arctan(y), np.arctan(y) + slope * slope * y)
    elif x == 1 and y < 2.0**-30:
        real, imag = (math.log(2) - np.log(y)) / 2, np.arctan2(y, y)
    else:
        real = np.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
        imag = np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return _complex(z, np.copysign(real, z.real), np.copysign(imag, z.imag))


def atan(z: Any) -> Any:
    return _turned(atanh, z) if z.dtype.kind == "c" else np.arctan(z)
