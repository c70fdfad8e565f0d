"""Vectorises a kernel's versions as a schedule says, and emits them as one module of LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from manycore.compiler import ir, pipelines
from manycore.compiler.analysis.row_walks import writes_global_memory
from manycore.compiler.passes.loops.selection import find_teams
from manycore.compiler.passes.vectorize.plan import Gang, GangPlan
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.signature import DISJOINT_WORD
from manycore.compiler.targets.llvm import abi, planning
from manycore.compiler.targets.llvm.code import METADATA
from manycore.compiler.targets.llvm.emitter import PARAMETERS, LlvmEmitter
from manycore.compiler.targets.llvm.prepared import Form, Prepared

Versions = dict[str, tuple[ir.Program, GangPlan]]
_BORROWED_GENERAL = f"""declare void @{abi.SHARED_GENERAL}(ptr, ptr, ptr, ptr, ptr)
define void @{abi.GENERAL}(ptr %words, ptr %start, ptr %stop, ptr %context, ptr %scratch) noinline {{
  tail call void @{abi.SHARED_GENERAL}(ptr %words, ptr %start, ptr %stop, ptr %context, ptr %scratch)
  ret void
}}"""


@dataclass(frozen=True)
class EntryPoints:
    source: str
    scratch_size: int
    fast_step: tuple[int, int, int]
    general_step: tuple[int, int, int]
    needs_disjoint: bool  # whether its loads and stores don't keep their order
    streamed: Sequence[ir.Buffer]


def emit_entry_points(kernel: Prepared, schedule: Schedule, has_general: bool) -> EntryPoints:
    """Without a general version, the module must be linked with another's."""
    common, fast, width = kernel.common, kernel.fast, schedule.width
    if kernel.is_cooperative:
        versions, steps = _in_groups(kernel, schedule), (fast.group, fast.group)
    else:
        versions = (_in_gangs if width > 1 else _in_scalars)(kernel, schedule)
        whole = (1, schedule.rows, schedule.columns * width) if width > 1 else (1, 1, 1)
        least = (1, 1, 1 if schedule.loops or schedule.groups else width)
        steps = (_in_grid(kernel, whole), _in_grid(kernel, least))
    plans = [plan for _, plan in versions.values()]
    reordered = [loop for plan in plans for loop in (*plan.walks, *plan.teams)]
    is_known_disjoint = common.may_be_disjoint and (
        DISJOINT_WORD in fast.known_words or (width == 1 and schedule.loops > 0)
    )
    is_disjoint = is_known_disjoint or any(map(writes_global_memory, reordered))
    hinted = partial(replace, is_disjoint=is_disjoint, by_lane=bool(schedule.unpacked), lookahead=schedule.prefetch)
    versions = {name: (program, hinted(plan)) for name, (program, plan) in versions.items()}
    if has_general:
        versions[abi.GENERAL] = _general(kernel, width)
    streamed = next((plan.streamed for plan in plans if plan.streamed), ())
    return EntryPoints(*_module(kernel, versions), *steps, is_disjoint, streamed)


def _in_grid(kernel: Prepared, step: tuple[int, int, int]) -> tuple[int, int, int]:
    first, second, third = (step[kernel.fast.axes.index(axis)] * kernel.unit[axis] for axis in range(3))
    return first, second, third


def _in_scalars(kernel: Prepared, schedule: Schedule) -> Versions:
    plan = GangPlan(summed=list(kernel.common.summed), team_columns=schedule.columns)
    return {abi.FAST: (kernel.runner.run("fast", pipelines.TEAMS * schedule.loops, kernel.fast, plan), plan)}


def _in_gangs(kernel: Prepared, schedule: Schedule) -> Versions:
    fast, divergence, width = kernel.fast, kernel.divergence, schedule.width
    plan = GangPlan(
        Gang(width), divergence=divergence, summed=list(kernel.common.summed), walks=kernel.walks, unit=kernel.unit
    )
    edge = replace(plan, is_ragged=True, teams=kernel.teams(width) if schedule.loops else {})
    if schedule.masked:
        return {abi.EDGE: (fast, edge)}
    streamed = planning.streamed_outputs(fast, divergence) if kernel.machine.is_x86 and kernel.form == Form() else []
    gang = Gang(width, schedule.columns, schedule.rows)
    whole = replace(plan, gang=gang, streamed=streamed, handed_over=kernel.handed_over(schedule))
    return {abi.EDGE: (fast, edge), abi.FAST: (fast, whole)}


def _in_groups(kernel: Prepared, schedule: Schedule) -> Versions:
    (program, divergence), width, summed = kernel.phases, schedule.width, list(kernel.common.summed)
    gangs, teams, (_, rows, columns) = {}, {}, program.group
    for phase in (node for node in ir.walk(program.body) if isinstance(node, ir.Block) and node.is_phase and width > 1):
        teams.update(own := find_teams(program, phase, divergence, width, {}) if schedule.loops else {})
        if not columns % width and not own and not schedule.masked:
            gangs[phase] = planning.choose_gang(phase, divergence, kernel.machine, width, (rows, columns))
    return {abi.FAST: (program, GangPlan(Gang(width), divergence=divergence, summed=summed, teams=teams, phases=gangs))}


def _general(kernel: Prepared, width: int) -> tuple[ir.Program, GangPlan]:
    """It seldom runs, so for a large kernel it is scalar, which compiles far faster."""
    common, program = kernel.common, kernel.common.general
    if common.is_cooperative:
        return common.runner.run("general", pipelines.GENERAL_PHASES, program), GangPlan(
            Gang(min(width, kernel.machine.vector_bits // 32))
        )
    is_scalar = width == 1 or planning.is_large(program)
    return program, GangPlan(Gang(1 if is_scalar else min(width, kernel.machine.vector_bits // 32)), is_ragged=True)


def _module(kernel: Prepared, versions: Versions) -> tuple[str, int]:
    """The source, and the scratch memory that it needs."""
    parts, declarations, scratch_size = [], dict[str, None](), 0
    for name, (program, plan) in versions.items():
        vectorised = kernel.runner.run(name.removeprefix("manycore_"), pipelines.VECTORS, program, plan)
        emitter = LlvmEmitter(vectorised, kernel.machine, plan.is_disjoint)
        parts.append(emitter.function(f"void @{name}({PARAMETERS})"))
        declarations.update(emitter.code.declarations)
        scratch_size = max(scratch_size, emitter.memory.scratch_size)
    for absent, other in ((abi.EDGE, abi.FAST), (abi.FAST, abi.EDGE)):
        if absent not in versions:
            parts.append(f"@{absent} = alias void (ptr, ptr, ptr, ptr, ptr), ptr @{other}")
    if abi.GENERAL not in versions:
        parts.append(_BORROWED_GENERAL)
    return "\n".join([*parts, *declarations, METADATA]), scratch_size
