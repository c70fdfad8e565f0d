"""`sum`, `min`, `max`, `argmin` and `argmax`."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.ops import arithmetic, axes, elements
from manycore.ops.arithmetic import DType
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import folding
from manycore.ops.reduce.folding import Reduction
from manycore.ops.registry import traceable
from manycore.runtime import internal as runtime

Rule = Callable[..., Any]


@traceable
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`np.sum`. Floats are added in a tree, in an order that the device, the shape and the strides decide."""
    with Job("sum", a, optional=None if where is True else where, out=out) as job:
        dtype = arithmetic.sum_type(job, job.given[0].dtype, dtype)
        return reduce(job, fold_for(folding.add, dtype), axis, dtype, keepdims, 0 if initial is None else initial)


@traceable
def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """`np.min`. A NaN wins."""
    with Job("min", a, optional=None if where is True else where, out=out) as job:
        dtype = arithmetic.result_type(job, job.given[0].dtype)
        return reduce(job, fold_for(folding.least, dtype), axis, dtype, keepdims, initial)


@traceable
def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """`np.max`. A NaN wins."""
    with Job("max", a, optional=None if where is True else where, out=out) as job:
        dtype = arithmetic.result_type(job, job.given[0].dtype)
        return reduce(job, fold_for(folding.greatest, dtype), axis, dtype, keepdims, initial)


@traceable
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """`np.argmin`: the index of the first NaN, or else of the first least element."""
    with Job("argmin", a, out=out) as job:
        return _locate(job, folding.least, axis, keepdims)


@traceable
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """`np.argmax`: the index of the first NaN, or else of the first greatest element."""
    with Job("argmax", a, out=out) as job:
        return _locate(job, folding.greatest, axis, keepdims)


def fold_for(rule: Rule, dtype: DType, read: Any = None) -> Reduction:
    working = arithmetic.working_type(dtype)
    if rule is folding.add:
        neutral = arithmetic.zero(working)
    elif rule in (folding.least, folding.greatest):
        neutral = arithmetic.extremes(working)[rule is folding.least]
        neutral = np.uint8(neutral) if dtype.kind == "b" else neutral  # vectors of bools are masks, which are slower
    else:
        neutral = working.type(np.nan)
    return Reduction(rule, neutral, neutral, read)


def shape_without(shape: tuple[int, ...], reduced: list[int], keepdims: bool) -> tuple[int, ...]:
    return tuple(1 if axis in reduced else size for axis, size in enumerate(shape) if keepdims or axis not in reduced)


def _require_elements(job: Job, reduced: list[int], hint: str = "") -> None:
    shape = job.given[0].shape
    if any(shape[axis] == 0 for axis in reduced):
        raise ArgumentError(f"{job.name} has no result for an empty axis, and the array has the shape {shape}{hint}")


def _read_initial(name: str, initial: Any, dtype: DType, working: DType) -> Any:
    """Reads `initial` as a number of the type to compute in."""
    need = f"`initial` of {name} must be one number that {dtype} can hold"
    try:
        number = runtime.assigned(initial.item() if isinstance(initial, runtime.Array) else initial, dtype)
    except ArgumentError as error:
        raise type(error)(f"{need}: {error}") from None
    if number.ndim:
        raise ArgumentError(f"{need}, but has the shape {number.shape}")
    return working.type(number[()])


def _masked(job: Job, array: Buffer, mask: Any, neutral: Any) -> Buffer:
    """A copy with `neutral` wherever the mask is false."""
    full_mask, copy = job.scratch(array.shape, np.bool_), job.scratch(array.shape, neutral.dtype)
    job.assign(full_mask, mask)
    job.launch(elements.select, array.reshape(-1), full_mask.reshape(-1), neutral, copy.reshape(-1), grid=array.size)
    return copy


def reduce(job: Job, fold: Reduction, axis: Any, dtype: DType, keepdims: bool, initial: Any) -> Any:
    """Reduces the job's array in a tree, in any order. A fold that has a `read` takes no mask."""
    (array,), mask = job.given, job.optional
    reduced = axes.read_axes(axis, array.ndim)
    if mask is not None and (mask.dtype != np.bool_ or mask.ndim > array.ndim):
        raise ArgumentError(
            f"`where` must be bools that broadcast to the shape {array.shape}, not {mask.dtype} of shape {mask.shape}"
        )
    if initial is not None:
        fold = fold._replace(initial=runtime.compute(_read_initial, job.name, initial, dtype, fold.neutral.dtype))
    elif mask is not None:
        raise ArgumentError(f"{job.name} needs `initial` with `where`, which may leave it no element")
    else:
        _require_elements(job, reduced, ". Give it `initial`")
    result = job.result(shape_without(array.shape, reduced, keepdims), dtype)
    array = job.reach(array) if fold.read else arithmetic.readable_as(job, job.reach(array), dtype)
    if mask is not None:
        array = _masked(job, array, mask, fold.neutral)
    if not array.size:
        job.assign(result, fold.initial)
        return job.finish(result)
    array = array if dtype.kind == "c" else axes.forwards(array, reduced)
    # Axes that no view can join are reduced one after another, the longest first, so that nothing is copied.
    while len(runs := axes.runs(array, reduced)) > 1:
        run = builtins.max(runs, key=lambda run: math.prod(array.shape[axis] for axis in run))
        partial = job.scratch(shape_without(array.shape, run, keepdims=True), fold.neutral.dtype)
        folding.reduce(job, axes.lines(array, run), fold._replace(initial=fold.neutral), partial)
        array, fold = partial, fold._replace(read=None)
    folding.reduce(job, axes.lines(array, runs[0] if runs else []), fold, result)
    return job.finish(result)


def _locate(job: Job, rule: Rule, axis: Any, keepdims: bool) -> Any:
    (array,) = job.given
    if axis is not None:
        axes.read_axis(axis, array.ndim or 1)
    reduced = axes.read_axes(axis, array.ndim)
    _require_elements(job, reduced)
    result = job.indices(shape_without(array.shape, reduced, keepdims), math.prod(array.shape[n] for n in reduced))
    if array.size:
        lines = axes.lines(job.reach(array), reduced)
        folding.reduce(job, lines, fold_for(rule, array.dtype), result, wants_place=True)
    return job.finish(result)
