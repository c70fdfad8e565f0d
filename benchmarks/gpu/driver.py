"""The driver itself, without manycore: it times every runner, and builds and launches the hand-written kernels."""

import ctypes
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

import manycore as mc

# The ways in which a runner can do a launch: a label, and a call that queues it.
Variants = Iterator[tuple[str, Callable[[], object]]]

# Every runner queues on the legacy default stream.
STREAM = cu.CUstream(0)
ROUNDS = 9


def call(function: Callable[..., Any], *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results[0] if len(results) == 1 else results


class Gpu:
    def __init__(self, device: mc.Device) -> None:
        self.device = device
        self.ordinal = int(str(device).partition(":")[2])

    def __enter__(self) -> "Gpu":
        call(cu.cuCtxPushCurrent, call(cu.cuDevicePrimaryCtxRetain, self.ordinal))
        self.module = call(cu.cuModuleLoadData, self._build(Path(__file__).with_name("kernels.cu")))
        self.start, self.stop = (call(cu.cuEventCreate, 0) for _ in range(2))
        return self

    def __exit__(self, *exception: object) -> None:
        for event in (self.start, self.stop):
            cu.cuEventDestroy(event)
        cu.cuModuleUnload(self.module)
        cu.cuCtxPopCurrent()
        cu.cuDevicePrimaryCtxRelease(self.ordinal)

    @property
    def versions(self) -> str:
        driver = call(cu.cuDriverGetVersion)
        major, minor = call(nvrtc.nvrtcVersion)
        return f"a driver for CUDA {driver // 1000}.{driver % 1000 // 10}, NVRTC {major}.{minor}"

    def launcher(self, name: str, blocks: Sequence[int], block: Sequence[int], *values: Any) -> Callable[[], object]:
        """A call that queues a kernel of kernels.cu. Sizes have x first, and `values` are of ctypes' types."""
        function = call(cu.cuModuleGetFunction, self.module, name.encode())
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = [*(*blocks, 1, 1)[:3], *(*block, 1, 1)[:3]]
        arguments = (function, *sizes, 0, STREAM, ctypes.addressof(addresses), 0)

        def launch(kept: object = (values, addresses)) -> None:
            (status,) = cu.cuLaunchKernel(*arguments)
            if status:
                raise RuntimeError(f"launching {name} failed with {status.name}")

        return launch

    def hold(self, seconds: float) -> None:
        """Keeps the stream busy, so that the work queued meanwhile then runs back to back."""
        self.launcher("hold", [1], [1], ctypes.c_longlong(int(1e9 * seconds)))()

    def wait(self) -> None:
        call(cu.cuCtxSynchronize)

    def device_seconds(self, launch: Callable[[], object], repeats: int = 10) -> float:
        """The median time of a launch by the device's clock, without the host's time to queue it."""
        queuing = self.host_seconds(launch, repeats, rounds=2)
        times = []
        for _ in range(ROUNDS):
            self.hold(2 * repeats * queuing + 200e-6)
            call(cu.cuEventRecord, self.start, STREAM)
            for _ in range(repeats):
                launch()
            call(cu.cuEventRecord, self.stop, STREAM)
            self.wait()
            times.append(call(cu.cuEventElapsedTime, self.start, self.stop) / 1000 / repeats)
        return statistics.median(times)

    def host_seconds(self, action: Callable[[], object], repeats: int, rounds: int = 31) -> float:
        """The median time that the caller spends in `action`. Each round starts with an idle device."""
        action()
        times = []
        for _ in range(rounds):
            self.wait()
            start = time.perf_counter()
            for _ in range(repeats):
                action()
            times.append((time.perf_counter() - start) / repeats)
        self.wait()
        return statistics.median(times)

    def _build(self, path: Path) -> bytes:
        major, minor = (
            call(cu.cuDeviceGetAttribute, attribute, self.ordinal)
            for attribute in (
                cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        program = call(nvrtc.nvrtcCreateProgram, path.read_bytes(), path.name.encode(), 0, [], [])
        options = [f"--gpu-architecture=sm_{major}{minor}".encode(), b"--use_fast_math"]
        call(nvrtc.nvrtcCompileProgram, program, len(options), options)
        cubin = bytearray(call(nvrtc.nvrtcGetCUBINSize, program))
        call(nvrtc.nvrtcGetCUBIN, program, cubin)
        call(nvrtc.nvrtcDestroyProgram, program)
        return bytes(cubin)
