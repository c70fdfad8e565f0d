"""`mc.capture` and `mc.Graph`."""

from __future__ import annotations

import functools
import itertools
import numbers
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np

from manycore import hal
from manycore._native import launch as native
from manycore.errors import GradientError, LaunchError
from manycore.runtime import discovery, recording
from manycore.runtime.dynamo import untraced
from manycore.runtime.graphs.recorder import Recorder
from manycore.runtime.launch.commands import Command, Loaded
from manycore.runtime.locks import new_lock
from manycore.runtime.memory import tensors
from manycore.runtime.memory.views import View
from manycore.runtime.streams import profiling
from manycore.runtime.streams.stream import Stream, state_of

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.streams.state import StreamState

_MOST_STREAMS = 8  # for which a graph stays lowered


class _Lowering(NamedTuple):
    """A graph as one stream takes it."""

    commands: list[tuple[Command, hal.Command | None]]
    steps: list[hal.CommandList | Command]  # the same, with neighbours that the queue can take gathered into lists
    loaded: Loaded


class Graph:
    """Work that is recorded inside `with mc.capture() as graph`, and run by `graph.replay()`."""

    __module__ = "manycore"

    def __init__(self, device: str | Device | None = None) -> None:
        self._named = None if device is None else discovery.device(device)
        self._recorder = Recorder(self._named)
        self._thread: int | None = None
        self._problem: str | None = "has captured nothing yet. Use it as `with mc.capture() as graph:`"
        self._lock = new_lock()  # replays share the arrays that were made in the capture
        self._lowerings: dict[StreamState, _Lowering] = {}

    @property
    def device(self) -> Device | None:
        """The graph's device. None only if no device was named and nothing was recorded."""
        return self._recorder.device

    def __enter__(self) -> Graph:
        if recording.is_foreign():
            raise LaunchError("another library is capturing this thread's work. Capture first, and replay here")
        if recording.current() is not None:
            raise LaunchError("this thread is capturing already. Capture the inner graph first, and replay it here")
        if recording.watcher() is not None:
            raise GradientError("a function that is being differentiated can't capture. Capture the gradient's call")
        if self._thread is not None:
            raise LaunchError("a graph is captured only once. `mc.capture()` makes another")
        if self._named is not None:
            self._named.__enter__()
        self._thread, self._problem = get_ident(), "is still being captured. Replay it after its `with` block"
        native.recorders[self._thread] = self._recorder
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        del native.recorders[self._thread]
        if self._named is not None:
            self._named.__exit__()
        if kind is not None:
            self._recorder, self._problem = Recorder(self.device), f"is incomplete: {kind.__name__} ended its capture"
            return
        commands = self._recorder.commands
        used = [pair for command in commands for pair in zip(command.arrays, command.written, strict=True)]
        self._reads = _hulls([array for array, is_written in used if not is_written])
        self._writes = _hulls([array for array, is_written in used if is_written])
        written_tensors = ((native.tensor_behind(array), array) for array, is_written in used if is_written)
        self._tensors = [*{id(tensor): array for tensor, array in written_tensors if tensor is not None}.values()]
        self._problem = None

    @untraced
    def replay(self, times: SupportsIndex = 1, stream: Stream | None = None) -> None:
        """Runs the recorded work so many times, on `stream` or else on the current stream of the graph's device.

        It is ordered, and its errors are raised, as if its launches were made again. What ran before a fault or Ctrl-C
        stays done, and the graph can be replayed afterwards.
        """
        if self._problem is not None:
            raise LaunchError(f"this graph {self._problem}")
        if not isinstance(times, numbers.Integral) or isinstance(times, bool) or not 0 <= int(times) < 2**63:
            raise LaunchError(f"`times` must be an int from 0 to 2**63 - 1, not {times!r}")
        named, device = None if stream is None else state_of(stream), self.device
        if named is not None and device not in (None, named.device):
            raise LaunchError(f"the stream is on {named.device}, but the graph is on {device}")
        if device is None or not times or not self._recorder.commands:
            return
        for arrays, writes in ((self._reads, False), (self._writes, True)):
            for array in arrays:
                recording.guard(array, writes, "a graph's replay")
        if (outer := recording.current()) is not None:
            outer.extend(self._recorder, int(times))
            return
        with self._lock, recording.paused():
            self._run(named or device._current_state(), int(times), explicit=named is not None)

    def _run(self, state: StreamState, times: int, explicit: bool) -> None:
        state.prepare()
        state.order(self._reads, self._writes)
        lowering = self._lowered(state)
        for array in self._tensors:
            tensors.begin_write(array)
        arrays, written = [*self._reads, *self._writes], bytes(len(self._reads)) + b"\1" * len(self._writes)
        check = functools.partial(_check, state)
        try:
            if native.profiles:
                _run_timed(state, lowering, times, check)
            elif len(lowering.steps) == 1 and isinstance(lowering.steps[0], hal.CommandList):
                state.call(state.queue.submit, lowering.steps[0], times, check)
            else:
                _run_in_turn(state, lowering, times, check)
        finally:
            state.note(arrays, written)
        state.settle((*self._reads, *self._writes), explicit)

    def _lowered(self, state: StreamState) -> _Lowering:
        known = self._lowerings.get(state)
        if known is not None and all(user.live for user in known.loaded.values()):
            return known
        loaded: Loaded = {}
        commands = self._recorder.commands
        lowered = {command: command.lower(state.workspace, loaded) for command in dict.fromkeys(commands)}
        steps: list[hal.CommandList | Command] = []
        for is_on_host, group in itertools.groupby(commands, lambda command: lowered[command] is None):
            run = list(group)
            steps += run if is_on_host else [hal.CommandList(filter(None, map(lowered.get, run)))]
        if len(self._lowerings) >= _MOST_STREAMS:
            self._lowerings.clear()
        known = self._lowerings[state] = _Lowering([(each, lowered[each]) for each in commands], steps, loaded)
        return known

    def __reduce__(self) -> Any:
        raise TypeError("a graph can't be pickled or copied, since it holds memory on a device. Capture it again")

    def __repr__(self) -> str:
        return f"<Graph of {len(self._recorder.commands)} commands on {self.device or 'no device'}>"


