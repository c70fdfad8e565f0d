"""Keeps large local arrays in a storage buffer.

wgpu zeroes a variable with a store for each element, and lavapipe takes minutes to compile thousands of those. Word n
of a piece's items lies side by side in the buffer, so that neighbours touch neighbouring addresses.
"""

from __future__ import annotations

from collections.abc import Iterable

from manycore.compiler import ir
from manycore.compiler.targets.wgsl.unit import WgslUnit

_MOST_PRIVATE_ELEMENTS = 512

_PLACE = """\
fn $name(word: u32) -> u32 {
    return ((word * block.extent0 + item.z) * block.extent1 + item.y) * block.extent2 + item.x;
}"""

_STORE_PART = """\
fn $name(at: u32, mask: u32, bits: u32) {
    let place = mc_place(at >> 2u);
    let shift = 8u * (at & 3u);
    scratch[place] = (scratch[place] & ~(mask << shift)) | ((bits & mask) << shift);
}"""


class Scratch:
    def __init__(self, unit: WgslUnit, local_arrays: Iterable[ir.Buffer]) -> None:
        self.unit = unit
        self.starts: dict[ir.Buffer, int] = {}  # in words
        self.words = elements = 0  # of one item
        for buffer in sorted(local_arrays, key=lambda buffer: buffer.length):
            elements += buffer.length
            if elements > _MOST_PRIVATE_ELEMENTS:
                self.starts[buffer] = self.words
                self.words += _words(buffer)
                unit.helper("mc_place", _PLACE)

    def emit(self, op: ir.Op, operands: list[str]) -> str:
        unit, type, start = self.unit, op.buffer.type, self.starts[op.buffer]
        if op.code == "clear":
            return f"for (var n = {start}u; n < {start + _words(op.buffer)}u; n++) {{ scratch[mc_place(n)] = 0u; }}"
        index = unit.word(operands[0], op.operands[0].type)
        if type.size < 4:
            at = f"({4 * start}u + {index} * {type.size}u)"
            if op.code == "load":
                return unit.of_word(f"(scratch[mc_place({at} >> 2u)] >> (8u * ({at} & 3u)))", type)
            store = unit.helper("mc_store_part", _STORE_PART)
            return f"{store}({at}, {(1 << 8 * type.size) - 1}u, {unit.word(operands[1], type)});"
        places = [f"scratch[mc_place({start + n}u + {index} * {type.size // 4}u)]" for n in range(type.size // 4)]
        if op.code == "load":
            return unit.of_words(places, type)
        return " ".join(f"{place} = {word};" for place, word in zip(places, unit.words(operands[1], type), strict=True))


def _words(buffer: ir.Buffer) -> int:
    return -(-buffer.length * buffer.type.size // 4)
