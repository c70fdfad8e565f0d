"""NumPy's functions and methods that make and rearrange arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import copies, shapes, vectors
from manycore.compiler.frontend.arrays.shapes import Shape
from manycore.compiler.frontend.arrays.vectors import Elements, Items
from manycore.compiler.frontend.builtins import arithmetic, linear_algebra, reductions
from manycore.compiler.frontend.builtins.registry import Handler, handles
from manycore.compiler.frontend.core import changing, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    NONE,
    TRUE,
    ArrayView,
    Changing,
    Coordinates,
    Iteration,
    Number,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_none,
)

_ZERO, _ONE = Static(0), Static(1)


def _kind(context: Tracing, dtype: Symbolic, user: str) -> NumberType | None:
    """Python's own float and complex follow `float32=True`."""
    if isinstance(dtype, Static) and (dtype.value is float or dtype.value is complex):
        return (context.float if dtype.value is float else context.float.complex).strong
    return None if is_none(dtype) else operands.element_kind(dtype, user)


def _integers(context: Tracing, symbolic: Symbolic, what: str) -> Shape:
    """One constant integer, or a tuple of them."""
    found = []
    for item in symbolic.items if isinstance(symbolic, Tuple) else [symbolic]:
        whole = operands.whole(context, item, what)
        if isinstance(whole, Number) and shapes.known(context, whole.value) is not None:
            whole = Static(shapes.checked_length(context, whole.value, what))
        elif isinstance(whole, Number) and whole.value in context.captures.axes:
            raise shapes.not_constant(context, [whole.value], f"{what} must be known at compile time")
        found.append(operands.constant(whole, what))
    return tuple(found)


def _shape(context: Tracing, symbolic: Symbolic, user: str) -> Shape:
    shape = _integers(context, symbolic, f"the shape for {user}")
    if min(shape, default=0) < 0:
        raise Refusal(f"{user} can't have the shape {shape}", "Give each axis a length of at least 0")
    shapes.check_size(shape, user)
    return shape


