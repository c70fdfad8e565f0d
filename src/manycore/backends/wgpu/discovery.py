"""Finds wgpu's adapters, and what they can do."""

from __future__ import annotations

import os
from typing import Any

import wgpu

from manycore import hal
from manycore.backends.common import forked_exit
from manycore.backends.wgpu.batch import LARGEST_BLOCK
from manycore.compiler.targets.wgsl.unit import WgslTarget

_OPTIONAL = frozenset({"shader-int64", "shader-f64"})
_FLOAT_ATOMICS = "shader-float32-atomic"
_NVIDIA = 0x10DE
_FEWEST_BINDINGS = 8  # that WebGPU allows
# Metal's 31 buffers include the argument block and wgpu's table of sizes, which wgpu's limit may not allow for.
_METAL_BINDINGS = 29
# Metal lowers a shader's limit as it takes more registers, and skips a larger dispatch. wgpu tells of neither.
_SAFE_GROUP_ITEMS = 256
# Kernels compute addresses in 32 bits.
_LARGEST_ALLOCATION = 2**32 - 256


def _is_baseline() -> bool:
    """Whether to do without all that a weaker GPU may lack, to try a program out for one."""
    return os.environ.get("MANYCORE_WGPU_BASELINE", "").strip() not in ("", "0")


def adapters(api: str) -> list[hal.Adapter]:
    found = [native for native in wgpu.gpu.enumerate_adapters_sync() if native.info["backend_type"] == api]
    return [_describe(native, api) for native in found]


def _describe(native: Any, api: str) -> hal.Adapter:
    limits, software = native.limits, native.info["adapter_type"] == "CPU"
    allocation = min(limits["max-buffer-size"], limits["max-storage-buffer-binding-size"], _LARGEST_ALLOCATION) & ~3
    items = limits["max-compute-invocations-per-workgroup"]
    if api == "Metal" or _is_baseline():
        items = min(items, _SAFE_GROUP_ITEMS)
    z, y, x = (min(items, limits[f"max-compute-workgroup-size-{axis}"]) for axis in "zyx")
    groups = limits["max-compute-workgroups-per-dimension"]
    # The emitter builds 64-bit integers and 16-bit floats from 32-bit integers where it must.
    features = {"int64", "float16"} | (
        {"float64"} if set(native.features) >= _OPTIONAL and not _is_baseline() else set()
    )
    return hal.Adapter(
        name=native.info["device"],
        kind="cpu" if software else "gpu",
        platform=api,
        limits=hal.Limits(
            # wgpu tells neither the size of the memory nor the number of compute units.
            memory=max(allocation, min(limits["max-buffer-size"], _LARGEST_ALLOCATION)),
            allocation=allocation,
            shared_memory=limits["max-compute-workgroup-storage-size"],
            alignment=256,
            group_items=items,
            group_shape=(z, y, x),
            group_counts=(groups, groups, groups),
            compute_units=1,
        ),
        features=frozenset(features),
        languages=frozenset({"wgsl", "spirv"}),
        software=software,
        native=native,
        vendor=native.info["vendor_id"] or None,
        integrated=native.info["adapter_type"] != "DiscreteGPU",
        knows_memory=False,
    )


def wanted_features(adapter: hal.Adapter) -> list[str]:
    wanted = {"timestamp-query"} | (set() if _is_baseline() else _OPTIONAL | {"shader-f16", "subgroup", _FLOAT_ATOMICS})
    return sorted(wanted & set(adapter.native.features))


def has_watchdog(adapter: hal.Adapter) -> bool:
    """Whether the driver may end long work early, and tell nobody."""
    return adapter.platform == "Metal" or _is_baseline()


def storage_bindings(adapter: hal.Adapter) -> int:
    limits = adapter.native.limits
    most = int(min(limits["max-storage-buffers-per-shader-stage"], limits["max-bindings-per-bind-group"] - 2))
    if adapter.platform == "Metal":
        most = min(most, _METAL_BINDINGS)
    return _FEWEST_BINDINGS if _is_baseline() else most


def target(adapter: hal.Adapter) -> WgslTarget:
    limits, int64 = adapter.limits, "shader-int64" in wanted_features(adapter)
    return WgslTarget(
        adapter.name,
        limits.shared_memory,
        limits.group_items,
        limits.group_shape,
        argument_bytes=LARGEST_BLOCK,
        int64=int64,
        adds_floats=_FLOAT_ATOMICS in wanted_features(adapter),
        loses_negations=adapter.vendor == _NVIDIA,
    )


forked_exit.arrange()
