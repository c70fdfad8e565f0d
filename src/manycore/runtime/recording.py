"""Tells what takes this thread's commands in place of a stream: a capture's recorder, or a gradient's watcher.

Watchers stack. Each passes its work on to the next, and the last to the capture, if any, or else to the stream.
The recorder for another library's graph takes its place when work meets a stream that is being captured, and leaves it
at the first look after that capture.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import get_ident
from typing import TYPE_CHECKING, Any, Protocol

from manycore import forks
from manycore._native.launch import captured_stream, recorders
from manycore.errors import LaunchError

if TYPE_CHECKING:
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.graphs.foreign import ForeignRecorder
    from manycore.runtime.graphs.recorder import Recorder
    from manycore.runtime.launch.commands import Command
    from manycore.runtime.memory.host import HostArray
    from manycore.runtime.memory.views import View
    from manycore.runtime.streams.state import StreamState


class Watcher(Protocol):
    """Is handed each piece of work, and has it done. Copies and fills come whole, before they are cut into words."""

    capture: Recorder | None
    sees_allocations: bool  # if not, `allocated` may be left out

    def issue(self, command: Command, state: StreamState, explicit: bool) -> None: ...
    def copy(self, target: View, source: View | HostArray, named: StreamState | None) -> None: ...
    def fill(self, target: View, number: HostArray, named: StreamState | None) -> None: ...
    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any: ...
    def allocated(self, array: View) -> None: ...


# Gives the recorder of the capture that a stream is in. A higher layer sets it.
join: Callable[[Workspace, int], ForeignRecorder | None] = lambda workspace, stream: None  # noqa: E731
_foreign: dict[int, ForeignRecorder] = {}  # the other library's capture that each thread is in
_aside: set[int] = set()  # those threads, while they are paused


def taker() -> Any:
    """What takes this thread's commands first: a watcher, a recorder or None."""
    for recorder in tuple(_foreign.values()) if _foreign else ():
        if recorder.is_over():
            _leave(recorder)
    if found := captured_stream():
        meet(found[0].workspace, found[1])
    return recorders.get(get_ident())


def meet(workspace: Workspace, stream: int) -> None:
    """Sends this thread's work to the other library's capture that a stream is in, unless manycore is recording it."""
    me = get_ident()
    if me in _aside or (recorder := join(workspace, stream)) is None:
        return
    if (earlier := _foreign.get(me, recorder)) is not recorder:
        if not earlier.is_over():
            raise LaunchError("this thread's work is being captured in one graph, and meets the stream of another")
        _leave(earlier)
    first = recorders.setdefault(me, recorder)
    if first.capture is None:
        raise LaunchError(
            "a function that is being differentiated meets a stream that another library is capturing. Take the "
            "gradient inside `with mc.Stream.from_native(stream):`"
        )
    _foreign[me] = recorder


def _leave(recorder: ForeignRecorder) -> None:
    for table in (_foreign, recorders):
        for thread, held in table.copy().items():
            if held is recorder:
                table.pop(thread, None)  # type: ignore[arg-type]


def is_foreign() -> bool:
    """Whether this thread's work goes into another library's graph."""
    return (recorder := current()) is not None and recorder.is_foreign


def current() -> Recorder | None:
    """The recorder of this thread's capture."""
    first = taker()
    return None if first is None else first.capture


def watcher() -> Watcher | None:
    first = recorders.get(get_ident())
    return None if first is None or first.capture is first else first


def guard(view: View, writes: bool, what: str) -> None:
    """Comes before a use of memory that no watcher is handed. Saves what a gradient needs, or refuses the use."""
    if (watch := view._block.watch) is not None:
        watch.guard(view, writes, what)


class Redirection:
    """Inside `with`, this thread's work goes to the given watcher or recorder, or with None to its streams."""

    __slots__ = ("_before", "_taker")

    def __init__(self, taker: object) -> None:
        self._taker, self._before = taker, recorders.get(get_ident())

    def __enter__(self) -> None:
        _install(self._taker)

    def __exit__(self, *_: object) -> None:
        _install(self._before)


def _install(taker: Any) -> None:
    if taker is None or (getattr(taker, "is_foreign", False) and _foreign.get(get_ident()) is not taker):
        recorders.pop(get_ident(), None)
    else:
        recorders[get_ident()] = taker


def unwatched() -> Redirection:
    """For reads that no gradient depends on."""
    return Redirection(current())


def refuse(what: str, hint: str = "Do it before the capture, or after a replay") -> None:
    """Raises if this thread is capturing."""
    if (recorder := current()) is not None:
        recorder.refuse(what, hint)


def paused() -> AbstractContextManager[StreamState | None]:
    """Lets the runtime do work of its own at once, in the middle of a capture.

    If that is another library's, a stream outside it is made current, and given.
    """
    taker()
    recorder = _foreign.get(get_ident())
    return Redirection(None) if recorder is None else _beside(recorder)


@contextmanager
def _beside(recorder: ForeignRecorder) -> Iterator[StreamState]:
    me, stream = get_ident(), recorder.aside()
    is_outermost = me not in _aside
    try:
        _aside.add(me)
        with Redirection(None), stream:
            yield stream._state
    finally:
        if is_outermost:
            _aside.discard(me)


def refuse_host_array(what: str, hint: str = "Make it an mc.Array before the capture") -> None:
    """Like `refuse`, for work that needs no result of earlier work."""
    if (recorder := current()) is not None and not recorder.takes_host_arrays:
        recorder.refuse(what, hint)


def do_and_record(name: str, step: Callable[[], None]) -> None:
    """Does `step` now, and if this thread is capturing, at this point of each replay too."""
    if recorder := current():
        recorder.add_host_step(name, step)
    with paused():
        step()


def _forget_other_threads() -> None:
    for recorder in tuple(_foreign.values()):
        _leave(recorder)
    for thread in recorders.keys() - {get_ident()}:
        del recorders[thread]


forks.register(after_in_child=_forget_other_threads)
