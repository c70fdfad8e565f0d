"""Reads the shapes that a kernel writes, and gives arrays other shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend.arrays import copies, runs, shapes, sweeps, vectors
from manycore.compiler.frontend.arrays.shapes import Lengths, Shape
from manycore.compiler.frontend.arrays.vectors import Elements, Items
from manycore.compiler.frontend.core import changing, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.sweep_notes import Indices
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Coordinates, Number, Static, Symbolic, Tuple, i64
from manycore.compiler.signature import MAX_EXTENT


def wholes(context: Tracing, symbolic: Symbolic, what: str) -> list[Symbolic]:
    items = symbolic.items if isinstance(symbolic, Tuple) else [symbolic]
    return [changing.settled(context, operands.whole(context, item, what)) for item in items]


def integers(context: Tracing, symbolic: Symbolic, what: str) -> Shape:
    """One constant integer, or a tuple of them."""
    found = []
    for whole in wholes(context, symbolic, what):
        if isinstance(whole, Number) and shapes.known(context, whole.value) is not None:
            whole = Static(shapes.checked_length(context, whole.value, what))
        elif isinstance(whole, Number) and whole.value in context.captures.axes:
            raise shapes.not_constant(context, [whole.value], f"{what} must be known at compile time")
        found.append(operands.constant(whole, what))
    return tuple(found)


def lengths(context: Tracing, symbolic: Symbolic, what: str) -> Lengths:
    """One integer or a tuple of them. They are constants if they make a small shape."""
    given = wholes(context, symbolic, what)
    if huge := [each.value for each in given if isinstance(each, Static) and abs(each.value) > MAX_EXTENT]:
        raise Refusal(f"{what} can't be {huge[0]}", "An axis has at most 2**47 elements")
    values = tuple(conversions.materialize(context, whole).value for whole in given)
    if shapes.is_few([shapes.known(context, value) for value in values]):
        return tuple(i64(shapes.checked_length(context, value, what)) for value in values)
    return values


def shape_for(context: Tracing, symbolic: Symbolic, user: str) -> Lengths:
    shape = lengths(context, symbolic, f"the shape for {user}")
    shapes.check_axes(len(shape), user)
    for length in shape:
        if not isinstance(length, ir.Const):
            problem = f"{user} can't have the shape ", *shapes.message(shape)
            context.require("le", length, *problem)
            if magnitude(length) > MAX_EXTENT:
                context.check(context.op("le", length, i64(MAX_EXTENT)), *problem)
        elif length.number < 0:
            problem = (f"{user} can't have the shape {shapes.shown(shape)}",)
            raise Refusal(problem[0], "Give each axis a length of at least 0")
    return shape


def by_numpy(user: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Items:
    """Lets NumPy rearrange the items."""
    try:
        return np.asarray(function(*arguments, **keywords))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise Refusal(f"{user} fails here ({error})", "Give it shapes and axes that agree") from None


def _in_c_order(context: Tracing, shape: Lengths, step: Coordinates) -> tuple[Coordinates, ...]:
    """The strides of an array whose elements follow each other by `step`."""
    return tuple(context.scaled(step, factor) for factor in sweeps.steps_in_c_order(context, shape, 1))


def _copy_as(context: Tracing, view: ArrayView, shape: Lengths, user: str) -> ArrayView:
    """The same elements in C order, in a new array."""
    if shapes.is_small(context, view) and shapes.is_constant(shape):
        kind, items = vectors.read(context, view, user)
        return vectors.make(context, Elements(kind, items.reshape(shapes.numbers(shape))))
    if shape and shape == view.shape:
        return sweeps.copy(context, view)
    read = sweeps.reader(context, view)
    if not shape:
        return vectors.copy(context, read((i64(0),) * len(view.shape)), user)
    old, new = ([axis for axis, length in enumerate(each) if length != i64(1)] for each in (view.shape, shape))
    is_alike = None  # whether it only adds or drops axes of length 1, which needs no division
    if old and len(old) == len(new) and len(view.shape) != len(shape):
        tests = (context.op("likely", context.op("eq", view.shape[a], shape[b])) for a, b in zip(old, new, strict=True))
        is_alike = reduce(partial(context.op, "and"), tests)

    def element(at: Indices) -> Symbolic:
        source = runs.unravelled(context, runs.position_of(context, at, shape), view.shape)
        if is_alike:
            same = {a: at[b] for a, b in zip(old, new, strict=True)}
            source = tuple(context.op("select", is_alike, same.get(a, i64(0)), k) for a, k in enumerate(source))
        return read(source)

    return sweeps.new_array(context, shape, element)


def flatten(context: Tracing, a: Symbolic) -> ArrayView:
    view = settled(context, a, "flatten()")
    return _copy_as(context, view, (shapes.size(context, view.shape),), "flatten()")


def settled(context: Tracing, a: Symbolic, user: str) -> ArrayView:
    view = vectors.as_view(context, a, user)
    return shapes.fixed(context, view, user) if shapes.is_small(context, view) else view


def _perhaps_view(context: Tracing, source: ArrayView, shape: Lengths) -> ArrayView:
    """NumPy reshapes in place where the layout allows, and that of an argument or of a result may be any."""
    steps = set()
    for buffer in source.buffers:
        # The step from one element to the next in memory, where that is known.
        unit = [i64(0)] * len(source.origin)
        if buffer.space != "global":
            unit[1] = i64(1 + source.kind.is_complex)
        elif buffer.is_dense and buffer.is_complex == source.kind.is_complex:
            unit[buffer.ndim] = i64(1)
        steps.add(tuple(unit))
    step = steps.pop()
    is_contiguous = source.strides == _in_c_order(context, source.shape, step)
    is_contiguous &= not source.shape or set(step) != {i64(0)}
    if is_contiguous and not steps and not any(buffer.is_temporary for buffer in source.buffers):
        return replace(source, shape=shape, strides=_in_c_order(context, shape, step))
    return copies.stand_in(context, source, _copy_as(context, source, shape, "reshape()"))


def contiguous(context: Tracing, view: ArrayView) -> ArrayView:
    """`np.ascontiguousarray`, which gives the array itself if it is in C order."""
    view = settled(context, view, "np.ascontiguousarray")
    return _perhaps_view(context, view, view.shape or (i64(1),))


def ravel(context: Tracing, a: Symbolic) -> ArrayView:
    if not isinstance(a, ArrayView):
        return flatten(context, a)
    view = settled(context, a, "ravel()")
    return _perhaps_view(context, view, (shapes.size(context, view.shape),))


def reshape(context: Tracing, a: Symbolic, given: Symbolic) -> ArrayView:
    user = "reshape()"
    view, shape = vectors.as_view(context, a, user), lengths(context, given, f"the shape for {user}")
    shapes.check_axes(len(shape), user)
    if len(view.shape) == 1 and shapes.is_constant(shape) and min(shapes.numbers(shape), default=0) >= 0:
        size = math.prod(shapes.numbers(shape))
        view = replace(view, shape=(i64(shapes.length_of(context, view, 0, user, size)),))
    view = settled(context, view, user)
    shape = _completed(context, view.shape, shape, user)
    if len(view.shape) == 1:
        return replace(view, shape=shape, strides=_in_c_order(context, shape, view.strides[0]))
    axes = [pair for pair in zip(view.shape, view.strides, strict=True) if pair[0] != i64(1)]
    long = [length for length in shape if length != i64(1)]
    if len(axes) == len(long) and all(
        context.sweeps.are_equal(own, new) for (own, _), new in zip(axes, long, strict=True)
    ):
        still, moving = (i64(0),) * len(view.origin), (stride for _, stride in axes)
        return replace(view, shape=shape, strides=tuple(still if n == i64(1) else next(moving) for n in shape))
    return _perhaps_view(context, view, shape) if isinstance(a, ArrayView) else _copy_as(context, view, shape, user)


def _completed(context: Tracing, old: Lengths, shape: Lengths, user: str) -> Lengths:
    """`shape`, with a length in place of a negative one, and checked to hold as many elements as `old`."""
    if shapes.is_constant(old + shape):
        model = np.broadcast_to(False, math.prod(shapes.numbers(old)))
        return tuple(map(i64, by_numpy(user, np.reshape, model, shapes.numbers(shape)).shape))
    problem = [f"{user} can't give the shape ", *shapes.message(shape), " to an array of shape ", *shapes.message(old)]
    given = [length for length in shape if not isinstance(length, ir.Const) or length.number >= 0]
    if len(given) < len(shape) - 1:
        raise Refusal(f"{user} can work out only one length", "Give the others")
    for length in given:
        context.require("le", length, *problem)
    one: ir.Value = i64(1)
    size, product = shapes.size(context, old), reduce(partial(context.int_op, scalars.INT, "mul"), given, one)
    if len(given) == len(shape):
        shapes.require(context, size, product, (), problem, "")
        return shape
    context.require("ne", product, *problem)
    shapes.require(context, context.op("mod", size, product), i64(0), (), problem, "")
    rest = size if all(length == i64(1) for length in given) else context.op("floordiv", size, product)
    return tuple(length if length in given else rest for length in shape)


def diagonal(context: Tracing, a: ArrayView) -> ArrayView:
    if len(a.shape) != 2:
        raise Refusal(f"a diagonal needs a matrix, not {a.describe()}", "Index it first")
    rows, columns = settled(context, a, "a diagonal").shape
    if shapes.is_constant((rows, columns)):
        length: ir.Value = i64(min(shapes.numbers((rows, columns))))
    else:
        length = context.op("min", rows, columns)
    return replace(a, shape=(length,), strides=(context.moved(a.strides[0], a.strides[1], i64(1)),))


def _with_axis(view: ArrayView, axis: int) -> ArrayView:
    still = (i64(0),) * len(view.origin)
    shape, strides = view.shape, view.strides
    return replace(
        view, shape=(*shape[:axis], i64(1), *shape[axis:]), strides=(*strides[:axis], still, *strides[axis:])
    )


def join(context: Tracing, function: Callable[..., Any], arrays: Sequence[Symbolic], **options: Any) -> ArrayView:
    """`np.concatenate` and its like."""
    user = f"np.{function.__name__}"
    known = [shapes.known_shape(context, each) for each in arrays]
    if all(map(shapes.is_few, known)) and shapes.is_few([sum(map(math.prod, known))]):  # type: ignore[arg-type]
        parts = [vectors.read(context, symbolic, user) for symbolic in arrays]
        kind = context.promote(*(part.kind for part in parts))
        items = [vectors.converted(context, part, kind).items for part in parts]
        return vectors.make(context, Elements(kind, by_numpy(user, function, items, **options)))
    views, axis = [vectors.as_view(context, each, user) for each in arrays], options.get("axis", 0)
    ndim = by_numpy(user, function, [np.empty((1,) * len(view.shape)) for view in views], **options).ndim
    if axis is None:
        views = [flatten(context, view) for view in views]
    axis = int(function is np.column_stack or (function is np.hstack and ndim > 1)) or (axis or 0) % ndim
    for number, view in enumerate(views):
        while len(view.shape) < ndim:
            view = views[number] = _with_axis(view, min(axis, len(view.shape)))
        first = views[0].shape
        problem = [f"{user} can't join the shapes ", *shapes.message(first), " and ", *shapes.message(view.shape)]
        wanted, given = (shape[:axis] + shape[axis + 1 :] for shape in (first, view.shape))
        shapes.require_equal(context, wanted, given, problem, "Give it shapes and axes that agree")
    return sweeps.concatenate(context, views, axis, context.promote(*(view.kind for view in views)))


def roll(context: Tracing, a: Symbolic, shift: Symbolic, axis: Any) -> ArrayView:
    user = "np.roll"
    steps = lengths(context, shift, f"the shift for {user}")
    if shapes.is_small(context, a) and shapes.is_constant(steps):
        kind, items = vectors.read(context, a, user)
        return vectors.make(context, Elements(kind, by_numpy(user, np.roll, items, shapes.numbers(steps), axis)))
    view = vectors.as_view(context, a, user)
    by_numpy(user, np.roll, np.empty((1,) * len(view.shape)), (0,) * len(steps), axis)
    if axis is None and len(view.shape) != 1:
        return _copy_as(context, roll(context, flatten(context, view), shift, 0), view.shape, user)
    moves = [
        (along, context.op("mod", step, view.shape[along]))
        for step, along in np.broadcast(vectors.arranged(steps, (len(steps),)), axis or 0)
    ]
    read = sweeps.reader(context, view)

    def element(indices: Indices) -> Symbolic:
        source = list(indices)
        for along, step in moves:
            back = context.op("sub", source[along], step)
            source[along] = context.op(
                "select", context.op("lt", back, i64(0)), context.add(back, view.shape[along]), back
            )
        return read(tuple(source))

    return sweeps.new_array(context, view.shape, element)
