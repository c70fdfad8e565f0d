"""NumPy views of host memory that NumPy doesn't own."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore.runtime.layout import Layout, span

HostArray = np.ndarray[Any, np.dtype[Any]]


class _Bytes:
    def __init__(self, address: int, size: int, writable: bool, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, not writable)}


def layout_of(array: HostArray) -> Layout:
    return Layout(array.__array_interface__["data"][0], array.shape, array.strides)


def view_at(layout: Layout, dtype: np.dtype[Any], owner: object, writable: bool = True) -> HostArray:
    """The view keeps `owner` alive."""
    low, high = span(layout, dtype.itemsize)
    if low == high:
        return np.empty(layout.shape, dtype)
    memory = np.asarray(_Bytes(low, high - low, writable, owner))
    return np.ndarray(layout.shape, dtype, memory.data, layout.address - low, layout.strides)
