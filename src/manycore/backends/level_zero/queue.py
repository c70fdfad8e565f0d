"""A stream's command list, with its launches and its reports."""

from __future__ import annotations

import ctypes
import functools
import operator
import struct
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from threading import get_ident
from typing import TYPE_CHECKING

from manycore import hal
from manycore.backends.common.functions import Function, NativeArguments
from manycore.backends.common.pieces import GRID_BYTES, MOST_GRIDS, Piece, cut
from manycore.backends.common.reports import CLEAR, BatchedChannel, ReportBuffer, ReportingQueue
from manycore.backends.level_zero.commands import Commands
from manycore.backends.level_zero.events import ZeFence
from manycore.backends.level_zero.modules import ZeKernel, ZeNativeKernel
from manycore.errors import LaunchError

if TYPE_CHECKING:
    from manycore.backends.level_zero.device import ZeDevice

_MOST_ON_AXIS = 2**32 - 1
_WORD = struct.Struct("<Q")


class ZeQueue(ReportingQueue):
    _channel: BatchedChannel

    def __init__(self, device: ZeDevice) -> None:
        self._device = device
        self._ze = device.context.ze
        self._commands = device.commands()
        self.native = self._commands.handle
        self._owned = ExitStack()
        super().__init__(BatchedChannel(lambda size: _ZeReportBuffer(device, self._commands, size, self._owned)))
        self._pieces = functools.lru_cache(maxsize=MOST_GRIDS)(functools.partial(cut, device.adapter))

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        self._device.transfers.write(self._commands, target.handle + offset, host_address, size)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        self._channel.close_batch()
        self._device.transfers.read(self._commands, host_address, source.handle + offset, size)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        self._commands.copy(target.handle + target_offset, source.handle + source_offset, size)

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        assert isinstance(kernel, ZeKernel)
        entry = kernel.plan.choose(words)
        function = kernel.functions[entry.name]
        pieces = self._pieces(words[:GRID_BYTES], kernel.plan.group, group, function.group_items, False, False)
        buffers = [_pointer(0 if memory is None else memory.handle) for memory in memories]

        def enqueue(piece: Piece, tag: int, report: int) -> None:
            block = words + piece.origin + _WORD.pack(tag)
            self._run(function, (block, _pointer(report), *buffers), piece.items, piece.group)

        try:
            self._channel.launch((self, kernel, get_ident()), entry, pieces, enqueue)
        except BaseException:
            self._commands.drain()  # the runtime knows nothing of the pieces that were queued
            raise

    def launch_native(
        self, kernel: hal.Kernel, arguments: NativeArguments, grid: hal.Triple, group: hal.Triple
    ) -> None:
        assert isinstance(kernel, ZeNativeKernel)
        kernel.function.check_fits(kernel.name, group, self._device.adapter)
        if max(grid) > _MOST_ON_AXIS:
            raise LaunchError(
                f"{kernel.name} has {max(grid):,} work-items on an axis, and the driver counts to {_MOST_ON_AXIS:,}"
            )
        values = [value if isinstance(value, bytes) else _pointer(value[0].handle + value[1]) for value in arguments]
        self._run(kernel.function, values, grid[::-1], group[::-1])

    def _run(
        self, function: Function, values: Iterable[bytes | None], items: tuple[int, ...], group: tuple[int, ...]
    ) -> None:
        """Sets the arguments and queues the launch. `items` and `group` start with x."""
        handle, set_argument = function.address, self._ze.zeKernelSetArgumentValue
        with function.lock:
            for index, value in enumerate(values):
                set_argument(handle, index, _WORD.size if value is None else len(value), value)
            self._ze.zeKernelSetGroupSize(handle, *group)
            self._commands.launch(handle, tuple(map(operator.floordiv, items, group)))

    def record(self, timed: bool = False) -> hal.Fence:
        with self._channel.lock:
            self._channel.close_batch()
            return self._commands.record(timed)

    def wait(self, fence: hal.Fence) -> None:
        assert isinstance(fence, ZeFence)
        self._commands.wait(fence)

    def close(self) -> None:
        self._commands.close()
        self._owned.close()
        del self._channel
        self.native = None


def _pointer(address: int) -> bytes | None:
    """The driver takes a null pointer as no value at all."""
    return _WORD.pack(address) if address else None


class _ZeReportBuffer(ReportBuffer):
    def __init__(self, device: ZeDevice, commands: Commands, size: int, owner: ExitStack) -> None:
        self._device, self._commands = device, commands
        self._header = device.context.allocate(2 * len(CLEAR), "pinned")
        owner.callback(device.context.free, self._header)
        self._zeros = self._header + len(CLEAR)
        ctypes.memset(self._zeros, 0, len(CLEAR))
        self.address = device.context.allocate(size, "device")
        owner.callback(device.context.free, self.address)

    def clear(self) -> None:
        self._commands.copy(self.address, self._zeros, len(CLEAR))

    def send_header(self) -> hal.Fence:
        return self._commands.fenced_copy(self._header, self.address, len(CLEAR))

    def header(self) -> bytes:
        return ctypes.string_at(self._header, len(CLEAR))

    def read(self, offset: int, size: int) -> bytes:
        data = bytearray(size)
        address = ctypes.addressof(ctypes.c_char.from_buffer(data))
        self._device.transfers.read(self._device.transfer_queue, address, self.address + offset, size)
        return bytes(data)
