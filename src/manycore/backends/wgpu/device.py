"""An opened adapter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import wgpu

from manycore import hal
from manycore.backends.common.spirv.binary import given_module
from manycore.backends.wgpu import discovery, native, spirv
from manycore.backends.wgpu.batch import USAGE, CommandBatch
from manycore.backends.wgpu.chains import WgpuChainBuilder
from manycore.backends.wgpu.clock import Clock
from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.launching import WgpuKernel, WgpuLauncher
from manycore.backends.wgpu.pipelines import ComputePipeline, storage, whole
from manycore.backends.wgpu.queue import WgpuQueue
from manycore.backends.wgpu.transfers import WgpuTransfers
from manycore.backends.wgpu.transport import WgpuChannel
from manycore.compiler.targets.wgsl import WgslPlan
from manycore.errors import DeviceError, OutOfMemoryError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program

_ITERATIONS = 70_000
# It counts in a way that no compiler can turn into a formula.
_LONG_LOOP = """
@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
@compute @workgroup_size(1)
fn main() {
    var n = 0u;
    var mixed = cells[1];
    for (; n < cells[0]; n++) { mixed = mixed * mixed + n; }
    cells[0] = n;
    cells[1] = mixed;
}
"""


class WgpuDevice(hal.Device):
    def __init__(self, adapter: hal.Adapter) -> None:
        self._adapter = adapter
        self._target = discovery.target(adapter)
        with attempt(f"open {adapter.name}"):
            self.native = adapter.native.request_device_sync(required_features=discovery.wanted_features(adapter))
            self.batch = CommandBatch(self.native, discovery.has_watchdog(adapter))
            self.channel = WgpuChannel(self.batch)
            self.transfers = WgpuTransfers(self.batch)
            bindings = discovery.storage_bindings(adapter)
            self.launcher = WgpuLauncher(self.batch, self.channel, adapter.limits, bindings, adapter.kind == "cpu")
            self.chains = WgpuChainBuilder(self.batch, adapter, bindings)
            self.clock = Clock(self.batch)
            if adapter.software:
                self._check_loops()

    def _check_loops(self) -> None:
        """Refuses a driver that silently leaves a long loop early, as older releases of lavapipe do."""
        pipeline = ComputePipeline(self.native, _LONG_LOOP, {0: storage(True)})
        cells = self.native.create_buffer_with_data(data=_ITERATIONS.to_bytes(8, "little"), usage=USAGE)
        self.batch.dispatch(pipeline.native, pipeline.bind({0: whole(cells)}), None, (1, 1, 1))
        iterations = int.from_bytes(self.batch.read(cells, 0, 4), "little")
        if iterations != _ITERATIONS:
            raise DeviceError(
                f"the driver of {self._adapter.name}, {self._adapter.native.info['description']}, ends loops after "
                f"{iterations:,} iterations, which would give wrong results. Install a newer Mesa, "
                'or use the device "cpu"'
            )

    @property
    def fingerprint(self) -> str:
        """A binary is WGSL, which the driver doesn't decide."""
        return repr(self._target)

    def source_fingerprint(self, source: hal.Source) -> str:
        return f"wgpu {wgpu.__version__} {sorted(self.native.features)}"

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        limit = self._adapter.limits.allocation
        if size > limit:
            raise OutOfMemoryError(f"{self._adapter.name} binds at most {limit:,} bytes of one array, not {size:,}")
        with attempt(f"allocate {size:,} bytes", OutOfMemoryError):
            # Rounded up, so that allocations stay aligned when they are packed into one.
            return hal.Memory(self.native.create_buffer(size=min(size + -size % 16, limit), usage=USAGE), size, kind)

    def release(self, memory: hal.Memory) -> None:
        self.launcher.forget()
        memory.handle = None  # wgpu frees it once nothing else holds it

    def free_memory(self) -> int | None:
        return None

    def compile(self, source: Program | hal.Source) -> bytes:
        if isinstance(source, hal.Source):
            is_spirv = source.language == "spirv"
            return spirv.check(self._adapter, source) if is_spirv else native.check(self.native, source)
        from manycore.compiler.targets.wgsl.module import emit

        return emit(source, self._target).pack()

    def compile_spirv(self, source: hal.Source) -> bytes:
        """Gives the module itself, since wgpu makes no binary."""
        return given_module(source)

    def load(self, binary: bytes, source: Program | hal.Source) -> hal.Module:
        if isinstance(source, hal.Source):
            return (spirv.Spirv if source.language == "spirv" else native.Wgsl)(self.batch, binary)
        return WgpuKernel(WgslPlan.unpack(binary)[0], self.launcher)

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        if native is not None:
            raise DeviceError(f"{native!r} can't be borrowed as a stream: wgpu has one queue for each device")
        return WgpuQueue(self)

    def close(self) -> None:
        self.launcher.forget()
        self.native.destroy()
