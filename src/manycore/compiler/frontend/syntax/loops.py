"""Translates `for` and `while`.

A loop's body is translated again until the types at its head stop changing. See `precedents` too.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import EXACT_IN_FLOAT64, magnitude
from manycore.compiler.frontend.arrays import iteration
from manycore.compiler.frontend.arrays.copies import Copies
from manycore.compiler.frontend.builtins import comparisons
from manycore.compiler.frontend.core import control, conversions, heap, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.control import MergePoint
from manycore.compiler.frontend.core.joins import Join, leaves
from manycore.compiler.frontend.core.tracer import Diverted
from manycore.compiler.frontend.source.liveness import LoopNames
from manycore.compiler.frontend.syntax import assignment, narrow_sums
from manycore.compiler.frontend.syntax.expressions import decide, evaluate
from manycore.compiler.frontend.syntax.frame import Frame, LoopExits, know_set
from manycore.compiler.frontend.syntax.precedents import EntryBuffers, Precedent
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.objects import Visit
from manycore.compiler.frontend.types.symbolic import (
    UNSET,
    Changing,
    Iteration,
    Number,
    Partial,
    Static,
    Symbolic,
    Unusable,
    unset,
)
from manycore.compiler.merge_types import MergeKey
from manycore.compiler.signature import constant_key

Run = Callable[[Frame, Sequence[ast.stmt]], None]
Statement = ast.For | ast.While
_REMEMBERED_ENTRIES = 8  # of one loop. Past these, it starts from the types that it last had


class _Outline(NamedTuple):
    """What is known of a loop before its body is translated."""

    node: Any  # its statement, or the target of its clause in a generator expression, or None
    names: LoopNames
    live: control.Live  # at its head
    exits: Sequence[MergePoint]  # all that its body may leave for

    def key(self, merge_point: str) -> MergeKey | None:
        return (self.node, merge_point) if self.node else None


def while_loop(frame: Frame, node: ast.While, run: Run) -> None:
    context = frame.context

    def iterations(on_break: MergePoint) -> None:
        def until_false(on_end: MergePoint) -> None:
            def iterate_once(_: Symbolic | None) -> None:
                context.nesting -= 1  # the test is no branch inside the loop, to the user
                try:
                    decide(frame, node.test, control.nothing, on_end.arrive)
                finally:
                    context.nesting += 1
                _body(frame, node, run, on_break)

            _allow_unset_counters(frame, node)
            frame.at(node.test)
            _Repetition(context, _statement(frame, node, [on_break, on_end]), None, iterate_once).emit()

        if not node.orelse:
            return until_false(on_break)
        control.block(context, until_false, None)
        return run(frame, node.orelse)

    control.block(context, iterations, frame.source.liveness.after[node], key=(node, "end"))


def for_loop(frame: Frame, node: ast.For, run: Run) -> None:
    context = frame.context
    iterable = evaluate(frame, node.iter)
    frame.at(node.iter)
    walked = iteration.iterate(context, iterable)

    def iterations(on_break: MergePoint) -> None:
        def iterate_once(number: Symbolic | None) -> None:
            assert number is not None
            frame.at(node.iter)
            assignment.assign(frame, node.target, item := walked.item(number))
            context.doubts.keep(item)
            _body(frame, node, run, on_break)

        _allow_unset_counters(frame, node)
        frame.at(node.iter)
        _iterate(context, _statement(frame, node, [on_break]), walked, iterate_once)
        run(frame, node.orelse)

    control.block(context, iterations, frame.source.liveness.after[node], key=(node, "end"))


def walk(
    context: Tracing, walked: Iteration, visit: Visit, exits: Sequence[MergePoint], node: ast.expr | None = None
) -> None:
    """A loop within an expression, which changes nothing but cells. `visit` may leave it for one of `exits`."""
    position = context.position

    def iterate_once(number: Symbolic | None) -> None:
        assert number is not None
        context.position = position
        visit(walked.item(number))

    _iterate(context, _Outline(node, LoopNames((), (), frozenset(), frozenset()), None, exits), walked, iterate_once)


def _statement(frame: Frame, node: Statement, exits: Sequence[MergePoint]) -> _Outline:
    liveness = frame.source.liveness
    return _Outline(node, liveness.loop_names(node), liveness.head[node], [*exits, frame.on_return])


def _iterate(context: Tracing, outline: _Outline, walked: Iteration, once: Callable[[Symbolic | None], None]) -> None:
    position = context.position

    def unrolled(end: MergePoint) -> None:
        for number in range(walked.unroll or 0):
            context.position = position
            is_reached = comparisons.compare(context, "<", Static(number), walked.count)
            control.branch(context, is_reached, control.nothing, end.arrive)
            with context.notes.unrolling(outline.node, number):
                once(Static(number))

    if walked.unroll is not None:
        control.block(context, unrolled, outline.live, key=outline.key("exhausted"))
    elif not isinstance(walked.count, Static | Changing) or _is_positive(context, walked.count):
        _Repetition(context, outline, walked.count, once).emit()
    context.position = position
    for check in walked.finish:
        check()


def _is_positive(context: Tracing, count: Symbolic) -> bool:
    return bool(operands.constant(comparisons.compare(context, ">", count, Static(0)), "a count"))


def _body(frame: Frame, node: Statement, run: Run, on_break: MergePoint) -> None:
    def until_continue(on_continue: MergePoint) -> None:
        frame.loops.append(LoopExits(on_break, on_continue))
        try:
            run(frame, node.body)
        finally:
            frame.loops.pop()

    control.block(frame.context, until_continue, frame.source.liveness.head[node], key=(node, "continue"))


def _allow_unset_counters(frame: Frame, node: Statement) -> None:
    """Lets a loop's variable be read after the loop, which is a fault only if it was never set."""
    variables = frame.context.variables
    for name in frame.source.liveness.loop_names(node).assigned:
        if name in frame.source.liveness.loop_names(node).counters and variables.get(name, UNSET) is UNSET:
            variables[name] = unset(strict=False)


