"""Fences, on events that are used again once nobody holds them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from manycore import hal
from manycore.backends.common.cudalike.captures import refuse
from manycore.backends.common.cudalike.context import CudalikeContext


@dataclass
class DriverStream:
    handle: int
    is_hidden: Callable[[], bool]  # whether a capture forbids using its events now
    # Its work was all done then. HIP follows an event's pointer to its stream, so its events are not asked again.
    closed: bool = False


class CudalikeFence(hal.Fence):
    def __init__(self, context: CudalikeContext, stream: DriverStream, event: int, spares: list[int]) -> None:
        self.event = event
        self._context = context
        self._stream = stream
        self._spares = spares
        self._done = False

    def __del__(self) -> None:
        # Recording an event anew does not disturb the streams that were told to wait for it before.
        self._spares.append(self.event)

    @property
    def is_known_done(self) -> bool:
        return self._done or self._stream.closed or self._context.closed

    def done(self) -> bool:
        if self.is_known_done or (not self._stream.is_hidden() and self._context.is_reached(self.event)):
            self._done = True
        return self._done

    def event_to_await(self) -> int:
        if self._stream.is_hidden():
            raise refuse("waiting for a stream")
        return self.event

    def wait(self) -> None:
        if not self.is_known_done:
            self._context.await_event(self.event_to_await())
            self._done = True

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, CudalikeFence)
        return self._context.milliseconds_between(earlier.event, self.event) / 1000


class EventPool:
    """Owns all the events of one device."""

    def __init__(self, context: CudalikeContext) -> None:
        self._context = context
        self._made: list[int] = []
        self._spares: dict[bool, list[int]] = {False: [], True: []}

    def record(self, stream: DriverStream, timed: bool = False) -> CudalikeFence:
        fence = self.unrecorded(stream, timed)
        self._context.record_event(fence.event, stream.handle)
        return fence

    def unrecorded(self, stream: DriverStream, timed: bool = False) -> CudalikeFence:
        spares = self._spares[timed]
        try:
            event = spares.pop()
        except IndexError:
            event = self._context.create_event(timed)
            self._made.append(event)
        return CudalikeFence(self._context, stream, event, spares)

    def close(self) -> None:
        while self._made:
            self._context.destroy_event(self._made.pop())
