"""The back end's own buffers, and the copies between the host and the device."""

from __future__ import annotations

import ctypes
from collections import defaultdict

from manycore import hal
from manycore.backends.common.cudalike.context import CudalikeContext, can_be_interrupted
from manycore.backends.common.cudalike.events import DriverStream, EventPool

STAGED_BYTES = 2**18
_SPARE_BYTES = 2**26  # of each size


class BufferPool:
    """Passes buffers on from one stream to the next, since allocating or freeing one may wait for the whole device."""

    def __init__(self, context: CudalikeContext) -> None:
        self._context = context
        self._made: dict[int, hal.MemoryKind] = {}
        self._spares: defaultdict[tuple[int, hal.MemoryKind], list[int]] = defaultdict(list)

    def take(self, size: int, kind: hal.MemoryKind) -> int:
        try:
            return self._spares[size, kind].pop()
        except IndexError:
            address = self._context.allocate(size, kind)
            self._made[address] = kind
            return address

    def give(self, address: int, size: int) -> None:
        """Takes back a buffer that no work uses."""
        if kind := self._made.get(address):
            spares = self._spares[size, kind]
            if len(spares) * size < _SPARE_BYTES:
                spares.append(address)
            else:
                self._context.release(address, self._made.pop(address))

    def close(self) -> None:
        self._spares.clear()
        while self._made:
            self._context.release(*self._made.popitem())


class HostCopier:
    """Copies in a stream's order, and waits in a way that Ctrl-C can end.

    For a copy with ordinary host memory, the driver may block until the stream's earlier work is done. So a small one
    passes through pinned memory, and a large one is queued only after that work.
    """

    def __init__(self, context: CudalikeContext, stream: DriverStream, events: EventPool, buffers: BufferPool) -> None:
        self._context, self._stream, self._events, self._buffers = context, stream, events, buffers

    def copy(self, target: int, source: int, size: int, to_host: bool) -> None:
        context, stream = self._context, self._stream
        if can_be_interrupted():
            if size <= STAGED_BYTES:
                return self._stage(target, source, size, to_host)
            self._events.record(stream).wait()
        context.copy(stream.handle, target, source, size)
        return context.synchronize_stream(stream.handle)

    def _stage(self, target: int, source: int, size: int, to_host: bool) -> None:
        """After an interrupt the copy may still be to come, so the buffer is not used again."""
        self._context.fork_guard.check()  # a child does not inherit the buffer
        staged = self._buffers.take(STAGED_BYTES, "pinned")
        fence = self._events.unrecorded(self._stream)
        ends = (staged, source) if to_host else (target, ctypes.memmove(staged, source, size))
        self._context.copy(self._stream.handle, *ends, size, fence.event)
        fence.wait()
        if to_host:
            ctypes.memmove(target, staged, size)
        self._buffers.give(staged, STAGED_BYTES)
