"""Turns the indices of each element into one offset. It is the last pass that lowers the high level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.ir import I64, Const, Op, Value


def lower_indices(program: ir.Program) -> ir.Program:
    offsets = _Offsets()
    program = offsets.rewrite(program)
    program.body.body.nodes[:0] = offsets.prologue.region.nodes
    return replace(program, is_high=False)


class _Offsets(Expander):
    def __init__(self) -> None:
        super().__init__()
        self.prologue = ir.Builder(ir.Region())
        self.strides: dict[ir.Buffer, list[Value]] = {}

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if op.code != "element":
            return super().expand(op, operands)
        offset: Value = Const(I64, 0)
        for (index,), stride in zip(operands, self._strides(op.buffer), strict=True):
            offset = self.build.add(offset, self.build.multiply(index, stride))
        return (offset,)

    def _strides(self, buffer: ir.Buffer) -> list[Value]:
        if buffer not in self.strides:
            part = buffer.type.size // buffer.unit
            varying = buffer.axes[: buffer.ndim - buffer.is_dense]
            strides = self.strides[buffer] = [self.prologue.op("stride", attribute=axis) for axis in varying]
            strides += [Const(I64, part * (1 + buffer.is_complex))] * buffer.is_dense
            strides += [Const(I64, part)] * buffer.is_complex
        return self.strides[buffer]
