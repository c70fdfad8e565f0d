"""List comprehensions, which are unrolled, and generator expressions, which may be loops."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import iteration
from manycore.compiler.frontend.core import control, heap
from manycore.compiler.frontend.core.control import MergePoint
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source import liveness, scoping
from manycore.compiler.frontend.syntax import assignment, loops
from manycore.compiler.frontend.syntax.expressions import condition, evaluate, given
from manycore.compiler.frontend.syntax.frame import Frame
from manycore.compiler.frontend.types.objects import Generator, Visit
from manycore.compiler.frontend.types.symbolic import Static, Symbolic, Unusable


def of_list(frame: Frame, node: ast.ListComp) -> Symbolic:
    return heap.new_list(frame.context, _Clauses(frame, node).items("a list"))


def of_generator(frame: Frame, node: ast.GeneratorExp) -> Symbolic:
    clauses = _Clauses(frame, node)
    return Generator(clauses.each, clauses.items)


class _Clauses:
    def __init__(self, frame: Frame, node: ast.ListComp | ast.GeneratorExp) -> None:
        self.context, self.node = frame.context, node
        if any(clause.is_async for clause in node.generators):
            raise Refusal("kernels can't have `async`", "Leave it out")
        self.first = evaluate(frame, node.generators[0].iter)  # at once, and outside the new scope, as Python does
        self.frame = frame.with_targets(scoping.targets(node))

    def items(self, user: str) -> tuple[Symbolic, ...]:
        """All that it yields, where their number is a constant."""
        context, frame, found = self.context, self.frame, []
        place = context.position, context.notes.node

        def passes(test: ast.expr) -> bool:
            holds = condition(frame, test)
            if not isinstance(holds, Static):
                raise Refusal(
                    f"{user} needs to know the number of items at compile time, and this is decided at run time",
                    "Keep every item, as in `x if c else 0`, or give a generator expression to sum, min or max",
                )
            return bool(holds.value)

        def unroll(level: int) -> None:
            if level == len(self.node.generators):
                return found.append(evaluate(frame, self.node.elt))
            clause = self.node.generators[level]
            for number, item in enumerate(iteration.each_of(context, self._iterable(level), user)):
                with context.notes.unrolling(clause.target, number):
                    assignment.assign(frame, clause.target, item)
                    if all(map(passes, clause.ifs)):
                        unroll(level + 1)
                frame.at(clause.iter)
            return None

        unroll(0)
        context.position, context.notes.node = place
        return tuple(found)

    def each(self, visit: Visit, exits: Sequence[MergePoint], level: int = 0) -> None:
        context, frame = self.context, self.frame
        if level == len(self.node.generators):
            visit(evaluate(frame, self.node.elt))
            return
        clause = self.node.generators[level]

        def filtered(tests: Sequence[ast.expr]) -> None:
            if not tests:
                return self.each(visit, exits, level + 1)
            rest = given(frame, tests[0], True, partial(filtered, tests[1:]))
            control.branch(context, condition(frame, tests[0]), rest, control.nothing)
            return None

        def once(item: Symbolic) -> None:
            assignment.assign(frame, clause.target, item)
            filtered(clause.ifs)

        walked = iteration.iterate(context, self._iterable(level))
        if isinstance(walked.count, Static) and walked.count.value <= limits.MAX_UNROLLED_CLAUSE:
            walked = replace(walked, unroll=walked.count.value)
        if walked.unroll is None and frame.source.has_walrus:
            problem = "`:=` sets it in the loop of a generator expression"
            for name in liveness.walrus_names(self.node):
                frame.write(name, Unusable(Refusal(problem, "Write a `for` loop")))
        loops.walk(context, walked, once, exits, clause.target)

    def _iterable(self, level: int) -> Symbolic:
        written = self.node.generators[level].iter
        found = evaluate(self.frame, written) if level else self.first
        self.frame.at(written)
        return found
