"""Variances, medians, and the reductions that leave out NaN. They take NumPy's steps, and so have its bits."""

import math
from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines import sequences
from manycore.compiler.frontend.prelude.routines.entries import inner
from manycore.compiler.frontend.prelude.routines.operands import (
    along,
    axis_of,
    chosen_type,
    each_row,
    is_exact,
    require_ordered,
    with_length,
)
from manycore.compiler.frontend.prelude.routines.protocol import Array, DType, Number, Target, require, routine

Axis = int | tuple[int, ...] | None


def _replaced(a: Any, filler: Any, nans: Any = None) -> Any:
    """`a` with `filler` where it has NaN, or else where `nans` has."""
    return a if is_exact(a.dtype) else np.where(np.isnan(a if nans is None else nans), a.dtype.type(filler), a)


def _nan_where(condition: Any, a: Any) -> Any:
    return np.asarray(np.where(condition, a.dtype.type(math.nan), a))[()]


def _count(a: Any, axis: Axis, keepdims: bool, skips_nan: bool) -> Any:
    if skips_nan and not is_exact(a.dtype):
        return np.sum(~np.isnan(a), axis, keepdims=keepdims)
    return np.int64(_length(a, axis))


def _length(a: Any, axis: Axis) -> Any:
    if isinstance(axis, tuple):
        return _length(a, axis[0]) * _length(a, axis[1:]) if axis else 1
    return a.size if axis is None else a.shape[axis_of(a, axis)]


def _require_items(a: Any, axis: Axis) -> None:
    require(_length(a, axis) > 0, "an empty array has no least or greatest element", "Give it at least one")


def _working_type(a: Any) -> Any:
    return np.float32 if a.itemsize == 2 else a.dtype.type


def _divided(total: Any, count: Any) -> Any:
    """A 16-bit float can't hold a count."""
    working = _working_type(total)
    return (total.astype(working) / count.astype(working)).astype(total.dtype)


def _mean_type(default: Any, a: Any, dtype: Any) -> Any:
    require(dtype is None or not is_exact(dtype), "`dtype` must be a float type here", "Cast the result instead")
    return chosen_type(a, dtype, default if is_exact(a.dtype) else a.dtype.type)


def _mean(a: Any, axis: Axis, dtype: Any, keepdims: bool, skips_nan: bool) -> Any:
    total = np.sum(_replaced(a, 0) if skips_nan else a, axis, dtype, keepdims=keepdims)
    return _divided(total, _count(a, axis, keepdims, skips_nan))


def _variance(default: Any, a: Any, axis: Axis, dtype: Any, ddof: Any, keepdims: bool, skips_nan: bool) -> Any:
    skips_nan = skips_nan and not is_exact(a.dtype)
    kind = _mean_type(default, a, dtype)
    deviations = (a.astype(kind) if is_exact(a.dtype) else a) - _mean(a, axis, kind, axis is not None, skips_nan)
    if skips_nan:
        deviations = _replaced(deviations.astype(a.dtype), 0, a)
    total = np.sum(inner(deviations, deviations), axis, dtype, keepdims=keepdims)
    count = _count(a, axis, keepdims, skips_nan)
    freedom = count - int(ddof) if isinstance(ddof, (int, np.integer)) else count.astype(default) - default(ddof)
    found = _divided(total, np.maximum(freedom, 0))
    return _nan_where(freedom <= 0, found) if skips_nan else found


@routine(np.var)
def var(
    default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, ddof: Number = 0, keepdims: bool = False
) -> Any:
    return _variance(default, a, axis, dtype, ddof, keepdims, False)


@routine(np.std)
def std(
    default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, ddof: Number = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(_variance(default, a, axis, dtype, ddof, keepdims, False))


@routine(np.nanvar)
def nanvar(
    default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, ddof: Number = 0, keepdims: bool = False
) -> Any:
    return _variance(default, a, axis, dtype, ddof, keepdims, True)


@routine(np.nanstd)
def nanstd(
    default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, ddof: Number = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(_variance(default, a, axis, dtype, ddof, keepdims, True))


@routine(np.nanmean)
def nanmean(default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, keepdims: bool = False) -> Any:
    return _mean(a, axis, _mean_type(default, a, dtype), keepdims, True)


@routine(np.nansum)
def nansum(default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, keepdims: bool = False) -> Any:
    return np.sum(_replaced(a, 0), axis, chosen_type(a, dtype, None), keepdims=keepdims)


@routine(np.nanprod)
def nanprod(default: Any, a: Array, axis: Axis = None, dtype: DType = None, *, keepdims: bool = False) -> Any:
    return np.prod(_replaced(a, 1), axis, chosen_type(a, dtype, None), keepdims=keepdims)


@routine(np.nancumsum)
def nancumsum(default: Any, a: Array, axis: Axis = None, dtype: DType = None, out: Target = None) -> Any:
    return sequences.accumulated(_replaced(a, 0), axis, dtype, False, out)


@routine(np.nancumprod)
def nancumprod(default: Any, a: Array, axis: Axis = None, dtype: DType = None, out: Target = None) -> Any:
    return sequences.accumulated(_replaced(a, 1), axis, dtype, True, out)


def _extreme(reduce: Any, loser: float, a: Any, axis: Axis, keepdims: bool) -> Any:
    _require_items(a, axis)
    found = reduce(_replaced(a, loser), axis, keepdims=keepdims)
    return found if is_exact(a.dtype) else _nan_where(np.all(np.isnan(a), axis, keepdims=keepdims), found)


@routine(np.nanmin)
def nanmin(default: Any, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.min, math.inf, a, axis, keepdims)


@routine(np.nanmax)
def nanmax(default: Any, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.max, -math.inf, a, axis, keepdims)


def _position(reduce: Any, loser: float, a: Any, axis: Axis, keepdims: bool) -> Any:
    _require_items(a, axis)
    if not is_exact(a.dtype):
        require(not np.any(np.all(np.isnan(a), axis)), "there is nothing but NaN to find the least or greatest of")
    return reduce(_replaced(a, loser), axis, keepdims=keepdims)


@routine(np.nanargmin)
def nanargmin(default: Any, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmin, math.inf, a, axis, keepdims)


@routine(np.nanargmax)
def nanargmax(default: Any, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmax, -math.inf, a, axis, keepdims)


def _median_of_row(row: Any, found: Any, skips_nan: bool) -> None:
    count, working = len(row), _working_type(found)
    if skips_nan and not is_exact(row.dtype):
        count = int(np.count_nonzero(row == row))
    found[0] = math.nan
    if count > 0:
        keys = row.copy()
        sequences.sort_row(keys)
        low, high = working(keys[count - 1 >> 1]), working(keys[count >> 1])
        middle = (low if count & 1 else (low + high) / 2) + 0  # as in a mean, -0.0 gives 0.0
        found[0] = middle if skips_nan or keys[-1] == keys[-1] else working(math.nan)


def _median(default: Any, a: Any, axis: Axis, keepdims: bool, skips_nan: bool) -> Any:
    require_ordered(a)
    rows, line = along(a, axis)
    found = np.empty(with_length(rows.shape, line, 1), _mean_type(default, a, None))
    each_row(_median_of_row, line, rows, found, skips_nan)
    if keepdims:
        return found if axis is not None else np.full((1,) * a.ndim, found[0])[()]
    return np.moveaxis(found, line, 0)[0]


@routine(np.median)
def median(default: Any, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _median(default, a, axis, keepdims, False)


@routine(np.nanmedian)
def nanmedian(default: Any, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _median(default, a, axis, keepdims, True)
