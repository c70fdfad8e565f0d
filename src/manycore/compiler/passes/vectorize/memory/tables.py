"""Looks up a short row in registers, where a gather would fetch each lane's element from memory."""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.analysis.assumptions import known_extent
from manycore.compiler.ir import I32, I64, U32, Buffer, Const, Op, Value
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.vectorize.builder import ZERO, Place
from manycore.compiler.passes.vectorize.memory.addresses import Addresses
from manycore.compiler.passes.vectorize.memory.shuffles import join, permute
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts

_MAX_REGISTERS = 8


def load_from_table(memory: Addresses, op: Op, otherwise: Callable[[Part, Value], Value]) -> list[Value] | None:
    """The lanes of each part, if the load is likely to stay within a short row that all of them share."""
    state, build, buffer, offset = memory.state, memory.build, op.buffer, op.operands[0]
    target, size = state.target, max(4, buffer.type.size)
    if state.divergence[offset].stride is not None or buffer.space == "local" or buffer.unit != buffer.type.size:
        return None
    lanes = target.vector_bits // (8 * size)
    if not target.gathers or (size == 8 and not target.mask_registers) or state.width not in (lanes, 2 * lanes):
        return None
    whole, row = _lengths(state, buffer)
    most = _MAX_REGISTERS * lanes // (1 if target.mask_registers else 2)
    starts = _row_start(state, offset, row) if 0 < row <= most and row != whole and not 0 < whole <= 2 * lanes else None
    length = row if starts else whole
    if not 0 < length <= most:
        return None

    def load(start: Part, at: Part, mask: Value) -> Value:
        first = build.cast(state.scalar(start), I64)
        picks = build.op("sub", state.vector(at), build.cast(first, at.type))
        is_inside: Value = TRUE
        if length != whole:
            astray = build.op(
                "or", build.op("lt", picks, Const(at.type, 0)), build.op("le", Const(at.type, length), picks)
            )
            is_inside = build.op("not", build.any(build.op("and", mask, astray)))
            is_inside = build.op("and", is_inside, memory.is_readable(buffer, first, 0, length - 1))
        found = build.choose(
            is_inside,
            lambda: [_look_up(memory, Place(buffer, first), length, lanes, build.cast(picks, I32))],
            lambda: [otherwise(at, mask)],
        )
        return found[0]

    return state.per_part(load, starts or state.uniform(ZERO), state[offset], state.masks)


def _lengths(state: GangState, buffer: Buffer) -> tuple[int, int]:
    """The elements from the first to the last, and those of a row. Either is 0 if it isn't known."""
    if buffer.space == "shared":
        return buffer.length, 0
    words = state.program.known_words
    row = words.get(buffer.axes[-1].length_word, 0) if buffer.ndim and buffer.is_dense and not buffer.is_complex else 0
    return known_extent(buffer, words), row


def _row_start(state: GangState, offset: Value, length: int) -> Parts | None:
    """Guesses it from the terms that are the same in all lanes, if just one other is added to them or taken away."""
    build, (terms, constant) = state.build, affine_form(offset)
    own = [factor for value, factor in terms.items() if state.divergence.varies(value)]
    shared = [value for value in terms if not state.divergence.varies(value)]
    if own not in ([1], [-1]) or any(value not in state.values for value in shared):
        return None

    def start(*parts: Part) -> Part:
        total: Value = Const(offset.type, constant - (length - 1) * (own == [-1]))
        for value, part in zip(shared, parts, strict=False):
            total = build.op("add", total, build.by("mul", build.cast(state.scalar(part), offset.type), terms[value]))
        return Part(offset.type, total)

    return state.per_part(start, *(state[value] for value in shared), state.uniform(ZERO))


def _look_up(memory: Addresses, start: Place, length: int, lanes: int, picks: Value) -> Value:
    """Picks from so many elements, of which a register holds `lanes`."""
    state, build, type = memory.state, memory.build, start.buffer.type
    if not picks.lanes:
        return build.read(memory.beside(start, build.cast(picks, I64)))
    registers = []
    for first in range(0, length, lanes):
        count = min(lanes, length - first)
        loaded = build.vector(build.read(start.plus(first * type.size), count), count)
        loaded = build.shuffle((min(lane, count - 1) for lane in range(lanes)), loaded)
        registers.append(build.cast(loaded, U32) if type.size < 4 else loaded)
    span = lanes * (2 if state.target.mask_registers and (len(registers) > 1 or type.size == 8) else 1)
    registers += registers[-1:] * (-len(registers) % (span // lanes))
    tables = [join(build, registers[n : n + span // lanes]) for n in range(0, len(registers), span // lanes)]
    pieces = []
    for first in range(0, state.width, lanes):
        own = build.shuffle(range(first, first + lanes), picks)
        within = build.by("and", own, span - 1)
        found = permute(build, within, tables[0])
        for number, table in enumerate(tables[1:], 1):
            found = build.op("select", build.by("lt", own, number * span), found, permute(build, within, table))
        pieces.append(found)
    return build.cast(join(build, pieces), type)
