"""Calls the HIP runtime, and turns its failures into manycore's errors."""

from __future__ import annotations

import functools

from rocm.bindings import hip

from manycore.backends.common.cudalike.context import ForkGuard
from manycore.errors import DeviceError, Error, LaunchError, OutOfMemoryError

fork_guard = ForkGuard("HIP")

_BROKEN = (
    "A native or unchecked kernel has broken the device, for every library in the process, and HIP offers no way back "
    "but a new process"
)
_HINTS = {
    **dict.fromkeys(("hipErrorAssert", "hipErrorIllegalAddress", "hipErrorLaunchFailure"), _BROKEN),
    "hipErrorNoDevice": "Check `rocminfo`, HIP_VISIBLE_DEVICES, and that you may use /dev/kfd (the group `render`)",
}
_KINDS: dict[int, type[Error]] = {
    hip.hipError_t.hipErrorOutOfMemory: OutOfMemoryError,
    hip.hipError_t.hipErrorInvalidConfiguration: LaunchError,
    hip.hipError_t.hipErrorLaunchOutOfResources: LaunchError,
}


def check(status: int, name: str) -> None:
    """Raises unless the runtime's function `name` succeeded."""
    fork_guard.check()
    if not status:
        return
    forget_error()
    result = hip.hipError_t(status)
    _, text = hip.hipGetErrorString(result)
    hint = f". {_HINTS[result.name]}" if result.name in _HINTS else ""
    raise _KINDS.get(result, DeviceError)(f"{name} failed with {result.name} ({text}){hint}")


def forget_error() -> None:
    """Clears the thread's last error, which PyTorch would take for that of its own next launch."""
    hip.hipGetLastError()


call = functools.partial(fork_guard.call, check)
