"""Lists AMD's GPUs without making a queue on any."""

from __future__ import annotations

from rocm.bindings import hip

from manycore import hal
from manycore.backends.common.cudalike.discovery import ALIGNMENT, FEATURES, usable
from manycore.backends.hip import calls, libraries, targets
from manycore.errors import CompileError, DeviceError

_OLDEST_RUNTIME = (6, 3)
_DLPACK_ROCM = 10
_AMD = 0x1002


def adapters() -> list[hal.Adapter]:
    libraries.load("amdhip64")
    version = runtime_version()
    if version[:2] < _OLDEST_RUNTIME:
        raise DeviceError(f"this ROCm has HIP {version[0]}.{version[1]}: {libraries.INSTALL}")
    calls.call(hip.hipInit, 0)
    return usable(calls.call(hip.hipGetDeviceCount), _adapter)


def runtime_version() -> tuple[int, int, int]:
    number = calls.call(hip.hipRuntimeGetVersion)
    calls.fork_guard.started = True  # any call starts the runtime
    return number // 10**7, number // 10**5 % 100, number % 10**5


def architecture(ordinal: int) -> str:
    """Names the architecture with the features that code must match, as in "gfx942:sramecc+:xnack-"."""
    return str(calls.call(hip.hipGetDeviceProperties, ordinal).gcnArchName)


def _adapter(ordinal: int) -> hal.Adapter:
    def attribute(name: str) -> int:
        code = getattr(hip.hipDeviceAttribute_t, f"hipDeviceAttribute{name}")
        return int(calls.call(hip.hipDeviceGetAttribute, code, ordinal))

    def triple(name: str) -> hal.Triple:
        return attribute(f"{name}Z"), attribute(f"{name}Y"), attribute(f"{name}X")

    properties = calls.call(hip.hipGetDeviceProperties, ordinal)
    target = properties.gcnArchName
    try:
        targets.check(target)
    except CompileError:
        raise DeviceError(f"this ROCm can't compile for a GPU of the architecture {target}: update it") from None
    memory = calls.call(hip.hipDeviceTotalMem, ordinal)
    features = set(FEATURES)
    # Without this, unified memory is only pinned memory under another name.
    if attribute("ConcurrentManagedAccess"):
        features.add("unified_memory")
    return hal.Adapter(
        name=properties.name or f"AMD {target.partition(':')[0]}",  # the name comes from an optional table
        kind="gpu",
        platform="AMD HIP",
        limits=hal.Limits(
            memory=memory,
            allocation=memory,
            shared_memory=min(attribute("MaxSharedMemoryPerBlock"), targets.SHARED_MEMORY),
            alignment=ALIGNMENT,
            group_items=attribute("MaxThreadsPerBlock"),
            group_shape=triple("MaxBlockDim"),
            group_counts=triple("MaxGridDim"),
            compute_units=attribute("MultiprocessorCount"),
        ),
        features=frozenset(features),
        languages=frozenset({"hip"}),
        dlpack=(_DLPACK_ROCM, ordinal),
        native=ordinal,
        vendor=_AMD,
        integrated=bool(attribute("Integrated")),
    )
