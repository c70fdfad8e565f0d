"""What a back end must know to launch an emitted module."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from manycore._native.pool import guard_holds
from manycore.compiler.signature import DISJOINT_WORD

_LENGTH_BYTES = 4


@dataclass(frozen=True)
class Entry:
    """One kernel of a module."""

    name: str
    faults: bool  # whether it can fault
    prints: bool

    @property
    def reports(self) -> bool:
        """Whether it needs a report buffer."""
        return self.faults or self.prints


@dataclass(frozen=True)
class Plan:
    general: Entry
    fast: Entry
    guard: bytes  # empty if it always holds
    needs_disjoint: bool
    words: int  # the length of the argument block, without the trailer
    group: tuple[int, int, int] | None  # the one that a cooperative kernel must be launched with
    whole: str | None = None  # the name of a quicker twin of `fast`, for groups that lie wholly within the grid
    whole_lanes: int = 1  # that twin is quicker only where the group's x is a multiple of this
    jammed: str | None = None  # the name of a twin of `fast` for the fewer threads that `jamming` describes
    local_bytes: int = 0  # of each work-item's local arrays
    serial: bool = False  # each `group` is launched as one native work-item, in a native group of its own

    def choose(self, words: bytes) -> Entry:
        """The faster of the entries that are right for this argument block."""
        if self.needs_disjoint and not words[8 * DISJOINT_WORD]:
            return self.general
        return self.fast if not self.guard or guard_holds(self.guard, words) else self.general

    def pack(self, binary: bytes) -> bytes:
        """This plan and the driver's binary, as one entry for the cache."""
        header = json.dumps(asdict(self) | {"guard": self.guard.hex()}).encode()
        return len(header).to_bytes(_LENGTH_BYTES, "little") + header + binary

    @staticmethod
    def unpack(packed: bytes) -> tuple[Plan, bytes]:
        end = _LENGTH_BYTES + int.from_bytes(packed[:_LENGTH_BYTES], "little")
        fields = json.loads(packed[_LENGTH_BYTES:end])
        plan = Plan(
            general=Entry(**fields["general"]),
            fast=Entry(**fields["fast"]),
            guard=bytes.fromhex(fields["guard"]),
            needs_disjoint=fields["needs_disjoint"],
            words=fields["words"],
            group=fields["group"] and tuple(fields["group"]),
            whole=fields["whole"],
            whole_lanes=fields["whole_lanes"],
            jammed=fields["jammed"],
            local_bytes=fields["local_bytes"],
            serial=fields["serial"],
        )
        return plan, packed[end:]
