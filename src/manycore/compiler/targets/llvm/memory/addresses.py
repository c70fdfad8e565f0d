"""Places the buffers, and computes the addresses and bounds of their elements."""

from __future__ import annotations

from collections.abc import Iterator

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, I64, Buffer
from manycore.compiler.targets.llvm.state import SCRATCH_MARGIN, GangState
from manycore.compiler.targets.llvm.vectors import Part, scalar_type

# Local arrays up to this length go on the stack, where LLVM can turn them into registers.
MAX_REGISTER_LENGTH = 64


class Addresses:
    """Where the buffers lie. A local one has a copy for each part, with a vector of all lanes for each element."""

    def __init__(self, state: GangState) -> None:
        self.state, self.code, self.vectors, self.width = state, state.code, state.vectors, state.gang.width
        used = {op.buffer for op in ir.operations(state.program.body) if op.code in ir.opcodes.MEMORY}
        self._starts = {buffer: self._place(buffer) for buffer in state.program.buffers if buffer in used}
        self._extents = {buffer: self._extent(buffer) for buffer in self._starts}

    def _place(self, buffer: Buffer) -> list[str]:
        state, size, parts = self.state, buffer.length * buffer.type.size, range(self.state.gang.parts)
        if buffer.space != "local":
            return [
                state.word(buffer.word, "ptr") if buffer.space == "global" else state.reserve(size + buffer.type.size)
            ]
        if buffer.length > MAX_REGISTER_LENGTH:
            return [state.reserve(size * self.width) for _ in parts]
        return [self.code.slot(f"[{buffer.length} x {self.vectors.type(buffer.type)}]") for _ in parts]

    def starts(self, buffer: Buffer) -> list[str]:
        return self._starts[buffer] * (1 if buffer.space == "local" else self.state.gang.parts)

    def address(self, buffer: Buffer, start: str, offset: Part, lane: str | None = None) -> str:
        """The address of a lane's element. Without a lane it is lane 0's, and the offset must have a base."""
        step = f"[{buffer.unit} x i8]"
        if lane is None:
            assert offset.base
            # An I32 can't wrap between two parts that both lie in the array.
            is_exact = offset.type is I64 or not (self.state.mask or offset.test)
            base, delta = (offset.base, offset.delta) if is_exact else (self.vectors.scalar(offset), 0)
            first = self.code.pure(f"getelementptr {step}, ptr {start}, {scalar_type(offset.type)} {base}")
            return self.state.offset(first, delta * buffer.unit)
        return self.code.pure(
            f"getelementptr {step}, ptr {start}, {scalar_type(offset.type)} {self.vectors.lane(offset, lane)}"
        )

    def addresses(self, buffer: Buffer, start: str, offset: Part) -> Iterator[str]:
        """The address of every lane's element."""
        if offset.base and not offset.test:
            first = self.address(buffer, start, offset)
            return (self.state.offset(first, lane * offset.stride * buffer.unit) for lane in range(self.width))
        return (self.address(buffer, start, lane) for lane in self.vectors.scalars(offset))

    def lanes_inside(self, buffer: Buffer, offset: Part, first: int, last: int) -> str:
        """The lanes for which all from `offset + first` to `offset + last` can be read."""
        state, type, lanes = self.state, offset.type, self.vectors.vector(offset)
        lowest, highest = (
            self.vectors.splat(type, state.scalar("cast", I64, state.scalar("sub", I64, end, str(reach)), to=type))
            for end, reach in zip(self._extents[buffer], (first, last), strict=True)
        )
        return self.vectors.combine(
            "and", [state.wide("le", type, lowest, lanes), state.wide("le", type, lanes, highest)]
        )

    def is_readable(self, buffer: Buffer, offset: str, first: int, last: int) -> str:
        """Whether all from `offset + first` to `offset + last` lies between the array's lowest and highest elements."""
        scalar, (lowest, highest) = self.state.scalar, self._extents[buffer]
        lowest, highest = scalar("sub", I64, lowest, str(first)), scalar("sub", I64, highest, str(last))
        return scalar("and", BOOL, scalar("le", I64, lowest, offset), scalar("le", I64, offset, highest))

    def _extent(self, buffer: Buffer) -> tuple[str, str]:
        if buffer.space != "global":
            return "0", str(buffer.length - 1 + SCRATCH_MARGIN // 2 // buffer.type.size * (buffer.space == "shared"))
        scalar, lowest, highest = self.state.scalar, "0", "0"
        for axis in buffer.axes:
            length, stride = self.state.word(axis.length_word, "i64"), self.state.word(axis.stride_word, "i64")
            reach = scalar("mul", I64, scalar("sub", I64, length, "1"), stride)
            lowest = scalar("add", I64, lowest, scalar("min", I64, reach, "0"))
            highest = scalar("add", I64, highest, scalar("max", I64, reach, "0"))
        return lowest, highest

    def pointers(self, buffer: Buffer, start: str, type: ir.Type, lanes: str) -> tuple[str, str]:
        text = f"getelementptr [{buffer.unit} x i8], ptr {start}, {self.vectors.type(type)} {lanes}"
        return f"<{self.width} x ptr>", self.code.pure(text)
