"""An opened OpenCL device: its context, its memory and its compiler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from manycore import hal
from manycore.backends.common import forked_exit
from manycore.backends.common.memory import Budget
from manycore.backends.common.spirv.isolation import compile_apart
from manycore.backends.common.spirv.kernels import Kernels
from manycore.backends.opencl import building, discovery, modules
from manycore.backends.opencl.chains import ClChainBuilder
from manycore.backends.opencl.failures import attempt
from manycore.backends.opencl.queue import ClQueue
from manycore.compiler import ir
from manycore.compiler.targets import c
from manycore.errors import DeviceError, OutOfMemoryError

_POCL = "Portable Computing Language"
# Functions that a driver gets wrong, at the limits of their range or in the sign of a zero. Our own take their place.
_DISTRUSTED = {
    _POCL: frozenset(
        {(name, ir.F64) for name in ("exp", "sinh", "cosh", "log1p", "gamma")}
        | {(name, ir.F32) for name in ("log1p", "gamma")}
    ),
}


@dataclass(eq=False)
class ClMemory(hal.Memory):
    storage: Any = None  # the shared virtual memory that the buffer lies in, if the host can reach it

    def __post_init__(self) -> None:
        self.address: int = self.handle.int_ptr  # the `cl_mem`, for native/opencl


class ClDevice(hal.Device):
    def __init__(self, adapter: hal.Adapter) -> None:
        self.adapter = adapter
        self.device: cl.Device = adapter.native
        with attempt(f"open {adapter.name}"):
            self.native = cl.Context([self.device])
            # The transfer queue, for small copies that must not wait behind the user's work.
            self._transfers = cl.CommandQueue(self.native)
            self.target = _target(adapter)
            self._options = list(c.OPENCL.options)
            if discovery.rounds_division(self.device):
                self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
            if discovery.is_simulator(self.device):  # it can't run the odd integer widths that its optimiser makes
                self._options.append("-cl-opt-disable")
            versions = (self.device.platform.version, self.device.version, self.device.driver_version)
            self._fingerprint = repr((adapter.platform, adapter.name, *versions, self.device.extensions))
        # PoCL compiles each kernel at its first launch, into a cache of its own. Asked for a binary, it would compile
        # them all once more, for no group in particular.
        self._keeps_source = adapter.platform == _POCL
        self._budget = Budget(adapter)
        self._chains = ClChainBuilder(self.native, self.target, self._options)
        if discovery.is_intels_cpu_runtime(adapter):
            forked_exit.arrange()

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        with self._budget.spending(size), attempt(f"allocate {size} bytes", allocates=True):
            return self._buffer(size) if kind == "device" else self._shared(size, kind)

    def _buffer(self, size: int) -> hal.Memory:
        buffer = cl.Buffer(self.native, cl.mem_flags.READ_WRITE, size)
        if not self.adapter.software:  # a full GPU should say so now, while the pool can still make room
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self._transfers, [buffer], undefined).wait()
        return ClMemory(buffer, size, "device")

    def _shared(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        flags = cl.svm_mem_flags.READ_WRITE | cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER
        try:
            storage = cl.SVMAllocation(self.native, size, 0, flags)
        except cl.Error:  # the call has no status but failure
            raise OutOfMemoryError(f"{self.adapter.name} can't allocate {size} bytes of {kind} memory") from None
        buffer = cl.Buffer(self.native, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=storage.buf)
        return ClMemory(buffer, size, kind, host_pointer=storage.svm_ptr, storage=storage)

    def release(self, memory: hal.Memory) -> None:
        self._budget.refund(memory.size)
        with attempt("release memory"):
            memory.handle.release()
            if isinstance(memory, ClMemory) and memory.storage is not None:
                memory.storage.release()

    def free_memory(self) -> int | None:
        return None

    def compile(self, source: ir.Program | hal.Source) -> bytes:
        if isinstance(source, hal.Source) and source.language == "spirv":
            Kernels.of(source, self.device.address_bits)  # what it refuses needs no process
            return compile_apart(__package__, self.adapter, source)
        if isinstance(source, hal.Source):
            program = building.from_native(self.native, source)
            return modules.pack_native(program, building.binary_of(program))
        text, plan = c.emit(source, self.target)
        program = building.from_text(self.native, text, self._options)
        return plan.pack(text.encode() if self._keeps_source else building.binary_of(program))

    def compile_spirv(self, source: hal.Source) -> bytes:
        spirv = Kernels.of(source, self.device.address_bits).binary
        return building.binary_of(building.from_spirv(self.native, spirv, source.options))

    def load(self, binary: bytes, source: ir.Program | hal.Source) -> hal.Module:
        if isinstance(source, hal.Source) and source.language == "spirv":
            kernels = Kernels.of(source, self.device.address_bits)
            return modules.ClNativeModule(building.from_binary(self.native, binary), self.device, kernels)
        if isinstance(source, hal.Source):
            signatures, binary = modules.unpack_native(binary)
            return modules.ClNativeModule(building.from_binary(self.native, binary), self.device, signatures)
        plan, binary = c.CPlan.unpack(binary)
        if self._keeps_source:
            program = building.from_text(self.native, binary.decode(), self._options)
        else:
            program = building.from_binary(self.native, binary, self._options)
        return modules.ClKernel(program, self.device, plan, source)

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        with attempt("make a queue"):
            if native is None:
                native = cl.CommandQueue(self.native, properties=cl.command_queue_properties.PROFILING_ENABLE)
            elif not isinstance(native, cl.CommandQueue) or native.context != self.native:
                raise DeviceError("an OpenCL stream borrows only a pyopencl.CommandQueue of its device's own context")
            elif native.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
                raise DeviceError("a stream runs its work in order, so it can't borrow an out-of-order queue")
            return ClQueue(self.adapter, native, self._transfers, self._chains)

    def close(self) -> None:
        del self._transfers, self._chains
        self.native = None


def _wide_lanes(adapter: hal.Adapter) -> int:
    """Counts the lanes of four vector registers on Intel's CPU runtime, which uses only one unless it is told."""
    device = adapter.native
    sets_width = "cl_intel_required_subgroup_size" in device.extensions.split()
    if not (sets_width and discovery.is_intels_cpu_runtime(adapter)):
        return 0
    lanes: int = 4 * device.native_vector_width_float
    return lanes if lanes <= 64 else 0


