"""Work on small arrays of constant shape, element by element. Any other is handed on to `sweeps`.

An array that a kernel makes is a view of a local buffer, so it aliases and changes as NumPy's does. "promote-arrays"
later turns the buffer into plain values. Until then, "new" gives a buffer all its elements at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import shapes, sweeps
from manycore.compiler.frontend.arrays.shapes import Shape
from manycore.compiler.frontend.core import conversions, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Coordinates,
    Number,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_number,
)

Items = np.ndarray[Any, np.dtype[Any]]  # of objects, so that NumPy itself broadcasts and rearranges them
ONE = Static(1)


class Elements(NamedTuple):
    """What an array held when it was read: a `Number` of `kind` for each element."""

    kind: NumberType
    items: Items


def arranged(items: Iterable[object], shape: Shape) -> Items:
    return np.fromiter(items, object).reshape(shape)


def is_array(symbolic: Symbolic) -> bool:
    """Whether `symbolic` is an array with an axis. A 0-d one stands for its element."""
    return isinstance(symbolic, ArrayView) and bool(symbolic.shape)


def is_array_like(symbolic: Symbolic) -> bool:
    return is_array(symbolic) or isinstance(symbolic, Tuple)


def as_view(context: Tracing, symbolic: Symbolic, user: str, kind: NumberType | None = None) -> ArrayView:
    """An array as it is, and anything else as a new array of `kind`."""
    if isinstance(symbolic, ArrayView):
        return symbolic
    if (
        isinstance(symbolic, Tuple)
        and not shapes.is_small(context, symbolic)
        and any(map(is_array_like, symbolic.items))
    ):
        return _stacked(context, [as_view(context, item, user, kind) for item in symbolic.items], user, kind)
    return make(context, read(context, symbolic, user, kind))


def _stacked(context: Tracing, views: Sequence[ArrayView], user: str, kind: NumberType | None) -> ArrayView:
    shape, hint = views[0].shape, "Give each item one shape"
    for view in views:
        problem = [f"{user} can't make one array of the shapes ", *shapes.message(shape), " and "]
        shapes.require_equal(context, view.shape, shape, [*problem, *shapes.message(view.shape)], hint)
    rows = [replace(view, shape=(i64(1), *shape), strides=(view.strides[0], *view.strides)) for view in views]
    return sweeps.concatenate(context, rows, 0, kind or context.promote(*(view.kind for view in views)))


def copy(context: Tracing, symbolic: Symbolic, user: str, kind: NumberType | None = None) -> ArrayView:
    """`np.array(symbolic, kind)`."""
    if shapes.is_small(context, symbolic):
        return make(context, read(context, symbolic, user, kind))
    view = as_view(context, symbolic, user, kind)
    return sweeps.copy(context, view, kind) if view is symbolic else view


def read(context: Tracing, symbolic: Symbolic, user: str, kind: NumberType | None = None) -> Elements:
    """The elements of `np.array(symbolic, kind)`."""
    if isinstance(symbolic, ArrayView):
        view = shapes.fixed(context, symbolic, user)
        found = Elements(view.kind, arranged(memory.load_each(context, view, places(context, view)), shapes.of(view)))
        return found if kind is None else converted(context, found, kind)
    given: dict[NumberType, None] = {}
    leaves: list[Symbolic] = []
    shape = _flatten(context, symbolic, user, leaves, given)
    if kind is None:
        kind = context.promote(*given).strong if given else context.float.strong
    return Elements(kind, arranged([conversions.coerce(context, leaf, kind) for leaf in leaves], shape))


def _flatten(
    context: Tracing, symbolic: Symbolic, user: str, leaves: list[Symbolic], given: dict[NumberType, None]
) -> Shape:
    if isinstance(symbolic, ArrayView):
        kind, items = read(context, symbolic, user)
        given[kind] = None
        leaves += items.flat
        return tuple(items.shape)
    if not isinstance(symbolic, Tuple):
        leaves.append(operands.number(context, symbolic, user))
        if isinstance(symbolic, Static) and type(symbolic.value) is int and not scalars.INT.holds(symbolic.value):
            given[scalars.UINT64] = None
        else:
            given[context.kind(symbolic).strong] = None
        return ()
    parts = operands.plain_tuple(symbolic, "__len__", "__getitem__", "__iter__", "__array__")
    inner: Shape = ()
    for number, part in enumerate(parts):
        shape = _flatten(context, part, user, leaves, given)
        if number == 0:
            inner = shape
            shapes.check_size((len(parts), *inner), user)
        elif shape != inner:
            raise Refusal(f"{user} can't make one array of the shapes {inner} and {shape}", "Give each item one shape")
    return len(parts), *inner


def converted(context: Tracing, elements: Elements, kind: NumberType) -> Elements:
    if kind is elements.kind:
        return elements
    items = [conversions.cast(context, item, kind) for item in elements.items.flat]
    return Elements(kind, arranged(items, elements.items.shape))


def places(context: Tracing, view: ArrayView) -> list[Coordinates]:
    """Those of the elements of a view of constant shape, in C order."""
    found = [view.origin]
    for length, stride in zip(shapes.of(view), view.strides, strict=True):
        found = [context.moved(start, stride, i64(position)) for start in found for position in range(length)]
    return found


def allocate(context: Tracing, kind: NumberType, shape: Shape) -> ArrayView:
    """A new array, whose elements are yet to be given."""
    length = max(1, (1 + kind.is_complex) * math.prod(shape))
    buffer = ir.Buffer("an array", kind.stored, "local", kind.stored.size, length=length, is_temporary=True)
    buffer.born_in = context.loop.position
    return context.captures.own_view(buffer, kind, shape)


def fill(context: Tracing, code: str, view: ArrayView, numbers: Sequence[Number]) -> None:
    """Emits `code`, which gives an allocated array all its elements."""
    values = [part for number in numbers for part in context.to_stored(number)]
    context.effect(code, *values or [ir.Const(view.kind.stored, 0)], attribute=view.buffers[0])


def make(context: Tracing, elements: Elements) -> ArrayView:
    kind, items = elements
    shapes.check_size(items.shape, "the result")
    view, numbers = allocate(context, kind, items.shape), list(items.flat)
    context.step(len(numbers))
    fill(context, "new", view, numbers)
    context.untouched[view.buffers[0]] = context.loop, kind, numbers
    return view


def result(context: Tracing, elements: Elements) -> Symbolic:
    """Makes a new array of the elements, or a number where there is no axis, as NumPy does."""
    return make(context, elements) if elements.items.ndim else elements.items.item()


def broadcast(user: str, *given: Shape) -> Shape:
    if len(set(given)) == 1:
        return given[0]
    try:
        shape = np.broadcast_shapes(*given)
    except ValueError:
        listed = " and ".join(map(str, given))
        raise Refusal(f"{user} can't broadcast the shapes {listed}", "Make their last lengths agree, or be 1") from None
    shapes.check_size(shape, user)
    return shape


def stretched(items: Items, shape: Shape) -> list[Any]:
    return list(items.flat if items.shape == shape else np.broadcast_to(items, shape).flat)


def elementwise(context: Tracing, user: str, step: Callable[..., Symbolic | None], *symbolics: Symbolic) -> Symbolic:
    """`step` of the elements of `symbolics`, broadcast. Whatever is no array or tuple goes to each step as it is."""
    if not shapes.is_small(context, *symbolics):
        given = (as_view(context, each, user) if isinstance(each, Tuple) else each for each in symbolics)
        return sweeps.elementwise(context, user, step, *given)
    arrays = {n: read(context, symbolic, user) for n, symbolic in enumerate(symbolics) if is_array_like(symbolic)}
    shape = broadcast(user, *(elements.items.shape for elements in arrays.values()))
    if 0 in shape:  # one step is still needed for the type, in a loop that never runs it
        given = (make(context, arrays[n]) if n in arrays else each for n, each in enumerate(symbolics))
        return sweeps.elementwise(context, user, step, *given)
    columns = {n: stretched(elements.items, shape) for n, elements in arrays.items()}
    count = len(next(iter(columns.values())))
    rows = zip(*(columns.get(n) or [symbolic] * count for n, symbolic in enumerate(symbolics)), strict=True)
    return _collect(context, [step(*row) for row in rows], shape)


def _collect(context: Tracing, results: Sequence[Any], shape: Shape) -> Symbolic:
    if isinstance(results[0], Tuple):
        columns = zip(*(each.items for each in results), strict=True)
        return Tuple(tuple(_collect(context, column, shape) for column in columns))
    kind = context.kind(results[0]).strong
    numbers = [conversions.cast(context, each, kind) for each in results]
    return make(context, Elements(kind, arranged(numbers, shape)))


def fitted(context: Tracing, place: ArrayView, items: Items, user: str) -> tuple[ArrayView, list[Number]]:
    """`place` with a constant shape, and `items` broadcast to it."""
    place = shapes.fixed(context, place, user, items.shape)
    shape, given = shapes.of(place), items.shape
    while items.ndim > len(shape) and len(items) == 1:
        items = items.reshape(items.shape[1:])
    try:
        return place, stretched(items, shape)
    except ValueError:
        raise Refusal(f"{user} can't put the shape {given} in the shape {shape}", "Make the shapes agree") from None


def assign(context: Tracing, place: ArrayView, symbolic: Symbolic) -> None:
    """`place[...] = symbolic`. All of `symbolic` is read before any of it is stored."""
    user = "this assignment"
    if not place.shape:
        memory.store(context, place, operands.number(context, symbolic, "an array's element"))
        return
    if not is_number(symbolic) and not isinstance(symbolic, ArrayView | Tuple):
        raise Refusal(f"an array can't hold {symbolic.describe()}", "Give it a number, a tuple of numbers or an array")
    if not shapes.fills_small(context, place, symbolic):
        given = as_view(context, symbolic, user, place.kind) if isinstance(symbolic, Tuple) else symbolic
        sweeps.assign(context, place, given, user)
        return
    place, numbers = fitted(context, place, read(context, symbolic, user, place.kind).items, user)
    memory.store_each(context, place, places(context, place), numbers)
