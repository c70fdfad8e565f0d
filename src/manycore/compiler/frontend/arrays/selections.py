"""Arrays as indices: integers pick rows or elements, and so does a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import shapes, sweeps, vectors
from manycore.compiler.frontend.arrays.shapes import Lengths
from manycore.compiler.frontend.core import control, conversions, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.sweep_notes import Indices
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Symbolic, Tuple, i64

_BY_ARRAY = "indexing by an array"
BY_MASK = "an assignment by a mask"


class Picked(NamedTuple):
    """What arrays of integers pick. `locate` takes one number from each, and gives a part like `model`."""

    indices: Sequence[ArrayView]
    locate: Callable[..., ArrayView]
    model: ArrayView
    axis: int  # where their common shape goes among the axes of a part


def _places(context: Tracing, picked: Picked) -> tuple[Lengths, Callable[[Indices], ArrayView]]:
    """The shape of what is picked, and where each of its elements lies."""
    own, axis = picked.model.shape, picked.axis
    common = shapes.broadcast(context, _BY_ARRAY, *(index.shape for index in picked.indices))
    readers = [sweeps.reader(context, index, common, is_repeated=bool(own)) for index in picked.indices]

    def check_indices() -> None:
        sweeps.for_each(context, common, lambda at: picked.locate(*(read(at) for read in readers)))

    if context.checked and not all(isinstance(length, ir.Const) and length.number for length in own):
        is_empty = Number(scalars.BOOL, context.op("eq", shapes.size(context, own), i64(0)))
        control.branch(context, is_empty, check_indices, control.nothing)  # no element would meet them

    def place(at: Indices) -> ArrayView:
        part = picked.locate(*(read(at[axis : axis + len(common)]) for read in readers))
        return sweeps.at(context, part, at[:axis] + at[axis + len(common) :])

    return own[:axis] + common + own[axis:], place


def gather(context: Tracing, picked: Picked) -> ArrayView:
    known = shapes.known_shape(context, picked.indices[0]) + shapes.known_shape(context, picked.model)
    if len(picked.indices) > 1 or picked.axis or not shapes.is_few(known):
        shape, place = _places(context, picked)
        return sweeps.new_array(context, shape, lambda at: memory.load(context, place(at)))
    positions = vectors.read(context, picked.indices[0], _BY_ARRAY).items
    inner = shapes.of(shapes.fixed(context, picked.model, _BY_ARRAY))
    items = [item for at in positions.flat for item in vectors.read(context, picked.locate(at), _BY_ARRAY).items.flat]
    return vectors.make(context, vectors.Elements(picked.model.kind, vectors.arranged(items, positions.shape + inner)))


def scatter(context: Tracing, picked: Picked, symbolic: Symbolic) -> None:
    """Stores in C order, so that the last of several values for one element stays."""
    user, kind = "this assignment", picked.model.kind
    copies = [sweeps.copy(context, index) for index in picked.indices]
    shape, place = _places(context, picked._replace(indices=copies))
    values = sweeps.stretched(context, vectors.as_view(context, symbolic, user, kind), shape, user, kind)
    read = sweeps.reader(context, values)
    sweeps.for_each(context, shape, lambda at: memory.store(context, place(at), read(at)))


def _check_mask(context: Tracing, mask: ArrayView, shape: Lengths) -> None:
    problem = ["a mask of shape ", *shapes.message(mask.shape), " can't index the shape ", *shapes.message(shape)]
    shapes.require_equal(context, shape[: len(mask.shape)], mask.shape, problem, "Give them one shape")


def _each_chosen(
    context: Tracing, mask: ArrayView, shape: Lengths, action: Callable[[Indices, Indices], object]
) -> ir.Value:
    """Counts what a mask picks. `action` takes each element's indices in the array and among those that are picked."""
    outer, inner = shape[: len(mask.shape)], shape[len(mask.shape) :]
    is_chosen = sweeps.reader(context, mask)

    def step(at: Indices, carried: Sequence[Number]) -> Sequence[Symbolic]:
        def take() -> Symbolic:
            sweeps.for_each(context, inner, lambda k: action(at + k, (carried[0].value, *k)))
            return Number(scalars.INT64, context.add(carried[0].value, i64(1)))

        return [control.branch(context, operands.truth(context, is_chosen(at)), take, lambda: carried[0])]

    (count,) = sweeps.over(context, outer, [conversions.cast(context, Static(0), scalars.INT64)], step)
    shapes.note_part(context, count.value, shapes.size(context, outer))
    return count.value


