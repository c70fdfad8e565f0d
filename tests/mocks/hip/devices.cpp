// Devices, and each thread's current one. Device 0 is a gfx942, and the others are gfx1100.
#include <cstdio>
#include <cstring>
#include <utility>

#include "state.h"

static thread_local int current_device;
static thread_local Result last_error;

Context *current_context() { return exists(current_device) ? &state.contexts[current_device] : nullptr; }

// The real runtime doesn't notice a fork. It hangs or crashes.
Result after_fork(const std::string &name) { return misuse(name, "a process that was not forked", NOT_INITIALIZED); }

// The strictest of the releases: a later success doesn't clear an error, and "not ready" counts as one.
Result answer(Result result) { return result ? last_error = result : result; }

bool is_default_stream(void *handle) { return handle == nullptr; }

static std::string architecture_of(int device) {
    const char *first = getenv("MOCK_ARCHITECTURE");
    return device ? "gfx1100" : first ? first : "gfx942:sramecc+:xnack-";
}

bool runs(const Context &context, const std::string &architecture, const void *) {
    std::string own = architecture_of(context.device);
    return architecture == own || architecture == own.substr(0, own.find(':'));
}

static Result start_with_null_streams() {
    if (Result failure = start_devices()) return failure;
    for (Context &context : state.contexts)
        if (!context.legacy) context.legacy = open_stream(&context);
    return SUCCESS;
}

hipError_t hipInit(unsigned flags) { SERVE(nothing, REQUIRE(flags == 0); return start_with_null_streams()); }

hipError_t hipRuntimeGetVersion(int *version) { SERVE(nothing, *version = setting("MOCK_VERSION", 60342134)); }

hipError_t hipGetLastError() { return std::exchange(last_error, SUCCESS); }

const char *hipGetErrorString(hipError_t) { return "from the mock driver"; }

hipError_t hipGetDeviceCount(int *count) { SERVE(start, *count = state.contexts.size()); }

hipError_t hipGetDevice(int *device) { SERVE(start, *device = current_device); }

hipError_t hipSetDevice(int device) { SERVE(start, REQUIRE(exists(device)); current_device = device); }

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
    SERVE(start, REQUIRE(exists(device)); *bytes = total_memory());
}

// HIP 6 gave this structure its lasting layout. The headers are older, and AMD's bindings read it as they know it.
struct Properties {
    char name[256], before[904], gcnArchName[256], after[56];
};

extern "C" hipError_t hipGetDevicePropertiesR0600(Properties *properties, int device) {
    SERVE(start, {
        REQUIRE(exists(device));
        *properties = {"Mock GPU"};
        strcpy(properties->gcnArchName, architecture_of(device).c_str());
    });
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
    const std::map<hipDeviceAttribute_t, int> known = {
        {hipDeviceAttributeConcurrentManagedAccess, 1},
        {hipDeviceAttributeIntegrated, 0},
        {hipDeviceAttributeMultiprocessorCount, 4},
        {hipDeviceAttributeMaxSharedMemoryPerBlock, 64 * 1024},
        {hipDeviceAttributeMaxThreadsPerBlock, 1024},
        {hipDeviceAttributeMaxBlockDimX, 1024},
        {hipDeviceAttributeMaxBlockDimY, 1024},
        {hipDeviceAttributeMaxBlockDimZ, 1024},
        {hipDeviceAttributeMaxGridDimX, 2147483647},
        {hipDeviceAttributeMaxGridDimY, 65535},
        {hipDeviceAttributeMaxGridDimZ, 65535},
    };
    SERVE(start, REQUIRE(exists(device) && known.count(attribute)); *value = known.at(attribute));
}
