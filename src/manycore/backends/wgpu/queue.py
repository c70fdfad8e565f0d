"""A stream's share of the device's one queue, and its fences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any

from manycore import hal
from manycore.backends.common.chains import Chain, ChainingQueue, Link
from manycore.backends.common.functions import NativeArguments
from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.native import WgpuNativeKernel
from manycore.backends.wgpu.promises import is_settled, settle

if TYPE_CHECKING:
    from manycore.backends.wgpu.clock import Clock, Stamp
    from manycore.backends.wgpu.device import WgpuDevice


class WgpuFence(hal.Fence):
    def __init__(self, clock: Clock, promises: list[Any], confirm: Callable[[], None], stamp: Stamp | None) -> None:
        self._clock, self._promises, self._confirm, self._stamp = clock, promises, confirm, stamp

    def done(self) -> bool:
        if not all(map(is_settled, self._promises)):
            return False
        self.wait()
        return True

    def wait(self) -> None:
        with attempt("finish its work"):
            for promise in self._promises:
                settle(promise)
            self._promises[-1].sync_wait()  # it raises if the work failed
            self._confirm()

    @functools.cached_property
    def ticks(self) -> int:
        self.wait()
        with attempt("read its clock"):
            return self._clock.ticks(self._stamp)

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, WgpuFence)
        return (self.ticks - earlier.ticks) * self._clock.period


class WgpuQueue(ChainingQueue):
    def __init__(self, device: WgpuDevice) -> None:
        self._device = device
        self._launch = device.launcher.launch
        self.most_chained_items, self.most_chained_memories = device.chains.most_items, device.chains.most_memories
        super().__init__(device.channel)

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        with attempt("copy to the device"):
            self._device.transfers.write(target.handle, offset, host_address, size)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        with attempt("copy from the device"):
            with self._device.batch.lock:
                self._device.batch.submit()
                earlier_reports = self._device.channel.latest()
            self._device.transfers.read(host_address, source.handle, offset, size)
            if earlier_reports is not None:
                settle(earlier_reports)

    def copy(
        self,
        target: hal.Memory,
        target_offset: int,
        source: hal.Memory,
        source_offset: int,
        size: int,
        holds: bool = False,
    ) -> None:
        with attempt("copy within the device"):
            self._device.transfers.copy(target.handle, target_offset, source.handle, source_offset, size, holds)

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        self._launch((self, kernel, get_ident()), kernel, words, memories)  # type: ignore[arg-type]

    def launch_native(
        self, kernel: hal.Kernel, arguments: NativeArguments, grid: hal.Triple, group: hal.Triple
    ) -> None:
        assert isinstance(kernel, WgpuNativeKernel)
        kernel.module.launch(kernel, arguments, grid, group)

    def submit(self, commands: hal.CommandList, times: int, check: hal.Check) -> None:
        """A command buffer can be submitted only once, so each replay encodes its own."""
        batch = self._device.batch
        try:
            super().submit(commands, times, check)
        finally:
            with batch.lock:
                if batch.held_items:
                    batch.submit()

    def _step(self, command: hal.Command, handle: int | None) -> object:
        if isinstance(command, hal.CopyCommand):
            return functools.partial(self.copy, *command, holds=True)
        if isinstance(command, hal.NativeLaunchCommand):
            return super()._step(command, handle)
        kernel: Any = command.kernel
        return lambda: self._launch((self, kernel, get_ident()), kernel, command.words, command.memories, True)

    def _version(self, launch: hal.LaunchCommand) -> Any:
        return self._device.chains.version(launch.kernel, launch)

    def _chain(self, links: Sequence[Link], memories: Sequence[hal.Memory | None]) -> Chain:
        return self._device.chains.chain(links)

    def record(self, timed: bool = False) -> hal.Fence:
        device = self._device
        with attempt("mark a point in its queue"), device.batch.lock:
            stamp = device.clock.stamp() if timed else None
            device.batch.submit()
            promises = [device.channel.latest(), device.native.queue.on_submitted_work_done_async()]
            confirm = device.batch.confirmation()
        return WgpuFence(device.clock, [promise for promise in promises if promise is not None], confirm, stamp)

    def wait(self, fence: hal.Fence) -> None:
        """Does nothing, since all of a device's work runs in the order of its calls."""

    def close(self) -> None:
        return None
