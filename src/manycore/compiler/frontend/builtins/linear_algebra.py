"""Products of vectors and matrices, and `np.linalg`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import shapes, vectors
from manycore.compiler.frontend.arrays.vectors import Elements, Items
from manycore.compiler.frontend.builtins import arithmetic, methods, reals, reductions
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import elimination
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import FALSE, NONE, Number, Static, Symbolic, Tuple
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
    x, y = vectors.read(context, a, user), vectors.read(context, b, user)
    if not x.items.ndim or not y.items.ndim:
        raise Refusal(f"{user} needs two arrays, not {a.describe()} and {b.describe()}", "Use `*` for a number")
    return x, y, context.promote(x.kind, y.kind)


def _product(context: Tracing, user: str, x: Elements, y: Elements, kind: NumberType) -> Symbolic:
    left, right = x.items.shape, y.items.shape
    if left[-1] != right[-min(2, len(right))]:
        raise Refusal(
            f"{user} can't multiply the shapes {left} and {right}", "Make the inner lengths agree, as with .T"
        )
    stacked = vectors.broadcast(user, left[:-2], right[:-2])
    shapes.check_size((*stacked, *left[-2:-1], *right[1:][-1:]), user)
    working = kind.working
    found = matrices.matmul(
        _scalars(context, x, working), _scalars(context, y, working), _constant(context, 0, working)
    )
    return vectors.result(context, _elements(context, found, kind))


@handles(np.matmul, np.linalg.matmul)
def _matmul(context: Tracing, x1: Symbolic, x2: Symbolic, /) -> Symbolic:
    return _product(context, "`@`", *_pair(context, "`@`", x1, x2))


@handles(np.dot)
def dot(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    x, y, kind = _pair(context, "np.dot", a, b)
    if y.items.ndim > 2:
        raise Refusal("in a kernel, np.dot takes vectors and matrices", "Use `@` for a stack of matrices")
    return _product(context, "np.dot", x, y, kind)


@handles(np.outer, np.linalg.outer)
def _outer(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    x, y, kind = _pair(context, "np.outer", a, b)
    shapes.check_size((x.items.size, y.items.size), "np.outer")
    found = np.multiply.outer(_scalars(context, x, kind).ravel(), _scalars(context, y, kind).ravel())
    return vectors.make(context, _elements(context, found, kind))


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
    kind, items = vectors.read(context, a, "np.trace")
    if items.ndim != 2:
        raise Refusal(f"np.trace needs a matrix, not the shape {items.shape}", "Give it a 2-D array")
    return vectors.result(context, reductions.total(context, Elements(kind, items.diagonal()), None))


def _inexact(context: Tracing, a: Symbolic, user: str) -> Elements:
    elements = vectors.read(context, a, user)
    return vectors.converted(context, elements, context.float.strong) if elements.kind.is_integral else elements


def _mapped(elements: Elements, kind: NumberType, step: Callable[[Number], Symbolic]) -> Elements:
    return Elements(kind, vectors.arranged(map(step, elements.items.flat), elements.items.shape))


@handles(np.linalg.norm)
def _norm(
    context: Tracing, x: Symbolic, ord: Symbolic = NONE, axis: Symbolic = NONE, keepdims: Symbolic = FALSE
) -> Symbolic:
    user = "np.linalg.norm"
    elements, order = _inexact(context, x, user), operands.constant(ord, "`ord`")
    along, real = reductions.axis_of(context, axis, elements, user), elements.kind.real
    is_vector = along is not None or elements.items.ndim == 1
    if order is None or order == (2 if is_vector else "fro"):
        rows = Elements(elements.kind, reductions.in_rows(elements.items, along))
        working, sums = real.working, []
        for name in ("real", "imag")[: 1 + rows.kind.is_complex]:
            part = _scalars(context, _mapped(rows, real, partial(methods.part, context, name=name)), working)
            sums.append(matrices.products(part, part, _constant(context, 0, working)))
        squares = _elements(context, np.asarray(sum(sums[1:], sums[0])), real)
        found = _mapped(squares, real, partial(reals.apply, context, "sqrt", real))
    elif is_vector and order in (1, math.inf):
        sizes = _mapped(elements, real, partial(arithmetic.absolute, context))
        found = (reductions.total if order == 1 else reductions.greatest)(context, sizes, along)
    else:
        raise Refusal(f"in a kernel, {user} has no ord={order!r} for this array", "Use 1, 2 or np.inf, of a vector")
    return reductions.finished(context, found, elements, along, keepdims)


def _square(context: Tracing, a: Symbolic, user: str) -> Elements:
    elements = _inexact(context, a, user)
    shape, kind, most = elements.items.shape, elements.kind, elimination.MAX_ORDER
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] > most:
        raise Refusal(
            f"in a kernel, {user} takes one square matrix of up to {most} rows, not the shape {shape}",
            "Eliminate in a loop, or use NumPy before the launch",
        )
    if kind.is_half:
        raise Refusal(f"{user} can't take {kind}", "Cast it with .astype(np.float32)")
    return elements


def _eliminated(context: Tracing, system: Elements, inverts: bool = False) -> tuple[Symbolic, ...]:
    start = len(context.region.nodes)
    found = context.expand(elimination.eliminate, vectors.make(context, system), Static(inverts))
    for node in context.region.nodes[start:]:
        if isinstance(node, ir.If) and any(isinstance(inner, ir.Loop) for inner in node.then.nodes):
            node.rarely = True  # the branch for extreme numbers, which the CPU then leaves to its general version
    assert isinstance(found, Tuple)
    return found.items


def _solutions(context: Tracing, matrix: Elements, columns: Items, inverts: bool = False) -> Elements:
    system = Elements(matrix.kind, np.hstack((matrix.items, columns)))
    solutions, _, is_singular = _eliminated(context, system, inverts)
    context.check(conversions.materialize(context, operands.negate(context, is_singular)).value, elimination.SINGULAR)
    return vectors.read(context, solutions, "the result")


@handles(np.linalg.det)
def _det(context: Tracing, a: Symbolic) -> Symbolic:
    return _eliminated(context, _square(context, a, "np.linalg.det"))[1]


@handles(np.linalg.inv)
def _inv(context: Tracing, a: Symbolic) -> Symbolic:
    matrix = _square(context, a, "np.linalg.inv")
    ones = np.eye(len(matrix.items), dtype=int)
    columns = vectors.arranged((conversions.cast(context, Static(n), matrix.kind) for n in ones.flat), ones.shape)
    return vectors.make(context, _solutions(context, matrix, columns, inverts=True))


@handles(np.linalg.solve)
def _solve(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    user = "np.linalg.solve"
    matrix, right = _square(context, a, user), _inexact(context, b, user)
    kind, shape, order = context.promote(matrix.kind, right.kind), right.items.shape, len(matrix.items)
    axis = max(len(shape) - 2, 0)
    if shape[axis : axis + 1] != (order,):
        raise Refusal(f"{user} can't take the shapes {matrix.items.shape} and {shape}", f"Give `b` {order} rows")
    rows = np.moveaxis(vectors.converted(context, right, kind).items, axis, 0)
    columns = rows.reshape(order, math.prod(rows.shape[1:]))
    found = _solutions(context, vectors.converted(context, matrix, kind), columns).items
    return vectors.make(context, Elements(kind, np.moveaxis(found.reshape(rows.shape), 0, axis)))