def _by_numpy(user: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Items:
    """Lets NumPy rearrange the items."""
    try:
        return np.asarray(function(*arguments, **keywords))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise Refusal(f"{user} fails here ({error})", "Give it shapes and axes that agree") from None


@handles(np.array)
def _array(context: Tracing, object: Symbolic, dtype: Symbolic = NONE) -> ArrayView:
    return vectors.make(context, vectors.read(context, object, "np.array", _kind(context, dtype, "np.array")))


@handles(np.asarray)
def as_array(context: Tracing, a: Symbolic, dtype: Symbolic = NONE) -> ArrayView:
    if isinstance(a, ArrayView) and _kind(context, dtype, "np.asarray") in (None, a.kind):
        return a
    return _array(context, a, dtype)


@handles(np.copy)
def _copy(context: Tracing, a: Symbolic) -> Symbolic:
    return vectors.make(context, vectors.read(context, a, "copy()"))


@handles(getattr(np, "astype", None))
def _astype(context: Tracing, x: Symbolic, dtype: Symbolic, *, copy: Symbolic = TRUE) -> Symbolic:
    if not isinstance(x, ArrayView):
        return conversions.explicitly(
            context, operands.number(context, x, "astype()"), operands.element_kind(dtype, "astype()")
        )
    if not operands.constant(operands.truth(context, copy), "`copy`"):
        return as_array(context, x, dtype)
    kind = _kind(context, dtype, "astype()") or context.float.strong
    return vectors.make(context, vectors.read(context, x, "astype()", kind))


@handles(np.full)
def _full(
    context: Tracing, shape: Symbolic, fill_value: Symbolic, dtype: Symbolic = NONE, *, user: str = "np.full"
) -> Symbolic:
    lengths = _shape(context, shape, user)
    kind, items = vectors.read(context, fill_value, user, _kind(context, dtype, user))
    return vectors.make(context, Elements(kind, _by_numpy(user, np.broadcast_to, items, lengths)))


@handles(np.full_like)
def _full_like(
    context: Tracing, a: Symbolic, fill_value: Symbolic, dtype: Symbolic = NONE, *, user: str = "np.full_like"
) -> Symbolic:
    if isinstance(a, ArrayView):
        kind, shape = a.kind, shapes.of(shapes.fixed(context, a, user))
    else:
        kind, items = vectors.read(context, a, user)
        shape = items.shape
    lengths = Tuple(tuple(map(Static, shape)))
    return _full(context, lengths, fill_value, Static(kind.dtype) if is_none(dtype) else dtype, user=user)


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


def _of_constants(context: Tracing, values: Items, kind: NumberType) -> Symbolic:
    numbers = {value: conversions.cast(context, Static(value.item()), kind) for value in set(values.flat)}
    return vectors.make(context, Elements(kind, vectors.arranged(map(numbers.get, values.flat), values.shape)))


@handles(np.eye)
def _eye(context: Tracing, N: Symbolic, M: Symbolic = NONE, k: Symbolic = _ZERO, dtype: Symbolic = NONE) -> Symbolic:
    rows, columns = _shape(context, Tuple((N, N if is_none(M) else M)), "np.eye")
    (diagonal,) = _integers(context, Tuple((k,)), "the diagonal for np.eye")
    ones = _by_numpy("np.eye", np.eye, rows, columns, diagonal, int)
    return _of_constants(context, ones, _kind(context, dtype, "np.eye") or context.float.strong)


@handles(np.identity)
def _identity(context: Tracing, n: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    return _eye(context, n, dtype=dtype)


@handles(np.arange)
def _arange(
    context: Tracing, first: Symbolic, stop: Symbolic = NONE, step: Symbolic = _ONE, /, dtype: Symbolic = NONE
) -> Symbolic:
    given = (_ZERO, first, step) if is_none(stop) else (first, stop, step)
    start, end, stride = _integers(context, Tuple(given), "each argument of np.arange")
    if not stride:
        raise Refusal("np.arange's step can't be zero", "Give it another")
    shapes.check_size((max(0, -((start - end) // stride)),), "np.arange")
    values = _by_numpy("np.arange", np.array, range(start, end, stride), np.int64)
    return _of_constants(context, values, _kind(context, dtype, "np.arange") or scalars.INT64)


def _register_joining(function: Callable[..., Any]) -> None:
    user = f"np.{function.__name__}"

    @handles(function)
    def handler(context: Tracing, arrays: Symbolic, axis: Symbolic | None = None) -> Symbolic:
        if not isinstance(arrays, Tuple) or not arrays.items:
            raise Refusal(f"{user} needs a tuple of arrays, not {arrays.describe()}", f"Write {user}((a, b))")
        parts, size = [], 0
        for symbolic in arrays.items:
            parts.append(vectors.read(context, symbolic, user))
            shapes.check_size((size := size + parts[-1].items.size,), user)
        kind = context.promote(*(part.kind for part in parts))
        options = {} if axis is None else {"axis": operands.constant(axis, "an axis")}
        items = [vectors.converted(context, part, kind).items for part in parts]
        return vectors.make(context, Elements(kind, _by_numpy(user, function, items, **options)))


for _function in (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack):
    _register_joining(_function)


@handles(np.roll)
def _roll(context: Tracing, a: Symbolic, shift: Symbolic, axis: Symbolic = NONE) -> Symbolic:
    kind, items = vectors.read(context, a, "np.roll")
    steps, along = _integers(context, shift, "the shift for np.roll"), operands.constant(axis, "an axis")
    return vectors.make(context, Elements(kind, _by_numpy("np.roll", np.roll, items, steps, along)))


def _in_c_order(context: Tracing, shape: Shape, step: Coordinates) -> tuple[Coordinates, ...]:
    """The strides of an array whose elements follow each other by `step`."""
    return tuple(context.scaled(step, i64(math.prod(shape[axis + 1 :]))) for axis in range(len(shape)))


def _perhaps_view(context: Tracing, source: Symbolic, elements: Elements) -> Symbolic:
    """NumPy reshapes in place where the layout allows, and that of an argument or of a result may be any."""
    if not isinstance(source, ArrayView):
        return vectors.make(context, elements)
    shape, steps = shapes.of(shapes.fixed(context, source, "reshape()")), set()
    for buffer in source.buffers:
        # The step from one element to the next in memory, where that is known.
        unit = [i64(0)] * len(source.origin)
        if buffer.space != "global":
            unit[1] = i64(1 + source.kind.is_complex)
        elif buffer.is_dense and buffer.is_complex == source.kind.is_complex:
            unit[buffer.ndim] = i64(1)
        steps.add(tuple(unit))
    step = steps.pop()
    is_contiguous = source.strides == _in_c_order(context, shape, step) and (not shape or set(step) != {i64(0)})
    if is_contiguous and not steps and not any(buffer.is_temporary for buffer in source.buffers):
        shape = elements.items.shape
        return replace(source, shape=tuple(map(i64, shape)), strides=_in_c_order(context, shape, step))
    return copies.copy_for_view(context, source, elements)


@handles(np.diag)
def _diag(context: Tracing, v: Symbolic) -> Symbolic:
    view = as_array(context, v)
    if len(view.shape) != 1:
        return _diagonal(context, view)
    kind, items = vectors.read(context, view, "np.diag")
    shapes.check_size(items.shape * 2, "np.diag")
    matrix = np.full(items.shape * 2, conversions.cast(context, _ZERO, kind), object)
    np.fill_diagonal(matrix, items)
    return vectors.make(context, Elements(kind, matrix))


def _diagonal(context: Tracing, a: ArrayView) -> Symbolic:
    if len(a.shape) != 2:
        raise Refusal(f"a diagonal needs a matrix, not {a.describe()}", "Index it first")
    length = min(shapes.of(shapes.fixed(context, a, "a diagonal")))
    return replace(a, shape=(i64(length),), strides=(context.moved(a.strides[0], a.strides[1], i64(1)),))


@handles(np.reshape)
def _reshape(context: Tracing, a: Symbolic, shape: Symbolic, *more: Symbolic) -> Symbolic:
    user = "reshape()"
    lengths = _integers(context, Tuple((shape, *more)) if more else shape, f"the shape for {user}")
    if isinstance(a, ArrayView) and len(a.shape) == 1:
        size = shapes.length_of(context, a, 0, user, math.prod(lengths) if min(lengths, default=0) >= 0 else None)
        lengths = _by_numpy(user, np.reshape, np.broadcast_to(0, size), lengths).shape
        return replace(a, shape=tuple(map(i64, lengths)), strides=_in_c_order(context, lengths, a.strides[0]))
    kind, items = vectors.read(context, a, user)
    return _perhaps_view(context, a, Elements(kind, _by_numpy(user, np.reshape, items, lengths)))


@handles(np.ravel)
def _ravel(context: Tracing, a: Symbolic) -> Symbolic:
    kind, items = vectors.read(context, a, "ravel()")
    return _perhaps_view(context, a, Elements(kind, items.ravel()))


def _flatten(context: Tracing, a: Symbolic) -> Symbolic:
    kind, items = vectors.read(context, a, "flatten()")
    return vectors.make(context, Elements(kind, items.ravel()))


@handles(np.transpose)
def transpose(context: Tracing, a: Symbolic, axes: Symbolic = NONE, *more: Symbolic) -> Symbolic:
    view = as_array(context, a)
    every = range(len(view.shape))
    order = every[::-1] if is_none(axes) else _integers(context, Tuple((axes, *more)) if more else axes, "the axes")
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


METHODS: dict[str, Handler] = {
    **reductions.METHODS,
    **{"copy": _copy, "astype": _astype, "fill": _fill, "flatten": _flatten, "ravel": _ravel, "reshape": _reshape},
    **{"transpose": transpose, "diagonal": _diagonal, "dot": linear_algebra.dot, "trace": linear_algebra.trace},
    **{"conj": _conjugate, "conjugate": _conjugate, "clip": _as_function(np.clip), "round": _as_function(np.round)},
}
