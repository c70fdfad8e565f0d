"""Which bytes of the device's memory have been written."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from manycore import hal
from manycore.errors import OutOfMemoryError

Array = np.ndarray[Any, np.dtype[Any]]


@dataclass(frozen=True)
class Shadow:
    start: int  # the address of the first byte
    written: Array  # a bool for each byte

    @classmethod
    def unset(cls, start: int, size: int) -> Shadow:
        try:
            return cls(start, np.zeros(size, np.bool_))
        except MemoryError:
            raise OutOfMemoryError(f"the debug device has no room to track {size:,} bytes") from None

    def is_set(self, address: int, size: int) -> bool:
        offset = address - self.start
        return b"\0" not in self.written[offset : offset + size].tobytes()

    def set(self, address: int, size: int) -> None:
        offset = address - self.start
        self.written[offset : offset + size] = True


class Shadows:
    """The shadow of each allocation. Every step is atomic, since a finalizer may release memory at any time."""

    def __init__(self) -> None:
        self._by_start: dict[int, Shadow] = {}

    def unset(self, memory: hal.Memory) -> None:
        assert memory.pointer is not None
        self._by_start[memory.pointer] = Shadow.unset(memory.pointer, memory.size)

    def forget(self, memory: hal.Memory) -> None:
        self._by_start.pop(memory.pointer or 0, None)

    def of(self, array: Array) -> Shadow | None:
        """The array's shadow. None for the host's memory, all of which counts as written."""
        address = address_of(array)
        shadows = self._by_start.copy().values()
        return next((shadow for shadow in shadows if 0 <= address - shadow.start < shadow.written.size), None)

    def touch(self, view: Array) -> None:
        if view.size and (shadow := self.of(view)):
            offset = address_of(view) - shadow.start
            element = np.dtype((np.void, view.itemsize))
            np.ndarray(view.shape, element, shadow.written, offset, view.strides)[...] = np.void(b"\1" * view.itemsize)


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address
