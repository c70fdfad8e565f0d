"""An array as an index: integers pick rows, and a mask picks the elements that an assignment sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from manycore.compiler.frontend.arrays import shapes, sweeps, vectors
from manycore.compiler.frontend.core import control, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.sweep_notes import Indices
from manycore.compiler.frontend.types.symbolic import ArrayView, Static, Symbolic


def rows(context: Tracing, array: ArrayView, index: ArrayView, locate: Callable[[Symbolic], ArrayView]) -> Symbolic:
    """`array[index]`, which is a copy."""
    user = "indexing by an array"
    if not shapes.is_few(shapes.known_shape(context, index) + shapes.known_shape(context, array)[1:]):
        position, count = sweeps.reader(context, index, is_repeated=len(array.shape) > 1), len(index.shape)

        def element(at: Indices) -> Symbolic:
            return memory.load(context, sweeps.at(context, locate(position(at[:count])), at[count:]))

        return sweeps.define(context, index.shape + array.shape[1:], element)
    positions = vectors.read(context, index, user).items
    inner = shapes.of(shapes.fixed(context, replace(array, shape=array.shape[1:], strides=array.strides[1:]), user))
    shapes.check_size(positions.shape + inner, user)
    picked = [item for at in positions.flat for item in vectors.read(context, locate(at), user).items.flat]
    return vectors.make(context, vectors.Elements(array.kind, vectors.arranged(picked, positions.shape + inner)))


class Masked(NamedTuple):
    """The target of `array[mask] = number`."""

    array: ArrayView
    mask: ArrayView  # a copy


def masked(context: Tracing, array: ArrayView, mask: ArrayView) -> Masked:
    mask = vectors.copy(context, mask, "a mask")
    if shapes.is_small(context, mask) and shapes.fills_small(context, array, mask):
        array = shapes.fixed(context, array, "a mask", shapes.of(mask))
    problem = ["a mask of shape ", *shapes.message(mask.shape), " can't index the shape ", *shapes.message(array.shape)]
    shapes.require_equal(context, array.shape, mask.shape, problem, "Give them one shape")
    return Masked(array, replace(mask, shape=array.shape) if shapes.is_constant(array.shape) else mask)


def assign(context: Tracing, place: Masked, symbolic: Symbolic) -> None:
    """Writes the elements that a mask picks. The value is a number, or has the array's whole shape."""
    array = place.array
    if not shapes.is_constant(array.shape) or not shapes.is_small(context, array):
        sweeps.assign(context, array, symbolic, "a mask", place.mask)
        return
    chosen = vectors.read(context, place.mask, "a mask").items
    values = vectors.stretched(vectors.read(context, symbolic, "a mask", array.kind).items, chosen.shape)
    for origin, is_chosen, value in zip(vectors.places(context, array), chosen.flat, values, strict=True):
        store = partial(memory.store, context, replace(array, origin=origin), value)
        control.branch(context, operands.truth(context, is_chosen), store, control.nothing)


def update(context: Tracing, place: Masked, compute: Callable[[], Symbolic]) -> None:
    """A mask that picks nothing computes nothing, so `v[mask] //= mask.sum()` never divides by zero."""
    picks_any = operands.truth(context, context.call(context, Static(np.any), [place.mask], {}))
    control.branch(context, picks_any, lambda: assign(context, place, compute()), control.nothing)
