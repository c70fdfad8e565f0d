"""An in-order command queue, and its fences."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
import sys
from collections.abc import Sequence
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from manycore import hal
from manycore._native import opencl
from manycore.backends.opencl.failures import attempt, refusal, translate
from manycore.backends.opencl.mailbox import Mailbox, is_done
from manycore.backends.opencl.modules import Emitted, Function, NativeKernel
from manycore.backends.opencl.pieces import Piece, cut
from manycore.errors import LaunchError

_TAG = struct.Struct("<Q")
_GRID_BYTES = 24
_MOST_GRIDS = 256  # whose pieces a queue remembers, and whose shortcuts a kernel does
# One type serves every size of copy: ctypes would keep a new one for each.
_ANY_SIZE = ctypes.c_char * 2**48


class Fence(hal.Fence):
    def __init__(self, event: cl.Event) -> None:
        self.event = event

    def done(self) -> bool:
        with attempt("finish its work"):
            return is_done(self.event)

    def wait(self) -> None:
        with attempt("finish its work"):
            self.event.wait()

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, Fence)
        with attempt("time its work (a borrowed queue needs PROFILING_ENABLE)"):
            return (self.event.profile.end - earlier.event.profile.end) * 1e-9


class Queue(hal.Queue):
    def __init__(self, adapter: hal.Adapter, queue: cl.CommandQueue, errands: cl.CommandQueue) -> None:
        self.native = queue
        self._address = queue.int_ptr
        self._adapter = adapter
        self._mailbox = Mailbox(queue, errands)
        self._pieces = functools.lru_cache(maxsize=_MOST_GRIDS)(functools.partial(cut, adapter))

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        with attempt("copy to the device"):
            cl.enqueue_copy(self.native, target.handle, _host_bytes(host_address, size), dst_offset=offset)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        with attempt("copy from the device"):
            self._mailbox.close_batch()
            cl.enqueue_copy(self.native, _host_bytes(host_address, size), source.handle, src_offset=offset)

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
        emitted: Emitted = kernel  # type: ignore[assignment]
        if shortcut := emitted.shortcuts.get(words[:_GRID_BYTES]):
            if not emitted.plan.fast.faults:
                if shortcut.repeat(self._address, words, memories, group, 0, 0):
                    return
            elif self._mailbox.repeat(shortcut, kernel, self._address, words, memories, group):
                return
        try:
            self._launch(emitted, words, tuple(memories), group)
        except cl.Error as error:
            raise translate(error, "launch the kernel") from None

    def _launch(
        self, kernel: Emitted, words: bytes, memories: tuple[hal.Memory | None, ...], hint: hal.Triple | None
    ) -> None:
        plan = kernel.plan
        entry = plan.choose(words)
        function = kernel.functions[entry.name]
        twin = kernel.functions[plan.whole] if plan.whole and entry.name == plan.fast.name else function
        most_items = min(function.group_items, twin.group_items)
        pieces = self._pieces(words[:_GRID_BYTES], plan.group, hint, most_items, twin is not function, plan.serial)

        def enqueue(piece: Piece, tag: int = 0, report: int = 0) -> None:
            block = words + piece.origin + _TAG.pack(tag)
            chosen = twin if piece.is_whole else function
            status = opencl.enqueue(self._address, chosen.address, block, report, memories, piece.items, piece.group)
            if status:
                raise refusal(status, f"launch the kernel, whose arguments take {len(block) + 8 * len(memories)} bytes")

        if entry == plan.fast and not entry.prints and isinstance(pieces, list) and len(pieces) == 1:
            [only] = pieces
            if len(kernel.shortcuts) >= _MOST_GRIDS:
                kernel.shortcuts.clear()
            address = (twin if only.is_whole else function).address
            shortcut = opencl.Shortcut(address, plan.guard, plan.needs_disjoint, hint, only.items, only.group)
            kernel.shortcuts[words[:_GRID_BYTES]] = shortcut
        if not entry.reports:
            for piece in pieces:
                enqueue(piece)
            return
        with self._mailbox.lock:
            report, tag = self._mailbox.admit(kernel, entry)
            for number, piece in enumerate(pieces):
                if number and entry.faults and not isinstance(pieces, list) and self._has_faulted(report, tag):
                    break
                enqueue(piece, tag, report.int_ptr)
            if entry.prints:
                self._mailbox.close_batch()
        if self._mailbox.known and self.notify:
            self.notify()

    def _has_faulted(self, report: cl.Buffer, tag: int) -> bool:
        """Waits for the pieces that are queued."""
        serial = bytearray(4)
        cl.enqueue_copy(self.native, serial, report)
        return serial == _TAG.pack(tag)[:4]

    def launch_native(
        self,
        kernel: hal.Kernel,
        arguments: Sequence[bytes | tuple[hal.Memory, int]],
        grid: hal.Triple,
        group: hal.Triple,
    ) -> None:
        assert isinstance(kernel, NativeKernel) and kernel.function is not None
        function = kernel.function
        self._check_native(kernel.name, function, group)
        with attempt(f"launch {kernel.name}"), function.lock:
            if len(arguments) != function.kernel.num_args:
                raise LaunchError(f"{kernel.name} takes {function.kernel.num_args} arguments, not {len(arguments)}")
            values = [self._native_argument(kernel, index, argument) for index, argument in enumerate(arguments)]
            for index, value in enumerate(values):
                function.kernel.set_arg(index, value)
            cl.enqueue_nd_range_kernel(self.native, function.kernel, grid[::-1], group[::-1])

    def _check_native(self, name: str, function: Function, group: hal.Triple) -> None:
        device, shared = self._adapter.name, self._adapter.limits.shared_memory
        if any(function.required_group) and group != function.required_group:
            raise LaunchError(f"{name} requires the group {function.required_group}, not {group}")
        if math.prod(group) > function.group_items:
            raise LaunchError(f"{device} allows {name} {function.group_items} work-items in a group, not {group}")
        if function.shared_memory > shared:
            raise LaunchError(f"{name} needs {function.shared_memory} bytes of local memory, and {device} has {shared}")

    def _native_argument(self, kernel: NativeKernel, index: int, argument: bytes | tuple[hal.Memory, int]) -> Any:
        if isinstance(argument, bytes):
            return argument
        memory, offset = argument
        if not offset:
            return memory.handle
        alignment = self._adapter.limits.alignment
        if offset % alignment:
            name = f"`{kernel.parameters[index].name}`" if kernel.parameters else f"argument {index}"
            raise LaunchError(
                f"{name} of {kernel.name} starts {offset} bytes into its array, and OpenCL passes only views that "
                f"start at a multiple of {alignment}. Pass the whole array and an offset, or a copy"
            )
        return memory.handle.get_sub_region(offset, memory.size - offset) if offset < memory.size else None

    def record(self, timed: bool = False) -> hal.Fence:
        with attempt("mark a point in its queue"), self._mailbox.lock:
            self._mailbox.close_batch()
            event = cl.enqueue_marker(self.native)
            self.native.flush()
        return Fence(event)

    def wait(self, fence: hal.Fence) -> None:
        assert isinstance(fence, Fence)
        with attempt("make one queue wait for another"):
            cl.enqueue_barrier(self.native, wait_for=[fence.event])

    def reports(self) -> list[hal.Report]:
        mailbox = self._mailbox
        with attempt("read a kernel's reports"), mailbox.lock:
            mailbox.collect()
            taken, mailbox.known = mailbox.known, []
        return taken

    def close(self) -> None:
        del self._mailbox
        self.native = None


def _host_bytes(address: int, size: int) -> memoryview:
    return memoryview(_ANY_SIZE.from_address(address))[:size]


def _bind() -> None:
    # A search that starts at pyopencl's own library finds the loader that its objects came from.
    library = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else _cl.__file__)
    functions = (library.clSetKernelArg, library.clEnqueueNDRangeKernel)
    opencl.bind(*(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions))


_bind()
