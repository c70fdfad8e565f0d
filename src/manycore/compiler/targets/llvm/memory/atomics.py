"""Atomics, one lane at a time. One thread runs a whole group, so only global memory needs atomic instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from manycore.compiler.ir import BOOL, Op, Type
from manycore.compiler.passes.lowering.group_memory import identity
from manycore.compiler.targets.llvm.arithmetic import LlvmArithmetic
from manycore.compiler.targets.llvm.memory.accesses import GangMemory
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.vectors import Part, Parts, scalar_type

_MAX_UNROLLED_LANES = 16


def atomic(state: GangState, memory: GangMemory, op: Op) -> Parts:
    if op.attribute not in state.summed:
        return update_lanes(state, memory, op, is_own=op.buffer.space != "global")
    arms = (partial(update_lanes, state, memory, op, is_own) for is_own in (True, False))
    state.code.either(state.has_own_copy(op.buffer), next(arms), next(arms), None)
    return []


def update_lanes(state: GangState, memory: GangMemory, op: Op, is_own: bool) -> Parts:
    """Updates each lane's element in turn. `is_own` if no other thread uses the memory."""
    is_used = op.result in state.used
    code, vectors, buffer, kind = state.code, state.vectors, op.buffer, op.code.removeprefix("atomic_")
    type, offsets, operands = buffer.type, memory.offsets(op), [state[value] for value in op.operands[1:]]
    update = partial(_update if is_own else _update_atomically, state, kind, type)
    if offsets[0].is_uniform and len(set(offsets)) == 1 and buffer.space != "local":
        address = memory.address(buffer, memory.starts(buffer)[0], offsets[0])
        if kind not in ("exchange", "cas") and not is_used:
            update(address, [total(state, kind, operands[0])])
            return []
        if kind == "add" and type.is_integer:
            return _add_in_turn(state, partial(update, address), operands[0])
    vector, element = vectors.type(type), scalar_type(type)

    def update_part(start: str, mask: str | None, *parts: Part) -> Part:
        olds = code.slot(vector)

        def update_lane(lane: str, offset: Part, *values: Part) -> None:
            old = update(memory.address(buffer, start, offset), [vectors.scalar(value) for value in values])
            if is_used:
                code.set(code.pure(f"getelementptr {element}, ptr {olds}, i64 {lane}"), element, old)

        # A plain update is so short that counting the lanes would be much of the work.
        if mask is None and is_own and state.gang.width <= _MAX_UNROLLED_LANES:
            for number, own in enumerate(zip(*map(vectors.scalars, parts), strict=True)):
                update_lane(str(number), *own)
        else:
            readers = [vectors.spilled(part) for part in parts]
            with vectors.each_lane(mask) as lane:
                update_lane(lane, *(read(lane) for read in readers))
        return Part(type, lanes=code.value(f"freeze {vector} {code.get(olds, vector)}"))

    return [update_part(*each) for each in zip(memory.starts(buffer), state.masks, offsets, *operands, strict=True)]


def _add_in_turn(state: GangState, add: Callable[[Sequence[str]], str], parts: Parts) -> Parts:
    """One addition for the gang, as when items claim places in a list. Each lane gets what it would have seen."""
    vectors, wide, type, width = state.vectors, state.wide, parts[0].type, state.gang.width
    zeros, so_far, earlier = wide.number(type, 0), "0", []
    for part, mask in zip(parts, state.masks, strict=True):
        sums = own = vectors.blend(type, mask, vectors.vector(part), zeros) if mask else vectors.vector(part)
        for distance in (1 << level for level in range(width.bit_length() - 1)):
            sums = wide(
                "add", type, sums, vectors.shuffle(type, zeros, sums, range(width - distance, 2 * width - distance))
            )
        earlier.append(wide("add", type, wide("sub", type, sums, own), vectors.splat(type, so_far)))
        so_far = state.scalar("add", type, so_far, vectors.lane(Part(type, lanes=sums), str(width - 1)))
    old = vectors.splat(type, add([so_far]))
    return [Part(type, lanes=wide("add", type, lanes, old)) for lanes in earlier]


def total(state: GangState, kind: str, parts: Parts) -> str:
    """The lanes that are on, combined as an atomic of that kind would."""
    vectors, type, width = state.vectors, parts[0].type, state.gang.width
    combined = nothing = vectors.vector(state[identity(kind, type)][0])
    for part, mask in zip(parts, state.masks, strict=True):
        lanes = vectors.blend(type, mask, vectors.vector(part), nothing) if mask else vectors.vector(part)
        combined = lanes if combined == nothing else _combine(state.wide, kind, type, combined, [lanes])
    for distance in (width >> level for level in range(1, width.bit_length())):
        partners = vectors.shuffle(type, combined, "poison", [lane ^ distance for lane in range(width)])
        combined = _combine(state.wide, kind, type, combined, [partners])
    return vectors.lane(Part(type, lanes=combined), "0")


def _as_bits(emit: LlvmArithmetic, type: Type, value: str) -> str:
    return emit("bitcast", type, value, to=Type.integer(type.bits, signed=False))


def _combine(emit: LlvmArithmetic, kind: str, type: Type, old: str, operands: Sequence[str]) -> str:
    new = operands[-1]
    if kind == "exchange":
        return new
    if kind == "cas":
        bits = Type.integer(type.bits, signed=False)
        return emit("select", type, emit("eq", bits, *(_as_bits(emit, type, x) for x in (old, operands[0]))), new, old)
    if kind in ("min", "max") and type.is_float:
        better = emit("lt", type, *((new, old) if kind == "min" else (old, new)))
        return emit("select", type, emit("or", BOOL, better, emit("ne", type, new, new)), new, old)
    return emit(kind, type, old, new)


def _update(state: GangState, kind: str, type: Type, address: str, operands: Sequence[str]) -> str:
    old = state.code.get(address, scalar_type(type))
    state.code.set(address, scalar_type(type), _combine(state.scalar, kind, type, old, operands))
    return old


def _update_atomically(state: GangState, kind: str, type: Type, address: str, operands: Sequence[str]) -> str:
    code, emit, bits = state.code, state.scalar, Type.integer(type.bits, signed=False)
    if kind == "exchange" or (kind in ("add", "and", "or", "xor") and type.is_integer):
        instruction = "xchg" if kind == "exchange" else kind
        return code.value(f"atomicrmw {instruction} ptr {address}, {scalar_type(type)} {operands[0]} monotonic")
    word, pair = scalar_type(bits), f"{{{scalar_type(bits)}, i1}}"
    again, done = code.name("again"), code.name("after")
    code.place(again)
    seen = code.value(f"load atomic {word}, ptr {address} monotonic, align {type.size}")
    old = emit("bitcast", bits, seen, to=type)
    wanted = _as_bits(emit, type, _combine(emit, kind, type, old, operands))
    # Most minima and maxima change nothing, and then need not take the cache line.
    code.leave_unless(emit("ne", bits, wanted, seen), done)
    outcome = code.value(f"cmpxchg weak ptr {address}, {word} {seen}, {word} {wanted} monotonic monotonic")
    code.branch(code.value(f"extractvalue {pair} {outcome}, 1"), done, again, likely=True)
    code.place(done)
    return old
