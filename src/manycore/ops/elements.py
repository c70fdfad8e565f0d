"""What kernels do to single elements: convert and compare them as NumPy does."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import lang
from manycore.runtime import internal as runtime

# The operators work out every index from shapes. Their tests run on the debug device, which checks them all the same.
unchecked = runtime.kernel(checked=False)


def cast(x: Any, dtype: Any) -> Any:
    if x.dtype.kind == "c" and dtype.kind != "c" and dtype.kind != "b":
        x = x.real
    if x.dtype.kind != "b" and x.dtype.kind != "i" and x.dtype.kind != "u":
        # NumPy takes a float through a signed integer, so -1.0 and 256.0 wrap as a uint8.
        if (dtype.kind == "i" or dtype.kind == "u") and dtype.itemsize < 4:
            return dtype.type(np.int32(x))
        if dtype.kind == "u" and (dtype.itemsize == 4 or x < 0):
            return dtype.type(np.int64(x))
    return dtype.type(x)


@unchecked
def convert(values: Any, out: Any) -> None:
    i = lang.global_id(0)
    out[i] = cast(values[i], out.dtype)


@unchecked
def select(values: Any, mask: Any, otherwise: Any, out: Any) -> None:
    i = lang.global_id(0)
    out[i] = cast(values[i], out.dtype) if mask[i] else otherwise


def is_nan(x: Any) -> Any:
    if x.dtype.kind == "b" or x.dtype.kind == "i" or x.dtype.kind == "u":
        return np.False_
    return np.isnan(x)


def is_less(x: Any, y: Any) -> Any:
    if x.dtype.kind == "c":
        return (x.real < y.real) | ((x.real == y.real) & (x.imag < y.imag))
    return x < y


def _real_sorts_before(x: Any, y: Any) -> Any:
    return (x < y) | (is_nan(y) & ~is_nan(x))


def sorts_before(x: Any, y: Any) -> Any:
    """NaN comes last. Complex numbers go by which of their parts are NaN, then by the real part, then the imaginary."""
    if x.dtype.kind != "c":
        return _real_sorts_before(x, y)
    if is_nan(x.real) != is_nan(y.real):
        return is_nan(y.real)
    if is_nan(x.imag) != is_nan(y.imag):
        return is_nan(y.imag)
    return (x.real < y.real) | (~(y.real < x.real) & (x.imag < y.imag))
