"""Sums, extremes and the like, of a whole array or along one axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from manycore.compiler.frontend.arrays import vectors
from manycore.compiler.frontend.arrays.vectors import Elements, Items
from manycore.compiler.frontend.builtins import arithmetic, comparisons, reals, ufuncs
from manycore.compiler.frontend.builtins.registry import Handler, handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import FALSE, NONE, Number, Static, Symbolic, is_none

Axis = int | None
Reducer = Callable[[Tracing, Elements, Axis], Elements]

_PARTIAL_SUMS = 8  # as in NumPy's pairwise sum
_PAIRWISE_BLOCK = 128

METHODS: dict[str, Handler] = {}


def axis_of(context: Tracing, axis: Symbolic, elements: Elements, user: str) -> Axis:
    if is_none(axis):
        return None
    number: int = operands.constant(operands.whole(context, axis, f"the axis of {user}"), "an axis")
    if not -elements.items.ndim <= number < elements.items.ndim:
        raise Refusal(f"{user} is given the shape {elements.items.shape}, which has no axis {number}", "Name another")
    return number % elements.items.ndim


def in_rows(items: Items, axis: Axis) -> Items:
    """Moves what is to be reduced to the last axis."""
    return items.ravel() if axis is None else np.moveaxis(items, axis, -1)


def finished(context: Tracing, found: Elements, source: Elements, axis: Axis, keepdims: Symbolic) -> Symbolic:
    if operands.constant(operands.truth(context, keepdims), "`keepdims`"):
        shape = [1 if axis in (None, number) else length for number, length in enumerate(source.items.shape)]
        found = Elements(found.kind, found.items.reshape(shape))
    return vectors.result(context, found)


def _along(
    context: Tracing, elements: Elements, axis: Axis, kind: NumberType, fold: Callable[[list[Any]], Symbolic]
) -> Elements:
    rows = in_rows(elements.items, axis)
    found = [conversions.cast(context, fold(list(rows[index])), kind) for index in np.ndindex(rows.shape[:-1])]
    return Elements(kind, vectors.arranged(found, rows.shape[:-1]))


def _widened(kind: NumberType) -> NumberType:
    """NumPy adds and multiplies integers in 64 bits."""
    return kind if not kind.is_integral else scalars.UINT64 if kind.dtype.kind == "u" else scalars.INT64


def _is_innermost(elements: Elements, axis: Axis) -> bool:
    return axis is None or all(length == 1 for length in elements.items.shape[axis + 1 :])


def _pairwise(add: Callable[[Symbolic, Symbolic], Symbolic], terms: Sequence[Symbolic], width: int) -> Symbolic:
    if len(terms) < width:
        return reduce(add, terms)
    if len(terms) > _PAIRWISE_BLOCK * width // _PARTIAL_SUMS:
        half = len(terms) // 2 // width * width
        return add(_pairwise(add, terms[:half], width), _pairwise(add, terms[half:], width))
    whole = len(terms) // width * width
    sums = [reduce(add, terms[start:whole:width]) for start in range(width)]
    while len(sums) > 1:
        sums = list(map(add, sums[::2], sums[1::2]))
    return reduce(add, terms[whole:], sums[0])


def total(context: Tracing, elements: Elements, axis: Axis) -> Elements:
    """Sums in the order in which NumPy sums a C-ordered array, so that the bits are the same."""
    kind, add = _widened(elements.kind), partial(arithmetic.binary, context, "+")
    is_pairwise = _is_innermost(elements, axis) and not kind.is_bfloat
    working = kind.working if is_pairwise else kind

    def fold(row: list[Symbolic]) -> Symbolic:
        zero = conversions.cast(context, Static(0), working)
        if not row:
            return zero
        found = _pairwise(add, row, _PARTIAL_SUMS // (1 + kind.is_complex)) if is_pairwise else reduce(add, row)
        return found if kind.is_integral or context.relaxed else add(found, zero)  # the sum of -0.0s is 0.0

    return _along(context, vectors.converted(context, elements, working), axis, kind, fold)


def _product(context: Tracing, elements: Elements, axis: Axis) -> Elements:
    kind, multiply = _widened(elements.kind), partial(arithmetic.binary, context, "*")
    working = kind.working if _is_innermost(elements, axis) and not kind.is_bfloat else kind
    elements = vectors.converted(context, elements, working)
    return _along(context, elements, axis, kind, lambda row: reduce(multiply, row) if row else Static(1))


def _mean(context: Tracing, elements: Elements, axis: Axis) -> Elements:
    kind = context.float.strong if elements.kind.is_integral else elements.kind
    count = Static(in_rows(elements.items, axis).shape[-1])
    sums = total(context, vectors.converted(context, elements, kind if kind.is_bfloat else kind.working), axis).items
    means = [conversions.cast(context, arithmetic.binary(context, "/", each, count), kind) for each in sums.flat]
    return Elements(kind, vectors.arranged(means, sums.shape))


def _ordered(elements: Elements, axis: Axis) -> None:
    if elements.kind.is_complex:
        raise Refusal("complex numbers have no order", "Compare abs(...), .real or .imag")
    if not in_rows(elements.items, axis).shape[-1]:
        raise Refusal("an empty array has no least or greatest element", "Give it at least one")


def _extreme(name: str, context: Tracing, elements: Elements, axis: Axis) -> Elements:
    _ordered(elements, axis)
    return _along(context, elements, axis, elements.kind, partial(reduce, partial(ufuncs.extreme, context, name)))


def _position(symbol: str, context: Tracing, elements: Elements, axis: Axis) -> Elements:
    """That of the first extreme, or of the first NaN."""
    _ordered(elements, axis)

    def fold(row: list[Number]) -> Symbolic:
        best, position = row[0], conversions.cast(context, Static(0), scalars.INT64)
        for number, item in enumerate(row[1:], 1):
            stays = conversions.materialize(context, comparisons.compare(context, symbol, best, item)).value
            if best.kind.is_float:
                stays = context.op("or", stays, reals.classify(context, "isnan", best).value)
            best = operands.select(context, stays, best, item)
            position = operands.select(
                context, stays, position, conversions.cast(context, Static(number), scalars.INT64)
            )
        return position

    return _along(context, elements, axis, scalars.INT64, fold)


def _vote(symbol: str, context: Tracing, elements: Elements, axis: Axis) -> Elements:
    def fold(row: list[Symbolic]) -> Symbolic:
        return reduce(partial(arithmetic.binary, context, symbol), row) if row else Static(symbol == "&")

    return _along(context, vectors.converted(context, elements, scalars.BOOL_), axis, scalars.BOOL_, fold)


def _count_nonzero(context: Tracing, elements: Elements, axis: Axis) -> Elements:
    return total(context, vectors.converted(context, elements, scalars.BOOL_), axis)


def _register(name: str, reduction: Reducer, *aliases: object) -> None:
    @handles(getattr(np, name), *aliases)
    def handler(context: Tracing, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
        elements = vectors.read(context, a, f"{name}()")
        along = axis_of(context, axis, elements, f"{name}()")
        return finished(context, reduction(context, elements, along), elements, along, keepdims)

    if hasattr(np.ndarray, name):
        METHODS[name] = handler


greatest = partial(_extreme, "maximum")

_register("sum", total)
_register("prod", _product)
_register("mean", _mean)
_register("min", partial(_extreme, "minimum"), np.amin)
_register("max", greatest, np.amax)
_register("argmin", partial(_position, "<="))
_register("argmax", partial(_position, ">="))
_register("any", partial(_vote, "|"))
_register("all", partial(_vote, "&"))
_register("count_nonzero", _count_nonzero)


@handles(np.array_equal)
def _array_equal(context: Tracing, a1: Symbolic, a2: Symbolic) -> Symbolic:
    x, y = (vectors.read(context, symbolic, "np.array_equal").items for symbolic in (a1, a2))
    if x.shape != y.shape:
        return FALSE
    if_empty: Symbolic = Static(True)
    tests = (
        operands.truth(context, comparisons.compare(context, "==", *pair)) for pair in zip(x.flat, y.flat, strict=True)
    )
    return reduce(partial(operands.combine, context, "and"), tests, if_empty)


@handles(np.allclose)
def _allclose(context: Tracing, *symbolics: Symbolic, **keywords: Symbolic) -> Symbolic:
    close = context.call(context, Static(np.isclose), symbolics, keywords)
    return operands.truth(context, context.call(context, Static(np.all), [close], {}))
