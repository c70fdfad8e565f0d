// Graphs and capture, under AMD's names and rules.
#include "state.h"

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
    SERVE(start, return exchange_mode(call, (int *)mode));
}
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
    SERVE(context, return begin_capture(call, stream, mode));
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
    SERVE(context, return end_capture(call, stream, graph));
}
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
    SERVE(context, return capture_info(call, stream, status, nullptr, nullptr));
}
hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus *status, unsigned long long *number) {
    SERVE(context, return capture_info(call, stream, status, number, nullptr));
}

hipError_t hipGraphCreate(hipGraph_t *graph, unsigned flags) {
    SERVE(context, REQUIRE(flags == 0); return create_graph(call, graph));
}
hipError_t hipGraphAddKernelNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after, size_t count,
                                 const hipKernelNodeParams *given) {
    SERVE(context, {
        Task task;
        TRY(checked_launch(call, given->func, {given->gridDim.x, given->gridDim.y, given->gridDim.z},
                           {given->blockDim.x, given->blockDim.y, given->blockDim.z}, given->sharedMemBytes,
                           given->kernelParams, given->extra, task));
        return add_node(call, node, graph, after, count, task);
    });
}
hipError_t hipGraphAddMemcpyNode1D(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after, size_t count,
                                   void *target, const void *source, size_t size, hipMemcpyKind kind) {
    SERVE(context, {
        Task task;
        REQUIRE(kind == hipMemcpyDefault && size);
        TRY(copy_task(call, uintptr_t(target), uintptr_t(source), size, task));
        return add_node(call, node, graph, after, count, task);
    });
}
hipError_t hipGraphAddMemsetNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after, size_t count,
                                 const hipMemsetParams *given) {
    SERVE(context, {
        Task task;
        REQUIRE(given->elementSize == 1 && given->width && given->height == 1 && given->pitch >= given->width);
        TRY(fill_task(call, uintptr_t(given->dst), given->value, given->width, task));
        return add_node(call, node, graph, after, count, task);
    });
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph, unsigned long long flags) {
    SERVE(context, REQUIRE(flags == 0); return instantiate(call, executable, graph));
}
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
    SERVE(context, return launch_graph(call, graph, stream));
}
hipError_t hipGraphDestroy(hipGraph_t graph) { GIVE_BACK(context, return destroy_graph(call, graph)); }
hipError_t hipGraphExecDestroy(hipGraphExec_t graph) { GIVE_BACK(context, return destroy_executable(call, graph)); }