def capture(device: str | Device | None = None) -> Graph:
    """`with mc.capture() as graph:` records this thread's launches, copies, fills and operators, and runs none.

    The graph is for `device`, which is current inside the block, or else for the device of its first piece of work.
    Numbers, globals and shapes stay those of the capture. Arrays are kept alive, and read at each replay.
    """
    return Graph(device)


def _hulls(arrays: list[View]) -> tuple[View, ...]:
    """For each block, one view of bytes that covers all of these arrays in it, so that few hazards are looked for."""
    spans: dict[object, tuple[View, int, int]] = {}
    for array in arrays:
        if array.size:
            key = array._block, id(array._keeper)  # other libraries' memory is all one block
            _, low, high = spans.get(key, (array, array._low, array._high))
            spans[key] = array, min(low, array._low), max(high, array._high)
    byte = np.dtype(np.uint8)
    return tuple(View._over(array._block, byte, low, (high - low,), (1,)) for array, low, high in spans.values())


def _check(state: StreamState, has_reports: bool) -> None:
    """Does between two commands what the runtime does between two launches."""
    if has_reports:
        state.reported()
    else:
        state.prepare()


def _run_in_turn(state: StreamState, lowering: _Lowering, times: int, check: hal.Check) -> None:
    for _ in range(times):
        for step in lowering.steps:
            if isinstance(step, hal.CommandList):
                state.call(state.queue.submit, step, 1, check)
            else:
                step.run(state)


def _run_timed(state: StreamState, lowering: _Lowering, times: int, check: hal.Check) -> None:
    for _ in range(times):
        for command, lowered in lowering.commands:
            if lowered is None:
                command.run_timed(state)
                continue
            with profiling.timed(state, command.kind, command.name, command.size):
                state.call(state.queue.submit, hal.CommandList([lowered]), 1, check)
