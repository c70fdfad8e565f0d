"""Emits a kernel's versions as a schedule says, as one module of LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from manycore.compiler import ir, pipelines
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.ir import I64
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm import abi, planning
from manycore.compiler.targets.llvm.code import METADATA
from manycore.compiler.targets.llvm.control import Control
from manycore.compiler.targets.llvm.groups import GroupControl
from manycore.compiler.targets.llvm.inner_loops import InnerLoop
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.prepared import Prepared
from manycore.compiler.targets.llvm.state import DEOPTIMISE, FINISH, SCRATCH_MARGIN, GangState
from manycore.compiler.targets.llvm.vectors import Gang

_PARAMETERS = "ptr noalias readonly %words, ptr %start, ptr %stop, ptr %context, ptr noalias align 64 %scratch"


@dataclass(frozen=True)
class EntryPoints:
    source: str
    scratch_size: int
    fast_step: tuple[int, int, int]
    general_step: tuple[int, int, int]
    reordered: Sequence[ir.Loop] = ()  # the loops whose loads and stores don't keep their order
    streamed: Sequence[ir.Buffer] = ()


def emit_entry_points(kernel: Prepared, schedule: Schedule) -> EntryPoints:
    return (_in_groups if kernel.fast.cooperative else _in_gangs)(kernel, schedule)


def _in_gangs(kernel: Prepared, schedule: Schedule) -> EntryPoints:
    fast, machine, width, summed = kernel.fast, kernel.machine, schedule.width, list(kernel.summed)
    states = {abi.GENERAL: _emit_general(kernel.general, machine, min(kernel.lanes, machine.vector_bits // 32))}
    if width == 1:
        states[abi.FAST] = _emit_gangs(Control(GangState(fast, Divergence(), machine, Gang(1))), False)
        return EntryPoints(*_module(states, machine), (1, 1, 1), (1, 1, 1))
    divergence, walks, gang = kernel.divergence, kernel.walks, Gang(width, schedule.columns, schedule.rows)
    inner_loops = kernel.inner_loops(width) if schedule.loops else {}
    streamed = planning.streamed_outputs(fast, divergence) if machine.is_x86 else []
    states[abi.EDGE] = _emit_gangs(
        Control(GangState(fast, divergence, machine, Gang(width), summed), (), walks, inner_loops), True
    )
    if not schedule.masked:
        control = Control(GangState(fast, divergence, machine, gang, summed), streamed, walks)
        states[abi.FAST] = _emit_gangs(control, False, kernel.handed_over(schedule))
    steps = (1, gang.rows, gang.columns * width), (1, 1, 1 if inner_loops else width)
    return EntryPoints(*_module(states, machine), *steps, [*walks, *inner_loops], streamed)


def _in_groups(kernel: Prepared, schedule: Schedule) -> EntryPoints:
    run, machine, width, group = kernel.runner.run, kernel.machine, schedule.width, kernel.fast.group
    fast = _emit_groups(run("fast", pipelines.FAST_PHASES, kernel.fast), machine, width, list(kernel.summed), True)
    general = _emit_groups(run("general", pipelines.GENERAL_PHASES, kernel.general), machine, width, [], False)
    states = {abi.FAST: fast.state, abi.GENERAL: general.state}
    return EntryPoints(*_module(states, machine), group, group, list(fast.inner_loops))


def _module(states: dict[str, GangState], machine: Machine) -> tuple[str, int]:
    """The source, and the scratch memory that it needs."""
    parts = [state.code.function(f"void @{name}({_PARAMETERS})", machine.vector_bits) for name, state in states.items()]
    for absent, other in ((abi.EDGE, abi.FAST), (abi.FAST, abi.EDGE)):
        if absent not in states:
            parts.append(f"@{absent} = alias void (ptr, ptr, ptr, ptr, ptr), ptr @{other}")
    declarations = dict.fromkeys(text for state in states.values() for text in state.code.declarations)
    reserved = max(state.scratch_size for state in states.values())
    return "\n".join([*parts, *declarations, METADATA]), reserved + SCRATCH_MARGIN if reserved > SCRATCH_MARGIN else 0


def _emit_gangs(control: Control, is_ragged: bool, handed_over: Sequence[InnerLoop] = ()) -> GangState:
    state, gang = control.state, control.state.gang
    _walk_box(control, (1, gang.rows, gang.columns * gang.width), is_ragged, handed_over)
    if control.memory.streamed:
        state.code.do(state.code.intrinsic("x86.sse.sfence", "void"))
    return state


def _emit_general(program: ir.Program, machine: Machine, width: int) -> GangState:
    """Emits the general version. It seldom runs, so for a large kernel it is scalar, which compiles far faster."""
    in_scalars = planning.is_large(program) and planning.can_run_in_scalars(program)
    state = GangState(
        program,
        Divergence() if in_scalars else analyse_divergence(program.body),
        machine,
        Gang(1 if in_scalars else width),
    )
    return _emit_gangs(Control(state), is_ragged=not in_scalars)


def _emit_groups(program: ir.Program, machine: Machine, width: int, summed: list[ir.Buffer], is_tuned: bool) -> Control:
    control = GroupControl(GangState(program, analyse_divergence(program.body), machine, Gang(width), summed), is_tuned)
    _walk_box(control, program.group, is_ragged=False)
    return control


def _walk_box(
    control: Control, steps: tuple[int, int, int], is_ragged: bool, handed_over: Sequence[InnerLoop] = ()
) -> None:
    state, code = control.state, control.code
    control.survey(state.program.body, [])
    _leave_long_loops_to_edge(control, handed_over)
    start, stop = ([code.get(state.offset(box, 8 * axis), "i64") for axis in range(3)] for box in ("%start", "%stop"))
    with (
        code.count(start[0], stop[0], steps[0]) as plane,
        code.count(start[1], stop[1], steps[1]) as row,
        code.count(start[2], stop[2], steps[2]) as column,
    ):
        state.item = state.group = (plane, row, column)
        if is_ragged:
            state.mask_beyond(state.scalar("sub", I64, stop[2], column))
        after = code.name("after")
        control.construct(state.program.body, after)
        if state.deoptimises:
            code.jump(after)
            code.place(DEOPTIMISE)
            _run_in_general(control, steps, stop)
        code.place(after)
    code.place(FINISH)


def _leave_long_loops_to_edge(control: Control, inner_loops: Sequence[InnerLoop]) -> None:
    """Hands the box to the edge version if an inner loop is long, since only that version vectorises them."""
    for inner in (inner for inner in inner_loops if inner.count in control.state.values):
        with control.code.when(inner.is_worthwhile(control.state)):
            control.code.do(f"call void @{abi.EDGE}(ptr %words, ptr %start, ptr %stop, ptr %context, ptr %scratch)")
            control.code.jump(FINISH)


def _run_in_general(control: Control, steps: tuple[int, int, int], stop: list[str]) -> None:
    """Has the general version run this gang's work-items."""
    state = control.state
    code, scalar, box = state.code, state.scalar, state.code.slot("[6 x i64]")
    ends = [
        scalar("min", I64, scalar("add", I64, first, str(step)), end)
        for first, step, end in zip(state.item, steps, stop, strict=True)
    ]
    for number, position in enumerate([*state.item, *ends]):
        code.set(state.offset(box, 8 * number), "i64", position)
    code.do(
        f"call void @{abi.GENERAL}(ptr %words, ptr {box}, ptr {state.offset(box, 24)}, ptr %context, ptr %scratch) cold"
    )
    control.reports.poll()
