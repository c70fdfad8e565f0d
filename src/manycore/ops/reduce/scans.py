"""`cumsum`: total each piece of a line, scan those totals, then scan each piece from the total before it."""

from __future__ import annotations

from typing import Any

from manycore import lang
from manycore.ops import arithmetic, axes
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import folding, walks
from manycore.ops.reduce.folding import Reduction
from manycore.ops.registry import traceable
from manycore.ops.tuning import pieces


@traceable
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`np.cumsum`. Floats are added in a tree, in an order that the device, the shape and the strides decide."""
    with Job("cumsum", a, out=out) as job:
        array, axis = axes.along(job.reach(job.given[0]), axis)
        dtype = arithmetic.sum_type(job, array.dtype, dtype)
        result = job.result(array.shape, dtype)
        if array.size:
            lines = axes.lines(arithmetic.readable_as(job, array, dtype), [axis], split=axis)
            scan(job, lines, axes.lines(result, [axis], split=axis))
        return job.finish(result)


@unchecked
def scan_runs(values: Any, out: Any, offsets: Any, zero: Any, across: lang.Const[bool]) -> None:
    run, sums = walks.own_run(values, across), walks.own_run(out, across)
    offset = zero if offsets is None else offsets[lang.global_id(0), lang.global_id(1), lang.global_id(2)]
    total = zero
    for k in range(len(run)):
        total += zero.dtype.type(run[k])
        sums[k] = offset + total


@unchecked
def scan_tiles(values: Any, out: Any, offsets: Any, zero: Any, run: lang.Const[int]) -> None:
    """A group moves its tile through shared memory, so that neighbours touch neighbouring elements of the arrays."""
    outer, inner, me, size = lang.global_id(0), lang.global_id(1), lang.local_id(2), lang.group_size(2)
    first, length = lang.group_id(2) * size * run, values.shape[2]
    tile, ends = lang.shared(size * run, zero.dtype), lang.shared(size, zero.dtype)
    for k in range(run):
        place = k * size + me
        tile[place] = zero.dtype.type(values[outer, inner, first + place]) if first + place < length else zero
    lang.barrier()
    total = zero
    for k in range(run):
        total += tile[me * run + k]
        tile[me * run + k] = total
    ends[me] = lang.group_scan(total)
    lang.barrier()
    offset = zero if offsets is None else offsets[outer, inner, lang.group_id(2)]
    for k in range(run):
        place = k * size + me
        before = ends[place // run - 1] if place >= run else zero
        if first + place < length:
            out[outer, inner, first + place] = offset + (before + tile[place])


def scan(job: Job, lines: Buffer, out: Buffer) -> None:
    """Sets `out` to the running sums of each line. No axis is empty."""
    tuning, (outer, inner, length) = job.tuning, lines.shape
    zero = arithmetic.zero(arithmetic.working_type(out.dtype))
    walking = tuning.walks or length <= tuning.tile_run * 2 or axes.lie_across(lines, tuning.lanes)
    run = tuning.tile_run
    items = pieces(length, run)
    # One large tile is better than two small ones, which would take three more launches.
    size = tuning.group if tuning.lanes < items <= tuning.group else tuning.group_for_tiles(outer * inner, items)
    while size * (run + 2) * zero.itemsize > tuning.shared_bytes:
        size //= 2
    span = tuning.run_for(length) if walking else size * run
    count, offsets = pieces(length, span), None
    if count > 1:
        before_last, fold = lines[..., : (count - 1) * span], Reduction(folding.add, zero, zero)
        totals = walks.per_run(job, lines, count - 1, zero.dtype)
        if walking:
            walks.launch(job, folding.fold_runs, span, (before_last, None), (totals, None), fold, 1)
        else:
            folding.launch_groups(job, before_last, totals, fold, size, span)
        offsets = walks.per_run(job, lines, count, zero.dtype)
        job.assign(offsets[..., 0], zero)
        scan(job, totals, offsets[..., 1:])
    if walking:
        walks.launch(job, scan_runs, span, (lines, out), (offsets,), zero)
    else:
        job.launch(scan_tiles, lines, out, offsets, zero, run, grid=(outer, inner, count * size), group=(1, 1, size))
