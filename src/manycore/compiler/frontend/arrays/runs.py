"""Reduces an array along some of its axes: element by element if it is small, and else in loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import shapes, sweeps, vectors
from manycore.compiler.frontend.arrays.shapes import Lengths
from manycore.compiler.frontend.arrays.vectors import Elements
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.sweep_notes import Indices
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Symbolic, Tuple, i64, is_none

Step = Callable[[Sequence[Number], Number, ir.Value], Sequence[Symbolic]]
_EMPTY = "an empty array has no least or greatest element"


@dataclass(frozen=True)
class Run:
    """The elements that make one element of a reduction's result."""

    context: Tracing
    kind: NumberType
    shape: Lengths
    read: sweeps.Reader
    count: ir.Value
    following: ir.Value  # the number of elements on the axes after its own
    is_unrolled: bool

    def mapped(self, kind: NumberType, step: Callable[[Number], Symbolic] = lambda item: item) -> Run:
        return replace(self, kind=kind, read=lambda at: conversions.cast(self.context, step(self.read(at)), kind))

    @property
    def items(self) -> list[Number]:
        assert isinstance(self.count, ir.Const)
        return [self.read((i64(number),)) for number in range(self.count.number)]

    def item(self, position: ir.Value) -> Number:
        """The element at a position in C order."""
        return self.read(unravelled(self.context, position, self.shape))

    def fold(self, start: Sequence[Number], step: Step) -> Sequence[Number]:
        """`step` takes what has been found so far, the next element and its position."""
        context = self.context
        if self.is_unrolled:
            for number, item in enumerate(self.items):
                start = [conversions.materialize(context, each) for each in step(start, item, i64(number))]
            return start

        def at(indices: Indices, carried: Sequence[Number]) -> Sequence[Symbolic]:
            return step(carried, self.read(indices), position_of(context, indices, self.shape))

        return sweeps.over(context, self.shape, start, at)

    def reduce(self, combine: Callable[[Symbolic, Symbolic], Symbolic], identity: Symbolic) -> Symbolic:
        """From left to right."""
        if self.is_unrolled and self.count != i64(0):
            items: Sequence[Symbolic] = self.items
            return reduce(combine, items)
        start = conversions.cast(self.context, identity, self.kind)
        return self.fold([start], lambda carried, item, _: [combine(carried[0], item)])[0]


Reducer = Callable[[Tracing, Run], Symbolic]


def position_of(context: Tracing, indices: Indices, shape: Lengths) -> ir.Value:
    """An element's position in C order."""
    position = indices[0]
    for index, length in zip(indices[1:], shape[1:], strict=True):
        position = context.add(context.multiply(position, length), index)
    return position


def unravelled(context: Tracing, position: ir.Value, shape: Lengths) -> Indices:
    """The indices of the element at a position in C order."""
    indices: list[ir.Value] = []
    for length in shape[:0:-1]:
        indices.append(context.op("mod", position, length))
        position = context.op("floordiv", position, length)
    return position, *indices[::-1]


def axes_of(context: Tracing, axis: Symbolic, shape: Lengths, user: str) -> range:
    if is_none(axis):
        return range(len(shape))
    numbers = []
    for each in axis.items if isinstance(axis, Tuple) else [axis]:
        number: int = operands.constant(operands.whole(context, each, f"the axis of {user}"), "an axis")
        if not -len(shape) <= number < len(shape):
            given = f"the shape {shapes.shown(shape)}" if shapes.is_constant(shape) else f"a {len(shape)}-D array"
            raise Refusal(f"{user} is given {given}, which has no axis {number}", "Name another")
        numbers.append(number % len(shape))
    if not numbers or sorted(numbers) != list(axes := range(min(numbers), max(numbers) + 1)):
        raise Refusal(f"in a kernel, the axes of {user} must be neighbours", "Reduce one axis after the other")
    return axes


def reduced(
    context: Tracing, user: str, a: Symbolic, axis: Symbolic, keeps: bool, reducer: Reducer, needs_items: bool = False
) -> Symbolic:
    """`reducer` of each run of `a`. With `keeps`, the result has the runs' axes too, with the length 1."""
    elements = vectors.read(context, a, user) if shapes.is_small(context, a) else None
    view = None if elements else vectors.as_view(context, a, user)
    shape = tuple(map(i64, elements.items.shape)) if elements else view.shape  # type: ignore[union-attr]
    axes = axes_of(context, axis, shape, user)
    before, own, after = shape[: axes.start], shape[axes.start : axes.stop], shape[axes.stop :]
    count, following, kept = shapes.size(context, own), shapes.size(context, after), (i64(1),) * len(own) * keeps
    if needs_items:
        if count == i64(0):
            raise Refusal(_EMPTY, "Give it at least one")
        context.require("lt", count, _EMPTY)
    if elements:
        return _unrolled(context, elements, axes, keeps, reducer)
    assert isinstance(view, ArrayView)
    read = sweeps.reader(context, view)

    def element(indices: Indices) -> Symbolic:
        outer, inner = indices[: len(before)], indices[len(before) + len(kept) :]
        return reducer(
            context, Run(context, view.kind, own, lambda at: read(outer + at + inner), count, following, False)
        )

    return sweeps.define(context, before + kept + after, element)


def _unrolled(context: Tracing, elements: Elements, axes: range, keeps: bool, reducer: Reducer) -> Symbolic:
    kind, items = elements
    before, own, after = items.shape[: axes.start], items.shape[axes.start : axes.stop], items.shape[axes.stop :]
    count, following = math.prod(own), math.prod(after)
    rows = np.moveaxis(items.reshape(math.prod(before), count, following), 1, 2)

    def result(row: Sequence[Number]) -> Number:
        run = Run(context, kind, (i64(count),), lambda at: row[at[0].number], i64(count), i64(following), True)  # type: ignore[attr-defined]
        return conversions.materialize(context, reducer(context, run))

    found = [result(list(rows[index])) for index in np.ndindex(rows.shape[:2])]
    typical = found[0] if found else result([conversions.cast(context, vectors.ONE, kind)] * count)
    return vectors.result(
        context, Elements(typical.kind, vectors.arranged(found, before + (1,) * len(own) * keeps + after))
    )
