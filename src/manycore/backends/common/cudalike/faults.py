"""Collects a stream's faults without making its launches wait.

Launches that can fault take turns on a ring of pages in mapped host memory. Kernels write their records there, and
count the finished ones in the page's bell, so the host needs only plain loads. It could not read them from the device's
memory: HIP promises nothing of that until a kernel has ended, and a copy may queue behind another stream's work. Only
the counters that kernels poll are kept on the device.

A page has a slot for every launch that uses it, and comes round again only when those launches are done, so no fault
is lost.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack

from manycore import hal
from manycore._native.cudalike import PAGES
from manycore.backends.common.cudalike.context import Context
from manycore.backends.common.cudalike.events import Events, Fence, Stream
from manycore.backends.common.mailbox import report_of
from manycore.compiler.targets.gpu import reports

_SLOT_BYTES = 8 * reports.SLOT_WORDS
_PAGE_BYTES = reports.QUIET_BYTES


class _Head(ctypes.Structure):
    """As `page_head` in native/cudalike/module.c."""

    _fields_ = (("rung", ctypes.c_uint32), ("read", ctypes.c_uint32), ("waiting", ctypes.c_uint32))


class FaultLog:
    def __init__(
        self,
        context: Context,
        stream: Stream,
        events: Events,
        kernels: Mapping[int, hal.Kernel],
        thread_of: Callable[[int], int],
    ) -> None:
        """`thread_of` tells which thread made the launch of a serial."""
        self._thread_of = thread_of
        self._context = context
        self._stream = stream
        self._events = events
        self._kernels = kernels
        self._lock = threading.RLock()
        self._owned = ExitStack()
        self._heads = [_Head() for _ in range(PAGES)]  # in mapped memory from the first launch that can fault
        self._counters = 0
        self._current = 0
        self._last_uses: list[Fence | None] = [None] * PAGES
        self._known: list[hal.Report] = []

    def next_page(self) -> tuple[int, int, int, int, int]:
        """The address of the ring, a page's size, the addresses of an empty page and its counters, and its slots."""
        if self._counters:
            self._last_uses[self._current] = self._events.record(self._stream)
            page = (self._current + 1) % PAGES
            if last_use := self._last_uses[page]:
                last_use.wait()
            self._empty(page)
            self._current = page
        else:
            self._open()
        ring, current = ctypes.addressof(self._heads[0]), ctypes.addressof(self._heads[self._current])
        return ring, _PAGE_BYTES, current, self._counters_of(self._current), reports.FAULT_SLOTS

    def _open(self) -> None:
        context = self._context
        with self._lock, ExitStack() as owned:
            counters = context.allocate(PAGES * reports.HEADER_BYTES, "device")
            owned.callback(context.release, counters, "device")
            ring = context.allocate(PAGES * _PAGE_BYTES, "pinned")
            owned.callback(context.release, ring, "pinned")
            context.clear(self._stream.handle, counters, PAGES * reports.HEADER_BYTES)
            ctypes.memset(ring, 0, PAGES * _PAGE_BYTES)
            self._heads = [_Head.from_address(ring + page * _PAGE_BYTES) for page in range(PAGES)]
            self._heads[0].waiting = bool(self._known)
            self._counters = counters
            self._owned = owned.pop_all()

    def gather(self) -> None:
        """Reads the records that kernels have finished, oldest first."""
        self._context.fork_guard.check()  # a child does not inherit the pages
        with self._lock:
            # Newest first: whatever a page has rung, the pages before it have by then rung all they ever will.
            heads = [self._heads[(self._current - age) % PAGES] for age in range(PAGES)]
            for head, rung in reversed([(head, head.rung) for head in heads]):
                if rung > head.read:
                    self._read_faults(head, rung)

    def keep(self, records: list[reports.Record], thread: int | None = None) -> None:
        with self._lock:
            self._known += [
                report_of(record, self._kernels[record.kernel], thread or self._thread_of(record.serial))
                for record in records
            ]
            self._heads[0].waiting = bool(self._known)

    def take(self) -> list[hal.Report]:
        with self._lock:
            self.gather()
            taken, self._known = self._known, []
            self._heads[0].waiting = False
            return taken

    @property
    def holds_reports(self) -> bool:
        return bool(self._known)

    def close(self) -> None:
        with self._lock:
            self._heads = [_Head() for _ in range(PAGES)]
            self._last_uses = [None] * PAGES
            self._owned.close()

    def _counters_of(self, page: int) -> int:
        return self._counters + page * reports.HEADER_BYTES

    def _read_faults(self, head: _Head, rung: int) -> None:
        unread = ctypes.addressof(head) + head.read * _SLOT_BYTES
        counters = struct.pack("<4I", 0, rung - head.read, 0, 0)
        self.keep(reports.decode(counters, lambda offset, size: ctypes.string_at(unread + offset, size)))
        head.read = rung

    def _empty(self, page: int) -> None:
        """The page's launches are done."""
        with self._lock:
            head = self._heads[page]
            if head.rung:
                self.gather()
                self._context.clear(self._stream.handle, self._counters_of(page), reports.HEADER_BYTES)
                head.rung = head.read = 0
