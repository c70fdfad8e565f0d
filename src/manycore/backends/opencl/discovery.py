"""Finds the OpenCL devices, and what each can do."""

from __future__ import annotations

import logging
import re
from typing import Literal

import pyopencl as cl

from manycore import hal
from manycore.backends.opencl import caches
from manycore.backends.opencl.failures import translate
from manycore.errors import DeviceError

_HINT = "install your GPU's OpenCL driver, or PoCL for the CPU (Debian: apt install pocl-opencl-icd)"
# OpenCL bounds only the whole range of a launch. Some drivers count groups, or a launch's items, in 32 bits.
_GROUP_COUNTS = (65535, 65535, 2**31 - 1)
_IEEE = cl.device_fp_config.DENORM | cl.device_fp_config.INF_NAN | cl.device_fp_config.ROUND_TO_NEAREST

log = logging.getLogger("manycore")


def adapters() -> list[hal.Adapter]:
    caches.arrange()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        if error.code == cl.status_code.PLATFORM_NOT_FOUND_KHR:
            raise DeviceError(f"no OpenCL driver is installed: {_HINT}") from None
        raise translate(error, "list its drivers") from None
    found = []
    for platform in platforms:
        try:
            found += [_adapter(platform, device) for device in platform.get_devices() if _is_usable(device)]
        except cl.Error as error:  # a broken or empty driver costs only itself
            log.info("left out an OpenCL driver: %s", error)
    if not found:
        raise DeviceError(f"no OpenCL driver has a device with OpenCL 1.2 and a compiler: {_HINT}")
    # Loaders list drivers in the order of a directory, and "opencl:0" should mean the same on every run.
    return sorted(found, key=lambda adapter: (adapter.software, adapter.platform))


def rounds_division(device: cl.Device) -> bool:
    """Whether it can round float32 `/` and `sqrt` correctly. OpenCL allows them some error by default."""
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def is_intels_cpu_runtime(adapter: hal.Adapter) -> bool:
    return adapter.kind == "cpu" and "Intel" in adapter.platform


def is_simulator(device: cl.Device) -> bool:
    return device.platform.name == "Oclgrind"


def _version(device: cl.Device) -> tuple[int, ...]:
    match = re.match(r"OpenCL (\d+)\.(\d+)", device.version)
    return tuple(map(int, match.groups())) if match else (1, 0)


def _is_usable(device: cl.Device) -> bool:
    has_int64 = device.profile == "FULL_PROFILE" or "cles_khr_int64" in device.extensions
    works = device.available and device.compiler_available and device.endian_little
    return bool(works and has_int64 and _version(device) >= (1, 2))


def _features(device: cl.Device) -> frozenset[str]:
    extensions = set(device.extensions.split())
    float64 = "cl_khr_fp64" in extensions
    shares = _version(device) >= (2, 0) and device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_BUFFER
    features = {
        "int64": True,
        "float16": True,  # every device converts to and from it, and kernels compute in float32
        "float64": float64,
        "ieee": device.single_fp_config & _IEEE == _IEEE and (float64 or rounds_division(device)),
        "atomics64": {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= extensions,
        "pinned_memory": shares,
        "unified_memory": shares,
    }
    return frozenset(name for name, present in features.items() if present)


def _takes_spirv(device: cl.Device) -> bool:
    return _version(device) >= (2, 1) and "SPIR-V" in str(device.il_version)


def _is_integrated(device: cl.Device) -> bool:
    try:
        return bool(device.host_unified_memory)
    except cl.Error:  # OpenCL 2.0 deprecated the query
        return False


def _kind(device: cl.Device) -> Literal["cpu", "gpu", "accelerator"]:
    if device.type & cl.device_type.CPU:
        return "cpu"
    return "gpu" if device.type & cl.device_type.GPU else "accelerator"


def _adapter(platform: cl.Platform, device: cl.Device) -> hal.Adapter:
    x, y, z = device.max_work_item_sizes[:3]
    return hal.Adapter(
        name=device.name.strip(),
        kind=_kind(device),
        platform=platform.name.strip(),
        limits=hal.Limits(
            memory=device.global_mem_size,
            allocation=device.max_mem_alloc_size,
            shared_memory=device.local_mem_size,
            alignment=device.mem_base_addr_align // 8,
            group_items=device.max_work_group_size,
            group_shape=(z, y, x),
            group_counts=_GROUP_COUNTS,
            compute_units=device.max_compute_units,
        ),
        features=_features(device),
        languages=frozenset({"opencl", "spirv"} if _takes_spirv(device) else {"opencl"}),
        software=_kind(device) == "cpu" or "llvmpipe" in device.name,
        native=device,
        platform_native=platform,
        vendor=device.vendor_id,
        integrated=_is_integrated(device),
    )
