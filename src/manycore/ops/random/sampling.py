"""Draws a token from logits: a group finds the token's rank by bisecting on the logits' values.

Each step tallies the whole row. Where the rows are too few for a GPU, many groups first sort a tile each, and a step
then only searches the tiles.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.lang.intrinsics import never_negative
from manycore.ops import axes, checks, views
from manycore.ops.arithmetic import working_type
from manycore.ops.elements import sorts_before, unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.random import fills
from manycore.ops.random.generators import default_generator
from manycore.ops.reduce import folding
from manycore.ops.reduce.reductions import fold_for
from manycore.ops.registry import traceable
from manycore.ops.sorting import merging, sorts
from manycore.ops.sorting.merging import Rows
from manycore.ops.tuning import pieces
from manycore.ops.views import own_row, sweep
from manycore.runtime import internal as runtime


class Cutoff(NamedTuple):
    """A value that some logit has, with the number and the total weight of the logits above it."""

    value: Any
    count: Any
    weight: Any


def _raise_top(top: Any, j: Any, row: Any) -> Any:
    return np.maximum(top, top.dtype.type(row[j]))


def _note_first(first: Any, j: Any, row: Any, top: Any) -> Any:
    x = top.dtype.type(row[j])
    return min(first, np.int32(j)) if (x == top) | np.isnan(x) else first


def _first_place_of(row: Any, top: Any) -> Any:
    return lang.group_min(sweep(len(row), _note_first, np.int32(len(row)), row, top))


def _weight_of(x: Any, top: Any, temperature: Any) -> Any:
    return np.exp((top.dtype.type(x) - top) / temperature)


def _add_weight(total: Any, j: Any, row: Any, top: Any, temperature: Any) -> Any:
    return total + _weight_of(row[j], top, temperature)


def _list_if_above(count: Any, j: Any, row: Any, values: Any, floor: Any) -> Any:
    x = floor.dtype.type(row[j])
    if x >= floor:
        values[never_negative(count * lang.group_size(1) + lang.local_id(1))] = x
        count += 1
    return count


def _list_always(count: Any, j: Any, row: Any, values: Any) -> Any:
    values[j] = values.dtype.type(row[j])
    return count + 1


def _shortlist(row: Any, values: Any, own_top: Any, top_k: Any) -> Any:
    """Lists logits that include the first `top_k`, in `values`, and gives the list's length. Gaps hold -inf."""
    me, size = lang.local_id(1), lang.group_size(1)
    if top_k <= size:  # each item has a logit that reaches the least of the items' tops
        count = sweep(len(row), _list_if_above, np.int32(0), row, values, lang.group_min(own_top))
    else:
        count = sweep(len(row), _list_always, np.int32(0), row, values)
    iterations = int(lang.group_max(count))
    for k in range(count, iterations):
        values[k * size + me] = -math.inf
    return iterations * size


def _weigh(sums: Any, j: Any, values: Any, weights: Any, top: Any, temperature: Any) -> Any:
    """Sums the weights, and finds the least logit that has any: a search that rounding leaves short ends there."""
    x = values[j]
    weight = weights[j] = _weight_of(x, top, temperature)
    return sums[0] + weight, min(sums[1], x) if weight > 0 else sums[1]


def _tally_values(tally: Any, j: Any, values: Any, weights: Any, middle: Any) -> Any:
    count, weight, next_above, next_below = tally
    x, own = values[j], weights[j]
    if x >= middle:
        return count + 1, weight + own, min(next_above, x), next_below
    return count, weight, next_above, max(next_below, x)


class Shortlist(NamedTuple):
    """Logits in any order, and their weights."""

    values: Any
    weights: Any

    def tally(self, empty: Any, middle: Any) -> Any:
        """For the item's share: the count and the weight from `middle` up, and the nearest logit on each side."""
        return sweep(len(self.values), _tally_values, empty, self.values, self.weights, middle)


