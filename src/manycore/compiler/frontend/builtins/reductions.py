"""Sums, extremes and the like, of a whole array or along some axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend.arrays import runs, shapes, sweeps, vectors
from manycore.compiler.frontend.arrays.runs import Reducer, Run
from manycore.compiler.frontend.builtins import arithmetic, comparisons, reals, ufuncs
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import control, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import sums
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import FALSE, NONE, TRUE, Method, Number, Static, Symbolic, i64, integer
from manycore.compiler.signature import MAX_EXTENT

_PARTIAL_SUMS = 8  # as in NumPy's pairwise sum


def _widened(kind: NumberType) -> NumberType:
    """NumPy adds and multiplies integers in 64 bits."""
    return kind if not kind.is_integral else scalars.UINT64 if kind.dtype.kind == "u" else scalars.INT64


def negative_zero(context: Tracing, kind: NumberType) -> Number:
    """Adding it changes no number."""
    return conversions.cast(context, Static(complex(-0.0, -0.0) if kind.is_complex else -0.0), kind)


def _by_layout(context: Tracing, run: Run, innermost: control.Action, otherwise: control.Action) -> Symbolic:
    """NumPy treats the axis apart along which a C-ordered array's elements are adjacent."""
    if isinstance(run.following, ir.Const):
        return control.branch(context, Static(run.following.number != 1), otherwise, innermost)
    is_outer = context.op("likely", context.op("lt", i64(1), run.following))
    return control.branch(context, Number(scalars.BOOL, is_outer), otherwise, innermost)


def _pairwise(add: Callable[[Symbolic, Symbolic], Symbolic], terms: Sequence[Symbolic], width: int) -> Symbolic:
    """`sums.pairwise`, for no more terms than one of its leaves has."""
    whole = len(terms) // width * width
    partial_sums = [reduce(add, terms[start:whole:width]) for start in range(width if whole else 0)]
    while len(partial_sums) > 1:
        partial_sums = list(map(add, partial_sums[::2], partial_sums[1::2]))
    return reduce(add, [*partial_sums, *terms[whole:]])


def _pairwise_in_loops(context: Tracing, run: Run, width: int) -> Symbolic:
    def term(context: Tracing, _: Symbolic, position: Symbolic) -> Symbolic:
        return run.item(conversions.materialize(context, position).value)

    blocks = min(magnitude(run.count), MAX_EXTENT) / width
    levels = i64(int(blocks).bit_length())
    waiting = sweeps.unfilled(context, run.kind, (levels,)) if blocks > sums.BLOCK else NONE
    zero = negative_zero(context, run.kind)
    return context.expand(sums.pairwise, Method(term, NONE, True), integer(run.count), zero, Static(width), waiting)


def total(context: Tracing, run: Run) -> Symbolic:
    """Sums in the order in which NumPy sums a C-ordered array, so that the bits are the same."""
    kind, add = _widened(run.kind), partial(arithmetic.binary, context, "+")

    def finished(found: Symbolic) -> Symbolic:
        if not kind.is_integral and not context.relaxed:  # the sum of -0.0s is 0.0
            found = add(found, conversions.cast(context, Static(0), context.kind(found)))
        return conversions.cast(context, found, kind)

    def in_order(working: NumberType) -> Symbolic:
        return finished(run.mapped(working).reduce(add, Static(0)))

    def pairwise() -> Symbolic:
        terms, width = run.mapped(kind.working), _PARTIAL_SUMS // (1 + kind.is_complex)
        if run.is_unrolled and run.count != i64(0):
            return finished(_pairwise(add, terms.items, width))
        if run.is_unrolled or context.relaxed:
            return in_order(kind.working)
        return finished(_pairwise_in_loops(context, terms, width))

    if run.kind.is_bool and not run.is_unrolled:
        count = conversions.materialize(context, in_order(kind))
        shapes.note_part(context, count.value, run.count)
        return count
    if kind.is_integral or kind.is_bfloat:
        return in_order(kind)
    return _by_layout(context, run, pairwise, partial(in_order, kind))


def _product(context: Tracing, run: Run) -> Symbolic:
    kind = _widened(run.kind)

    def product(working: NumberType) -> Symbolic:
        found = run.mapped(working).reduce(partial(arithmetic.binary, context, "*"), Static(1))
        return conversions.cast(context, found, kind)

    if not kind.is_half or kind.is_bfloat:
        return product(kind)
    return _by_layout(context, run, partial(product, kind.working), partial(product, kind))


