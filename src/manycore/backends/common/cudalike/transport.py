"""Moves a stream's reports to the host.

Launches that can fault take turns on a ring of pages in mapped host memory. Kernels write their records there, and
count the finished ones in the page's completion counter, so the host needs only loads. It could not read them
from the device's memory: HIP promises nothing of that until a kernel has ended, and a copy may queue behind another
stream's work. Only the counters that kernels poll are kept on the device.

A page has a slot for every launch that uses it, and is used again only when those launches are done, so no fault is
lost. A launch that prints has a buffer on the device to itself, and the host waits for it.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack

from manycore import hal
from manycore._native.cudalike import PAGES, completed_faults
from manycore.backends.common.cudalike.context import CudalikeContext
from manycore.backends.common.cudalike.events import CudalikeFence, DriverStream, EventPool
from manycore.backends.common.cudalike.staging import BufferPool, HostCopier
from manycore.backends.common.reports import ReportChannel, Sender
from manycore.compiler.targets.gpu import reports

_PAGE_BYTES = reports.QUIET_BYTES


class _PageHead(ctypes.Structure):
    """The start of a page, as `page_head` in native/cudalike/module.c."""

    _fields_ = (("completed", ctypes.c_uint32), ("read", ctypes.c_uint32))


class MappedChannel(ReportChannel):
    def __init__(
        self,
        context: CudalikeContext,
        stream: DriverStream,
        events: EventPool,
        buffers: BufferPool,
        sender_of: Callable[[reports.ReportRecord], Sender],
    ) -> None:
        super().__init__()
        self._context, self._stream, self._events, self._sender_of = context, stream, events, sender_of
        self._buffers, self._copier = buffers, HostCopier(context, stream, events, buffers)
        self._owned = ExitStack()
        self._heads: list[_PageHead] = []  # in mapped memory, from the first launch that can fault
        self._counters = self._current = self._print_buffer = 0
        self._last_uses: list[CudalikeFence | None] = [None] * PAGES
        self._printing = threading.Lock()

    def next_page(self) -> tuple[int, int, int, int, int]:
        """Turns the page. Gives the ring, a page's size, the new page and its counters, and its number of slots."""
        if self._heads:
            self._last_uses[self._current] = self._events.record(self._stream)
            page = (self._current + 1) % PAGES
            if last_use := self._last_uses[page]:
                last_use.wait()
            with self.lock:
                if (head := self._heads[page]).completed:
                    self.collect()
                    self._context.clear(self._stream.handle, self._counters_of(page), reports.HEADER_BYTES)
                    head.completed = head.read = 0
                self._current = page
        else:
            self._open()
        ring, current = ctypes.addressof(self._heads[0]), ctypes.addressof(self._heads[self._current])
        return ring, _PAGE_BYTES, current, self._counters_of(self._current), reports.FAULT_SLOTS

    def _open(self) -> None:
        with self.lock:
            self._counters = self._take(PAGES * reports.HEADER_BYTES, "device")
            ring = self._take(PAGES * _PAGE_BYTES, "pinned")
            self._context.clear(self._stream.handle, self._counters, PAGES * reports.HEADER_BYTES)
            ctypes.memset(ring, 0, PAGES * _PAGE_BYTES)
            self._heads = [_PageHead.from_address(ring + page * _PAGE_BYTES) for page in range(PAGES)]

    def _take(self, size: int, kind: hal.MemoryKind) -> int:
        address = self._buffers.take(size, kind)
        self._owned.callback(self._buffers.give, address, size)
        return address

    def _counters_of(self, page: int) -> int:
        return self._counters + page * reports.HEADER_BYTES

    def collect(self) -> None:
        self._context.fork_guard.check()  # a child does not inherit the pages
        # Counting from the newest page: once a page has a record, those before it have all they ever will.
        heads = [self._heads[(self._current - age) % PAGES] for age in range(len(self._heads))]
        for head, completed in reversed([(head, completed_faults(ctypes.addressof(head))) for head in heads]):
            if completed > head.read:
                self._read_page(head, completed)

    def _read_page(self, head: _PageHead, completed: int) -> None:
        unread = ctypes.addressof(head) + head.read * 8 * reports.SLOT_WORDS
        header = struct.pack("<4I", 0, completed - head.read, 0, 0)
        self.deliver(header, lambda offset, size: ctypes.string_at(unread + offset, size), self._sender_of)
        head.read = completed

    def launch_printing(self, sender: Sender, launch: Callable[[int], None]) -> None:
        """Calls `launch` with the address of the buffer for prints, and waits for the work."""
        with self._printing:
            if not self._print_buffer:
                self._print_buffer = self._take(reports.PRINTING_BYTES, "device")
            self._context.clear(self._stream.handle, self._print_buffer, reports.HEADER_BYTES)
            launch(self._print_buffer)
            header = self._read_printed(0, reports.HEADER_BYTES)
            # Reading may wait for other threads' later work, so it comes before the lock.
            parts = {part: self._read_printed(*part) for part in reports.used_parts(header)}
            with self.lock:
                self.collect()
                self.deliver(header, lambda offset, size: parts[offset, size], lambda record: sender)

    def _read_printed(self, offset: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self._copier.copy(ctypes.addressof(data), self._print_buffer + offset, size, to_host=True)
        return data.raw

    def close(self) -> None:
        with self.lock:
            self._heads, self._last_uses, self._print_buffer = [], [None] * PAGES, 0
            self._owned.close()