def _target(adapter: hal.Adapter) -> c.CTarget:
    device, limits = adapter.native, adapter.limits
    return c.CTarget(
        *(adapter.name, limits.shared_memory, limits.group_items, limits.group_shape),
        dialect=c.NVIDIA_OPENCL if adapter.platform == "NVIDIA CUDA" else c.OPENCL,
        # A CPU's vectoriser sees that neighbours' addresses are adjacent only if no 32-bit sum may wrap.
        narrow_offsets=adapter.kind != "cpu",
        is_cpu=adapter.kind == "cpu",
        fused=bool(device.single_fp_config & cl.device_fp_config.FMA),
        divides_in_float64="float64" in adapter.features and not discovery.rounds_division(device),
        # The vectoriser of Intel's CPU runtime crashes on one, in a loop whose length differs between items.
        hides_rotations=discovery.is_intels_cpu_runtime(adapter),
        # It can also lose a store to one of two local arrays, where items differ in which.
        joins_local_arrays=discovery.is_intels_cpu_runtime(adapter),
        wide_lanes=_wide_lanes(adapter),
        atomic_reads=discovery.is_simulator(device),
        # PoCL gets barriers wrong in some loops, and can take minutes over those under conditions.
        serial_groups=adapter.platform == _POCL and adapter.kind == "cpu",
        distrusted=_DISTRUSTED.get(adapter.platform, frozenset()),
    )
