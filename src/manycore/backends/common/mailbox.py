"""Collects a queue's faults and prints without waiting for its work.

Launches that can report are gathered into batches, each with a report buffer of its own. Closing a batch queues a read
of the buffer's header. Once that is done the buffer is idle, and the rest of it can be read beside later work.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from manycore import hal
from manycore.backends.common.pieces import Piece
from manycore.compiler.targets.gpu import reports
from manycore.compiler.targets.gpu.plan import EntryPoint

# Buffers for prints are large, so a launch waits rather than have more than this many in use.
_MOST_PRINTING = 4
CLEAR = bytes(reports.HEADER_BYTES)


class ReportBuffer(ABC):
    """The device memory that `gpu.reports` describes, for one queue."""

    address: int  # as a kernel's argument
    is_clear = False

    @abstractmethod
    def clear(self) -> None:
        """Zeroes the header, ahead of the queue's later work."""

    @abstractmethod
    def send_header(self) -> hal.Fence:
        """Queues a copy of the header to the host."""

    @abstractmethod
    def header(self) -> bytes:
        """The copy that has arrived."""

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """From the idle buffer, without waiting for the queue."""


@dataclass
class Batch:
    buffer: ReportBuffer
    prints: bool
    launches: list[tuple[hal.Kernel, int]] = field(default_factory=list)  # the kernel and the thread of each


def report_of(record: reports.Record, kernel: hal.Kernel, thread: int) -> hal.Report:
    return hal.Report(kernel, record.site, record.item, record.values, record.is_fault, thread)


class Mailbox:
    def __init__(self, new_buffer: Callable[[int], ReportBuffer]) -> None:
        self.lock = threading.RLock()
        self.known: list[hal.Report] = []
        self._new_buffer = new_buffer
        self._open: Batch | None = None
        self._closed: deque[tuple[Batch, hal.Fence]] = deque()
        self._spare: dict[bool, list[ReportBuffer]] = {False: [], True: []}

    def launch(
        self, kernel: hal.Kernel, entry: EntryPoint, pieces: Iterable[Piece], enqueue: Callable[[Piece, int, int], None]
    ) -> None:
        """Calls `enqueue` with each piece, the launch's tag and the report buffer's address."""
        if not entry.reports:
            for piece in pieces:
                enqueue(piece, 0, 0)
            return
        with self.lock:
            buffer, tag = self._admit(kernel, entry)
            for number, piece in enumerate(pieces):
                if number and entry.faults and not isinstance(pieces, list) and _has_faulted(buffer, tag):
                    break
                enqueue(piece, tag, buffer.address)

    def _admit(self, kernel: hal.Kernel, entry: EntryPoint) -> tuple[ReportBuffer, int]:
        batch = self._open
        if batch is None or batch.prints or entry.prints or len(batch.launches) == reports.FAULT_SLOTS:
            self.close_batch()
            printing = [arrival for batch, arrival in self._closed if batch.prints]
            if entry.prints and len(printing) >= _MOST_PRINTING:
                printing[0].wait()
            self._collect()
            batch = self._open = Batch(self._buffer(entry.prints), entry.prints)
        number = len(batch.launches)
        batch.launches.append((kernel, threading.get_ident()))
        return batch.buffer, reports.tag(number, number)

    def close_batch(self) -> None:
        """Comes before each fence, so that the fence's reports are known when it is done."""
        with self.lock:
            if batch := self._open:
                self._closed.append((batch, batch.buffer.send_header()))
                self._open = None

    def take(self) -> list[hal.Report]:
        with self.lock:
            self._collect()
            taken, self.known = self.known, []
        return taken

    def _collect(self) -> None:
        """A batch stays in line until it has been read, so a driver's error loses no report."""
        while self._closed and self._closed[0][1].done():
            batch = self._closed[0][0]
            header = batch.buffer.header()
            batch.buffer.is_clear = header == CLEAR
            if not batch.buffer.is_clear:
                records = reports.decode(header, batch.buffer.read)
                self.known += [report_of(record, *batch.launches[record.kernel]) for record in records]
            self._closed.popleft()
            self._spare[batch.prints].append(batch.buffer)

    def _buffer(self, prints: bool) -> ReportBuffer:
        spare = self._spare[prints]
        if not spare:
            spare.append(self._new_buffer(reports.PRINTING_BYTES if prints else reports.QUIET_BYTES))
        if not spare[-1].is_clear:
            spare[-1].clear()
        return spare.pop()


def _has_faulted(buffer: ReportBuffer, tag: int) -> bool:
    """Waits for the pieces that are queued."""
    buffer.send_header().wait()
    return int.from_bytes(buffer.header()[:4], "little") == tag % 2**32
