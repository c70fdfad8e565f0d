"""Puts a kernel's two versions together, as one module of LLVM IR."""

from __future__ import annotations

import os
from dataclasses import dataclass

from manycore.compiler import ir, passes
from manycore.compiler.ir import I64
from manycore.compiler.passes.group_memory import share_memory
from manycore.compiler.passes.lanes import analyse_lanes
from manycore.compiler.passes.phases import split_phases
from manycore.compiler.targets.llvm import abi, planning
from manycore.compiler.targets.llvm.code import METADATA
from manycore.compiler.targets.llvm.control import Control
from manycore.compiler.targets.llvm.groups import GroupControl
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.state import FINISH, SCRATCH_MARGIN, State
from manycore.compiler.targets.llvm.vectors import Gang

_PARAMETERS = "ptr noalias readonly %words, ptr %start, ptr %stop, ptr %context, ptr noalias align 64 %scratch"


@dataclass(frozen=True)
class Emitted:
    source: str
    schedule: abi.Schedule
    versions: passes.Versions


def emit(program: ir.Program, machine: Machine) -> Emitted:
    profile = passes.Profile(
        keeps=frozenset({"index"}),
        fused=machine.has("fma"),
        splits_grid=True,
        converts_halves=machine.has("f16c"),
        unrolls=True,
    )
    versions = passes.prepare(program, profile)
    width = planning.lane_count(versions.fast, machine)
    outputs: list[ir.Buffer] = []
    if program.cooperative:
        # A group is run in whole registers where it can be, or else in no more than it fills.
        width = min(width, machine.vector_bits // 32, max(4, 1 << (program.group[2] - 1).bit_length()))
        fast, general = (
            _emit_groups(versions.fast, machine, width, True),
            _emit_groups(versions.general, machine, width, False),
        )
        steps = (program.group, program.group)
    else:
        gang = planning.choose_gang(versions.fast.body, analyse_lanes(versions.fast.body), machine, width)
        narrow = Gang(min(width, machine.vector_bits // 32))
        outputs = planning.streamed_outputs(versions.fast) if machine.is_x86 else []
        fast = _emit_gangs(State(versions.fast, machine, gang), frozenset(outputs), is_ragged=False)
        general = _emit_gangs(State(versions.general, machine, narrow), frozenset(), is_ragged=True)
        steps = ((1, gang.rows, gang.columns * width), (1, 1, narrow.width))
    cost, is_bounded = planning.cost_of(versions.fast)
    reserved = max(fast.scratch_size, general.scratch_size)
    schedule = abi.Schedule(
        *steps,
        has_groups=program.cooperative,
        cost=cost,
        is_bounded=is_bounded and planning.cost_of(versions.general)[1],
        tile_columns=int(os.environ.get("TILE", 0)),
        scratch_size=reserved + SCRATCH_MARGIN if reserved > SCRATCH_MARGIN else 0,
        output=(outputs[0].word, outputs[0].ndim, outputs[0].type.size) if outputs else (0, 0, 0),
    )
    declarations = "\n".join(fast.code.declarations | general.code.declarations)
    source = "\n".join([_function(abi.FAST, fast), _function(abi.GENERAL, general), declarations, METADATA])
    return Emitted(source, schedule, versions)


def _emit_gangs(state: State, streamed: frozenset[ir.Buffer], is_ragged: bool) -> State:
    gang = state.gang
    _walk_box(Control(state, streamed), (1, gang.rows, gang.columns * gang.width), is_ragged)
    if streamed:
        state.code.do(state.code.intrinsic("x86.sse.sfence", "void"))
    return state


def _emit_groups(program: ir.Program, machine: Machine, width: int, is_tuned: bool) -> State:
    phased = split_phases(*share_memory(program))
    state = State(phased.program, machine, Gang(width))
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
        code.place(after)
    code.place(FINISH)


def _function(name: str, state: State) -> str:
    bits = state.machine.vector_bits
    attributes = f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    body = "\n".join([*state.code.entry, *state.code.lines, "  ret void"])
    return f"define void @{name}({_PARAMETERS}) {attributes} {{\n{body}\n}}\n"
