"""Reads the device's time at points in its queue."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from wgpu.backends.wgpu_native import lib

from manycore.backends.wgpu.batch import CommandBatch
from manycore.backends.wgpu.pipelines import ComputePipeline
from manycore.errors import DeviceError

_SET_SIZE = 4096  # the most that WebGPU allows


class Stamp:
    """Holds one query, which is free again once the stamp is gone."""

    def __init__(self, queries: Any, index: int) -> None:
        self.queries, self.index = queries, index


class Clock:
    def __init__(self, batch: CommandBatch) -> None:
        self._batch, self._device = batch, batch.device
        self._free: list[tuple[Any, int]] = []

    @functools.cached_property
    def _idle(self) -> tuple[Any, Any]:
        pipeline = ComputePipeline(self._device, "@compute @workgroup_size(1) fn main() {}", {})
        return pipeline.native, pipeline.bind({})

    def stamp(self) -> Stamp | None:
        """Marks this point of the batch, if the device has a clock. The caller holds the batch's lock."""
        if "timestamp-query" not in self._device.features:
            return None
        if not self._free:
            queries = self._device.create_query_set(type="timestamp", count=_SET_SIZE)
            self._free += [(queries, index) for index in range(_SET_SIZE)]
        (pipeline, bindings), place = self._idle, self._free.pop()
        stamp = Stamp(*place)
        weakref.finalize(stamp, self._free.append, place)
        writes = {"query_set": stamp.queries, "end_of_pass_write_index": stamp.index}
        running = self._batch.commands().begin_compute_pass(timestamp_writes=writes)
        # Metal skips an empty pass, and its timestamps with it.
        running.set_pipeline(pipeline)
        running.set_bind_group(0, bindings)
        running.dispatch_workgroups(1)
        running.end()
        return stamp

    def ticks(self, stamp: Stamp | None) -> int:
        """Reads a stamp's time. The work before it must be complete, since Metal doesn't make the reader wait."""
        ticks = 0
        if stamp is not None:
            buffer = self._device.create_buffer(size=8, usage="QUERY_RESOLVE|COPY_SRC")
            with self._batch.lock:
                self._batch.commands().resolve_query_set(stamp.queries, stamp.index, 1, buffer, 0)
            ticks = int.from_bytes(self._batch.read(buffer, 0, 8), "little")
        if ticks in (0, 2**64 - 1):  # what a query holds if the driver took no time
            raise DeviceError("the device has no clock that wgpu can read")
        return ticks

    @property
    def period(self) -> float:
        """The length of a tick, in seconds."""
        return float(lib.wgpuQueueGetTimestampPeriod(self._device.queue._internal)) * 1e-9