def _search(ranked: Any, low: Any, high: Any, goal: Any, by_weight: bool) -> Cutoff:
    """The highest level from `low` to `high` at which the count or the weight, its own included, reaches `goal`."""
    working = high.dtype.type
    found = Cutoff(high, np.int32(0), working(0))
    while low < found.value:
        middle = max(low, np.finfo(working).min) / 2 + found.value / 2
        middle = middle if low < middle <= found.value else found.value
        empty = np.int32(0), working(0), found.value, low
        count, weight, next_above, next_below = ranked.tally(empty, middle)
        count, weight = lang.group_sum(count), lang.group_sum(weight)
        if (weight if by_weight else count) >= goal:
            low = lang.group_min(next_above)
        else:
            found = Cutoff(lang.group_max(next_below), count, weight)
    return found


def _count_equals(count: Any, j: Any, row: Any, value: Any) -> Any:
    return count + np.int32(value.dtype.type(row[j]) == value)


def _place_among_equals(row: Any, value: Any, rank: Any) -> Any:
    """Where the logit of this value occurs for the `rank`th time, from 1, or else for the last."""
    if rank > 1:
        rank = min(rank, lang.group_sum(sweep(len(row), _count_equals, np.int32(0), row, value)))
    start, stop = 0, len(row)
    while rank > 1:  # halves the range, until the place is the first in it
        middle = (start + stop) // 2
        count = lang.group_sum(sweep(middle - start, _count_equals, np.int32(0), row[start:], value))
        if count >= rank:
            stop = middle
        else:
            start, rank = middle, rank - count
    return np.int32(start) + _first_place_of(row[start:stop], value)


def _choose(
    ranked: Any, total: Any, bottom: Any, top: Any, length: Any, uniform: Any, top_p: Any, top_k: Any, temperature: Any
) -> Any:
    """The token's logit, and its rank among the equal ones. `total` and `bottom` are each item's share."""
    working = top.dtype.type
    kept, bottom = lang.group_sum(total) * top_p, lang.group_min(bottom)
    if top_k < length:
        last = _search(ranked, bottom, top, top_k, False)
        bottom = last.value
        kept = min(kept, last.weight + working(top_k - last.count) * _weight_of(bottom, top, temperature))
    fraction: Any = uniform if isinstance(uniform, np.generic) else working(own_row(uniform)[0])
    goal = kept * (min(fraction, working(1)) if fraction > 0 else working(0))
    value, ahead, weight = _search(ranked, bottom, top, goal, True)
    return value, min(np.int32(np.ceil((goal - weight) / _weight_of(value, top, temperature))), top_k - ahead)


@unchecked
def draw(out: Any, logits: Any, room: Any, uniform: Any, top_p: Any, top_k: Any, temperature: Any) -> None:
    """Draws a token from each row. `room` has two rows for each of the logits', padded to a multiple of the group."""
    row, values, weights, working = (
        own_row(logits),
        room[lang.global_id(0), 0],
        room[lang.global_id(0), 1],
        room.dtype.type,
    )
    own_top = sweep(len(row), _raise_top, working(-math.inf), row)
    value, rank = lang.group_max(own_top), np.int32(1)
    if np.isfinite(top := value):
        values = values[: _shortlist(row, values, own_top, top_k)]
        total, bottom = sweep(len(values), _weigh, (working(0), top), values, weights, top, temperature)
        if top_p < 1 and top_k <= lang.group_size(1):  # its gaps may make a shortlist as long as the row
            total = sweep(len(row), _add_weight, working(0), row, top, temperature)
        value, rank = _choose(
            Shortlist(values, weights), total, bottom, top, len(row), uniform, top_p, top_k, temperature
        )
    place = _place_among_equals(row, value, rank)
    if lang.local_id(1) == 0:
        own_row(out)[0] = place


def _is_below(x: Any, value: Any) -> Any:
    return sorts_before(value.dtype.type(x), value)


def _is_at_most(x: Any, value: Any) -> Any:
    return ~sorts_before(value, value.dtype.type(x))


