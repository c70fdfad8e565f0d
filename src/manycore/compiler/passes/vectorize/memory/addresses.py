"""Lays out the local arrays, and computes the addresses and bounds of elements."""

from __future__ import annotations

from collections.abc import Iterator

from manycore.compiler.ir import I32, I64, Buffer, Const, Op, Value
from manycore.compiler.passes.vectorize.builder import ZERO, Place, place_of
from manycore.compiler.passes.vectorize.plan import SCRATCH_MARGIN
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts, varying

# Local arrays up to this length go on the stack, where LLVM can turn them into registers.
MAX_REGISTER_LENGTH = 64
_MAX_STACK_BYTES = 4096


class Addresses:
    """A local array has a copy for each part of the gang, with a vector of all lanes for each element."""

    def __init__(self, state: GangState) -> None:
        self.state, self.build = state, state.build
        self._copies: dict[Buffer, list[Buffer]] = {}

    def homes(self, buffer: Buffer) -> list[Buffer]:
        """The memory that stands for `buffer`, for each part."""
        state, gang = self.state, self.state.plan.gang
        if buffer.space != "local":
            return [buffer] * len(state.masks)
        if buffer not in self._copies:
            length = buffer.length * gang.width
            on_stack = buffer.length <= MAX_REGISTER_LENGTH or length * buffer.type.size <= _MAX_STACK_BYTES
            self._copies[buffer] = [self.build.temporary(buffer.type, length, on_stack) for _ in range(gang.parts)]
        return [self._copies[buffer][state.turn.part]] * len(state.masks) if state.turn else self._copies[buffer]

    def offsets(self, op: Op) -> Parts:
        """The offsets into `homes`."""
        offsets = self.state[op.operands[0]]
        is_interleaved = op.buffer.space == "local" and self.state.plan.gang.width > 1
        return self.state.per_part(self.interleave, offsets) if is_interleaved else offsets

    def interleave(self, offset: Part) -> Part:
        state, build, width = self.state, self.build, self.state.plan.gang.width
        if offset.base and not offset.test:
            first, stride = build.by("mul", state.scalar(offset), width), offset.stride * width
            if state.turn:
                return Part(offset.type, build.op("add", first, build.cast(state.turn.lane, offset.type)), stride)
            return Part(offset.type, first, stride + 1)
        lane = build.cast(state.turn.lane, I32) if state.turn else build.constant(I32, range(width))
        return varying(build.op("add", build.by("mul", build.cast(state.vector(offset), I32), width), lane))

    def first(self, buffer: Buffer, offset: Part) -> Place:
        """The address of lane 0's element. The offset must have a base."""
        assert offset.base
        # An I32 can't wrap between two parts that both lie in the array.
        if not offset.delta or offset.type is I64 or not (self.state.is_masked or offset.test):
            return place_of(buffer, offset.base).plus(offset.delta * buffer.unit)
        return place_of(buffer, self.state.scalar(offset))

    def beside(self, at: Place, lane: Value) -> Place:
        """The address of a lane's element, in the run that starts there."""
        build, buffer = self.build, at.buffer
        step = build.by("mul", lane, buffer.type.size // buffer.unit)
        return Place(buffer, build.op("add", build.cast(at.offset, I64), step), at.displacement)

    def addresses(self, buffer: Buffer, offset: Part) -> Iterator[Place]:
        """The address of every lane's element."""
        state = self.state
        if offset.base and not offset.test:
            first = self.first(buffer, offset)
            return (first.plus(lane * offset.stride * buffer.unit) for lane in range(state.width))
        return (Place(buffer, lane) for lane in self.build.scalars(state.vector(offset), state.width))

    def lanes_inside(self, buffer: Buffer, offsets: Value, first: int, last: int) -> Value:
        """The lanes for which all from `offset + first` to `offset + last` can be read."""
        build = self.build
        lowest, highest = (
            build.cast(build.by("add", end, -reach), offsets.type)
            for end, reach in zip(self.extent(buffer), (first, last), strict=True)
        )
        return build.op("and", build.op("le", lowest, offsets), build.op("le", offsets, highest))

    def is_readable(self, buffer: Buffer, offset: Value, first: int, last: int) -> Value:
        """Whether all from `offset + first` to `offset + last` lies between the array's lowest and highest elements."""
        return self.lanes_inside(buffer, self.build.cast(offset, I64), first, last)

    def extent(self, buffer: Buffer) -> tuple[Value, Value]:
        """The lowest and the highest offset that can be read."""
        if buffer.space != "global":
            spare = SCRATCH_MARGIN // 2 // buffer.type.size * (buffer.space == "shared")
            return ZERO, Const(I64, buffer.length - 1 + spare)
        build, known = self.build, self.state.program.known_words
        lowest: Value = ZERO
        highest: Value = ZERO
        for axis in buffer.axes:
            length, stride = (
                Const(I64, known[word]) if word in known else build.make(code, (), I64, 0, axis)
                for code, word in (("length", axis.length_word), ("stride", axis.stride_word))
            )
            reach = build.op("mul", build.by("add", length, -1), stride)
            lowest = build.op("add", lowest, build.by("min", reach, 0))
            highest = build.op("add", highest, build.by("max", reach, 0))
        return lowest, highest
