"""Helpers for the memory of the device and of the host."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from manycore import hal
from manycore.errors import OutOfMemoryError

# One type serves every size of copy: ctypes would keep a new one for each.
_ANY_SIZE = ctypes.c_char * 2**48


def host_bytes(address: int, size: int) -> memoryview:
    return memoryview(_ANY_SIZE.from_address(address)).cast("B")[:size]


class Budget:
    """Counts a device's memory, for drivers that promise what they don't have and fail when it is first touched."""

    def __init__(self, adapter: hal.Adapter) -> None:
        self._name, self._limits = adapter.name, adapter.limits
        self._lock = threading.RLock()
        self._left = adapter.limits.memory

    @contextmanager
    def spending(self, size: int) -> Iterator[None]:
        """The bytes come back if the block fails."""
        with self._lock:
            if size > min(self._limits.allocation, self._left):
                raise OutOfMemoryError(
                    f"{self._name} can't allocate {size} bytes: it has {self._left} left, "
                    f"and allows {self._limits.allocation} in one allocation"
                )
            self._left -= size
        try:
            yield
        except BaseException:
            self.refund(size)
            raise

    def refund(self, size: int) -> None:
        with self._lock:
            self._left += size