def _count_while(keys: Any, holds: Any, value: Any) -> Any:
    """How many of the sorted keys satisfy `holds(key, value)`."""
    least, most = 0, len(keys)
    while least < most:
        middle = (least + most) // 2
        least, most = (middle + 1, most) if holds(keys[middle], value) else (least, middle)
    return least


class SortedTiles(NamedTuple):
    """A row whose tiles are each sorted, the least logit first."""

    keys: Any
    sums: Any  # the weight of each key and of those after it in its tile
    span: Any

    def tile(self, number: Any) -> Any:
        return self.keys[number * self.span : (number + 1) * self.span]

    def tally(self, empty: Any, middle: Any) -> Any:
        count, weight, next_above, next_below = empty
        for number in range(lang.local_id(1), pieces(len(self.keys), self.span), lang.group_size(1)):
            keys = self.tile(number)
            below = _count_while(keys, _is_below, middle)
            if below < len(keys):
                count, weight = count + np.int32(len(keys) - below), weight + self.sums[number * self.span + below]
                next_above = min(next_above, middle.dtype.type(keys[below]))
            if below:
                next_below = max(next_below, middle.dtype.type(keys[below - 1]))
        return count, weight, next_above, next_below


@unchecked
def weigh_tiles(keys: Any, tops: Any, sums: Any, bottoms: Any, span: int, temperature: Any) -> None:
    """Fills `sums` for `SortedTiles`, and notes each tile's least logit that has any weight."""
    row, number, top = lang.global_id(0), lang.group_id(1), tops[lang.global_id(0)]
    first = number * span
    after, bottom = top.dtype.type(0), top
    for stop in range(min(first + span, keys.shape[1]), first, -lang.group_size(1)):
        j, weight = stop - 1 - lang.local_id(1), top.dtype.type(0)
        if j >= first:
            weight = _weight_of(keys[row, j], top, temperature)
            bottom = top.dtype.type(keys[row, j]) if weight > 0 else bottom
        running = after + lang.group_scan(weight)
        if j >= first:
            sums[row, j] = running
        after += lang.group_sum(weight)
    bottom = lang.group_min(bottom)
    if lang.local_id(1) == 0:
        bottoms[row, number] = bottom


@unchecked
def draw_from_tiles(out: Any, rows: Rows, tops: Any, sums: Any, bottoms: Any, span: int, options: Any) -> None:
    """Like `draw`. An item searches whole tiles, so the group reads few of the logits."""
    row, me, size = lang.global_id(0), lang.local_id(1), lang.group_size(1)
    tiles, count = SortedTiles(rows.keys[row], sums[row], span), bottoms.shape[1]
    value, rank = tops[row], np.int32(1)
    if np.isfinite(top := value):
        total, bottom = top.dtype.type(0), top
        for number in range(me, count, size):
            total, bottom = total + tiles.sums[number * span], min(bottom, bottoms[row, number])
        value, rank = _choose(tiles, total, bottom, top, len(tiles.keys), *options)
    # The sort is stable, so equal logits are in the order of their places. Rounding may have left `rank` too great.
    rank, before, place = max(rank, np.int32(1)), np.int32(0), np.int32(0)
    for first in range(0, count, size):
        keys = tiles.tile(min(first + me, count))
        below = _count_while(keys, _is_below, value)
        equals = np.int32(_count_while(keys, _is_at_most, value) - below)
        taken = min(rank - (before + lang.group_scan(equals) - equals), equals)
        if taken > 0:
            place = rows.places[row, (first + me) * span + below + taken - 1]
        before += lang.group_sum(equals)
    place = lang.group_max(place)
    if me == 0:
        own_row(out)[0] = place


