"""Sums, products, extremes and moments along axes, with the forms that pass over NaN."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np

from manycore import ops
from manycore.errors import ArgumentError, ArgumentTypeError, ValueFault
from manycore.numpy import elementwise, folds, joining, shapes
from manycore.numpy.datatypes import floating, real_type
from manycore.numpy.functions import Call, DType, as_type, composite, mapped, new, number, store
from manycore.numpy.shapes import part
from manycore.ops import axes, elements, views
from manycore.ops.arithmetic import summed, working_type
from manycore.ops.jobs import Buffer, element_type
from manycore.ops.reduce import folding, reductions, truth

sum, cumsum, min, max, argmin, argmax = ops.sum, ops.cumsum, ops.min, ops.max, ops.argmin, ops.argmax


def _count(x: Buffer, axis: Any) -> int:
    return math.prod(x.shape[each] for each in shapes.chosen_axes(axis, x.ndim))


def _total_type(x: Buffer, dtype: Any) -> DType:
    return summed(x.dtype) if dtype is None else element_type(dtype)


def _reduced(name: str, x: Buffer, read: Any, rule: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any) -> Any:
    """Reduces what `read` gives for each element, with no array between."""
    with Call(name, x) as job:
        dtype = np.dtype(dtype)
        return reductions.reduce(job, reductions.fold_for(rule, dtype, read), axis, dtype, keepdims, initial)


def _times(total: Any, x: Any) -> Any:
    return total * x


@composite(totals=True)
def prod(x: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    dtype = _total_type(x, dtype)
    working = working_type(dtype)
    grouping = folds.grouping_of(np.multiply, working)
    return as_type(folds.reduce(as_type(x, dtype), _times, working, grouping, working.type(1), axis, keepdims), dtype)


@composite("a", totals=True)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a, axis = axes.along(a, axis)
    dtype = _total_type(a, dtype)
    return folds.accumulate(a, _times, dtype, folds.grouping_of(np.multiply, dtype), axis)


def _cumulative(scan: Any, first: int, x: Buffer, axis: Any, dtype: Any, include_initial: bool) -> Buffer:
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"an array of the shape {x.shape} needs an `axis`")
    x, axis = axes.along(x, axis)
    if not include_initial:
        return scan(x, axis, dtype)
    result = new(x, (*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]), _total_type(x, dtype))
    store(part(result, axis, 0, 1), first)
    store(part(result, axis, 1), scan(x, axis, dtype))
    return result


@composite(totals=True)
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(cumsum, 0, x, axis, dtype, include_initial)


@composite(totals=True)
def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(cumprod, 1, x, axis, dtype, include_initial)


def _is_true(x: Any) -> Any:
    return x != 0


def _truth(name: str, x: Buffer, axis: Any, keepdims: bool, wanted: bool) -> Any:
    """`any` looks for a true element, and `all` for a false one."""
    reduced = axes.read_axes(axis, x.ndim)
    with Call(name, x) as job:
        if truth.suits(job, x) and len(reduced) == x.ndim and len(axes.runs(x, reduced)) == 1:
            result = new(x, reductions.shape_without(x.shape, reduced, keepdims), bool)
            truth.search(job, axes.flat_in_any_order(x), wanted, result.reshape(1))
            return result
    return _reduced(name, x, _is_true, folding.greatest if wanted else folding.least, axis, bool, keepdims, not wanted)


@composite()
def all(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _truth("all", x, axis, keepdims, False)


@composite()
def any(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _truth("any", x, axis, keepdims, True)


@composite()
def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced("count_nonzero", x, _is_true, folding.add, axis, np.int64, keepdims, 0)


@composite("a")
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return elementwise.subtract(max(a, axis, None, keepdims), min(a, axis, None, keepdims))


@composite("a", totals=True)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return sum(shapes.diagonal(a, offset, axis1, axis2), -1, dtype)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(all(elementwise.isclose(a, b, rtol, atol, equal_nan)))


def _both_nan(a: Any, b: Any) -> Any:
    return elements.is_nan(a) & elements.is_nan(b)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if shapes.shape(a1) != shapes.shape(a2):
        return False
    same = elementwise.equal(a1, a2)
    if equal_nan:
        same = elementwise.logical_or(same, mapped(_both_nan, bool, *(shapes.reshape(x, same.shape) for x in (a1, a2))))
    return bool(all(same))


@composite("x prepend append")
def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if operator.index(n) <= 0:
        if n < 0:
            raise ArgumentError(f"`n` of diff can't be negative, but is {n}")
        return x
    axis = axes.read_axis(axis, x.ndim)
    if prepend is not None or append is not None:
        end = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        pieces = [each for each in (prepend, x, append) if each is not None]
        x = joining.concat([each if each.ndim else views.stretched(each, end) for each in pieces], axis)
    difference = elementwise.not_equal if x.dtype == bool else elementwise.subtract
    for _ in range(builtins.min(n, x.shape[axis] + 1)):
        x = difference(part(x, axis, 1), part(x, axis, 0, -1))
    return x


# Moments


def _share(total: Any, count: Any, correction: Any, is_root: Any, dtype: Any) -> Any:
    real = total.real.dtype.type if dtype.kind != "i" and dtype.kind != "u" and dtype.kind != "b" else np.float64
    share = total / np.maximum(real(count - correction), real(0))
    return elements.cast(share if is_root is None else np.sqrt(share), dtype)


def _mean_type(x: Buffer, dtype: Any) -> DType:
    return floating(x.dtype) if dtype is None else element_type(dtype)


def _zero_unless(x: Any, is_kept: Any) -> Any:
    return x if is_kept else x.dtype.type(0)


@composite("x where", totals=True)
def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = None
) -> Any:
    dtype, count = _mean_type(x, dtype), _count(x, axis)
    if where is not None:
        if where.dtype != bool:
            raise ArgumentTypeError(f"`where` of mean must hold bools, not {where.dtype}")
        where = shapes.broadcast_to(where, x.shape)
        x, count = mapped(_zero_unless, x.dtype, x, where), count_nonzero(where, axis, keepdims=keepdims)
    return mapped(_share, dtype, sum(x, axis, working_type(dtype), None, keepdims), count, 0, None, dtype)


def _squared_distance(x: Any, centre: Any, skips_nan: Any) -> Any:
    gap = centre.dtype.type(x) - centre
    square = gap.real * gap.real + gap.imag * gap.imag if gap.dtype.kind == "c" else gap * gap
    return square if skips_nan is None or not elements.is_nan(x) else square.dtype.type(0)


def _spread_type(x: Buffer, given: Any) -> DType:
    dtype = _mean_type(x, given)
    if dtype.kind in "biu" or (dtype.kind == "c") != (x.dtype.kind == "c"):
        raise ArgumentError(f"the variance of {x.dtype} can't be computed in {dtype}")
    return dtype


def _correction(ddof: Any, correction: Any) -> Any:
    if correction is not None and ddof != 0:
        raise ArgumentError("give `ddof` or `correction`, not both")
    return ddof if correction is None else correction


def _spread(is_root: Any, x: Buffer, axis: Any, dtype: Any, correction: Any, keepdims: bool) -> Buffer:
    dtype = _spread_type(x, dtype)
    working, gives = working_type(dtype), real_type(dtype)
    squares = mapped(_squared_distance, real_type(working), x, mean(x, axis, working, None, True), None, order="K")
    return mapped(_share, gives, sum(squares, axis, keepdims=keepdims), _count(x, axis), correction, is_root, gives)


@composite()
def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    correction: Any = None,
) -> Any:
    return _spread(None, x, axis, dtype, _correction(ddof, correction), keepdims)


@composite()
def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    correction: Any = None,
) -> Any:
    return _spread(True, x, axis, dtype, _correction(ddof, correction), keepdims)


# Passing over NaN


def _is_exact(x: Buffer) -> bool:
    return x.dtype.kind in "biu"


def _instead_of_nan(x: Any, value: Any) -> Any:
    return value if np.isnan(x) else x


def _replaced(x: Buffer, value: Any) -> Buffer:
    return x if _is_exact(x) else mapped(_instead_of_nan, x.dtype, x, number(value, x.dtype))


def _zero_for_nan(x: Any) -> Any:
    return _instead_of_nan(x, x.dtype.type(0))


def _is_present(x: Any) -> Any:
    return ~elements.is_nan(x)


def _count_present(x: Buffer, axis: Any, keepdims: bool) -> Buffer:
    return _reduced("count", x, _is_present, folding.add, axis, np.int64, keepdims, 0)


@composite("a", totals=True)
def nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    dtype = _total_type(a, dtype)
    if _is_exact(a) or not np.can_cast(a.dtype, dtype):
        return sum(_replaced(a, 0), axis, dtype, None, keepdims)
    return _reduced("nansum", a, _zero_for_nan, folding.add, axis, dtype, keepdims, 0)


@composite("a", totals=True)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return prod(_replaced(a, 1), axis, dtype, None, keepdims)


@composite("a", totals=True)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumsum(_replaced(a, 0), axis, dtype)


@composite("a", totals=True)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumprod(_replaced(a, 1), axis, dtype)


@composite("a", totals=True)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    if _is_exact(a):
        return mean(a, axis, dtype, None, keepdims)
    dtype = _mean_type(a, dtype)
    total = nansum(a, axis, working_type(dtype), None, keepdims)
    return mapped(_share, dtype, total, _count_present(a, axis, keepdims), 0, None, dtype)


def _nan_share(total: Any, count: Any, correction: Any, is_root: Any, dtype: Any) -> Any:
    return _share(total, count, correction, is_root, dtype) if count > correction else dtype.type(np.nan)


def _nan_spread(is_root: Any, x: Buffer, axis: Any, dtype: Any, ddof: Any, keepdims: bool) -> Buffer:
    if _is_exact(x):
        return _spread(is_root, x, axis, dtype, ddof, keepdims)
    dtype = _spread_type(x, dtype)
    working, gives = working_type(dtype), real_type(dtype)
    squares = mapped(_squared_distance, real_type(working), x, nanmean(x, axis, working, None, True), True, order="K")
    total = sum(squares, axis, keepdims=keepdims)
    return mapped(_nan_share, gives, total, _count_present(x, axis, keepdims), ddof, is_root, gives)


@composite("a")
def nanvar(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False) -> Any:
    return _nan_spread(None, a, axis, dtype, ddof, keepdims)


@composite("a")
def nanstd(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False) -> Any:
    return _nan_spread(True, a, axis, dtype, ddof, keepdims)


def _nan_extreme(extreme: Any, x: Buffer, axis: Any, keepdims: bool) -> Buffer:
    if _is_exact(x):
        return extreme(x, axis, keepdims=keepdims)
    name, rule = ("nanmin", folding.least_number) if extreme is min else ("nanmax", folding.greatest_number)
    return _reduced(name, x, None, rule, axis, x.dtype, keepdims, None)


@composite("a")
def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _nan_extreme(min, a, axis, keepdims)


@composite("a")
def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _nan_extreme(max, a, axis, keepdims)


def _place_if_any(place: Any, count: Any) -> Any:
    if not count:
        raise ValueFault("a slice holds only NaN, so it has no extreme")
    return place


def _nan_place(locate: Any, instead: float, x: Buffer, axis: Any, keepdims: bool) -> Buffer:
    places = locate(_replaced(x, instead), axis, keepdims=keepdims)
    return places if _is_exact(x) else mapped(_place_if_any, np.int64, places, _count_present(x, axis, keepdims))


@composite("a")
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _nan_place(argmin, math.inf, a, axis, keepdims)


@composite("a")
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _nan_place(argmax, -math.inf, a, axis, keepdims)
