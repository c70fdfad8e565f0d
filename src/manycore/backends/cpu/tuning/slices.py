"""Cuts a long launch into slices, so that several schedules can be timed on it with no work-item run twice."""

from __future__ import annotations

import math
from collections.abc import Sequence

_LONG_SECONDS, _SLICE_SECONDS = 0.05, 0.008
_UNITS = (1, 48, 1536)  # in each axis, a multiple of every gang's extent
_GROUPS = 32
_LEAST_SLICES = 4


class Slicer:
    """Hands out the grid from its start. `seconds` is what a work-item takes."""

    def __init__(self, grid: Sequence[int], group: Sequence[int] | None, seconds: float) -> None:
        self.grid, self.done, whole = grid, 0, seconds * math.prod(grid)
        # Several groups may share a gang.
        units = (
            [
                size * (_GROUPS if length >= _LEAST_SLICES * _GROUPS * size else 1)
                for size, length in zip(group, grid, strict=True)
            ]
            if group
            else _UNITS
        )
        axes = [axis for axis in range(3) if grid[axis] >= _LEAST_SLICES * units[axis] and whole > _LONG_SECONDS]
        self.axis = axes[0] if axes else 0
        unit, length = units[self.axis], grid[self.axis]
        self.thickness = math.ceil(length * _SLICE_SECONDS / whole / unit) * unit if axes else length

    @property
    def is_done(self) -> bool:
        return self.done >= self.grid[self.axis]

    def take(self, all_left: bool) -> tuple[list[int], list[int]]:
        """The start and the stop of the next slice."""
        start, stop = [0, 0, 0], list(self.grid)
        start[self.axis] = self.done
        if not all_left and self.done + 2 * self.thickness <= stop[self.axis]:
            stop[self.axis] = self.done + self.thickness
        self.done = stop[self.axis]
        return start, stop
