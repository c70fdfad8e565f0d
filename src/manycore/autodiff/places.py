"""Arrays named apart from their memory, so that a shadow or a second run can lay the same arrays over other memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from manycore import dtypes
from manycore.runtime import creation
from manycore.runtime.copies import transfer
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.layout import Axes, Layout
from manycore.runtime.memory.tensors import Borrowed
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device

DType = np.dtype[Any]

_BYTE = np.dtype(np.uint8)
_ZERO = np.zeros((), _BYTE)
_new = tuple.__new__  # twice as quick as a named tuple's own
ALIGNMENT = 16  # the most that a compiled kernel assumes of an array


class Extent:
    """A range of a device's addresses, which keeps no memory alive."""

    __slots__ = ("__weakref__", "device", "size", "start")

    def __init__(self, device: Device, low: int, high: int) -> None:
        self.device, self.start = device, low - low % ALIGNMENT
        self.size = high - self.start

    def new_memory(self) -> View:
        return creation.empty(self.size, _BYTE, device=self.device)

    def new_zeros(self) -> View:
        transfer.fill_with(memory := self.new_memory(), _ZERO, None)
        return memory

    def place(self, view: View) -> Place:
        return _new(Place, (self, view.dtype, view._address - self.start, view.shape, view.strides))


class Place(NamedTuple):
    """An array in an extent."""

    extent: Any
    dtype: DType
    offset: int
    shape: Axes
    strides: Axes

    def within(self, memory: View) -> Any:
        """The array at this place in one of the extent's `new_memory`."""
        _, dtype, offset, shape, strides = self
        return View._over(memory._block, dtype, memory._address + offset, shape, strides, True, memory._keeper)

    def span(self) -> tuple[int, int]:
        return layout.span(Layout(self.offset, self.shape, self.strides), self.dtype.itemsize)

    def outline(self) -> Any:
        """A NumPy array with this layout, whose elements must not be read."""
        return host.view_at(Layout(self.offset + 2**48, self.shape, self.strides), self.dtype, None)

    def overlaps(self, other: Place) -> bool:
        """Whether two places in one extent share a byte. It is exact, so that columns and fields pass."""
        return host.share_bytes(self.outline(), other.outline())


def bounds_of(view: View) -> tuple[Device, int, int]:
    """The device and the addresses of all the memory that the view is a part of."""
    if isinstance(view._keeper, Borrowed):
        return view.device, view._low, view._high  # it is tracked whole, and is never written
    block = view._block
    return block.device, block.address, block.address + block.storage.size


def is_float(dtype: DType) -> bool:
    """Whether it is a real or a complex float."""
    return dtype.kind in "fc" or (dtype.kind == "V" and dtypes.is_bfloat16(dtype))


def holds_floats(dtype: DType) -> bool:
    return any(holds_floats(dtype[name].base) for name in dtype.names) if dtype.names else is_float(dtype)


def fields(view: Any) -> Iterator[Any]:
    """The array itself, or each field of its records."""
    for name in view.dtype.names or ():
        yield from fields(view[name])
    if not view.dtype.names:
        yield view
