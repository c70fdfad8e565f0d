"""Finds each element's bin, and adds up the bins: first in each group's shared memory, where they fit."""

from __future__ import annotations

from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.errors import ArgumentError
from manycore.lang.intrinsics import never_negative
from manycore.ops import arithmetic
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import reductions
from manycore.ops.tuning import pieces
from manycore.runtime import internal as runtime

_FEWEST_SHARED_BINS = 256
_GROUPS_PER_UNIT = 8
_MOST_OWN_TALLIES = 2**22
_ITERATIONS_PER_LAUNCH = 2**16  # of an item, so that no watchdog ends it
_MOST_RULED_BINS = 2**23  # from here on, float32 counts in ones


class Ruler(NamedTuple):
    """Measures evenly spaced bins: `(x - first) * scale` is within `doubt` of n for edge number n.

    Rounding keeps order, so an element that measures further than that from a whole number needs no look at an edge.
    """

    scale: Any
    doubt: Any


class Numbered(NamedTuple):
    """Bins for integers that are known to be the numbers of bins."""

    def find(self, element: Any) -> Any:
        return never_negative(np.int64(element))


class Bins(NamedTuple):
    edges: Any
    first: Any  # these two, like the edges, have the type in which elements are compared
    last: Any
    ruler: Ruler | None
    limits: Any  # None, or the least and the greatest element that counts

    def find(self, element: Any) -> Any:
        """The element's bin, or the number of bins if it is in none."""
        x, count = self.first.dtype.type(element), np.int32(len(self.edges) - 1)
        is_within = (self.first <= x) & (x <= self.last)
        if self.limits is not None:
            is_within &= (self.limits[0] <= element) & (element <= self.limits[1])
        if self.ruler is None:
            found = _search(self.edges, x)
        else:
            measure = (x - self.first) * self.ruler.scale
            nearest = np.rint(measure)
            edge, is_below = _as_integer(nearest), measure < nearest
            if is_within & (abs(measure - nearest) <= self.ruler.doubt):
                is_below = (x < self.edges[edge]) | (edge == count)
            found = edge - np.int32(is_below)
        return never_negative(found if is_within else count)


def _as_integer(whole: Any) -> Any:
    """Reads a small whole number from the low bits of a float, which is much quicker than a saturating cast."""
    return lang.bitcast(np.float32(whole) + _MOST_RULED_BINS, np.int32) & _MOST_RULED_BINS - 1


def _search(edges: Any, x: Any) -> Any:
    """The last bin whose lower edge is at most `x`."""
    found, count = np.int32(0), len(edges) - 1
    while count > 1:
        half = count // 2
        probe = found + np.int32(half)
        found = probe if edges[never_negative(probe)] <= x else found
        count -= half
    return found


def _ruler(edges: Any) -> Ruler | None:
    if edges.dtype.kind != "f" or len(edges) >= _MOST_RULED_BINS:
        return None
    about = np.finfo(edges.dtype)
    with np.errstate(all="ignore"):
        scale = (len(edges) - 1) / (edges[-1] - edges[0])
        misses = abs((edges - edges[0]) * scale - np.arange(len(edges)))
        # A device may fuse the arithmetic, and flush denormals.
        doubt = misses.max() + 2 * len(edges) * about.eps + 4 * about.tiny * scale
    return Ruler(scale, edges.dtype.type(doubt)) if scale > about.tiny and doubt < 0.25 else None


def _weight(weights: Any, part: str, i: int, dtype: Any) -> Any:
    if weights is None:
        return dtype.type(1)
    return dtype.type(weights[i].imag if part == "imag" else weights[i].real)


@unchecked
def count_directly(values: Any, weights: Any, part: str, bins: Any, totals: Any) -> None:
    i = lang.global_id(0)
    found = bins.find(values[i])
    if found < len(totals):
        lang.atomic_add(totals, found, _weight(weights, part, i, totals.dtype))


@unchecked
def count_by_groups(
    values: Any,
    weights: Any,
    part: str,
    bins: Any,
    totals: Any,
    span: int,
    capacity: lang.Const[int],
    lockstep: lang.Const[bool],
) -> None:
    """One more tally takes the elements that are in no bin, which is quicker than leaving them out."""
    me, size, first = lang.local_id(0), lang.group_size(0), lang.group_id(0) * span
    tallies = lang.shared(capacity + 1, np.int32 if weights is None else totals.dtype)
    for slot in range(me, len(totals) + 1, size):
        tallies[slot] = 0
    lang.barrier()
    piece = values[first : first + span]
    iterations = len(piece) // size
    for k in range(iterations):
        i = k * size + me
        lang.atomic_add(tallies, bins.find(piece[i]), _weight(weights, part, first + i, tallies.dtype))
        if lockstep:
            lang.barrier()
    i = iterations * size + me
    if i < len(piece):
        lang.atomic_add(tallies, bins.find(piece[i]), _weight(weights, part, first + i, tallies.dtype))
    lang.barrier()
    for slot in range(me, len(totals), size):
        if tallies[slot] != 0:
            lang.atomic_add(totals, slot, tallies[slot])


