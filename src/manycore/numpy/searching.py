"""Choices between arrays, and searches in sorted ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import indexing
from manycore.numpy.datatypes import result_type
from manycore.numpy.functions import as_type, composite, mapped, number, traced
from manycore.ops import elements
from manycore.ops.sorting import sorts

_FEW = 64  # elements, which are sooner all compared than searched


def _where(condition: Any, x1: Any, x2: Any, dtype: Any) -> Any:
    first, second = dtype.type(x1), dtype.type(x2)
    return first if condition else second


@traced
def where(condition: Any, x1: Any = ..., x2: Any = ..., /) -> Any:
    """Without `x1` and `x2`, it is `nonzero`."""
    if x1 is ... and x2 is ...:
        return indexing.nonzero(condition)
    if any(each is None or each is ... for each in (condition, x1, x2)):
        raise ArgumentError("where needs two arrays or numbers to choose between, or none")
    dtype = result_type(x1, x2)
    return mapped(_where, dtype, condition, number(x1, dtype), number(x2, dtype), dtype, order="K")


def count_before(line: Any, value: Any) -> Any:
    """In a kernel: how many elements of a sorted line come before the value."""
    low, high = 0, len(line)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if elements.sorts_before(line[middle], value) else (low, middle)
    return low


def _count_not_after(line: Any, value: Any) -> Any:
    low, high = 0, len(line)
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if elements.sorts_before(value, line[middle]) else (middle + 1, high)
    return low


@composite("x1 x2 sorter")
def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        raise ArgumentError(f'`side` of searchsorted must be "left" or "right", not {side!r}')
    if x1.ndim != 1 or (sorter is not None and sorter.shape != x1.shape):
        raise ArgumentError(f"searchsorted needs one axis, and a sorter of its length. The shape is {x1.shape}")
    dtype, line = result_type(x1, x2), x1 if sorter is None else indexing.take(x1, sorter)
    search = count_before if side == "left" else _count_not_after
    return mapped(search, np.int64, as_type(line, dtype), as_type(x2, dtype), cores=(1,))


def _is_among_few(line: Any, value: Any) -> Any:
    is_found = np.False_
    for each in line:
        is_found |= each == value
    return is_found


def _is_among_sorted(line: Any, value: Any) -> Any:
    place = count_before(line, value)
    return place < len(line) and line[place] == value


def _isin(line: Any, x: Any, invert: Any, is_among: Any) -> Any:
    if line.dtype.kind == "u" and x.dtype.kind == "i" and x < 0:
        return invert
    value = line.dtype.type(x)
    is_found = is_among(line, value)
    if line.dtype.kind == "i" and x.dtype.kind == "u":
        is_found = is_found and value >= 0
    return bool(is_found) != invert


@composite("x1 x2")
def isin(x1: Any, x2: Any, /, assume_unique: bool = False, invert: bool = False) -> Any:
    """Integers are compared exactly, even where no integer type holds both."""
    dtype = result_type(x1, x2)
    if dtype.kind == "f" and x1.dtype.kind in "iu" and x2.dtype.kind in "iu":
        dtype = np.dtype(f"{x2.dtype.kind}8")
    line, is_short = as_type(x2, dtype).reshape(-1), x2.size <= _FEW
    line, is_among = (line, _is_among_few) if is_short else (sorts.sort(line), _is_among_sorted)
    return mapped(_isin, bool, line, x1, bool(invert), is_among, cores=(1,))


def _on_line(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    """An infinite end gives NaN from one side, so NumPy tries the other."""
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    y = slope * (x - x1) + y1 if np.isnan(y) else y
    return y0 if np.isnan(y) and y0 == y1 else y


def _interp(xp: Any, fp: Any, x: Any, left: Any, right: Any) -> Any:
    at, kind = np.float64(x), fp.dtype.type
    if np.isnan(at) and len(xp) > 1:
        return kind(at)
    if at < xp[0]:
        return fp[0] if left is None else kind(left)
    if at > xp[len(xp) - 1]:
        return fp[len(xp) - 1] if right is None else kind(right)
    n = max(_count_not_after(xp, at) - 1, 0)
    if n == len(xp) - 1 or xp[n] == at:
        return fp[n]
    y = _on_line(at, xp[n], xp[n + 1], fp[n].real, fp[n + 1].real)
    if fp.dtype.kind == "c":
        return kind(complex(y, _on_line(at, xp[n], xp[n + 1], fp[n].imag, fp[n + 1].imag)))
    return y


@composite("x xp fp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ArgumentError(f"interp needs points and values of one axis and length, not {xp.shape} and {fp.shape}")
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise ArgumentTypeError("the points of interp must be real")
    dtype = result_type(fp, np.float64)
    ends = number(left, dtype), number(right, dtype)
    return mapped(_interp, dtype, as_type(xp, np.float64), as_type(fp, dtype), x, *ends, cores=(1, 1))
