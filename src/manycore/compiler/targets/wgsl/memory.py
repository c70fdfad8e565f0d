"""Emits loads, stores and atomics.

Global memory is arrays of 32-bit words, whatever it holds. `$slot4`, `$load4`, `$store4` and `$add4` stand for the
binding of the array whose address is in word 4, until `WgslEntry.link` knows it. Shared arrays, and local ones that
aren't in `scratch`, hold values as registers do.
"""

from __future__ import annotations

from collections import Counter

from manycore.compiler import ir
from manycore.compiler.targets.wgsl.arithmetic import WgslArithmetic
from manycore.compiler.targets.wgsl.plan import BY_COMPARE_AND_SWAP, BoundArray
from manycore.compiler.targets.wgsl.scratch import Scratch
from manycore.compiler.targets.wgsl.unit import WgslUnit

_LOAD_PART = "fn $name(at: u32) -> u32 { return ($$load$word(at >> 2u) >> (8u * (at & 3u))) & ${mask}u; }"

# Neighbours share the word. A bit that stays set is never cleared, so items that store one value can't undo each other.
_STORE_PART = """\
fn $name(at: u32, bits: u32) {
    let shift = 8u * (at & 3u);
    atomicAnd(&$$slot$word[at >> 2u], ~((~bits & ${mask}u) << shift));
    atomicOr(&$$slot$word[at >> 2u], (bits & ${mask}u) << shift);
}"""

_COMPARE_AND_SWAP = """\
fn $name(at: u32, expected: u32, bits: u32) -> u32 {
    var seen = expected;
    loop {
        let attempt = atomicCompareExchangeWeak(&$memory[at], expected, bits);
        seen = attempt.old_value;
        if attempt.exchanged | (seen != expected) { break; }
    }
    return seen;
}"""

_SWAP_HALF_WORD = """\
fn $name(at: u32, expected: u32, bits: u32) -> u32 {
    let shift = 8u * (at & 2u);
    var seen = atomicLoad(&$memory[at >> 2u]);
    loop {
        if ((seen >> shift) & 0xffffu) != expected { break; }
        let attempt = atomicCompareExchangeWeak(&$memory[at >> 2u], seen, seen ^ ((expected ^ bits) << shift));
        if attempt.exchanged { break; }
        seen = attempt.old_value;
    }
    return seen >> shift;
}"""


def block_word(number: int) -> str:
    """A word of the argument block, as a pair."""
    return f"block.words[{number // 2}].{'zw' if number % 2 else 'xy'}"


