"""Room on Python's stack for walking a kernel's syntax."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A chain of `elif`s or of terms is a tree as deep as it is long. CPython takes some 3,000, at a few frames each here.
_EXTRA_FRAMES = 30_000
_lock = threading.RLock()
_users = 0
_usual_limit = 0


@contextmanager
def deep_stack() -> Iterator[None]:
    """Leaves room to recurse through any tree that CPython compiles. All threads share one limit."""
    global _users, _usual_limit
    with _lock:
        _users += 1
        if _users == 1:
            _usual_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(_usual_limit + _EXTRA_FRAMES)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                sys.setrecursionlimit(_usual_limit)
