"""NumPy arrays as the runtime needs them: their layouts, and views of memory that NumPy doesn't own."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore._native.launch import host_address, host_array
from manycore.errors import OutOfMemoryError
from manycore.runtime.memory.layout import Axes, Layout, span

HostArray = np.ndarray[Any, np.dtype[Any]]


def layout_of(array: HostArray) -> Layout:
    return Layout(host_address(array), array.shape, array.strides)


def span_of(array: HostArray) -> tuple[int, int]:
    return span(layout_of(array), array.itemsize)


def share_bytes(one: HostArray, other: HostArray) -> bool:
    """Whether two arrays overlap. It is exact, unless NumPy finds that too hard, and then they count as overlapping."""
    try:
        return bool(np.shares_memory(one, other, max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def view_at(layout: Layout, dtype: np.dtype[Any], owner: object, writable: bool = True) -> HostArray:
    """The view keeps `owner` alive."""
    return np.empty(layout.shape, dtype) if 0 in layout.shape else host_array(*layout, dtype, owner, writable)


def empty(shape: Axes, dtype: np.dtype[Any]) -> HostArray:
    try:
        return np.empty(shape, dtype)
    except MemoryError as error:
        raise OutOfMemoryError(f"the host has no room for a copy: {error}") from None
