"""Compiles a kernel for the CPU: with a given schedule, a forced one, or the one that promises most."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from manycore import settings
from manycore.compiler import ir
from manycore.compiler.analysis.cost import cost_of
from manycore.compiler.passes.registry import Offers
from manycore.compiler.passes.speculation.guard import also_disjoint
from manycore.compiler.runner import most_promising
from manycore.compiler.schedules.schedule import FIELDS, Schedule, parse_choices
from manycore.compiler.targets.llvm import abi
from manycore.compiler.targets.llvm.choosing.enumeration import first_schedule, legal_schedules
from manycore.compiler.targets.llvm.entry_points import emit_entry_points
from manycore.compiler.targets.llvm.machine import Machine, assemble
from manycore.compiler.targets.llvm.memory.row_walks import writes_global_memory
from manycore.compiler.targets.llvm.prepared import Prepared
from manycore.errors import CompileError


@dataclass(frozen=True)
class LlvmModule:
    source: str
    schedule: Schedule
    plan: abi.GridPlan
    guard: bytes
    fast: ir.Program

    def assemble(self, machine: Machine, as_text: bool = False) -> Any:
        """The object code, or its assembly."""
        return assemble(self.source, machine, as_text)


def emit(program: ir.Program, machine: Machine, schedule: Schedule | None = None) -> LlvmModule:
    """Leaves `program` as it was. A schedule that is not legal for it is a `CompileError`."""
    if schedule:
        kernel, schedule = _forced(program, machine, schedule.choices, is_whole=True)
    elif isinstance(settings.schedule, str):
        kernel, schedule = _forced(program, machine, parse_choices(settings.schedule), is_whole=False)
    elif settings.schedule is not None:
        kernel, schedule = _drawn(program, machine, random.Random(settings.schedule))
    else:
        kernel = Prepared(program, machine, most_promising)
        schedule = _with_options(first_schedule(kernel), kernel)
    emitted = emit_entry_points(kernel, schedule)
    outputs = emitted.streamed
    plan = abi.GridPlan(
        emitted.fast_step,
        emitted.general_step,
        program.cooperative,
        *cost_of(kernel.fast),
        tile_columns=schedule.tile,
        scratch_size=emitted.scratch_size,
        output=(outputs[0].word, outputs[0].ndim, outputs[0].type.size) if outputs else (0, 0, 0),
        word_count=program.words,
        summed=tuple(abi.Summed(a.word, a.ndim, a.type.size, a.type.is_float, n) for a, n in kernel.summed.items()),
    )
    guard = also_disjoint(kernel.guard) if any(map(writes_global_memory, emitted.reordered)) else kernel.guard
    return LlvmModule(emitted.source, schedule, plan, guard, kernel.fast)


def candidates(program: ir.Program, machine: Machine) -> list[Schedule]:
    """Legal schedules: the first compile's, and then those that promise most and differ most."""
    kernel = Prepared(program, machine, most_promising)
    first, *others = (_with_options(schedule, kernel) for schedule in legal_schedules(kernel))
    flipped = [
        _forced(program, machine, {name: setting}, is_whole=False)[1]
        for name, offers in kernel.runner.offers.items()
        for setting in (0, *offers)
        if setting != kernel.runner.context.options[name]
    ]
    return [first, *flipped, *others]


def _with_options(schedule: Schedule, kernel: Prepared) -> Schedule:
    return Schedule.of(schedule.choices | kernel.runner.context.options)


def _drawn(program: ir.Program, machine: Machine, dice: random.Random) -> tuple[Prepared, Schedule]:
    """Draws each field from its legal values in turn, so that a rare kind of schedule is as likely as a common one."""
    kernel = Prepared(program, machine, lambda name, offers: dice.choice([0, *offers]))
    left = legal_schedules(kernel)
    for name in dice.sample(list(FIELDS), len(FIELDS)):
        value = dice.choice(sorted({getattr(schedule, name) for schedule in left}))
        left = [schedule for schedule in left if getattr(schedule, name) == value]
    return kernel, _with_options(left[0], kernel)


def _forced(
    program: ir.Program, machine: Machine, wanted: Mapping[str, int], is_whole: bool
) -> tuple[Prepared, Schedule]:
    """The best schedule with the wanted choices. If these are the whole schedule, no other optional pass runs."""

    def choose(name: str, offers: Offers) -> int:
        setting = wanted.get(name, 0 if is_whole else most_promising(name, offers))
        return setting if setting in offers else 0

    kernel = Prepared(program, machine, choose)
    left = [_with_options(schedule, kernel) for schedule in legal_schedules(kernel)]
    for name, value in wanted.items():
        legal = {schedule.choices.get(name, 0) for schedule in left} | kernel.runner.offers.get(name, {}).keys()
        if not (left := [schedule for schedule in left if schedule.choices.get(name, 0) == value]):
            raise CompileError(
                f"kernel {program.name} has no schedule with {name}={value}, only {sorted(legal)}, not {value}"
            )
    return kernel, left[0]
