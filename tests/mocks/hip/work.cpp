// Memory, streams, events and modules, under AMD's names and rules. Each call needs its objects' device to be current.
#include "state.h"

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
    SERVE(context, *total = total_memory(); *free = *total - call.context->used);
}
hipError_t hipMalloc(void **address, size_t size) { SERVE(context, return allocate(call, address, size, false)); }
hipError_t hipMallocManaged(void **address, size_t size, unsigned flags) {
    SERVE(context, REQUIRE(flags == hipMemAttachGlobal); return allocate(call, address, size, false));
}
hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) {
    SERVE(context, REQUIRE(flags == (hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent));
          return allocate(call, address, size, true));
}
hipError_t hipFree(void *address) { GIVE_BACK(context, return release(call, uintptr_t(address), false)); }
hipError_t hipHostFree(void *address) { GIVE_BACK(context, return release(call, uintptr_t(address), true)); }
hipError_t hipMemcpyAsync(void *target, const void *source, size_t size, hipMemcpyKind kind, hipStream_t stream) {
    SERVE(context, REQUIRE(kind == hipMemcpyDefault);
          return copy(call, uintptr_t(target), uintptr_t(source), size, stream));
}
hipError_t hipMemsetAsync(void *target, int value, size_t size, hipStream_t stream) {
    SERVE(context, return fill(call, uintptr_t(target), value, size, stream));
}

hipError_t hipDeviceSynchronize() { SERVE(context, return synchronize_context(call)); }
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    SERVE(context, REQUIRE(flags == hipStreamNonBlocking); return create_stream(call, stream));
}
hipError_t hipStreamDestroy(hipStream_t stream) { GIVE_BACK(context, return destroy_stream(call, stream)); }
// Newer than the headers. It does check its handle.
extern "C" hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t *device) {
    SERVE(context, if (!state.streams.count(stream)) return hipErrorContextIsDestroyed;
          *device = ((Stream *)stream)->context->device);
}
hipError_t hipStreamSynchronize(hipStream_t stream) { SERVE(context, return synchronize_stream(call, stream)); }
// The runtime refuses an event from before a capture too, for as long as the event's stream is in that capture.
static Result check_stream_of(Call &call, void *handle) {
    Event *event = static_cast<Event *>(handle);
    if (!state.events.count(handle) || !event->mark || event->capture || *event->stream_destroyed) return SUCCESS;
    UNCAPTURED(event->stream);
    return SUCCESS;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    SERVE(context, REQUIRE(flags == 0); TRY(check_stream_of(call, event)); return wait_in_stream(call, stream, event));
}

// The runtime follows an event's pointer to the stream that it was recorded on.
static bool outlives_its_stream(void *handle) {
    Event *event = static_cast<Event *>(handle);
    return state.events.count(handle) && event->mark && *event->stream_destroyed;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    SERVE(context, REQUIRE(flags == hipEventDefault || flags == hipEventDisableTiming);
          return create_event(call, event, flags == hipEventDefault));
}
hipError_t hipEventDestroy(hipEvent_t event) { GIVE_BACK(context, return destroy_event(call, event)); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    SERVE(context, return record_event(call, event, stream));
}
hipError_t hipEventQuery(hipEvent_t event) {
    SERVE(context, REQUIRE(!outlives_its_stream(event)); TRY(check_stream_of(call, event));
          return query_event(call, event));
}
hipError_t hipEventSynchronize(hipEvent_t event) {
    SERVE(context, REQUIRE(!outlives_its_stream(event)); TRY(check_stream_of(call, event));
          return synchronize_event(call, event));
}
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) {
    SERVE(context, return time_events(call, milliseconds, start, end));
}

// The runtime keeps a pointer to a module's image, and makes no copy.
static bool has_lost_its_image(void *handle) {
    Module *module = static_cast<Module *>(handle);
    return state.modules.count(handle) && image_name(module->image) != module->image_name;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    SERVE(context, return load_module(call, module, image));
}
hipError_t hipModuleUnload(hipModule_t module) {
    GIVE_BACK(context, REQUIRE(!has_lost_its_image(module)); return unload_module(call, module));
}
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *symbol) {
    SERVE(context, REQUIRE(!has_lost_its_image(module)); return find_function(call, function, module, symbol));
}
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function) {
    SERVE(context, {
        if (attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return most_threads(call, value, function);
        REQUIRE(attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES && state.functions.count(function));
        *value = 0;
    });
}

Result checked_launch(Call &call, void *function, mock::Triple grid, mock::Triple block, unsigned shared_bytes,
                      void **pointers, void **extra, Task &task) {
    REQUIRE(uint64_t(grid.x) * block.x <= UINT32_MAX && shared_bytes <= 64 * 1024 && !pointers);
    if (shared_bytes) state.calls["bytes of shared memory"] += shared_bytes;
    REQUIRE(!extra || (extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE));
    REQUIRE(!extra || (extra[4] == HIP_LAUNCH_PARAM_END && *static_cast<size_t *>(extra[3]) <= 4096));
    return launch_task(call, function, grid, block, extra, task);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void **pointers, void **extra) {
    SERVE(context, return launch_kernel(call, function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                                        shared_bytes, stream, pointers, extra));
}
