"""The functions that copy arrays into a larger one, or into another order."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import creation, indexing, shapes
from manycore.numpy.datatypes import result_type
from manycore.numpy.functions import as_type, composite, converted, mapped, new, store
from manycore.numpy.shapes import part
from manycore.ops import axes, checks, views
from manycore.ops.jobs import Buffer, element_type
from manycore.ops.reduce import reductions, scans
from manycore.runtime.internal import layout


@composite()
def _concat(*arrays: Buffer, axis: Any, dtype: Any, out: Any) -> Buffer:
    if not arrays:
        raise ArgumentError("there must be at least one array to join")
    if axis is None:
        arrays, axis = tuple(x.reshape(-1) for x in arrays), 0
    first = arrays[0]
    axis = axes.read_axis(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    if any(x.ndim != first.ndim or x.shape[:axis] != before or x.shape[axis + 1 :] != after for x in arrays):
        raise ArgumentError(f"the shapes {[x.shape for x in arrays]} differ on other axes than axis {axis}")
    dtype = result_type(*{x.dtype for x in arrays}) if dtype is None else element_type(dtype)
    if not all(checks.is_same_kind(x.dtype, dtype) for x in arrays):
        raise ArgumentTypeError(f"arrays of {', '.join(x.dtype.name for x in arrays)} can't be joined as {dtype}")
    result, start = new(first, (*before, sum(x.shape[axis] for x in arrays), *after), dtype), 0
    for x in arrays:
        store(part(result, axis, start, start := start + x.shape[axis]), x)
    return result


def concat(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return _concat(*arrays, axis=axis, dtype=dtype, out=out)


@composite()
def _stack(*arrays: Buffer, axis: Any, dtype: Any, out: Any) -> Buffer:
    if any(x.shape != arrays[0].shape for x in arrays):
        raise ArgumentError(f"stack needs arrays of one shape, not {[x.shape for x in arrays]}")
    return concat([shapes.expand_dims(x, operator.index(axis)) for x in arrays], axis, dtype=dtype)


def stack(arrays: Any, /, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return _stack(*arrays, axis=axis, dtype=dtype, out=out)


def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concat(map(shapes.atleast_2d, tup), dtype=dtype)


def hstack(tup: Any, *, dtype: Any = None) -> Any:
    arrays = [*map(shapes.atleast_1d, tup)]
    return concat(arrays, int(bool(arrays) and arrays[0].ndim > 1), dtype=dtype)


def column_stack(tup: Any) -> Any:
    return concat([x if shapes.ndim(x) > 1 else shapes.reshape(x, (-1, 1)) for x in tup], 1)


def dstack(tup: Any) -> Any:
    return concat([x if shapes.ndim(x) > 2 else shapes.atleast_2d(x)[..., None] for x in tup], 2)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concat((arr, values), axis)


def _counts(name: str, given: Any) -> tuple[int, ...]:
    counts = layout.read_axes(given, f"the counts of {name}")
    if min(counts, default=0) < 0:
        raise ArgumentError(f"the counts of {name} can't be negative, but are {given}")
    return counts


def _repeated(x: Buffer, axis: int, count: int, is_inner: bool) -> Buffer:
    """A view with a new axis of `count` copies, after or before `axis`."""
    x = shapes.expand_dims(x, axis := axis + is_inner)
    return views.stretched(x, (*x.shape[:axis], count, *x.shape[axis + 1 :]))


@composite()
def tile(x: Any, /, reps: Any) -> Any:
    counts = _counts("tile", reps)
    counts, x = (1,) * (x.ndim - len(counts)) + counts, x[(*[None] * (len(counts) - x.ndim), ...)]
    shape = [count * length for count, length in zip(counts, x.shape, strict=True)]
    for axis in reversed(range(x.ndim)):
        x = _repeated(x, axis, counts[axis], is_inner=False) if counts[axis] != 1 else x
    return converted(x, x.dtype).reshape(shape)


@composite()
def _repeat_evenly(x: Buffer, count: int, axis: Any) -> Buffer:
    x, axis = axes.along(x, axis)
    shape = (*x.shape[:axis], x.shape[axis] * _counts("repeat", count)[0], *x.shape[axis + 1 :])
    return converted(_repeated(x, axis, count, is_inner=True), x.dtype).reshape(shape)


@composite("x counts", waits=True)
def _repeat_each(x: Buffer, counts: Buffer, axis: Any) -> Buffer:
    x, axis = axes.along(x, axis)
    if counts.size and counts.dtype.kind not in "biu":
        raise ArgumentTypeError(f"the counts of repeat must be integers, not {counts.dtype}")
    if counts.shape not in ((), (1,), (x.shape[axis],)):
        raise ArgumentError(f"counts of shape {counts.shape} don't fit an axis of {x.shape[axis]}")
    counts = views.stretched(as_type(counts, np.int64), (x.shape[axis],))
    _counts("repeat", int(reductions.min(counts, initial=0)))
    if float(reductions.max(counts, initial=0)) * counts.size >= 2**63:
        raise ArgumentError("the counts of repeat are too large")
    ends = scans.cumsum(counts)
    total = int(ends[-1, ...]) if ends.size else 0
    passed = indexing.tallied(ends, None, total + 1)[:total]  # how many elements' copies end just before each place
    return indexing.take(x, scans.cumsum(passed, dtype=passed.dtype), axis)


def repeat(x: Any, /, repeats: Any, axis: Any = None) -> Any:
    return (_repeat_evenly if isinstance(repeats, int | np.integer) else _repeat_each)(x, repeats, axis)


@composite()
def roll(x: Any, /, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    shifts, named = ([*each] if isinstance(each, tuple | list) else [each] for each in (shift, axis))
    (count,) = shapes.broadcast_shapes(len(shifts), len(named))
    totals: dict[int, int] = {}
    for n in range(count):
        key, step = axes.read_axis(named[n % len(named)], x.ndim), shifts[n % len(shifts)]
        totals[key] = totals.get(key, 0) + (step if isinstance(step, int) else layout.read_axes(step, "a shift")[0])
    if not x.size or not totals:
        return converted(x, x.dtype)
    for key, total in totals.items():
        cut = -total % x.shape[key]
        x = concat((part(x, key, cut), part(x, key, 0, cut)), key)
    return x


def _pairs(name: str, given: Any, ndim: int) -> list[list[Any]]:
    """What comes before and after each axis."""
    try:
        pairs: list[list[Any]] = np.broadcast_to(np.array(given, object), (ndim, 2)).tolist()
    except ValueError:
        raise ArgumentError(f"`{name}` of pad must broadcast to the shape {ndim, 2}, but is {given}") from None
    return pairs


def _edge(i: Any, before: Any, length: Any) -> Any:
    return min(max(i - before, 0), length - 1)


def _wrap(i: Any, before: Any, length: Any) -> Any:
    return (i - before) % length


def _reflect(i: Any, before: Any, length: Any) -> Any:
    place = (i - before) % max(2 * length - 2, 1)
    return min(place, 2 * length - 2 - place)


def _symmetric(i: Any, before: Any, length: Any) -> Any:
    place = (i - before) % (2 * length)
    return min(place, 2 * length - 1 - place)


_SOURCES = {"edge": _edge, "wrap": _wrap, "reflect": _reflect, "symmetric": _symmetric}


@composite("array")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    widths = [_counts("pad", pair) for pair in _pairs("pad_width", pad_width, array.ndim)]
    shape = [length + sum(pair) for length, pair in zip(array.shape, widths, strict=True)]
    result, inside = new(array, shape), [slice(low, n - high) for (low, high), n in zip(widths, shape, strict=True)]
    store(result[(*inside, ...)], array)
    if mode == "constant":
        for axis, values in enumerate(_pairs("constant_values", constant_values, array.ndim)):
            store(part(result, axis, 0, widths[axis][0]), values[0])
            store(part(result, axis, shape[axis] - widths[axis][1]), values[1])
        return result
    if mode not in _SOURCES:
        raise ArgumentError(f"`mode` of pad must be one of {('constant', *_SOURCES)}, not {mode!r}")
    if any(wanted and not length for length, wanted in zip(array.shape, shape, strict=True)):
        raise ArgumentError(f"only a constant can pad an empty axis, and the array has the shape {array.shape}")
    for axis in range(array.ndim if result.size else 0):
        grown, (low, high) = result[(..., *inside[axis + 1 :])], widths[axis]
        places = mapped(_SOURCES[mode], np.int64, creation.positions(array, shape[axis]), low, array.shape[axis])
        for start, stop in ((0, low), (shape[axis] - high, shape[axis])):
            border = indexing.take(part(grown, axis, low, shape[axis] - high), places[start:stop], axis)
            store(part(grown, axis, start, stop), border)
    return result


@composite("v")
def _diagonal_matrix(v: Buffer, k: int) -> Buffer:
    result = store(new(v, (len(v) + abs(k),) * 2), 0)
    store(shapes.open_diagonal(result, k), v)
    return result


def diag(v: Any, k: int = 0) -> Any:
    if shapes.ndim(v) not in (1, 2):
        raise ArgumentError(f"diag needs a vector or a matrix, not the shape {shapes.shape(v)}")
    return _diagonal_matrix(v, k) if shapes.ndim(v) == 1 else shapes.diagonal(v, k)
