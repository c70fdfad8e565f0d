// Devices and their primary contexts. Device 0 has compute capability 9.0, and the others 7.5.
#include <algorithm>
#include <cstdio>

#include "state.h"

size_t total_memory() { return setting("STAND_IN_MEMORY", 4L << 30); }

static bool exists(CUdevice device) { return device >= 0 && size_t(device) < state.contexts.size(); }

CUresult cuDeviceGetCount(int *count) {
    ENTER(cuDeviceGetCount, start);
    *count = state.contexts.size();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ENTER(cuDeviceGetName, start);
    REQUIRE(exists(device));
    snprintf(name, length, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(cuDeviceTotalMem, start);
    REQUIRE(exists(device));
    *bytes = total_memory();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(cuDeviceGetAttribute, start);
    REQUIRE(exists(device));
    int capability = device == 0 ? setting("STAND_IN_CAPABILITY", 90) : 75;
    const std::map<CUdevice_attribute, int> known = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 2147483647},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
    };
    REQUIRE(known.count(attribute));
    *value = known.at(attribute);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *primary, CUdevice device) {
    ENTER(cuDevicePrimaryCtxRetain, start);
    REQUIRE(exists(device));
    *primary = &state.contexts[device];
    (*primary)->device = device;
    (*primary)->retains++;
    if (!(*primary)->legacy) (*primary)->legacy = open_stream(*primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER(cuDevicePrimaryCtxRelease, start);
    REQUIRE(exists(device) && state.contexts[device].retains > 0);
    CUcontext primary = &state.contexts[device];
    if (--primary->retains || primary->broken) return CUDA_SUCCESS;
    // The real driver would free these now, unless another library holds the context too.
    auto none_left = [&](const auto &objects) {
        return std::none_of(objects.begin(), objects.end(), [&](auto object) { return object->context == primary; });
    };
    for (const auto &[address, allocation] : state.allocations) REQUIRE(allocation.context != primary);
    REQUIRE(none_left(state.streams));
    REQUIRE(none_left(state.events));
    REQUIRE(none_left(state.modules));
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *current) {
    ENTER(cuCtxGetCurrent, start);
    *current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext pushed) {
    ENTER(cuCtxPushCurrent, start);
    auto is_pushed = [&](const CUctx_st &primary) { return &primary == pushed && primary.retains; };
    REQUIRE(std::any_of(state.contexts.begin(), state.contexts.end(), is_pushed));
    context_stack.push_back(pushed);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *popped) {
    ENTER(cuCtxPopCurrent, start);
    REQUIRE(!context_stack.empty());
    if (popped) *popped = context;
    context_stack.pop_back();
    return CUDA_SUCCESS;
}
