"""Products of vectors and matrices, and norms."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import reshaping, runs, shapes, sweeps, vectors
from manycore.compiler.frontend.arrays.runs import Run
from manycore.compiler.frontend.arrays.vectors import Elements, Items
from manycore.compiler.frontend.builtins import arithmetic, methods, reals, reductions, ufuncs
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.sweep_notes import Indices
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    FALSE,
    NONE,
    ArrayView,
    Number,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_none,
)
from manycore.lang import matrices


class _Scalar:
    """A number with Python's operators, which emit their operations."""

    __slots__ = ("context", "number")

    def __init__(self, context: Tracing, symbolic: Symbolic) -> None:
        self.context = context
        self.number = conversions.materialize(context, symbolic)

    def _with(self, symbol: str, code: str, other: _Scalar) -> _Scalar:
        context, a, b = self.context, self.number, other.number
        if a.kind is b.kind and a.kind.is_float and not a.kind.is_half:
            return _Scalar(context, Number(a.kind, context.op(code, a.value, b.value)))
        return _Scalar(context, arithmetic.binary(context, symbol, a, b))

    def __add__(self, other: _Scalar) -> _Scalar:
        return self._with("+", "add", other)

    def __sub__(self, other: _Scalar) -> _Scalar:
        return self._with("-", "sub", other)

    def __mul__(self, other: _Scalar) -> _Scalar:
        return self._with("*", "mul", other)


def _scalars(context: Tracing, elements: Elements, kind: NumberType) -> Items:
    items = vectors.converted(context, elements, kind).items
    return vectors.arranged([_Scalar(context, item) for item in items.flat], items.shape)


def _constant(context: Tracing, number: int, kind: NumberType) -> _Scalar:
    return _Scalar(context, conversions.cast(context, Static(number), kind))


def _elements(context: Tracing, scalars: Items, kind: NumberType) -> Elements:
    numbers = [conversions.cast(context, scalar.number, kind) for scalar in scalars.flat]
    return Elements(kind, vectors.arranged(numbers, scalars.shape))


def _pair(context: Tracing, user: str, a: Symbolic, b: Symbolic) -> tuple[Elements, Elements, NumberType]:
    x, y = (vectors.read(context, view, user) for view in _arrays(context, user, a, b))
    return x, y, context.promote(x.kind, y.kind)


def _arrays(context: Tracing, user: str, a: Symbolic, b: Symbolic) -> tuple[ArrayView, ArrayView]:
    x, y = vectors.as_view(context, a, user), vectors.as_view(context, b, user)
    if not x.shape or not y.shape:
        raise Refusal(f"{user} needs two arrays, not {a.describe()} and {b.describe()}", "Use `*` for a number")
    return x, y


def _is_small_product(context: Tracing, a: ArrayView, b: ArrayView) -> bool:
    left, right = shapes.known_shape(context, a), shapes.known_shape(context, b)
    if not shapes.is_few(left) or not shapes.is_few(right):
        return False
    result = [*shapes.longest(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:]]
    return shapes.is_few(result) and math.prod(n or 0 for n in (*result, left[-1])) <= limits.MAX_SMALL_PRODUCTS


def _product(context: Tracing, user: str, a: ArrayView, b: ArrayView) -> Symbolic:
    kind = context.promote(a.kind, b.kind)
    if is_small := _is_small_product(context, a, b):
        a, b = shapes.fixed(context, a, user), shapes.fixed(context, b, user)
    problem = [f"{user} can't multiply the shapes ", *shapes.message(a.shape), " and ", *shapes.message(b.shape)]
    shapes.require(context, a.shape[-1], b.shape[-2:][0], (), problem, "Make the inner lengths agree, as with .T")
    stacked = shapes.broadcast(context, user, a.shape[:-2], b.shape[:-2])
    if is_small:
        x, y = (_scalars(context, vectors.read(context, view, user), kind.working) for view in (a, b))
        return vectors.result(
            context, _elements(context, matrices.matmul(x, y, _constant(context, 0, kind.working)), kind)
        )
    rows, columns, inner = a.shape[-2:-1], b.shape[1:][-1:], a.shape[-1]
    left = sweeps.reader(context, a, stacked + a.shape[-2:], is_repeated=bool(columns))
    right = sweeps.reader(context, b, stacked + b.shape[-2:], is_repeated=bool(rows))

    def element(indices: Indices) -> Symbolic:
        outer, row, column = (
            indices[: len(stacked)],
            indices[len(stacked) :][: len(rows)],
            indices[len(stacked + rows) :],
        )

        def term(at: Indices) -> Number:
            x, y = (
                conversions.cast(context, each, kind.working)
                for each in (left(outer + row + at), right(outer + at + column))
            )
            return (_Scalar(context, x) * _Scalar(context, y)).number

        terms = Run(context, kind.working, (inner,), term, inner, i64(1), is_unrolled=False)
        return conversions.cast(context, _in_order(context, terms), kind)

    return sweeps.define(context, stacked + rows + columns, element)


