"""Fits a grid of work-items to a device's groups."""

from __future__ import annotations

import math
from collections.abc import Iterator

from manycore._native import dispatch

Triple = tuple[int, int, int]


def pick_group(grid: Triple, items: int, shape: Triple, width: int, compute_units: int) -> Triple:
    """A group by the rule of native/include/grids.h, with sizes that are powers of two.

    Some drivers compile a kernel again for each new group, so there must be few.
    """
    z, y, x = (min(_power_below(2 * size - 1), _power_below(limit)) for size, limit in zip(grid, shape, strict=True))
    return dispatch.pick_group(grid, _power_below(items), (z, y, x), _power_below(width), compute_units)


def largest_piece(grid: Triple, group: Triple, most_groups: Triple, most_items: int) -> Triple:
    """Counts the groups on each axis of the largest piece of `grid` that is within both limits."""
    counts, room = [1, 1, 1], max(1, most_items // math.prod(group))
    for axis in (2, 1, 0):
        counts[axis] = min(-(-grid[axis] // group[axis]), most_groups[axis], room)
        room //= counts[axis]
    return counts[0], counts[1], counts[2]


def split_grid(grid: Triple, group: Triple, most_groups: Triple) -> Iterator[tuple[Triple, Triple]]:
    """The origin, and the number of groups on each axis, of the native launches that together cover `grid`."""
    origin: Triple | None = (0, 0, 0) if all(grid) else None
    while origin:
        counts, following = dispatch.piece_at(grid, group, most_groups, origin)
        yield origin, counts
        origin = following


def _power_below(number: int) -> int:
    """The greatest power of two that is at most `number`."""
    return 1 << number.bit_length() - 1
