"""The functions that work element by element. Each has the standard's name, and NumPy's if that differs."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from manycore import ops
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import scalars
from manycore.numpy.datatypes import finfo, floating, real_type, result_type
from manycore.numpy.functions import converted, mapped, number, traced
from manycore.numpy.ufuncs import Elementwise, Ufunc
from manycore.ops.arithmetic import working_type
from manycore.ops.checks import kind_of
from manycore.ops.elementwise.mapping import is_number
from manycore.ops.jobs import is_array


def _power_for(job: Elementwise) -> Any:
    """As in NumPy, the commonest exponents are computed exactly."""
    exponent, kind = job.operands["x2"], kind_of(job.dtype)
    if not is_number(exponent):
        return None
    if kind == "i" and exponent < 0:
        raise ArgumentError(scalars.NEGATIVE_POWER)
    shortcuts = ((2, scalars.squared), *([(0.5, scalars.rooted), (-1, scalars.inverted)] if kind == "f" else []))
    return next((function for value, function in shortcuts if exponent == value), None)


add = Ufunc(np.add, np.add, operator=ops.add, reducer=ops.sum)
subtract = Ufunc(np.subtract, np.subtract, operator=ops.sub)
multiply = Ufunc(np.multiply, np.multiply, operator=ops.mul)
divide = true_divide = Ufunc(np.divide)
floor_divide = Ufunc(np.floor_divide, scalars.floor_divide)
remainder = mod = Ufunc(np.remainder, scalars.remainder)
fmod = Ufunc(np.fmod, scalars.fmod)
pow = power = Ufunc(np.power, scalars.power, choose=_power_for)
negative = Ufunc(np.negative)
positive = Ufunc(np.positive)
reciprocal = Ufunc(np.reciprocal, scalars.reciprocal)
square = Ufunc(np.square)
abs = absolute = Ufunc(np.absolute)
fabs = Ufunc(np.fabs)
sign = Ufunc(np.sign)
conj = conjugate = Ufunc(np.conjugate)
maximum = Ufunc(np.maximum, scalars.maximum, reducer=ops.max)
minimum = Ufunc(np.minimum, scalars.minimum, reducer=ops.min)
fmax = Ufunc(np.fmax, scalars.fmax)
fmin = Ufunc(np.fmin, scalars.fmin)

equal = Ufunc(np.equal, operator=ops.equal)
not_equal = Ufunc(np.not_equal, operator=ops.not_equal)
less = Ufunc(np.less, operator=ops.less)
less_equal = Ufunc(np.less_equal, operator=ops.less_equal)
greater = Ufunc(np.greater, operator=ops.greater)
greater_equal = Ufunc(np.greater_equal, operator=ops.greater_equal)

logical_and = Ufunc(np.logical_and)
logical_or = Ufunc(np.logical_or)
logical_xor = Ufunc(np.logical_xor)
logical_not = Ufunc(np.logical_not)
bitwise_and = Ufunc(np.bitwise_and)
bitwise_or = Ufunc(np.bitwise_or)
bitwise_xor = Ufunc(np.bitwise_xor)
bitwise_invert = invert = Ufunc(np.invert)
bitwise_left_shift = left_shift = Ufunc(np.left_shift)
bitwise_right_shift = right_shift = Ufunc(np.right_shift)

isfinite = Ufunc(np.isfinite)
isinf = Ufunc(np.isinf)
isnan = Ufunc(np.isnan)
signbit = Ufunc(np.signbit)
copysign = Ufunc(np.copysign)
nextafter = Ufunc(np.nextafter)
ceil = Ufunc(np.ceil)
floor = Ufunc(np.floor)
trunc = Ufunc(np.trunc)
rint = Ufunc(np.rint)

sqrt = Ufunc(np.sqrt)
cbrt = Ufunc(np.cbrt)
hypot = Ufunc(np.hypot)
exp = Ufunc(np.exp)
exp2 = Ufunc(np.exp2)
expm1 = Ufunc(np.expm1, scalars.expm1)
log = Ufunc(np.log)
log2 = Ufunc(np.log2)
log10 = Ufunc(np.log10)
log1p = Ufunc(np.log1p)
logaddexp = Ufunc(np.logaddexp)

sin = Ufunc(np.sin)
cos = Ufunc(np.cos)
tan = Ufunc(np.tan)
sinh = Ufunc(np.sinh)
cosh = Ufunc(np.cosh)
tanh = Ufunc(np.tanh)
asin = arcsin = Ufunc(np.arcsin, scalars.asin)
acos = arccos = Ufunc(np.arccos, scalars.acos)
atan = arctan = Ufunc(np.arctan, scalars.atan)
asinh = arcsinh = Ufunc(np.arcsinh, scalars.asinh)
acosh = arccosh = Ufunc(np.arccosh, scalars.acosh)
atanh = arctanh = Ufunc(np.arctanh, scalars.atanh)
atan2 = arctan2 = Ufunc(np.arctan2)
deg2rad = radians = Ufunc(np.deg2rad)
rad2deg = degrees = Ufunc(np.rad2deg)


@traced
def clip(x: Any, /, min: Any = None, max: Any = None, out: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ArgumentError("clip got one bound under both of its names")
    low, high = a_min if min is None else min, a_max if max is None else max
    dtype = result_type(x, *(each for each in (low, high) if each is not None))
    if dtype.kind != "c":
        return ops.clip(x, low, high, out)
    x = x if low is None else maximum(x, low, dtype=dtype)
    return positive(x, out) if high is None else minimum(x, high, out)


@functools.cache
def _rounding(decimals: int) -> Any:
    def round(x: Any) -> Any:
        if x.dtype.kind == "c":
            return x.dtype.type(complex(np.round(x.real, decimals), np.round(x.imag, decimals)))
        return np.round(x, decimals)

    return round


@traced
def round(x: Any, /, decimals: int = 0, out: Any = None) -> Any:
    dtype, digits = result_type(x), operator.index(decimals)
    if not -18 <= digits <= 22:
        raise ArgumentError(f"round takes from -18 to 22 decimals, not {digits}")
    if dtype.kind == "b" and digits:
        raise ArgumentTypeError("bools have no decimals")
    return rint(x, out) if not digits and dtype.kind not in "iu" else mapped(_rounding(digits), dtype, x, out=out)


def _angle(z: Any, dtype: Any) -> Any:
    return np.arctan2(dtype.type(z.imag), dtype.type(z.real))


@traced
def angle(z: Any, deg: bool = False) -> Any:
    dtype = result_type(z)
    gives = floating(dtype) if dtype.kind == "b" else atan2._types([real_type(dtype)] * 2)[1]
    found = mapped(_angle, gives, number(z, dtype), working_type(gives))
    return degrees(found) if deg else found


def _isclose(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any, dtype: Any) -> Any:
    y = dtype.type(b)
    is_near = (np.abs(a - y) <= atol + rtol * np.abs(y)) & np.isfinite(y) | (a == y)
    return is_near | (equal_nan & np.isnan(a) & np.isnan(y))


@traced
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    dtype = result_type(a, b, 1.0) if isinstance(b, int | float | complex) else result_type(b, 1.0)
    return mapped(_isclose, bool, a, b, rtol, atol, np.bool_(bool(equal_nan)), dtype, order="K")


def _finite(x: Any, nan: Any, high: Any, low: Any) -> Any:
    return nan if np.isnan(x) else x if np.isfinite(x) else high if x > 0 else low


def _nan_to_num(x: Any, nan: Any, high: Any, low: Any) -> Any:
    if x.dtype.kind == "c":
        return x.dtype.type(complex(_finite(x.real, nan, high, low), _finite(x.imag, nan, high, low)))
    return _finite(x, nan, high, low)


@traced
def nan_to_num(x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    dtype, out = result_type(x), x if not copy and is_array(x) else None
    if dtype.kind in "biu":
        return converted(x, dtype) if out is None else out
    most = finfo(dtype).max
    values = nan, most if posinf is None else posinf, -most if neginf is None else neginf
    numbers = (number(each, real_type(dtype)) for each in values)
    return mapped(_nan_to_num, dtype, number(x, dtype), *numbers, out=out, order="K")
