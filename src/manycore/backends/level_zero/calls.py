"""Calls the loader, and turns its results into manycore's errors."""

from __future__ import annotations

import ctypes
import functools
import logging
import sys
from ctypes import byref
from typing import Any

from manycore.backends.level_zero import api
from manycore.errors import CompileError, DeviceError, Error, LaunchError, OutOfMemoryError

_LOADER = "ze_loader.dll" if sys.platform == "win32" else "libze_loader.so.1"
HINT = "install Intel's GPU driver with Level Zero and ocloc (docs/reference/backends.md names the packages)"
_KINDS: dict[str, type[Error]] = {
    **dict.fromkeys(("OUT_OF_HOST_MEMORY", "OUT_OF_DEVICE_MEMORY", "UNSUPPORTED_SIZE"), OutOfMemoryError),
    **dict.fromkeys(("MODULE_BUILD_FAILURE", "MODULE_LINK_FAILURE", "INVALID_MODULE_UNLINKED"), CompileError),
    **dict.fromkeys(("INVALID_GROUP_SIZE_DIMENSION", "INVALID_KERNEL_ARGUMENT_SIZE"), LaunchError),
}

log = logging.getLogger("manycore")


def _check(status: int, function: Any, arguments: tuple[Any, ...]) -> Any:
    if status in (0, api.RESULT_NOT_READY):
        return status
    name = api.ERRORS.get(status, f"error {status:#x}")
    after = ". The device can't be used again in this process" if name == "DEVICE_LOST" else ""
    raise _KINDS.get(name, DeviceError)(f"Level Zero's {function.__name__} failed with {name}{after}")


@functools.cache
def loader() -> ctypes.CDLL:
    """Loads and starts the loader, whose functions then raise for any result but success and "not ready"."""
    try:
        library = ctypes.CDLL(_LOADER)
    except OSError as error:
        raise DeviceError(f"the Level Zero loader can't be loaded ({error}): {HINT}") from None
    for name, letters in api.FUNCTIONS.items():
        function = getattr(library, name)
        function.argtypes = [api.PARAMETER_TYPES[letter] for letter in letters]
        function.restype, function.errcheck = ctypes.c_uint32, _check
    try:
        library.zeInit(0)  # the first call's flags bind the whole process, so they leave out no kind of device
    except Error as error:
        raise DeviceError(f"no Level Zero driver found a device ({error}). For an Intel GPU, {HINT}") from None
    return library


def create(function: Any, *arguments: Any) -> int:
    """The handle or the address that a function gives through its last parameter."""
    made = ctypes.c_void_p()
    function(*arguments, byref(made))
    assert made.value
    return made.value


def destroy(function: Any, *arguments: Any) -> None:
    """Frees something, and only logs a failure, so that whatever comes next is still freed."""
    try:
        function(*arguments)
    except Error as error:
        log.warning("%s", error)


def ask(function: Any, handle: int, structure: Any) -> Any:
    answer = structure()
    function(handle, byref(answer))
    return answer


def ask_all(function: Any, *handle: int, element: Any = ctypes.c_void_p) -> list[Any]:
    count = ctypes.c_uint32()
    function(*handle, byref(count), None)
    answers = (element * count.value)(*(element() for _ in range(count.value)))
    function(*handle, byref(count), answers)
    return list(answers)[: count.value]


def ask_bytes(function: Any, handle: int) -> bytes:
    size = ctypes.c_size_t()
    function(handle, byref(size), None)
    answer = ctypes.create_string_buffer(size.value)
    function(handle, byref(size), answer)
    return answer.raw
