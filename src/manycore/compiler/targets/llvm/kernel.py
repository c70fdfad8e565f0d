"""Compiles a kernel for the CPU: with a given schedule, a forced one, or the one that promises most."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from manycore import settings
from manycore.compiler import ir
from manycore.compiler.analysis.cost import cost_of
from manycore.compiler.analysis.repeatability import adds_adjoints
from manycore.compiler.passes.speculation.guard import also_disjoint
from manycore.compiler.schedules.schedule import Schedule, parse_choices
from manycore.compiler.targets.llvm import abi
from manycore.compiler.targets.llvm.choosing import forcing
from manycore.compiler.targets.llvm.choosing.first import first_schedule
from manycore.compiler.targets.llvm.entry_points import emit_entry_points
from manycore.compiler.targets.llvm.machine import Machine, assemble
from manycore.compiler.targets.llvm.prepared import Common, Prepared


@dataclass(frozen=True)
class LlvmModule:
    source: str
    schedule: Schedule
    plan: abi.GridPlan
    guard: bytes
    kernel: Prepared

    def assemble(self, as_text: bool = False) -> Any:
        """The object code, or its assembly."""
        return assemble(self.source, self.kernel.machine, as_text, bool(self.schedule.optimise))

    def image(self) -> abi.Image:
        return abi.Image(self.plan.encode(), self.guard, self.assemble())


def emit(program: ir.Program, machine: Machine) -> LlvmModule:
    """Leaves `program` as it was. A forced schedule that is not legal for it is a `CompileError`."""
    common = Common(program, machine)
    if isinstance(settings.schedule, str):
        return emit_as(*forcing.forced(common, parse_choices(settings.schedule)))
    if settings.schedule is not None:
        return emit_as(*forcing.drawn(common, settings.schedule))
    return emit_as(*first_schedule(common))


def emit_as(kernel: Prepared, schedule: Schedule, has_general: bool = True) -> LlvmModule:
    emitted, common = emit_entry_points(kernel, schedule, has_general), kernel.common
    outputs, (cost, is_bounded) = emitted.streamed, cost_of(kernel.fast)
    plan = abi.GridPlan(
        emitted.fast_step,
        emitted.general_step,
        common.is_cooperative,
        max(1, cost // math.prod(kernel.unit)),
        is_bounded,
        tile_columns=schedule.tile,
        scratch_size=emitted.scratch_size,
        output=(outputs[0].word, outputs[0].ndim, outputs[0].type.size) if outputs else (0, 0, 0),
        word_count=kernel.fast.words,
        adds_adjoints=adds_adjoints(common.program),
        summed=tuple(
            abi.Summed(a.word, a.ndim, a.type.size, a.type.is_float, additions, a.is_complex, a.is_exclusive)
            for a, additions in common.summed.items()
        ),
    )
    guard = kernel.guard.encode()
    return LlvmModule(emitted.source, schedule, plan, also_disjoint(guard) if emitted.needs_disjoint else guard, kernel)
