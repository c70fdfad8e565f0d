"""Sorts, and what comes of sorted elements: distinct values, quantiles and counts."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from manycore import ops, settings
from manycore.errors import ArgumentError, ArgumentTypeError, ValueFault
from manycore.numpy import elementwise, indexing, joining, reductions, searching, shapes
from manycore.numpy.datatypes import floating, result_type
from manycore.numpy.functions import as_type, composite, converted, mapped, new, store, traced
from manycore.ops import axes, elements, tuning
from manycore.ops.arithmetic import working_type
from manycore.ops.elementwise.mapping import is_number, is_weak
from manycore.ops.jobs import Buffer
from manycore.ops.reduce.reductions import shape_without
from manycore.runtime.internal import device_of


def _from_end(place: Any, length: Any) -> Any:
    return length - 1 - place


@composite()
def _descending(x: Buffer, axis: Any, wants_places: bool) -> Buffer:
    """Reversed on the way in and on the way out, equal elements keep their order."""
    x, axis = axes.along(x, axis)
    if not wants_places:
        return converted(shapes.flip(ops.sort(shapes.flip(x, axis), axis), axis), x.dtype)
    return mapped(_from_end, np.int64, shapes.flip(ops.argsort(shapes.flip(x, axis), axis), axis), x.shape[axis])


@traced
def sort(x: Any, /, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = None) -> Any:
    """Always stable. NaN counts as the greatest."""
    return _descending(x, axis, False) if descending else ops.sort(x, axis, kind, stable=stable)


@traced
def argsort(x: Any, /, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = None) -> Any:
    """Always stable. NaN counts as the greatest."""
    return _descending(x, axis, True) if descending else ops.argsort(x, axis, kind, stable=stable)


# Distinct values


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


def _differs(x: Any, before: Any, equal_nan: Any) -> Any:
    return (x != before) & ~(elements.is_nan(x) & elements.is_nan(before) & equal_nan)


@composite("ar", waits=True)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    flat = ar.reshape(-1)
    order = ops.argsort(flat) if return_index or return_inverse else None
    ordered = ops.sort(flat) if order is None else indexing.take(flat, order)
    is_first = new(flat, flat.shape, bool)
    store(is_first[:1], True)
    mapped(_differs, bool, ordered[1:], ordered[:-1], np.bool_(bool(equal_nan)), out=is_first[1:])
    starts = indexing.flatnonzero(is_first)
    found = [indexing.take(ordered, starts)]
    if return_index:
        found.append(indexing.take(order, starts))
    if return_inverse:
        inverse = new(flat, flat.shape, np.int64)
        indexing.assign(inverse, elementwise.subtract(ops.cumsum(is_first), 1), order, at=0, are_distinct=True)
        found.append(inverse.reshape(ar.shape))
    if return_counts:
        found.append(reductions.diff(joining.concat((starts, store(new(starts, (1,)), flat.size)))))
    return tuple(found) if len(found) > 1 else found[0]


def unique_all(x: Any, /) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Any:
    return unique(x, equal_nan=False)


@composite("x weights", waits=True)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        raise ArgumentError(f"bincount needs one axis, and weights of its length. The shape is {x.shape}")
    if (x.size and x.dtype.kind not in "biu") or (weights is not None and weights.dtype.kind == "c"):
        raise ArgumentTypeError(f"bincount counts integers, with real weights, and the array holds {x.dtype}")
    x = x if x.dtype.kind in "iu" else as_type(x, np.int64)
    most = int(ops.max(x.view(f"u{x.itemsize}"))) if x.size else -1  # a negative number reads as a large one
    if minlength < 0 or most > min(np.iinfo(x.dtype).max, 2**63 - 1):
        raise ArgumentError("bincount takes no negative number")
    length = max(most + 1, minlength)
    if weights is None or not x.size:
        return indexing.tallied(x, None, length, np.dtype(np.int64))
    if tuning.of(x.device).walks or settings.deterministic:
        elementwise.add.at(sums := store(new(x, (length,), np.float64), 0), x, weights)
        return sums
    return indexing.tallied(x, as_type(weights, np.float64), length, np.dtype(np.float64))


# Quantiles


def _sorted_lines(x: Buffer, axis: Any, keepdims: bool) -> Buffer:
    """The elements of each result, sorted along a last axis."""
    reduced = shapes.chosen_axes(axis, x.ndim)
    lines = x.transpose([*(each for each in range(x.ndim) if each not in reduced), *reduced])
    length = math.prod(x.shape[each] for each in reduced)
    return ops.sort(lines.reshape(*shape_without(x.shape, reduced, keepdims), length))


def _length(line: Any, skips_nan: Any) -> Any:
    """In a kernel: how many elements of a sorted line count. A NaN that is not skipped leaves none."""
    if line.dtype.kind == "b" or line.dtype.kind == "i" or line.dtype.kind == "u":
        return len(line)
    if skips_nan:
        first_nan = complex(-np.inf, np.nan) if line.dtype.kind == "c" else np.nan
        return searching.count_before(line, line.dtype.type(first_nan))
    return 0 if len(line) == 0 or np.isnan(line[len(line) - 1]) else len(line)


def _median(line: Any, skips_nan: Any, dtype: Any) -> Any:
    length = _length(line, skips_nan)
    if not length:
        return dtype.type(np.nan)
    low, high = dtype.type(line[(length - 1) // 2]), dtype.type(line[length // 2])
    return low if length % 2 else (low + high) / 2


def _middle(x: Buffer, axis: Any, keepdims: bool, skips_nan: bool) -> Buffer:
    dtype = floating(x.dtype)
    return mapped(_median, dtype, _sorted_lines(x, axis, keepdims), skips_nan, working_type(dtype), cores=(1,))


@composite("a")
def median(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _middle(a, axis, keepdims, False)


@composite("a")
def nanmedian(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _middle(a, axis, keepdims, True)


def _linear(place: Any) -> Any:
    return place


def _lower(place: Any) -> Any:
    return np.floor(place)


def _higher(place: Any) -> Any:
    return np.ceil(place)


def _nearest(place: Any) -> Any:
    return np.rint(place)


def _midpoint(place: Any) -> Any:
    return (np.floor(place) + np.ceil(place)) / 2


_METHODS = {"linear": _linear, "lower": _lower, "higher": _higher, "nearest": _nearest, "midpoint": _midpoint}


def _quantile(line: Any, q: Any, scale: Any, skips_nan: Any, method: Any, exact: Any, dtype: Any) -> Any:
    """`exact` is the type of the place among the elements. A `dtype` of None asks for one of the elements."""
    share, length = exact.type(q) / exact.type(scale), _length(line, skips_nan)
    if not 0 <= share <= 1:
        raise ValueFault(f"{q} is not between 0 and {scale}")
    place = method(share * max(length - 1, 0))
    below = min(np.int64(place), max(length - 1, 0))
    if dtype is None:
        return line[below] if length else line[len(line) - 1]
    if not length:
        return dtype.type(np.nan)
    low, high = dtype.type(line[below]), dtype.type(line[min(below + 1, length - 1)])
    weight = dtype.type(place - np.floor(place))
    return low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)


def _quantiles(x: Buffer, q: Any, scale: int, axis: Any, method: str, keepdims: bool, skips_nan: bool) -> Buffer:
    if x.dtype.kind == "c":
        raise ArgumentTypeError(f"a quantile needs real numbers, not {x.dtype}")
    if method not in _METHODS:
        raise ArgumentError(f"`method` of a quantile must be one of {tuple(_METHODS)}, not {method!r}")
    if is_number(q) and not 0 <= q <= scale:
        raise ArgumentError(f"a quantile must be between 0 and {scale}, not {q}")
    is_end = scale == 1 and result_type(q).kind in "biu"
    picks = method in ("lower", "higher", "nearest") or (method == "linear" and is_end and x.size)
    lines = _sorted_lines(x, axis, keepdims)
    if not lines.shape[-1] and picks:
        raise ArgumentError(f"an empty axis has no {method} quantile, and the array has the shape {x.shape}")
    dtype = x.dtype if picks else floating(x.dtype) if is_weak(q) else floating(result_type(x, floating(q.dtype)))
    exact = np.dtype(np.float64 if (device := device_of(x)) and device.has("float64") else np.float32)
    q = q if is_number(q) else q[(..., *[None] * (lines.ndim - 1))]
    working = None if picks else working_type(dtype)
    return mapped(_quantile, dtype, lines, q, scale, skips_nan, _METHODS[method], exact, working, cores=(1,))


_of_number, _of_array = (composite(arrays)(_quantiles) for arrays in ("x", "x q"))


def _quantile_function(name: str, scale: int, skips_nan: bool) -> Any:
    def function(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
        return (_of_number if is_number(q) else _of_array)(a, q, scale, axis, method, keepdims, skips_nan)

    function.__name__ = function.__qualname__ = name
    return function


quantile = _quantile_function("quantile", 1, False)
percentile = _quantile_function("percentile", 100, False)
nanquantile = _quantile_function("nanquantile", 1, True)
nanpercentile = _quantile_function("nanpercentile", 100, True)
