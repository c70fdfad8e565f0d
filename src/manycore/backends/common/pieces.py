"""Cuts a kernel's grid into native launches."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from manycore import hal
from manycore.compiler.targets.gpu.grids import largest_piece, pick_group, split_grid
from manycore.errors import LaunchError

# In one piece. Some drivers count work-items in 32 bits, and a fault stops a launch between its pieces.
MOST_ITEMS = 2**28
# Below this, more launches for the edges of a grid cost more than they save.
FEWEST_TO_PEEL = 2**16
GRID_BYTES = 24  # at the start of an argument block
MOST_GRIDS = 256  # whose pieces are worth remembering


class Piece(NamedTuple):
    origin: bytes  # as the trailer holds it
    items: tuple[int, ...]  # x first, like `group`
    group: tuple[int, ...]
    is_whole: bool  # none of its work-items lies beyond the grid


@dataclass(frozen=True)
class _Pieces:
    """Makes a grid's pieces as they are needed, since a vast grid has too many to list."""

    grid: hal.Triple
    group: hal.Triple
    most_groups: hal.Triple
    peels: bool
    serial: bool

    def __iter__(self) -> Iterator[Piece]:
        for corner, extent in self._boxes():
            for start, counts in split_grid(extent, self.group, self.most_groups):
                origin = list(map(operator.add, corner, start))
                items = tuple(map(operator.mul, counts, self.group))
                is_whole = all(origin[axis] + items[axis] <= self.grid[axis] for axis in range(3))
                items, group = (counts, (1, 1, 1)) if self.serial else (items, self.group)
                yield Piece(struct.pack("<3q", *origin), items[::-1], group[::-1], is_whole)

    def _boxes(self) -> list[tuple[hal.Triple, hal.Triple]]:
        """The corner and extent of the box of whole groups, then of what is left on each axis, which may be nothing."""
        if not self.peels:
            return [((0, 0, 0), self.grid)]
        depth, height, width = self.grid
        z, y, x = (extent - extent % size for extent, size in zip(self.grid, self.group, strict=True))
        return [
            ((0, 0, 0), (z, y, x)),
            ((0, 0, x), (z, y, width - x)),
            ((0, y, 0), (z, height - y, width)),
            ((z, 0, 0), (depth - z, height, width)),
        ]


def cut(
    adapter: hal.Adapter,
    packed_grid: bytes,
    required: hal.Triple | None,
    hint: hal.Triple | None,
    most_items: int,
    favours_whole: bool,
    serial: bool,
) -> Iterable[Piece]:
    """Cuts a grid into pieces, with groups of at most `most_items`. The result is reusable, and a list if short."""
    grid = struct.unpack("<3q", packed_grid)
    if required and not serial and math.prod(required) > most_items:
        raise LaunchError(
            f"the group has {math.prod(required)} work-items, and {adapter.name} allows this kernel {most_items}"
        )
    group = required or _free_group(adapter, grid, hint, most_items)
    most = largest_piece(grid, group, adapter.limits.group_counts, MOST_ITEMS)
    peels = favours_whole and math.prod(grid) >= FEWEST_TO_PEEL
    pieces = _Pieces(grid, group, most, peels, serial)
    return list(pieces) if all(map(operator.ge, map(operator.mul, most, group), grid)) else pieces


def _free_group(adapter: hal.Adapter, grid: hal.Triple, hint: hal.Triple | None, most_items: int) -> hal.Triple:
    limits = adapter.limits
    if hint and math.prod(hint) <= most_items and all(map(int.__le__, hint, limits.group_shape)):
        return hint
    items, width = 256, 32
    if adapter.kind == "cpu":  # long rows stream well, but little of a row should be left for its last group
        items = width = 1024
        while width > 16 and grid[2] % width > grid[2] // 8:
            width //= 2
    return pick_group(grid, min(items, most_items), limits.group_shape, width, limits.compute_units)
