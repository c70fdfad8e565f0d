// The driver, its one GPU, contexts and memory.
#include <sys/mman.h>

#include "state.h"

static const size_t MEMORY = setting("MOCK_MEMORY", 4l << 30);
static const bool IS_MODEST = setting("MOCK_MODEST", 0);
static auto &allocations = *new std::map<const char *, Allocation *>;
static size_t allocated = 0;

static void check(ze_device_handle_t device) { require(device == DEVICE, "got an unknown device"); }

// The number of elements to fill in, by the API's way to ask for a list.
static uint32_t listed(uint32_t *count, const void *elements, uint32_t all) {
    if (!*count || *count > all) *count = all;
    return elements ? *count : 0;
}

CALL(zeInit, (ze_init_flags_t), {})

CALL(zeDriverGet, (uint32_t *count, ze_driver_handle_t *drivers), {
    if (listed(count, drivers, 1)) *drivers = DRIVER;
})

CALL(zeDriverGetProperties, (ze_driver_handle_t driver, ze_driver_properties_t *out), {
    require(driver == DRIVER, "got an unknown driver");
    described(out, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES)->driverVersion = 1;
})

CALL(zeDeviceGet, (ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *devices), {
    require(driver == DRIVER, "got an unknown driver");
    if (listed(count, devices, 1)) *devices = DEVICE;
})

CALL(zeDeviceGetProperties, (ze_device_handle_t device, ze_device_properties_t *out), {
    check(device);
    described(out, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2)->type = ZE_DEVICE_TYPE_GPU;
    out->vendorId = 0x8086;
    out->deviceId = IS_MODEST ? 0x9a49 : 0x0bd5;  // Tiger Lake, or Ponte Vecchio
    out->flags = IS_MODEST ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0;
    out->maxMemAllocSize = MEMORY;
    out->numSlices = 1, out->numSubslicesPerSlice = 2, out->numEUsPerSubslice = 8;
    out->timerResolution = CLOCK_RATE, out->timestampValidBits = CLOCK_BITS;
    strcpy(out->name, "Mock GPU");
})

CALL(zeDeviceGetComputeProperties, (ze_device_handle_t device, ze_device_compute_properties_t *out), {
    check(device);
    described(out, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES)->maxSharedLocalMemory = SHARED_BYTES;
    out->maxTotalGroupSize = out->maxGroupSizeX = out->maxGroupSizeY = out->maxGroupSizeZ = GROUP_ITEMS;
    out->maxGroupCountX = out->maxGroupCountY = out->maxGroupCountZ = UINT32_MAX;
})

CALL(zeDeviceGetModuleProperties, (ze_device_handle_t device, ze_device_module_properties_t *out), {
    check(device);
    described(out, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES)->spirvVersionSupported = ZE_MAKE_VERSION(1, 4);
    out->flags = IS_MODEST ? 0 : ZE_DEVICE_MODULE_FLAG_FP64 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS;
    out->fp32flags = ZE_DEVICE_FP_FLAG_DENORM | ZE_DEVICE_FP_FLAG_INF_NAN | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST |
                     ZE_DEVICE_FP_FLAG_FMA;
    out->maxArgumentsSize = ARGUMENT_BYTES;
})

CALL(zeDeviceGetMemoryProperties, (ze_device_handle_t device, uint32_t *count, ze_device_memory_properties_t *out), {
    check(device);
    if (listed(count, out, 1)) described(out, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES)->totalSize = MEMORY;
})

CALL(zeDeviceGetMemoryAccessProperties, (ze_device_handle_t device, ze_device_memory_access_properties_t *out), {
    check(device);
    auto usable = ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
    described(out, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES)->hostAllocCapabilities = usable;
    out->deviceAllocCapabilities = usable;
    out->sharedSingleDeviceAllocCapabilities = usable | (IS_MODEST ? 0 : ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT);
})

// The first group only copies, so that a program has to look for the right one.
CALL(zeDeviceGetCommandQueueGroupProperties,
     (ze_device_handle_t device, uint32_t *count, ze_command_queue_group_properties_t *out), {
    check(device);
    for (uint32_t n = 0, end = listed(count, out, 2); n < end; n++) {
        described(out + n, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES)->numQueues = 1;
        out[n].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        if (n == COMPUTE_ORDINAL) out[n].flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    }
})

CALL(zeContextCreate, (ze_driver_handle_t driver, const ze_context_desc_t *description, ze_context_handle_t *out), {
    require(driver == DRIVER, "got an unknown driver");
    described(description, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    *out = (ze_context_handle_t)make<Context>(nullptr);
})

CALL(zeContextDestroy, (ze_context_handle_t context), { destroy(find<Context>(context)); })

static char *map_pages(size_t size, int access) {
    return (char *)mmap(nullptr, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void *allocate(ze_context_handle_t context, size_t size, size_t alignment, bool is_visible) {
    require(size && !(alignment & (alignment - 1)) && alignment <= 4096, "got a bad size or alignment");
    if (size > MEMORY) throw Refusal{ZE_RESULT_ERROR_UNSUPPORTED_SIZE};
    if (allocated + size > MEMORY) throw Refusal{ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY};
    auto *allocation = make<Allocation>(find<Context>(context));
    allocated += allocation->size = size;
    allocation->bytes = map_pages(size, PROT_READ | PROT_WRITE);
    allocation->address = is_visible ? allocation->bytes : map_pages(size, PROT_NONE);
    memset(allocation->bytes, 0xA5, std::min<size_t>(size, 1 << 16));  // new memory need not be zero
    allocations[allocation->address] = allocation;
    return allocation->address;
}

Place locate(const void *address, size_t size, Object *context) {
    auto after = allocations.upper_bound((const char *)address);
    require(after != allocations.begin(), "got an address that the device can't reach");
    Allocation *allocation = std::prev(after)->second;
    size_t offset = (const char *)address - allocation->address;
    require(offset <= allocation->size && size <= allocation->size - offset, "got a range that the device can't reach");
    require(allocation->parent == context, "got memory of another context");
    return {allocation, allocation->bytes + offset};
}

CALL(zeMemAllocDevice, (ze_context_handle_t context, const ze_device_mem_alloc_desc_t *description, size_t size,
                        size_t alignment, ze_device_handle_t device, void **out), {
    check(device);
    described(description, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    *out = allocate(context, size, alignment, false);
})

CALL(zeMemAllocHost, (ze_context_handle_t context, const ze_host_mem_alloc_desc_t *description, size_t size,
                      size_t alignment, void **out), {
    described(description, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    *out = allocate(context, size, alignment, true);
})

CALL(zeMemAllocShared, (ze_context_handle_t context, const ze_device_mem_alloc_desc_t *on_device,
                        const ze_host_mem_alloc_desc_t *on_host, size_t size, size_t alignment,
                        ze_device_handle_t device, void **out), {
    check(device);
    described(on_device, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    described(on_host, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    *out = allocate(context, size, alignment, true);
})

CALL(zeContextMakeMemoryResident, (ze_context_handle_t context, ze_device_handle_t device, void *address, size_t size), {
    check(device);
    locate(address, size, find<Context>(context));
})

CALL(zeMemFree, (ze_context_handle_t context, void *address), {
    Allocation *allocation = locate(address, 1, find<Context>(context)).allocation;
    require(allocation->address == address, "got an address inside an allocation");
    destroy(allocation);
    allocations.erase(allocation->address);
    allocated -= allocation->size;
    munmap(allocation->bytes, allocation->size);
    if (allocation->address != allocation->bytes) munmap(allocation->address, allocation->size);
})
