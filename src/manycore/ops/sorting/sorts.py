"""`sort` and `argsort`: the choice of a stable sort, and the passes of the merge sorts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.ops import axes
from manycore.ops.jobs import Buffer, Job
from manycore.ops.registry import traceable
from manycore.ops.sorting import merging, radix
from manycore.ops.sorting.merging import Rows
from manycore.ops.tuning import pieces
from manycore.runtime import internal as runtime

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")
_RANKED = 32  # the length of the runs that are sorted by counting
_STRETCH = 120  # the most that an item merges on its own; no power of two, or neighbours would share cache sets


@traceable
def sort(
    a: Any, axis: Any = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None, out: Any = None
) -> Any:
    """`np.sort`, always stable. NaN comes last."""
    with Job("sort", a, out=out) as job:
        _check_options(job, kind, order, stable)
        if axis is not None:
            axes.read_axis(axis, job.given[0].ndim)
        array, axis = axes.along(job.reach(job.given[0]), axis)
        return _sort(job, array, axis, job.result(array.shape, array.dtype), wants_places=False)


@traceable
def argsort(
    a: Any, axis: Any = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None, out: Any = None
) -> Any:
    """`np.argsort`, always stable. NaN comes last."""
    with Job("argsort", a, out=out) as job:
        _check_options(job, kind, order, stable)
        array, axis = axes.along(job.reach(job.given[0]), axis)
        return _sort(job, array, axis, job.indices(array.shape, array.shape[axis]), wants_places=True)


def _check_options(job: Job, kind: Any, order: Any, stable: Any) -> None:
    if not isinstance(kind, str | None) or kind not in _KINDS:
        raise ArgumentError(f"`kind` of {job.name} must be one of {_KINDS}, not {kind!r}")
    if kind is not None and stable is not None:
        raise ArgumentError(f"{job.name} takes `kind` or `stable`, not both")
    if order is not None:
        raise ArgumentError(f"{job.name} takes no `order`, since its arrays have no fields")


def _sort(job: Job, array: Buffer, axis: int, result: Buffer, wants_places: bool) -> Any:
    if not array.size:
        return job.finish(result)
    keys = axes.lines(array, [axis], split=0)[0]
    target = result.transpose((*(other for other in range(array.ndim) if other != axis), axis))
    is_direct = array.size == keys.shape[1] or axis == array.ndim - 1
    dense = result.reshape(keys.shape) if is_direct else job.scratch(keys.shape, result.dtype)
    final = Rows(job.scratch(keys.shape, keys.dtype), dense) if wants_places else Rows(dense, None)
    if job.tuning.walks and keys.dtype.kind != "c" and keys.shape[1] >= max(radix.DIGITS, 64 * keys.itemsize):
        radix.sort(job, keys, _outputs(job, final, keys.itemsize - 1))
    elif job.tuning.walks or keys.shape[1] <= _RANKED:
        _sort_by_items(job, keys, final)
    else:
        _sort_by_groups(job, keys, final)
    if not is_direct:
        job.copy(target, dense.reshape(target.shape))
    return job.finish(result)


def _outputs(job: Job, final: Rows, later: int) -> Iterator[Rows]:
    """Where the first pass and each of the `later` ones write: two buffers in turn, so that the last is `final`."""
    spare = final
    if later:
        spare = Rows(*(None if each is None else job.scratch(each.shape, each.dtype) for each in final))
    return (spare if left % 2 else final for left in range(later, -1, -1))


def _flat(rows: Rows) -> Rows:
    return Rows(*(None if each is None else each.reshape(-1) for each in rows))


def _sort_by_items(job: Job, keys: Buffer, final: Rows) -> None:
    count, length = keys.shape
    runs = pieces(length, _RANKED)
    outputs = _outputs(job, final, (runs - 1).bit_length())
    rows, width = next(outputs), _RANKED
    job.launch(merging.rank_runs, keys, rows, _RANKED, grid=(count, runs, min(length, _RANKED)))
    index = np.int32 if keys.size < 2**29 else np.int64
    for out in outputs:
        longest = min(2 * width, length)
        per_pair = pieces(longest, _STRETCH)
        per_row = pieces(length, 2 * width) * per_pair
        numbers = length, width, pieces(longest, per_pair), per_pair, per_row
        job.launch(
            merging.merge_runs,
            _flat(rows),
            _flat(out),
            *(runtime.compute(index, each) for each in numbers),
            grid=count * per_row,
        )
        rows, width = out, 2 * width


def tile_group(job: Job, keys: Buffer) -> int:
    """The size of the groups that sort tiles of these rows."""
    (count, length), run = keys.shape, job.tuning.tile_run
    size = job.tuning.group_for_tiles(count, pieces(length, run))
    while 2 * size * run * (keys.itemsize + 2) > job.tuning.shared_bytes:
        size //= 2
    return size


def _sort_by_groups(job: Job, keys: Buffer, final: Rows) -> None:
    (count, length), run, size = keys.shape, job.tuning.tile_run, tile_group(job, keys)
    tiles = pieces(length, size * run)
    outputs = _outputs(job, final, (tiles - 1).bit_length())
    rows, grid, group = next(outputs), (count, tiles * size), (1, size)
    job.launch(merging.sort_tiles, keys, rows, run, grid=grid, group=group)
    splits = job.scratch((count, tiles), np.int64)
    for level, out in enumerate(outputs):
        job.launch(merging.split_tiles, rows.keys, splits, 2**level, size * run, grid=splits.shape)
        job.launch(merging.merge_tiles, rows, out, splits, 2**level, run, grid=grid, group=group)
        rows = out
