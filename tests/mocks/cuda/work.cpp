// Memory, streams, events and modules, under NVIDIA's names and rules.
#include <unistd.h>

#include <cstdio>

#include "state.h"

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    SERVE(context, *total = total_memory(); *free = *total - call.context->used);
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { SERVE(context, return allocate(call, address, size, false)); }
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    SERVE(context, REQUIRE(flags == CU_MEM_ATTACH_GLOBAL); return allocate(call, address, size, false));
}
CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    SERVE(context, REQUIRE(flags == (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
          return allocate(call, address, size, true));
}
CUresult cuMemFree(CUdeviceptr address) { GIVE_BACK(context, return release(call, address, false)); }
CUresult cuMemFreeHost(void *address) { GIVE_BACK(context, return release(call, uintptr_t(address), true)); }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    SERVE(start, {
        bool wants_type = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        REQUIRE(wants_type || attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        for (const auto &[start, allocation] : state.allocations) {
            if (address - start >= allocation.size) continue;
            int type = allocation.pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
            *static_cast<int *>(value) = wants_type ? type : allocation.context->device;
            return SUCCESS;
        }
        return INVALID_VALUE;
    });
}
CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    SERVE(context, return copy(call, target, source, size, stream));
}
CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
    SERVE(context, return fill(call, target, value, size, stream));
}

CUresult cuCtxSynchronize() { SERVE(context, return synchronize_context(call)); }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    SERVE(context, REQUIRE(flags == CU_STREAM_NON_BLOCKING); return create_stream(call, stream));
}
CUresult cuStreamDestroy(CUstream stream) { GIVE_BACK(context, return destroy_stream(call, stream)); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext *owner) {
    SERVE(context, REQUIRE_HANDLE(state.streams.count(stream)); *owner = CUcontext(((Stream *)stream)->context));
}
CUresult cuStreamSynchronize(CUstream stream) { SERVE(context, return synchronize_stream(call, stream)); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    SERVE(context, REQUIRE(flags == 0); return wait_in_stream(call, stream, event));
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    SERVE(context, REQUIRE(flags == CU_EVENT_DEFAULT || flags == CU_EVENT_DISABLE_TIMING);
          return create_event(call, event, flags == CU_EVENT_DEFAULT));
}
CUresult cuEventDestroy(CUevent event) { GIVE_BACK(context, return destroy_event(call, event)); }
CUresult cuEventRecord(CUevent event, CUstream stream) { SERVE(context, return record_event(call, event, stream)); }
CUresult cuEventQuery(CUevent event) { SERVE(context, return query_event(call, event)); }
CUresult cuEventSynchronize(CUevent event) { SERVE(context, return synchronize_event(call, event)); }
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    SERVE(context, return time_events(call, milliseconds, start, end));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    SERVE(context, return load_module(call, module, image));
}
CUresult cuModuleUnload(CUmodule module) { GIVE_BACK(context, return unload_module(call, module)); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    SERVE(context, return find_function(call, function, module, symbol));
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    SERVE(context, {
        if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return most_threads(call, value, function);
        REQUIRE_HANDLE(state.functions.count(function));
        bool is_static = attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        REQUIRE(is_static || attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
        *value = is_static ? 0 : ((Function *)function)->most_shared;
    });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    SERVE(context, REQUIRE_HANDLE(state.functions.count(function));
          REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 227 * 1024);
          ((Function *)function)->most_shared = value);
}
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    SERVE(context, REQUIRE_HANDLE(state.functions.count(function)); auto kernel = ((Function *)function)->kernel;
          REQUIRE(index < kernel->count); *offset = kernel->offsets[index]; *size = kernel->sizes[index]);
}

Result checked_launch(Call &call, void *function, mock::Triple grid, mock::Triple block, unsigned shared_bytes,
                      void **pointers, void **extra, Task &task) {
    REQUIRE_HANDLE(state.functions.count(function));
    REQUIRE(block.z <= 64 && shared_bytes <= unsigned(((Function *)function)->most_shared) && !pointers);
    if (shared_bytes) state.calls["bytes of shared memory"] += shared_bytes;
    REQUIRE(!extra || (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE));
    REQUIRE(!extra || extra[4] == CU_LAUNCH_PARAM_END);
    return launch_task(call, function, grid, block, extra, task);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **pointers,
                        void **extra) {
    SERVE(context, return launch_kernel(call, function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                                        shared_bytes, stream, pointers, extra));
}

struct CUlinkState_st {
    std::string image;
    char *log = nullptr;
    size_t log_size = 0;
    void **values = nullptr;  // the caller's, which must last as long as the linker
};

CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *linker) {
    SERVE(context, {
        REQUIRE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER);
        REQUIRE(options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
        auto made = new CUlinkState_st{"", (char *)values[0], unsigned(size_t(values[1])), values};
        hand_out(linker, state.others, made);
    });
}

// There is no assembler here: PTX is good if it came from NVRTC, and is its own image.
CUresult cuLinkAddData(CUlinkState linker, CUjitInputType kind, void *data, size_t size, const char *name,
                       unsigned count, CUjit_option *, void **) {
    const char *text = static_cast<char *>(data);
    SERVE(context, {
        REQUIRE_HANDLE(state.others.count(linker));
        REQUIRE(kind == CU_JIT_INPUT_PTX && count == 0 && size > 0 && text[size - 1] == 0);
        REQUIRE(linker->values[0] == linker->log);
        if (access((getenv("MOCK_PROGRAMS") + ("/" + image_name(text) + ".sh")).c_str(), R_OK)) {
            snprintf(linker->log, linker->log_size, "ptxas %s, line 1; fatal   : not from NVRTC", name);
            return CUDA_ERROR_INVALID_PTX;
        }
        linker->image = text;
    });
}

CUresult cuLinkComplete(CUlinkState linker, void **image, size_t *size) {
    SERVE(context, REQUIRE_HANDLE(state.others.count(linker)); *image = linker->image.data();
          *size = linker->image.size() + 1);
}

CUresult cuLinkDestroy(CUlinkState linker) {
    GIVE_BACK(context, REQUIRE_HANDLE(state.others.erase(linker)); delete linker);
}
