"""Scalar functions that neither `math` nor NumPy has. They work as plain Python too, outside any kernel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.lang.elementwise import elementwise
from manycore.lang.work import work_item


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` of real floats, rounded once. For 16-bit floats it is the float32 result, rounded again."""
    if own := getattr(work_item.get(), "fma", None):
        return own(a, b, c)
    kind = _float_type(a, b, c)
    with np.errstate(all="ignore"):
        a, b, c = (float(kind(number)) for number in (a, b, c))
        if kind in (float, np.float64):
            return kind(_fused(a, b, c, to_odd=False))
        return kind(np.float32(_fused(a, b, c, to_odd=True)))


@elementwise
def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, within 2 ULP, of a number or of each element of an array."""
    if own := getattr(work_item.get(), "rsqrt", None):
        return own(x)
    kind = _float_type(x)
    with np.errstate(all="ignore"):
        return kind(1 / np.sqrt(np.float64(x)))


def bitcast(x: Any, dtype: Any) -> Any:
    """The bits of `x`, as a number of another type of the same size. Python's ints and floats have 64 bits."""
    if own := getattr(work_item.get(), "bitcast", None):
        return own(x, dtype)
    return np.asarray(x).view(dtype)[()]


def _float_type(*numbers: Any) -> Any:
    """The type that `numbers` promote to, as a float. Python's own `float` if none of them is NumPy's float."""
    floats = [n for n in numbers if isinstance(n, np.generic) and (n.dtype.kind == "f" or dtypes.is_bfloat16(n.dtype))]
    if not floats:
        return float
    zeros: list[Any] = [n.dtype.type(0) for n in numbers if isinstance(n, np.generic)]
    return type(sum(zeros))


def _fused(a: float, b: float, c: float, to_odd: bool) -> float:
    """Rounding to odd lets the result be rounded again, to a narrower type, as if for the first time."""
    from fractions import Fraction

    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0:
        return a * b + c  # the product is exact too, and this gives zero its sign
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if to_odd and nearest != exact and not np.float64(nearest).view(np.int64) & 1:
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest
