"""A stream as a queue."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping, Sequence

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike.context import Context
from manycore.backends.common.cudalike.events import Events, Fence, Stream
from manycore.backends.common.cudalike.faults import FaultLog
from manycore.backends.common.cudalike.modules import CompiledKernel, NativeKernel
from manycore.compiler.targets.gpu import reports
from manycore.errors import LaunchError


class Queue(hal.Queue):
    def __init__(self, context: Context, events: Events, kernels: Mapping[int, hal.Kernel], handle: int | None) -> None:
        """Borrows the stream `handle`, or makes one."""
        self._context = context
        self._events = events
        self._owns_stream = handle is None
        self._stream = Stream(context.create_stream() if handle is None else handle)
        self.native = self._stream.handle
        self._faults = FaultLog(context, self._stream, events, kernels, self._thread_of)
        self._launcher, self.entry_handle = native.make_stream(
            context.launcher, self.native, context.raise_launch_error, self._faults.next_page
        )
        self._printing = threading.Lock()
        self._print_buffer = 0

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        self._transfer(_address(target, offset), host_address, size)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        self._transfer(host_address, _address(source, offset), size)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        self._context.copy(self.native, _address(target, target_offset), _address(source, source_offset), size)

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        assert isinstance(kernel, CompiledKernel)
        if kernel.prints:
            self._launch_printing(kernel, words, group)
        else:
            native.launch(kernel.launcher, self._launcher, words, group, 0)
        self._tell_of_reports()

    def launch_native(
        self,
        kernel: hal.Kernel,
        arguments: Sequence[bytes | tuple[hal.Memory, int]],
        grid: hal.Triple,
        group: hal.Triple,
    ) -> None:
        assert isinstance(kernel, NativeKernel)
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
        assert isinstance(fence, Fence)
        if not fence.is_known_done:
            self._context.wait_in_stream(self.native, fence.event)

    def reports(self) -> list[hal.Report]:
        return self._faults.take() if self._has_reports() else []

    def gather(self) -> None:
        """Reads the faults that are known, while their kernels can still be named."""
        if native.has_reports(self._launcher):
            self._faults.gather()

    def close(self) -> None:
        native.forget_pages(self._launcher)
        self._faults.close()
        if self._print_buffer:
            self._context.release(self._print_buffer, "device")
        if self._owns_stream:
            self._stream.closed = True
            self._context.destroy_stream(self.native)
        self._print_buffer, self._owns_stream = 0, False

    def _thread_of(self, serial: int) -> int:
        return native.thread_of(self._launcher, serial)

    def _has_reports(self) -> bool:
        return native.has_reports(self._launcher) or self._faults.holds_reports

    def _tell_of_reports(self) -> None:
        if self.notify and self._has_reports():
            self.notify()

    def _launch_printing(self, kernel: CompiledKernel, words: bytes, group: hal.Triple | None) -> None:
        """Waits for the launch, so that each one has the whole buffer to print to."""
        with self._printing:
            if not self._print_buffer:
                self._print_buffer = self._context.allocate(reports.PRINTING_BYTES, "device")
            self._context.clear(self.native, self._print_buffer, reports.HEADER_BYTES)
            native.launch(kernel.launcher, self._launcher, words, group, self._print_buffer)
            header = self._fetch_printed(0, reports.HEADER_BYTES)
            self._faults.gather()
            self._faults.keep(reports.decode(header, self._fetch_printed), threading.get_ident())

    def _fetch_printed(self, offset: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._transfer(ctypes.addressof(buffer), self._print_buffer + offset, size)
        return buffer.raw

    def _transfer(self, target: int, source: int, size: int) -> None:
        """Copies in the stream's order, and waits: the host's side may be pinned, and then the driver would not."""
        self._context.copy(self.native, target, source, size)
        self._context.synchronize_stream(self.native)


def _address(place: hal.Memory, offset: int) -> int:
    return (place.pointer or 0) + offset
