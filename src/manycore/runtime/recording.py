"""Tells whether this thread is capturing a graph, in which case its commands go to a recorder and not to a stream."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import TYPE_CHECKING

from manycore import forks
from manycore._native.launch import recorders

if TYPE_CHECKING:
    from manycore.runtime.graphs.recorder import Recorder


def current() -> Recorder | None:
    return recorders.get(get_ident())


def refuse(what: str, hint: str = "Do it before the capture, or after a replay") -> None:
    """Raises if this thread is capturing."""
    if recorders and (recorder := current()) is not None:
        recorder.refuse(what, hint)


@contextmanager
def paused() -> Iterator[None]:
    """Lets the runtime do work of its own at once, in the middle of a capture."""
    recorder = current()
    try:
        recorders.pop(get_ident(), None)
        yield
    finally:
        if recorder is not None:
            recorders[get_ident()] = recorder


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
