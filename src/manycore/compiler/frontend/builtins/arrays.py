"""NumPy's functions and methods that make and rearrange arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import indexing, iteration, reshaping, shapes, sweeps, vectors
from manycore.compiler.frontend.arrays.reshaping import by_numpy
from manycore.compiler.frontend.arrays.shapes import Lengths
from manycore.compiler.frontend.arrays.vectors import Elements
from manycore.compiler.frontend.builtins import arithmetic, comparisons
from manycore.compiler.frontend.builtins.registry import Handler, handles
from manycore.compiler.frontend.core import changing, control, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    NONE,
    TRUE,
    ArrayView,
    Changing,
    Iteration,
    Number,
    Range,
    Static,
    Symbolic,
    Tuple,
    i64,
    integer,
    is_none,
)

_ZERO, _ONE = Static(0), Static(1)


def kind_of(context: Tracing, dtype: Symbolic, user: str) -> NumberType | None:
    """Python's own float and complex follow `float32=True`."""
    if isinstance(dtype, Static) and (dtype.value is float or dtype.value is complex):
        return (context.float if dtype.value is float else context.float.complex).strong
    return None if is_none(dtype) else operands.element_kind(dtype, user)


@handles(np.array)
def _array(context: Tracing, object: Symbolic, dtype: Symbolic = NONE) -> ArrayView:
    return vectors.copy(context, object, "np.array", kind_of(context, dtype, "np.array"))


@handles(np.asarray)
def as_array(context: Tracing, a: Symbolic, dtype: Symbolic = NONE) -> ArrayView:
    if isinstance(a, ArrayView) and kind_of(context, dtype, "np.asarray") in (None, a.kind):
        return a
    return _array(context, a, dtype)


@handles(np.ascontiguousarray)
def _contiguous(context: Tracing, a: Symbolic, dtype: Symbolic = NONE) -> ArrayView:
    view = as_array(context, a, dtype)
    if view is a:
        return reshaping.contiguous(context, view)
    return view if view.shape else reshaping.flatten(context, view)


@handles(np.copy)
def _copy(context: Tracing, a: Symbolic) -> Symbolic:
    return vectors.copy(context, a, "copy()")


@handles(getattr(np, "astype", None))
def _astype(context: Tracing, x: Symbolic, dtype: Symbolic, *, copy: Symbolic = TRUE) -> Symbolic:
    if not isinstance(x, ArrayView):
        return conversions.explicitly(
            context, operands.number(context, x, "astype()"), operands.element_kind(dtype, "astype()")
        )
    if not operands.constant(operands.truth(context, copy), "`copy`"):
        return as_array(context, x, dtype)
    kind = kind_of(context, dtype, "astype()") or context.float.strong
    return vectors.copy(context, x, "astype()", kind)


def _filled(context: Tracing, shape: Lengths, value: Symbolic, kind: NumberType | None, user: str) -> ArrayView:
    if shapes.is_constant(shape) and shapes.is_few(shapes.numbers(shape)) and shapes.is_small(context, value):
        kind, items = vectors.read(context, value, user, kind)
        return vectors.make(context, Elements(kind, by_numpy(user, np.broadcast_to, items, shapes.numbers(shape))))
    return sweeps.stretched(context, vectors.as_view(context, value, user, kind), shape, user, kind)


@handles(np.full)
def _full(
    context: Tracing, shape: Symbolic, fill_value: Symbolic, dtype: Symbolic = NONE, *, user: str = "np.full"
) -> Symbolic:
    return _filled(context, reshaping.shape_for(context, shape, user), fill_value, kind_of(context, dtype, user), user)


@handles(np.full_like)
def _full_like(
    context: Tracing, a: Symbolic, fill_value: Symbolic, dtype: Symbolic = NONE, *, user: str = "np.full_like"
) -> Symbolic:
    model = reshaping.settled(context, a, user)
    return _filled(context, model.shape, fill_value, kind_of(context, dtype, user) or model.kind, user)


