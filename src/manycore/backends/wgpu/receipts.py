"""Proves that submitted work ran to its end, on a driver that may end it early and tell nobody.

macOS ends a command buffer that keeps the GPU from the display, and wgpu takes that one for complete. It makes a
command buffer of each compute pass, and of the copies between them, so one write at the end of a submission would
prove little. Instead a number is handed through them all: copies pass it on, each pass ends by adding one, and the
host checks what comes out.
"""

from __future__ import annotations

import threading
from collections import deque
from typing import Any, NamedTuple

from manycore.backends.wgpu.pipelines import ComputePipeline, storage, whole
from manycore.backends.wgpu.promises import is_settled, settle
from manycore.errors import DeviceError

_COUNT_PASS = """
@group(0) @binding(0) var<storage, read> before: u32;
@group(0) @binding(1) var<storage, read_write> count: u32;
@compute @workgroup_size(1) fn main() { count = before + 1u; }
"""
_ENDED_EARLY = (
    "the driver ended work on the GPU early, as macOS does when a kernel holds up the display for a few tenths of a "
    "second. No array on this device can be trusted now. Start a new process, and split long kernels into several "
    "launches"
)


class _Receipt(NamedTuple):
    expected: int
    buffer: Any
    mapping: Any


class Receipts:
    """Only `confirm` may be called without `lock`."""

    def __init__(self, device: Any, lock: threading.RLock) -> None:
        self._device, self._lock = device, lock
        self._before, self._count = (device.create_buffer(size=4, usage="STORAGE|COPY_SRC|COPY_DST") for _ in range(2))
        self._pipeline = ComputePipeline(device, _COUNT_PASS, {0: storage(False), 1: storage(True)})
        self._bindings = self._pipeline.bind({0: whole(self._before), 1: whole(self._count)})
        # No number comes twice, so a stale one can't pass for the right one.
        self._first = self._expected = self.last = 0
        self._pending: deque[_Receipt] = deque()
        self._has_failed = False

    def begin_submission(self) -> None:
        self._first = self._expected = self._expected + 1

    def begin_pass(self, commands: Any) -> None:
        commands.copy_buffer_to_buffer(self._count, 0, self._before, 0, 4)

    def end_pass(self, running: Any) -> None:
        """Metal runs the dispatches of a pass one after another."""
        running.set_pipeline(self._pipeline.native)
        running.set_bind_group(0, self._bindings)
        running.dispatch_workgroups(1)
        self._expected += 1

    def submit(self, commands: Any) -> None:
        buffer, queue = self._device.create_buffer(size=4, usage="MAP_READ|COPY_DST"), self._device.queue
        commands.copy_buffer_to_buffer(self._count, 0, buffer, 0, 4)
        finished = commands.finish()
        queue.write_buffer(self._count, 0, _word(self._first))  # it shares the fate of the other writes from the host
        queue.submit([finished])
        self._pending.append(_Receipt(self._expected, buffer, buffer.map_async("READ_NOSYNC")))
        self.last = self._expected
        self._check_arrivals()

    def confirm(self, last: int) -> None:
        """Waits for the submissions that `last` covered, and raises if any work has ended early."""
        with self._lock:
            awaited = [receipt.mapping for receipt in self._pending if receipt.expected <= last]
        for mapping in awaited:
            settle(mapping)
        with self._lock:
            self._check_arrivals()
        if self._has_failed:
            raise DeviceError(_ENDED_EARLY)

    def _check_arrivals(self) -> None:
        while self._pending and is_settled(self._pending[0].mapping):
            expected, buffer, mapping = self._pending[0]
            mapping.sync_wait()
            self._has_failed |= bytes(buffer.read_mapped()) != _word(expected)
            self._pending.popleft()


def _word(number: int) -> bytes:
    return (number % 2**32).to_bytes(4, "little")
