"""Commands: the units of work on a stream, each with the arrays that it reads and writes.

`issue` runs a command in its stream's order, or records it if the thread is capturing. A graph later lowers each of its
commands to a `hal.Command`, where there is one, so that a queue takes them all at once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from manycore import hal
from manycore._native.launch import profiles, recorders
from manycore.runtime import recording
from manycore.runtime.memory import host_copies, tensors
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View
from manycore.runtime.streams import profiling
from manycore.runtime.streams.state import StreamState, wait_for_host

if TYPE_CHECKING:
    from manycore.runtime.devices.workspace import Workspace

# What keeps the code of lowered commands loaded, by its source. Each has `live`, which is false once it is unloaded.
Loaded = dict[object, Any]


class Command(ABC):
    """A unit of work on a stream.

    `written` has a byte for each of `arrays`. `kind`, `name` and `size` describe it in a profile.
    """

    is_warm = False  # whether `run_if_routine` is worth trying

    def __init__(self, kind: str, name: str, arrays: Sequence[Any], written: Sequence[bool], size: int = 0) -> None:
        self.kind, self.name, self.size = kind, name, size
        self.arrays, self.written = list(arrays), bytes(written)

    @abstractmethod
    def run(self, state: StreamState) -> None:
        """Does or queues the work, and notes its uses. The stream already comes after all that it must wait for."""

    def run_if_routine(self, state: StreamState) -> bool:
        """Runs it by the native path, if there is nothing to order, to stage or to refuse."""
        return False

    def run_timed(self, state: StreamState) -> None:
        if not profiles:
            return self.run(state)
        with profiling.timed(state, self.kind, self.name, self.size):
            self.run(state)

    def freeze(self) -> None:
        """Called when it is recorded: keeps whatever `run` would read from elsewhere as it is now."""
        return None

    def lower(self, workspace: Workspace, loaded: Loaded) -> hal.Command | None:
        """The same work for a queue of the workspace, or None if only `run` can do it."""
        return None


class ArrayCopy(Command):
    """A copy within one device. Unless the stream works at once, the arrays are dense and don't overlap."""

    def __init__(self, target: View, source: View) -> None:
        super().__init__("copy", "within the device", [target, source], [True, False], target.nbytes)

    def run(self, state: StreamState) -> None:
        target, source = self.arrays
        if works_at_once(state):
            host_copies.copy_at_once(view := target._on_host(), source._on_host())
            host_copies.touch(target, view)
            return
        try:
            state.queue.copy(*self._lowered())
        finally:
            state.note(self.arrays, self.written)

    def lower(self, workspace: Workspace, loaded: Loaded) -> hal.Command | None:
        return None if workspace.interprets else self._lowered()

    def _lowered(self) -> hal.CopyCommand:
        target, source = self.arrays
        return hal.CopyCommand(*host_copies.located(target), *host_copies.located(source), self.size)


class ArrayFill(Command):
    """A fill by NumPy, for a stream that works at once. On any other, a fill is the launch of a copy kernel."""

    def __init__(self, target: View, number: HostArray) -> None:
        super().__init__("copy", "fill", [target], [True], target.nbytes)
        self._number = number

    def freeze(self) -> None:
        self._number = self._number.copy()

    def run(self, state: StreamState) -> None:
        (view := self.arrays[0]._on_host())[...] = self._number
        host_copies.touch(self.arrays[0], view)


class HostCall(Command):
    """Calls `work(state, *arrays)`, which queues its own work, such as a call into a vendor's library."""

    def __init__(self, name: str, work: Callable[..., None], reads: Sequence[Any], writes: Sequence[Any]) -> None:
        super().__init__("kernel", name, [*reads, *writes], [False] * len(reads) + [True] * len(writes))
        self._work = work

    def run(self, state: StreamState) -> None:
        try:
            self._work(state, *self.arrays)
        finally:
            state.note(self.arrays, self.written)


def works_at_once(state: StreamState) -> bool:
    """Whether NumPy does the stream's copies and fills. A graph's go to its queue, if that runs compiled code."""
    return state.workspace.interprets or (state.takes_host and not (recorders and recording.current()))


def enqueue(command: Command, state: StreamState) -> None:
    """Like `issue`, for a command on device arrays that the caller has ordered."""
    if recorder := recording.current():
        recorder.add(command, state.device)
    else:
        command.run_timed(state)


def issue(command: Command, state: StreamState, explicit: bool = False) -> None:
    """Runs a command after the work that it conflicts with. With a host array it is complete on return.

    `explicit` tells whether the user named the stream.
    """
    if (taker := recording.taker()) is not None:
        if taker.capture is taker:
            taker.add(command, state.device)
        else:
            taker.issue(command, state, explicit)
        return
    if command.is_warm and command.run_if_routine(state):
        return
    arrays = command.arrays
    has_host_arrays = not all(isinstance(array, View) for array in arrays)
    for array, is_written in zip(arrays, command.written, strict=True):
        if not isinstance(array, View):
            wait_for_host(array, bool(is_written))
        if is_written:
            tensors.note_write(array)
    state.prepare()
    stage = None
    if has_host_arrays and not state.device.has("host_memory"):
        from manycore.runtime.launch.staging import Stage  # late, for the sake of the time to import manycore

        stage = Stage(arrays, [*map(bool, command.written)], state)
        arrays = command.arrays = [*stage.arrays]
    views = [pair for pair in zip(arrays, command.written, strict=True) if isinstance(pair[0], View)]
    reads = tuple(view for view, is_written in views if not is_written)
    writes = tuple(view for view, is_written in views if is_written)
    state.order(reads, writes)
    if not has_host_arrays:
        command.run_timed(state)
        state.settle(reads + writes, explicit)
        return
    with state.claim():
        try:
            command.run_timed(state)
        finally:
            state.hold(arrays)  # what follows may be interrupted
        if not state.immediate:
            state.drain()
        if stage is not None:
            stage.write_back()
        state.deliver(*(view._block for view in reads + writes))
