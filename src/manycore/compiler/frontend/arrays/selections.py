"""An array as an index: integers pick rows, and a mask picks the elements that an assignment sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from manycore.compiler.frontend.arrays import shapes, vectors
from manycore.compiler.frontend.core import control, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import FALSE, ArrayView, Symbolic


def rows(context: Tracing, array: ArrayView, index: ArrayView, locate: Callable[[Symbolic], ArrayView]) -> Symbolic:
    """`array[index]`, which is a copy."""
    user = "indexing by an array"
    positions = vectors.read(context, index, user).items
    inner = shapes.of(shapes.fixed(context, replace(array, shape=array.shape[1:], strides=array.strides[1:]), user))
    shapes.check_size(positions.shape + inner, user)
    picked = [item for at in positions.flat for item in vectors.read(context, locate(at), user).items.flat]
    return vectors.make(context, vectors.Elements(array.kind, vectors.arranged(picked, positions.shape + inner)))


class Masked(NamedTuple):
    """The target of `array[mask] = number`."""

    array: ArrayView
    mask: vectors.Items


def masked(context: Tracing, array: ArrayView, mask: ArrayView) -> Masked:
    chosen = vectors.read(context, mask, "a mask").items
    array = shapes.fixed(context, array, "a mask", chosen.shape)
    if shapes.of(array) != chosen.shape:
        raise Refusal(f"a mask of shape {chosen.shape} can't index the shape {shapes.of(array)}", "Give them one shape")
    return Masked(array, chosen)


def assign(context: Tracing, place: Masked, symbolic: Symbolic) -> None:
    """Writes the elements that a mask picks. The value is a number, or has the array's whole shape."""
    array = place.array
    values = vectors.stretched(vectors.read(context, symbolic, "a mask", array.kind).items, place.mask.shape)
    for origin, is_chosen, value in zip(vectors.places(context, array), place.mask.flat, values, strict=True):
        store = partial(memory.store, context, replace(array, origin=origin), value)
        control.branch(context, operands.truth(context, is_chosen), store, control.nothing)


def update(context: Tracing, place: Masked, compute: Callable[[], Symbolic]) -> None:
    """A mask that picks nothing computes nothing, so `v[mask] //= mask.sum()` never divides by zero."""
    picks_any: Symbolic = FALSE
    for each in place.mask.flat:
        picks_any = operands.combine(context, "or", picks_any, operands.truth(context, each))
    control.branch(context, picks_any, lambda: assign(context, place, compute()), control.nothing)
