"""An offset as a sum whose weights follow from the launch, which gives a symbolic stride its value."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from manycore.compiler import ir
from manycore.compiler.analysis.affine import linear_operands
from manycore.compiler.analysis.bounds import SMALL, Bound
from manycore.compiler.analysis.ranges import Ranges, ValueRange
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.ir import Const, Value, opcodes

# The weight of each value that is no sum itself. That of None is the part which the launch alone decides.
Sum = dict[Value | None, Bound]
ZERO = Bound(0)
_MAX_DEPTH, _MAX_SIZE = 32, 24


class Strides:
    """A sum has the low `bits` of its value. Unless a launch is known, dense arrays are sampled in C's order."""

    def __init__(self, program: ir.Program) -> None:
        dense = [axis for buffer in program.buffers if buffer.is_dense for axis in buffer.axes]
        typical = {axis.stride_word: SMALL ** (axis.buffer.ndim - 1 - axis.number) for axis in dense}
        self.program = replace(program, likely_words=typical | program.likely_words)
        self.ranges = Ranges(self.program, speculative=True, boxed=False)
        self.bits = 64  # it falls as sums are asked for
        self._sums: dict[Value, Sum] = {}

    def of(self, value: Value, depth: int = _MAX_DEPTH) -> Sum:
        if value not in self._sums:
            found = {term: weight for term, weight in self._sum(value, depth).items() if weight != ZERO}
            is_small = sum(1 + weight.size for weight in found.values()) <= _MAX_SIZE
            self._sums[value], self.bits = found if is_small else {value: Bound(1)}, min(self.bits, value.type.bits)
        return self._sums[value]

    def _sum(self, value: Value, depth: int) -> Sum:
        op = value.op
        if isinstance(value, Const):
            return {None: Bound(value.number)}
        if op and op.code in opcodes.ARGUMENTS and value.type.is_signed:
            return {None: self.ranges.word(op.word, value.type)}
        if op and depth and (factors := (1,) if op.code == "bounded" else linear_operands(op, 32)):
            total: Sum = {}
            for operand, factor in zip(op.operands, factors, strict=False):
                for term, weight in self.of(operand, depth - 1).items():
                    total[term] = total.get(term, ZERO) + weight * factor
            return total
        if op and depth and op.code == "mul":
            sides = [self.of(operand, depth - 1) for operand in op.operands]
            for scaled, scale in (sides, sides[::-1]):
                if scale.keys() == {None}:
                    return {term: self._product(weight, scale[None]) for term, weight in scaled.items()}
        return {value: Bound(1)}

    def _product(self, a: Bound, b: Bound) -> Bound:
        """Term by term, so that `(n + 1) * b` and `n * b` differ by just `b`."""
        products = (self.ranges.algebra.product(Bound(0, ((atom, 1),)), b) * weight for atom, weight in a.terms)
        return sum(products, b * a.constant)

    @cached_property
    def _counts(self) -> dict[Value | None, Value | None]:
        return {loop.counter: loop.count for loop in loops_in(self.program.body)}

    def range_of(self, value: Value, depth: int = _MAX_DEPTH) -> ValueRange:
        """Works out only the ranges that this one rests on."""
        if depth and value.type.is_integer and not isinstance(value, Const) and value not in self.ranges.defined:
            for operand in value.op.operands if value.op else ():
                self.range_of(operand, depth - 1)
            if count := self._counts.get(value):
                whole = self.range_of(count, depth - 1)
                self.ranges.define(value, replace(whole, low=ZERO, high=whole.high - 1))
            else:
                self.ranges.define(value)
        return self.ranges.of(value) if value.type.is_integer else ValueRange(ZERO, ZERO)
