"""Cuts a kernel's grid into native launches."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from manycore import hal
from manycore.compiler.targets import cfamily
from manycore.errors import LaunchError

# In one piece. Some drivers count work-items in 32 bits, and a fault stops a launch between its pieces.
MOST_ITEMS = 2**28


class Piece(NamedTuple):
    origin: bytes  # as the trailer holds it
    items: tuple[int, ...]  # in OpenCL's order, like `group`
    group: tuple[int, ...]


@dataclass(frozen=True)
class _Pieces:
    """Made as they are needed, since a vast grid has too many to list."""

    grid: hal.Triple
    group: hal.Triple
    most_groups: hal.Triple

    def __iter__(self) -> Iterator[Piece]:
        for origin, counts in cfamily.split_grid(self.grid, self.group, self.most_groups):
            items = tuple(counts[axis] * self.group[axis] for axis in (2, 1, 0))
            yield Piece(struct.pack("<3q", *origin), items, self.group[::-1])


def cut(
    adapter: hal.Adapter, packed_grid: bytes, required: hal.Triple | None, hint: hal.Triple | None, most_items: int
) -> Iterable[Piece]:
    """`most_items` is the kernel's own limit on a group. The result can be walked again, and is a list if one piece."""
    grid = struct.unpack("<3q", packed_grid)
    if required and math.prod(required) > most_items:
        raise LaunchError(
            f"the group has {math.prod(required)} work-items, and {adapter.name} allows this kernel {most_items}"
        )
    group = required or _free_group(adapter, grid, hint, most_items)
    counts = [-(-extent // size) for extent, size in zip(grid, group, strict=True)]
    most, room = [1, 1, 1], max(1, MOST_ITEMS // math.prod(group))
    for axis in (2, 1, 0):
        most[axis] = min(counts[axis], adapter.limits.group_counts[axis], room)
        room //= most[axis]
    pieces = _Pieces(grid, group, (most[0], most[1], most[2]))
    return list(pieces) if most == counts else pieces


def _free_group(adapter: hal.Adapter, grid: hal.Triple, hint: hal.Triple | None, most_items: int) -> hal.Triple:
    limits = adapter.limits
    if hint and math.prod(hint) <= most_items and all(map(int.__le__, hint, limits.group_shape)):
        return hint
    items, width = (1024, 1024) if adapter.kind == "cpu" else (256, 32)
    return cfamily.pick_group(grid, min(items, most_items), limits.group_shape, width, limits.compute_units)
