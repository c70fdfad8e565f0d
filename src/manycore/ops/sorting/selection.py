"""`top_k`, by a tournament.

A line is dealt out into blocks, and one pass finds the best entry of each. The best k of the line lie in the k blocks
with the best such entries, so two much shorter selections remain: among the blocks, and among the winners' entries.
"""

from __future__ import annotations

from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.lang.intrinsics import never_negative
from manycore.ops import axes, checks
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.registry import traceable
from manycore.ops.sorting import radix, sorts

_MOST_COUNTED = 512  # entries; for more, a sort costs less
_COUNTED = 64  # entries, up to which a line is never dealt out
_LARGEST_BLOCK = 64
_SMALL_GROUP = 64  # items, which a launch picks for a small grid


class Entries(NamedTuple):
    """Lines of competitors. The least key wins, and then the least place. A None stands for the positions."""

    keys: Any
    places: Any = None
    labels: Any = None  # what a selection gives for the entries that it picks
    order: Any = None  # if the keys are still the bits of elements: their `landmarks`, and the bits to flip in a rank

    def at(self, line: Any, j: Any, index: Any) -> Any:
        """The key and the place of an entry."""
        key = self.keys[line, j]
        if self.order is not None:
            sign, infinity, flipped = self.order
            key = radix.rank_of(key, sign, infinity) ^ flipped
        return key, index.type(j) if self.places is None else self.places[line, j]

    def label(self, line: Any, j: Any) -> Any:
        return j if self.labels is None else self.labels[line, j]


def _beats(one: Any, other: Any) -> Any:
    return (one[0] < other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))


@unchecked
def select_by_counting(entries: Entries, chosen: Any) -> None:
    line, j = lang.global_id(0), lang.global_id(1)
    own, ahead = entries.at(line, j, chosen.dtype), np.int32(0)
    for other in range(entries.keys.shape[1]):
        ahead += np.int32(_beats(entries.at(line, other, chosen.dtype), own))
    if ahead < chosen.shape[1]:
        chosen[line, never_negative(ahead)] = entries.label(line, j)


@unchecked
def find_best_of_blocks(entries: Entries, bests: Entries, size: int) -> None:
    line, block, blocks = lang.global_id(0), lang.global_id(1), lang.grid_size(1)
    best = entries.at(line, block, bests.places.dtype)
    for turn in range(1, size):
        entry = entries.at(line, turn * blocks + block, bests.places.dtype)
        best = entry if _beats(entry, best) else best
    bests.keys[line, block], bests.places[line, block] = best


@unchecked
def gather_blocks(entries: Entries, winners: Any, finalists: Entries, size: lang.Const[int]) -> None:
    """The entries that were left over from the blocks come last."""
    line, j, blocks = lang.global_id(0), lang.global_id(1), entries.keys.shape[1] // size
    if j < winners.shape[1] * size:
        source = j % size * blocks + int(never_negative(winners[line, j // size]))
    else:
        source = j + (blocks - winners.shape[1]) * size
    finalists.keys[line, j], finalists.places[line, j] = entries.at(line, source, winners.dtype)
    finalists.labels[line, j] = entries.label(line, source)


@unchecked
def write_keys(entries: Entries, order: Any, keys: Any) -> None:
    line, j = lang.global_id(0), lang.global_id(1)
    keys[line, j] = entries.at(line, j if order is None else never_negative(order[line, j]), np.dtype(np.int32))[0]


@unchecked
def write_labels(entries: Entries, order: Any, ranking: Any, chosen: Any) -> None:
    line, rank = lang.global_id(0), lang.global_id(1)
    j = never_negative(ranking[line, rank])
    chosen[line, rank] = entries.label(line, j if order is None else never_negative(order[line, j]))


@unchecked
def take_chosen(lines: Any, chosen: Any, values: Any, indices: Any) -> None:
    outer, rank, inner = lang.global_id(0), lang.global_id(1), lang.global_id(2)
    line = outer * values.shape[2] + inner
    j = chosen[line, rank]
    values[outer, rank, inner], indices[outer, rank, inner] = lines[line, never_negative(j)], j


def _select_by_sorting(job: Job, entries: Entries, k: int, index: Any) -> Buffer:
    """The sort is stable, so the entries are first put in the order of their places."""
    argsort, shape = unwrap(sorts.argsort), entries.keys.shape
    order = None if entries.places is None else argsort(entries.places)
    keys, chosen = job.scratch(shape, entries.keys.dtype), job.scratch((shape[0], k), index)
    job.launch(write_keys, entries, order, keys, grid=shape)
    job.launch(write_labels, entries, order, argsort(keys), chosen, grid=chosen.shape)
    return chosen


def _select(job: Job, entries: Entries, k: int, index: Any) -> Buffer:
    """The labels of the best `k` entries of each line, the best first."""
    (count, length), word = entries.keys.shape, entries.keys.dtype
    if _MOST_COUNTED < length < 12 * k:
        return _select_by_sorting(job, entries, k, index)
    if length <= _COUNTED or length < 4 * k:
        chosen = job.scratch((count, k), index)
        job.launch(select_by_counting, entries, chosen, grid=(count, length))
        return chosen
    size, most = 2, job.tuning.span_for(count, length // _SMALL_GROUP, _LARGEST_BLOCK // 4, _LARGEST_BLOCK)
    while 2 * size <= most and 2 * size * size * k < length:  # the two selections should be about as long
        size *= 2
    bests = Entries(*(job.scratch((count, length // size), dtype) for dtype in (word, index)))
    job.launch(find_best_of_blocks, entries, bests, size, grid=bests.keys.shape)
    winners = _select(job, bests, k, index)
    finalists = Entries(*(job.scratch((count, k * size + length % size), dtype) for dtype in (word, index, index)))
    job.launch(gather_blocks, entries, winners, finalists, size, grid=finalists.keys.shape)
    return _select(job, finalists, k, index)


def _choose(job: Job, lines: Buffer, k: int, largest: bool) -> Buffer:
    sign, infinity = radix.landmarks(lines.dtype)
    entries = Entries(
        lines.view(sign.dtype), order=(sign, infinity, sign.dtype.type(np.iinfo(sign.dtype).max * largest))
    )
    return _select(job, entries, k, np.int32 if lines.shape[1] < 2**31 else np.int64)


@traceable
def top_k(x: Any, k: int, axis: int = -1, *, largest: bool = True, out: Any = None) -> Any:
    """The `k` greatest elements along an axis and their int64 indices, the greatest first.

    Among equals the lower index comes first, and NaN is greater than any number. Without `largest` it takes the least
    elements, the least first. `out` is a pair of arrays.
    """
    out = checks.pair_of_outs("top_k", out)
    with Job("top_k", x, *(each for each in out if each is not None)) as job:
        x, k = job.given[0], checks.count(job.name, "k", k, least=0)
        axis = axes.read_axis(axis, x.ndim)
        if x.dtype.kind == "c" or k > x.shape[axis]:
            raise checks.refusal(job, f"real numbers, at least {k} of them along axis {axis}", x=x)
        shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
        for_values, for_indices = (job.with_out(each) for each in out)
        checks.need_room(for_values, shape, x.dtype)
        values, indices = for_values.result(shape, x.dtype), for_indices.indices(shape, x.shape[axis])
        if values.size:
            lines = axes.lines(job.reach(x), [axis], split=0)[0]
            grid = axes.around(shape, axis)
            chosen = _choose(job, lines, k, bool(largest))
            job.launch(take_chosen, lines, chosen, values.reshape(grid), indices.reshape(grid), grid=grid)
        return for_values.finish(values), for_indices.finish(indices)
