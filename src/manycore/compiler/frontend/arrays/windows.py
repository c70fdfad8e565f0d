"""Lets the end of an axis cut a window short: a slice of constant width and run-time start, such as `a[k : k + 3]`.

Work on a window is unrolled, after a check of its length. The innermost expression around that check that gives numbers
and changes nothing is then traced a second time, with lengths of run time, and runs that way where the check fails.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from manycore.compiler import ir
from manycore.compiler.analysis.uses import regions_in
from manycore.compiler.frontend.core import conversions, subclasses
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import leaves, same_constant, with_leaves
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.objects import is_cell
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, i64, is_number

_PLACE = "variables", "loop", "position", "nesting", "advice", "steps"  # what a refused trace may leave changed


def may_cut(context: Tracing) -> bool:
    return context.cuts_windows and context.captures.trusts_widths and not context.in_prelude


class Expression:
    """One that is about to be traced."""

    def __init__(self, context: Tracing) -> None:
        self.context, self.variables = context, dict(context.variables)
        self.first_node, self.first_buffer = len(context.region.nodes), len(context.captures.buffers)
        self.first_test = len(context.window_tests)

    def clipped(self, result: Symbolic, trace: Callable[[], Symbolic]) -> Symbolic:
        """`result` where the windows fit, and else what `trace` gives."""
        context, pending = self.context, self.context.window_tests
        if len(pending) == self.first_test or not (items := _numbers(result)):
            return result
        tests, nodes = set(pending[self.first_test :]), context.region.nodes
        usual = ir.Block(ir.Region(nodes[self.first_node :]))
        if not self._changes_nothing(usual):
            return result
        del pending[self.first_test :]  # what fails here would fail for the expressions around this one too
        cut = self._trace_cut(trace, items)
        if cut is None:
            return result
        context.has_cut_windows = True

        pairs = {n: pair for n, pair in enumerate(zip(items, cut[1], strict=True)) if not _is_one_constant(*pair)}
        with context.inside(usual.body, nests=False):
            numbers = [conversions.materialize(context, item) for item, _ in pairs.values()]
        with context.inside(cut[0], nests=False):
            others = [conversions.materialize(context, item) for _, item in pairs.values()]
        fits, *values = usual.results = tuple(map(context.fresh, [ir.BOOL, *(n.value.type for n in numbers)]))
        usual.body.exit = ir.Exit(usual, (ir.Const(ir.BOOL, True), *(number.value for number in numbers)))
        _leave_unless(context, usual, tests)
        choice = ir.If(fits, otherwise=cut[0], position=context.position, rarely=False)
        choice.results = tuple(context.fresh(value.type) for value in values)
        choice.then.exit = ir.Exit(choice, tuple(values))
        choice.otherwise.exit = ir.Exit(choice, tuple(number.value for number in others))
        nodes[self.first_node :] = usual, choice
        context.variables = self.variables  # without the lists that only the expression knew
        merged = {n: replace(old, value=new) for n, old, new in zip(pairs, numbers, choice.results, strict=True)}
        return with_leaves(result, (merged.get(n, item) for n, item in enumerate(items)))

    def _trace_cut(
        self, trace: Callable[[], Symbolic], wanted: Sequence[Symbolic]
    ) -> tuple[ir.Region, Sequence[Symbolic]] | None:
        """The second trace and its numbers, unless it needs a constant shape or gives other types."""
        context, block = self.context, ir.Block()
        outer, found = {name: getattr(context, name) for name in _PLACE}, list[Symbolic]()
        context.variables, context.loop = dict(self.variables), context.loop.enter(Expression)
        context.captures.trusts_widths = False
        try:
            with suppress(Refusal), context.inside(block.body, nests=False):
                found = _numbers(trace())
            is_alike = [_type(context, n) for n in found] == [_type(context, n) for n in wanted]
            return (block.body, found) if is_alike and self._changes_nothing(block) else None
        finally:
            context.captures.trusts_widths = True
            vars(context).update(outer)

    def _changes_nothing(self, block: ir.Block) -> bool:
        """Whether the trace that made `block` has changed only the lists and arrays that it made itself."""
        variables, before, buffers = self.context.variables, self.variables, self.context.captures.buffers

        def is_seen(op: ir.Op) -> bool:
            if op.code in ir.opcodes.WRITES or op.code == "set":
                return op.buffer.space != "local" or buffers[op.buffer] < self.first_buffer
            return op.code == "print" or op.code in ir.opcodes.GROUP

        kept = (before[name] is held if name in before else is_cell(name) for name, held in variables.items())
        return all(kept) and not any(map(is_seen, ir.operations(block)))


def _numbers(symbolic: Symbolic) -> list[Symbolic]:
    """A number, or those of a tuple that holds nothing else at any depth."""
    items = list(leaves(symbolic))
    return items if all(type(item) in (Number, Static) and is_number(item) for item in items) else []


def _type(context: Tracing, number: Symbolic) -> object:
    return context.kind(number), number.classes if isinstance(number, Number) else subclasses.joined(context, [number])


def _is_one_constant(a: Symbolic, b: Symbolic) -> bool:
    return isinstance(a, Static) and same_constant(a, b)


def _leave_unless(context: Tracing, block: ir.Block, tests: Container[ir.Value]) -> None:
    """Makes `block` give zeros as soon as one of `tests` fails, where that was a fault."""
    zeros = tuple(ir.Const(result.type, 0) for result in block.results)
    for region in regions_in(block):
        nodes, region.nodes = region.nodes, []
        with context.inside(region, nests=False):
            for node in nodes:
                if not (isinstance(node, ir.Op) and node.code == "check" and node.operands[0] in tests):
                    region.nodes.append(node)
                if isinstance(node, ir.Op) and node.result and node.result in tests:
                    leave = ir.If(_fits(context, node.result, node.operands[0]), position=node.position, rarely=False)
                    leave.then.exit, leave.otherwise.exit = ir.Exit(leave), ir.Exit(block, zeros)
                    region.nodes.append(leave)


def _fits(context: Tracing, test: ir.Value, length: ir.Value) -> ir.Value:
    """`test`, with a simpler reason for it that the guard can settle."""
    if length in context.window_ends:
        start, stop, axis = context.window_ends[length]
        claims = (
            context.op("likely", context.op("le", *pair)) for pair in ((i64(0), start), (start, axis), (stop, axis))
        )
        test = context.op("or", reduce(partial(context.op, "and"), claims), test)
    return context.op("usual", test)
