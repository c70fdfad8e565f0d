"""Collects a queue's faults and prints without waiting for its work.

Launches that can report are gathered into batches, each with a report buffer of its own. Closing a batch queues a read
of the buffer's header. Once that is done the buffer is idle, and the rest of it can be read beside later work.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyopencl as cl

from manycore import hal
from manycore._native.opencl import Shortcut
from manycore.compiler.targets.cfamily import Entry, reports

# Buffers for prints are large, so a launch waits rather than have more than this many in use.
_MOST_PRINTING = 4
_CLEAR = bytes(reports.HEADER_BYTES)


@dataclass
class Batch:
    buffer: cl.Buffer
    prints: bool
    kernels: list[hal.Kernel] = field(default_factory=list)  # of its launches, in order
    header: bytearray = field(default_factory=lambda: bytearray(_CLEAR))
    arrival: cl.Event | None = None  # of `header`


class Mailbox:
    """Hold `lock` from `admit` until the launch is queued."""

    def __init__(self, queue: cl.CommandQueue, errands: cl.CommandQueue) -> None:
        self.lock = threading.RLock()
        self.known: list[hal.Report] = []
        self._queue = queue
        self._errands = errands
        self._open: Batch | None = None
        self._closed: deque[Batch] = deque()
        self._spare: dict[bool, list[cl.Buffer]] = {False: [], True: []}

    def admit(self, kernel: hal.Kernel, entry: Entry) -> tuple[cl.Buffer, int]:
        """The report buffer and the tag for the next launch."""
        batch = self._open
        if batch is None or batch.prints or entry.prints or len(batch.kernels) == reports.FAULT_SLOTS:
            self.close_batch()
            printing = [batch for batch in self._closed if batch.prints]
            if entry.prints and len(printing) >= _MOST_PRINTING and printing[0].arrival:
                printing[0].arrival.wait()
            self.collect()
            batch = self._open = Batch(self._buffer(entry.prints), entry.prints)
        number = len(batch.kernels)
        batch.kernels.append(kernel)
        return batch.buffer, reports.tag(number, number)

    def repeat(
        self,
        shortcut: Shortcut,
        kernel: hal.Kernel,
        queue: int,
        words: bytes,
        memories: Sequence[hal.Memory | None],
        hint: hal.Triple | None,
    ) -> bool:
        """Takes the shortcut of an entry that can fault, if it applies and the open batch has room."""
        with self.lock:
            batch = self._open
            if batch is None or (number := len(batch.kernels)) == reports.FAULT_SLOTS:
                return False
            batch.kernels.append(kernel)
            if shortcut.repeat(queue, words, memories, hint, batch.buffer.int_ptr, reports.tag(number, number)):
                return True
            batch.kernels.pop()
            return False

    def close_batch(self) -> None:
        with self.lock:
            if batch := self._open:
                batch.arrival = cl.enqueue_copy(self._queue, batch.header, batch.buffer, is_blocking=False)
                self._closed.append(batch)
                self._open = None
                self._queue.flush()

    def collect(self) -> None:
        """Adds the reports of the batches that are done to `known`."""
        with self.lock:
            while self._closed and self._closed[0].arrival and is_done(self._closed[0].arrival):
                batch = self._closed.popleft()
                if batch.header != _CLEAR:
                    self._read(batch)
                self._spare[batch.prints].append(batch.buffer)

    def _read(self, batch: Batch) -> None:
        def read(offset: int, size: int) -> bytes:
            data = bytearray(size)
            cl.enqueue_copy(self._errands, data, batch.buffer, src_offset=offset)
            return bytes(data)

        for record in reports.decode(bytes(batch.header), read):
            kernel = batch.kernels[record.kernel]
            self.known.append(hal.Report(kernel, record.site, record.item, record.values, record.is_fault))
        cl.enqueue_copy(self._errands, batch.buffer, _CLEAR)

    def _buffer(self, prints: bool) -> cl.Buffer:
        if self._spare[prints]:
            return self._spare[prints].pop()
        size = reports.PRINTING_BYTES if prints else reports.QUIET_BYTES
        buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)
        cl.enqueue_copy(self._errands, buffer, _CLEAR)
        return buffer


def is_done(event: cl.Event) -> bool:
    """Raises if the command failed."""
    if event.command_execution_status > cl.command_execution_status.COMPLETE:
        return False
    event.wait()
    return True
