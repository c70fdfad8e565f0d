"""A kernel after the scalar passes, with the analyses that both choosing and emitting need."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from manycore.compiler import ir, pipelines
from manycore.compiler.analysis.divergence import analyse_divergence
from manycore.compiler.passes.registry import Offers
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.runner import PassRunner
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.inner_loops import InnerLoop, find_inner_loops
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.memory.row_walks import Walk, find_row_walks


class Prepared:
    def __init__(self, program: ir.Program, machine: Machine, choose: Callable[[str, Offers], int]) -> None:
        target = TargetInfo(
            keeps=frozenset({"index"}),
            fused=machine.has("fma"),
            splits_grid=True,
            deoptimises=not program.cooperative,
            converts_halves=machine.has("f16c"),
            calls=True,
        )
        self.machine, self.runner = machine, PassRunner(target, choose)
        versions = self.runner.versions(pipelines.CPU_GROUPS if program.cooperative else pipelines.CPU, program)
        self.general, self.fast, self.guard = versions.general, versions.fast, versions.guard
        self.divergence = analyse_divergence(self.fast.body)
        self.lanes = planning.lane_count(self.fast, self.divergence, machine)
        self.summed = planning.summed_arrays(self.general)
        self._inner_loops: dict[int, dict[ir.Loop, InnerLoop]] = {}

    @cached_property
    def walks(self) -> dict[ir.Loop, list[Walk]]:
        return find_row_walks(self.fast, self.divergence)

    def inner_loops(self, width: int) -> dict[ir.Loop, InnerLoop]:
        if width not in self._inner_loops:
            self._inner_loops[width] = find_inner_loops(self.fast, self.fast.body, self.divergence, width, self.walks)
        return self._inner_loops[width]

    def handed_over(self, schedule: Schedule) -> list[InnerLoop]:
        """The loops for which whole gangs give way to the masked code, since only that vectorises them."""
        loops = self.inner_loops(schedule.width) if schedule.loops else {}
        # After unroll and jam the rows share their tiles, which beats inner-loop vectorisation.
        return [] if schedule.rows > 1 and all(loop in self.walks for loop in loops) else list(loops.values())
