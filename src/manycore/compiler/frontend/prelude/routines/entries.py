"""Steps on entries that may be real or complex. NumPy may fuse the complex products of whole arrays, but not these."""

from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines.protocol import span


def size(x: Any) -> Any:
    """Near enough to `abs(x)` for comparisons, and cheaper."""
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def inner(x: Any, y: Any) -> Any:
    """The real part of `conj(x) * y`."""
    return x.real * y.real + x.imag * y.imag if x.dtype.kind == "c" else x * y


def times(x: Any, real: Any) -> Any:
    return x.dtype.type(complex(x.real * real, x.imag * real)) if x.dtype.kind == "c" else x * real


def over(x: Any, real: Any) -> Any:
    return x.dtype.type(complex(x.real / real, x.imag / real)) if x.dtype.kind == "c" else x / real


def ratio(a: Any, b: Any) -> Any:
    """`a / b`, for operands of moderate size. Unlike NumPy's it is 1 for equal ones, so that equal rows cancel."""
    return over(a * b.conjugate(), inner(b, b)) if a.dtype.kind == "c" else a / b


def real_type(a: Any) -> Any:
    return np.finfo(a.dtype).dtype.type if a.dtype.kind == "c" else a.dtype.type


def swap_if(swaps: Any, x: Any, y: Any) -> None:
    """Exchanges the entries of two vectors, without a branch."""
    for k in span(0, len(x)):
        x[k], y[k] = (y[k], x[k]) if swaps else (x[k], y[k])
