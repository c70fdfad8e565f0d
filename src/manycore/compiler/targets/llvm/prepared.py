"""A kernel after the scalar passes, with the analyses that both choosing and emitting need."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from manycore.compiler import ir, pipelines
from manycore.compiler.analysis.cost import lane_bits
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.analysis.row_walks import Walk, find_row_walks
from manycore.compiler.passes.loops.selection import find_teams
from manycore.compiler.passes.lowering.across_groups import can_run_across_groups
from manycore.compiler.passes.registry import Offers
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.speculation.specialising import specialise
from manycore.compiler.passes.vectorize.plan import TeamLoop
from manycore.compiler.runner import PassRunner, most_promising
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.signature import DISJOINT_WORD
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.traits import target_info


class Form(NamedTuple):
    """The schedules of one form go through the same scalar passes."""

    lanes_run: str = "items"  # as in `TargetInfo`
    axis: int = 0
    order: int = 0

    @property
    def axes(self) -> tuple[int, int, int]:
        """The grid's axes as they are walked, from the outermost."""
        first, second = (axis for axis in range(3) if axis != 2 - self.axis)
        return (second, first, 2 - self.axis) if self.order else (first, second, 2 - self.axis)


_USUAL = Form()


class Common:
    """What all of a kernel's schedules share. `words` are the known and the likely ones, to specialise it on."""

    def __init__(self, program: ir.Program, machine: Machine, *words: Mapping[int, int]) -> None:
        # A pass may remove the last barrier. All versions must still agree on whether they run whole groups.
        self.machine, self.is_cooperative = machine, program.cooperative
        program = specialise(program, *words) if words else program
        self.target = replace(
            target_info(machine),
            keeps=frozenset({"index", "gang_max"}),
            deoptimises=not self.is_cooperative,
            calls=True,
        )
        self.pipeline, self.runner = (pipelines.CPU, pipelines.CPU_GROUPS)[self.is_cooperative], PassRunner(self.target)
        self.program = self.runner.run("shared", self.pipeline.shared, program)
        self.may_be_disjoint = program.known_words.get(DISJOINT_WORD) != 0
        self.summed = planning.summed_arrays(self.program)

    @cached_property
    def general(self) -> ir.Program:
        return self.runner.run("general", self.pipeline.general, self.program)


class Prepared:
    """The fast version, for the schedules of one form with the same optional passes."""

    def __init__(
        self,
        common: Common,
        form: Form = _USUAL,
        choose: Callable[[str, Offers], int] = most_promising,
    ) -> None:
        self.common, self.machine, self.form, lanes_run = common, common.machine, form, form.lanes_run
        self.runner = PassRunner(replace(common.target, lanes_run=lanes_run), choose)
        self.guard = self.runner.context.guard
        run = partial(self.runner.run, "fast")
        self.fast = run(common.pipeline.fast, _in_order(common.program, _USUAL if lanes_run == "groups" else form))
        self.unit = (1, 1, 1)  # the work-items that one of `fast`'s stands for
        self.is_cooperative = common.is_cooperative
        if lanes_run == "groups" and can_run_across_groups(phases := run(pipelines.GENERAL_PHASES, self.fast)):
            self.fast, self.unit = _in_order(run(pipelines.ACROSS_GROUPS, phases), form), phases.group
            self.is_cooperative = False
        elif lanes_run != "items" and not common.is_cooperative:
            self.fast = run(pipelines.SCALAR, self.fast)
        self.divergence = analyse_divergence(self.fast.body) if lanes_run in ("items", "groups") else Divergence()
        self.options = Schedule.of(self.runner.context.options).options
        self._teams: dict[int, dict[ir.Loop, TeamLoop]] = {}

    @cached_property
    def lanes(self) -> int:
        """Of a register, for the widest type that much of the work is in."""
        return self.machine.vector_bits // lane_bits(self.fast.body, self.divergence)

    @cached_property
    def walks(self) -> dict[ir.Loop, list[Walk]]:
        return find_row_walks(self.fast, self.divergence) if self.common.may_be_disjoint else {}

    @cached_property
    def phases(self) -> tuple[ir.Program, Divergence]:
        """Of a cooperative kernel."""
        program = self.runner.run("fast", pipelines.FAST_PHASES, self.fast)
        return program, analyse_divergence(program.body)

    def teams(self, width: int) -> dict[ir.Loop, TeamLoop]:
        if width not in self._teams:
            self._teams[width] = find_teams(self.fast, self.fast.body, self.divergence, width, self.walks)
        return self._teams[width]

    def handed_over(self, schedule: Schedule) -> list[TeamLoop]:
        """The loops for which whole gangs give way to the masked code, since only that vectorises them."""
        loops = self.teams(schedule.width) if schedule.loops else {}
        # After unroll and jam the rows share their tiles, which beats inner-loop vectorisation.
        return [] if schedule.rows > 1 and all(loop in self.walks for loop in loops) else list(loops.values())


def _in_order(program: ir.Program, form: Form) -> ir.Program:
    """Renumbers the axes in the order of their walk."""
    axes = form.axes

    class Renumbering(Rewriter):
        def op(self, op: ir.Op, operands: tuple[ir.Value, ...]) -> ir.Value | None:
            if op.code == "global_id":
                return self.build.op(op.code, attribute=axes.index(op.axis))
            return super().op(op, operands)

    return replace(Renumbering().rewrite(program), axes=axes) if axes != _USUAL.axes else program
