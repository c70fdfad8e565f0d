"""Views of operands and results with as few axes as their strides allow, and how kernels index them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import lang
from manycore.ops import checks
from manycore.ops.jobs import Buffer, Job
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Axes, Layout, device_of, host, layout, may_overlap, place_of, viewed


def stretched(array: Buffer, shape: Axes) -> Buffer:
    return viewed(array, layout.broadcast(place_of(array), shape))


def target(job: Job, shape: Axes, dtype: np.dtype[Any], in_place: int = 0) -> Buffer:
    """Where to compute the result, for `job.finish`: `out` itself, whatever its strides, if that is safe.

    `out` may be exactly one of the first `in_place` operands, whose elements only the item that overwrites them reads.
    """
    out = job.out
    if out is None:
        return job.result(shape, dtype)
    checks.need_room(job, shape, dtype)
    operands = job.given if job.optional is None else [*job.given, job.optional]
    harmless = [index for index, each in enumerate(job.given[:in_place]) if are_same_elements(out, each)]
    is_apart = not any(may_overlap(out, each) for index, each in enumerate(operands) if index not in harmless)
    repeats = any(length > 1 and not stride for length, stride in zip(out.shape, out.strides, strict=True))
    return out if job.can_write(out) and is_apart and not repeats and out.dtype == dtype else job.scratch(shape, dtype)


def are_same_elements(first: Buffer, second: Buffer) -> bool:
    if device_of(first) is not device_of(second) or first.dtype != second.dtype or first.shape != second.shape:
        return False
    one, other = layout.merged(place_of(first), place_of(second))
    return one == other and may_overlap(first, second)  # where buffers are bound, an address is only an offset


def share_elements(first: Buffer, second: Buffer) -> bool:
    """Exact, so that interleaved views pass. NumPy looks only at the addresses, which need not be the host's."""
    if not may_overlap(first, second):
        return False
    start = place_of(first).address - 2**48
    one, other = (
        host.view_at(Layout(int(address - start), (*map(int, shape),), (*map(int, strides),)), array.dtype, None)
        for array in (first, second)
        for address, shape, strides in [place_of(array)]
    )
    return np.shares_memory(one, other)


def rows(shape: Axes, *arrays: Buffer, kept: int = 1) -> list[Buffer]:
    """The arrays with their leading axes broadcast to `shape` and merged, and their last `kept` axes as they were."""
    present = [array for array in arrays if array is not None]
    places = [place_of(array) for array in present]
    leading = (Layout(place.address, place.shape[:-kept], place.strides[:-kept]) for place in places)
    merged = layout.merged(*(layout.broadcast(place, shape) for place in leading))
    views = iter(
        viewed(array, Layout(new.address, new.shape + old.shape[-kept:], new.strides + old.strides[-kept:]))
        for array, old, new in zip(present, places, merged, strict=True)
    )
    return [None if array is None else next(views) for array in arrays]


def launch_on_rows(job: Job, kernel: runtime.Kernel, shape: Axes, *args: Any) -> None:
    """Gives each row of an array of `shape` to a group, which finds its own with `own_row`."""
    size = job.tuning.group_for(shape[-1] // 4)
    job.launch(kernel, *args, grid=(math.prod(shape[:-1]), size), group=(1, size))


def unravel(number: Any, shape: Any) -> Any:
    """In a kernel: the index that has this place in C order."""
    if len(shape) == 0:
        return ()
    index: Any = ()
    for length in reversed(shape[1:]):
        index = (number % length, *index)
        number //= length
    return (number, *index)


def own_row(array: Any, kept: int = 1) -> Any:
    """In a kernel whose first axis counts the rows of a view from `rows`."""
    return array if array.ndim == kept else array[unravel(lang.global_id(0), array.shape[:-kept])]


def sweep(length: Any, step: Any, state: Any, *args: Any) -> Any:
    """In a kernel: `state = step(state, j, *args)` for the item's share of `range(length)`. Gives the last state.

    The whole iterations are the same for all of the group, so they need no masks.
    """
    me, size = lang.local_id(1), lang.group_size(1)
    for k in range(length // size):
        state = step(state, k * size + me, *args)
    if me < length % size:
        state = step(state, length // size * size + me, *args)
    return state


def as_words(arrays: list[Buffer], count: int) -> list[Buffer] | None:
    """Views in which `count` neighbours on the last axis are one unsigned integer, if all of the arrays allow it.

    An item then moves them at once, and its neighbours' accesses are adjacent. `unpacked` and `packed` convert.
    """
    size = count * arrays[0].itemsize
    for array in arrays:
        address, _, strides = place_of(array)
        if size > 8 or strides[-1] != array.itemsize or any(each % size for each in (address, *strides[:-1])):
            return None
    return [array.view(f"u{size}") for array in arrays]


def _bits_of(element: Any) -> Any:
    return np.uint16 if np.dtype(element).itemsize == 2 else np.uint32


def unpacked(word: Any, place: int, element: Any) -> Any:
    return lang.bitcast(_bits_of(element)(word >> 8 * np.dtype(element).itemsize * place), element)


def packed(values: Any, word: Any) -> Any:
    bits = word(0)
    for place, value in enumerate(values):
        bits |= word(lang.bitcast(value, _bits_of(value.dtype))) << 8 * value.itemsize * place
    return bits
