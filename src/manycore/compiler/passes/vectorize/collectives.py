"""Combines the lanes that are on: for a team's collectives, and for atomics that the whole gang makes at one place."""

from __future__ import annotations

from manycore.compiler.analysis.reductions import identity
from manycore.compiler.ir import Const, Op, Value
from manycore.compiler.passes.lowering.group_memory import ATOMIC_OF
from manycore.compiler.passes.lowering.updates import combine
from manycore.compiler.passes.vectorize.state import GangState, Parts


def collective(state: GangState, op: Op) -> Parts:
    kind, parts = op.code.removeprefix("group_"), state[op.operands[0]]
    if kind == "broadcast":
        source = op.operands[1]
        assert isinstance(source, Const)
        part, lane = divmod(source.number, state.width)
        return state.uniform(state.lane(parts[part], Const(source.type, lane)))
    if kind == "all":
        failing = state.within(state.masks, [state.build.op("not", mask) for mask in state.vectors(parts)])
        return state.uniform(state.build.op("not", state.build.any(*failing)))
    return state.uniform(total(state, ATOMIC_OF[kind], parts))


def running_sums(state: GangState, parts: Parts) -> tuple[list[Value], Value]:
    """For each lane the sum over it and those before it, and the sum over all."""
    build, width, zero = state.build, state.width, Const(parts[0].type, 0)
    so_far: Value = zero
    found = []
    for part, mask in zip(parts, state.masks, strict=True):
        sums = build.vector(build.op("select", mask, state.vector(part), zero), state.lanes)
        for distance in (1 << level for level in range(width.bit_length() - 1)):
            moved = build.shuffle(range(width - distance, 2 * width - distance), build.vector(zero, width), sums)
            sums = build.op("add", sums, moved)
        found.append(build.op("add", sums, so_far))
        so_far = build.op("add", so_far, build.extract(sums, width - 1))
    return found, so_far


def total(state: GangState, kind: str, parts: Parts) -> Value:
    """The lanes that are on, combined as an atomic of that kind would."""
    build, width, nothing = state.build, state.width, identity(kind, parts[0].type)
    combined, *others = (
        build.op("select", *pair, nothing) for pair in zip(state.masks, state.vectors(parts), strict=True)
    )
    for lanes in others:
        combined = combine(build, kind, combined, [lanes])
    for distance in (width >> level for level in range(1, width.bit_length())):
        partners = build.shuffle((lane ^ distance for lane in range(width)), build.vector(combined, width))
        combined = combine(build, kind, combined, [partners])
    return build.extract(combined, 0)
