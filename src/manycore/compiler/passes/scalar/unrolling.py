"""Unrolls short loops of constant length, so that tables fold and local arrays become registers."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.ir import Const, Loop, Op, Value
from manycore.compiler.passes.rewriter import Rewriter

_MAX_ITERATIONS = 9
_MAX_OPERATIONS = 260


def unroll_short_loops(program: ir.Program) -> ir.Program:
    return _Unroller().rewrite(program)


class _Unroller(Rewriter):
    def loop(self, old: Loop) -> bool:
        count = old.count and self.value(old.count)
        repeats = old.body.exit is not None and old.body.exit.target is old
        if not repeats or not isinstance(count, Const) or _unrolled_size(old, count.number, set()) > _MAX_OPERATIONS:
            return super().loop(old)
        assert old.counter and old.body.exit
        carried = self.mapped(old.initial)
        for number in range(count.number):
            self.values[old.counter] = Const(old.counter.type, number)
            self.values.update(zip(old.parameters, carried, strict=True))
            if not self.nodes(old.body.nodes):
                return False
            carried = self.mapped(old.body.exit.values)
        self.values.update(zip(old.results, carried, strict=True))
        return True


def _unrolled_size(loop: Loop, iterations: int, fixed: set[Value | None]) -> int:
    """`fixed` gathers the values that unrolling makes constant. Copies of a loop that stays a loop gain nothing."""
    if iterations > _MAX_ITERATIONS:
        return _MAX_OPERATIONS + 1
    fixed.add(loop.counter)

    def size(node: ir.Node) -> int:
        if isinstance(node, Loop):
            guess = _MAX_ITERATIONS // 2 if node.count and node.count in fixed else _MAX_ITERATIONS + 1
            return _unrolled_size(node, node.count.number if isinstance(node.count, Const) else guess, fixed)
        if not isinstance(node, Op):
            return sum(size(inner) for region in node.regions for inner in region.nodes)
        if (
            node.code in ir.opcodes.PURE
            and node.operands
            and all(isinstance(x, Const) or x in fixed for x in node.operands)
        ):
            fixed.add(node.result)
            return 0
        return _MAX_OPERATIONS + 1 if node.code == "barrier" else 1

    return max(iterations, 0) * max(1, sum(map(size, loop.body.nodes)))
