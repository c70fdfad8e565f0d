"""Collects a stream's faults without making its launches wait.

Launches that can fault take turns on a ring of report buffers, the pages. Each page has a bell in mapped host memory,
in which kernels count its finished records, so the host sees a fault with a plain load. A page has a slot for every
launch that uses it, and comes round again only when those launches are done, so no fault is lost.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from cuda.bindings import driver as cu

from manycore import hal
from manycore._native.cuda import PAGES
from manycore.backends.cuda import memory
from manycore.backends.cuda.calls import Context, call
from manycore.backends.cuda.events import Events, Fence
from manycore.compiler.targets.cfamily import reports

_SLOT_BYTES = 8 * reports.SLOT_WORDS


class _Bells(ctypes.Structure):
    """As `fault_bells` in native/cuda/module.c."""

    _fields_ = (("rung", ctypes.c_uint32 * PAGES), ("read", ctypes.c_uint32 * PAGES), ("waiting", ctypes.c_uint32))


class FaultLog:
    def __init__(self, context: Context, stream: Any, events: Events, kernels: Mapping[int, hal.Kernel]) -> None:
        self._context = context
        self._stream = stream
        self._events = events
        self._kernels = kernels
        self._lock = threading.RLock()
        self._owned = ExitStack()
        self._bells = _Bells()  # in mapped memory from the first launch that can fault
        self._pages = 0
        self._reader: Any = None  # a stream of its own, so that reading waits for no launch
        self._current = 0
        self._last_uses: list[Fence | None] = [None] * PAGES
        self._known: list[hal.Report] = []

    def next_page(self) -> tuple[int, int, int, int]:
        """The addresses of all bells, of an empty page and of its bell, and the number of launches that may use it."""
        if self._pages:
            self._last_uses[self._current] = self._events.record(self._stream)
            page = (self._current + 1) % PAGES
            if last_use := self._last_uses[page]:
                last_use.wait()
            self._empty(page)
            self._current = page
        else:
            self._open()
        bells = ctypes.addressof(self._bells)
        return bells, self._address(self._current), bells + 4 * self._current, reports.FAULT_SLOTS

    def _open(self) -> None:
        context = self._context
        with self._lock, context, ExitStack() as owned:
            pages = memory.allocate(context, PAGES * reports.QUIET_BYTES, "device")
            owned.callback(memory.release, context, pages)
            bells = memory.allocate(context, ctypes.sizeof(_Bells), "pinned")
            owned.callback(memory.release, context, bells)
            self._reader = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
            owned.callback(context.free, cu.cuStreamDestroy, self._reader)
            call(cu.cuMemsetD8Async, pages.handle, 0, pages.size, self._stream)
            ctypes.memset(bells.handle, 0, bells.size)
            self._bells = _Bells.from_address(bells.handle)
            self._bells.waiting = bool(self._known)
            self._pages = pages.handle
            self._owned = owned.pop_all()

    def gather(self) -> None:
        """Reads the records that kernels have finished, oldest first."""
        with self._lock:
            # Newest first: whatever a page has rung, the pages before it have by then rung all they ever will.
            counts = [(page % PAGES, self._bells.rung[page % PAGES]) for page in self._newest_first()]
            for page, rung in reversed(counts):
                if rung > self._bells.read[page]:
                    self._read_faults(page, rung)

    def keep(self, records: list[reports.Record]) -> None:
        with self._lock:
            self._known += [
                hal.Report(self._kernels[record.kernel], record.site, record.item, record.values, record.is_fault)
                for record in records
            ]
            self._bells.waiting = bool(self._known)

    def take(self) -> list[hal.Report]:
        with self._lock:
            self.gather()
            taken, self._known = self._known, []
            self._bells.waiting = False
            return taken

    @property
    def holds_reports(self) -> bool:
        return bool(self._known)

    def close(self) -> None:
        with self._lock:
            self._bells = _Bells()
            self._last_uses = [None] * PAGES
            self._owned.close()

    def _newest_first(self) -> range:
        return range(self._current, self._current - PAGES, -1)

    def _address(self, page: int) -> int:
        return self._pages + page * reports.QUIET_BYTES

    def _read_faults(self, page: int, rung: int) -> None:
        read = self._bells.read[page]
        unread = self._address(page) + read * _SLOT_BYTES

        def fetch(offset: int, size: int) -> bytes:
            return memory.fetch(self._context, self._reader, unread + offset, size)

        self.keep(reports.decode(struct.pack("<4I", 0, rung - read, 0, 0), fetch))
        self._bells.read[page] = rung

    def _empty(self, page: int) -> None:
        """The page's launches are done."""
        with self._lock:
            if self._bells.rung[page]:
                self.gather()
                self._context.call(cu.cuMemsetD8Async, self._address(page), 0, reports.HEADER_BYTES, self._stream)
                self._bells.rung[page] = self._bells.read[page] = 0
