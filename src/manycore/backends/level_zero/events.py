"""Fences, and the events behind them. An event is used again once its fence is gone and the device is done with it."""

from __future__ import annotations

import ctypes
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref
from dataclasses import dataclass, field
from typing import Any

from manycore import hal
from manycore.backends.level_zero import api
from manycore.backends.level_zero.calls import create, destroy
from manycore.backends.level_zero.context import ZeContext
from manycore.errors import DeviceError

_POOL_EVENTS = 64
_STAMP_BYTES = 8
_PATIENCE = 50_000_000  # nanoseconds in the driver, before Python gets to see Ctrl-C


@dataclass(eq=False)
class ZeEvent:
    handle: int
    stamp_address: int
    stamp: int | None = None  # read once it is known to be signalled
    # Fences that its command list waited for. The device reads their events until this one is signalled.
    awaited: list[ZeFence] = field(default_factory=list)


class ZeFence(hal.Fence):
    def __init__(self, events: ZeEvents, event: ZeEvent) -> None:
        self.event = event
        self._events = events

    def done(self) -> bool:
        return self._ask(self._events.ze.zeEventQueryStatus)

    def wait(self) -> None:
        while not self._ask(self._events.ze.zeEventHostSynchronize, _PATIENCE):
            pass

    def _ask(self, function: Any, *patience: int) -> bool:
        if self.event.stamp is not None:
            return True
        events, visit = self._events, object()
        try:
            with events.lock:
                if events.closed:
                    return True
                events.visits.add(visit)
            if function(self.event.handle, *patience) == api.RESULT_NOT_READY:
                return False
            self.event.stamp = ctypes.c_uint64.from_address(self.event.stamp_address).value
            return True
        finally:
            with events.lock:
                events.visits.discard(visit)
                events.lock.notify_all()

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, ZeFence)
        self.wait()
        earlier.wait()
        if self.event.stamp is None or earlier.event.stamp is None:
            raise DeviceError("the device was closed before the time of an event was read")
        half = self._events.clock_period // 2
        return ((self.event.stamp - earlier.event.stamp + half) % (2 * half) - half) / self._events.clock_rate

    def __del__(self) -> None:
        self._events.retired.append(self.event)


class ZeEvents:
    def __init__(self, context: ZeContext, clock_rate: int, clock_bits: int) -> None:
        self.ze = context.ze
        self.clock_rate, self.clock_period = clock_rate, 1 << clock_bits
        self.lock = threading.Condition()
        self.visits: set[object] = set()  # the calls that are asking about an event
        self.closed = False
        self.retired: deque[ZeEvent] = deque()
        self._context = context
        self._free: list[ZeEvent] = []
        self._pool, self._stamps, self._room = 0, 0, 0
        self._owned = ExitStack()

    def fence(self, signal: Callable[[ZeEvent], object]) -> ZeFence:
        """Makes a fence. `signal` queues the command that signals its event."""
        with self.lock:
            self._recycle()
            event = self._free.pop() if self._free else self._create()
        try:
            signal(event)
        except Exception:
            self._free.append(event)
            raise
        return ZeFence(self, event)

    def _recycle(self) -> None:
        """Looks at two, so that it keeps up with one new fence for each call."""
        for _ in range(min(2, len(self.retired))):
            event = self.retired[0]
            if event.stamp is None and self.ze.zeEventQueryStatus(event.handle) == api.RESULT_NOT_READY:
                self.retired.rotate(-1)
                continue
            self.ze.zeEventHostReset(event.handle)
            event.stamp, event.awaited = None, []
            self._free.append(self.retired.popleft())

    def _create(self) -> ZeEvent:
        ze, context = self.ze, self._context
        if not self._room:
            self._stamps = context.allocate(_STAMP_BYTES * _POOL_EVENTS, "pinned")
            self._owned.callback(context.free, self._stamps)
            pool = api.EventPoolDesc(flags=api.EVENT_POOL_FLAG_HOST_VISIBLE, count=_POOL_EVENTS)
            device = ctypes.c_void_p(context.device)
            self._pool = create(ze.zeEventPoolCreate, context.handle, byref(pool), 1, byref(device))
            self._owned.callback(destroy, ze.zeEventPoolDestroy, self._pool)
            self._room = _POOL_EVENTS
        index, scope = _POOL_EVENTS - self._room, api.EVENT_SCOPE_FLAG_HOST
        handle = create(ze.zeEventCreate, self._pool, byref(api.EventDesc(index=index, signal=scope, wait=scope)))
        self._owned.callback(destroy, ze.zeEventDestroy, handle)
        self._room -= 1
        return ZeEvent(handle, self._stamps + _STAMP_BYTES * index)

    def close(self) -> None:
        """The device is idle, so all fences are done from now on."""
        with self.lock:
            self.closed = True
            self.lock.wait_for(lambda: not self.visits)
        self._owned.close()