class WgslMemory:
    def __init__(self, unit: WgslUnit, program: ir.Program) -> None:
        self.unit = unit
        self.arithmetic = WgslArithmetic(unit)
        self.program = program
        self.accesses = [op for op in ir.operations(program.body) if op.code in ir.opcodes.MEMORY]
        used = {op.buffer for op in self.accesses}
        self.names = {buffer: f"{buffer.space}{n}" for n, buffer in enumerate(program.buffers) if buffer in used}
        self.atomic = {op.buffer for op in self.accesses if op.code in ir.opcodes.ATOMICS}
        mixed = {op.buffer for op in self.accesses if op.code != "atomic_add"}
        sums = {buffer for buffer in self.atomic - mixed if buffer.space == "global" and buffer.type is ir.F32}
        self.sums = sums if unit.target.adds_floats else set()
        self.scratch = Scratch(unit, (buffer for buffer in self.names if buffer.space == "local"))

    def arrays(self) -> tuple[BoundArray, ...]:
        loops = (node for node in ir.walk(self.program.body) if isinstance(node, ir.Loop))
        repeated = {op for loop in loops for op in ir.operations(loop)}
        counts = Counter(op.buffer for op in self.accesses for _ in range(1 + (op in repeated)))
        written = self.program.written
        return tuple(
            BoundArray(
                number,
                buffer.word,
                written=buffer in written,
                atomic=buffer in self.atomic or (buffer in written and buffer.unit < 4),
                accesses=counts[buffer],
                is_sum=buffer in self.sums,
            )
            for number, buffer in enumerate(self.program.buffers)
            if buffer.space == "global" and buffer in self.names
        )

    def sizes(self) -> dict[ir.Buffer, int]:
        shared = {b: max(1, b.length) * max(4, b.type.size) for b in self.names if b.space == "shared"}
        local = {buffer: buffer.length * buffer.type.size for buffer in self.names if buffer.space == "local"}
        return {buffer: -(-size // 16) * 16 for buffer, size in shared.items()} | local

    def declarations(self, space: str) -> list[str]:
        lines = []
        for buffer, name in self.names.items():
            if buffer.space != space or buffer in self.scratch.starts:
                continue
            if space == "global":  # where it starts: in words, or in bytes if its elements aren't whole words
                lines.append(f"let {name} = {block_word(buffer.word)}.x{' >> 2u' * (buffer.unit >= 4)};")
                continue
            element = "atomic<u32>" if buffer in self.atomic else self.unit.type(buffer.type)
            lines.append(f"var{'<workgroup>' * (space == 'shared')} {name}: array<{element}, {max(1, buffer.length)}>;")
        return lines

    def emit(self, op: ir.Op, operands: list[str]) -> str:
        """An expression if `op` has a result, else statements."""
        unit, buffer = self.unit, op.buffer
        name, type = self.names[buffer], buffer.type
        if buffer in self.scratch.starts:
            return self.scratch.emit(op, operands)
        if op.code == "clear":
            return f"for (var n = 0u; n < {buffer.length}u; n++) {{ {name}[n] = {unit.literal(type, 0)}; }}"
        at = unit.word(operands[0], op.operands[0].type)
        if buffer.space == "global":
            step = buffer.unit // 4 if buffer.unit >= 4 else buffer.unit
            at = f"{name} + {at}" + (f" * {step}u" if step > 1 else "")
        if op.code in ir.opcodes.ATOMICS:
            return unit.of_word(self._atomic(op.code.removeprefix("atomic_"), buffer, at, operands[1:]), type)
        if buffer.space == "global":
            return self._load(buffer, at) if op.code == "load" else self._store(buffer, at, operands[1])
        if buffer not in self.atomic:
            return f"{name}[{at}]" if op.code == "load" else f"{name}[{at}] = {operands[1]};"
        if op.code == "load":
            return unit.of_word(f"atomicLoad(&{name}[{at}])", type)
        return f"atomicStore(&{name}[{at}], {unit.word(operands[1], type)});"

    def _part(self, verb: str, template: str, buffer: ir.Buffer) -> str:
        size = 8 * buffer.unit
        return self.unit.helper(f"mc_{verb}{size}_{buffer.word}", template, word=buffer.word, mask=(1 << size) - 1)

    def _load(self, buffer: ir.Buffer, at: str) -> str:
        size = buffer.type.size
        if buffer.unit >= 4:
            words = [f"$load{buffer.word}({at}{' + 1u' * n})" for n in range(size // 4)]
        else:
            load = self._part("load", _LOAD_PART, buffer)
            parts = [f"({load}({at} + {n}u) << {8 * (n % 4)}u)" for n in range(0, size, buffer.unit)]
            words = [f"({' | '.join(parts[n : n + 4])})" for n in range(0, len(parts), 4)]
        return self.unit.of_words(words, buffer.type)

    def _store(self, buffer: ir.Buffer, at: str, value: str) -> str:
        type, words = buffer.type, self.unit.words(value, buffer.type)
        if buffer.unit >= 4:
            return " ".join(f"$store{buffer.word}({at}{' + 1u' * n}, {word});" for n, word in enumerate(words))
        store = self._part("store", _STORE_PART, buffer)
        places = range(0, type.size, buffer.unit)
        return " ".join(f"{store}({at} + {n}u, {words[n // 4]} >> {8 * (n % 4)}u);" for n in places)

    def _atomic(self, kind: str, buffer: ir.Buffer, at: str, values: list[str]) -> str:
        """Gives the old bits."""
        unit, type = self.unit, buffer.type
        assert type.size == buffer.unit == 4 or (kind, type) == ("cas", ir.U16), "the front end refuses any other"
        memory = f"$slot{buffer.word}" if buffer.space == "global" else self.names[buffer]
        name, words = f"mc_{kind}_{self.names[buffer]}", ", ".join(unit.word(value, type) for value in values)
        if buffer in self.sums:
            return f"$add{buffer.word}({at}, {values[0]})"
        if kind == "cas":
            template = _SWAP_HALF_WORD if buffer.space == "global" and type is ir.U16 else _COMPARE_AND_SWAP
            return f"{unit.helper(name, template, memory=memory)}({at}, {words})"
        if kind == "exchange" or type is ir.U32 or (type is ir.I32 and kind not in ("min", "max")):
            return f"atomic{kind.capitalize()}(&{memory}[{at}], {words})"
        combined = self.arithmetic.combine(kind, type, "a", "b")
        unit.helper(name, BY_COMPARE_AND_SWAP, memory=memory, T=unit.type(type), combined=combined)
        return f"{name}({at}, {values[0]})"
