"""Tells what takes this thread's commands in place of a stream: a capture's recorder, or a gradient's watcher.

Watchers stack. Each passes its work on to the next, and the last to the capture, if any, or else to the stream.
"""

from __future__ import annotations

from collections.abc import Callable
from threading import get_ident
from typing import TYPE_CHECKING, Any, Protocol

from manycore import forks
from manycore._native.launch import recorders

if TYPE_CHECKING:
    from manycore.runtime.graphs.recorder import Recorder
    from manycore.runtime.launch.commands import Command
    from manycore.runtime.memory.host import HostArray
    from manycore.runtime.memory.views import View
    from manycore.runtime.streams.state import StreamState


class Watcher(Protocol):
    """Is handed each piece of work, and has it done. Copies and fills come whole, before they are cut into words."""

    capture: Recorder | None

    def issue(self, command: Command, state: StreamState, explicit: bool) -> None: ...
    def copy(self, target: View, source: View | HostArray, named: StreamState | None) -> None: ...
    def fill(self, target: View, number: HostArray, named: StreamState | None) -> None: ...
    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any: ...
    def allocated(self, array: View) -> None: ...


def current() -> Recorder | None:
    """The recorder of this thread's capture."""
    first = recorders.get(get_ident())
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


def _install(taker: object) -> None:
    if taker is None:
        recorders.pop(get_ident(), None)
    else:
        recorders[get_ident()] = taker


def unwatched() -> Redirection:
    """For reads that no gradient depends on."""
    return Redirection(current())


def refuse(what: str, hint: str = "Do it before the capture, or after a replay") -> None:
    """Raises if this thread is capturing."""
    if recorders and (recorder := current()) is not None:
        recorder.refuse(what, hint)


def paused() -> Redirection:
    """Lets the runtime do work of its own at once, in the middle of a capture."""
    return Redirection(None)


def refuse_host_array(what: str, hint: str = "Make it an mc.Array before the capture") -> None:
    """Like `refuse`, for work that needs no result of earlier work."""
    if recorders and (recorder := current()) is not None and not recorder.takes_host_arrays:
        recorder.refuse(what, hint)


def do_and_record(name: str, step: Callable[[], None]) -> None:
    """Does `step` now, and if this thread is capturing, at this point of each replay too."""
    with paused():
        step()
    if recorder := current():
        recorder.add_host_step(name, step)


def _forget_other_threads() -> None:
    for thread in recorders.keys() - {get_ident()}:
        del recorders[thread]


forks.register(after_in_child=_forget_other_threads)
