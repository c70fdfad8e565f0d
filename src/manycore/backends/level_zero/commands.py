"""An immediate command list. The driver may run its commands side by side, so a barrier goes between each two."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref

from manycore.backends.level_zero import api
from manycore.backends.level_zero.calls import create, destroy
from manycore.backends.level_zero.context import ZeContext
from manycore.backends.level_zero.events import ZeEvent, ZeEvents, ZeFence
from manycore.errors import Error

_MOST_AWAITED = 64
_GroupCounts = ctypes.c_uint32 * 3


class Commands:
    def __init__(self, context: ZeContext, events: ZeEvents, ordinal: int) -> None:
        self._ze, self._events = context.ze, events
        description = api.QueueDesc(ordinal=ordinal, mode=api.COMMAND_QUEUE_MODE_ASYNCHRONOUS)
        self.handle = create(self._ze.zeCommandListCreateImmediate, context.handle, context.device, byref(description))
        self._lock = threading.RLock()  # a list takes one thread at a time
        self._needs_barrier = False
        self._awaited: list[ZeFence] = []

    def _make_room(self) -> None:
        """The barrier comes before a command, not after: a call that fails must have queued no work."""
        if self._needs_barrier:
            self._ze.zeCommandListAppendBarrier(self.handle, None, 0, None)
        self._needs_barrier = True

    def _fence(self, append: Callable[[ZeEvent], object]) -> ZeFence:
        fence = self._events.fence(append)
        fence.event.awaited, self._awaited = self._awaited, []
        return fence

    def launch(self, kernel: int, counts: tuple[int, ...]) -> None:
        """The list keeps a copy of the kernel's arguments and group. `counts` starts with x."""
        with self._lock:
            self._make_room()
            self._ze.zeCommandListAppendLaunchKernel(self.handle, kernel, _GroupCounts(*counts), None, 0, None)

    def copy(self, target: int, source: int, size: int, event: int | None = None) -> None:
        with self._lock:
            self._make_room()
            self._ze.zeCommandListAppendMemoryCopy(self.handle, target, source, size, event, 0, None)

    def fenced_copy(self, target: int, source: int, size: int) -> ZeFence:
        with self._lock:
            return self._fence(lambda event: self.copy(target, source, size, event.handle))

    def record(self, timed: bool = False) -> ZeFence:
        with self._lock:
            if timed:
                return self._fence(self._stamp)
            fence = self._fence(lambda event: self._ze.zeCommandListAppendBarrier(self.handle, event.handle, 0, None))
            self._needs_barrier = False
            return fence

    def _stamp(self, event: ZeEvent) -> None:
        self._make_room()
        self._ze.zeCommandListAppendWriteGlobalTimestamp(self.handle, event.stamp_address, event.handle, 0, None)

    def wait(self, fence: ZeFence) -> None:
        with self._lock:
            if len(self._awaited) >= _MOST_AWAITED:
                self.record()
            self._awaited.append(fence)
            self._ze.zeCommandListAppendWaitOnEvents(self.handle, 1, byref(ctypes.c_void_p(fence.event.handle)))

    def drain(self) -> None:
        """Waits until the list is idle, and never raises. Two failures are taken for a lost device."""
        for _ in range(2):
            with suppress(Error):
                self.record().wait()
                return

    def close(self) -> None:
        self.drain()  # the runtime's own wait may have failed
        destroy(self._ze.zeCommandListDestroy, self.handle)
