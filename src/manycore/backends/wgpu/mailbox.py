"""Brings faults and prints back from the device, and hands each to the queue that launched its kernel."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import wgpu

from manycore import hal
from manycore.backends.common.mailbox import report_of
from manycore.backends.wgpu.batch import USAGE, Batch, is_settled
from manycore.backends.wgpu.failures import attempt
from manycore.compiler.targets.gpu import reports

Sender = tuple[hal.Kernel, int, Callable[[hal.Report], None]]  # with the thread that launches


@dataclass
class _Delivery:
    """The launches of one batch that can fault, and a copy of the report buffer as they left it."""

    senders: list[Sender] = field(default_factory=list)
    copy: Any = None
    mapping: Any = None


class Mailbox:
    """Callers hold the batch's lock. A batch has no more launches than the report buffer has slots for faults."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._launches = itertools.count()
        self._open, self._closed = _Delivery(), _Delivery()
        self._sent: collections.deque[_Delivery] = collections.deque()
        self._spare: list[Any] = []
        self._buffers: dict[bool, Any] = {}
        batch.before_submit, batch.after_submit = self._copy_out, self._send

    def buffer(self, prints: bool) -> Any:
        if prints not in self._buffers:
            size = reports.PRINTING_BYTES if prints else reports.QUIET_BYTES
            self._buffers[prints] = self._batch.device.create_buffer(size=size, usage=USAGE)
        return self._buffers[prints]

    def admit(self, sender: Sender) -> int:
        """The tag of one launch that can fault and doesn't print, which must come next."""
        self._open.senders.append(sender)
        return reports.tag(len(self._open.senders) - 1, next(self._launches))

    def watched_tag(self) -> int:
        """The tag of a launch whose reports are fetched by `fetch`."""
        return reports.tag(0, next(self._launches))

    def has_faulted(self) -> bool:
        """Waits for the watched launch so far."""
        self._batch.submit()
        return any(self._read(4, 4))

    def fetch(self, sender: Sender) -> None:
        """Waits for a watched launch, which has the buffer for prints to itself."""
        self._batch.submit()
        header = self._read(0, reports.HEADER_BYTES)
        self.collect(wait=True)
        self._batch.commands().clear_buffer(self.buffer(True), 0, reports.HEADER_BYTES)
        _deliver(reports.decode(header, self._read), [sender])

    def _read(self, offset: int, size: int) -> bytes:
        return bytes(self._batch.device.queue.read_buffer(self.buffer(True), offset, size))

    def _copy_out(self) -> None:
        # If the submission fails, its launches must not take the next batch's slots.
        delivery = self._closed = self._open
        self._open = _Delivery()
        if delivery.senders:
            usage = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
            device, commands = self._batch.device, self._batch.commands()
            delivery.copy = (
                self._spare.pop() if self._spare else device.create_buffer(size=reports.QUIET_BYTES, usage=usage)
            )
            size = reports.HEADER_BYTES + 8 * reports.SLOT_WORDS * len(delivery.senders)
            commands.copy_buffer_to_buffer(self.buffer(False), 0, delivery.copy, 0, size)
            commands.clear_buffer(self.buffer(False), 0, reports.HEADER_BYTES)

    def _send(self) -> None:
        delivery, self._closed = self._closed, _Delivery()
        if delivery.senders:
            delivery.mapping = delivery.copy.map_async("READ_NOSYNC")
            self._sent.append(delivery)
        self.collect()

    def latest(self) -> Any:
        """The promise after which all reports of the work that has been submitted can be collected."""
        return self._sent[-1].mapping if self._sent else None

    def collect(self, wait: bool = False) -> None:
        while self._sent and (wait or is_settled(self._sent[0].mapping)):
            with attempt("read a kernel's reports"):
                self._sent[0].mapping.sync_wait()
                delivery = self._sent.popleft()
                copy = delivery.copy

                def read(offset: int, size: int, copy: Any = copy) -> bytes:
                    return bytes(copy.read_mapped(offset, size))

                records = reports.decode(read(0, reports.HEADER_BYTES), read)
                copy.unmap()
            self._spare.append(copy)
            _deliver(records, delivery.senders)


def _deliver(records: list[reports.Record], senders: list[Sender]) -> None:
    for record in records:
        kernel, thread, receive = senders[record.kernel]
        receive(report_of(record, kernel, thread))
