"""What the vectoriser is told to make of one version of a kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.row_walks import Walk

# Bytes around a thread's scratch memory, so that lanes that are off may load and store back what lies beside an array.
SCRATCH_MARGIN = 1024


@dataclass(frozen=True)
class Gang:
    """It has `rows` times `columns` parts, each one vector of `width` lanes. A width of 1 stands for scalars."""

    width: int
    columns: int = 1
    rows: int = 1

    @property
    def parts(self) -> int:
        return self.rows * self.columns


@dataclass(frozen=True)
class TeamLoop:
    """Another form of a loop: a block whose lanes share out its iterations."""

    block: ir.Block
    count: ir.Value | None  # a uniform number of iterations that is known only when the loop is reached
    least: int  # with fewer iterations than this, the work-items keep their lanes


@dataclass(frozen=True)
class GangPlan:
    gang: Gang = Gang(1)
    is_ragged: bool = False  # whether the box may end in the middle of a gang, which must then have one part
    is_disjoint: bool = False  # whether no array that is written overlaps another
    divergence: Divergence | None = None  # the program's, if it is at hand
    summed: Sequence[ir.Buffer] = ()  # the arrays of which the pool may give each thread a copy
    streamed: Sequence[ir.Buffer] = ()  # those that may be written past the cache
    walks: Mapping[ir.Loop, list[Walk]] = field(default_factory=dict)  # what goes through transposed tiles
    teams: Mapping[ir.Loop, TeamLoop] = field(default_factory=dict)
    unit: tuple[int, int, int] = (1, 1, 1)  # the work-items of the grid that one of the program's stands for
    lookahead: int = 0  # the bytes beyond each run of global memory that are prefetched
    by_lane: bool = False  # whether to gather and scatter with an instruction for each lane
    team_columns: int = 1  # in scalar code, the most vectors that a team may have
    handed_over: Sequence[TeamLoop] = ()  # if one of these is long, the edge version takes the box
    phases: Mapping[ir.Block, Gang] = field(default_factory=dict)  # those that have a gang of their own
