"""Builds operations on vectors, folding and merging them as it goes.

Wherever a method takes a vector, a scalar stands for that number in every lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, I64, Buffer, Const, Op, Region, Type, Value
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.vectorize.flow import FlowBuilder

ZERO = Const(I64, 0)
_LINE_BYTES = 64


class Place(NamedTuple):
    """An address: so many bytes after the element at an offset."""

    buffer: Buffer
    offset: Value = ZERO
    displacement: int = 0

    def plus(self, size: int) -> Place:
        return Place(self.buffer, self.offset, self.displacement + size)


def place_of(buffer: Buffer, offset: Value) -> Place:
    if isinstance(offset, Const):
        return Place(buffer, ZERO, offset.number * buffer.unit)
    terms = made_by(offset, "add")
    if terms and offset.type is I64 and isinstance(terms[1], Const):
        return Place(buffer, terms[0], terms[1].number * buffer.unit)
    return Place(buffer, offset)


class VectorBuilder(FlowBuilder):
    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.buffers: list[Buffer] = []  # those that it has made
        self.lookahead = 0  # the bytes beyond each run of global memory that are prefetched
        self._writes: dict[Buffer | None, int] = {}  # how often each buffer, or any global one, has been written

    def append(self, node: ir.Node) -> None:
        """Gives an operation the lanes of its operands."""
        if isinstance(node, Op) and node.result:
            lanes, is_mixed = 0, False
            for operand in node.operands:
                if operand.lanes:
                    lanes = operand.lanes
                elif not isinstance(operand, Const):
                    is_mixed = True
            if lanes and is_mixed:
                node.operands = tuple([self.fit(operand, lanes) for operand in node.operands])
            node.result.lanes = lanes
        self.region.nodes.append(node)

    def do(self, code: str, *operands: Value, attribute: ir.Attribute = None) -> None:
        self.region.nodes.append(Op(code, operands, None, attribute))

    def cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.op("cast", value, type=type)

    def by(self, code: str, value: Value, number: float) -> Value:
        """An operation whose second operand is a constant."""
        return self.op(code, value, Const(value.type, number))

    def reduce(self, code: str, values: Iterable[Value]) -> Value:
        """Combines the different values, as a balanced tree."""
        values = list(dict.fromkeys(values))
        if len(values) == 1:
            return values[0]
        half = len(values) // 2
        return self.op(code, self.reduce(code, values[:half]), self.reduce(code, values[half:]))

    def vector(self, value: Value, lanes: int) -> Value:
        """`value` with exactly that many lanes, even if it is a constant."""
        return value if value.lanes == lanes else self.make("splat", (value,), value.type, lanes)

    def constant(self, type: Type, numbers: Iterable[int]) -> Value:
        numbers = tuple(numbers)
        if len(set(numbers)) == 1:
            return Const(type, numbers[0])
        return self.make("constant", (), type, len(numbers), numbers)

    def pack(self, scalars: Sequence[Value]) -> Value:
        return self.make("pack", tuple(scalars), scalars[0].type, len(scalars)) if len(scalars) > 1 else scalars[0]

    def extract(self, vector: Value, lane: Value | int) -> Value:
        if not vector.lanes:
            return vector
        if same := made_by(vector, "splat"):
            return same[0]
        return self.make("extract", (vector, Const(I64, lane) if isinstance(lane, int) else lane), vector.type, 0)

    def shuffle(self, picks: Iterable[int], *vectors: Value) -> Value:
        """Picks lanes from one vector, or from two of one length, counting on through the second."""
        picks = tuple(picks)
        if len(vectors) == 1 and picks == tuple(range(vectors[0].lanes)):
            return vectors[0]
        return self.make("shuffle", vectors, vectors[0].type, len(picks), picks)

    def reinterpret(self, vector: Value, type: Type) -> Value:
        if vector.type.size == type.size:
            return self.op("bitcast", vector, type=type)
        return self.make("reinterpret", (vector,), type, vector.lanes * vector.type.size // type.size)

    def any(self, *masks: Value) -> Value:
        mask = self.reduce("or", masks)
        return self.make("any", (mask,), BOOL, 0) if mask.lanes else mask

    def all(self, *masks: Value) -> Value:
        mask = self.reduce("and", masks)
        return self.make("all", (mask,), BOOL, 0) if mask.lanes else mask

    def bits(self, mask: Value, width: int) -> Value:
        """An I64 with a bit for each lane."""
        if not mask.lanes:
            return self.op("select", mask, Const(I64, (1 << width) - 1), ZERO)
        return self.make("mask_bits", (mask,), I64, 0)

    @contextmanager
    def each_lane(self, mask: Value, width: int) -> Iterator[Value]:
        """A loop over the lanes that are on. It is short to compile."""
        if width == 1:
            with self.when(mask):
                yield ZERO
        elif mask == TRUE:
            with self.loop({}, Const(I64, width)) as lane:
                yield lane
        else:
            with self.block() as done:
                self.variables[done] = self.bits(mask, width)
                with self.loop({done: 0}):
                    left = self.variables.pop(done)
                    self.leave_unless(self.op("ne", left, ZERO), done)
                    yield self.op("lowest_bit", left)
                    self.variables[done] = self.op("and", left, self.by("add", left, -1))

    def temporary(self, type: Type, length: int, on_stack: bool = True) -> Buffer:
        """Memory of this thread's own. LLVM turns what lies on the stack into registers where it can."""
        self.buffers.append(Buffer("", type, "local" if on_stack else "shared", type.size, length=length))
        return self.buffers[-1]

    def _state_of(self, buffer: Buffer) -> tuple[int, int]:
        return self.epoch, self._writes.get(None if buffer.space == "global" else buffer, 0)

    def changed(self, buffer: Buffer) -> None:
        key = None if buffer.space == "global" else buffer
        self._writes[key] = self._writes.get(key, 0) + 1

    def read(self, at: Place, lanes: int = 0, mask: Value = TRUE, type: Type | None = None) -> Value:
        type = type or at.buffer.type
        key = ("read", at, lanes, mask, type, self._state_of(at.buffer))
        if (result := self.known.get(key)) is None:
            self._prefetch(at, lanes * type.size)
            operands = (at.offset, Const(I64, at.displacement), self.fit(mask, lanes))
            result = self.known[key] = self.fresh("read", operands, type, lanes, at.buffer)
        return result

    def _prefetch(self, at: Place, size: int) -> None:
        is_wanted = self.lookahead and at.buffer.space == "global" and size >= _LINE_BYTES // 2
        for distance in range(at.displacement, at.displacement + size, _LINE_BYTES) if is_wanted else ():
            key = ("prefetch", at.buffer, at.offset, (distance + _LINE_BYTES // 2) // _LINE_BYTES)
            if key not in self.known:
                self.known[key] = TRUE
                self.do("prefetch", at.offset, Const(I64, distance + self.lookahead), attribute=at.buffer)

    def reread(self, at: Place, lanes: int = 0, type: Type | None = None) -> Value:
        return self.fresh("reread", (at.offset, Const(I64, at.displacement)), type or at.buffer.type, lanes, at.buffer)

    def write(self, at: Place, value: Value, lanes: int = 0, mask: Value = TRUE, code: str = "write") -> None:
        operands = (at.offset, Const(I64, at.displacement), self.vector(value, lanes), self.fit(mask, lanes))
        self._prefetch(at, lanes * value.type.size * (code == "write"))
        self.do(code, *operands, attribute=at.buffer)
        self.changed(at.buffer)
        self.known["read", at, lanes, mask, value.type, self._state_of(at.buffer)] = value

    def gather(self, at: Place, lanes: int, mask: Value, type: Type | None = None) -> Value:
        type = type or at.buffer.type
        key = ("gather", at, mask, type, self._state_of(at.buffer))
        if key not in self.known:
            operands = (self.vector(at.offset, lanes), Const(I64, at.displacement), self.fit(mask, lanes))
            self.known[key] = self.fresh("gather", operands, type, lanes, at.buffer)
        return self.known[key]

    def scatter(self, at: Place, value: Value, lanes: int, mask: Value) -> None:
        offsets, values = self.vector(at.offset, lanes), self.vector(value, lanes)
        self.do("scatter", offsets, Const(I64, at.displacement), values, self.fit(mask, lanes), attribute=at.buffer)
        self.changed(at.buffer)

    def spill(self, vector: Value, lanes: int) -> Buffer:
        slot = self.temporary(vector.type, max(1, lanes))
        self.write(Place(slot), vector, lanes)
        return slot

    def lane_reader(self, vector: Value) -> Callable[[Value], Value]:
        """Puts a vector on the stack, from where a loop can read its lanes one by one."""
        if not vector.lanes:
            return lambda lane: vector
        slot = self.spill(vector, vector.lanes)
        return lambda lane: self.read(Place(slot, lane))

    def scalars(self, vector: Value, width: int) -> Iterator[Value]:
        """Each lane. Going through the stack is quicker than picking them from a register.

        Ten times so on Zen 4, where the lanes are the addresses of updates.
        """
        if not vector.lanes:
            return iter([vector] * width)
        slot = self.spill(vector, width)
        return (self.reread(Place(slot, ZERO, lane * vector.type.size)) for lane in range(width))