def _draw_in_tiles(job: Job, out: Buffer, logits: Buffer, working: Any, options: tuple[Any, ...]) -> None:
    """Shares each row among many groups. `options` are the last arguments of `draw`."""
    lines = axes.lines(logits, [logits.ndim - 1], split=0)
    (count, length), size, run = lines.shape[1:], sorts.tile_group(job, lines[0]), job.tuning.tile_run
    span, tiles = size * run, pieces(length, size * run)
    rows = Rows(job.scratch((count, length), logits.dtype), job.scratch((count, length), np.int32))
    tops, sums, bottoms = (job.scratch((count, *shape), working) for shape in ((), (length,), (tiles,)))
    folding.reduce(job, lines, fold_for(folding.greatest, logits.dtype), tops)
    place: dict[str, Any] = {"grid": (count, tiles * size), "group": (1, size)}
    job.launch(merging.sort_tiles, lines[0], rows, run, **place)
    job.launch(weigh_tiles, rows.keys, tops, sums, bottoms, span, options[-1], **place)
    views.launch_on_rows(job, draw_from_tiles, (count, 4 * tiles), out, rows, tops, sums, bottoms, span, options)


@traceable
def random_sample(
    logits: Any,
    uniform: Any = None,
    top_p: float = 1.0,
    top_k: int | None = None,
    temperature: float = 1.0,
    *,
    out: Any = None,
) -> Any:
    """The index of one token for each row of `logits`, (..., vocabulary).

    The probabilities are `softmax(logits / temperature)`, ranked from the greatest. With `kept` the lesser of `top_p`
    and the sum of the first `top_k`, the token is the first at which their running sum reaches `uniform * kept`.
    `uniform` is a number or an array from 0 to 1, and comes from the device's default generator if it is left out.
    """
    with Job("random_sample", logits, optional=None if np.isscalar(uniform) else uniform, out=out) as job:
        (logits,), numbers = job.given, job.optional
        checks.need_floats(job, logits=logits, uniform=numbers)
        if not logits.ndim or not 0 < logits.shape[-1] <= 2**30:
            raise checks.refusal(job, "a last axis of 1 to 2**30 tokens", logits=logits)
        batch, length, working = logits.shape[:-1], logits.shape[-1], working_type(logits.dtype).type
        if numbers is not None and not checks.broadcasts_to(numbers.shape, batch):
            raise checks.refusal(job, f"numbers that broadcast to {batch}", logits=logits, uniform=numbers)
        if numbers is None and uniform is not None:
            uniform = runtime.compute(working, checks.real(job.name, "uniform", uniform, 0, 1))
        top_p = checks.real(job.name, "top_p", top_p, 0, 1)
        top_k = length if top_k is None else min(checks.count(job.name, "top_k", top_k), length)
        limits = np.finfo(working)
        temperature = min(checks.real(job.name, "temperature", temperature, least=0), float(limits.max))
        result = job.indices(batch, length)
        if not result.size:
            return job.finish(result)
        if top_k == 1 or not top_p or temperature < limits.tiny:
            lines = axes.lines(job.reach(logits), [logits.ndim - 1])
            folding.reduce(job, lines, fold_for(folding.greatest, logits.dtype), result, wants_place=True)
            return job.finish(result)
        if uniform is None:
            runtime.tracing.call(_draw_uniform, numbers := job.scratch(batch, working))
        numbers = None if numbers is None else job.reach(numbers)[..., None]
        tokens, rows, numbers = views.rows(batch, result[..., None], job.reach(logits), numbers)
        settings = map(runtime.compute, (working, np.int32, working), (top_p, top_k, temperature))
        options, tuning = (uniform if numbers is None else numbers, *settings), job.tuning
        if result.size < tuning.groups and length > tuning.group * tuning.iterations:
            _draw_in_tiles(job, tokens, rows, working, options)
        else:
            room = job.scratch((result.size, 2, pieces(length, tuning.group) * tuning.group), working)
            views.launch_on_rows(job, draw, logits.shape, tokens, rows, room, *options)
        return job.finish(result)


def _draw_uniform(numbers: runtime.Array) -> None:
    recipe = (4, fills.uniform32) if numbers.itemsize == 4 else (2, fills.uniform64)
    default_generator(numbers.device)._draw_into(numbers, *recipe)
