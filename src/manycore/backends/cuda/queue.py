"""A CUDA stream as a queue."""

from __future__ import annotations

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from cuda.bindings import driver as cu

from manycore import hal
from manycore._native import cuda as native
from manycore.backends.cuda import memory
from manycore.backends.cuda.calls import Context
from manycore.backends.cuda.events import Events, Fence
from manycore.backends.cuda.faults import FaultLog
from manycore.backends.cuda.modules import CompiledKernel, NativeKernel
from manycore.compiler.targets.cfamily import reports
from manycore.errors import DeviceError

# The default stream of PyTorch and CuPy, under the number that DLPack gives it.
LEGACY_STREAM = 1
# The legacy stream is ordered with each thread's own default stream (2) too, and means the same on every thread.
_DEFAULT_STREAMS = (0, LEGACY_STREAM, 2)
_LOWEST_ADDRESS = 1 << 16


def borrow(context: Context, stream: Any) -> int:
    """The handle of another library's stream, which must be one of this context."""
    handle = stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream
    if isinstance(handle, cu.CUstream):
        handle = int(handle)
    if type(handle) is int and handle in _DEFAULT_STREAMS:
        return LEGACY_STREAM
    # The driver follows a handle without checking it, so what can't be an address never gets there.
    if type(handle) is not int or not _LOWEST_ADDRESS <= handle < 2**63 or handle % 8:
        raise DeviceError(f"{stream!r} is no CUDA stream: pass its address, or an object with `__cuda_stream__`")
    if int(context.call(cu.cuStreamGetCtx, handle)) != int(context.handle):
        raise DeviceError(f"the stream {handle:#x} is not of the primary context of cuda:{context.ordinal}")
    return handle


class Queue(hal.Queue):
    def __init__(self, context: Context, events: Events, kernels: Mapping[int, hal.Kernel], handle: int | None) -> None:
        """Borrows the stream `handle`, or makes one."""
        self._context = context
        self._events = events
        self._owns_stream = handle is None
        if handle is None:
            handle = int(context.call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.native = handle
        self._stream = cu.CUstream(handle)
        self._faults = FaultLog(context, self._stream, events, kernels)
        self._launcher, self.entry_handle = native.make_stream(int(context.handle), handle, self._faults.next_page)
        self._printing = threading.Lock()
        self._print_buffer: hal.Memory | None = None

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        memory.transfer(self._context, self._stream, _address(target, offset), host_address, size)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        memory.transfer(self._context, self._stream, host_address, _address(source, offset), size)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        addresses = _address(target, target_offset), _address(source, source_offset)
        self._context.call(cu.cuMemcpyAsync, *addresses, size, self._stream)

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
        blocks = grid[0] // group[0], grid[1] // group[1], grid[2] // group[2]
        native.launch_function(kernel.function, self._launcher, kernel.pack(values), blocks, group)
        self._tell_of_reports()

    def record(self, timed: bool = False) -> hal.Fence:
        return self._events.record(self._stream, timed)

    def wait(self, fence: hal.Fence) -> None:
        assert isinstance(fence, Fence)
        self._context.call(cu.cuStreamWaitEvent, self._stream, fence.event, 0)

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
            memory.release(self._context, self._print_buffer)
        if self._owns_stream:
            self._context.free(cu.cuStreamDestroy, self._stream)
        self._print_buffer, self._owns_stream = None, False

    def _has_reports(self) -> bool:
        return native.has_reports(self._launcher) or self._faults.holds_reports

    def _tell_of_reports(self) -> None:
        if self.notify and self._has_reports():
            self.notify()

    def _launch_printing(self, kernel: CompiledKernel, words: bytes, group: hal.Triple | None) -> None:
        """Waits for the launch, so that each one has the whole buffer to print to."""
        with self._printing:
            if self._print_buffer is None:
                self._print_buffer = memory.allocate(self._context, reports.PRINTING_BYTES, "device")
            buffer = self._print_buffer.handle
            self._context.call(cu.cuMemsetD8Async, buffer, 0, reports.HEADER_BYTES, self._stream)
            native.launch(kernel.launcher, self._launcher, words, group, buffer)
            fetch = functools.partial(memory.fetch, self._context, self._stream)
            header = fetch(buffer, reports.HEADER_BYTES)
            self._faults.gather()
            self._faults.keep(reports.decode(header, lambda offset, size: fetch(buffer + offset, size)))


def _address(place: hal.Memory, offset: int) -> int:
    return (place.pointer or 0) + offset
