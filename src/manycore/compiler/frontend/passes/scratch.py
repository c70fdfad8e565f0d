"""Fuses the arrays that a kernel makes, and gives room to those that are left.

A local buffer has a constant length. So the program assumes a range for each word of the argument block that bounds
an array's shape, and a launch outside those ranges is compiled again.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core.sweep_notes import SweepNotes
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.passes import fusion
from manycore.compiler.signature import GRID_WORD

Interval = tuple[int, int]

_LEAST_RANGE = 8  # of a word, so that tiny launches share one program
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    **{"add": operator.add, "sub": operator.sub, "sub_sat": operator.sub, "mul": operator.mul, "min": min, "max": max}
}


def place_arrays(program: ir.Program, notes: SweepNotes) -> None:
    if not notes.shapes:
        return
    bounds = LengthBounds(program, notes)
    fused = fusion.choose(program.body, notes, lambda buffer: bounds.length(buffer)[0] is not None)
    for op in ir.operations(program.body):
        if op.code == "store" and (buffer := op.buffer) in notes.shapes and buffer not in fused and not buffer.length:
            length, words = bounds.length(buffer)
            if length is None:
                raise _too_large(notes, op.position)
            buffer.length = length
            for word, (low, high) in words.items():
                notes.assume_range(word, low, high)
    fusion.rewrite(program.body, fused, notes.shapes)
    for buffer in notes.shapes:
        buffer.length, buffer.ndim, buffer.is_complex, buffer.is_scratch = max(buffer.length, 1), 0, False, True


def _too_large(notes: SweepNotes, position: ir.Position | None) -> Refusal:
    if notes.words is not None:
        most = limits.MAX_SCRATCH_BYTES
        problem = f"this needs an array in memory, and this launch could make it larger than {most:,} bytes"
        return Refusal(problem, "Pass an array as scratch space, or work on smaller parts", position)
    return Refusal(
        "this needs an array in memory, and the launch doesn't bound its size",
        "Take its shape from shapes, integer arguments and slices, or limit a length as in min(n, 100)",
        position,
    )


class LengthBounds:
    """Interval arithmetic on the lengths of scratch arrays."""

    def __init__(self, program: ir.Program, notes: SweepNotes) -> None:
        self.notes, self.group = notes, program.group
        self.inflows = ir.inflows(program.body)
        loops = [node for node in ir.walk(program.body) if isinstance(node, ir.Loop)]
        self.counts = {loop.counter: loop.count for loop in loops if loop.count}
        self.initial = {p: value for loop in loops for p, value in zip(loop.parameters, loop.initial, strict=True)}
        self.carried: dict[ir.Value, Interval] = {}
        self.found: dict[ir.Value, Interval] = {}
        self.words: dict[int, Interval] = {}
        self.rounds = True  # whether to leave room for larger launches

    def length(self, buffer: ir.Buffer) -> tuple[int | None, dict[int, Interval]]:
        """The most elements that a buffer must hold, unless that is too many, and the ranges that this rests on."""
        rounded = self._length(buffer, rounds=True)
        return rounded if rounded[0] is not None or self.notes.words is None else self._length(buffer, rounds=False)

    def _length(self, buffer: ir.Buffer, rounds: bool) -> tuple[int | None, dict[int, Interval]]:
        self.carried, self.words, self.rounds = {}, {}, rounds
        for round in itertools.count():
            self.found, before = {}, dict(self.carried)
            sizes = [math.prod(max(self.of(n)[1], 0) for n in shape) for shape in self.notes.shapes[buffer]]
            for value, (low, high) in list(self.carried.items()):
                least, most = self.union([value, *self.inflows[value]])
                if round > 2 * len(self.carried):  # enough to find each loop, and then to pass a bound through each
                    least, most = value.type.lowest if least < low else low, value.type.highest if most > high else high
                self.carried[value] = least, most
            if self.carried == before:
                break
        length = max(sizes, default=0) * (1 + buffer.is_complex)
        return length if length * buffer.type.size <= limits.MAX_SCRATCH_BYTES else None, self.words

    def union(self, values: Iterable[ir.Value]) -> Interval:
        lows, highs = zip(*map(self.of, values), strict=True)
        return min(lows), max(highs)

    def of(self, value: ir.Value) -> Interval:
        if isinstance(value, ir.Const):
            return value.number, value.number
        if value not in self.found:
            lowest, highest = value.type.lowest, value.type.highest
            low, high = (value.type.is_integer and self.compute(value)) or (lowest, highest)
            if low < lowest or high > highest:  # it may wrap, unless it is a Python int or saturates
                is_held = value.op and (value.op.unbounded or value.op.code == "sub_sat")
                low, high = (max(low, lowest), min(high, highest)) if is_held else (lowest, highest)
            self.found[value] = low, high
        return self.found[value]

    def word(self, number: int, type: ir.Type = ir.I64) -> Interval:
        """A range around what the word holds in this launch."""
        bits = self.notes.words[number] if self.notes.words else 0
        held = int(type.wrap(bits))
        size = max(_LEAST_RANGE, 1 << (abs(held) - 1).bit_length()) if self.rounds else abs(held)
        if held != bits:  # a narrow negative number, or a huge unsigned one
            self.words[number] = bits, bits
            return held, held
        self.words[number] = (max(-size, type.lowest), 0) if held < 0 else (0, min(size, type.highest, ir.I64.highest))
        return self.words[number]

    def compute(self, value: ir.Value) -> Interval | None:
        op = value.op
        if value in self.notes.slices:
            return 0, self.of_slice(*self.notes.slices[value])
        if value in self.counts:
            return 0, max(self.of(self.counts[value])[1] - 1, 0)
        if value in self.initial:
            return self.carried.setdefault(value, self.of(self.initial[value]))
        if op is None:
            return self.union(self.inflows[value]) if value in self.inflows else None
        if op.code in ir.opcodes.ARGUMENTS:
            return self.word(op.word, value.type)
        if op.code in ("global_id", "group_id"):
            return 0, self.word(GRID_WORD + op.axis)[1] - 1
        if op.code == "local_id":
            return 0, self.group[op.axis] - 1
        if op.code == "select":
            return self.union(op.operands[1:])
        if op.code in ir.opcodes.MEMORY or not op.operands or not all(x.type.is_integer for x in op.operands[:2]):
            return None
        return self.of_operation(op.code, *op.operands[:3])

    def of_operation(self, code: str, *operands: ir.Value) -> Interval | None:
        if code == "index":
            return 0, max(self.of(operands[1])[1] - 1, 0)
        if code == "bounded":
            return self.of(operands[1])[0], self.of(operands[2])[1]
        if code in ("cast", "neg"):
            low, high = self.of(operands[0])
            return (low, high) if code == "cast" else (-high, -low)
        if code not in (*_MONOTONIC, "floordiv", "mod", "and", "shl", "shr"):
            return None
        a, b = map(self.of, operands)
        if code in _MONOTONIC:
            corners = list(itertools.starmap(_MONOTONIC[code], itertools.product(a, b)))
        elif code in ("mod", "and"):
            corners = [0, b[1]] if b[0] >= 0 else [0, a[1]] if code == "and" and a[0] >= 0 else []
        elif code == "floordiv":
            corners = [0, *(x // max(b[0], 1) for x in a)] if b[0] >= 0 else [*a, -a[0], -a[1]]
        else:
            shift = operator.lshift if code == "shl" else operator.rshift
            corners = list(itertools.starmap(shift, itertools.product(a, b))) if 0 <= b[0] <= b[1] < 64 else []
        return (min(corners), max(corners)) if corners else None

    def of_slice(self, length: ir.Value, start: ir.Value | None, stop: ir.Value | None) -> int:
        """The most elements of a rising slice. The distance between its ends is often far less than the axis."""
        skipped, left = start.number if isinstance(start, ir.Const) else 0, self.of(length)[1]
        left = min(left, -skipped) if skipped < 0 else left - skipped
        if stop is None or self.of(stop)[0] < 0:
            return max(left + min(self.of(stop)[1] if stop else 0, 0), 0)
        span = _polynomial(stop)
        for term, factor in _polynomial(start).items() if start else ():
            span[term] = span.get(term, 0) - factor
        most = 0
        for term, factor in span.items():
            corners = itertools.product(*map(self.of, term if factor else ()))
            most += max(factor * math.prod(corner) for corner in corners)
        return max(min(most, left), 0)


def _polynomial(value: ir.Value, depth: int = 3) -> dict[tuple[ir.Value, ...], int]:
    """A Python int as a factor for each product of other values."""
    op = value.op
    if isinstance(value, ir.Const):
        return {(): value.number}
    if op is None or not depth or not op.unbounded or op.code not in ("add", "sub", "mul"):
        return {(value,): 1}
    a, b = (_polynomial(operand, depth - 1) for operand in op.operands)
    if op.code == "mul":
        terms = [(tuple(sorted(x + y, key=id)), a[x] * b[y]) for x in a for y in b]
    else:
        terms = [*a.items(), *((term, -factor if op.code == "sub" else factor) for term, factor in b.items())]
    found: dict[tuple[ir.Value, ...], int] = {}
    for term, factor in terms:
        found[term] = found.get(term, 0) + factor
    return found
