"""Puts a kernel's versions together, as one module of LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from manycore.compiler import ir, passes
from manycore.compiler.ir import I64
from manycore.compiler.passes.group_memory import share_memory
from manycore.compiler.passes.guard import also_disjoint
from manycore.compiler.passes.lanes import analyse_lanes
from manycore.compiler.passes.lockstep import stride_in_lockstep
from manycore.compiler.passes.phases import split_phases
from manycore.compiler.passes.weights import cost_of
from manycore.compiler.targets.llvm import abi, planning
from manycore.compiler.targets.llvm.code import METADATA
from manycore.compiler.targets.llvm.control import Control
from manycore.compiler.targets.llvm.groups import GroupControl
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.row_walks import Walk, find_row_walks, writes_global_memory
from manycore.compiler.targets.llvm.state import FINISH, RETREAT, SCRATCH_MARGIN, State
from manycore.compiler.targets.llvm.vectors import Gang

_PARAMETERS = "ptr noalias readonly %words, ptr %start, ptr %stop, ptr %context, ptr noalias align 64 %scratch"


@dataclass(frozen=True)
class Emitted:
    source: str
    schedule: abi.Schedule
    guard: bytes
    fast: ir.Program


def emit(program: ir.Program, machine: Machine) -> Emitted:
    profile = passes.Profile(
        keeps=frozenset({"index"}),
        fused=machine.has("fma"),
        splits_grid=True,
        retreats=not program.cooperative,
        converts_halves=machine.has("f16c"),
        unrolls=True,
    )
    versions = passes.prepare(program, profile)
    lanes, guard = analyse_lanes(versions.fast.body), versions.guard
    width = planning.lane_count(versions.fast, lanes, machine)
    narrow = min(width, machine.vector_bits // 32)
    cost, is_bounded = cost_of(versions.fast)
    outputs: list[ir.Buffer] = []
    if program.cooperative:
        narrow = min(narrow, max(4, 1 << (program.group[2] - 1).bit_length()))
        states = {
            abi.FAST: _emit_groups(versions.fast, machine, narrow, is_tuned=True),
            abi.GENERAL: _emit_groups(versions.general, machine, narrow, is_tuned=False),
        }
        steps, tile_columns = (program.group, program.group), planning.TILE_COLUMNS
    else:
        if planning.is_better_in_scalars(versions.fast, lanes):
            lanes, width = analyse_lanes(versions.fast.body, in_scalars=True), 1
        gang = planning.choose_gang(versions.fast.body, lanes, machine, width) if width > 1 else Gang(1)
        steps = ((1, gang.rows, gang.columns * width), (1, 1, width))
        tile_columns = planning.tile_columns(versions.fast, lanes, gang)
        outputs = planning.streamed_outputs(versions.fast, lanes) if machine.is_x86 else []
        walks = find_row_walks(versions.fast, lanes)
        guard = also_disjoint(guard) if any(map(writes_global_memory, walks)) else guard
        states = {abi.GENERAL: _emit_general(versions.general, machine, narrow)}
        if width > 1:
            states[abi.EDGE] = _emit_gangs(State(versions.fast, lanes, machine, Gang(width)), (), walks)
        if width == 1 or not planning.is_large(versions.fast):
            states[abi.FAST] = _emit_gangs(State(versions.fast, lanes, machine, gang), outputs, walks, is_ragged=False)
    reserved = max(state.scratch_size for state in states.values())
    schedule = abi.Schedule(
        *steps,
        has_groups=program.cooperative,
        cost=cost,
        is_bounded=is_bounded,
        tile_columns=tile_columns,
        scratch_size=reserved + SCRATCH_MARGIN if reserved > SCRATCH_MARGIN else 0,
        output=(outputs[0].word, outputs[0].ndim, outputs[0].type.size) if outputs else (0, 0, 0),
    )
    return Emitted(_module(states, machine), schedule, guard, versions.fast)


def _module(states: dict[str, State], machine: Machine) -> str:
    parts = [state.code.function(f"void @{name}({_PARAMETERS})", machine.vector_bits) for name, state in states.items()]
    for absent, stand_in in ((abi.EDGE, abi.FAST), (abi.FAST, abi.EDGE)):
        if absent not in states:
            parts.append(f"@{absent} = alias void (ptr, ptr, ptr, ptr, ptr), ptr @{stand_in}")
    declarations = dict.fromkeys(text for state in states.values() for text in state.code.declarations)
    return "\n".join([*parts, *declarations, METADATA])


def _emit_gangs(
    state: State,
    streamed: Sequence[ir.Buffer] = (),
    walks: dict[ir.Loop, list[Walk]] | None = None,
    is_ragged: bool = True,
) -> State:
    gang = state.gang
    _walk_box(Control(state, streamed, walks), (1, gang.rows, gang.columns * gang.width), is_ragged)
    if streamed:
        state.code.do(state.code.intrinsic("x86.sse.sfence", "void"))
    return state


def _emit_general(program: ir.Program, machine: Machine, width: int) -> State:
    """It seldom has much to do, so for a large kernel it is scalar code, which is far quicker to compile."""
    in_scalars = planning.is_large(program) and planning.can_run_in_scalars(program)
    state = State(program, analyse_lanes(program.body, in_scalars), machine, Gang(1 if in_scalars else width))
    return _emit_gangs(state, is_ragged=not in_scalars)


def _emit_groups(program: ir.Program, machine: Machine, width: int, is_tuned: bool) -> State:
    phased = split_phases(*share_memory(stride_in_lockstep(program) if is_tuned else program))
    state = State(phased.program, analyse_lanes(phased.program.body), machine, Gang(width))
    _walk_box(GroupControl(state, phased.phases, is_tuned), program.group, is_ragged=False)
    return state


def _walk_box(control: Control, steps: tuple[int, int, int], is_ragged: bool) -> None:
    state, code = control.state, control.code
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
        if state.retreats:
            code.jump(after)
            code.place(RETREAT)
            _run_in_general(control, steps, stop)
        code.place(after)
    code.place(FINISH)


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
