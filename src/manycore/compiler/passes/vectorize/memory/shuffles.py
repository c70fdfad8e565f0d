"""Moves elements between lanes and between registers."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.ir import F64, Type, Value
from manycore.compiler.passes.vectorize.builder import Place, VectorBuilder

SEGMENT_BYTES = 16  # shuffles within this many bytes of a register are cheap everywhere


def permute(build: VectorBuilder, picks: Value, table: Value) -> Value:
    """Each lane takes the one of `table` that it names in `picks`."""
    if not table.lanes:
        return table
    lanes = picks.lanes or table.lanes
    return build.make("permute", (build.vector(picks, lanes), table), table.type, lanes)


def reversed_lanes(build: VectorBuilder, vector: Value) -> Value:
    picks = tuple(reversed(range(vector.lanes)))
    if vector.op and vector.op.code == "shuffle" and vector.op.numbers == picks:
        source = vector.op.operands[0]
        return source if source.lanes == vector.lanes else build.shuffle(range(vector.lanes), source)
    return build.shuffle(picks, vector) if picks else vector


def transpose_square(build: VectorBuilder, registers: Sequence[Value]) -> list[Value]:
    """Transposes as many registers as lanes: first within segments, and then the segments themselves."""
    width, side = len(registers), SEGMENT_BYTES // registers[0].type.size
    blocks = [_transpose(build, registers[first : first + side]) for first in range(0, width, side)]
    evens = [place for place in range(2 * width) if place // side % 2 == 0]
    for _ in range(len(blocks).bit_length() - 1):
        blocks = [
            [build.shuffle([pick + odd for pick in evens], a, b) for a, b in zip(low, high, strict=True)]
            for odd in (0, side)
            for low, high in zip(blocks[::2], blocks[1::2], strict=True)
        ]
    return [register for block in blocks for register in block]


def load_segments(build: VectorBuilder, places: Sequence[Place], type: Type, side: int) -> list[Value]:
    """Loads `side` elements at each lane's place, and gives a register for each element."""
    width = len(places)
    if side == 1:
        return [build.pack([build.read(at, type=type) for at in places])]
    if (side, type.size) == (2, 4) and width >= 4:
        # Each pair is inserted as one wide element, and shuffles within segments pick it apart.
        pairs = [build.read(at, type=F64) for at in places]
        halves = (build.pack([pairs[n] for n in range(width) if n // 2 % 2 == half]) for half in (0, 1))
        low, high = (build.reinterpret(half, type) for half in halves)
        picks = [lane // 2 % 2 * width + lane // 4 * 4 + lane % 2 * 2 for lane in range(width)]
        return [build.shuffle([pick + element for pick in picks], low, high) for element in (0, 1)]
    segments = [build.vector(build.read(at, side, type=type), side) for at in places]
    if _makes_squares(type, width, side):
        return _transpose(build, [join(build, segments[n::side]) for n in range(side)])
    whole = join(build, segments)
    return [build.shuffle(range(n, side * width, side), whole) for n in range(side)]


def by_lane(build: VectorBuilder, registers: Sequence[Value]) -> list[Value]:
    """A short vector for each lane, with its elements of the registers."""
    side, width = len(registers), registers[0].lanes
    if _makes_squares(registers[0].type, width, side):
        mixed = _transpose(build, registers)
        places = [(mixed[lane % side], lane - lane % side) for lane in range(width)]
    else:
        whole = woven(build, registers)
        places = [(whole, lane * side) for lane in range(width)]
    return [build.shuffle(range(at, at + side), source) for source, at in places]


def woven(build: VectorBuilder, registers: Sequence[Value]) -> Value:
    """One long vector, with each lane's elements together."""
    width, count = registers[0].lanes, len(registers)
    picks = [element * width + lane for lane in range(width) for element in range(count)]
    return build.shuffle(picks, join(build, padded(registers)))


def padded(registers: Sequence[Value]) -> list[Value]:
    """With the last repeated, up to a power of two."""
    return [*registers, *[registers[-1]] * ((1 << (len(registers) - 1).bit_length()) - len(registers))]


def join(build: VectorBuilder, pieces: Sequence[Value]) -> Value:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [build.shuffle(range(2 * low.lanes), low, high) for low, high in pairs]
    return pieces[0]


def _makes_squares(type: Type, width: int, side: int) -> bool:
    return side == min(width, SEGMENT_BYTES // type.size)


def _transpose(build: VectorBuilder, registers: Sequence[Value]) -> list[Value]:
    """Transposes the square that each segment of the registers makes, by interleaving halves again and again."""
    side, width = len(registers), registers[0].lanes
    low = [lane // side * side + lane % side // 2 + lane % 2 * width for lane in range(width)]
    high = [pick + side // 2 for pick in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(registers[: side // 2], registers[side // 2 :], strict=True)
        registers = [build.shuffle(picks, a, b) for a, b in pairs for picks in (low, high)]
    return list(registers)
