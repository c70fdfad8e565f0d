"""A stream as a queue."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Mapping, Sequence

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike.captures import Captures, LateFence, refuse
from manycore.backends.common.cudalike.context import CudalikeContext, KernelNode, address_of
from manycore.backends.common.cudalike.events import CudalikeFence, DriverStream, EventPool
from manycore.backends.common.cudalike.graphs import GraphedList
from manycore.backends.common.cudalike.modules import CompiledKernel, CudalikeNativeKernel
from manycore.backends.common.cudalike.staging import BufferPool, HostCopier
from manycore.backends.common.cudalike.transport import MappedChannel
from manycore.backends.common.functions import NativeArguments
from manycore.backends.common.reports import ReportingQueue, Sender
from manycore.compiler.targets.gpu.reports import ReportRecord


class CudalikeQueue(ReportingQueue):
    _channel: MappedChannel
    entry_handle: int
    _is_shared = False

    def __init__(
        self,
        context: CudalikeContext,
        events: EventPool,
        buffers: BufferPool,
        captures: Captures,
        kernels: Mapping[int, hal.Kernel],
        handle: int | None,
    ) -> None:
        """Borrows the stream `handle`, or makes one."""
        self._context = context
        self._events = events
        self._owns_stream = handle is None
        self.native = context.create_stream() if handle is None else handle
        self._stream = DriverStream(self.native, functools.partial(captures.hide, self.native))
        self._kernels = kernels
        self._copier = HostCopier(context, self._stream, events, buffers)
        super().__init__(MappedChannel(context, self._stream, events, buffers, self._sender_of))
        self._launcher, self.entry_handle = native.make_stream(
            context.launcher, self.native, context.raise_launch_error, self._channel.next_page
        )
        self._captures, self.probe = captures, self.entry_handle
        self._graphed: weakref.WeakKeyDictionary[hal.CommandList, GraphedList] = weakref.WeakKeyDictionary()
        if handle is not None:
            self.share()

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        self._transfer(address_of(target, offset), host_address, size, to_host=False)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        self._transfer(host_address, address_of(source, offset), size, to_host=True)
        if self.notify and self._captures.has_faults():
            self.notify()

    def _transfer(self, target: int, source: int, size: int, to_host: bool) -> None:
        if self._is_captured():
            raise refuse("a copy to or from the host")
        self._copier.copy(target, source, size, to_host)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        self._context.copy(self.native, address_of(target, target_offset), address_of(source, source_offset), size)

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
        self.launch_node(kernel.node(self._context, arguments, grid, group))
        self._tell_of_reports()

    def launch_node(self, node: KernelNode) -> None:
        native.launch_function(node.function, self._launcher, node.parameters, node.blocks, node.block, node.shared)

    def submit(self, commands: hal.CommandList, times: int, check: hal.Check) -> None:
        graphed = self._graphed.get(commands)
        if graphed is None:
            plainly = functools.partial(self._step, handle=None)
            graphed = GraphedList(self._context, self.native, self._launcher, commands.commands, plainly)
            self._graphed[commands] = graphed
        if not graphed.takes(times):
            return super().submit(commands, times, check)

        def look() -> None:
            self._tell_of_reports()
            check(False)

        graphed.run(times, look)
        self._tell_of_reports()

    def forget_graphs(self, kernel: hal.Kernel | None = None) -> None:
        """Destroys those that launch the kernel, or all."""
        for reference in self._graphed.keyrefs():
            graphed = self._graphed.get(commands) if (commands := reference()) else None
            if graphed and (kernel is None or graphed.uses(kernel)):
                graphed.forget()

    def share(self) -> bool:
        self._is_shared = self._stream.handle != self._context.default_stream  # which can't be captured
        return self._is_shared

    def capture(self) -> hal.Capture | None:
        return self._captures.of(self.native) if self._is_captured() else None

    def _is_captured(self) -> bool:
        return self._is_shared and native.is_captured(self._launcher)

    def record(self, timed: bool = False) -> hal.Fence:
        if not self._is_captured():
            return self._events.record(self._stream, timed)
        if timed:
            raise refuse("recording an event")
        return LateFence(self._is_captured, self.record)

    def wait(self, fence: hal.Fence) -> None:
        fence = fence.placed() if isinstance(fence, LateFence) else fence
        assert isinstance(fence, CudalikeFence)
        if self._is_captured():  # a graph can't wait for work outside it
            fence.wait()
        elif not fence.is_known_done:
            self._context.wait_in_stream(self.native, fence.event_to_await())

    def reports(self) -> list[hal.Report]:
        own = super().reports() if self.known or native.has_reports(self._launcher) else []
        return own + self._captures.take_faults()

    def gather(self) -> None:
        """Reads the faults that are known, while their kernels can still be named."""
        if native.has_reports(self._launcher):
            with self._channel.lock:
                self._channel.collect()

    def close(self) -> None:
        self.forget_graphs()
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
