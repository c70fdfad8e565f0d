"""Lists NVIDIA's GPUs without making a context on any."""

from __future__ import annotations

from cuda.bindings import driver as cu
from cuda.pathfinder import DynamicLibNotFoundError

from manycore import hal
from manycore.backends.common.cudalike.discovery import ALIGNMENT, FEATURES, usable
from manycore.backends.cuda import calls, nvrtc
from manycore.errors import DeviceError

_OLDEST_DRIVER = 13000
_DLPACK_CUDA = 2
_NVIDIA = 0x10DE


def adapters() -> list[hal.Adapter]:
    try:
        version = calls.call(cu.cuDriverGetVersion)
    except DynamicLibNotFoundError as error:
        raise DeviceError("NVIDIA's driver library (libcuda) was not found: install the NVIDIA driver") from error
    except RuntimeError as error:
        raise DeviceError(f"NVIDIA's driver library can't be used ({error}): reinstall the NVIDIA driver") from error
    if version < _OLDEST_DRIVER:
        raise DeviceError(
            f"the NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, and manycore needs 13.0: "
            "update it to release 580 or later"
        )
    calls.start()
    return usable(calls.call(cu.cuDeviceGetCount), _adapter)


def locate(address: int) -> tuple[int, int] | None:
    calls.fork_guard.check()
    failed, kind = cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)
    if failed or kind != cu.CUmemorytype.CU_MEMORYTYPE_DEVICE:
        return None
    ordinal = calls.call(cu.cuPointerGetAttribute, cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    return _DLPACK_CUDA, int(ordinal)


def architecture(ordinal: int) -> int:
    """The newest architecture that NVRTC compiles for and this device runs, such as 90."""
    major = calls.attribute(ordinal, "COMPUTE_CAPABILITY_MAJOR")
    minor = calls.attribute(ordinal, "COMPUTE_CAPABILITY_MINOR")
    known = nvrtc.architectures()
    # A cubin runs on later minor versions of its own major version.
    runs = [number for number in known if 10 * major <= number <= 10 * major + minor]
    if not runs:
        hint = "it is too old for CUDA 13" if 10 * major + minor < known[0] else "update nvidia-cuda-nvrtc"
        raise DeviceError(f"NVRTC can't compile for a GPU of compute capability {major}.{minor}: {hint}")
    return max(runs)


def _adapter(ordinal: int) -> hal.Adapter:
    def attribute(name: str) -> int:
        return calls.attribute(ordinal, name)

    def triple(name: str) -> hal.Triple:
        return attribute(f"{name}_Z"), attribute(f"{name}_Y"), attribute(f"{name}_X")

    architecture(ordinal)
    memory = calls.call(cu.cuDeviceTotalMem, ordinal)
    features = set(FEATURES)
    # Without this, the host may not touch any unified memory while any kernel runs.
    if attribute("CONCURRENT_MANAGED_ACCESS"):
        features.add("unified_memory")
    return hal.Adapter(
        name=calls.call(cu.cuDeviceGetName, 256, ordinal).partition(b"\0")[0].decode(errors="replace"),
        kind="gpu",
        platform="NVIDIA CUDA",
        limits=hal.Limits(
            memory=memory,
            allocation=memory,
            shared_memory=attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
            alignment=ALIGNMENT,
            group_items=attribute("MAX_THREADS_PER_BLOCK"),
            group_shape=triple("MAX_BLOCK_DIM"),
            group_counts=triple("MAX_GRID_DIM"),
            compute_units=attribute("MULTIPROCESSOR_COUNT"),
        ),
        features=frozenset(features),
        languages=frozenset({"cuda", "ptx"}),
        dlpack=(_DLPACK_CUDA, ordinal),
        native=ordinal,
        vendor=_NVIDIA,
        integrated=bool(attribute("INTEGRATED")),
    )