def _register_filled(name: str, value: Symbolic) -> None:
    @handles(getattr(np, name))
    def new(context: Tracing, shape: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
        return _full(context, shape, value, Static(float) if is_none(dtype) else dtype, user=f"np.{name}")

    @handles(getattr(np, f"{name}_like"))
    def like(context: Tracing, a: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
        return _full_like(context, a, value, dtype, user=f"np.{name}_like")


_register_filled("zeros", _ZERO)
_register_filled("empty", _ZERO)
_register_filled("ones", _ONE)


def _tabulated(context: Tracing, shape: Lengths, kind: NumberType, element: Callable[..., Symbolic]) -> ArrayView:
    """A new array of `element` of each index."""
    if not shapes.is_constant(shape) or not shapes.is_few(lengths := shapes.numbers(shape)):
        return sweeps.new_array(context, shape, lambda at: conversions.cast(context, element(*map(integer, at)), kind))
    items = (conversions.cast(context, element(*map(Static, at)), kind) for at in np.ndindex(lengths))
    return vectors.make(context, Elements(kind, vectors.arranged(items, lengths)))


@handles(np.eye)
def _eye(context: Tracing, N: Symbolic, M: Symbolic = NONE, k: Symbolic = _ZERO, dtype: Symbolic = NONE) -> Symbolic:
    shape = reshaping.shape_for(context, Tuple((N, N if is_none(M) else M)), "np.eye")
    diagonal = changing.settled(context, operands.whole(context, k, "the diagonal for np.eye"))

    def element(row: Symbolic, column: Symbolic) -> Symbolic:
        return comparisons.compare(context, "==", arithmetic.binary(context, "-", column, row), diagonal)

    return _tabulated(context, shape, kind_of(context, dtype, "np.eye") or context.float.strong, element)


@handles(np.identity)
def _identity(context: Tracing, n: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    return _eye(context, n, dtype=dtype)


@handles(np.arange)
def _arange(
    context: Tracing, first: Symbolic, stop: Symbolic = NONE, step: Symbolic = _ONE, /, dtype: Symbolic = NONE
) -> Symbolic:
    given = (_ZERO, first, step) if is_none(stop) else (first, stop, step)
    start, end, stride = reshaping.wholes(context, Tuple(given), "each argument of np.arange")
    if isinstance(stride, Static) and not stride.value:
        raise Refusal("np.arange's step can't be zero", "Give it another")
    context.require("ne", conversions.coerce(context, stride, scalars.INT64).value, "np.arange's step can't be zero")
    for bound in (start, end):
        conversions.coerce(context, bound, scalars.INT64)  # refuses a constant beyond 64 bits
    walked = iteration.iterate(context, Range(start, end, stride))
    count = conversions.materialize(context, walked.count).value
    if not isinstance(count, ir.Const) and shapes.known(context, count) is None:
        if not isinstance(stride, Static) or abs(stride.value) > 1:  # so that the launch is seen to bound it
            ends = [conversions.coerce(context, bound, scalars.INT64).value for bound in (start, end)]
            span = context.op("max", context.op("sub_sat", *ends), context.op("sub_sat", *ends[::-1]))
            count = context.op("min", count, span)
        count = context.op("max", count, i64(0))
    shape, kind = reshaping.shape_for(context, integer(count), "np.arange"), kind_of(context, dtype, "np.arange")

    def element(position: Symbolic) -> Symbolic:
        item = walked.item(position)
        return item if isinstance(item, Static) else conversions.cast(context, item, scalars.INT64)

    return _tabulated(context, shape, kind or scalars.INT64, element)


def _register_joining(function: Callable[..., Any]) -> None:
    user = f"np.{function.__name__}"

    @handles(function)
    def handler(context: Tracing, arrays: Symbolic, axis: Symbolic | None = None) -> Symbolic:
        if not isinstance(arrays, Tuple) or not arrays.items:
            raise Refusal(f"{user} needs a tuple of arrays, not {arrays.describe()}", f"Write {user}((a, b))")
        options = {} if axis is None else {"axis": operands.constant(axis, "an axis")}
        return reshaping.join(context, function, arrays.items, **options)


for _function in (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack):
    _register_joining(_function)


@handles(np.roll)
def _roll(context: Tracing, a: Symbolic, shift: Symbolic, axis: Symbolic = NONE) -> Symbolic:
    return reshaping.roll(context, a, shift, operands.constant(axis, "an axis"))


@handles(np.diag)
def _diag(context: Tracing, v: Symbolic) -> Symbolic:
    view = reshaping.settled(context, v, "np.diag")
    if len(view.shape) != 1:
        return reshaping.diagonal(context, view)
    zero = conversions.cast(context, _ZERO, view.kind)

    def element(row: Symbolic, column: Symbolic) -> Symbolic:
        is_on = comparisons.compare(context, "==", row, column)
        return control.branch(context, is_on, lambda: indexing.row(context, view, row), lambda: zero)

    return _tabulated(context, view.shape * 2, view.kind, element)


@handles(np.reshape)
def _reshape(context: Tracing, a: Symbolic, shape: Symbolic, *more: Symbolic) -> Symbolic:
    return reshaping.reshape(context, a, Tuple((shape, *more)) if more else shape)


handles(np.ravel)(reshaping.ravel)


@handles(np.transpose)
def transpose(context: Tracing, a: Symbolic, axes: Symbolic = NONE, *more: Symbolic) -> Symbolic:
    view = as_array(context, a)
    every = range(len(view.shape))
    order = (
        every[::-1]
        if is_none(axes)
        else reshaping.integers(context, Tuple((axes, *more)) if more else axes, "the axes")
    )
    if sorted(axis + len(every) * (axis < 0) for axis in order) != list(every):
        raise Refusal(f"{view.describe()} can't have its axes in the order {order}", "Name each axis once")
    return replace(view, shape=tuple(view.shape[n] for n in order), strides=tuple(view.strides[n] for n in order))


def part(context: Tracing, a: ArrayView, name: str) -> Symbolic:
    """`a.real` or `a.imag`."""
    if not a.kind.is_complex:
        return a if name == "real" else _full_like(context, a, _ZERO, user="`.imag`")
    if name == "imag" and len({buffer.unit for buffer in a.buffers}) > 1:
        raise Refusal("this is one of two arrays, of which only one is aligned", "Take .imag inside each branch")
    return replace(a, kind=a.kind.real, origin=(i64(int(name == "imag")), *a.origin[1:]))


def _fill(context: Tracing, a: ArrayView, value: Symbolic) -> None:
    vectors.assign(context, a, operands.number(context, value, "fill()"))


def _conjugate(context: Tracing, a: ArrayView) -> Symbolic:
    return context.call(context, Static(np.conjugate), [a], {}) if a.kind.is_complex else a


def _as_function(function: Callable[..., Any]) -> Handler:
    return lambda context, *symbolics, **keywords: context.call(context, Static(function), symbolics, keywords)


@changing.folds
def _is_unrolled(context: Tracing, *lengths: Symbolic) -> Symbolic:
    return Static(0 < math.prod(operands.constant(length, "") for length in lengths) <= limits.MAX_UNROLLED_INDICES)


@handles(np.ndindex)
def _ndindex(context: Tracing, *shape: Symbolic) -> Symbolic:
    given = shape[0].items if len(shape) == 1 and isinstance(shape[0], Tuple) else shape
    lengths = [operands.whole(context, symbolic, "np.ndindex") for symbolic in given]
    for length in lengths:
        context.require("le", conversions.materialize(context, length).value, "np.ndindex has a negative length")
    is_constant = all(isinstance(length, Static | Changing) for length in lengths)
    if is_constant and operands.constant(_is_unrolled(context, *lengths), ""):
        lengths = [changing.settled(context, length) for length in lengths]
        known = [operands.constant(length, "") for length in lengths]
        points = [Tuple(tuple(map(Static, point))) for point in itertools.product(*map(range, known))]
        return Iteration(Static(len(points)), lambda k: points[operands.constant(k, "a position")], len(points))

    def point(number: Symbolic) -> Symbolic:
        rest, found = conversions.materialize(context, number).value, []
        for length in reversed(lengths[1:]):
            size = conversions.materialize(context, length).value
            found.append(context.op("mod", rest, size))
            rest = context.op("floordiv", rest, size)
        return Tuple(tuple(Number(scalars.INT, value) for value in (rest, *reversed(found))))

    return Iteration(reduce(partial(arithmetic.binary, context, "*"), lengths), point)


_METHODS_OF_NUMPY = (  # each is its function of that name
    "sum prod mean min max argmin argmax any all var std cumsum cumprod "
    "argsort searchsorted dot trace clip round swapaxes"
)
METHODS: dict[str, Handler] = {
    **{name: _as_function(getattr(np, name)) for name in _METHODS_OF_NUMPY.split()},
    **{"copy": _copy, "astype": _astype, "fill": _fill, "sort": _as_function(np.ndarray.sort)},
    **{"flatten": reshaping.flatten, "ravel": reshaping.ravel, "reshape": _reshape, "diagonal": reshaping.diagonal},
    **{"transpose": transpose, "conj": _conjugate, "conjugate": _conjugate},
}
