"""What generated code and native/pool agree on.

Each version is `void (const int64 *words, const int64 start[3], const int64 stop[3], mc_context *, void *scratch)`,
and runs the work-items of a box that is not empty. The fast one is given whole steps only, and the edge one what
is left of the part of the grid where the guard holds.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

FUNCTIONS = FAST, EDGE, GENERAL = "manycore_fast", "manycore_edge", "manycore_general"
SHARED_GENERAL = "manycore_shared_general"  # a module without a general version calls this one
# The bytes into `mc_context` of its fields.
FLAGS_FIELD, STREAMS_FIELD, REPORT_FIELD, COPIED_FIELD, HEED_FIELD = 0, 4, 8, 16, 24
STOP_FLAG = 1
MAX_SUMMED = 8
_LENGTHS = struct.Struct("=2q")


class Summed(NamedTuple):
    """An array that the kernel only adds to, so that each thread may have a copy."""

    word: int = 0
    ndim: int = 0
    size: int = 0  # of an element
    is_float: bool = False
    additions: int = 0  # of one work-item, roughly
    is_complex: bool = False
    is_exclusive: bool = False


class GridPlan(NamedTuple):
    """How the pool hands out the grid."""

    fast_step: tuple[int, int, int]
    general_step: tuple[int, int, int]
    has_groups: bool  # whether a box must start at a whole step, too
    cost: int  # the operations of one work-item, roughly
    is_bounded: bool  # false if a loop's length is unknown, so that the cost is a guess
    tile_columns: int  # the width in which to walk the grid; 0 for whole rows
    scratch_size: int
    # The array that the fast version may write past the cache: its word, its rank and the size of an element, or zeros.
    output: tuple[int, int, int]
    word_count: int = 0
    adds_adjoints: bool = False  # with atomics, so that only one thread gives the same bits each time
    summed: tuple[Summed, ...] = ()

    def encode(self) -> bytes:
        summed = [field for array in (*self.summed, *[Summed()] * MAX_SUMMED)[:MAX_SUMMED] for field in array]
        fields = [*self.fast_step, *self.general_step, *self[2:7], *self.output, self.word_count]
        fields += [self.adds_adjoints, *summed]
        return struct.pack(f"={len(fields)}q", *fields)


class Image(NamedTuple):
    """A compiled kernel."""

    plan: bytes
    guard: bytes
    object_code: bytes

    def encode(self) -> bytes:
        return _LENGTHS.pack(len(self.plan), len(self.guard)) + b"".join(self)

    @staticmethod
    def decode(binary: bytes) -> Image:
        plan, guard = _LENGTHS.unpack_from(binary)
        rest = binary[_LENGTHS.size :]
        return Image(rest[:plan], rest[plan : plan + guard], rest[plan + guard :])
