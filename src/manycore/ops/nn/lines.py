"""Runs an operator that measures each line of an array, and then rewrites the line by what it measured.

A team takes a line. That is a group, or one item if the lines are short or lie side by side in memory. Lines that are
too few to fill the device are cut into pieces, which are measured apart.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from manycore import lang
from manycore.ops import views
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.tuning import Tuning, pieces
from manycore.runtime import internal as runtime
from manycore.runtime.internal import layout

_STRETCH = 256  # an item adds up more terms than this in stages, or the last ones would be lost in rounding
_SHORT = 16  # elements, up to which a line is one item's


class Rule(NamedTuple):
    """The steps of an operator, which run in kernels. `arrays` are the lines of the result and of the operands."""

    measure: Any  # (team, arrays, zero) -> a tuple of floats, of the type of `zero`
    merge: Any  # (team, an array with such a row for each piece) -> the tuple of the whole line
    rewrite: Any  # (team, arrays, the piece's tuple, the line's tuple, setting)
    figures: int  # in a tuple


class Team(NamedTuple):
    """The items that share a line, in a kernel."""

    is_group: bool
    lies_across: bool = False  # the arrays have the lines' axis last but one

    def piece(self) -> Any:
        return lang.group_id(1) if self.is_group else lang.global_id(1)

    def line(self, array: Any) -> Any:
        if self.is_group:
            return views.own_row(array)
        plane = views.own_row(array, 2)
        return plane[:, lang.global_id(2)] if self.lies_across else plane[lang.global_id(2)]

    def number(self) -> Any:
        return lang.global_id(0) if self.is_group else lang.global_id(0) * lang.grid_size(2) + lang.global_id(2)

    def sweep(self, length: Any, step: Any, state: Any, *args: Any) -> Any:
        """Like `views.sweep`."""
        if self.is_group:
            return views.sweep(length, step, state, *args)
        for j in range(length):
            state = step(state, j, *args)
        return state

    def greatest(self, value: Any) -> Any:
        return lang.group_max(value) if self.is_group else value

    def add_up(self, length: Any, step: Any, zeros: Any, *args: Any) -> Any:
        """Like `sweep`, for a tuple of sums over the whole team."""
        totals, stretch = zeros, _STRETCH * (lang.group_size(1) if self.is_group else 1)
        for start in range(0, length, stretch):
            parts = self.sweep(min(length - start, stretch), _shifted, zeros, start, step, *args)
            totals = tuple(total + part for total, part in zip(totals, parts, strict=True))
        return tuple(lang.group_sum(total) for total in totals) if self.is_group else totals

    def write(self, row: Any, figures: Any) -> None:
        if not self.is_group or lang.local_id(1) == 0:
            for place, figure in enumerate(figures):
                row[place] = figure


GROUP = Team(is_group=True)


def _shifted(totals: Any, j: Any, start: Any, step: Any, *args: Any) -> Any:
    return step(totals, start + j, *args)


@unchecked
def rewrite_lines(arrays: Any, setting: Any, rule: lang.Const[Any], team: lang.Const[Any]) -> None:
    own = tuple(None if each is None else team.line(each) for each in arrays)
    figures = rule.measure(team, own, setting.dtype.type(0))
    rule.rewrite(team, own, figures, figures, setting)


def _own_pieces(arrays: Any, span: Any, team: Any) -> Any:
    start = team.piece() * span
    return tuple(None if each is None else team.line(each)[start : start + span] for each in arrays)


@unchecked
def measure_pieces(arrays: Any, parts: Any, span: int, rule: lang.Const[Any], team: lang.Const[Any]) -> None:
    figures = rule.measure(team, _own_pieces(arrays, span, team), parts.dtype.type(0))
    team.write(parts[team.number(), team.piece()], figures)


@unchecked
def merge_pieces(parts: Any, wholes: Any, rule: lang.Const[Any]) -> None:
    GROUP.write(wholes[GROUP.number()], rule.merge(GROUP, parts[GROUP.number()]))


@unchecked
def rewrite_pieces(
    arrays: Any, parts: Any, wholes: Any, span: int, setting: Any, rule: lang.Const[Any], team: lang.Const[Any]
) -> None:
    own = tuple(parts[team.number(), team.piece(), place] for place in range(rule.figures))
    whole = tuple(wholes[team.number(), place] for place in range(rule.figures))
    rule.rewrite(team, _own_pieces(arrays, span, team), own, whole, setting)


def _permuted(arrays: list[Buffer], order: tuple[int, ...]) -> list[Buffer]:
    return [
        each if each is None else runtime.viewed(each, layout.transposed(runtime.place_of(each), order))
        for each in arrays
    ]


def _span(tuning: Tuning, size: int) -> int:
    return size * tuning.iterations * (4 if tuning.walks else 1)


def are_cut(tuning: Tuning, count: int, length: int, size: int) -> bool:
    """Whether so many lines, each for a team of `size`, repay two more launches."""
    return length > 4 * _span(tuning, size) and count * size < tuning.items


def run(job: Job, rule: Rule, arrays: list[Buffer], axis: int, setting: Any) -> None:
    """The arrays have one shape, or are None. `setting` is a number of the type to compute in."""
    tuning, length = job.tuning, arrays[0].shape[axis]
    arrays = _permuted(arrays, (*(other for other in range(arrays[0].ndim) if other != axis), axis))
    arrays = views.rows(arrays[0].shape[:-1], *arrays)
    *stack, _ = arrays[0].shape
    count, strides = math.prod(stack), arrays[1].strides
    lies_across = bool(stack) and stack[-1] >= tuning.lanes // 2 and 0 < abs(strides[-2]) < abs(strides[-1])
    team = Team(not (lies_across or (bool(stack) and length <= _SHORT)), lies_across)
    if lies_across:
        arrays = _permuted(arrays, (*range(len(stack) - 1), len(stack), len(stack) - 1))
    size = tuning.group_for(length // 4) if team.is_group else 1
    span = _span(tuning, size)
    if team.is_group:
        span = tuning.span_for(count, length, 2 * size, span)
    cuts = pieces(length, span) if are_cut(tuning, count, length, size) else 1
    if team.is_group:
        place: dict[str, Any] = {"grid": (count, cuts * size), "group": (1, size)}
    else:
        place = {"grid": (math.prod(stack[:-1]), cuts, stack[-1])}
    if cuts == 1:
        job.launch(rewrite_lines, tuple(arrays), setting, rule, team, **place)
        return
    parts, wholes = (job.scratch((count, *each, rule.figures), setting.dtype) for each in ((cuts,), ()))
    job.launch(measure_pieces, tuple(arrays), parts, span, rule, team, **place)
    views.launch_on_rows(job, merge_pieces, (count, cuts), parts, wholes, rule)
    job.launch(rewrite_pieces, tuple(arrays), parts, wholes, span, setting, rule, team, **place)
