// Devices and their primary contexts. Device 0 has compute capability 9.0, and the others 7.5.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "state.h"

static thread_local std::vector<Context *> context_stack;

Context *current_context() {
    return context_stack.empty() || !context_stack.back()->retains ? nullptr : context_stack.back();
}

Result after_fork(const std::string &) { return NOT_INITIALIZED; }

Result answer(Result result) { return result; }

bool is_default_stream(void *handle) { return handle == nullptr || handle == CU_STREAM_LEGACY; }

static int capability_of(int device) { return device == 0 ? setting("MOCK_CAPABILITY", 90) : 75; }

bool runs(const Context &context, const std::string &architecture, const void *image) {
    int built_for = std::stoi(architecture), capability = capability_of(context.device);
    bool is_cubin = !memcmp(image, ELFMAG, SELFMAG);
    return built_for <= capability && (!is_cubin || built_for / 10 == capability / 10);
}

CUresult cuInit(unsigned flags) { SERVE(nothing, REQUIRE(flags == 0); return start_devices()); }

CUresult cuDriverGetVersion(int *version) { SERVE(nothing, *version = setting("MOCK_VERSION", 13000)); }

CUresult cuDeviceGetCount(int *count) { SERVE(start, *count = state.contexts.size()); }

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    SERVE(start, REQUIRE(exists(device)); snprintf(name, length, "Mock GPU"));
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    SERVE(start, REQUIRE(exists(device)); *bytes = total_memory());
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    const std::map<CUdevice_attribute, int> known = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability_of(device) / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability_of(device) % 10},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, 0},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 * 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 2147483647},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
    };
    SERVE(start, REQUIRE(exists(device) && known.count(attribute)); *value = known.at(attribute));
}

static Result retain(Call &call, CUcontext *handle, CUdevice device) {
    REQUIRE(exists(device));
    Context *primary = &state.contexts[device];
    primary->retains++;
    if (!primary->legacy) primary->legacy = open_stream(primary);
    *handle = CUcontext(primary);
    return SUCCESS;
}

template <class T> static bool none_left(const std::set<void *> &objects, const Context *primary) {
    auto is_its = [&](void *object) { return static_cast<T *>(object)->context == primary; };
    return std::none_of(objects.begin(), objects.end(), is_its);
}

static Result let_go(Call &call, CUdevice device) {
    REQUIRE(exists(device) && state.contexts[device].retains > 0);
    Context *primary = &state.contexts[device];
    if (--primary->retains || primary->broken) return SUCCESS;
    // The real driver would free these now, unless another library holds the context too.
    for (const auto &[address, allocation] : state.allocations) REQUIRE(allocation.context != primary);
    REQUIRE(none_left<Stream>(state.streams, primary));
    REQUIRE(none_left<Event>(state.events, primary));
    REQUIRE(none_left<Module>(state.modules, primary));
    return SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *primary, CUdevice device) {
    SERVE(start, return retain(call, primary, device));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { GIVE_BACK(start, return let_go(call, device)); }

CUresult cuCtxGetCurrent(CUcontext *current) { SERVE(start, *current = CUcontext(call.context)); }

CUresult cuCtxPushCurrent(CUcontext pushed) {
    auto is_pushed = [&](Context &primary) { return CUcontext(&primary) == pushed && primary.retains; };
    SERVE(start, REQUIRE(std::any_of(state.contexts.begin(), state.contexts.end(), is_pushed));
          context_stack.push_back((Context *)pushed));
}

CUresult cuCtxPopCurrent(CUcontext *popped) {
    GIVE_BACK(start, REQUIRE(!context_stack.empty()); if (popped) *popped = CUcontext(context_stack.back());
              context_stack.pop_back());
}
