"""Locks that survive a fork."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable

from manycore import forks

_locks: weakref.WeakValueDictionary[Hashable, threading.RLock] = weakref.WeakValueDictionary()
_own_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_guard = threading.RLock()


def exclusive(key: Hashable) -> threading.RLock:
    """The one lock of `key`, for a `with` statement. A child process never inherits it locked."""
    with _guard:
        lock = _locks.get(key)
        if lock is None:
            lock = _locks[key] = threading.RLock()
        return lock


def new_lock() -> threading.RLock:
    """Makes a lock for an object that takes it often. A child process never inherits it locked."""
    lock = threading.RLock()
    _own_locks.add(lock)
    return lock


def _forget_locks() -> None:
    _locks.clear()
    for lock in (_guard, *_own_locks):
        lock._at_fork_reinit()  # type: ignore[attr-defined]


forks.register(after_in_child=_forget_locks)