@unchecked
def count_by_items(values: Any, weights: Any, part: str, bins: Any, tallies: Any, excesses: Any, first: int) -> None:
    """Each item has a column of tallies. `excesses`, unless None, makes the sums Kahan's."""
    me, items = lang.global_id(0), lang.grid_size(0)
    for i in range(first + me, min(first + items * _ITERATIONS_PER_LAUNCH, len(values)), items):
        found = bins.find(values[i])
        if found < len(tallies):
            before, weight = tallies[found, me], _weight(weights, part, i, tallies.dtype)
            if excesses is not None:
                weight -= excesses[found, me]
                excess = (before + weight - before) - weight
                excesses[found, me] = excess if np.isfinite(excess) else 0
            tallies[found, me] = before + weight


def _total_type(job: Job, length: int, weights: Buffer | None) -> np.dtype[Any]:
    if weights is None:
        return np.dtype(np.int32 if length < 2**31 else np.int64)
    if weights.dtype.kind in "biu":
        return np.dtype(np.int64)
    return np.dtype(np.float64 if job.device.has("float64") else np.float32)


def count(job: Job, values: Buffer, weights: Buffer | None, edges: Any, limits: Any) -> Buffer:
    """The number of values in each bin or the sum of their weights, in a type that is wide enough."""
    dtype, slots = _total_type(job, values.size, weights), max(len(edges) - 1, 0)
    parts = ("real", "imag") if weights is not None and weights.dtype.kind == "c" else ("real",)
    totals = job.zeros((slots, len(parts)), dtype)
    if slots and values.size:
        common = np.promote_types(arithmetic.working_type(values.dtype), arithmetic.working_type(edges.dtype))
        if common.kind == "c" or np.isnan(edges).any():
            raise ArgumentError(f"the edges of {job.name} must be real numbers, and none may be NaN")
        edges = np.ascontiguousarray(edges, common)
        reached = job.constant(edges) if runtime.recording.current() else job.reach(edges)
        bins = Bins(reached, edges[0], edges[-1], _ruler(edges), limits)
        for number, part in enumerate(parts):
            _add_up(job, values, weights, part, bins, totals[:, number])
    return (totals.view(np.promote_types(dtype, np.complex64)) if len(parts) == 2 else totals)[:, 0]


def count_numbers(job: Job, numbers: Buffer, weights: Buffer | None, slots: int) -> Buffer:
    """Like `count`, for integers in `range(slots)` and real weights."""
    totals = job.zeros(slots, _total_type(job, numbers.size, weights))
    if numbers.size:
        _add_up(job, numbers, weights, "real", Numbered(), totals)
    return totals


def _add_up(job: Job, values: Buffer, weights: Buffer | None, part: str, bins: Any, totals: Buffer) -> None:
    has_atomics = totals.dtype == np.int32 or (totals.itemsize == 8 and job.device.has("atomics64"))
    (_launch if has_atomics else _launch_without_atomics)(job, values, weights, part, bins, totals)


def _launch_without_atomics(
    job: Job, values: Buffer, weights: Buffer | None, part: str, bins: Any, totals: Buffer
) -> None:
    """Counts in a tally for each item, on a device without 64-bit atomics. Those in float32 would stop at 2**24."""
    worthwhile = max(job.tuning.group, values.size // totals.size)  # more would have more tallies than elements
    items = max(1, min(worthwhile, values.size // job.tuning.run, _MOST_OWN_TALLIES // totals.size))
    tallies = job.zeros((totals.size, items), totals.dtype)
    excesses = job.zeros(tallies.shape, np.float32) if totals.dtype == np.float32 else None
    for first in range(0, values.size, items * _ITERATIONS_PER_LAUNCH):
        job.launch(count_by_items, values, weights, part, bins, tallies, excesses, first, grid=items)
    unwrap(reductions.sum)(tallies, axis=1, out=totals)


def _launch(job: Job, values: Buffer, weights: Buffer | None, part: str, bins: Any, totals: Buffer) -> None:
    tuning = job.tuning
    capacity = max(_FEWEST_SHARED_BINS, 1 << (totals.size - 1).bit_length())
    if (capacity + 1) * (4 if weights is None else totals.itemsize) > tuning.shared_bytes:
        job.launch(count_directly, values, weights, part, bins, totals, grid=values.size)
        return
    # A group's work must outweigh merging its bins, and its tallies must fit in 32 bits.
    share = pieces(values.size, max(job.device.limits.compute_units * _GROUPS_PER_UNIT, 2 * tuning.groups))
    least = max(tuning.piece_for(1, values.size, tuning.group), 4 * totals.size)
    span = tuning.group * pieces(min(max(share, least), 2**30), tuning.group)
    grid = pieces(values.size, span) * tuning.group
    # Where one thread runs a group, a barrier in each iteration makes it read memory in order, and costs nothing.
    arguments = values, weights, part, bins, totals, span, capacity, tuning.walks
    job.launch(count_by_groups, *arguments, grid=grid, group=tuning.group)
