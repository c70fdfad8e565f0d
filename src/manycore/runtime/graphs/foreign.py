"""Hands a thread's commands to a graph that another library is capturing, as in `with torch.cuda.graph(...)`.

Nothing tells us when such a capture starts or ends. It is found when work meets its stream, and asked at each use
whether it is still open. In between it is the thread's recorder, so the rules are those of `mc.capture`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from manycore import hal
from manycore.errors import LaunchError
from manycore.runtime import recording
from manycore.runtime.graphs.recorder import Recorder
from manycore.runtime.launch.commands import Command, Loaded
from manycore.runtime.locks import exclusive
from manycore.runtime.memory import tensors
from manycore.runtime.memory.views import View
from manycore.runtime.streams.stream import Stream

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.devices.workspace import Workspace

_INSTEAD = "Do it before the capture, or between replays"


class ForeignRecorder(Recorder):
    """Lives until the other library's graph is gone, and keeps its memory and its code for so long."""

    is_foreign = True
    device: Device

    def __init__(self, workspace: Workspace, capture: hal.Capture) -> None:
        super().__init__(workspace.device)
        self._workspace, self._capture = workspace, capture
        self._met: dict[hal.Queue, None] = {}  # the capture's streams that work has met since the last command
        self._latest: list[hal.Queue] = []
        self._loaded: Loaded = {}
        self._arrays: dict[object, View] = {}
        self._aside: Stream | None = None
        self.users: dict[int, object] = {}  # what keeps its code loaded, by id

    def meet(self, queue: hal.Queue) -> None:
        self._met.pop(queue, None)
        self._met[queue] = None

    def is_over(self) -> bool:
        if self._capture.is_open():
            return False
        self._aside = None
        return True

    def release(self) -> None:
        self._capture.close()
        self._loaded, self._arrays, self.users, self.owned = {}, {}, {}, []

    def aside(self) -> Stream:
        if self._aside is None:
            self._aside = Stream(self.device)
        return self._aside

    def add(self, command: Command, device: object) -> None:
        if device is not self.device:
            raise LaunchError(
                f"another library is capturing on {self.device}, so `{command.name}` can't run on {device}"
            )
        with exclusive(self):
            lowered = command.lower(self._workspace, self._loaded)
            self.users |= {id(user): user for user in self._loaded.values()}
            if lowered is None:
                self.refuse(f"`{command.name}`", _INSTEAD)
            for array, is_written in zip(command.arrays, command.written, strict=True):
                self._take(array, bool(is_written))
            if queue := self._guest_queue():
                self.meet(queue)
            self._latest, self._met = [*self._met] or self._latest[-1:], {}
            self._capture.add(lowered, self._latest)

    def _take(self, array: View, writes: bool) -> None:
        """No replay can wait for the array's earlier work, so the host does now. It keeps only our own memory."""
        recording.guard(array, writes, "a capture")
        block = array._block
        block.check_open()
        for state, ticket in block.uses(array._low, array._high, writes):
            if not (state.is_captured() or self._capture.hides(state.queue.native)):
                state.finish(ticket)
        if block.memory is not None:
            self._arrays.setdefault(block, View._over(block, array.dtype, block.address, (0,), (0,)))
        if writes:
            tensors.note_write(array)

    def _guest_queue(self) -> hal.Queue | None:
        """PyTorch's current stream, if that is in this capture."""
        guest = self.device._default_state().guest
        queue = guest and self._workspace.borrow_queue(guest())
        return queue if queue and queue.capture() is self._capture else None

    def add_host_step(self, name: str, step: Callable[[], None]) -> None:
        self.refuse(f"`{name}`", _INSTEAD)

    def extend(self, inner: Recorder, times: int) -> None:
        self.check_room(inner, times)
        for command in inner.commands * times:
            self.add(command, inner.device)

    def refuse(self, what: str, hint: str) -> NoReturn:
        raise LaunchError(f"{what} needs the host, but another library is capturing this work in a graph. {hint}")


def join(workspace: Workspace, stream: int) -> ForeignRecorder | None:
    """The recorder of the capture that the stream is in, if any."""
    workspace = workspace.device._workspace()
    queue = workspace.borrow_queue(stream)
    if (capture := queue.capture()) is None:
        return None
    workspace.device._default_state()  # which gets the faults of replays, if no other stream does
    with exclusive((workspace, "captures")):
        if capture not in workspace.captures:
            workspace.captures[capture] = ForeignRecorder(workspace, capture)
        recorder: ForeignRecorder = workspace.captures[capture]
    recorder.meet(queue)
    return recorder
