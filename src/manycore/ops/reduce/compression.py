"""`compress`: count what each piece of the condition keeps, scan the counts, then move what is kept."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import lang
from manycore.errors import ArgumentError, BadIndexError
from manycore.ops import axes
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import folding, scans
from manycore.ops.reduce.folding import Reduction
from manycore.ops.registry import portable
from manycore.ops.tuning import pieces


@portable
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    """`np.compress`. It waits for the device, since the condition decides the result's shape."""
    with Job("compress", a, condition, out=out) as job:
        array, axis = axes.along(job.reach(job.given[0]), axis)
        if job.given[1].ndim != 1:
            raise ArgumentError(f"the condition of {job.name} must have one axis, not the shape {job.given[1].shape}")
        flags, length = job.converted(job.reach(job.given[1]), np.dtype(np.bool_)), array.shape[axis]
        if total(count_flags(job, flags[length:])):
            raise BadIndexError(f"the condition of {job.name} keeps an element past the end of an axis of {length}")
        kept = total(ends := count_flags(job, flags := flags[:length]))
        result = job.result((*array.shape[:axis], kept, *array.shape[axis + 1 :]), array.dtype)
        if result.size and array.size == length:
            keep_flagged(job, flags, ends, array.reshape(-1), result.reshape(-1))
        elif result.size:
            places = job.scratch(kept, np.int64)
            keep_flagged(job, flags, ends, None, places)
            _take(job, array, axis, places, result)
        return job.finish(result)


def _span(job: Job) -> int:
    return job.tuning.group * job.tuning.iterations


def count_flags(job: Job, flags: Buffer) -> Buffer | None:
    """How many flags are set, up to the end of each piece. None if there are no pieces."""
    if not flags.size:
        return None
    shape = (1, 1, pieces(flags.size, _span(job)))
    counts, ends = job.scratch(shape, np.int32), job.scratch(shape, np.int64)
    fold = Reduction(folding.add, np.int32(0), np.int32(0))
    folding.launch_groups(job, flags.reshape(1, 1, -1), counts, fold, job.tuning.group, _span(job))
    scans.scan(job, counts, ends)
    return ends.reshape(-1)


def total(ends: Buffer | None) -> int:
    """Waits for the count."""
    return 0 if ends is None else int(ends[-1])


def keep_flagged(job: Job, flags: Buffer, ends: Buffer, values: Buffer | None, out: Buffer) -> None:
    """Sets `out` to the flagged values, or to the flags' places if there are no values."""
    kernel, size = (keep_in_turn, 1) if job.tuning.walks else (keep_by_groups, job.tuning.group)
    job.launch(kernel, flags, values, ends, out, _span(job), grid=ends.size * size, group=size)


@unchecked
def keep_in_turn(flags: Any, values: Any, ends: Any, out: Any, span: lang.Const[int]) -> None:
    """Every place is noted, and then overwritten unless it is flagged, so no branch depends on the flags."""
    piece = lang.group_id(0)
    first, filled = piece * span, ends[piece - 1] if piece else np.int64(0)
    places, count = lang.shared(span, np.uint16), np.uint32(0)
    for k, flag in enumerate(flags[first : first + span]):
        places[count] = k
        count += np.uint32(flag)
    share, rest = out[filled:], None if values is None else values[first:]
    for k in range(count):
        share[k] = first + int(places[k]) if rest is None else rest[places[k]]


@unchecked
def keep_by_groups(flags: Any, values: Any, ends: Any, out: Any, span: int) -> None:
    piece, size = lang.group_id(0), lang.group_size(0)
    filled = ends[piece - 1] if piece else np.int64(0)
    for first in range(piece * span, min((piece + 1) * span, len(flags)), size):
        i = first + lang.local_id(0)
        kept = np.int32(i < len(flags) and flags[i])
        rank = lang.group_scan(kept)
        if kept:
            out[filled + rank - 1] = i if values is None else values[i]
        filled += lang.group_sum(kept)


@unchecked
def take(values: Any, places: Any, out: Any) -> None:
    outer = lang.global_id(0)
    if out.ndim == 2:
        out[outer, lang.global_id(1)] = values[outer, places[lang.global_id(1)]]
    else:
        out[outer, lang.global_id(1), lang.global_id(2)] = values[outer, places[lang.global_id(1)], lang.global_id(2)]


def _take(job: Job, array: Buffer, axis: int, places: Buffer, result: Buffer) -> None:
    outer, inner = math.prod(array.shape[:axis]), math.prod(array.shape[axis + 1 :])
    shape = (outer, -1, inner) if inner > 1 else (outer, -1)
    out = result.reshape(shape)
    job.launch(take, array.reshape(shape), places, out, grid=out.shape)
