"""Lets a forked child end, which the exit handlers of some drivers would prevent.

Intel's OpenCL runtime waits there for work that only the parent's threads do, and Mesa crashes in joining its threads.
"""

from __future__ import annotations

import ctypes
import functools
import platform

from manycore import forks


def _skip_inherited_exit_handlers() -> None:
    """C's handlers run after all of Python's, and the latest first. `on_exit` passes the status to `_exit`."""
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
    libc["__cxa_atexit"](libc.fflush, None, None)


@functools.cache
def arrange() -> None:
    if platform.libc_ver()[0] == "glibc":  # no other has `on_exit`
        forks.register(after_in_child=_skip_inherited_exit_handlers)
