"""Waits for other threads to return from manycore, before something that they may be using is freed.

It reads their stacks, so a call needs no lock or counter. A launch from C has no frame, and registers in `submissions`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Container
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, TypeVar

from manycore._native import launch as native

_T = TypeVar("_T")

_PACKAGES = ("manycore.runtime", "manycore.array")
_waiting: set[int] = set()


def aside(function: Callable[..., _T], *args: Any) -> _T:
    """Calls what may never return, such as the user's code. `await_calls` skips the caller meanwhile.

    So the caller must check again that its context is open before it next uses a driver.
    """
    return function(*args)


def _call_of(stack: list[tuple[FrameType, CodeType, dict[str, Any]]]) -> FrameType | None:
    """The outermost frame of the runtime. It serves only as the call's identity: reading it is not safe."""
    found = None
    for frame, code, names in stack:
        if code is aside.__code__:
            break
        if str(names.get("__package__")).startswith(_PACKAGES):
            found = frame
    return found


def await_calls(threads: Container[int] | None = None) -> None:
    """Waits for the calls that some threads, or all, are in now, and for any thread's native launch."""

    def calls() -> set[FrameType | int | None]:
        stacks = native.stacks().items()
        chosen = [
            stack for thread, stack in stacks if thread not in _waiting and (threads is None or thread in threads)
        ]
        return {*map(_call_of, chosen), *native.submissions} - {None}

    try:
        _waiting.add(get_ident())
        pending = calls()
        while pending:
            time.sleep(0.001)
            pending &= calls()
    finally:
        _waiting.discard(get_ident())
