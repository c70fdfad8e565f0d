"""Puts a kernel's two versions together, as one module of LLVM IR."""

from __future__ import annotations

import os
from dataclasses import dataclass

from manycore.compiler import ir, passes
from manycore.compiler.ir import I64
from manycore.compiler.passes.group_memory import share_memory
from manycore.compiler.passes.guard import also_disjoint
from manycore.compiler.passes.lanes import analyse_lanes
from manycore.compiler.passes.phases import split_phases
from manycore.compiler.targets.llvm import abi, planning
from manycore.compiler.targets.llvm.code import METADATA
from manycore.compiler.targets.llvm.control import Control
from manycore.compiler.targets.llvm.groups import GroupControl
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.row_walks import find_row_walks, writes_global_memory
from manycore.compiler.targets.llvm.state import FINISH, SCRATCH_MARGIN, State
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
        converts_halves=machine.has("f16c"),
        unrolls=True,
    )
    versions = passes.prepare(program, profile)
    lanes, guard = analyse_lanes(versions.fast.body), versions.guard
    width = planning.lane_count(versions.fast, lanes, machine)
    narrow = min(width, machine.vector_bits // 32)
    outputs: list[ir.Buffer] = []
    if program.cooperative:
        narrow = min(narrow, max(4, 1 << (program.group[2] - 1).bit_length()))
        fast = _emit_groups(versions.fast, machine, narrow, is_tuned=True)
        general = _emit_groups(versions.general, machine, narrow, is_tuned=False)
        steps = (program.group, program.group)
    else:
        gang = planning.choose_gang(versions.fast.body, lanes, machine, width)
        steps = ((1, gang.rows, gang.columns * width), (1, 1, narrow))
        outputs = planning.streamed_outputs(versions.fast, lanes) if machine.is_x86 else []
        walks = find_row_walks(versions.fast, lanes)
        guard = also_disjoint(guard) if any(map(writes_global_memory, walks)) else guard
        fast = State(versions.fast, lanes, machine, gang)
        _walk_box(Control(fast, outputs, walks), steps[0], is_ragged=False)
        if outputs:
            fast.code.do(fast.code.intrinsic("x86.sse.sfence", "void"))
        general = State(versions.general, analyse_lanes(versions.general.body), machine, Gang(narrow))
        _walk_box(Control(general), steps[1], is_ragged=True)
    cost, is_bounded = planning.cost_of(versions.fast)
    reserved = max(fast.scratch_size, general.scratch_size)
    schedule = abi.Schedule(
        *steps,
        has_groups=program.cooperative,
        cost=cost,
        is_bounded=is_bounded,
        tile_columns=int(os.environ.get("TILE", 64 if steps[0][1] > 1 and not is_bounded else 0)),
        scratch_size=reserved + SCRATCH_MARGIN if reserved > SCRATCH_MARGIN else 0,
        output=(outputs[0].word, outputs[0].ndim, outputs[0].type.size) if outputs else (0, 0, 0),
    )
    functions = [
        state.code.function(f"void @{name}({_PARAMETERS})", machine.vector_bits)
        for name, state in ((abi.FAST, fast), (abi.GENERAL, general))
    ]
    source = "\n".join([*functions, *(fast.code.declarations | general.code.declarations), METADATA])
    return Emitted(source, schedule, guard, versions.fast)


def _emit_groups(program: ir.Program, machine: Machine, width: int, is_tuned: bool) -> State:
    phased = split_phases(*share_memory(program))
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
        code.place(after)
    code.place(FINISH)
