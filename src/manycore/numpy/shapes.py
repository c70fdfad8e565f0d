"""The functions that give views: other shapes, orders and parts of the same elements."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.numpy.functions import viewing
from manycore.ops import axes, checks
from manycore.ops.jobs import Buffer
from manycore.runtime import creation
from manycore.runtime.internal import Axes, Layout, layout, place_of, viewed
from manycore.runtime.memory.views import View

EVERY = slice(None)


def listed_axes(given: Any, ndim: int) -> list[int]:
    """One axis or several, in the order given."""
    numbers = [axes.read_axis(each, ndim) for each in (given if isinstance(given, tuple | list) else [given])]
    if len(set(numbers)) < len(numbers):
        raise ArgumentError(f"an axis is named twice in {given}")
    return numbers


def chosen_axes(given: Any, ndim: int) -> list[int]:
    """In rising order. None stands for all."""
    return list(range(ndim)) if given is None else sorted(listed_axes(given, ndim))


def part(x: Buffer, axis: int, start: Any, stop: Any = None) -> Buffer:
    """A slice along one axis."""
    return x[(*[EVERY] * axis, slice(start, stop))]


def shape(a: Any) -> Axes:
    if hasattr(a, "shape"):
        return tuple(a.shape)
    return np.shape(a) if creation.first_array(a) is None else (len(a), *shape(a[0]))


def ndim(a: Any) -> int:
    return len(shape(a))


@viewing
def size(a: Any, axis: Any = None) -> int:
    return int(a.size if axis is None else a.shape[axes.read_axis(axis, a.ndim)])


@viewing
def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    wanted = layout.completed_shape(layout.read_axes(shape, "a shape"), x.shape)
    if order == "F":
        return reshape(x.T, wanted[::-1], copy=copy).T
    if order != "C":
        raise ArgumentError(f'`order` of reshape must be "C" or "F", not {order!r}')
    if copy is False and layout.reshaped(place_of(x), wanted, x.itemsize) is None:
        raise ArgumentError(f"with the strides {x.strides}, the shape {x.shape} becomes {wanted} only by a copy")
    return (x.copy() if copy else x).reshape(wanted)


@viewing
def ravel(a: Any, order: str = "C") -> Any:
    ordered = a.T if order == "F" else a
    return reshape(a, -1, order, copy=not layout.is_dense(ordered.shape, ordered.strides, a.itemsize))


@viewing
def permute_dims(x: Any, /, axes: Any = None) -> Any:
    return x.T if axes is None else viewed(x, layout.transposed(place_of(x), tuple(listed_axes(axes, x.ndim))))


@viewing
def matrix_transpose(x: Any, /) -> Any:
    if x.ndim < 2:
        raise ArgumentError(f"a matrix has two axes, and this array has the shape {x.shape}")
    return swapaxes(x, -1, -2)


@viewing
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    first, second = axes.read_axis(axis1, a.ndim), axes.read_axis(axis2, a.ndim)
    return a.transpose([{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@viewing
def moveaxis(x: Any, /, source: Any, destination: Any) -> Any:
    sources, targets = listed_axes(source, x.ndim), listed_axes(destination, x.ndim)
    if len(sources) != len(targets):
        raise ArgumentError(f"moveaxis can't move {len(sources)} axes to {len(targets)} places")
    moved, others = dict(zip(targets, sources, strict=True)), (axis for axis in range(x.ndim) if axis not in sources)
    return x.transpose([moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


@viewing
def expand_dims(x: Any, /, axis: Any = 0) -> Any:
    count = x.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    added = listed_axes(axis, count)
    return x[(*(None if n in added else EVERY for n in range(count)), ...)]


@viewing
def squeeze(x: Any, /, axis: Any = None) -> Any:
    dropped = [n for n in range(x.ndim) if x.shape[n] == 1] if axis is None else axes.read_axes(axis, x.ndim)
    if any(x.shape[n] != 1 for n in dropped):
        raise ArgumentError(f"squeeze drops only axes of length 1, and axis {axis} of the shape {x.shape} has another")
    return x[(*(0 if n in dropped else EVERY for n in range(x.ndim)), ...)]


@viewing
def atleast_1d(x: Any, /) -> Any:
    return x if x.ndim else x[None]


@viewing
def atleast_2d(x: Any, /) -> Any:
    return x if x.ndim > 1 else x[(None,) * (2 - x.ndim)]


@viewing
def flip(x: Any, /, axis: Any = None) -> Any:
    flipped = chosen_axes(axis, x.ndim)
    return x[(*(slice(None, None, -1) if n in flipped else EVERY for n in range(x.ndim)), ...)]


def flipud(m: Any) -> Any:
    return flip(m, 0)


def fliplr(m: Any) -> Any:
    return flip(m, 1)


@viewing
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    if len(axes) != 2:
        raise ArgumentError(f"rot90 turns in the plane of two axes, not of {axes}")
    (first, second), turns = listed_axes(axes, m.ndim), operator.index(k) % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))


@viewing
def _pieces(x: Any, sections: Any, axis: int, are_equal: bool) -> tuple[Any, ...]:
    length = x.shape[axis := axes.read_axis(axis, x.ndim)]
    if ndim(sections):
        cuts = [0, *map(operator.index, sections), length]
    elif (count := operator.index(sections)) > 0 and not (are_equal and length % count):
        cuts = [n * (length // count) + min(n, length % count) for n in range(count + 1)]
    else:
        raise ArgumentError(f"an axis of {length} can't be split into {count} equal parts")
    return tuple(part(x, axis, *ends) for ends in itertools.pairwise(cuts))


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return list(_pieces(ary, indices_or_sections, axis, True))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return list(_pieces(ary, indices_or_sections, axis, False))


def broadcast_shapes(*shapes: Any) -> Axes:
    given = [layout.read_axes(each, "a shape") for each in shapes]
    found = checks.broadcast_shape(*given)
    if found is None or min(found, default=0) < 0:
        raise ArgumentError(f"the shapes {', '.join(map(str, given))} don't broadcast together")
    return found


def _read_only(x: Buffer, place: Layout) -> Buffer:
    if isinstance(x, View):
        return x._over(x._block, x.dtype, *place, False, x._keeper)
    view = viewed(x, place)
    if isinstance(view, np.ndarray):
        view.flags.writeable = False
    return view


@viewing
def broadcast_to(x: Any, /, shape: Any) -> Any:
    """A read-only view."""
    wanted = broadcast_shapes(shape)
    if not checks.broadcasts_to(x.shape, wanted):
        raise ArgumentError(f"an array of shape {x.shape} can't be broadcast to {wanted}")
    return _read_only(x, layout.broadcast(place_of(x), wanted))


def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    common = broadcast_shapes(*map(shape, arrays))
    return tuple(x if getattr(x, "shape", None) == common else broadcast_to(x, common) for x in arrays)


@viewing
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """A read-only view."""
    return _read_only(a, place_of(open_diagonal(moveaxis(a, (axis1, axis2), (-2, -1)), offset)))


def open_diagonal(matrices: Buffer, offset: int = 0) -> Buffer:
    """That of the last two axes, as a view that can be written."""
    address, (*outer, height, width), (*steps, down, right) = place_of(
        matrices[..., max(-offset, 0) :, max(offset, 0) :]
    )
    return viewed(matrices, Layout(address, (*outer, min(height, width)), (*steps, down + right)))


def _half(x: Buffer, which: int) -> Buffer:
    return x[..., None].view(f"f{x.itemsize // 2}")[..., which]


@viewing
def real(x: Any, /) -> Any:
    return _half(x, 0) if x.dtype.kind == "c" else x


@viewing
def imag(x: Any, /) -> Any:
    """A view. For real numbers it is a read-only one of zeros."""
    if x.dtype.kind == "c":
        return _half(x, 1)
    zero = creation.zeros((), x.dtype, device=x.device) if isinstance(x, View) else np.zeros((), x.dtype)
    return broadcast_to(zero, x.shape)
