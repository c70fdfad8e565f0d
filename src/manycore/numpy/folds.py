"""Reductions and scans that take each line's elements in order, with any function.

Products need that: in a tree, a part of a line could overflow before it meets the zero that comes first. A long line
is still shared out, if its function is associative. Its runs are totalled side by side, and one item then takes the
totals in order. Where a total would not stand for its run, that item walks the run itself.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from manycore import lang
from manycore.errors import ArgumentError
from manycore.numpy.functions import Call, DType, as_type, composite, new, store
from manycore.ops import axes, elements
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import reductions
from manycore.ops.reduce.folding import Reduction
from manycore.runtime.internal import BUFFERS

# How a function's operations may be grouped.
IN_ORDER, FREELY, AS_PRODUCT = range(3)

_LEAST_RUN = 240  # no power of two, or neighbouring runs would share sets of the cache
_LEAST_RUNS = 32
_MARGIN = 4  # by which a product keeps clear of the ends of its type's normal range


def grouping_of(ufunc: np.ufunc, dtype: DType) -> int:
    if ufunc is np.multiply and dtype.char in "fd":
        return AS_PRODUCT
    is_exact = dtype.kind in "biu" and (ufunc in (np.add, np.multiply) or ufunc.__name__.startswith(("bit", "logical")))
    is_choice = dtype.kind != "c" and ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)
    return FREELY if is_exact or is_choice else IN_ORDER


def _own(array: Any) -> Any:
    return array[lang.global_id(0), lang.global_id(1), lang.global_id(2)]


@elements.unchecked
def fold_in_order(lines: Any, out: Any, start: Any, combine: lang.Const[Any]) -> None:
    """`out` has an axis for the running totals, or else takes only the last. `start` may have a value for each line."""
    line = _own(lines)
    total = line[0] if start is None else _own(start) if isinstance(start, np.ndarray) else start
    if start is None and out.ndim == 4:
        _own(out)[0] = total
    for k in range(1 if start is None else 0, len(line)):
        total = combine(total, line[k])
        if out.ndim == 4:
            _own(out)[k] = total
    if out.ndim == 3:
        out[lang.global_id(0), lang.global_id(1), lang.global_id(2)] = total


@elements.unchecked
def multiply_runs(runs: Any, totals: Any, least: Any, most: Any) -> None:
    """Also notes the least and the greatest size that the product has on its way."""
    item = lang.global_id(0), lang.global_id(1), lang.global_id(2)
    total = low = high = totals.dtype.type(1)
    for element in runs[item]:
        total *= element
        low, high = abs(total) if abs(total) < low else low, abs(total) if abs(total) > high else high
    totals[item], least[item], most[item] = total, low, high


def _stands_for_run(before: Any, product: Any, low: Any, high: Any, floor: Any, ceiling: Any) -> Any:
    """Whether `before * product` is, but for rounding, what taking the elements in order would give."""
    if before == 0:
        return np.isfinite(product)
    if not np.isfinite(before):
        return np.isnan(before) or abs(product) > 0
    return low * min(abs(before), 1) >= floor and high * max(abs(before), 1) <= ceiling


@elements.unchecked
def chain_runs(runs: Any, totals: Any, sizes: Any, carried: Any, combine: lang.Const[Any]) -> None:
    """`carried` has each line's total before the first run, and gets that after each."""
    line = lang.global_id(0), lang.global_id(1)
    total = carried[line][0]
    for n in range(totals.shape[2]):
        if sizes is None or _stands_for_run(total, totals[line][n], sizes[0][line][n], sizes[1][line][n], *sizes[2:]):
            total = combine(total, totals[line][n])
        else:
            for element in runs[line][n]:
                total = combine(total, element)
        carried[line][n + 1] = total


def _transposed(array: Buffer, order: tuple[int, ...]) -> Buffer:
    return array.transpose((*order, 3)[: array.ndim])


