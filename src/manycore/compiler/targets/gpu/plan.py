"""What a back end must know to launch an emitted kernel. Each emitter adds its own fields."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from manycore._native.dispatch import guard_holds
from manycore.compiler.signature import DISJOINT_WORD


@dataclass(frozen=True, eq=False)
class EntryPoint:
    """One version of a kernel."""

    faults: bool  # whether it can fault
    prints: bool

    @property
    def reports(self) -> bool:
        """Whether it needs a report buffer."""
        return self.faults or self.prints


Entry = TypeVar("Entry", bound=EntryPoint)


@dataclass(frozen=True)
class GpuPlan(Generic[Entry]):
    general: Entry
    fast: Entry
    guard: bytes  # empty if it always holds
    needs_disjoint: bool  # whether `fast` also assumes that no written array overlaps another
    group: tuple[int, int, int] | None  # the one that a cooperative kernel must be launched with

    entry_from_json: ClassVar[Callable[..., Any]]  # makes an `Entry` from its fields, for `unpack`

    def choose(self, words: bytes) -> Entry:
        """Picks the faster of the entries that are right for this argument block."""
        if self.needs_disjoint and not words[8 * DISJOINT_WORD]:
            return self.general
        return self.fast if not self.guard or guard_holds(self.guard, words) else self.general

    def pack(self, binary: bytes = b"") -> bytes:
        """Joins this plan and the driver's binary, for the cache."""
        return json.dumps(asdict(self), default=lambda data: {"hex": data.hex()}).encode() + b"\n" + binary

    @classmethod
    def unpack(cls, packed: bytes) -> tuple[Self, bytes]:
        header, _, binary = packed.partition(b"\n")
        fields = json.loads(header, object_hook=lambda found: bytes.fromhex(found["hex"]) if "hex" in found else found)
        fields |= {name: cls.entry_from_json(**fields[name]) for name in ("general", "fast")}
        return cls(**fields | {"group": fields["group"] and tuple(fields["group"])}), binary
