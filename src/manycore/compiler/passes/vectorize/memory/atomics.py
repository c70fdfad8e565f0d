"""Atomics, one lane at a time. One thread runs a whole group, so only global memory needs atomic instructions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from manycore.compiler.ir import I64, Buffer, Const, Op, Value
from manycore.compiler.passes.folding import FALSE, TRUE
from manycore.compiler.passes.lowering.updates import as_bits, combine
from manycore.compiler.passes.vectorize.builder import Place, VectorBuilder
from manycore.compiler.passes.vectorize.collectives import running_sums, total
from manycore.compiler.passes.vectorize.memory.accesses import GangMemory, is_run
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts, varying

_MAX_UNROLLED_LANES = 16


def atomic(state: GangState, memory: GangMemory, op: Op) -> Parts:
    if op.attribute not in state.plan.summed:
        return update_lanes(state, memory, op, is_own=op.buffer.space != "global")
    arms = (partial(update_lanes, state, memory, op, is_own) for is_own in (True, False))
    state.build.either(state.has_own_copy(op.buffer), next(arms), next(arms), None)
    return []


def update_lanes(state: GangState, memory: GangMemory, op: Op, is_own: bool) -> Parts:
    """Updates each lane's element in turn. `is_own` if no other thread uses the memory."""
    build, buffer, kind, is_used = state.build, op.buffer, op.code.removeprefix("atomic_"), op.result in state.used
    homes, offsets, operands = memory.homes(buffer), memory.offsets(op), [state[value] for value in op.operands[1:]]
    update = partial(_update if is_own else _update_atomically, build, kind)
    if not state.lanes and len(offsets) == 1:
        scalars = [state.vector(parts[0]) for parts in operands]
        return state.uniform(update(Place(homes[0], state.vector(offsets[0])), scalars))
    if offsets[0].is_uniform and len(set(offsets)) == 1 and buffer.space != "local":
        at = Place(buffer, state.scalar(offsets[0]))
        if kind not in ("exchange", "cas") and not is_used:
            update(at, [total(state, kind, operands[0])])
            return []
        if kind == "add" and buffer.type.is_integer:
            # One addition for the gang, as when items claim places in a list. Each lane gets what it would have seen.
            sums, whole = running_sums(state, operands[0])
            old, own = update(at, [whole]), state.vectors(operands[0])
            return [varying(build.op("add", build.op("sub", *pair), old)) for pair in zip(sums, own, strict=True)]

    def update_part(home: Buffer, mask: Value, *parts: Part) -> Part:
        zero, width = Const(buffer.type, 0), state.width
        if is_own and is_run(home, parts[0]) and not parts[0].test:  # no two lanes meet
            old = memory.load_run(home, parts[0], mask)
            new = varying(combine(build, kind, old, state.vectors(parts[1:])))
            arms = [partial(memory.store_run, "write", home, parts[0], new, each) for each in (TRUE, mask)]
            build.either(build.all(mask) if memory.avoids_masks(home) else FALSE, arms[0], arms[1], None)
            return varying(old)
        olds = build.spill(zero, state.lanes) if is_used else None

        def update_lane(lane: Value, offset: Value, *values: Value) -> None:
            old = update(Place(home, offset), values)
            if olds:
                build.write(Place(olds, lane), old)

        # A plain update is so short that counting the lanes would be much of the work.
        if mask == TRUE and is_own and width <= _MAX_UNROLLED_LANES:
            for number, own in enumerate(zip(*(build.scalars(x, width) for x in state.vectors(parts)), strict=True)):
                update_lane(Const(I64, number), *own)
        else:
            readers = [build.lane_reader(lanes) for lanes in state.vectors(parts)]
            with build.each_lane(mask, width) as lane:
                update_lane(lane, *(read(lane) for read in readers))
        return varying(build.read(Place(olds), state.lanes) if olds else zero)

    return [update_part(*each) for each in zip(homes, state.masks, offsets, *operands, strict=True)]


def _update(build: VectorBuilder, kind: str, at: Place, operands: Sequence[Value]) -> Value:
    old = build.read(at)
    build.write(at, combine(build, kind, old, operands))
    return old


def _update_atomically(build: VectorBuilder, kind: str, at: Place, operands: Sequence[Value]) -> Value:
    buffer = at.buffer
    build.changed(buffer)
    if kind in ("exchange", "cas") or (kind in ("add", "and", "or", "xor") and buffer.type.is_integer):
        return build.fresh(f"atomic_{kind}", (at.offset, *operands), buffer.type, 0, buffer)
    with build.block() as done, build.loop({}):
        old = build.variables[done] = build.reread(at)
        wanted = combine(build, kind, old, operands)
        # Most minima and maxima change nothing, and then need not take the cache line.
        build.leave_unless(build.op("ne", as_bits(build, wanted), as_bits(build, old)), done)
        found = build.fresh("atomic_cas", (at.offset, old, wanted), buffer.type, 0, buffer)
        build.leave_unless(build.op("ne", as_bits(build, found), as_bits(build, old)), done, likely=False)
    return build.variables.pop(done, old)
