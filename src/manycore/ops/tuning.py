"""How the work is cut up on each kind of device."""

from __future__ import annotations

from typing import NamedTuple

from manycore.runtime import internal as runtime


class Tuning(NamedTuple):
    """The bounds on rounding errors count on no item adding more than 64 elements in a row."""

    walks: bool  # whether it is cheap for each item to walk a run of its own, with no help from its group
    group: int  # a power of two
    lanes: int  # the fewest neighbouring items that keep the hardware busy
    run: int  # the elements that an item on its own reduces or scans
    iterations: int  # the elements that each item of a group reduces
    tile_run: int  # each item's share of a tile in shared memory; odd, so that neighbours use different banks
    shared_bytes: int  # that a group should use at most
    items: int = 2**10  # that it takes to fill the largest device of the kind
    groups: int = 1  # that a launch should have, if shorter pieces than usual can provide them

    def run_for(self, length: int) -> int:
        """A line of up to two runs is walked whole, which saves a pass."""
        return length if length <= 2 * self.run else self.run

    def group_for(self, items: int) -> int:
        """A group's size for so many items. There are only two, since each is compiled."""
        return self.group if 2 * items > self.group else min(self.lanes, self.group)

    def span_for(self, teams: int, length: int, least: int, most: int) -> int:
        """The length of the pieces into which each of so many `teams` cuts its `length`, with a group for each piece.

        It is `most`, or a smaller multiple of `least` if that would leave the device idle.
        """
        if teams * pieces(length, most) >= self.groups:
            return most
        return min(max(length // (pieces(self.groups, teams) * least), 1) * least, most)

    def piece_for(self, lines: int, length: int, size: int) -> int:
        """How many elements of a line a group of `size` reduces. A line that one group can take is left whole."""
        most = size * self.iterations
        return most if length <= most else self.span_for(lines, length, 2 * size, most)

    def group_for_tiles(self, lines: int, items: int) -> int:
        """Like `group_for`, for lines of so many items, whose tiles shrink if they then fill the device."""
        if items > self.group and lines * items > self.groups * self.lanes:
            size = self.span_for(lines, items, max(self.group // 4, 1), self.group)
            return 1 << size.bit_length() - 1
        return self.group_for(items)


_CPU = Tuning(walks=True, group=64, lanes=16, run=32, iterations=64, tile_run=7, shared_bytes=256 * 2**10)
_GPU = Tuning(walks=False, group=256, lanes=32, run=32, iterations=16, tile_run=7, shared_bytes=32 * 2**10, items=2**17)
# wgpu doesn't tell the number of compute units, and a few more pieces cost a small GPU next to nothing.
_LEAST_GROUPS = 256


def of(device: runtime.Device) -> Tuning:
    if device.backend == "cpu":
        return _CPU
    limits = device.limits
    most = min(_GPU.group, limits.group_items, limits.group_shape[-1])
    return _GPU._replace(
        group=1 << most.bit_length() - 1,
        shared_bytes=min(_GPU.shared_bytes, limits.shared_memory),
        groups=max(_LEAST_GROUPS, limits.compute_units),
    )


def pieces(length: int, piece: int) -> int:
    return -(-length // piece)
