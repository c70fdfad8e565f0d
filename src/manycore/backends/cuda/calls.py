"""Calls the CUDA driver, and turns its failures into manycore's errors."""

from __future__ import annotations

import functools

from cuda.bindings import driver as cu

from manycore.backends.common.cudalike.context import ForkGuard
from manycore.errors import DeviceError, Error, LaunchError, OutOfMemoryError

fork_guard = ForkGuard("CUDA")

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
    "CUDA_ERROR_TENSOR_MEMORY_LEAK",
}
# The same, through no fault of a kernel's.
_LOST = {"CUDA_ERROR_CONTAINED", "CUDA_ERROR_EXTERNAL_DEVICE", "CUDA_ERROR_MPS_CLIENT_TERMINATED"}
_HINTS = {
    **dict.fromkeys(_STICKY, _BROKEN),
    **dict.fromkeys(_LOST, "The device is lost to this process: start a new one"),
    "CUDA_ERROR_DEVICE_UNAVAILABLE": "Its compute mode keeps this process out: see `nvidia-smi`",
    "CUDA_ERROR_LAUNCH_TIMEOUT": "The display's watchdog ended a long kernel. Only a new process can go on",
    "CUDA_ERROR_NO_DEVICE": "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_NOT_INITIALIZED": fork_guard.message,
    "CUDA_ERROR_STUB_LIBRARY": "Take the CUDA toolkit's stubs folder off LD_LIBRARY_PATH",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The driver was updated while in use: restart the machine",
}
_KINDS: dict[str, type[Error]] = {
    "CUDA_ERROR_OUT_OF_MEMORY": OutOfMemoryError,
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": LaunchError,
}


def check(status: int, name: str) -> None:
    """Raises unless the driver's function `name` succeeded."""
    fork_guard.check()
    if not status:
        return
    result = cu.CUresult(status)
    failed, text = cu.cuGetErrorString(result)
    meaning = "" if failed else f" ({text.decode()})"
    hint = f". {_HINTS[result.name]}" if result.name in _HINTS else ""
    raise _KINDS.get(result.name, DeviceError)(f"{name} failed with {result.name}{meaning}{hint}")


call = functools.partial(fork_guard.call, check)


def attribute(ordinal: int, name: str) -> int:
    return int(call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), ordinal))


def start() -> None:
    """Starts the driver, which opens no device."""
    call(cu.cuInit, 0)
    fork_guard.started = True
