"""Moves elements between lanes and between registers."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.ir import I32, Type
from manycore.compiler.targets.llvm.vectors import Part, Vectors, scalar_type

SEGMENT_BYTES = 16  # shuffles within this many bytes of a register are cheap everywhere


def permute(vectors: Vectors, type: Type, lanes: str, picks: str) -> str:
    """Each lane takes the one that its I32 in `picks` names. LLVM makes one instruction of this."""
    pure, vector, result = vectors.code.pure, vectors.type(type), "poison"
    for lane in range(vectors.width):
        picked = pure(f"extractelement {vector} {lanes}, i32 {vectors.lane(Part(I32, lanes=picks), str(lane))}")
        result = pure(f"insertelement {vector} {result}, {scalar_type(type)} {picked}, i32 {lane}")
    return result


def transpose_square(vectors: Vectors, type: Type, registers: Sequence[str]) -> list[str]:
    """Transposes as many registers as lanes: first within segments, and then the segments themselves."""
    width, side = vectors.width, SEGMENT_BYTES // type.size
    blocks = [_transpose(vectors, type, registers[first : first + side]) for first in range(0, width, side)]
    evens = [place for place in range(2 * width) if place // side % 2 == 0]
    for _ in range(len(blocks).bit_length() - 1):
        blocks = [
            [vectors.shuffle(type, a, b, [pick + odd for pick in evens]) for a, b in zip(low, high, strict=True)]
            for odd in (0, side)
            for low, high in zip(blocks[::2], blocks[1::2], strict=True)
        ]
    return [register for block in blocks for register in block]


def by_element(vectors: Vectors, type: Type, segments: Sequence[str], side: int) -> list[str]:
    """A register for each element, from a vector of `side` elements for each lane."""
    if _makes_squares(vectors, type, side):
        return _transpose(vectors, type, [_join(vectors, type, segments[n::side], side) for n in range(side)])
    if (side, type.size) == (2, 4):
        return _unzip_pairs(vectors, type, segments)
    length, whole = side * vectors.width, _join(vectors, type, segments, side)
    return [vectors.shuffle(type, whole, "poison", range(n, length, side), length) for n in range(side)]


def _unzip_pairs(vectors: Vectors, type: Type, pairs: Sequence[str]) -> list[str]:
    """Separates pairs: each is inserted as one wide element, and shuffles within segments pick it apart."""
    pure, width, halves = vectors.code.pure, vectors.width, ["poison", "poison"]
    half = f"<{width // 2} x double>"
    for lane, pair in enumerate(pairs):
        wide, side = pure(f"bitcast <2 x {scalar_type(type)}> {pair} to double"), lane // 2 % 2
        halves[side] = pure(f"insertelement {half} {halves[side]}, double {wide}, i32 {lane // 4 * 2 + lane % 2}")
    low, high = (pure(f"bitcast {half} {lanes} to {vectors.type(type)}") for lanes in halves)
    picks = [lane // 2 % 2 * width + lane // 4 * 4 + lane % 2 * 2 for lane in range(width)]
    return [vectors.shuffle(type, low, high, [pick + element for pick in picks]) for element in (0, 1)]


def by_lane(vectors: Vectors, type: Type, registers: Sequence[str]) -> list[str]:
    """Undoes `by_element`."""
    side, width = len(registers), vectors.width
    if _makes_squares(vectors, type, side):
        mixed = _transpose(vectors, type, registers)
        places = [(mixed[lane % side], lane - lane % side, width) for lane in range(width)]
    else:
        whole = woven(vectors, type, registers)
        places = [(whole, lane * side, side * width) for lane in range(width)]
    return [vectors.shuffle(type, source, "poison", range(at, at + side), length) for source, at, length in places]


def woven(vectors: Vectors, type: Type, registers: Sequence[str]) -> str:
    """One long vector, with each lane's elements together."""
    width, count = vectors.width, len(registers)
    padded = [*registers, *["poison"] * ((1 << (count - 1).bit_length()) - count)]
    picks = [element * width + lane for lane in range(width) for element in range(count)]
    return vectors.shuffle(type, _join(vectors, type, padded, width), "poison", picks, len(padded) * width)


def _makes_squares(vectors: Vectors, type: Type, side: int) -> bool:
    return side == min(vectors.width, SEGMENT_BYTES // type.size)


def _join(vectors: Vectors, type: Type, pieces: Sequence[str], length: int) -> str:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [vectors.shuffle(type, low, high, range(2 * length), length) for low, high in pairs]
        length *= 2
    return pieces[0]


def _transpose(vectors: Vectors, type: Type, registers: Sequence[str]) -> list[str]:
    """Transposes the square that each segment of the registers makes, by interleaving halves again and again."""
    side, width = len(registers), vectors.width
    low = [lane // side * side + lane % side // 2 + lane % 2 * width for lane in range(width)]
    high = [pick + side // 2 for pick in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(registers[: side // 2], registers[side // 2 :], strict=True)
        registers = [vectors.shuffle(type, a, b, picks) for a, b in pairs for picks in (low, high)]
    return list(registers)
