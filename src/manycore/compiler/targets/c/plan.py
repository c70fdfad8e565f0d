"""What a back end must know to launch an emitted module."""

from __future__ import annotations

from dataclasses import dataclass, field

from manycore.compiler.targets.gpu.plan import EntryPoint, GpuPlan


@dataclass(frozen=True)
class CEntry(EntryPoint):
    name: str


@dataclass(frozen=True)
class CPlan(GpuPlan[CEntry]):
    words: int  # the length of the argument block, without the trailer
    host_steps: bytes = b""  # they fill the last of those words
    whole: str | None = None  # the name of a quicker variant of `fast`, for groups that lie wholly within the grid
    whole_lanes: int = 1  # that variant is quicker only where the group's x is a multiple of this
    jammed: str | None = None  # the name of a variant of `fast` for the fewer threads that `unroll_and_jam` describes
    rows: str | None = None  # the name of a variant of `fast` in which each work-item is a group of one `warp`
    row_words: list[int] = field(default_factory=list)  # that variant is quicker only where these words are large
    local_bytes: int = 0  # of each work-item's local arrays
    serial: bool = False  # each `group` is launched as one native work-item, in a native group of its own
    warp: int = 0  # as in the dialect

    entry_from_json = CEntry
