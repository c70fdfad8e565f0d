"""Gather to permute: where a gather's lanes tend to lie close together, loads whole registers and permutes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from manycore.compiler.ir import I32, I64, U32, Buffer, Const, Op, Value
from manycore.compiler.passes.vectorize.builder import Place
from manycore.compiler.passes.vectorize.memory.addresses import Addresses
from manycore.compiler.passes.vectorize.memory.shuffles import permute
from manycore.compiler.passes.vectorize.state import Part


def registers_to_try(memory: Addresses, op: Op) -> int:
    """How many registers the load's lanes are likely to lie within; 0 if a permute is not worth trying."""
    state, buffer, pattern = memory.state, op.buffer, memory.state.divergence[op.operands[0]]
    fits = state.target.gathers and buffer.type.size == buffer.unit == 4 and op.operands[0].type is I32
    if not fits or buffer.space == "local" or 32 * state.width != state.target.vector_bits:
        return 0
    if pattern.stride is not None:
        return int(buffer.space == "shared" and pattern.stride == 1 and pattern.guess_age > 0)
    return 2 * state.divergence.is_smooth(op.operands[0])


def load_by_permute(
    memory: Addresses,
    buffer: Buffer,
    offset: Part,
    mask: Value,
    registers: int,
    distances: Sequence[int],
    otherwise: Callable[[], Sequence[Value]],
) -> Sequence[Value]:
    """Loads the elements at each of the distances from `offset`. Lanes that lie too far apart take `otherwise`."""
    build, width, lanes = memory.build, memory.state.width, memory.state.vector(offset)
    span, first = registers * width, build.extract(lanes, 0)
    if registers > 1:
        first = build.op("min", first, build.extract(lanes, width - 1))
    picks = build.op("sub", lanes, first)
    astray = build.op("and", mask, build.op("le", Const(U32, span), build.cast(picks, U32)))
    is_readable = memory.is_readable(buffer, first, min(distances), max(distances) + span - 1)

    def permuted() -> list[Value]:
        at, within = Place(buffer, build.cast(first, I64)), build.by("and", picks, width - 1)
        loaded = ([build.read(at.plus(4 * (d + n * width)), width) for n in range(registers)] for d in distances)
        choices = ([permute(build, within, register) for register in window] for window in loaded)
        return [build.op("select", build.op("eq", picks, within), each[0], each[-1]) for each in choices]

    return build.choose(build.op("and", build.op("not", build.any(astray)), is_readable), permuted, otherwise)
