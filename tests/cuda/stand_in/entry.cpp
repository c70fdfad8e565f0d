// How the stand-in is found and steered. Each function is checked against NVIDIA's type for the version that it serves.
#include <cudaTypedefs.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "state.h"

State &state = *new State;  // never destroyed, as streams may still run at exit
std::atomic<bool> forked;
thread_local std::vector<CUcontext> context_stack;

long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

CUresult misuse(const char *name, const char *rule, CUresult result) {
    const char *path = getenv("STAND_IN_MISUSES");
    FILE *file = path ? fopen(path, "a") : nullptr;
    const char *test = getenv("PYTEST_CURRENT_TEST");
    fprintf(file ? file : stderr, "%s needs %s (%s)\n", name, rule, test ? test : "outside any test");
    if (file) fclose(file);
    return result;
}

CUresult enter(const char *name, Needs needs, Lock &lock) {
    if (forked) return CUDA_ERROR_NOT_INITIALIZED;
    lock = Lock(state.mutex);
    state.calls[name]++;
    auto failure = state.failures.find(name);
    if (failure != state.failures.end() && failure->second.after-- == 0) {
        CUresult result = failure->second.result;
        state.failures.erase(failure);
        return result;
    }
    if (needs != Needs::nothing && !state.started) return misuse(name, "cuInit", CUDA_ERROR_NOT_INITIALIZED);
    if (needs != Needs::context) return CUDA_SUCCESS;
    if (context_stack.empty() || !context_stack.back()->retains)
        return misuse(name, "a current context", CUDA_ERROR_INVALID_CONTEXT);
    return context_stack.back()->broken;
}

CUresult cuInit(unsigned flags) {
    ENTER(cuInit, nothing);
    REQUIRE(flags == 0);
    if (state.started) return CUDA_SUCCESS;
    state.contexts.resize(setting("STAND_IN_DEVICES", 1));
    if (state.contexts.empty()) return CUDA_ERROR_NO_DEVICE;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    state.started = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(cuDriverGetVersion, nothing);
    *version = setting("STAND_IN_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **text) {
    *text = "from the stand-in";
    return CUDA_SUCCESS;
}

#define SERVE_UNTIL(name, version, next) {#name, version, next, (void *)static_cast<PFN_##name##_v##version>(name)}
#define SERVE(name, version) {#name, version, 1 << 30, (void *)static_cast<PFN_##name##_v##version>(name)}

static const struct { const char *name; int version, next; void *function; } served[] = {
    SERVE(cuInit, 2000), SERVE(cuDriverGetVersion, 2020), SERVE(cuGetErrorString, 6000),
    SERVE(cuGetProcAddress, 12000),
    SERVE(cuDeviceGetCount, 2000), SERVE(cuDeviceGetName, 2000), SERVE(cuDeviceTotalMem, 3020),
    SERVE(cuDeviceGetAttribute, 2000), SERVE(cuDevicePrimaryCtxRetain, 7000), SERVE(cuDevicePrimaryCtxRelease, 11000),
    SERVE(cuCtxGetCurrent, 4000), SERVE(cuCtxPushCurrent, 4000), SERVE(cuCtxPopCurrent, 4000),
    SERVE_UNTIL(cuCtxSynchronize, 2000, 13000),
    SERVE(cuMemGetInfo, 3020), SERVE(cuMemAlloc, 3020), SERVE(cuMemAllocManaged, 6000), SERVE(cuMemHostAlloc, 2020),
    SERVE(cuMemFree, 3020), SERVE(cuMemFreeHost, 2000), SERVE(cuMemcpyAsync, 4000), SERVE(cuMemsetD8Async, 3020),
    SERVE(cuStreamCreate, 2000), SERVE(cuStreamDestroy, 4000), SERVE_UNTIL(cuStreamGetCtx, 9020, 12050),
    SERVE(cuStreamSynchronize, 2000), SERVE(cuStreamWaitEvent, 3020),
    SERVE(cuEventCreate, 2000), SERVE(cuEventDestroy, 4000), SERVE(cuEventRecord, 2000), SERVE(cuEventQuery, 2000),
    SERVE(cuEventSynchronize, 2000), SERVE(cuEventElapsedTime, 12080),
    SERVE(cuModuleLoadData, 2000), SERVE(cuModuleUnload, 2000), SERVE(cuModuleGetFunction, 2000),
    SERVE(cuFuncGetAttribute, 2020), SERVE(cuFuncGetParamInfo, 12040), SERVE(cuLaunchKernel, 4000),
    SERVE(cuLinkCreate, 6050), SERVE(cuLinkAddData, 6050), SERVE(cuLinkComplete, 5050), SERVE(cuLinkDestroy, 5050),
};

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *found) {
    *function = nullptr;
    for (const auto &entry : served)
        if (!strcmp(entry.name, name) && entry.version <= version && version < entry.next) *function = entry.function;
    if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) *function = nullptr;
    if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

// Makes one call of `name` fail with `result`, after `after` more have gone through. A result of 0 calls that off.
extern "C" void stand_in_fail(const char *name, int result, int after) {
    Lock lock(state.mutex);
    if (result) state.failures[name] = {CUresult(result), after};
    else state.failures.erase(name);
}

extern "C" long stand_in_calls(const char *name) {
    Lock lock(state.mutex);
    return state.calls[name];
}

// The allocations, streams, modules and linkers that have not been given back.
extern "C" long stand_in_live() {
    Lock lock(state.mutex);
    return state.allocations.size() + state.streams.size() + state.modules.size() + state.linkers.size();
}
