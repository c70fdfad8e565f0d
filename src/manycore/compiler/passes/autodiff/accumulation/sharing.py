"""Shows in the program how the shadows of one launch share memory, so that it needs no atomics for that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.ir import I64, Const, Op


class Shadow(NamedTuple):
    """Each number is that of a global buffer."""

    number: int
    same_as: int  # the first shadow with the same elements, which may be this one
    broadcast: tuple[int, ...]  # the axes whose stride is 0
    overlaps_itself: bool  # apart from those axes
    overlaps_others: bool  # apart from those with the same elements


def merge_shadows(program: ir.Program, shadows: Sequence[Shadow]) -> ir.Program:
    """The program uses only the first of equal shadows, and the first index of a broadcast axis."""
    return _Merger(
        {program.buffers[each.number]: (program.buffers[each.same_as], each.broadcast) for each in shadows}
    ).rewrite(program)


class _Merger(Expander):
    def __init__(self, homes: dict[ir.Buffer, tuple[ir.Buffer, tuple[int, ...]]]) -> None:
        super().__init__()
        self.homes = homes

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if not isinstance(op.attribute, ir.Buffer) or op.attribute not in self.homes:
            return super().expand(op, operands)
        home, broadcast = self.homes[op.attribute]
        if op.code == "element":
            operands = [(Const(I64, 0),) if axis in broadcast else each for axis, each in enumerate(operands)]
        return super().expand(replace(op, attribute=home, result=op.result and ir.Value(op.result.type)), operands)
