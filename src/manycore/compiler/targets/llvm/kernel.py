"""Puts a kernel's versions together, as one module of LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from manycore.compiler import ir, pipelines
from manycore.compiler.analysis.cost import cost_of
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.ir import I64
from manycore.compiler.passes.speculation.guard import also_disjoint
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.runner import PassRunner, Versions
from manycore.compiler.targets.llvm import abi, planning
from manycore.compiler.targets.llvm.code import METADATA
from manycore.compiler.targets.llvm.control import Control
from manycore.compiler.targets.llvm.groups import GroupControl
from manycore.compiler.targets.llvm.inner_loops import InnerLoop, find_inner_loops
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.memory.row_walks import find_row_walks, writes_global_memory
from manycore.compiler.targets.llvm.state import DEOPTIMISE, FINISH, SCRATCH_MARGIN, GangState
from manycore.compiler.targets.llvm.vectors import Gang

_PARAMETERS = "ptr noalias readonly %words, ptr %start, ptr %stop, ptr %context, ptr noalias align 64 %scratch"


@dataclass(frozen=True)
class LlvmModule:
    source: str
    schedule: abi.Schedule
    guard: bytes
    fast: ir.Program


def emit(program: ir.Program, machine: Machine) -> LlvmModule:
    target = TargetInfo(
        keeps=frozenset({"index"}),
        fused=machine.has("fma"),
        splits_grid=True,
        deoptimises=not program.cooperative,
        converts_halves=machine.has("f16c"),
        calls=True,
    )
    runner = PassRunner(target)
    versions = runner.versions(pipelines.CPU_GROUPS if program.cooperative else pipelines.CPU, program)
    divergence = analyse_divergence(versions.fast.body)
    width = planning.lane_count(versions.fast, divergence, machine)
    summed = planning.summed_arrays(versions.general)
    if program.cooperative:
        plan = _plan_groups(runner, versions, machine, width, list(summed))
    else:
        plan = _plan_gangs(versions, divergence, machine, width, list(summed))
    reserved, outputs = max(state.scratch_size for state in plan.states.values()), plan.streamed
    schedule = abi.Schedule(
        plan.fast_step,
        plan.general_step,
        program.cooperative,
        *cost_of(versions.fast),
        tile_columns=plan.tile_columns,
        scratch_size=reserved + SCRATCH_MARGIN if reserved > SCRATCH_MARGIN else 0,
        output=(outputs[0].word, outputs[0].ndim, outputs[0].type.size) if outputs else (0, 0, 0),
        word_count=program.words,
        summed=tuple(abi.Summed(a.word, a.ndim, a.type.size, a.type.is_float, count) for a, count in summed.items()),
    )
    guard = also_disjoint(versions.guard) if any(map(writes_global_memory, plan.reordered)) else versions.guard
    return LlvmModule(_module(plan.states, machine), schedule, guard, versions.fast)


@dataclass(frozen=True)
class _EntryPoints:
    states: dict[str, GangState]  # by the function's name
    fast_step: tuple[int, int, int]
    general_step: tuple[int, int, int]
    tile_columns: int
    reordered: Sequence[ir.Loop]  # the loops whose loads and stores don't keep their order
    streamed: Sequence[ir.Buffer] = ()


def _plan_gangs(
    versions: Versions, divergence: Divergence, machine: Machine, width: int, summed: list[ir.Buffer]
) -> _EntryPoints:
    fast = versions.fast
    states = {abi.GENERAL: _emit_general(versions.general, machine, min(width, machine.vector_bits // 32))}
    walks = find_row_walks(fast, divergence)
    inner_loops = find_inner_loops(fast, fast.body, divergence, width, walks)
    if planning.is_better_in_scalars(fast, divergence) and all(inner.still_gathers for inner in inner_loops.values()):
        states[abi.FAST] = _emit_gangs(Control(GangState(fast, Divergence(), machine, Gang(1))), False)
        return _EntryPoints(states, (1, 1, 1), (1, 1, 1), 0, ())
    gang = planning.choose_gang(fast.body, divergence, machine, width)
    # After unroll and jam the rows share their tiles, which beats inner-loop vectorisation.
    better = [] if gang.rows > 1 and all(loop in walks for loop in inner_loops) else list(inner_loops.values())
    has_wide_gangs = not planning.is_large(fast) and all(inner.is_decided_by_launch for inner in better)
    gang = gang if has_wide_gangs else Gang(width)
    streamed = planning.streamed_outputs(fast, divergence) if machine.is_x86 else []
    states[abi.EDGE] = _emit_gangs(
        Control(GangState(fast, divergence, machine, Gang(width), summed), (), walks, inner_loops), True
    )
    if has_wide_gangs and (gang.parts > 1 or not planning.gains_little_without_masks(fast, machine)):
        states[abi.FAST] = _emit_gangs(
            Control(GangState(fast, divergence, machine, gang, summed), streamed, walks), False, better
        )
    steps = (1, gang.rows, gang.columns * width), (1, 1, 1 if inner_loops else width)
    return _EntryPoints(states, *steps, planning.tile_columns(fast, divergence, gang), [*walks, *inner_loops], streamed)


def _plan_groups(
    runner: PassRunner, versions: Versions, machine: Machine, width: int, summed: list[ir.Buffer]
) -> _EntryPoints:
    group = versions.fast.group
    width = min(width, machine.vector_bits // 32, max(4, 1 << (group[2] - 1).bit_length()))
    fast, general = (
        _emit_groups(runner.run("fast", pipelines.FAST_PHASES, versions.fast), machine, width, summed, is_tuned=True),
        _emit_groups(
            runner.run("general", pipelines.GENERAL_PHASES, versions.general), machine, width, [], is_tuned=False
        ),
    )
    states = {abi.FAST: fast.state, abi.GENERAL: general.state}
    return _EntryPoints(states, group, group, planning.TILE_COLUMNS, list(fast.inner_loops))


def _module(states: dict[str, GangState], machine: Machine) -> str:
    parts = [state.code.function(f"void @{name}({_PARAMETERS})", machine.vector_bits) for name, state in states.items()]
    for absent, other in ((abi.EDGE, abi.FAST), (abi.FAST, abi.EDGE)):
        if absent not in states:
            parts.append(f"@{absent} = alias void (ptr, ptr, ptr, ptr, ptr), ptr @{other}")
    declarations = dict.fromkeys(text for state in states.values() for text in state.code.declarations)
    return "\n".join([*parts, *declarations, METADATA])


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
