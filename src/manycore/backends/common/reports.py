"""The channel that brings kernels' faults and prints to their queues, without waiting for later work.

`compiler.targets.gpu.reports` describes the bytes. Each driver supplies a transport, which only moves them to the host.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

from manycore import hal
from manycore.backends.common.pieces import Piece
from manycore.compiler.targets.gpu import reports
from manycore.compiler.targets.gpu.plan import EntryPoint

# Buffers for prints are large, so a launch waits rather than have more than this many in use.
_MOST_PRINTING = 4
CLEAR = bytes(reports.HEADER_BYTES)

Sender = tuple["ReportingQueue", hal.Kernel, int]  # a launch's queue, kernel and thread
Reader = Callable[[int, int], bytes]  # takes an offset into a report buffer, and a size


class ReportChannel(ABC):
    """Brings the records that kernels write to the queues that launched them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    @abstractmethod
    def collect(self) -> None:
        """Delivers what has reached the host, oldest first. The caller holds `lock`."""

    @staticmethod
    def deliver(header: bytes, read: Reader, sender_of: Callable[[reports.ReportRecord], Sender]) -> None:
        """Hands each record of a buffer to the queue that launched its kernel. If `read` fails, it hands over none."""
        for record in reports.decode(header, read):
            queue, kernel, thread = sender_of(record)
            queue.known.append(hal.Report(kernel, record.site, record.item, record.values, record.is_fault, thread))
            if queue.notify:
                queue.notify()


class ReportingQueue(hal.Queue):
    def __init__(self, channel: ReportChannel) -> None:
        self._channel = channel
        self.known: list[hal.Report] = []

    def reports(self) -> list[hal.Report]:
        with self._channel.lock:
            self._channel.collect()
            taken, self.known = self.known, []
        return taken


class PendingCopy(Protocol):
    """A copy to the host that has been queued."""

    def done(self) -> bool: ...

    def wait(self) -> None: ...


class ReportBuffer(ABC):
    """The transport of one batch of launches."""

    address = 0  # as a kernel's argument
    is_clear = False
    prints = False
    senders: list[Sender]  # by the number in each launch's tag

    @abstractmethod
    def clear(self) -> None:
        """Zeroes the header, ahead of the queue's later work."""

    @abstractmethod
    def send_header(self) -> PendingCopy:
        """Queues a copy of the header to the host."""

    @abstractmethod
    def header(self) -> bytes:
        """Gives the copy that has arrived."""

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Reads the idle buffer, without waiting for the queue."""


class BatchedChannel(ReportChannel):
    """Gathers launches into batches with a buffer each. Once a batch's header has arrived, the rest can be read."""

    def __init__(self, new_buffer: Callable[[int], ReportBuffer]) -> None:
        super().__init__()
        self._new_buffer = new_buffer
        self._open: ReportBuffer | None = None
        self._closed: deque[tuple[ReportBuffer, PendingCopy]] = deque()
        self._spare: dict[bool, list[ReportBuffer]] = {False: [], True: []}

    def admit(self, sender: Sender, prints: bool = False) -> tuple[ReportBuffer, int]:
        """Finds the buffer and the tag for the launch that comes next. The caller holds `lock`."""
        buffer = self._open
        if buffer is None or buffer.prints or prints or len(buffer.senders) == reports.FAULT_SLOTS:
            if buffer:
                self.close_batch()
            printing = [arrival for closed, arrival in self._closed if closed.prints]
            if prints and len(printing) >= _MOST_PRINTING:
                printing[0].wait()
            self.collect()
            buffer = self._open = self._clear_buffer(prints)
        number = len(buffer.senders)
        buffer.senders.append(sender)
        return buffer, reports.tag(number, number)

    def launch(
        self, sender: Sender, entry: EntryPoint, pieces: Iterable[Piece], enqueue: Callable[[Piece, int, int], None]
    ) -> None:
        """Calls `enqueue` with each piece, the launch's tag and the report buffer's address."""
        if not entry.reports:
            for piece in pieces:
                enqueue(piece, 0, 0)
            return
        with self.lock:
            buffer, tag = self.admit(sender, entry.prints)
            for number, piece in enumerate(pieces):
                if number and entry.faults and not isinstance(pieces, list):  # a vast grid stops after a fault
                    buffer.send_header().wait()
                    if reports.has_faulted(buffer.header(), tag):
                        break
                enqueue(piece, tag, buffer.address)

    def close_batch(self) -> None:
        """Queues a copy of the open batch's header. Call it before each fence, so its reports arrive by then."""
        with self.lock:
            if buffer := self._open:
                self._closed.append((buffer, buffer.send_header()))
                self._open = None

    def collect(self) -> None:
        # A batch stays in line until it has been read, so a driver's error loses no report.
        while self._closed and self._closed[0][1].done():
            self._read(self._closed[0][0])
            buffer, _ = self._closed.popleft()
            buffer.senders = []
            self._spare[buffer.prints].append(buffer)

    def _read(self, buffer: ReportBuffer) -> None:
        header = buffer.header()
        buffer.is_clear = header == CLEAR
        if not buffer.is_clear:
            self.deliver(header, buffer.read, lambda record: buffer.senders[record.kernel])

    def _clear_buffer(self, prints: bool) -> ReportBuffer:
        spare = self._spare[prints]
        if not spare:
            spare.append(self._new_buffer(reports.PRINTING_BYTES if prints else reports.QUIET_BYTES))
            spare[-1].prints, spare[-1].senders = prints, []
        if not spare[-1].is_clear:
            spare[-1].clear()
        return spare.pop()
