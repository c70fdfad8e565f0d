"""Reduces lines to single values, level by level: each level leaves one value for each piece of a line.

A rule takes the total so far and its place, then a later element and its place, and gives the new total and place.
Where places are wanted, each level counts them in the original elements from the start of its piece.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.ops import axes
from manycore.ops.elements import is_less, is_nan, unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import walks
from manycore.ops.tuning import pieces


def add(total: Any, where: Any, x: Any, place: Any) -> Any:
    return total + x, where


def greatest(best: Any, where: Any, x: Any, place: Any) -> Any:
    return (x, place) if (is_less(best, x) | is_nan(x)) & ~is_nan(best) else (best, where)


def least(best: Any, where: Any, x: Any, place: Any) -> Any:
    return (x, place) if (is_less(x, best) | is_nan(x)) & ~is_nan(best) else (best, where)


def greatest_number(best: Any, where: Any, x: Any, place: Any) -> Any:
    """Passes over NaN."""
    return (x, place) if (is_less(best, x) & ~is_nan(x)) | is_nan(best) else (best, where)


def least_number(best: Any, where: Any, x: Any, place: Any) -> Any:
    return (x, place) if (is_less(x, best) & ~is_nan(x)) | is_nan(best) else (best, where)


class Reduction(NamedTuple):
    rule: Callable[..., Any]
    neutral: Any  # a NumPy scalar that changes no total, of the type to compute in
    initial: Any  # of the same type; it comes before each piece
    read: Callable[..., Any] | None = None  # what counts in place of an element

    def take(self, total: Any, where: Any, line: Any, place: Any) -> Any:
        element = line[place] if self.read is None else self.read(line[place])
        return self.rule(total, where, self.neutral.dtype.type(element), np.int32(place))

    def finish(self, total: Any) -> Any:
        return self.rule(self.initial, 0, total, 0)[0]


@unchecked
def fold_runs(
    values: Any, places: Any, totals: Any, winners: Any, fold: Reduction, spacing: int, across: lang.Const[bool]
) -> None:
    item = lang.global_id(0), lang.global_id(1), lang.global_id(2)
    run = walks.own_run(values, across)
    total, where = fold.neutral, np.int32(0)
    for k in range(len(run)):
        total, where = fold.take(total, where, run, k)
    totals[item] = fold.finish(total)
    if winners is not None:
        winners[item] = where if places is None else int(where) * spacing + walks.own_run(places, across)[where]


@unchecked
def fold_by_groups(
    values: Any, places: Any, totals: Any, winners: Any, fold: Reduction, spacing: int, span: int
) -> None:
    outer, inner, me, size = lang.global_id(0), lang.global_id(1), lang.local_id(2), lang.group_size(2)
    first = lang.group_id(2) * span
    piece = values[outer, inner, first : first + span]
    total, where = fold.neutral, np.int32(me)
    iterations = len(piece) // size
    for k in range(iterations):
        total, where = fold.take(total, where, piece, k * size + me)
    if iterations * size + me < len(piece):
        total, where = fold.take(total, where, piece, iterations * size + me)
    # Complex NaNs differ in their other part, and NumPy gives the first.
    total, where = _fold_group(fold, total, where, winners is not None or total.dtype.kind == "c")
    if me == 0:
        totals[outer, inner, lang.group_id(2)] = fold.finish(total)
        if winners is not None:
            found = where if places is None else int(where) * spacing + places[outer, inner, first + int(where)]
            winners[outer, inner, lang.group_id(2)] = found


def _fold_group(fold: Reduction, total: Any, where: Any, wants_place: bool) -> Any:
    """The group's total and its place, by a tree."""
    me, half = lang.local_id(2), lang.group_size(2) // 2
    totals, wheres = lang.shared(lang.group_size(2), total.dtype), lang.shared(lang.group_size(2), np.int32)
    totals[me] = total
    if wants_place:
        wheres[me] = where
    lang.barrier()
    while half:
        if me < half:
            if wants_place:
                mine, other = (totals[me], wheres[me]), (totals[me + half], wheres[me + half])
                earlier, later = (mine, other) if mine[1] < other[1] else (other, mine)
                totals[me], wheres[me] = fold.rule(*earlier, *later)
            else:
                totals[me] = fold.rule(totals[me], 0, totals[me + half], 0)[0]
        lang.barrier()
        half //= 2
    return totals[0], wheres[0] if wants_place else where


def launch_groups(job: Job, lines: Buffer, totals: Buffer, fold: Reduction, size: int, span: int) -> None:
    """One level, in which a group of `size` items totals each `span` elements."""
    grid = (*totals.shape[:2], totals.shape[2] * size)
    job.launch(fold_by_groups, lines, None, totals, None, fold, 1, span, grid=grid, group=(1, 1, size))


def reduce(job: Job, lines: Buffer, fold: Reduction, out: Buffer, wants_place: bool = False) -> None:
    """Sets the C-ordered `out` to the total of each line, or to its place. No axis of `lines` is empty."""
    tuning, places, spacing = job.tuning, None, 1
    outer, inner, _ = lines.shape
    out = out.reshape(outer, inner, 1)
    while True:
        length = lines.shape[2]
        walking = tuning.run_for(length) == length or axes.lie_across(lines, tuning.lanes)
        size = tuning.group if tuning.walks else tuning.group_for(length // 4)
        span = tuning.run_for(length) if walking else tuning.piece_for(outer * inner, length, size)
        count = pieces(length, span)
        is_last = count == 1
        totals = out if is_last and not wants_place else walks.per_run(job, lines, count, fold.neutral.dtype)
        winners = None if not wants_place else out if is_last else walks.per_run(job, lines, count, np.int64)
        level = fold if is_last else fold._replace(initial=fold.neutral)
        if walking:
            walks.launch(job, fold_runs, span, (lines, places), (totals, winners), level, spacing)
        else:
            arrays = lines, places, totals, winners
            grid = (outer, inner, count * size)
            job.launch(fold_by_groups, *arrays, level, spacing, span, grid=grid, group=(1, 1, size))
        if is_last:
            return
        lines, places, spacing, fold = totals, winners, spacing * span, fold._replace(read=None)