class _Repetition:
    """One `ir.Loop`, with the variables that it carries."""

    def __init__(
        self,
        context: Tracing,
        outline: _Outline,
        count: Symbolic | None,
        iterate_once: Callable[[Symbolic | None], None],
    ) -> None:
        self.context = context
        self.outline = outline
        self.iterate_once = iterate_once
        self.surely_runs = isinstance(count, Static | Changing)
        self.count = None if count is None else conversions.materialize(context, count).value
        self.position = context.position
        self.memory = context.loop.enter(outline.node)
        self.memory.position = self.position
        self.start = len(context.births)
        self.copies = Copies(context, len(context.captures.buffers), self.memory.copied)

        self.names = outline.names
        assigned = set(self.names.assigned)
        self.unchanged = {name: symbolic for name, symbolic in context.variables.items() if name not in assigned}
        live = outline.live or ()
        self.entering = {name: context.variables.get(name, UNSET) for name in self.names.assigned if name in live}
        for name, symbolic in self.entering.items():
            if self.surely_runs and isinstance(symbolic, Unusable):
                self.entering[name] = unset(strict=True)
        self.cells = heap.cells_in(context, context.variables)
        self._carry_changed_cells()

    def _carry_changed_cells(self) -> None:
        """Which cells the body changes shows only as it is translated."""
        for name in self.cells:
            if name in self.memory.changed and name in self.unchanged:
                self.entering[name] = self.unchanged.pop(name)

    def emit(self) -> None:
        context = self.context
        remembered: dict[object, Precedent] = self.memory.heads
        mentioned = [context.variables.get(name) for name in self.names.mentioned]
        entry = *map(self._types, mentioned), *((name, self._types(held)) for name, held in self.cells.items())
        buffers, precedent = EntryBuffers(context, [*mentioned, *self.cells.values()]), remembered.get(entry)
        if not precedent and len(remembered) >= _REMEMBERED_ENTRIES:
            precedent = next(reversed(remembered.values())).numbers_of(self.entering)
        join, heads = self._join(precedent.hints(context, self.entering, self.cells, buffers) if precedent else {})
        while True:
            arrivals, steps = [len(merge.arrivals) for merge in self.outline.exits], context.steps
            loop, ends = self._pass(join, heads)
            next_join, results = self._join(heads, ends or {})
            if all(name in heads and join.layout(heads[name]) == next_join.layout(results[name]) for name in results):
                break
            for merge, count in zip(self.outline.exits, arrivals, strict=True):
                del merge.arrivals[count:]
            context.discard_steps(steps)
            join, heads = next_join, results
        remembered[entry] = Precedent(heads, join.slots, buffers)

        for name, head in heads.items():
            for arriving in (self.entering, ends or {}):
                context.notes.merge(self.outline.key("head"), name, head, arriving.get(name))
        context.position = self.position
        loop.initial = tuple(value for name in heads for value in join.fill(heads[name], self.entering.get(name)))
        join.finish()
        context.region.nodes.append(loop)
        if ends is not None:
            with context.inside(loop.body, nests=False):
                values = tuple(value for name in heads for value in join.fill(heads[name], ends.get(name)))
                join.finish()
                loop.body.exit = ir.Exit(loop, values)
            narrow_sums.check(context, loop, self.entering, heads)
        if self.count is None or (ends is None and self.surely_runs):
            self._never_ends(loop, next_join)
        loop.results = tuple(next_join.slots)
        context.variables = self.unchanged | results
        if self.surely_runs and ends is not None:
            know_set(context, {name for name in results if not isinstance(ends.get(name), Partial)})

    def _never_ends(self, loop: ir.Loop, results: Join) -> None:
        """Leaves the region, after a loop that only an exit can end."""
        if self.count is not None:  # its first iteration always leaves, which the IR can't tell from its count
            loop.results = tuple(results.slots)
            self.context.fault(self.context.site(["unreachable"]))
        raise Diverted

    @staticmethod
    def _types(symbolic: Symbolic | None) -> object:
        return tuple(
            constant_key(leaf.value)
            if isinstance(leaf, Static)
            else (getattr(leaf, "kind", type(leaf)), getattr(leaf, "classes", ()), getattr(leaf, "cells", ()))
            for leaf in leaves(symbolic)
        )

    def _join(self, *others: dict[str, Symbolic]) -> tuple[Join, dict[str, Symbolic]]:
        """The variables at the head, from those that enter and from `others`."""
        self.context.position = self.position
        join, heads = Join(self.context, self.start, self.copies), {}
        paths = (self.entering, *others)
        for name in dict.fromkeys(name for path in paths for name in path):
            symbolics = [path[name] for path in paths if name in path]
            heads[name] = join.merge(symbolics, name, widen=True, is_rebound=name in self.names.rebound)
        return join, heads

    def _pass(self, join: Join, heads: dict[str, Symbolic]) -> tuple[ir.Loop, dict[str, Symbolic] | None]:
        """The loop for these types, and the variables at the end of its body, if that can be reached."""
        context = self.context
        loop = ir.Loop(parameters=tuple(join.slots), count=self.count, position=self.position)
        counter = None
        if self.count is not None:
            loop.counter = context.fresh(ir.I64)
            # No loop runs for long enough to count further.
            loop.counter.limit = min(magnitude(self.count), EXACT_IN_FLOAT64 // 4)
            counter = Number(scalars.INT, loop.counter)
        context.variables = self.unchanged | heads
        ends = None
        outer, context.loop = context.loop, self.memory
        self.memory.met.clear()
        with context.inside(loop.body):
            self.iterate_once(counter)
            ends = self._ends()
        context.loop = outer
        return loop, ends

    def _ends(self) -> dict[str, Symbolic]:
        """What the next iteration is given."""
        context, variables = self.context, self.context.variables
        if not context.cells:
            return {name: variables.get(name, UNSET) for name in self.entering}
        self.memory.changed.update(name for name, held in self.cells.items() if variables[name] is not held)
        self._carry_changed_cells()
        context.position = self.position
        survivors = heap.Survivors(context, self.cells)
        ends = {name: survivors.of(name, context.variables.get(name, UNSET)) for name in self.entering}
        return ends | survivors.homes
