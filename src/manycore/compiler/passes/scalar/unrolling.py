"""Unrolls short loops of constant length, so that tables fold and local arrays become registers."""

from __future__ import annotations

from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.reductions import identity, reduction_of
from manycore.compiler.analysis.uses import loops_in, outer_targets
from manycore.compiler.ir import Const, Loop, Op, Value
from manycore.compiler.passes.rewriter import Rewriter


class Limits(NamedTuple):
    iterations: int
    operations: int
    regroups: bool  # whether a sum or an extreme is formed apart, and only then joined with the value before the loop


SHORT = Limits(9, 260, regroups=False)
# The rows of a window then stand alone, so that the work-items of neighbouring rows share them.
FAR = Limits(33, 1400, regroups=True)


def unroll_short_loops(program: ir.Program, limits: Limits = SHORT) -> ir.Program:
    return Unroller(limits).rewrite(program)


def unrolls_further(program: ir.Program) -> bool:
    """Whether the limits `FAR` would make another program of it than `SHORT`."""
    loops = [(loop, loop.count.number) for loop in loops_in(program.body) if isinstance(loop.count, Const)]
    return any(
        _unrolled_size(loop, count, set(), SHORT) > SHORT.operations or (loop.parameters and len(loops_in(loop)) > 1)
        for loop, count in loops
        if _unrolled_size(loop, count, set(), FAR) <= FAR.operations
    )


def _regrouped_as(loop: Loop, number: int) -> str | None:
    """The operation that joins two partial results of that parameter."""
    found = reduction_of(loop, number) if not outer_targets(loop) else None
    if not found or (found.kind != "sum" and loop.parameters[number].type.is_float):
        return None
    return "add" if found.kind == "sum" else found.kind


class Unroller(Rewriter):
    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self.limits = limits

    def loop(self, old: Loop) -> bool:
        count = old.count and self.value(old.count)
        repeats = old.body.exit is not None and old.body.exit.target is old
        if not repeats or not isinstance(count, Const):
            return super().loop(old)
        if _unrolled_size(old, count.number, set(), self.limits) > self.limits.operations:
            return super().loop(old)
        assert old.counter and old.body.exit
        initial = self.mapped(old.initial)
        joins = [self.limits.regroups and _regrouped_as(old, number) for number in range(len(initial))]
        carried = tuple(identity(join, x.type) if join else x for join, x in zip(joins, initial, strict=True))
        for number in range(count.number):
            self.values[old.counter] = Const(old.counter.type, number)
            self.values.update(zip(old.parameters, carried, strict=True))
            if not self.nodes(old.body.nodes):
                return False
            carried = self.mapped(old.body.exit.values)
        self.build.relaxed = True
        for result, join, first, last in zip(old.results, joins, initial, carried, strict=True):
            self.values[result] = self.build.op(join, first, last) if join else last
        return True


def _unrolled_size(loop: Loop, iterations: int, fixed: set[Value | None], limits: Limits) -> int:
    """`fixed` gathers the values that unrolling makes constant. Copies of a loop that stays a loop gain nothing."""
    if iterations > limits.iterations:
        return limits.operations + 1
    fixed.add(loop.counter)

    def size(node: ir.Node) -> int:
        if isinstance(node, Loop):
            guess = max(4, iterations // 2) if node.count and node.count in fixed else limits.iterations + 1
            return _unrolled_size(node, node.count.number if isinstance(node.count, Const) else guess, fixed, limits)
        if not isinstance(node, Op):
            return sum(size(inner) for region in node.regions for inner in region.nodes)
        if (
            node.code in ir.opcodes.PURE
            and node.operands
            and all(isinstance(x, Const) or x in fixed for x in node.operands)
        ):
            fixed.add(node.result)
            return 0
        return limits.operations + 1 if node.code == "barrier" else 1

    return max(iterations, 0) * max(1, sum(map(size, loop.body.nodes)))
