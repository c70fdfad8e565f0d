"""One device of the HIP runtime. HIP has no contexts to keep: only each thread's current device."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from rocm.bindings import hip

from manycore import hal
from manycore.backends.common.cudalike import context
from manycore.backends.common.cudalike.signatures import KernelSignature
from manycore.backends.hip import calls, libraries
from manycore.backends.hip.calls import call, check
from manycore.errors import DeviceError

_PINNED = hip.hipHostMallocPortable | hip.hipHostMallocMapped | hip.hipHostMallocCoherent


def _address(name: str) -> int:
    return ctypes.cast(libraries.load("amdhip64")[name], ctypes.c_void_p).value or 0


class HipContext(context.CudalikeContext):
    # The null stream of the current device. Its other names, 1 and 2, crash some calls of some releases.
    default_stream = 0
    widest_grid = 2**32 - 1
    hides_events = True
    fork_guard = calls.fork_guard

    def __init__(self, ordinal: int) -> None:
        super().__init__(f"hip:{ordinal}")
        self._ordinal = ordinal
        self._images: dict[int, bytes] = {}  # by module: the runtime goes on pointing into them
        self.event_waits = _address("hipEventQuery"), _address("hipEventSynchronize")
        self.launcher = context.DriverFunctions(
            ordinal,
            _address("hipModuleLaunchKernel"),
            _address("hipStreamIsCapturing"),
            _address("hipThreadExchangeStreamCaptureMode"),
            get_device=_address("hipGetDevice"),
            set_device=_address("hipSetDevice"),
        )

    def enter(self) -> int:
        previous: int = call(hip.hipGetDevice)
        if previous != self._ordinal:
            call(hip.hipSetDevice, self._ordinal)
        return previous

    def leave(self, previous: int) -> None:
        if previous != self._ordinal and hip.hipSetDevice(previous)[0]:
            calls.forget_error()

    def invoke(self, function: Callable[..., Any], *arguments: object) -> Any:
        return call(function, *arguments)

    def raise_launch_error(self, status: int) -> None:
        check(status, "hipModuleLaunchKernel")

    def check_wait(self, status: int) -> None:
        check(status, "hipEventSynchronize")

    def forget_error(self) -> None:
        calls.forget_error()

    def synchronize(self) -> None:
        self.call(hip.hipDeviceSynchronize)

    def free_memory(self) -> int:
        return int(self.call(hip.hipMemGetInfo)[0])

    def allocate(self, size: int, kind: hal.MemoryKind) -> int:
        if kind == "device":
            return int(self.call(hip.hipMalloc, size))
        if kind == "pinned":
            return int(self.call(hip.hipHostMalloc, size, _PINNED))
        return int(self.call(hip.hipMallocManaged, size, hip.hipMemAttachGlobal))

    def release(self, address: int, kind: hal.MemoryKind) -> None:
        self.free(hip.hipHostFree if kind == "pinned" else hip.hipFree, address)

    def copy(self, stream: int, target: int, source: int, size: int, event: int = 0) -> None:
        with self.current():
            call(hip.hipMemcpyAsync, target, source, size, hip.hipMemcpyKind.hipMemcpyDefault, stream)
            if event:
                call(hip.hipEventRecord, event, stream)

    def clear(self, stream: int, address: int, size: int) -> None:
        self.call(hip.hipMemsetAsync, address, 0, size, stream)

    def create_stream(self) -> int:
        return int(self.call(hip.hipStreamCreateWithFlags, hip.hipStreamNonBlocking))

    def borrow_stream(self, stream: Any) -> int:
        handle = context.stream_handle(int(stream) if isinstance(stream, hip.ihipStream_t) else stream, "HIP")
        # Each runtime has a null stream of its own, so work would silently go unordered.
        if len(runtimes := libraries.loaded("amdhip64")) > 1:
            raise DeviceError(
                f"this process has several HIP runtimes, which share no streams: {', '.join(map(str, runtimes))}. "
                "Set ROCM_PATH so that $ROCM_PATH/lib holds the one that the other library uses"
            )
        if handle <= 2:
            return self.default_stream
        if self.call(hip.hipStreamGetDevice, handle) != self._ordinal:
            raise DeviceError(f"the stream {handle:#x} is not one of {self.name}")
        return handle

    def destroy_stream(self, stream: int) -> None:
        self.free(hip.hipStreamDestroy, stream)

    def synchronize_stream(self, stream: int) -> None:
        self.call(hip.hipStreamSynchronize, stream)

    def wait_in_stream(self, stream: int, event: int) -> None:
        self.call(hip.hipStreamWaitEvent, stream, event, 0)

    def create_event(self, timed: bool) -> int:
        return int(self.call(hip.hipEventCreateWithFlags, hip.hipEventDefault if timed else hip.hipEventDisableTiming))

    def destroy_event(self, event: int) -> None:
        self.free(hip.hipEventDestroy, event)

    def record_event(self, event: int, stream: int) -> None:
        self.call(hip.hipEventRecord, event, stream)

    def is_reached(self, event: int) -> bool:
        with self.current():
            (status,) = hip.hipEventQuery(event)
        if status == hip.hipError_t.hipErrorNotReady:
            calls.forget_error()
            return False
        check(status, "hipEventQuery")
        return True

    def synchronize_event(self, event: int) -> None:
        self.call(hip.hipEventSynchronize, event)

    def milliseconds_between(self, start: int, end: int) -> float:
        return float(self.call(hip.hipEventElapsedTime, start, end))

    def load_module(self, image: bytes) -> int:
        module = int(self.call(hip.hipModuleLoadData, image))
        self._images[module] = image
        return module

    def unload_module(self, module: int) -> None:
        image = self._images.pop(module)

        def unload(handle: int, kept: bytes = image) -> Any:
            return hip.hipModuleUnload(handle)

        self.free(unload, module)

    def function(self, module: int, symbol: str) -> tuple[int, int]:
        function = self.call(hip.hipModuleGetFunction, module, symbol.encode())
        limit = hip.hipFunction_attribute.HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        return int(function), self.call(hip.hipFuncGetAttribute, limit, function)

    def allow_shared_memory(self, function: int, size: int) -> int:
        static = self.call(
            hip.hipFuncGetAttribute, hip.hipFunction_attribute.HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function
        )
        limit = hip.hipDeviceAttribute_t.hipDeviceAttributeMaxSharedMemoryPerBlock
        return int(call(hip.hipDeviceGetAttribute, limit, self._ordinal) - static)

    def parameter_offsets(self, function: int, signature: KernelSignature) -> list[int]:
        return [each.offset for each in signature.declared]

    def create_graph(self) -> int:
        return int(call(hip.hipGraphCreate, 0))

    def add_clear(self, graph: int, address: int, size: int) -> int:
        fields = hip.hipMemsetParams(dst=address, elementSize=1, height=1, pitch=size, value=0, width=size)
        return int(call(hip.hipGraphAddMemsetNode, graph, *_after(None), fields))

    def add_copy(self, graph: int, after: int | None, target: int, source: int, size: int) -> int:
        kind = hip.hipMemcpyKind.hipMemcpyDefault
        return int(call(hip.hipGraphAddMemcpyNode1D, graph, *_after(after), target, source, size, kind))

    def add_launch(self, graph: int, after: int | None, node: context.KernelNode) -> int:
        with node.extra(end=3) as extra:
            fields = hip.hipKernelNodeParams(func=node.function, extra=extra, sharedMemBytes=node.shared)
            fields.gridDim.z, fields.gridDim.y, fields.gridDim.x = node.blocks
            fields.blockDim.z, fields.blockDim.y, fields.blockDim.x = node.block
            return int(call(hip.hipGraphAddKernelNode, graph, *_after(after), fields))

    def instantiate(self, graph: int) -> int:
        return int(call(hip.hipGraphInstantiateWithFlags, graph, 0))

    def destroy_graph(self, graph: int) -> None:
        self.free(hip.hipGraphDestroy, graph)

    def launch_graph(self, executable: int, stream: int) -> None:
        self.call(hip.hipGraphLaunch, executable, stream)

    def destroy_executable(self, executable: int) -> None:
        self.free(hip.hipGraphExecDestroy, executable)

    def capture_of(self, stream: int) -> tuple[bool, int | None]:
        status, number = self.call(hip.hipStreamGetCaptureInfo, stream)
        is_active = status == hip.hipStreamCaptureStatus.hipStreamCaptureStatusActive
        return status != hip.hipStreamCaptureStatus.hipStreamCaptureStatusNone, number if is_active else None


def _after(node: int | None) -> tuple[Any, int]:
    return (None, 0) if node is None else ((ctypes.c_void_p * 1)(node), 1)