def compress(context: Tracing, array: ArrayView, mask: ArrayView) -> ArrayView:
    """`array[mask]`, which is a copy."""
    outer, inner = array.shape[: len(mask.shape)], array.shape[len(mask.shape) :]
    _check_mask(context, mask, array.shape)
    found = sweeps.unfilled(context, array.kind, (shapes.size(context, outer), *inner))
    read = sweeps.reader(context, array)

    def keep(source: Indices, target: Indices) -> None:
        memory.store(context, sweeps.at(context, found, target), read(source))

    return replace(found, shape=(_each_chosen(context, mask, array.shape, keep), *inner))


class Masked(NamedTuple):
    """The target of `array[mask] = value`."""

    array: ArrayView
    mask: ArrayView  # a copy


def masked(context: Tracing, array: ArrayView, mask: ArrayView) -> Masked:
    mask = vectors.copy(context, mask, "a mask")
    is_whole = len(mask.shape) == len(array.shape)
    if is_whole and shapes.is_small(context, mask) and shapes.fills_small(context, array, mask):
        array = shapes.fixed(context, array, "a mask", shapes.of(mask))
    _check_mask(context, mask, array.shape)
    return Masked(array, mask)


def _is_elementwise(place: Masked, symbolic: Symbolic) -> bool:
    """Whether the mask has all the array's axes and the value is one number, so that nothing needs counting."""
    is_number = not isinstance(symbolic, Tuple) and not (isinstance(symbolic, ArrayView) and symbolic.shape)
    return is_number and len(place.mask.shape) == len(place.array.shape)


def _may_share(context: Tracing, a: ArrayView, b: ArrayView) -> bool:
    if set(a.buffers) & set(b.buffers):
        return True
    if not all(any(buffer.space == "global" for buffer in view.buffers) for view in (a, b)):
        return False
    context.sweeps.assume_overlap()
    return context.sweeps.may_overlap


def assign(context: Tracing, place: Masked, symbolic: Symbolic) -> None:
    if _is_elementwise(place, symbolic):
        _assign_where(context, place, operands.number(context, symbolic, BY_MASK))
        return
    array, mask = place
    view, inner = vectors.as_view(context, symbolic, BY_MASK, array.kind), array.shape[len(mask.shape) :]
    if not inner and len(view.shape) > 1:
        raise Refusal(f"{BY_MASK} needs a number or a vector, not {view.describe()}", "Pick from it by the same mask")
    if view.shape and _may_share(context, array, view):  # NumPy then reads some elements after it has stored them
        raise Refusal(f"in {BY_MASK}, the value may share memory with the array", "Add .copy() to the value")
    count = _each_chosen(context, mask, mask.shape, lambda *_: None)
    read = sweeps.reader(context, sweeps.stretched(context, view, (count, *inner), BY_MASK, array.kind))

    def put(target: Indices, source: Indices) -> None:
        memory.store(context, sweeps.at(context, array, target), read(source))

    _each_chosen(context, mask, array.shape, put)


def _assign_where(context: Tracing, place: Masked, symbolic: Symbolic) -> None:
    """Writes the elements that a mask picks. The value is a number, or has the array's whole shape."""
    array = place.array
    if not shapes.is_constant(array.shape + place.mask.shape) or not shapes.is_small(context, array):
        sweeps.assign(context, array, symbolic, "a mask", place.mask)
        return
    chosen = vectors.read(context, place.mask, "a mask").items
    values = vectors.stretched(vectors.read(context, symbolic, "a mask", array.kind).items, chosen.shape)
    for origin, is_chosen, value in zip(vectors.places(context, array), chosen.flat, values, strict=True):
        store = partial(memory.store, context, replace(array, origin=origin), value)
        control.branch(context, operands.truth(context, is_chosen), store, control.nothing)


def update(
    context: Tracing, place: Masked, old: ArrayView, compute: Callable[[Symbolic, Symbolic], Symbolic], by: Symbolic
) -> None:
    """`array[mask] += by` and the like, where `old` is a copy of the whole array."""
    if not _is_elementwise(place, by):
        assign(context, place, compute(compress(context, old, place.mask), by))
        return
    # A mask that picks nothing computes nothing, so `v[mask] //= mask.sum()` never divides by zero.
    number = operands.number(context, by, BY_MASK)
    picks_any = operands.truth(context, context.call(context, Static(np.any), [place.mask], {}))
    control.branch(context, picks_any, lambda: _assign_where(context, place, compute(old, number)), control.nothing)
