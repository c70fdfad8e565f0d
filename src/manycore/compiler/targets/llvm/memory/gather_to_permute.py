"""Gather to permute: where a gather's lanes tend to lie close together, loads whole registers and permutes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from manycore.compiler.ir import BOOL, I32, I64, U32, Buffer, Op
from manycore.compiler.targets.llvm.memory.addresses import Addresses
from manycore.compiler.targets.llvm.memory.shuffles import permute
from manycore.compiler.targets.llvm.vectors import Part


def registers_to_try(memory: Addresses, op: Op) -> int:
    """How many registers the load's lanes are likely to lie within; 0 if a permute is not worth trying."""
    state, buffer, pattern = memory.state, op.buffer, memory.state.divergence[op.operands[0]]
    fits = state.machine.gathers(4) and buffer.type.size == buffer.unit == 4 and op.operands[0].type is I32
    if not fits or buffer.space == "local" or 32 * state.gang.width != state.machine.vector_bits:
        return 0
    if pattern.stride is not None:
        return int(buffer.space == "shared" and pattern.stride == 1 and pattern.guess_age > 0)
    return 2 * state.divergence.is_smooth(op.operands[0])


def load_by_permute(
    memory: Addresses,
    buffer: Buffer,
    offset: Part,
    mask: str | None,
    registers: int,
    distances: Sequence[int],
    otherwise: Callable[[], Sequence[str]],
) -> Sequence[str]:
    """Loads the elements at each of the distances from `offset`. Lanes that lie too far apart take `otherwise`."""
    state, code, vectors, width = memory.state, memory.code, memory.vectors, memory.width
    scalar, wide, span, vector = state.scalar, state.wide, registers * width, vectors.type(buffer.type)
    lanes = Part(I32, lanes=vectors.vector(offset))
    first = vectors.lane(lanes, "0")
    if registers > 1:
        first = scalar("min", I32, first, vectors.lane(lanes, str(width - 1)))
    picks = wide("sub", I32, vectors.vector(lanes), vectors.splat(I32, first))
    astray = wide("le", U32, wide.number(U32, span), picks)
    first = scalar("cast", I32, first, to=I64)
    is_near = scalar("not", BOOL, vectors.any(vectors.within([mask] if mask else None, [astray])))
    is_readable = memory.is_readable(buffer, first, min(distances), max(distances) + span - 1)

    def permuted() -> list[str]:
        address = memory.address(buffer, memory.starts(buffer)[0], Part(I64, first))
        places = [[state.offset(address, 4 * (d + n * width)) for n in range(registers)] for d in distances]
        return [
            _permute(memory, buffer, [code.value(f"load {vector}, ptr {p}, align 1") for p in x], picks) for x in places
        ]

    return code.choose_all(scalar("and", BOOL, is_near, is_readable), vector, len(distances), permuted, otherwise)


def _permute(memory: Addresses, buffer: Buffer, registers: list[str], picks: str) -> str:
    vectors, wide = memory.vectors, memory.state.wide
    within = wide("and", I32, picks, wide.number(I32, memory.width - 1))
    low, *high = (permute(vectors, buffer.type, lanes, within) for lanes in registers)
    return vectors.blend(buffer.type, wide("eq", I32, picks, within), low, *high) if high else low
