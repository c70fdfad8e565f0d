"""Finds each element's bin, and adds up the bins: first in each group's shared memory, where they fit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import manycore as mc
from manycore.ops import arithmetic
from manycore.ops.elementwise import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.tuning import pieces

_FEWEST_SHARED_BINS = 256
_GROUPS_PER_UNIT = 8


class Bins(NamedTuple):
    edges: Any
    first: Any  # these two, like the edges, have the type in which elements are compared
    last: Any
    scale: Any  # bins per unit if the edges are evenly spaced, else None
    limits: Any  # None, or the least and the greatest element that counts

    def holds(self, element: Any) -> Any:
        x = self.first.dtype.type(element)
        is_within = (self.first <= x) & (x <= self.last)
        if self.limits is not None:
            is_within &= (self.limits[0] <= element) & (element <= self.limits[1])
        return is_within

    def find(self, element: Any) -> Any:
        """The bin of an element that they hold: the last whose lower edge is no greater."""
        x, count = self.first.dtype.type(element), len(self.edges) - 1
        if self.scale is not None:
            nearest = min(np.uint32((x - self.first) * self.scale + 0.5), np.uint32(count - 1))
            return nearest - np.uint32(x < self.edges[nearest])
        found = np.uint32(0)
        while count > 1:
            half = count // 2
            probe = found + np.uint32(half)
            found = probe if self.edges[probe] <= x else found
            count -= half
        return found


def _scale(edges: Any) -> Any:
    """`find` rounds an element to an edge's number, and rounding keeps order.

    So if every edge is rounded to its own number, each element lies in one of the two bins beside the edge it is given.
    """
    if edges.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        scale = (len(edges) - 1) / (edges[-1] - edges[0])
        misses = abs((edges - edges[0]) * scale - np.arange(len(edges)))
    # Arithmetic may flush denormals, and float32 has no halves among large numbers.
    tiny = np.finfo(edges.dtype).tiny
    is_ordinary = tiny < scale < 2**-8 / tiny and len(edges) * np.finfo(edges.dtype).eps <= 2**-3
    return scale if is_ordinary and misses.max() <= 0.25 else None


def _tally(tallies: Any, values: Any, weights: Any, part: str, bins: Bins, i: int) -> None:
    if bins.holds(values[i]):
        weight = 1 if weights is None else weights[i].imag if part == "imag" else weights[i].real
        mc.atomic_add(tallies, bins.find(values[i]), tallies.dtype.type(weight))


@unchecked
def count_directly(values: Any, weights: Any, part: str, bins: Bins, totals: Any) -> None:
    _tally(totals, values, weights, part, bins, mc.global_id(0))


@unchecked
def count_by_groups(
    values: Any, weights: Any, part: str, bins: Bins, totals: Any, span: int, capacity: mc.Const[int]
) -> None:
    me, size, first = mc.local_id(0), mc.group_size(0), mc.group_id(0) * span
    tallies = mc.shared(capacity, np.int32 if weights is None else totals.dtype)
    for slot in range(me, len(totals), size):
        tallies[slot] = 0
    mc.barrier()
    length = min(span, len(values) - first)
    rounds = length // size
    for k in range(rounds):
        _tally(tallies, values, weights, part, bins, first + k * size + me)
    if rounds * size + me < length:
        _tally(tallies, values, weights, part, bins, first + rounds * size + me)
    mc.barrier()
    for slot in range(me, len(totals), size):
        if tallies[slot] != 0:
            mc.atomic_add(totals, slot, tallies[slot])


def _total_type(job: Job, length: int, weights: Buffer | None) -> np.dtype[Any]:
    if weights is None:
        return np.dtype(np.int32 if length < 2**31 else np.int64)
    if weights.dtype.kind in "biu":
        return np.dtype(np.int64)
    return np.dtype(np.float64 if job.device.has("float64") and job.device.has("atomics64") else np.float32)


def count(job: Job, values: Buffer, weights: Buffer | None, edges: Any, limits: Any) -> Buffer:
    """The number of values in each bin or the sum of their weights, in a type that is wide enough."""
    dtype, slots = _total_type(job, values.size, weights), max(len(edges) - 1, 0)
    parts = ("real", "imag") if weights is not None and weights.dtype.kind == "c" else ("real",)
    totals = mc.zeros((slots, len(parts)), dtype, device=job.device)
    if slots and values.size:
        common = np.promote_types(arithmetic.working_type(values.dtype), arithmetic.working_type(edges.dtype))
        if common.kind == "c" or np.isnan(edges).any():
            raise mc.LaunchError(f"the edges of {job.name} must be real numbers, and none may be NaN")
        edges = np.ascontiguousarray(edges, common)
        bins = Bins(job.reach(edges), edges[0], edges[-1], _scale(edges), limits)
        for number, part in enumerate(parts):
            _launch(job, values, weights, part, bins, totals[:, number])
    return (totals.view(np.promote_types(dtype, np.complex64)) if len(parts) == 2 else totals)[:, 0]


def _launch(job: Job, values: Buffer, weights: Buffer | None, part: str, bins: Bins, totals: Buffer) -> None:
    tuning = job.tuning
    capacity = max(_FEWEST_SHARED_BINS, 1 << (totals.size - 1).bit_length())
    if capacity * (4 if weights is None else totals.itemsize) > tuning.shared_bytes:
        job.launch(count_directly, values, weights, part, bins, totals, grid=values.size)
        return
    # A group's work must outweigh merging its bins, and its tallies must fit in 32 bits.
    share = pieces(values.size, job.device.limits.compute_units * _GROUPS_PER_UNIT)
    span = tuning.group * pieces(min(max(share, tuning.group * tuning.rounds, 4 * totals.size), 2**30), tuning.group)
    grid = pieces(values.size, span) * tuning.group
    job.launch(count_by_groups, values, weights, part, bins, totals, span, capacity, grid=grid, group=tuning.group)
