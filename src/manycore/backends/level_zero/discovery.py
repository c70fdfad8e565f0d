"""Finds Intel's GPUs, and what each can do."""

from __future__ import annotations

from manycore import hal
from manycore.backends.level_zero import api, ocloc
from manycore.backends.level_zero.calls import HINT, ask, ask_all, loader, log
from manycore.errors import DeviceError, Error

_INTEL = 0x8086
ALIGNMENT = 256
_IEEE = api.DEVICE_FP_FLAG_DENORM | api.DEVICE_FP_FLAG_INF_NAN | api.DEVICE_FP_FLAG_ROUND_TO_NEAREST
# Any kernel may use atomics on any of its arrays.
_USABLE = api.MEMORY_ACCESS_CAP_FLAG_RW | api.MEMORY_ACCESS_CAP_FLAG_ATOMIC


def adapters() -> list[hal.Adapter]:
    ze = loader()
    found: list[hal.Adapter] = []
    trouble = f"no Level Zero driver has an Intel GPU: {HINT}"
    for driver in ask_all(ze.zeDriverGet):
        try:
            found += filter(None, [_adapter(driver, device) for device in ask_all(ze.zeDeviceGet, driver)])
        except Error as error:  # a broken driver costs only itself
            trouble = str(error)
            log.info("left out a Level Zero driver: %s", trouble)
    if not found:
        raise DeviceError(trouble)
    ocloc.find()  # without it the GPU is better reached through another back end
    return found


def _adapter(driver: int, device: int) -> hal.Adapter | None:
    ze = loader()
    properties = ask(ze.zeDeviceGetProperties, device, api.DeviceProperties)
    if (properties.type, properties.vendorId) != (api.DEVICE_TYPE_GPU, _INTEL):
        return None
    compute = ask(ze.zeDeviceGetComputeProperties, device, api.ComputeProperties)
    memories = ask_all(ze.zeDeviceGetMemoryProperties, device, element=api.MemoryProperties)
    integrated = bool(properties.flags & api.DEVICE_PROPERTY_FLAG_INTEGRATED)
    return hal.Adapter(
        name=properties.name.decode(errors="replace").strip(),
        kind="gpu",
        platform="Level Zero",
        limits=hal.Limits(
            memory=memories[0].totalSize if memories else properties.maxMemAllocSize,  # arrays go to the first
            allocation=properties.maxMemAllocSize,
            shared_memory=compute.maxSharedLocalMemory,
            alignment=ALIGNMENT,
            group_items=compute.maxTotalGroupSize,
            group_shape=(compute.maxGroupSizeZ, compute.maxGroupSizeY, compute.maxGroupSizeX),
            group_counts=(compute.maxGroupCountZ, compute.maxGroupCountY, compute.maxGroupCountX),
            compute_units=properties.numSlices * properties.numSubslicesPerSlice,  # a group runs on one sub-slice
        ),
        features=_features(device, integrated),
        languages=frozenset({"opencl", "spirv"}),
        native=device,
        platform_native=driver,
        vendor=_INTEL,
        integrated=integrated,
    )


def _features(device: int, integrated: bool) -> frozenset[str]:
    ze = loader()
    module = ask(ze.zeDeviceGetModuleProperties, device, api.ModuleProperties)
    access = ask(ze.zeDeviceGetMemoryAccessProperties, device, api.AccessProperties)
    float64 = module.flags & api.DEVICE_MODULE_FLAG_FP64
    rounds = module.fp32flags & api.DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT
    # A card without concurrent access moves a whole allocation at a time, under the host's views of other parts.
    shared = _USABLE if integrated else _USABLE | api.MEMORY_ACCESS_CAP_FLAG_CONCURRENT
    features = {
        "int64": True,
        "float16": True,  # every device converts to and from it, and kernels compute in float32
        "float64": float64,
        "ieee": module.fp32flags & _IEEE == _IEEE and (float64 or rounds),
        "atomics64": module.flags & api.DEVICE_MODULE_FLAG_INT64_ATOMICS,
        "pinned_memory": access.hostAllocCapabilities & _USABLE == _USABLE,
        "unified_memory": access.sharedSingleDeviceAllocCapabilities & shared == shared,
    }
    return frozenset(name for name, present in features.items() if present)
