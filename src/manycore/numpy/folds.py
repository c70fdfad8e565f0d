"""Reductions and scans that take each line's elements strictly in order, with any function.

Products need that: in a tree, a part of a line could overflow before it meets the zero that comes first.
"""

from __future__ import annotations

from typing import Any

from manycore import lang
from manycore.errors import ArgumentError
from manycore.numpy.functions import Call, DType, as_type, composite, new, store
from manycore.ops import axes, elements
from manycore.ops.reduce.reductions import shape_without


@elements.unchecked
def fold_in_order(lines: Any, out: Any, start: Any, combine: lang.Const[Any]) -> None:
    """`out` has an axis for the running totals, or else takes only the last."""
    item = lang.global_id(0), lang.global_id(1)
    line = lines[item]
    total = line[0] if start is None else combine(start, line[0])
    if out.ndim == 3:
        out[item][0] = total
    for k in range(1, len(line)):
        total = combine(total, line[k])
        if out.ndim == 3:
            out[item][k] = total
    if out.ndim == 2:
        out[item] = total


@composite()
def reduce(x: Any, combine: Any, dtype: DType, start: Any, axis: Any, keepdims: bool, out: Any = None) -> Any:
    reduced = axes.read_axes(axis, x.ndim)
    result = new(x, shape_without(x.shape, reduced, keepdims), dtype)
    if start is None and any(x.shape[axis] == 0 for axis in reduced):
        raise ArgumentError(f"this reduction has no result for an empty axis, and the array has the shape {x.shape}")
    if not x.size:
        return result if start is None else store(result, start)
    lines = axes.lines(as_type(x, dtype), reduced)
    with Call("reduce", x) as job:
        job.launch(fold_in_order, lines, result.reshape(lines.shape[:2]), start, combine, grid=lines.shape[:2])
    return result


@composite()
def accumulate(x: Any, combine: Any, dtype: DType, axis: Any, out: Any = None) -> Any:
    axis, result = axes.read_axis(axis, x.ndim), new(x, x.shape, dtype)
    if x.size:
        lines, totals = (axes.lines(each, [axis], split=axis) for each in (as_type(x, dtype), result))
        with Call("accumulate", x) as job:
            job.launch(fold_in_order, lines, totals, None, combine, grid=lines.shape[:2])
    return result
