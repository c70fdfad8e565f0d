"""Lets a forked child end, which the exit handlers of some drivers would prevent.

Intel's OpenCL runtime waits there for work that only the parent's threads do, and Mesa crashes in joining its threads.
"""

from __future__ import annotations

import ctypes
import functools
import platform

from manycore import forks


def _skip_inherited_exit_handlers() -> None:
    """Registers handlers that flush C's streams and end the process. They run after Python's, and before the rest."""
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
    libc["__cxa_atexit"](libc.fflush, None, None)


@functools.cache
def arrange() -> None:
    if platform.libc_ver()[0] == "glibc":  # no other has `on_exit`
        forks.register(after_in_child=_skip_inherited_exit_handlers)
