"""What a `for` can walk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import UNKNOWN, magnitude
from manycore.compiler.frontend.arrays import indexing, records, shapes
from manycore.compiler.frontend.core import changing, conversions, heap, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import Generator, List
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Iteration,
    Number,
    Range,
    Records,
    Static,
    Symbolic,
    Tuple,
    i64,
    integer,
)
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.signature import GRID_WORD


def iterate(context: Tracing, symbolic: Symbolic) -> Iteration:
    if isinstance(symbolic, Iteration):
        return symbolic
    if isinstance(symbolic, Composite):
        return symbolic.iterate(context)
    if isinstance(symbolic, Range):
        return Iteration(_trip_count(context, symbolic), lambda number: _range_item(context, symbolic, number))
    if isinstance(symbolic, Tuple):
        items = operands.plain_tuple(symbolic, "__iter__", "__reversed__")
        return Iteration(
            Static(len(items)), lambda number: indexing.choose(context, items, number, " is past the end"), len(items)
        )
    if isinstance(symbolic, List):  # each item is read when its turn comes

        def item(number: Symbolic) -> Symbolic:
            return indexing.choose(context, heap.items(context, symbolic), number, " is past the end")

        return Iteration(Static(symbolic.length), item, symbolic.length)
    if isinstance(symbolic, Generator):
        raise Refusal(
            "a loop can't walk a generator expression", "Write its clauses as loops, or make a list with [...]"
        )
    if isinstance(symbolic, ArrayView) and symbolic.shape:
        return Iteration(integer(symbolic.shape[0]), lambda number: indexing.row(context, symbolic, number))
    if isinstance(symbolic, Records) and symbolic.ndim:
        return Iteration(
            integer(records.outline(symbolic).shape[0]), lambda number: indexing.row(context, symbolic, number)
        )
    raise Refusal(
        f"{symbolic.describe()} can't be iterated", "Use a range, a tuple, a list or an array with at least one axis"
    )


def items_of(context: Tracing, symbolic: Symbolic, user: str) -> tuple[Symbolic, ...]:
    """All that `symbolic` holds, where their number is a constant."""
    if isinstance(symbolic, List):
        return heap.items(context, symbolic)
    return tuple(each_of(context, symbolic, user))


def each_of(context: Tracing, symbolic: Symbolic, user: str) -> Iterator[Symbolic]:
    """As `items_of`, but an item is read only once the one before it has been used."""
    if isinstance(symbolic, Tuple):
        return iter(operands.plain_tuple(symbolic, "__iter__"))
    if isinstance(symbolic, Generator):
        return iter(symbolic.items(user))
    if isinstance(symbolic, Records) and symbolic.is_element:
        return iter(records.items(context, symbolic))
    if isinstance(symbolic, ArrayView) and symbolic.shape:
        symbolic = replace(symbolic, shape=(i64(shapes.length_of(context, symbolic, 0, user)), *symbolic.shape[1:]))
    walked = iterate(context, symbolic)
    if not isinstance(walked.count, Static):
        raise Refusal(
            f"{user} needs to know the number of items at compile time, and that of {symbolic.describe()} isn't",
            "Give it a constant length, as mc.Const[int] can, or use an array and a loop",
        )
    context.step(max(walked.count.value, 0))
    for check in walked.finish:
        check()
    return (walked.item(Static(number)) for number in range(walked.count.value))


def _values(context: Tracing, walked: Range) -> tuple[ir.Value, ...]:
    return tuple(
        conversions.materialize(context, symbolic).value for symbolic in (walked.start, walked.stop, walked.step)
    )


@changing.folds
def _trip_count(context: Tracing, walked: Range) -> Symbolic:
    start, stop, step = _values(context, walked)
    if isinstance(start, ir.Const) and isinstance(stop, ir.Const) and isinstance(step, ir.Const):
        count = -((start.number - stop.number) // step.number) if step.number else 0
        return Static(max(0, min(count, ir.I64.highest)))
    if isinstance(step, ir.Const) and step.number:
        low, high = (start, stop) if step.number > 0 else (stop, start)
        size = abs(step.number)
        # A span that `sub_sat` holds at its limit is too long to walk in steps of one, but not in larger ones.
        cannot_saturate = (isinstance(low, ir.Const) and low.number >= 0) or (
            magnitude(low) + magnitude(high) <= ir.I64.highest
        )
        if size == 1 or (cannot_saturate and size <= ir.I64.highest):
            span = high if low == i64(0) else context.op("sub_sat", high, low)
            if size > 1:
                span = context.op("add", context.op("floordiv", context.op("sub_sat", span, i64(1)), i64(size)), i64(1))
            return Number(scalars.INT, span)
    is_id = start.op is not None and start.op.code in ("global_id", "group_id")
    if _is_launch_size(step) and (is_id or magnitude(start) + magnitude(stop) <= ir.I64.highest):
        span = context.op("sub_sat", context.op("sub_sat", stop, start), i64(1))
        return Number(scalars.INT, context.op("add", context.op("floordiv", span, step), i64(1)))
    return context.expand(integers.trip_count, walked.start, walked.stop, walked.step)


@changing.folds
def _range_item(context: Tracing, walked: Range, number: Symbolic) -> Symbolic:
    start, stop, step = _values(context, walked)
    value = context.add(start, context.multiply(conversions.materialize(context, number).value, step))
    if isinstance(value, ir.Const) or (isinstance(start, ir.Const) and step == i64(1)):
        return integer(value)
    if isinstance(step, ir.Const) or _is_launch_size(step):
        rises = not isinstance(step, ir.Const) or step.number > 0
        last = context.add(stop, i64(-1 if rises else 1))
        value = context.op("bounded", value, *((start, last) if rises else (last, start)))
    return integer(value)


def _is_launch_size(step: ir.Value) -> bool:
    """Whether it is a product of the grid's extents and numbers of groups, and so positive."""
    if isinstance(step, ir.Const) or step.op is None:
        return False
    code, parts = step.op.code, step.op.operands
    if code == "floordiv" and (terms := made_by(parts[0], "add")):  # a quotient that is rounded up
        size, added = number_of(parts[1]), number_of(terms[1])
        return size is not None and size > 0 and added == size - 1 and _is_launch_size(terms[0])
    if code == "mul" and magnitude(step) < UNKNOWN:
        return all(_is_launch_size(part) or (number_of(part) or 0) > 0 for part in parts)
    return code == "argument" and GRID_WORD <= step.op.word < GRID_WORD + 3
