"""OpenCL's fences, and the transport of its reports."""

from __future__ import annotations

from collections.abc import Sequence

import pyopencl as cl

from manycore import hal
from manycore._native.opencl import Shortcut
from manycore.backends.common.reports import CLEAR, BatchedChannel, ReportBuffer, Sender
from manycore.backends.opencl.failures import attempt
from manycore.compiler.targets.gpu import reports


class ClFence(hal.Fence):
    def __init__(self, event: cl.Event) -> None:
        self.event = event

    def done(self) -> bool:
        with attempt("finish its work"):
            if self.event.command_execution_status > cl.command_execution_status.COMPLETE:
                return False
            self.event.wait()  # raises if the command failed
            return True

    def wait(self) -> None:
        with attempt("finish its work"):
            self.event.wait()

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, ClFence)
        with attempt("time its work (a borrowed queue needs PROFILING_ENABLE)"):
            return (self.event.profile.end - earlier.event.profile.end) * 1e-9


class ClReportBuffer(ReportBuffer):
    def __init__(self, queue: cl.CommandQueue, transfers: cl.CommandQueue, size: int) -> None:
        self._queue, self._transfers = queue, transfers
        self._buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
        self._header = bytearray(CLEAR)
        self.address = self._buffer.int_ptr

    def clear(self) -> None:
        # A write that blocks may return before its bytes are there, so another queue needs its event too.
        cl.enqueue_copy(self._transfers, self._buffer, CLEAR).wait()

    def send_header(self) -> hal.Fence:
        arrival = cl.enqueue_copy(self._queue, self._header, self._buffer, is_blocking=False)
        self._queue.flush()
        return ClFence(arrival)

    def header(self) -> bytes:
        return bytes(self._header)

    def read(self, offset: int, size: int) -> bytes:
        data = bytearray(size)
        cl.enqueue_copy(self._transfers, data, self._buffer, src_offset=offset)
        return bytes(data)


class ClChannel(BatchedChannel):
    def __init__(self, queue: cl.CommandQueue, transfers: cl.CommandQueue) -> None:
        super().__init__(lambda size: ClReportBuffer(queue, transfers, size))

    def repeat(
        self,
        shortcut: Shortcut,
        sender: Sender,
        queue: int,
        words: bytes,
        memories: Sequence[hal.Memory | None],
        hint: hal.Triple | None,
    ) -> bool:
        """Takes the shortcut of an entry that can fault, if it applies and the open batch has room."""
        with self.lock:
            batch = self._open
            if batch is None or batch.prints or (number := len(batch.senders)) == reports.FAULT_SLOTS:
                return False
            batch.senders.append(sender)
            if shortcut.repeat(queue, words, memories, hint, batch.address, reports.tag(number, number)):
                return True
            batch.senders.pop()
            return False
