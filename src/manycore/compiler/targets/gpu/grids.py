"""Fits a grid of work-items to a device's groups."""

from __future__ import annotations

from collections.abc import Iterator

Triple = tuple[int, int, int]

# A smaller group would leave a GPU's warps, or a CPU's vectors, part empty.
_FEWEST_ITEMS = 64


def pick_group(grid: Triple, items: int, shape: Triple, width: int, compute_units: int) -> Triple:
    """A group of at most `items` work-items and at most `shape`, for a kernel that takes any.

    It is `width` wide where the grid has rows enough to fill it, else wider. Its sizes are powers of two, because some
    drivers compile a kernel again for each new group.
    """
    total = grid[0] * grid[1] * grid[2]
    items = _power_below(items)
    while items > _FEWEST_ITEMS and total < 2 * compute_units * items:
        items //= 2
    most = [min(_power_below(2 * extent - 1), _power_below(limit)) for extent, limit in zip(grid, shape, strict=True)]
    x = min(most[2], _power_below(width), items)
    y = min(most[1], items // x)
    z = min(most[0], items // (x * y))
    return z, y, min(most[2], items // (y * z))


def split_grid(grid: Triple, group: Triple, most_groups: Triple) -> Iterator[tuple[Triple, Triple]]:
    """The origin, and the number of groups on each axis, of the native launches that together cover `grid`."""
    starts = [range(0, grid[axis], group[axis] * most_groups[axis]) for axis in range(3)]
    # Not `itertools.product`, which would list a vast grid's starts before giving the first.
    for origin in ((z, y, x) for z in starts[0] for y in starts[1] for x in starts[2]):
        z, y, x = (min(most_groups[axis], -((origin[axis] - grid[axis]) // group[axis])) for axis in range(3))
        yield origin, (z, y, x)


def _power_below(number: int) -> int:
    """The greatest power of two that is at most `number`."""
    return 1 << number.bit_length() - 1
