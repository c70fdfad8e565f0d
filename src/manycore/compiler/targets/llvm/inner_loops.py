"""Inner-loop vectorisation, for loops that would gather across work-items but read runs along their iterations.

A dot product of a row is one. The gang's work-items take turns at such a loop, and the lanes share out its iterations.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.analysis.cost import weighted_operations
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.uses import defined_in, loops_in
from manycore.compiler.ir import BOOL, Const, Loop, Op, Value
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.passes.vectorize.inner_loops import (
    VectorisedLoop,
    can_vectorise,
    is_self_contained,
    vectorise_loops,
)
from manycore.compiler.targets.llvm.memory.row_walks import Walk
from manycore.compiler.targets.llvm.memory.tiles import TILE_ITERATIONS
from manycore.compiler.targets.llvm.planning import mostly_gathers
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.variables import Variable
from manycore.compiler.targets.llvm.vectors import Gang, Part, scalar_type

EmitBlock = Callable[[ir.Block, str], None]

# A loop around it that has no more vector work than this of its own is run one work-item at a time too.
_MAX_OUTER_WORK = 32


@dataclass(frozen=True)
class InnerLoop:
    vectorised: VectorisedLoop
    gang: Gang
    count: Value | None  # a uniform number of iterations that is known only when the loop is reached
    least: int  # with fewer iterations than this, the work-items keep their lanes

    @property
    def still_gathers(self) -> bool:
        return mostly_gathers(list(weighted_operations(self.vectorised.body)), self.vectorised.divergence)

    @property
    def is_decided_by_launch(self) -> bool:
        return self.count is not None and _follows_from_arguments(self.count)

    def is_worthwhile(self, state: GangState) -> str:
        assert self.count
        return state.scalar("le", self.count.type, str(self.least), state.vectors.scalar(state[self.count][0]))


def _follows_from_arguments(value: Value, depth: int = 6) -> bool:
    op = value.op
    if not op or not depth or not is_movable(op) or op.code.endswith("_id"):
        return isinstance(value, Const)
    return all(_follows_from_arguments(operand, depth - 1) for operand in op.operands)


def find_inner_loops(
    program: ir.Program, root: ir.Block, divergence: Divergence, width: int, walks: dict[Loop, list[Walk]]
) -> dict[Loop, InnerLoop]:
    """Finds the loops that gain. One that also writes global memory counts on its arrays being disjoint."""

    def least_iterations(loop: Loop) -> int:
        is_held = loop in walks and all(walk.repeated_in for walk in walks[loop])
        return TILE_ITERATIONS + 1 if is_held else 2 * width if loop in walks else width

    def gains(loop: Loop) -> bool:
        is_short = isinstance(loop.count, Const) and loop.count.number < least_iterations(loop)
        return (
            not is_short
            and _gathers(loop, divergence) > 0
            and can_vectorise(loop)
            and _gains(program, loop, divergence)
        )

    found: dict[Loop, InnerLoop] = {}
    chosen = set(filter(gains, loops_in(root)))
    taken: set[ir.Node] = set()
    for outer in (node for node in ir.walk(root) if chosen and isinstance(node, Loop) and node not in taken):
        loops = [loop for loop in loops_in(outer) if loop in chosen]
        if not loops or (outer not in chosen and not _is_thin(outer, loops, divergence)):
            continue
        if any(result.type is BOOL or divergence[result].stride is not None for result in outer.results):
            continue
        taken.update(ir.walk(outer))
        count, is_uneven = loops[0].count, any(map(divergence.splits, loops))
        columns = 1 if is_uneven or (isinstance(count, Const) and count.number < 2 * width) else 2
        is_asked = not is_uneven and not isinstance(count, Const) and count not in defined_in(outer)
        vectorised = vectorise_loops(program, outer, loops, columns * width, masks_all=is_uneven)
        found[outer] = InnerLoop(
            vectorised, Gang(width, columns), count if is_asked else None, least_iterations(loops[0])
        )
    return found


def _accesses(root: ir.Node) -> list[Op]:
    return [op for op in ir.operations(root) if op.code in ("load", "store")]


def _gathers(root: ir.Node, divergence: Divergence) -> int:
    return sum(divergence[op.operands[0]].is_scattered for op in _accesses(root))


def _gains(program: ir.Program, loop: Loop, divergence: Divergence) -> bool:
    """Whether it would gather less, and no iteration's store would meet another iteration's access."""
    trial = vectorise_loops(program, loop, [loop], 2, masks_all=True)
    for store in (op for op in _accesses(trial.body) if op.code == "store"):
        pattern = trial.divergence[store.operands[0]]
        if not pattern.stride or pattern.guess_age or store.buffer.unit != store.buffer.type.size:
            return False
        if any(op.buffer is store.buffer and op.operands[0] is not store.operands[0] for op in _accesses(trial.body)):
            return False
    return _gathers(trial.body, trial.divergence) < _gathers(loop, divergence)


def _is_thin(outer: Loop, loops: list[Loop], divergence: Divergence) -> bool:
    inside = {node for loop in loops for node in ir.walk(loop)}
    own = [op for op in ir.operations(outer) if op not in inside and op.result and divergence[op.result].stride is None]
    stores = [op for op in _accesses(outer) if op not in inside and op.code == "store"]
    return outer.count is not None and len(own) + len(stores) <= _MAX_OUTER_WORK and is_self_contained(outer)


def run_item_by_item(
    state: GangState, loop: Loop, inner: InnerLoop, emit: EmitBlock, emit_usual: Callable[[], None]
) -> None:
    """Emits the vectorised loop, and the usual one too if its count decides between them at run time."""
    code, entering = state.code, state.mask
    results = [Variable(state, result) for result in loop.results]

    def hand_on() -> None:
        for variable, result in zip(results, loop.results, strict=True):
            variable.set(state[result], None)
        state.mask = entering

    def in_turns() -> None:
        _take_turns(state, loop, inner, emit)
        hand_on()

    def together() -> None:
        emit_usual()
        hand_on()

    if inner.count:
        code.either(inner.is_worthwhile(state), in_turns, together, None)
    else:
        in_turns()
    state.values.update(zip(loop.results, (result.get() for result in results), strict=True))


def _take_turns(state: GangState, loop: Loop, inner: InnerLoop, emit: EmitBlock) -> None:
    code, vectors, vectorised = state.code, state.vectors, inner.vectorised
    inputs = {own: vectors.spilled(state[value][0]) for value, own in vectorised.inputs.items()}
    slots = [code.slot(vectors.type(result.type)) for result in loop.results]
    for slot, result in zip(slots, loop.results, strict=True):
        code.set(slot, vectors.type(result.type), "zeroinitializer")
    around = state.gang, state.divergence, state.mask, state.last_lane, state.local
    (mask,) = state.masks
    with vectors.each_lane(mask) as lane:
        state.gang, state.divergence, state.mask = inner.gang, vectorised.divergence, None
        state.last_lane, state.local = str(inner.gang.width - 1), ("0", "0", "0")
        state.values.update({own: [read(lane)] for own, read in inputs.items()})
        after = code.name("after")
        emit(vectorised.body, after)
        for slot, result in zip(slots, vectorised.body.results, strict=True):
            element = scalar_type(result.type)
            place = code.pure(f"getelementptr {element}, ptr {slot}, i64 {lane}")
            code.set(place, element, vectors.lane(state[result][0], "0"))
        code.place(after)  # a path that faults comes here, and has no results
    state.gang, state.divergence, state.mask, state.last_lane, state.local = around
    for slot, result in zip(slots, loop.results, strict=True):
        state.values[result] = [Part(result.type, lanes=code.get(slot, vectors.type(result.type)))]
