"""Fences, on CUDA events that are used again once nobody holds them."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as cu

from manycore import hal
from manycore.backends.cuda.calls import Context, call, check


class Fence(hal.Fence):
    def __init__(self, context: Context, event: Any, spares: list[Any]) -> None:
        self.event = event
        self._context = context
        self._spares = spares
        self._done = False

    def __del__(self) -> None:
        # Recording an event anew does not disturb the streams that were told to wait for it before.
        self._spares.append(self.event)

    def done(self) -> bool:
        if self._done or self._context.closed:
            return True
        with self._context:
            (status,) = cu.cuEventQuery(self.event)
        if status == cu.CUresult.CUDA_ERROR_NOT_READY:
            return False
        check(status, "cuEventQuery")
        self._done = True
        return True

    def wait(self) -> None:
        if not (self._done or self._context.closed):
            self._context.call(cu.cuEventSynchronize, self.event)
            self._done = True

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, Fence)
        return float(self._context.call(cu.cuEventElapsedTime, earlier.event, self.event)) / 1000


class Events:
    """All the events of one device."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._made: list[Any] = []
        self._spares: dict[bool, list[Any]] = {False: [], True: []}

    def record(self, stream: Any, timed: bool = False) -> Fence:
        spares = self._spares[timed]
        with self._context:
            try:
                event = spares.pop()
            except IndexError:
                flags = cu.CUevent_flags.CU_EVENT_DEFAULT if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
                event = call(cu.cuEventCreate, flags)
                self._made.append(event)
            fence = Fence(self._context, event, spares)
            call(cu.cuEventRecord, event, stream)
        return fence

    def close(self) -> None:
        while self._made:
            self._context.free(cu.cuEventDestroy, self._made.pop())