def _launch(job: Job, kernel: Any, arrays: list[Any], *rest: Any) -> None:
    """The arrays' first three axes are the grid's, of which one that fills the lanes comes last."""
    counts = arrays[0].shape[:3]
    if counts[2] < job.tuning.lanes <= max(counts):
        order = (0, 2, 1) if counts[1] >= job.tuning.lanes else (2, 1, 0)
        arrays = [_transposed(x, order) if isinstance(x, BUFFERS) else x for x in arrays]
    job.launch(kernel, *arrays, *rest, grid=arrays[0].shape[:3])


def _fold(job: Job, lines: Buffer, out: Buffer, start: Any, combine: Any, grouping: int) -> None:
    """`out` has the shape of the lines for a scan, and lacks their last axis for a reduction."""
    (outer, inner, length), is_scan = lines.shape, out.ndim == 3
    # One item of a GPU is too slow to chain many totals, so where they may be grouped they are folded like a line.
    recurs = grouping == FREELY and not job.tuning.walks
    if (
        grouping == IN_ORDER
        or length < (1 if recurs else _LEAST_RUNS) * _LEAST_RUN
        or 16 * outer * inner >= job.tuning.items
    ):
        _launch(job, fold_in_order, [lines[None], out[None], start], combine)
        return
    run = job.tuning.run // 2 + 1 if recurs else _LEAST_RUN << max(length.bit_length() // 2 - 10, 0)
    count = (length - 1) // run
    head = length - count * run
    runs = lines[..., head:].reshape(outer, inner, count, run)
    totals, carried = (job.scratch((outer, inner, each), lines.dtype) for each in (count, count + 1))
    _launch(job, fold_in_order, [lines[None, ..., :head], carried[None, ..., 0], start], combine)
    if grouping == FREELY:
        sizes = None
        _launch(job, fold_in_order, [runs, totals, None], combine)
    else:
        least, most = (job.scratch(totals.shape, lines.dtype) for _ in range(2))
        sizes = least, most, np.finfo(lines.dtype).tiny * _MARGIN, np.finfo(lines.dtype).max / _MARGIN
        _launch(job, multiply_runs, [runs, totals, least, most])
    if recurs:
        _fold(job, totals, carried[..., 1:] if is_scan else carried[..., -1], carried[None, ..., 0], combine, grouping)
    else:
        job.launch(chain_runs, runs, totals, sizes, carried, combine, grid=(outer, inner))
    if is_scan:
        _launch(job, fold_in_order, [lines[None, ..., :head], out[None, ..., :head], start], combine)
        _launch(job, fold_in_order, [runs, out[..., head:].reshape(runs.shape), carried[..., :-1]], combine)
    else:
        store(out, carried[..., -1])


@functools.cache
def _as_rule(combine: Any) -> Any:
    def rule(total: Any, where: Any, x: Any, place: Any) -> Any:
        return combine(total, x), where

    return rule


@composite()
def reduce(
    x: Any, combine: Any, dtype: DType, grouping: int, start: Any, axis: Any, keepdims: bool, out: Any = None
) -> Any:
    """`start` is the function's identity, or None."""
    if grouping == FREELY and start is not None:  # all such functions commute
        with Call("reduce", as_type(x, dtype)) as job:
            return reductions.reduce(job, Reduction(_as_rule(combine), start, start), axis, dtype, keepdims, start)
    reduced = axes.read_axes(axis, x.ndim)
    result = new(x, reductions.shape_without(x.shape, reduced, keepdims), dtype)
    if start is None and any(x.shape[axis] == 0 for axis in reduced):
        raise ArgumentError(f"this reduction has no result for an empty axis, and the array has the shape {x.shape}")
    if not x.size:
        return result if start is None else store(result, start)
    lines = axes.lines(as_type(x, dtype), reduced)
    with Call("reduce", x) as job:
        _fold(job, lines, result.reshape(lines.shape[:2]), start, combine, grouping)
    return result


@composite()
def accumulate(x: Any, combine: Any, dtype: DType, grouping: int, axis: Any, out: Any = None) -> Any:
    axis, result = axes.read_axis(axis, x.ndim), new(x, x.shape, dtype)
    if x.size:
        lines, totals = (axes.lines(each, [axis], split=axis) for each in (as_type(x, dtype), result))
        with Call("accumulate", x) as job:
            _fold(job, lines, totals, None, combine, grouping)
    return result
