"""The strided copy."""

from __future__ import annotations

import math
from typing import Any

from manycore import lang
from manycore.ops import checks, views
from manycore.ops.elements import unchecked
from manycore.ops.elementwise import mapping
from manycore.ops.jobs import Buffer, Job
from manycore.ops.registry import traceable
from manycore.ops.tuning import pieces
from manycore.runtime import internal as runtime
from manycore.runtime.internal import layout


@unchecked
def transpose(out: Any, source: Any) -> None:
    i, j = lang.global_id(1), lang.global_id(2)
    views.own_row(out, 2)[i, j] = views.own_row(source, 2)[j, i]


@unchecked
def transpose_by_tiles(out: Any, source: Any) -> None:
    """Both the reads and the writes of neighbouring items are adjacent. A group's rows share out a square tile."""
    out, source = views.own_row(out, 2), views.own_row(source, 2)
    side, step, me = lang.group_size(2), lang.group_size(1), lang.local_id(2)
    top, left = lang.group_id(1) * side, lang.group_id(2) * side
    tile = lang.shared((side, side + 1), out.dtype)  # the spare column spreads a column over the banks
    for row in range(lang.local_id(1), side, step):
        if left + row < source.shape[0] and top + me < source.shape[1]:
            tile[row, me] = source[left + row, top + me]
    lang.barrier()
    for row in range(lang.local_id(1), side, step):
        if top + row < out.shape[0] and left + me < out.shape[1]:
            out[top + row, left + me] = tile[me, row]


def _copy(job: Job, result: Buffer, source: Buffer) -> None:
    to, origin = mapping.coalesced(runtime.place_of(result), runtime.place_of(source))
    *others, last = range(len(to.shape))
    near = next((axis for axis in others if origin.strides[axis] == source.itemsize), None)
    side = job.tuning.lanes
    is_narrow = near is None or min(to.shape[near], to.shape[last]) < side // 2
    if near is None or is_narrow or origin.strides[last] in (0, source.itemsize) or source.dtype.kind == "c":
        mapping.copy(job, result, source)
        return
    others.remove(near)
    result = runtime.viewed(result, layout.transposed(to, (*others, near, last)))
    source = runtime.viewed(source, layout.transposed(origin, (*others, last, near)))
    planes, (height, width) = math.prod(result.shape[:-2]), result.shape[-2:]
    if job.tuning.walks:
        job.launch(transpose, result, source, grid=(planes, height, width))
    else:
        step = max(1, job.tuning.group // side)
        grid = (planes, pieces(height, side) * step, pieces(width, side) * side)
        job.launch(transpose_by_tiles, result, source, grid=grid, group=(1, step, side))


@traceable
def rearrange(x: Any, *, out: Any = None) -> Any:
    """The elements of `x` in C order, or in the strides of `out`, to whose shape they are broadcast."""
    with Job("rearrange", x, out=out) as job:
        (x,) = job.given
        shape = job.out.shape if job.out is not None and checks.broadcasts_to(x.shape, job.out.shape) else x.shape
        result = views.target(job, shape, x.dtype, in_place=1)
        if result.size:
            _copy(job, result, job.reach(x))
        return job.finish(result)