def _in_order(context: Tracing, terms: Run) -> Symbolic:
    """The sum from left to right, with nothing added to the first term."""
    start = conversions.cast(context, Static(0), terms.kind)
    if not terms.kind.is_integral and not terms.is_unrolled and not context.relaxed:
        has_terms = context.op("lt", i64(0), terms.count)
        start = operands.select(context, has_terms, reductions.negative_zero(context, terms.kind), start)
    return terms.reduce(lambda a, b: (_Scalar(context, a) + _Scalar(context, b)).number, start)


@handles(np.matmul, np.linalg.matmul)
def _matmul(context: Tracing, x1: Symbolic, x2: Symbolic, /) -> Symbolic:
    return _product(context, "`@`", *_arrays(context, "`@`", x1, x2))


@handles(np.dot)
def dot(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    x, y = (vectors.as_view(context, each, "np.dot") for each in (a, b))
    if not x.shape or not y.shape:  # even a Python number has become an array, so it isn't weak
        return context.call(context, Static(np.multiply), [x, y], {})
    if len(y.shape) > 2:
        raise Refusal("in a kernel, np.dot takes vectors and matrices", "Use `@` for a stack of matrices")
    return _product(context, "np.dot", x, y)


@handles(np.outer, np.linalg.outer)
def _outer(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    x, y = (
        view if len(view.shape) == 1 else reshaping.flatten(context, view)
        for view in _arrays(context, "np.outer", a, b)
    )
    column = replace(x, shape=(*x.shape, i64(1)), strides=x.strides * 2)
    return vectors.elementwise(context, "np.outer", partial(arithmetic.binary, context, "*"), column, y)


@handles(np.cross, np.linalg.cross)
def _cross(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    x, y, kind = _pair(context, "np.cross", a, b)
    left, right = x.items.shape, y.items.shape
    if left[-1] != right[-1] or left[-1] not in (2, 3):
        raise Refusal(f"np.cross can't take the shapes {left} and {right}", "Give it two vectors of 3, or two of 2")
    shape = vectors.broadcast("np.cross", left, right)
    p, q = _scalars(context, x, kind), _scalars(context, y, kind)
    first, second = ([1, 2, 0], [2, 0, 1]) if shape[-1] == 3 else ([0], [1])
    found = p[..., first] * q[..., second] - p[..., second] * q[..., first]
    return vectors.result(context, _elements(context, found if shape[-1] == 3 else found[..., 0], kind))


@handles(np.trace)
def trace(context: Tracing, a: Symbolic) -> Symbolic:
    view = vectors.as_view(context, a, "np.trace")
    if len(view.shape) != 2:
        raise Refusal(f"np.trace needs a matrix, not the shape {shapes.shown(view.shape)}", "Give it a 2-D array")
    return runs.reduced(context, "np.trace", reshaping.diagonal(context, view), NONE, False, reductions.total)


def _inexact(context: Tracing, a: Symbolic, user: str) -> Elements:
    elements = vectors.read(context, a, user)
    return vectors.converted(context, elements, context.float.strong) if elements.kind.is_integral else elements


@handles(np.linalg.norm)
def _norm(
    context: Tracing, x: Symbolic, ord: Symbolic = NONE, axis: Symbolic = NONE, keepdims: Symbolic = FALSE
) -> Symbolic:
    user = "np.linalg.norm"
    view, order = vectors.as_view(context, x, user), operands.constant(ord, "`ord`")
    kind = context.float.strong if view.kind.is_integral else view.kind
    real, is_vector = kind.real, len(view.shape) == 1 if is_none(axis) else not isinstance(axis, Tuple)

    def euclidean(context: Tracing, run: Run) -> Symbolic:
        def squares(name: str) -> Symbolic:
            parts = run.mapped(kind).mapped(real.working, partial(methods.part, context, name=name))
            terms = parts.mapped(real.working, lambda x: (_Scalar(context, x) * _Scalar(context, x)).number)
            return conversions.cast(context, terms.reduce(partial(arithmetic.binary, context, "+"), Static(0)), real)

        found = reduce(partial(arithmetic.binary, context, "+"), map(squares, ("real", "imag")[: 1 + kind.is_complex]))
        return reals.apply(context, "sqrt", real, found)

    def of_sizes(context: Tracing, run: Run) -> Symbolic:
        sizes = run.mapped(kind).mapped(real, partial(arithmetic.absolute, context))
        if order == 1:
            return reductions.total(context, sizes)
        return sizes.reduce(partial(ufuncs.extreme, context, "maximum"), Static(0))

    is_euclidean = order is None or order == (2 if is_vector else "fro")
    if not is_euclidean and not (is_vector and order in (1, math.inf)):
        raise Refusal(f"in a kernel, {user} has no ord={order!r} for this array", "Use 1, 2 or np.inf, of a vector")
    reducer, keeps = euclidean if is_euclidean else of_sizes, reductions.keeps(context, keepdims)
    return runs.reduced(context, user, view, axis, keeps, reducer)
