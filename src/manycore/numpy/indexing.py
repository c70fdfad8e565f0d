"""Indexing by masks and by arrays of integers, for reading and for writing."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manycore import dtypes, lang
from manycore.errors import ArgumentError, ArgumentTypeError, BadIndexError, IndexFault
from manycore.numpy import shapes
from manycore.numpy.functions import Call, as_type, composite, converted, mapped, new, store, traced
from manycore.numpy.shapes import EVERY
from manycore.ops import axes, checks, elements, tuning, views
from manycore.ops.elementwise import mapping
from manycore.ops.jobs import Buffer, is_array
from manycore.ops.reduce import compression, counting
from manycore.ops.sorting import sorts
from manycore.runtime import creation
from manycore.runtime import internal as runtime
from manycore.runtime.internal import BUFFERS, Axes
from manycore.runtime.memory import imports
from manycore.runtime.memory.views import View

# Masks


@traced
def _count(mask: Buffer) -> Buffer:
    with Call("indexing", mask) as job:
        return compression.count_flags(job, mask.reshape(-1))


@traced
def keep_flagged(mask: Buffer, ends: Buffer, total: int, x: Buffer) -> Buffer:
    with Call("indexing", mask, optional=x) as job:
        result = job.scratch(total, np.int64 if x is None else x.dtype)
        if total:
            compression.keep_flagged(job, mask.reshape(-1), ends, None if x is None else x.reshape(-1), result)
        return result


def _masked(mask: View, x: View | None) -> Any:
    """The elements that a mask of their shape keeps, or else its flat places. It waits for their number."""
    ends = _count(mask)
    return keep_flagged(mask, ends, compression.total(ends), x)


@composite("a", waits=True)
def flatnonzero(a: Any) -> Any:
    return _masked(as_type(a, bool), None)


def _coordinate(place: Any, step: Any, length: Any, dtype: Any) -> Any:
    found = dtype.type(place) if step is None else dtype.type(place) // dtype.type(step)
    return found if length is None else found % dtype.type(length)


def coordinates(places: Buffer, shape: Axes) -> tuple[Buffer, ...]:
    """Of places that are in range. Division is slow, and slower in 64 bits."""
    dtype = np.dtype(np.int32 if math.prod(shape) < 2**31 else np.int64)
    steps, lengths = (*runtime.layout.dense_strides(shape, 1)[:-1], None), (None, *shape[1:])
    return tuple(mapped(_coordinate, np.int64, places, steps[n], lengths[n], dtype) for n in range(len(shape)))


@traced
def _unravelled(places: Buffer, x: Buffer) -> tuple[Buffer, ...]:
    return coordinates(places, x.shape)


@composite(waits=True)
def nonzero(x: Any, /) -> tuple[Any, ...]:
    if not x.ndim:
        raise ArgumentError("nonzero needs an array with an axis. Use `atleast_1d`")
    return (flatnonzero(x),) if x.ndim == 1 else _unravelled(flatnonzero(x), x)


@traced
def tallied(places: Buffer, weights: Buffer | None, length: int, dtype: Any = None) -> Buffer:
    """How often each of `range(length)` is among the places, or the sum of its weights, added in any order."""
    with Call("bincount", places, optional=weights) as job:
        totals = counting.count_numbers(job, places, weights, length)
        return totals if dtype is None else as_type(totals, dtype)


# Keys


class _Selection(NamedTuple):
    """What a key means."""

    array: Buffer  # a view, after the key's basic parts and with the indexed axes last
    indices: list[Buffer]  # integers for one axis each, or masks
    at: int  # where the indices' own axes stand in the result

    def integers(self) -> list[Buffer]:
        return [each for index in self.indices for each in (nonzero(index) if index.dtype.kind == "b" else [index])]

    @property
    def mask(self) -> Buffer | None:
        """The only index, if it is a mask."""
        return self.indices[0] if len(self.indices) == 1 and self.indices[0].dtype.kind == "b" else None


def _read_part(x: View, part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if not (is_array(part) or isinstance(part, list | tuple | range | bool | np.bool_)):
        return operator.index(part) if hasattr(part, "__index__") else part  # which `layout` refuses
    try:
        index = creation.asarray(part, device=x.device)
    except ArgumentError as error:
        raise BadIndexError(f"this index is no array of integers or bools: {error}") from None
    if not index.size and not is_array(part):
        return creation.empty(index.shape, np.int64, device=x.device)
    if index.dtype.kind not in "biu":
        raise BadIndexError(f"an array that is an index must hold integers or bools, not {index.dtype}")
    return index


def _axes_used(part: Any) -> int:
    if isinstance(part, View):
        return part.ndim if part.dtype == bool else 1
    return int(part is not None and part is not ...)


def _select(x: View, key: Any) -> _Selection:
    if isinstance(key, View) and key.device is x.device and x.ndim:  # the commonest keys, made short work of
        if key.dtype.kind == "b" and key.shape == x.shape:
            return _Selection(x, [key], 0)
        if key.dtype.kind in "iu":
            return _Selection(x if x.ndim == 1 else x.transpose(*range(1, x.ndim), 0), [key], 0)
    parts = [_read_part(x, part) for part in (key if isinstance(key, tuple) else [key])]
    basic: list[Any] = []
    indexed: list[int] = []
    indices, starts, axis = [], {}, 0
    for n, part in enumerate(parts):
        if isinstance(part, int | View):  # beside an array, an int counts as one
            starts[n] = axis
        if isinstance(part, View):
            is_flag = not _axes_used(part)  # a mask of no axes selects from a new one
            indices.append(part[None] if is_flag else part)
            basic += [None] if is_flag else [EVERY] * _axes_used(part)
            indexed += range(axis, axis := axis + _axes_used(indices[-1]))
        else:
            basic.append(part)
            axis += x.ndim - sum(map(_axes_used, parts)) if part is ... else not isinstance(part, int)
    view = View._indexed(x, tuple(basic))
    if not indices:
        return _Selection(view, [], 0)
    view = view.transpose([*(axis for axis in range(view.ndim) if axis not in indexed), *indexed])
    lengths = iter(view.shape[-len(indexed) :])
    for index in indices:
        wanted = tuple(next(lengths) for _ in range(_axes_used(index)))
        if index.dtype.kind == "b" and any(n not in (0, m) for n, m in zip(index.shape, wanted, strict=True)):
            raise BadIndexError(f"a mask of shape {index.shape} doesn't fit axes of the lengths {wanted}")
    are_adjacent = max(starts) - min(starts) < len(starts)
    return _Selection(view, indices, starts[min(starts)] if are_adjacent else 0)


def _common_shape(indices: Any) -> Axes:
    shape = checks.broadcast_shape(*(index.shape for index in indices))
    if shape is None:
        raise BadIndexError(f"indices of the shapes {[index.shape for index in indices]} don't broadcast together")
    return shape


def _checked(index: Any, length: Any, failed: Any = None) -> Any:
    """In a kernel: the index, counted from the start."""
    place = np.int64(index)
    if place < -length or place >= length:
        if failed is not None:
            failed[0] = 1
        raise IndexFault(f"index {index} is out of range for an axis of length {length}")
    return place + length if place < 0 else place


def _index(x: Any, *indices: Any) -> Any:
    place: Any = ()
    for index, length in zip(indices, x.shape, strict=True):
        place = (*place, _checked(index, length))
    return x[place]


def _locate(failed: Any, *indices_and_lengths: Any) -> Any:
    """The place in C order."""
    place, count = np.int64(0), len(indices_and_lengths) // 2
    for index, length in zip(indices_and_lengths[:count], indices_and_lengths[count:], strict=True):
        place = place * length + _checked(index, length, failed)
    return place


def _places(x: Buffer, indices: Any) -> tuple[Buffer, Buffer]:
    """The places in the last axes of `x`, and a flag that is set if any index is out of range."""
    failed, lengths = store(new(x, (1,), np.int32), 0), x.shape[-len(indices) :]
    places = mapped(_locate, np.int64, failed, *indices, *lengths, cores=(1,))
    for index, length in zip(indices, lengths, strict=True):
        if not places.size and not index.ndim:  # NumPy checks it all the same, as it does an int
            mapped(_locate, np.int64, failed, index, length, cores=(1,))
    return places.reshape(-1), failed


# Reading


@elements.unchecked
def take_rows(x: Any, indices: Any, out: Any) -> None:
    outer, k, j = lang.global_id(0), lang.global_id(1), lang.global_id(2)
    out[outer, k, j] = x[outer, _checked(indices[k], x.shape[1]), j]


@traced
def gather(x: Buffer, *indices: Buffer, at: int) -> Buffer:
    """Indexes the last axes of `x`. The indices' axes stand at `at` in the result."""
    first, outer, inner = indices[0], range(at), range(at, x.ndim - 1)
    is_wide = math.prod(x.shape[at:-1]) > mapping.THIN
    if len(indices) == 1 and is_wide and x.size and first.size and axes.is_run(x, outer) and axes.is_run(x, inner):
        # Whole rows move. They are the kernel's last axis, so that it knows if they are dense.
        result = new(x, (*x.shape[:at], *first.shape, *x.shape[at:-1]))
        rows = axes.lines(x, [x.ndim - 1], split=at).transpose(0, 2, 1)
        grid = rows.shape[0], first.size, rows.shape[2]
        with Call("indexing", x, first) as job:
            job.launch(take_rows, rows, first.reshape(-1), result.reshape(grid), grid=grid)
        return result
    spread = x[(*[EVERY] * at, *[None] * len(_common_shape(indices)), ...)]
    after = (..., *[None] * (x.ndim - len(indices) - at))
    result = mapped(_index, x.dtype, spread, *(index[after] for index in indices), cores=(len(indices),))
    if not result.size:
        _places(x, indices)  # for its checks
    return result


