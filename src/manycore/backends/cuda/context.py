"""A device's primary context, which PyTorch, CuPy and JAX use too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike import context
from manycore.backends.common.cudalike.signatures import KernelSignature
from manycore.backends.cuda import calls
from manycore.backends.cuda.calls import call, check
from manycore.errors import DeviceError

# The version whose signatures native/cudalike/driver.h declares.
_LAUNCH_ABI = 12000


def _address(name: bytes) -> int:
    flags = cu.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
    return int(call(cu.cuGetProcAddress, name, _LAUNCH_ABI, flags)[0])


class CudaContext(context.CudalikeContext):
    # The legacy stream, by DLPack's number. It is ordered with each thread's own default stream (2) too.
    default_stream = 1
    widest_grid = 2**63  # only the number of blocks is limited
    fork_guard = calls.fork_guard

    def __init__(self, ordinal: int) -> None:
        super().__init__(f"cuda:{ordinal}")
        names = (b"cuLaunchKernel", b"cuStreamIsCapturing", b"cuThreadExchangeStreamCaptureMode")
        stack = (b"cuCtxGetCurrent", b"cuCtxPushCurrent", b"cuCtxPopCurrent")
        functions = [_address(name) for name in (*names, *stack)]
        self.event_waits = _address(b"cuEventQuery"), _address(b"cuEventSynchronize")
        self._ordinal = ordinal
        self._handle = call(cu.cuDevicePrimaryCtxRetain, ordinal)
        self.launcher = context.DriverFunctions(int(self._handle), *functions)

    def close(self) -> None:
        was_open = not self.closed
        super().close()
        if was_open and not self.fork_guard.forked:
            cu.cuDevicePrimaryCtxRelease(self._ordinal)

    def enter(self) -> None:
        call(cu.cuCtxPushCurrent, self._handle)

    def leave(self, previous: None) -> None:
        cu.cuCtxPopCurrent()

    def invoke(self, function: Callable[..., Any], *arguments: object) -> Any:
        return call(function, *arguments)

    def raise_launch_error(self, status: int) -> None:
        check(status, "cuLaunchKernel")

    def check_wait(self, status: int) -> None:
        check(status, "cuEventSynchronize")

    def synchronize(self) -> None:
        self.call(cu.cuCtxSynchronize)

    def free_memory(self) -> int:
        return int(self.call(cu.cuMemGetInfo)[0])

    def allocate(self, size: int, kind: hal.MemoryKind) -> int:
        if kind == "device":
            return int(self.call(cu.cuMemAlloc, size))
        if kind == "pinned":
            return int(self.call(cu.cuMemHostAlloc, size, cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP))
        return int(self.call(cu.cuMemAllocManaged, size, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL))

    def release(self, address: int, kind: hal.MemoryKind) -> None:
        self.free(cu.cuMemFreeHost if kind == "pinned" else cu.cuMemFree, address)

    def copy(self, stream: int, target: int, source: int, size: int, event: int = 0) -> None:
        with self.current():
            call(cu.cuMemcpyAsync, target, source, size, stream)
            if event:
                call(cu.cuEventRecord, event, stream)

    def clear(self, stream: int, address: int, size: int) -> None:
        self.call(cu.cuMemsetD8Async, address, 0, size, stream)

    def create_stream(self) -> int:
        return int(self.call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def borrow_stream(self, stream: Any) -> int:
        handle = context.stream_handle(int(stream) if isinstance(stream, cu.CUstream) else stream, "CUDA")
        if handle <= 2:
            return self.default_stream
        if int(self.call(cu.cuStreamGetCtx, handle)) != int(self._handle):
            raise DeviceError(f"the stream {handle:#x} is not of the primary context of {self.name}")
        return handle

    def destroy_stream(self, stream: int) -> None:
        self.free(cu.cuStreamDestroy, stream)

    def synchronize_stream(self, stream: int) -> None:
        self.call(cu.cuStreamSynchronize, stream)

    def wait_in_stream(self, stream: int, event: int) -> None:
        self.call(cu.cuStreamWaitEvent, stream, event, 0)

    def create_event(self, timed: bool) -> int:
        flags = cu.CUevent_flags.CU_EVENT_DEFAULT if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
        return int(self.call(cu.cuEventCreate, flags))

    def destroy_event(self, event: int) -> None:
        self.free(cu.cuEventDestroy, event)

    def record_event(self, event: int, stream: int) -> None:
        self.call(cu.cuEventRecord, event, stream)

    def is_reached(self, event: int) -> bool:
        with self.current():
            (status,) = cu.cuEventQuery(event)
        if status == cu.CUresult.CUDA_ERROR_NOT_READY:
            return False
        check(status, "cuEventQuery")
        return True

    def synchronize_event(self, event: int) -> None:
        self.call(cu.cuEventSynchronize, event)

    def milliseconds_between(self, start: int, end: int) -> float:
        return float(self.call(cu.cuEventElapsedTime, start, end))

    def load_module(self, image: bytes) -> int:
        return int(self.call(cu.cuModuleLoadData, image))

    def unload_module(self, module: int) -> None:
        self.free(cu.cuModuleUnload, module)

    def function(self, module: int, symbol: str) -> tuple[int, int]:
        function = self.call(cu.cuModuleGetFunction, module, symbol.encode())
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        return int(function), self.call(cu.cuFuncGetAttribute, limit, function)

    def allow_shared_memory(self, function: int, size: int) -> int:
        allowed = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        static = self.call(cu.cuFuncGetAttribute, cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        most = calls.attribute(self._ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - int(static)
        if self.call(cu.cuFuncGetAttribute, allowed, function) < size <= most:
            self.call(cu.cuFuncSetAttribute, function, allowed, most)  # not `size`: another thread may ask for more
        return most

    def parameter_offsets(self, function: int, signature: KernelSignature) -> list[int]:
        return [self.call(cu.cuFuncGetParamInfo, function, index)[0] for index in range(len(signature.declared))]

    def create_graph(self) -> int:
        return int(call(cu.cuGraphCreate, 0))

    def add_clear(self, graph: int, address: int, size: int) -> int:
        fields = cu.CUDA_MEMSET_NODE_PARAMS()
        fields.dst, fields.value, fields.elementSize, fields.width, fields.height = address, 0, 1, size, 1
        return int(call(cu.cuGraphAddMemsetNode, graph, *_after(None), fields, self._handle))

    def add_copy(self, graph: int, after: int | None, target: int, source: int, size: int) -> int:
        fields = cu.CUDA_MEMCPY3D()
        fields.srcMemoryType = fields.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        fields.dstDevice, fields.srcDevice = target, source
        fields.WidthInBytes, fields.Height, fields.Depth = size, 1, 1
        return int(call(cu.cuGraphAddMemcpyNode, graph, *_after(after), fields, self._handle))

    def add_launch(self, graph: int, after: int | None, node: context.KernelNode) -> int:
        fields = cu.CUDA_KERNEL_NODE_PARAMS()
        fields.func = node.function
        fields.gridDimZ, fields.gridDimY, fields.gridDimX = node.blocks
        fields.blockDimZ, fields.blockDimY, fields.blockDimX = node.block
        fields.sharedMemBytes = node.shared
        with node.extra(end=0) as fields.extra:
            return int(call(cu.cuGraphAddKernelNode, graph, *_after(after), fields))

    def instantiate(self, graph: int) -> int:
        return int(call(cu.cuGraphInstantiate, graph, 0))

    def destroy_graph(self, graph: int) -> None:
        self.free(cu.cuGraphDestroy, graph)

    def launch_graph(self, executable: int, stream: int) -> None:
        self.call(cu.cuGraphLaunch, executable, stream)

    def destroy_executable(self, executable: int) -> None:
        self.free(cu.cuGraphExecDestroy, executable)

    def capture_of(self, stream: int) -> tuple[bool, int | None]:
        status, number, *_ = self.call(cu.cuStreamGetCaptureInfo, stream)
        is_active = status == cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE
        return bool(status), int(number) if is_active else None

    def watch_graph(self, stream: int) -> int:
        graph = self.call(cu.cuStreamGetCaptureInfo, stream)[2]
        flag, raise_flag = native.new_flag()
        no_sync = cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        token = self.call(cu.cuUserObjectCreate, flag, raise_flag, 1, no_sync)
        self.call(cu.cuGraphRetainUserObject, graph, token, 1, cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
        return flag


def _after(node: int | None) -> tuple[list[Any] | None, int]:
    return (None, 0) if node is None else ([cu.CUgraphNode(node)], 1)
