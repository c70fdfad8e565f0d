// How the mock driver is found. Each function is checked against NVIDIA's type for the version that it serves.
#include <cudaTypedefs.h>

#include <cstring>

#include "state.h"

CUresult cuGetErrorString(CUresult, const char **text) {
    *text = "from the mock driver";
    return CUDA_SUCCESS;
}

#define OFFER_UNTIL(name, version, next) {#name, version, next, (void *)static_cast<PFN_##name##_v##version>(name)}
#define OFFER(name, version) {#name, version, 1 << 30, (void *)static_cast<PFN_##name##_v##version>(name)}

static const struct { const char *name; int version, next; void *function; } offered[] = {
    OFFER(cuInit, 2000), OFFER(cuDriverGetVersion, 2020), OFFER(cuGetErrorString, 6000),
    OFFER(cuGetProcAddress, 12000),
    OFFER(cuDeviceGetCount, 2000), OFFER(cuDeviceGetName, 2000), OFFER(cuDeviceTotalMem, 3020),
    OFFER(cuDeviceGetAttribute, 2000), OFFER(cuDevicePrimaryCtxRetain, 7000), OFFER(cuDevicePrimaryCtxRelease, 11000),
    OFFER(cuCtxGetCurrent, 4000), OFFER(cuCtxPushCurrent, 4000), OFFER(cuCtxPopCurrent, 4000),
    OFFER_UNTIL(cuCtxSynchronize, 2000, 13000),
    OFFER(cuMemGetInfo, 3020), OFFER(cuMemAlloc, 3020), OFFER(cuMemAllocManaged, 6000), OFFER(cuMemHostAlloc, 2020),
    OFFER(cuMemFree, 3020), OFFER(cuMemFreeHost, 2000), OFFER(cuMemcpyAsync, 4000), OFFER(cuMemsetD8Async, 3020),
    OFFER(cuPointerGetAttribute, 4000),
    OFFER(cuStreamCreate, 2000), OFFER(cuStreamDestroy, 4000), OFFER_UNTIL(cuStreamGetCtx, 9020, 12050),
    OFFER(cuStreamSynchronize, 2000), OFFER(cuStreamWaitEvent, 3020),
    OFFER(cuEventCreate, 2000), OFFER(cuEventDestroy, 4000), OFFER(cuEventRecord, 2000), OFFER(cuEventQuery, 2000),
    OFFER(cuEventSynchronize, 2000), OFFER(cuEventElapsedTime, 12080),
    OFFER(cuModuleLoadData, 2000), OFFER(cuModuleUnload, 2000), OFFER(cuModuleGetFunction, 2000),
    OFFER(cuFuncGetAttribute, 2020), OFFER(cuFuncGetParamInfo, 12040), OFFER(cuLaunchKernel, 4000),
    OFFER(cuThreadExchangeStreamCaptureMode, 10010), OFFER(cuStreamBeginCapture, 10010),
    OFFER(cuStreamEndCapture, 10000), OFFER(cuStreamIsCapturing, 10000), OFFER(cuStreamGetCaptureInfo, 12030),
    OFFER(cuGraphCreate, 10000), OFFER(cuGraphAddKernelNode, 12000), OFFER(cuGraphAddMemcpyNode, 10000),
    OFFER(cuGraphAddMemsetNode, 10000), OFFER(cuGraphInstantiateWithFlags, 11040), OFFER(cuGraphLaunch, 10000),
    OFFER(cuGraphDestroy, 10000), OFFER(cuGraphExecDestroy, 10000), OFFER(cuUserObjectCreate, 11030),
    OFFER(cuGraphRetainUserObject, 11030),
    OFFER(cuFuncSetAttribute, 9000),
    OFFER(cuLinkCreate, 6050), OFFER(cuLinkAddData, 6050), OFFER(cuLinkComplete, 5050), OFFER(cuLinkDestroy, 5050),
};

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *found) {
    *function = nullptr;
    for (const auto &entry : offered)
        if (!strcmp(entry.name, name) && entry.version <= version && version < entry.next) *function = entry.function;
    if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) *function = nullptr;
    if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