def _words(x: View, size: int) -> Any:
    """Records or times as integers of their bytes, along a new last axis."""
    return x[..., None].view(f"u{size}")


def _word_size(*arrays: View) -> int:
    return math.gcd(8, *(n for x in arrays for n in (x.itemsize, x._address, *x.strides)))


def _with_words(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    return (*parts, EVERY) if any(part is ... for part in parts) else (*parts, ..., EVERY)


def read(x: View, key: Any) -> Any:
    """`x[key]`."""
    if x.dtype.kind in "VMm" and not dtypes.is_element(x.dtype):
        return read(_words(x, _word_size(x)), _with_words(key)).view(x.dtype)[..., 0]
    chosen = _select(x, key)
    if not chosen.indices:
        return chosen.array
    if (mask := chosen.mask) is not None and mask.shape == chosen.array.shape:
        return _masked(mask, chosen.array)
    return gather(chosen.array, *chosen.integers(), at=chosen.at)


def _need_integers(indices: Buffer, error: type[Exception]) -> None:
    if indices.dtype.kind not in "iu":
        raise error(f"indices must be integers, not {indices.dtype}")


def _wrapped(index: Any, length: Any) -> Any:
    return np.int64(index) % length


def _clipped(index: Any, length: Any) -> Any:
    return min(max(np.int64(index), 0), length - 1)


@composite("x indices")
def take(x: Any, /, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    x, axis = axes.along(x, axis)
    indices = as_type(indices, np.int64) if indices.dtype == bool or not indices.size else indices
    _need_integers(indices, ArgumentTypeError)
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f'`mode` of take must be "raise", "wrap" or "clip", not {mode!r}')
    if mode != "raise" and x.shape[axis]:
        indices = mapped(_wrapped if mode == "wrap" else _clipped, np.int64, indices, x.shape[axis])
    return gather(shapes.moveaxis(x, axis, -1), indices, at=axis)


@composite("x indices")
def take_along_axis(x: Any, /, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = axes.read_axis(axis, x.ndim)
    _need_integers(indices, BadIndexError)
    if indices.ndim != x.ndim:
        raise ArgumentError(f"take_along_axis needs indices of {x.ndim} axes, not of the shape {indices.shape}")
    lines = shapes.expand_dims(shapes.moveaxis(x, axis, -1), axis)
    if checks.broadcast_shape(lines.shape[:-1], indices.shape) is None:
        raise BadIndexError(f"indices of shape {indices.shape} don't fit the other axes of the shape {x.shape}")
    return mapped(_index, x.dtype, lines, indices, cores=(1,))


# Writing


def _update(x: Any, place: Any, values: Any, k: Any, combine: Any, count: Any) -> None:
    rest = views.unravel(lang.global_id(0), x.shape[: x.ndim - count])
    index = (*rest, *views.unravel(place, x.shape[x.ndim - count :]))
    value = values[(*rest, k)] if isinstance(values, np.ndarray) else values
    if combine is lang.atomic_add:
        lang.atomic_add(x, index, x.dtype.type(value))
    else:
        x[index] = elements.cast(value if combine is None else combine(x[index], value), x.dtype)


@elements.unchecked
def scatter_at_once(
    x: Any, places: Any, failed: Any, values: Any, combine: lang.Const[Any], count: lang.Const[int]
) -> None:
    if not failed[0]:
        _update(x, places[lang.global_id(1)], values, lang.global_id(1), combine, count)


@elements.unchecked
def scatter_in_turn(
    x: Any, places: Any, failed: Any, values: Any, combine: lang.Const[Any], count: lang.Const[int]
) -> None:
    if not failed[0]:
        for k in range(len(places)):
            _update(x, places[k], values, k, combine, count)


@elements.unchecked
def scatter_by_runs(
    x: Any, places: Any, failed: Any, values: Any, combine: lang.Const[Any], count: lang.Const[int], order: Any
) -> None:
    """`order` sorts the places stably. The first item of each run of equal ones makes all of its updates."""
    n = lang.global_id(1)
    place = places[order[n]]
    if not failed[0] and (n == 0 or places[order[n - 1]] != place):
        while n < len(order) and places[order[n]] == place:
            _update(x, place, values, order[n], combine, count)
            n += 1


def _scatter(x: Buffer, indices: Any, at: int, values: Any, combine: Any, are_distinct: bool = False) -> None:
    """Updates of one element are made in the indices' order. If any index is out of range, nothing is written."""
    shape, rest = _common_shape(indices), x.shape[: -len(indices)]
    with Call("indexing", *indices, optional=values if isinstance(values, BUFFERS) else None, out=x) as job:
        if isinstance(values, BUFFERS):
            values = converted(values, values.dtype) if runtime.may_overlap(x, values) else values
            values = views.stretched(values, (*rest[:at], *shape, *rest[at:]))
            values = shapes.moveaxis(values, [*range(at, at + len(shape))], [*range(-len(shape), 0)])
            values = values.reshape(*rest, math.prod(shape))
        places, failed = _places(x, indices)
        arguments, grid = (x, places, failed, values, combine, len(indices)), (math.prod(rest), places.size)
        if not x.size or not places.size:
            return
        if are_distinct or combine is lang.atomic_add:
            job.launch(scatter_at_once, *arguments, grid=grid)
        elif job.tuning.walks:
            job.launch(scatter_in_turn, *arguments, grid=grid[0])
        else:
            job.launch(scatter_by_runs, *arguments, sorts.argsort(places), grid=grid)


@traced
def assign(x: Buffer, values: Any, *indices: Buffer, at: int, are_distinct: bool) -> None:
    _scatter(x, indices, at, values, None, are_distinct)


@elements.unchecked
def store_where(x: Any, mask: Any, values: Any) -> None:
    index = (*views.unravel(lang.global_id(0), x.shape[:-1]), lang.global_id(1))
    if mask[index]:
        x[index] = elements.cast(values[index] if isinstance(values, np.ndarray) else values, x.dtype)


@traced
def assign_where(x: Buffer, mask: Buffer, values: Any) -> None:
    """The mask and the values, which may be a scalar, broadcast to `x`. No element of `x` is read."""
    arrays = [each for each in (mask, values) if isinstance(each, BUFFERS)]
    with Call("indexing", *arrays, out=x) as job:
        arrays = [x, *(converted(each, each.dtype) if runtime.may_overlap(x, each) else each for each in arrays)]
        places = mapping.coalesced(*map(runtime.place_of, arrays))
        x, mask, *rest = map(runtime.viewed, arrays, places)
        if x.size:
            job.launch(store_where, x, mask, *(rest or [values]), grid=(math.prod(x.shape[:-1]), x.shape[-1]))


def _as_values(x: View, value: Any) -> Any:
    """A scalar, or an array on the device of `x`."""
    if isinstance(value, View):
        return value if value.device is x.device else creation.asarray(value, device=x.device)
    if not isinstance(array := imports.shared(value), View):
        array = runtime.assigned(value if array is None else array, x.dtype)
    return array[()] if isinstance(array, np.ndarray) and not array.ndim else creation.asarray(array, device=x.device)


def write(x: View, key: Any, value: Any) -> None:
    """`x[key] = value`."""
    if x.dtype.kind in "VMm" and not dtypes.is_element(x.dtype):
        value = creation.asarray(value, x.dtype, device=x.device)
        size = _word_size(x, value)
        return write(_words(x, size), _with_words(key), _words(value, size))
    chosen = _select(x, key)
    if not chosen.indices:
        chosen.array[...] = value
        return
    values, mask = _as_values(x, value), chosen.mask
    if mask is not None and mask.size and not values.ndim:  # no count is needed, so nothing waits
        assign_where(chosen.array, mask, values)
    elif mask is not None and mask.shape == chosen.array.shape and runtime.is_dense(chosen.array):
        assign(chosen.array.reshape(-1), values, flatnonzero(mask), at=0, are_distinct=True)
    else:
        assign(chosen.array, values, *chosen.integers(), at=chosen.at, are_distinct=mask is not None)


@functools.cache
def _updater(combine: Callable[..., Any]) -> Callable[..., None]:
    """Each has its own traces, since no function can be part of a trace's key."""
    return traced(lambda x, values, *indices, at: _scatter(x, indices, at, values, combine))


def adds_atomically(x: View) -> bool:
    """Whether atomics are the way to add integers to `x`. The order can't matter, and a GPU is spared a sort."""
    has_atomics = x.itemsize == 4 or (x.itemsize == 8 and x.device.has("atomics64"))
    return x.dtype.kind in "iu" and has_atomics and not tuning.of(x.device).walks


def update(x: View, key: Any, values: Any, combine: Callable[..., Any]) -> None:
    """`x[key] = combine(x[key], values)`, in which an element that is named twice is updated twice."""
    chosen = _select(x, key)
    if not chosen.indices:
        chosen = _select(chosen.array, True)
    _updater(combine)(chosen.array, values, *chosen.integers(), at=chosen.at)
