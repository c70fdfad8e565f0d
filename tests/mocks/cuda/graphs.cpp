// Graphs and capture, under NVIDIA's names and rules.
#include "state.h"

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    SERVE(start, return exchange_mode(call, (int *)mode));
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    SERVE(context, return begin_capture(call, stream, mode));
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) { SERVE(context, return end_capture(call, stream, graph)); }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    SERVE(context, return capture_info(call, stream, status, nullptr, nullptr));
}
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *number, CUgraph *graph,
                                const CUgraphNode **, const CUgraphEdgeData **, size_t *count) {
    SERVE(context, if (count) *count = 0; return capture_info(call, stream, status, number, graph));
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    SERVE(context, REQUIRE(flags == 0); return create_graph(call, graph));
}
CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *given) {
    SERVE(context, {
        Task task;
        REQUIRE(!given->kern && !given->ctx);
        TRY(checked_launch(call, given->func, {given->gridDimX, given->gridDimY, given->gridDimZ},
                           {given->blockDimX, given->blockDimY, given->blockDimZ}, given->sharedMemBytes,
                           given->kernelParams, given->extra, task));
        return add_node(call, node, graph, after, count, task);
    });
}
CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_MEMCPY3D *given, CUcontext owner) {
    SERVE(context, {
        Task task;
        REQUIRE(owner == CUcontext(call.context) && given->WidthInBytes && given->Height == 1 && given->Depth == 1);
        REQUIRE(given->srcMemoryType == CU_MEMORYTYPE_UNIFIED && given->dstMemoryType == CU_MEMORYTYPE_UNIFIED);
        REQUIRE(!(given->srcXInBytes | given->srcY | given->srcZ | given->srcLOD) && !given->reserved0);
        REQUIRE(!(given->dstXInBytes | given->dstY | given->dstZ | given->dstLOD) && !given->reserved1);
        TRY(copy_task(call, given->dstDevice, given->srcDevice, given->WidthInBytes, task));
        return add_node(call, node, graph, after, count, task);
    });
}
CUresult cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_MEMSET_NODE_PARAMS *given, CUcontext owner) {
    SERVE(context, {
        Task task;
        REQUIRE(owner == CUcontext(call.context) && given->elementSize == 1 && given->width && given->height == 1);
        TRY(fill_task(call, given->dst, given->value, given->width, task));
        return add_node(call, node, graph, after, count, task);
    });
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    SERVE(context, REQUIRE(flags == 0); return instantiate(call, executable, graph));
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { SERVE(context, return launch_graph(call, graph, stream)); }
CUresult cuGraphDestroy(CUgraph graph) { GIVE_BACK(context, return destroy_graph(call, graph)); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { GIVE_BACK(context, return destroy_executable(call, graph)); }

struct CUuserObject_st {
    std::shared_ptr<void> token;
};

CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned count, unsigned flags) {
    SERVE(context, REQUIRE(count == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
          hand_out(object, state.others, new CUuserObject_st{std::shared_ptr<void>(argument, destroy)}));
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
    SERVE(context, REQUIRE(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE);
          REQUIRE_HANDLE(state.graphs.count(graph) && state.others.erase(object));
          ((Graph *)graph)->tokens.push_back(object->token); delete object);
}
