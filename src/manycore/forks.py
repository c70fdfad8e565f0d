"""Hooks around a fork, and the sections that a fork waits for.

A child has only the thread that forked. Had another been compiling, the child would inherit its locks, those of LLVM
and of half-imported modules, and wait for them for ever.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import active_count, get_ident

_POLL_SECONDS = 0.001

# Windows has no fork.
register: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)

# Sets of threads in place of a lock, which Ctrl-C could leave held.
_inside: set[int] = set()
_forking: set[int] = set()
_drains: list[Callable[[], None]] = []


@contextmanager
def held_off() -> Iterator[None]:
    """Keeps other threads from forking during the block."""
    me = get_ident()
    if me in _inside:
        yield
        return
    if active_count() > 1:
        _come_before_logging()
    try:
        _inside.add(me)
        while _forking - {me}:
            _inside.discard(me)
            time.sleep(_POLL_SECONDS)
            _inside.add(me)
        yield
    finally:
        _inside.discard(me)


def await_sections() -> None:
    """Waits until no other thread is inside `held_off`."""
    while _inside - {get_ident()}:
        time.sleep(_POLL_SECONDS)


def drain_first(drain: Callable[[], None]) -> None:
    """Has a fork wait for queued work before it shuts threads out of `held_off`, which that work may enter."""
    _drains.append(drain)
    register(before=_before)


def _before() -> None:
    if get_ident() not in _forking:  # this hook is registered more than once
        for drain in _drains:
            drain()
    _forking.add(get_ident())
    await_sections()


def _in_child() -> None:
    _forking.clear()
    _inside.intersection_update({get_ident()})


@functools.cache
def _come_before_logging() -> None:
    """Registers our hook to run before that of `logging`, which takes a lock that a section may need.

    The latest hook runs first.
    """
    import logging  # noqa: F401

    register(before=_before)


register(before=_before, after_in_parent=lambda: _forking.discard(get_ident()), after_in_child=_in_child)
