"""A stream as a queue."""

from __future__ import annotations

import functools
import threading
from collections.abc import Mapping, Sequence

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike.context import CudalikeContext
from manycore.backends.common.cudalike.events import CudalikeFence, DriverStream, EventPool
from manycore.backends.common.cudalike.modules import CompiledKernel, CudalikeNativeKernel
from manycore.backends.common.cudalike.staging import BufferPool, HostCopier
from manycore.backends.common.cudalike.transport import MappedChannel
from manycore.backends.common.functions import NativeArguments
from manycore.backends.common.reports import ReportingQueue, Sender
from manycore.compiler.targets.gpu.reports import ReportRecord
from manycore.errors import LaunchError


class CudalikeQueue(ReportingQueue):
    _channel: MappedChannel

    def __init__(
        self,
        context: CudalikeContext,
        events: EventPool,
        buffers: BufferPool,
        kernels: Mapping[int, hal.Kernel],
        handle: int | None,
    ) -> None:
        """Borrows the stream `handle`, or makes one."""
        self._context = context
        self._events = events
        self._owns_stream = handle is None
        self._stream = DriverStream(context.create_stream() if handle is None else handle)
        self.native = self._stream.handle
        self._kernels = kernels
        self._copier = HostCopier(context, self._stream, events, buffers)
        super().__init__(MappedChannel(context, self._stream, events, buffers, self._sender_of))
        self._launcher, self.entry_handle = native.make_stream(
            context.launcher, self.native, context.raise_launch_error, self._channel.next_page
        )

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        self._copier.copy(_address(target, offset), host_address, size, to_host=False)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        self._copier.copy(host_address, _address(source, offset), size, to_host=True)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        self._context.copy(self.native, _address(target, target_offset), _address(source, source_offset), size)

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        assert isinstance(kernel, CompiledKernel)
        launch = functools.partial(native.launch, kernel.launcher, self._launcher, words, group)
        if kernel.prints:
            self._channel.launch_printing((self, kernel, threading.get_ident()), launch)
        else:
            launch(0)
        self._tell_of_reports()

    def launch_native(
        self, kernel: hal.Kernel, arguments: NativeArguments, grid: hal.Triple, group: hal.Triple
    ) -> None:
        assert isinstance(kernel, CudalikeNativeKernel)
        values = [part if isinstance(part, bytes) else _address(*part).to_bytes(8, "little") for part in arguments]
        kernel.check_group(group)
        if max(grid) > (most := self._context.widest_grid):
            raise LaunchError(
                f"an axis of the grid has {max(grid):,} work-items, and {self._context.name} allows {most:,}"
            )
        blocks = grid[0] // group[0], grid[1] // group[1], grid[2] // group[2]
        native.launch_function(kernel.function, self._launcher, kernel.pack(values), blocks, group)
        self._tell_of_reports()

    def record(self, timed: bool = False) -> hal.Fence:
        return self._events.record(self._stream, timed)

    def wait(self, fence: hal.Fence) -> None:
        assert isinstance(fence, CudalikeFence)
        if not fence.is_known_done:
            self._context.wait_in_stream(self.native, fence.event)

    def reports(self) -> list[hal.Report]:
        return super().reports() if self.known or native.has_reports(self._launcher) else []

    def gather(self) -> None:
        """Reads the faults that are known, while their kernels can still be named."""
        if native.has_reports(self._launcher):
            with self._channel.lock:
                self._channel.collect()

    def close(self) -> None:
        native.forget_pages(self._launcher)
        self._channel.close()
        if self._owns_stream:
            self._stream.closed = True
            self._context.destroy_stream(self.native)
        self._owns_stream = False

    def _sender_of(self, record: ReportRecord) -> Sender:
        return self, self._kernels[record.kernel], native.thread_of(self._launcher, record.serial)

    def _tell_of_reports(self) -> None:
        if self.notify and native.has_reports(self._launcher):
            self.notify()


def _address(place: hal.Memory, offset: int) -> int:
    return (place.pointer or 0) + offset
