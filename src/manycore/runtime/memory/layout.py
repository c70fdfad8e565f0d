"""The arithmetic of shapes and strides, with NumPy's meaning. It touches no memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from manycore._native import launch as native
from manycore.errors import ArgumentError, ArgumentTypeError, BadIndexError, BadSliceError

Axes = tuple[int, ...]
MAX_AXES = 64


class Layout(NamedTuple):
    address: int  # of the first element
    shape: Axes
    strides: Axes


def read_axes(given: Any, what: str) -> Axes:
    try:
        numbers = tuple(given) if isinstance(given, Iterable) and getattr(given, "ndim", 1) != 0 else (given,)
        if not any(isinstance(number, bool) for number in numbers) and len(numbers) <= MAX_AXES:
            return tuple(map(operator.index, numbers))
    except TypeError:
        pass
    raise ArgumentTypeError(f"{what} must be an int or a tuple of at most {MAX_AXES} ints, not {given!r}")


def dense_strides(shape: Axes, itemsize: int) -> Axes:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(length, 1)
    return tuple(reversed(strides))


is_dense = native.is_dense


def span(layout: Layout, itemsize: int) -> tuple[int, int]:
    """The lowest address, and the one after the highest."""
    return native.span(*layout, itemsize)


def pick(part: Any, axis: int, shape: Axes) -> Axes:
    """What an int or a slice takes of an axis: the first index, and for a slice the count and the step."""
    try:
        if not isinstance(part, bool):
            picked = range(shape[axis])[part]
            return (picked,) if isinstance(picked, int) else (picked.start if picked else 0, len(picked), picked.step)
    except IndexError:
        raise BadIndexError(f"index {part} is out of range for axis {axis} of an array of shape {shape}") from None
    except ValueError:
        raise BadSliceError("a slice's step can't be zero") from None
    except TypeError:
        pass
    error = BadSliceError if isinstance(part, slice) else BadIndexError
    raise error(f"an Array is indexed by ints, slices, None, an ellipsis and arrays, not by {part!r}")


def indexed(layout: Layout, key: object, pick: Callable[[Any, int, Axes], Axes] = pick) -> Layout:
    """Basic indexing: ints, slices, None and an ellipsis."""
    parts = key if isinstance(key, tuple) else (key,)
    used = sum(part is not None and part is not ... for part in parts)
    ellipses = sum(part is ... for part in parts)
    if used > len(layout.shape):
        raise BadIndexError(f"{used} indices are too many for an array of shape {layout.shape}")
    if ellipses > 1:
        raise BadIndexError("an index can have only one ellipsis")
    address, axis = layout.address, 0
    axes: list[tuple[int, int]] = []
    for part in parts if ellipses else (*parts, ...):
        if part is None:
            axes.append((1, 0))
        elif part is ...:
            stop = axis + len(layout.shape) - used
            axes += zip(layout.shape[axis:stop], layout.strides[axis:stop], strict=True)
            axis = stop
        else:
            picked, stride = pick(part, axis, layout.shape), layout.strides[axis]
            if len(picked) > 1:
                axes.append((picked[1], stride * picked[2] if picked[2] != 1 and picked[1] > 1 else stride))
            address += picked[0] * stride
            axis += 1
    if len(axes) > MAX_AXES:
        raise BadIndexError(f"an array can have at most {MAX_AXES} axes")
    return Layout(address, tuple(length for length, _ in axes), tuple(stride for _, stride in axes))


def transposed(layout: Layout, order: Axes) -> Layout:
    ndim = len(layout.shape)
    if sorted(axis + ndim if axis < 0 else axis for axis in order) != list(range(ndim)):
        raise ArgumentError(f"{order} is no order of the axes of an array of shape {layout.shape}")
    return Layout(layout.address, tuple(layout.shape[n] for n in order), tuple(layout.strides[n] for n in order))


def completed_shape(wanted: Axes, shape: Axes) -> Axes:
    """Fills in a -1."""
    size, known = math.prod(shape), math.prod(length for length in wanted if length != -1)
    full = wanted
    if wanted.count(-1) == 1 and known > 0:
        full = tuple(size // known if length == -1 else length for length in wanted)
    if math.prod(full) != size or min(full, default=0) < 0 or math.prod(filter(None, full)) > 2**58:
        raise ArgumentError(f"an array of shape {shape} can't be reshaped to {wanted}")
    return full


def reshaped(layout: Layout, shape: Axes, itemsize: int) -> Layout | None:
    """The same elements in C order under another shape, or None if no strides can do that."""
    if is_dense(layout.shape, layout.strides, itemsize):
        return Layout(layout.address, shape, dense_strides(shape, itemsize))
    return regrouped(layout, shape, itemsize)


def regrouped(layout: Layout, shape: Axes, itemsize: int) -> Layout | None:
    """`reshaped`, for a layout that is not dense."""
    (runs,) = merged(layout)
    pending = list(zip(runs.shape, runs.strides, strict=True))
    strides, left, stride = [], 1, itemsize
    for length in reversed(shape):
        if left == 1 and length > 1:
            left, stride = pending.pop()
        if left % length:
            return None
        strides.append(stride)
        left, stride = left // length, stride * length
    return Layout(layout.address, shape, tuple(reversed(strides)))


def retyped(layout: Layout, old_size: int, new_size: int) -> Layout:
    if old_size == new_size:
        return layout
    shape, strides = layout.shape, layout.strides
    if not shape or not (strides[-1] == old_size or shape[-1] == 1 or 0 in shape) or shape[-1] * old_size % new_size:
        raise ArgumentError(
            f"to view {old_size}-byte elements as {new_size}-byte ones, the last axis must be contiguous and hold a "
            f"whole number of them, but the shape is {shape} and the strides are {strides}"
        )
    return Layout(layout.address, (*shape[:-1], shape[-1] * old_size // new_size), (*strides[:-1], new_size))


def broadcast(layout: Layout, shape: Axes) -> Layout:
    """Broadcasts a layout as an assignment does, which also drops leading axes of length 1."""
    axes = [(1, 0)] * (len(shape) - len(layout.shape)) + list(zip(layout.shape, layout.strides, strict=True))
    wanted = (1,) * (len(axes) - len(shape)) + shape
    if any(length not in (1, goal) for (length, _), goal in zip(axes, wanted, strict=True)):
        raise ArgumentError(f"an array of shape {layout.shape} can't be broadcast to {shape}")
    strides = tuple(0 if length == 1 else stride for length, stride in axes)
    return Layout(layout.address, shape, strides[len(axes) - len(shape) :])


def merged(*layouts: Layout) -> list[Layout]:
    """Layouts of one shape, with as few axes as keep their elements in the same order."""
    axes: list[tuple[int, Axes]] = []
    for axis, length in enumerate(layouts[0].shape):
        strides = tuple(layout.strides[axis] for layout in layouts)
        if axes and axes[-1][1] == tuple(stride * length for stride in strides):
            axes[-1] = (axes[-1][0] * length, strides)
        elif length != 1:
            axes.append((length, strides))
    shape = tuple(length for length, _ in axes)
    return [Layout(each.address, shape, tuple(strides[n] for _, strides in axes)) for n, each in enumerate(layouts)]


def in_memory_order(*layouts: Layout) -> list[Layout]:
    """Layouts of one shape that pair the same elements, merged, and with the first walking its memory upwards."""
    lead = layouts[0]
    order = tuple(sorted(range(len(lead.shape)), key=lambda axis: -abs(lead.strides[axis])))
    flipped = [axis for axis, stride in enumerate(lead.strides) if stride < 0 and lead.shape[axis] > 1]

    def upwards(layout: Layout) -> Layout:
        address = layout.address + sum((layout.shape[axis] - 1) * layout.strides[axis] for axis in flipped)
        strides = tuple(-layout.strides[axis] if axis in flipped else layout.strides[axis] for axis in order)
        return Layout(address, tuple(layout.shape[axis] for axis in order), strides)

    return merged(*map(upwards, layouts))
