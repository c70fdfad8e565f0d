"""Moves reports to the host, for all the queues of a device.

Bind groups are kept, so all batches write to one buffer. Each submission ends by copying it out and clearing it. A
launch that prints or has several pieces is *watched*: it has a second buffer to itself, and the host waits for it.
"""

from __future__ import annotations

from typing import Any

from manycore.backends.common.reports import BatchedChannel, ReportBuffer, Sender
from manycore.backends.wgpu.batch import USAGE, CommandBatch
from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.promises import is_settled, settle
from manycore.compiler.targets.gpu import reports

_WATCHED_TAG = reports.tag(0, 0)


class _MappedCopy(ReportBuffer):
    """A copy of the report buffer as one submission left it. It is also its own `PendingCopy`."""

    def __init__(self, batch: CommandBatch, size: int) -> None:
        self._batch = batch
        self.copy = batch.device.create_buffer(size=size, usage="MAP_READ|COPY_DST")
        self.mapping: Any = None

    def clear(self) -> None:
        """The next copy overwrites it."""

    def send_header(self) -> _MappedCopy:
        self.mapping = self.copy.map_async("READ_NOSYNC")
        self._confirm = self._batch.confirmation()
        return self

    def done(self) -> bool:
        return is_settled(self.mapping)

    def wait(self) -> None:
        settle(self.mapping)

    def header(self) -> bytes:
        with attempt("read a kernel's reports"):
            self.mapping.sync_wait()
            self._confirm()  # or the copy may hold an earlier batch's reports
        return self.read(0, reports.HEADER_BYTES)

    def read(self, offset: int, size: int) -> bytes:
        with attempt("read a kernel's reports"):
            return bytes(self.copy.read_mapped(offset, size))


class WgpuChannel(BatchedChannel):
    def __init__(self, batch: CommandBatch) -> None:
        super().__init__(lambda size: _MappedCopy(batch, size))
        self._batch, self.lock = batch, batch.lock
        self._submitted: ReportBuffer | None = None
        self._buffers: dict[bool, Any] = {}
        batch.before_submit, batch.after_submit = self._copy_out, self._send

    def buffer(self, watched: bool) -> Any:
        if watched not in self._buffers:
            size = reports.PRINTING_BYTES if watched else reports.QUIET_BYTES
            self._buffers[watched] = self._batch.device.create_buffer(size=size, usage=USAGE)
        return self._buffers[watched]

    def close_batch(self) -> None:
        self._batch.commands()
        self._batch.submit()

    def latest(self) -> Any:
        """Finds the promise after which all reports of the work that has been submitted can be collected."""
        return next((last.mapping for last, _ in reversed(self._closed) if isinstance(last, _MappedCopy)), None)

    def start_watched(self) -> int:
        """Clears the buffer for a watched launch, and gives its tag."""
        self._batch.commands().clear_buffer(self.buffer(True), 0, reports.HEADER_BYTES)
        return _WATCHED_TAG

    def watched_has_faulted(self) -> bool:
        return reports.has_faulted(self._read_watched(0, reports.HEADER_BYTES), _WATCHED_TAG)

    def finish_watched(self, sender: Sender) -> None:
        """Waits for the watched launch, which has been submitted, and delivers its reports after all earlier ones."""
        header = self._read_watched(0, reports.HEADER_BYTES)
        for _, arrival in self._closed:
            arrival.wait()
        self.collect()
        self.deliver(header, self._read_watched, lambda record: sender)

    def _read_watched(self, offset: int, size: int) -> bytes:
        return bytes(self._batch.read(self.buffer(True), offset, size))

    def _copy_out(self) -> None:
        # If the submission fails, its launches must not take the next batch's slots.
        self._submitted, self._open = self._open, None
        if isinstance(buffer := self._submitted, _MappedCopy):
            if buffer.mapping is not None:
                buffer.copy.unmap()
            commands, size = self._batch.commands(), reports.HEADER_BYTES + 8 * reports.SLOT_WORDS * len(buffer.senders)
            commands.copy_buffer_to_buffer(self.buffer(False), 0, buffer.copy, 0, size)
            commands.clear_buffer(self.buffer(False), 0, reports.HEADER_BYTES)

    def _send(self) -> None:
        if buffer := self._submitted:
            self._closed.append((buffer, buffer.send_header()))
        self.collect()
