"""pyopencl and PoCL have caches in the user's home folder, and fail without one that they can write."""

from __future__ import annotations

import functools
import os
import tempfile
from contextlib import suppress

import pyopencl as cl

from manycore import settings


def _can_cache() -> bool:
    if folder := settings.user_cache_folder():
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return os.access(folder, os.W_OK)
    return False


@functools.cache
def arrange() -> None:
    """Turns those caches off if they can't be written. It must come before the drivers are loaded."""
    if _can_cache():
        return
    cl._PYOPENCL_NO_CACHE = True  # it has read its variable already, if the program imported it
    if "POCL_CACHE_DIR" not in os.environ:
        with suppress(OSError):  # without its cache, PoCL still needs a place for a private folder for each program
            os.environ.update(POCL_CACHE_DIR=tempfile.gettempdir(), POCL_KERNEL_CACHE="0")
