"""Waits for wgpu's promises. Without an event loop, it has no public way to do what is here."""

from __future__ import annotations

import time
from typing import Any

_POLL_SECONDS = 1e-4


def is_settled(promise: Any) -> bool:
    return bool(promise._thread_event.is_set())


def settle(promise: Any) -> None:
    """Waits, and leaves the result to whoever holds the lock: two threads must not resolve one promise."""
    promise._thread_event.wait()


def poll_without_blocking(device: Any) -> None:
    """Keeps the thread that settles promises out of wgpu's blocking wait.

    On Metal that wait never returns once a command buffer has failed, while a plain poll takes it for complete.
    """
    poll = device._poller._poll_func

    def poll_later(block: bool) -> None:
        if block:
            time.sleep(_POLL_SECONDS)
        poll(False)

    device._poller._poll_func = poll_later
