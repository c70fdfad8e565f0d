"""Collects the commands of a capture, and gives memory to the arrays that are made during it."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from manycore._native import launch as native
from manycore.errors import LaunchError
from manycore.runtime import recording
from manycore.runtime.launch.commands import Command, HostCall
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.hal import MemoryKind
    from manycore.runtime.devices.device import Device
    from manycore.runtime.memory.pool import MemoryBlock, Pool
    from manycore.runtime.streams.state import StreamState


MAX_COMMANDS = 2**22  # that replaying other graphs may bring a capture to


class _Lease:
    """Lives as long as the user's views of a block. Later arrays of the capture may then have that block."""

    def __init__(self, block: MemoryBlock, free: list[MemoryBlock]) -> None:
        self.block, self.free = block, free

    def __del__(self) -> None:
        self.free.append(self.block)


class Allocate(Command):
    """Marks a new array's bytes as unset, for a device that interprets. No other has anything to do at a replay."""

    def __init__(self, block: MemoryBlock) -> None:
        super().__init__("copy", "allocate", [], [])
        self._block = block

    def run(self, state: StreamState) -> None:
        self._block.workspace.driver.reuse(self._block.storage)


class Recorder:
    """Takes the commands of a thread that is capturing, in place of its streams."""

    takes_host_arrays = False
    is_foreign = False  # whether the graph is another library's

    def __init__(self, device: Device | None) -> None:
        self.device = device  # that of the first command, unless it was named
        self.commands: list[Command] = []
        self.owned: list[View] = []  # keeps the blocks of the capture out of their pools
        self._free: defaultdict[object, list[MemoryBlock]] = defaultdict(list)

    @property
    def capture(self) -> Recorder:
        return self

    def add(self, command: Command, device: Device) -> None:
        self._require(device, f"`{command.name}`")
        for array, is_written in zip(command.arrays, command.written, strict=True):
            recording.guard(array, bool(is_written), "a capture")
        command = copy.copy(command)  # a watcher may go on to change it
        command.freeze()
        command.arrays = [_without_lease(array) for array in command.arrays]
        self.commands.append(command)

    def add_host_step(self, name: str, step: Callable[[], None]) -> None:
        """Records a change of state on the host, which belongs to no device."""
        self.commands.append(HostCall(name, lambda state: step(), (), ()))

    def extend(self, inner: Recorder, times: int) -> None:
        """Records the replay of another graph."""
        self.check_room(inner, times)
        self.commands += inner.commands * times
        self.owned += inner.owned

    def check_room(self, inner: Recorder, times: int) -> None:
        self._require(inner.device, "a graph")
        if (count := len(self.commands) + len(inner.commands) * times) > MAX_COMMANDS:
            raise LaunchError(
                f"replaying a graph {times:,} times here would record {count:,} commands, and the limit is "
                f"{MAX_COMMANDS:,}. Pass `times` to the outer graph's replay"
            )

    def refuse(self, what: str, hint: str) -> NoReturn:
        raise LaunchError(f"{what} needs the host, but `mc.capture()` only records work for a device. {hint}")

    def _require(self, device: Device | None, work: str) -> None:
        if self.device not in (None, device):
            raise LaunchError(f"this graph is captured on {self.device}, so it can't hold {work} on {device}")
        self.device = device

    def allocate(self, pool: Pool, size: int, kind: MemoryKind, state: StreamState) -> tuple[MemoryBlock, object]:
        """A block, and the keeper for its views. Commands run in order, so a dropped array's block is free at once."""
        free = self._free[pool, kind, native.size_class(size)]
        block = next((block for block in reversed(free) if block.storage.size >= size), None)
        if block is None:
            block = pool.take(size, kind, state)
            self.owned.append(View._over(block, np.dtype(np.uint8), block.address, (0,), (1,)))
        else:
            free.remove(block)
            block.watch = None
        if block.workspace.interprets:
            self.commands.append(Allocate(block))
        return block, _Lease(block, free)

    def has_made(self, array: View) -> bool:
        return any(each._block is array._block for each in self.owned)


def _without_lease(array: View) -> View:
    if not isinstance(array._keeper, _Lease):
        return array
    return View._over(array._block, array.dtype, *array._layout)
