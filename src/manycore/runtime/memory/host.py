"""NumPy views of host memory that NumPy doesn't own."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore._native.launch import host_address, host_array
from manycore.runtime.memory.layout import Layout, span

HostArray = np.ndarray[Any, np.dtype[Any]]


def layout_of(array: HostArray) -> Layout:
    return Layout(host_address(array), array.shape, array.strides)


def span_of(array: HostArray) -> tuple[int, int]:
    return span(layout_of(array), array.itemsize)


def view_at(layout: Layout, dtype: np.dtype[Any], owner: object, writable: bool = True) -> HostArray:
    """The view keeps `owner` alive."""
    return np.empty(layout.shape, dtype) if 0 in layout.shape else host_array(*layout, dtype, owner, writable)
