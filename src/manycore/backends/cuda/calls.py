"""Calls the CUDA driver: failures become manycore's errors, and the thread's current context is left as it was."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from manycore._native import cuda as native
from manycore.errors import DeviceError, Error, LaunchError, OutOfMemoryError

# The version whose signatures native/cuda/driver.h spells.
_LAUNCH_ABI = 12000

_FORKED = (
    "CUDA can't be used in a process that was forked after CUDA had started. "
    'Start the process with multiprocessing\'s "spawn" or "forkserver" method, or use the "cpu" device in it'
)
_BROKEN = (
    "A native or unchecked kernel has broken this device's context, for every library in the process, and CUDA offers "
    "no way back but a new process. compute-sanitizer finds the cause"
)
# After any of these the driver fails every call on the context.
_STICKY = {
    "CUDA_ERROR_ASSERT",
    "CUDA_ERROR_HARDWARE_STACK_ERROR",
    "CUDA_ERROR_ILLEGAL_ADDRESS",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "CUDA_ERROR_INVALID_ADDRESS_SPACE",
    "CUDA_ERROR_INVALID_PC",
    "CUDA_ERROR_LAUNCH_FAILED",
    "CUDA_ERROR_MISALIGNED_ADDRESS",
}
_CURES = {
    **dict.fromkeys(_STICKY, _BROKEN),
    "CUDA_ERROR_NO_DEVICE": "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_NOT_INITIALIZED": _FORKED,
    "CUDA_ERROR_STUB_LIBRARY": "Take the CUDA toolkit's stubs folder off LD_LIBRARY_PATH",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The driver was updated while in use: restart the machine",
}
_KINDS: dict[str, type[Error]] = {
    "CUDA_ERROR_OUT_OF_MEMORY": OutOfMemoryError,
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": LaunchError,
}

_log = logging.getLogger("manycore")
_started = False
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = _started


os.register_at_fork(after_in_child=_note_fork)


def check(status: int, name: str) -> None:
    """Raises unless the driver's function `name` succeeded."""
    if _forked:
        raise DeviceError(_FORKED)
    if not status:
        return
    result = cu.CUresult(status)
    failed, text = cu.cuGetErrorString(result)
    meaning = "" if failed else f" ({text.decode()})"
    cure = f". {_CURES[result.name]}" if result.name in _CURES else ""
    raise _KINDS.get(result.name, DeviceError)(f"{name} failed with {result.name}{meaning}{cure}")


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """What a function of the driver gives: nothing, one result, or a list of several."""
    if _forked:
        raise DeviceError(_FORKED)
    status, *results = function(*arguments)
    if status:
        check(status, function.__name__)
    return results[0] if len(results) == 1 else results


def attribute(ordinal: int, name: str) -> int:
    return int(call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), ordinal))


def start() -> None:
    """Starts the driver, which opens no device."""
    global _started
    call(cu.cuInit, 0)
    _started = True


def bind_launcher() -> None:
    flags = cu.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
    names = (b"cuCtxGetCurrent", b"cuCtxPushCurrent", b"cuCtxPopCurrent", b"cuLaunchKernel")
    get, push, pop, launch = (int(call(cu.cuGetProcAddress, name, _LAUNCH_ABI, flags)[0]) for name in names)
    native.bind(get, push, pop, launch, check)


class Context:
    """A device's primary context, which PyTorch, CuPy and JAX use too. It is current only inside `with`."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.handle = call(cu.cuDevicePrimaryCtxRetain, ordinal)
        self.closed = False

    def __enter__(self) -> None:
        if self.closed:
            raise DeviceError(f"the context of cuda:{self.ordinal} is closed")
        call(cu.cuCtxPushCurrent, self.handle)

    def __exit__(self, *exception: object) -> None:
        cu.cuCtxPopCurrent()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self:
            return call(function, *arguments)

    def free(self, function: Callable[..., Any], handle: object) -> None:
        """Gives something back. That fails only once the context is broken or forked, when nothing can be done."""
        try:
            self.call(function, handle)
        except Error as error:
            _log.debug("%s", error)

    def close(self) -> None:
        if not self.closed and not _forked:
            cu.cuDevicePrimaryCtxRelease(self.ordinal)
        self.closed = True
