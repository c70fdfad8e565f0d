"""Gathers a device's commands, since a submission costs as much as twenty dispatches within one.

wgpu has one queue for a device, so the work of all streams runs in the order in which it came here.
"""

from __future__ import annotations

import functools
import math
import sys
import threading
from collections.abc import Callable
from typing import Any

import wgpu

from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.promises import poll_without_blocking
from manycore.backends.wgpu.receipts import Receipts
from manycore.compiler.targets.wgsl.plan import CHAIN_HEAD, LONGEST_CHAIN
from manycore.errors import DeviceError, Error

USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
LARGEST_BLOCK = 65536  # the least that WebGPU allows a uniform binding
_MOST_LAUNCHES = 256
# Of a dispatch, and of the dispatches before it in a submission, where a watchdog ends long ones.
_WATCHDOG_GROUPS = 2**16
_MOST_HELD_ITEMS = 2**24
_BLOCK_BYTES = 4 * LARGEST_BLOCK


class CommandBatch:
    """The commands that have not been submitted yet. Callers hold `lock`."""

    def __init__(self, device: Any, has_watchdog: bool) -> None:
        """`has_watchdog` says that the driver may end long work early, and tell nobody."""
        self.device = device
        self.lock = threading.RLock()
        # The argument blocks of the open batch. Writes are ordered with submissions, so each batch may start anew.
        self.blocks = device.create_buffer(size=_BLOCK_BYTES, usage="UNIFORM|COPY_DST")
        self.before_submit: Callable[[], None] = lambda: None
        self.after_submit: Callable[[], None] = lambda: None
        self._alignment = max(16, device.limits["min-uniform-buffer-offset-alignment"])
        self._staged = bytearray(_BLOCK_BYTES)
        self.most_groups = _WATCHDOG_GROUPS if has_watchdog else sys.maxsize
        self._receipts = Receipts(device, self.lock) if has_watchdog else None
        if has_watchdog:
            poll_without_blocking(device)
        self.held_items = 0  # of the work that `start` has not submitted
        self._reset()

    def _reset(self) -> None:
        self._encoder = self._pass = self._pipeline = None
        self.latest: Any = None  # the bindings of the last command, if that is a dispatch
        self._used = self._launches = self._groups = 0
        self._chain_start = self._chain_length = 0

    def commands(self) -> Any:
        """The encoder, for a command that is no dispatch."""
        if self._pass is not None:
            if self._receipts:
                self._receipts.end_pass(self._pass)
            self._pass.end()
            self._pass = self._pipeline = self.latest = None
        if self._encoder is None:
            self._encoder = self.device.create_command_encoder()
            if self._receipts:
                self._receipts.begin_submission()
        return self._encoder

    def dispatch(self, pipeline: Any, bindings: Any, block: bytes | None, counts: tuple[int, int, int]) -> None:
        """Adds a dispatch of `counts` groups, x first. A `block` is bound at the bind group's one moving offset."""
        self._encode(pipeline, bindings, block, counts)
        self.latest = bindings
        self._groups += math.prod(counts)
        self._count_launch()

    def chain(self, pipeline: Any, bindings: Any, block: bytes) -> None:
        """Adds a launch to the last dispatch if it can, or else starts a chain. The pipeline is a chained one."""
        if bindings is not self.latest or self._chain_length == LONGEST_CHAIN:
            self._encode(pipeline, bindings, CHAIN_HEAD.pack(0), (1, 1, 1))
            self._chain_start, self._chain_length = self._used - CHAIN_HEAD.size, 0
            self.latest = bindings
        self._stage(self._chain_start + CHAIN_HEAD.size + self._chain_length * len(block), block)
        self._chain_length += 1
        CHAIN_HEAD.pack_into(self._staged, self._chain_start, self._chain_length)
        self._count_launch()

    def _encode(self, pipeline: Any, bindings: Any, block: bytes | None, counts: tuple[int, int, int]) -> None:
        self.latest = None
        if self._pass is None:
            if self._receipts:
                self._receipts.begin_pass(self.commands())
            self._pass = self.commands().begin_compute_pass()
        running: Any = self._pass
        if pipeline is not self._pipeline:
            running.set_pipeline(pipeline)
            self._pipeline = pipeline
        if block is None:
            running.set_bind_group(0, bindings)
        else:
            start = self._used + -self._used % self._alignment
            self._stage(start, block)
            running.set_bind_group(0, bindings, (start,))
        running.dispatch_workgroups(*counts)

    def _stage(self, start: int, block: bytes) -> None:
        self._used = start + len(block)
        self._staged[start : self._used] = block

    def _count_launch(self) -> None:
        self._launches += 1
        is_long = self._launches >= _MOST_LAUNCHES or self._groups >= self.most_groups
        if is_long or self._used > _BLOCK_BYTES - LARGEST_BLOCK:
            self.submit()

    def start(self, items: int, holds: bool) -> None:
        """Submits work that is worth starting. A replay `holds` it until there is much, and submits the rest itself."""
        self.held_items += items
        if not holds or self.held_items >= _MOST_HELD_ITEMS:
            self.submit()

    def submit(self, invalid: type[Error] = DeviceError) -> None:
        self.held_items = 0
        if self._encoder is None:
            return
        with attempt("submit its work", invalid):
            try:
                self.before_submit()
                commands = self.commands()
                if self._used:
                    self.device.queue.write_buffer(self.blocks, 0, self._staged, 0, self._used)
                if self._receipts:
                    self._receipts.submit(commands)
                else:
                    self.device.queue.submit([commands.finish()])
            finally:
                self._reset()
            self.after_submit()

    def read(self, source: Any, offset: int, size: int) -> memoryview:
        """Copies whole words to the host, after all earlier work. The caller need not hold `lock`."""
        landing = self.device.create_buffer(size=size, usage="MAP_READ|COPY_DST")
        with self.lock:
            self.commands().copy_buffer_to_buffer(source, offset, landing, 0, size)
            self.submit()
            confirm = self.confirmation()
        landing.map_async("READ_NOSYNC").sync_wait()
        confirm()
        data: memoryview = landing.read_mapped()
        landing.destroy()
        return data

    def confirmation(self) -> Callable[[], None]:
        """Gives what must be called before anything that has been submitted so far is taken for done."""
        return functools.partial(self._receipts.confirm, self._receipts.last) if self._receipts else lambda: None
