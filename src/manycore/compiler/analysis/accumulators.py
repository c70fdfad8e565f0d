"""Bounds the integers that a counted loop carries, such as a sum or the index of a minimum."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.bounds import Bound
from manycore.compiler.analysis.ranges import DATA, Ranges, ValueRange, anything, exactly
from manycore.compiler.ir import I64, Loop, Op, Value

# The alternatives for a value: a parameter of the loop plus a range, or for the key None, a range alone.
Offsets = dict[Value | None, ValueRange]


class Accumulators:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self._steps: dict[Loop, list[Offsets]] = {}

    def range(self, loop: Loop, number: int, start: ValueRange) -> ValueRange:
        """Holds every value of that parameter, and the result that it becomes."""
        return replace(self.ranges.limited(self._carried(loop, number, {None: start})[None], I64), sources=DATA)

    def _carried(self, loop: Loop, number: int, start: Offsets) -> Offsets:
        parameter, ranges = loop.parameters[number], self.ranges
        if loop.count is None or loop.body.exit is None or loop.body.exit.target is not loop:
            return {None: anything(I64)}
        step = self._step(loop)[number]
        if not step.keys() <= {parameter, None}:
            return {None: anything(I64)}
        iterations = ranges.union(ranges.of(loop.count), exactly(0))
        change = ranges.union(step.get(parameter, exactly(0)), exactly(0))
        low, high = (ranges.algebra.product(limit, iterations.high) for limit in (change.low, change.high))
        total = ValueRange(low, high, change.needs | iterations.needs)
        origins = self._union([start, {None: step[None]} if None in step else {}])
        return {origin: range + total for origin, range in origins.items()}

    def _step(self, loop: Loop) -> list[Offsets]:
        """What each parameter becomes in one iteration."""
        if loop not in self._steps:
            assert loop.body.exit
            known: dict[Value, Offsets] = {parameter: {parameter: exactly(0)} for parameter in loop.parameters}
            self._visit(loop, known, ir.inflows(loop))
            self._steps[loop] = [self._of(value, known) for value in loop.body.exit.values]
        return self._steps[loop]

    def _visit(self, construct: ir.Construct, known: dict[Value, Offsets], flows: dict[Value, list[Value]]) -> None:
        if isinstance(construct, Loop) and construct.count and construct.counter:
            count = self.ranges.of(construct.count)
            self.ranges.define(construct.counter, ValueRange(Bound(0), count.high - 1, count.needs, DATA))
        for node in (node for region in construct.regions for node in region.nodes):
            if isinstance(node, Op):
                if node.result and node.result.type.is_integer:
                    self.ranges.define(node.result)
                    if node.result.type is I64 and (offsets := self._of_result(node, known)):
                        known[node.result] = offsets
                continue
            if isinstance(node, Loop):
                for number, (parameter, initial) in enumerate(zip(node.parameters, node.initial, strict=True)):
                    if parameter.type is I64:
                        known[parameter] = self._carried(node, number, self._of(initial, known))
            self._visit(node, known, flows)
            for result in node.results:
                if result.type is I64:
                    known[result] = self._union(self._of(value, known) for value in flows.get(result, ()))

    def _of(self, value: Value, known: dict[Value, Offsets]) -> Offsets:
        return known.get(value) or {None: self.ranges.of(value) if value.type is I64 else anything(I64)}

    def _of_result(self, op: Op, known: dict[Value, Offsets]) -> Offsets | None:
        if op.code in ("select", "min", "max"):
            return self._union(self._of(operand, known) for operand in op.operands[-2:])
        if op.code not in ("add", "sub"):
            return None
        a, b = (self._of(operand, known) for operand in op.operands)
        if op.code == "add" and b.keys() != {None}:
            a, b = b, a
        if b.keys() != {None}:
            return None
        return {origin: range + (b[None] if op.code == "add" else -b[None]) for origin, range in a.items()}

    def _union(self, alternatives: Iterable[Offsets]) -> Offsets:
        union: Offsets = {}
        for origin, range in (pair for offsets in alternatives for pair in offsets.items()):
            joint = self.ranges.union(union[origin], range) if origin in union else range
            union[origin] = self.ranges.limited(joint, I64)  # an offset that has wrapped is as good, modulo 2**64
        return union