def _mean(context: Tracing, run: Run) -> Symbolic:
    kind = context.float.strong if run.kind.is_integral else run.kind
    found = total(context, run.mapped(kind if kind.is_bfloat else kind.working))
    # NumPy divides in float64, which makes a difference where the count has more digits than a float32.
    is_long = magnitude(run.count) > 2**24 and context.captures.has("float64")
    if kind is scalars.FLOAT32 and is_long and not context.float32 and not context.relaxed:
        found = conversions.cast(context, found, scalars.FLOAT64)
    return conversions.cast(context, arithmetic.binary(context, "/", found, integer(run.count)), kind)


def _worst(context: Tracing, kind: NumberType, is_least: bool) -> Number:
    """What the search for the least or the greatest element starts from."""
    if kind.is_complex:
        raise Refusal("complex numbers have no order", "Compare abs(...), .real or .imag")
    limits = (
        (-math.inf, math.inf) if kind.is_float else (0, 1) if kind.is_bool else (kind.type.lowest, kind.type.highest)
    )
    return conversions.cast(context, Static(limits[is_least]), kind)


def _extreme(name: str, context: Tracing, run: Run) -> Symbolic:
    return run.reduce(partial(ufuncs.extreme, context, name), _worst(context, run.kind, name == "minimum"))


def _position(symbol: str, context: Tracing, run: Run) -> Symbolic:
    """That of the first extreme, or of the first NaN."""

    def step(carried: Sequence[Number], item: Number, position: ir.Value) -> Sequence[Number]:
        (best, found), here = carried, Number(scalars.INT64, position)
        if position == i64(0):
            return item, here
        stays = conversions.materialize(context, comparisons.compare(context, symbol, best, item)).value
        if best.kind.is_float:
            stays = context.op("or", stays, reals.classify(context, "isnan", best).value)
        return operands.select(context, stays, best, item), operands.select(context, stays, found, here)

    return run.fold([_worst(context, run.kind, symbol == "<="), Number(scalars.INT64, i64(0))], step)[1]


def _vote(symbol: str, context: Tracing, run: Run) -> Symbolic:
    return run.mapped(scalars.BOOL_).reduce(partial(arithmetic.binary, context, symbol), Static(symbol == "&"))


def _count_nonzero(context: Tracing, run: Run) -> Symbolic:
    return total(context, run.mapped(scalars.BOOL_))


def keeps(context: Tracing, keepdims: Symbolic) -> bool:
    return bool(operands.constant(operands.truth(context, keepdims), "`keepdims`"))


def _register(name: str, reducer: Reducer, *aliases: object, needs_items: bool = False) -> None:
    @handles(getattr(np, name), *aliases)
    def handler(context: Tracing, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
        if name.startswith("arg") and vectors.is_array_like(axis):
            raise Refusal(f"{name}() takes one axis, not {axis.describe()}", "Give it an integer")
        return runs.reduced(context, f"{name}()", a, axis, keeps(context, keepdims), reducer, needs_items)


_register("sum", total)
_register("prod", _product)
_register("mean", _mean)
_register("min", partial(_extreme, "minimum"), np.amin, needs_items=True)
_register("max", partial(_extreme, "maximum"), np.amax, needs_items=True)
_register("argmin", partial(_position, "<="), needs_items=True)
_register("argmax", partial(_position, ">="), needs_items=True)
_register("any", partial(_vote, "|"))
_register("all", partial(_vote, "&"))
_register("count_nonzero", _count_nonzero)


@handles(np.array_equal)
def _array_equal(context: Tracing, a1: Symbolic, a2: Symbolic) -> Symbolic:
    user = "np.array_equal"
    x, y = (vectors.as_view(context, symbolic, user) for symbolic in (a1, a2))
    if len(x.shape) != len(y.shape):
        return FALSE
    if shapes.is_small(context, x) and shapes.is_small(context, y):
        x, y = (shapes.fixed(context, view, user) for view in (x, y))
    tests = (comparisons.compare(context, "==", integer(a), integer(b)) for a, b in zip(x.shape, y.shape, strict=True))
    same_shape: Symbolic = TRUE

    def all_equal() -> Symbolic:
        equal = context.call(context, Static(np.equal), [x, y], {})
        return operands.truth(context, context.call(context, Static(np.all), [equal], {}))

    return control.branch(
        context, reduce(partial(operands.combine, context, "and"), tests, same_shape), all_equal, lambda: FALSE
    )


@handles(np.allclose)
def _allclose(context: Tracing, *symbolics: Symbolic, **keywords: Symbolic) -> Symbolic:
    close = context.call(context, Static(np.isclose), symbolics, keywords)
    return operands.truth(context, context.call(context, Static(np.all), [close], {}))
