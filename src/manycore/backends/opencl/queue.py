"""An in-order command queue, and its fences."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Sequence
from threading import get_ident
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from manycore import hal
from manycore._native import opencl
from manycore.backends.common.chains import Chain, ChainingQueue, Link
from manycore.backends.common.memory import host_bytes
from manycore.backends.common.pieces import GRID_BYTES, MOST_GRIDS, Piece, cut
from manycore.backends.opencl import sub_buffers
from manycore.backends.opencl.chains import ClChainBuilder
from manycore.backends.opencl.failures import attempt, refusal, translate
from manycore.backends.opencl.modules import ClFunction, ClKernel, ClNativeKernel
from manycore.backends.opencl.transport import ClChannel, ClFence
from manycore.compiler.targets.c.chains import BUFFERS
from manycore.errors import LaunchError

_TAG = struct.Struct("<Q")


class ClQueue(ChainingQueue):
    _channel: ClChannel
    most_chained_items, most_chained_memories = 1024, BUFFERS

    def __init__(
        self, adapter: hal.Adapter, queue: cl.CommandQueue, transfers: cl.CommandQueue, chains: ClChainBuilder
    ) -> None:
        self._chains = chains
        self.native = queue
        self._address = queue.int_ptr
        self._adapter = adapter
        super().__init__(ClChannel(queue, transfers))
        self._pieces = functools.lru_cache(maxsize=MOST_GRIDS)(functools.partial(cut, adapter))

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        with attempt("copy to the device"):
            cl.enqueue_copy(self.native, target.handle, host_bytes(host_address, size), dst_offset=offset)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        with attempt("copy from the device"):
            self._channel.close_batch()
            cl.enqueue_copy(self.native, host_bytes(host_address, size), source.handle, src_offset=offset)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        with attempt("copy within the device"):
            cl.enqueue_copy(
                self.native,
                target.handle,
                source.handle,
                byte_count=size,
                dst_offset=target_offset,
                src_offset=source_offset,
            )

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        emitted: ClKernel = kernel  # type: ignore[assignment]
        if shortcut := emitted.shortcuts.get(words[:GRID_BYTES]):
            if not emitted.plan.fast.faults:
                if shortcut.repeat(self._address, words, memories, group, 0, 0):
                    return
            elif self._channel.repeat(shortcut, (self, kernel, get_ident()), self._address, words, memories, group):
                return
        try:
            self._launch(emitted, words, tuple(memories), group)
        except cl.Error as error:
            raise translate(error, "launch the kernel") from None

    def _launch(
        self, kernel: ClKernel, words: bytes, memories: tuple[hal.Memory | None, ...], hint: hal.Triple | None
    ) -> None:
        plan = kernel.plan
        entry = plan.choose(words)
        function = kernel.functions[entry.name]
        variant = kernel.functions[plan.whole] if plan.whole and entry.name == plan.fast.name else function
        most_items = min(function.group_items, variant.group_items)
        pieces = self._pieces(words[:GRID_BYTES], plan.group, hint, most_items, variant is not function, plan.serial)

        def suited(piece: Piece) -> ClFunction:
            return variant if piece.is_whole and not piece.group[0] % plan.whole_lanes else function

        def enqueue(piece: Piece, tag: int, report: int) -> None:
            block = words + piece.origin + _TAG.pack(tag)
            chosen = suited(piece)
            status = opencl.enqueue(self._address, chosen.address, block, report, memories, piece.items, piece.group)
            if status:
                raise refusal(status, f"launch the kernel, whose arguments take {len(block) + 8 * len(memories)} bytes")

        if entry == plan.fast and not entry.prints and isinstance(pieces, list) and len(pieces) == 1:
            [only] = pieces
            if len(kernel.shortcuts) >= MOST_GRIDS:
                kernel.shortcuts.clear()
            address = suited(only).address
            shortcut = opencl.Shortcut(address, plan.guard, plan.needs_disjoint, hint, only.items, only.group)
            kernel.shortcuts[words[:GRID_BYTES]] = shortcut
        try:
            self._channel.launch((self, kernel, get_ident()), entry, pieces, enqueue)
        except BaseException:
            self.native.finish()  # the runtime knows nothing of the pieces that were queued
            raise

    def launch_native(self, kernel: hal.Kernel, arguments: Sequence[Any], grid: hal.Triple, group: hal.Triple) -> None:
        assert isinstance(kernel, ClNativeKernel) and kernel.function is not None
        function = kernel.function
        function.check_fits(kernel.name, group, self._adapter)
        with attempt(f"launch {kernel.name}"), function.lock:
            if len(arguments) != function.kernel.num_args:
                raise LaunchError(f"{kernel.name} takes {function.kernel.num_args} arguments, not {len(arguments)}")
            values = sub_buffers.bind(kernel, arguments, self._adapter.limits.alignment)
            for index, value in enumerate(values):
                function.kernel.set_arg(index, value)
            cl.enqueue_nd_range_kernel(self.native, function.kernel, grid[::-1], group[::-1])
            self.native.flush()

    def _version(self, launch: hal.LaunchCommand) -> Any:
        assert isinstance(launch.kernel, ClKernel)
        return self._chains.version(launch.kernel, launch.words)

    def _chain(self, links: Sequence[Link], memories: Sequence[hal.Memory | None]) -> Chain:
        return self._chains.chain(self.native, links, memories)

    def record(self, timed: bool = False) -> hal.Fence:
        with attempt("mark a point in its queue"), self._channel.lock:
            self._channel.close_batch()
            event = cl.enqueue_marker(self.native)
            self.native.flush()
        return ClFence(event)

    def wait(self, fence: hal.Fence) -> None:
        assert isinstance(fence, ClFence)
        with attempt("make one queue wait for another"):
            cl.enqueue_barrier(self.native, wait_for=[fence.event])

    def reports(self) -> list[hal.Report]:
        with attempt("read a kernel's reports"):
            return super().reports()

    def close(self) -> None:
        del self._channel, self._chains
        self.native = None


def _entry_points() -> tuple[int, ...]:
    # A search that starts at pyopencl's own library finds the loader that its objects came from.
    library = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else _cl.__file__)
    functions = (library.clSetKernelArg, library.clEnqueueNDRangeKernel, library.clFlush)
    return tuple(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)


ENTRY_POINTS = _entry_points()
opencl.bind(*ENTRY_POINTS)
