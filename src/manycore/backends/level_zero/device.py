"""An opened GPU."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from manycore import hal
from manycore.backends.common import opencl_c
from manycore.backends.common.memory import Budget
from manycore.backends.common.spirv.isolation import compile_apart
from manycore.backends.common.spirv.kernels import Kernels
from manycore.backends.level_zero import api, modules, ocloc
from manycore.backends.level_zero.calls import ask, ask_all, loader
from manycore.backends.level_zero.commands import Commands
from manycore.backends.level_zero.context import ZeContext
from manycore.backends.level_zero.events import ZeEvents
from manycore.backends.level_zero.queue import ZeQueue
from manycore.backends.level_zero.transfers import ZeTransfers
from manycore.compiler import ir
from manycore.compiler.targets import c
from manycore.errors import DeviceError

_ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"
_ENGINE = api.COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | api.COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY
_LENGTH_BYTES = 8


class ZeDevice(hal.Device):
    def __init__(self, adapter: hal.Adapter) -> None:
        ze, self.adapter = loader(), adapter
        driver = ask(ze.zeDriverGetProperties, adapter.platform_native, api.DriverProperties)
        properties = ask(ze.zeDeviceGetProperties, adapter.native, api.DeviceProperties)
        module = ask(ze.zeDeviceGetModuleProperties, adapter.native, api.ModuleProperties)
        rounds = bool(module.fp32flags & api.DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT)
        self._model = f"{properties.deviceId:#06x}"
        self._rounding = [_ROUNDING] if rounds else []
        # Without this, the compiler may keep an offset into an array in 32 bits.
        self._addressing = ["-ze-opt-greater-than-4GB-buffer-required"] if adapter.limits.allocation > 2**32 else []
        limits = adapter.limits
        self._target = c.CTarget(
            *(adapter.name, limits.shared_memory, limits.group_items, limits.group_shape),
            argument_bytes=module.maxArgumentsSize,
            dialect=ocloc.DIALECT,
            fused=bool(module.fp32flags & api.DEVICE_FP_FLAG_FMA),
            divides_in_float64="float64" in adapter.features and not rounds,
        )
        versions = driver.driverVersion, bytes(module.nativeKernelSupported), ocloc.fingerprint()
        self._fingerprint = repr((adapter.name, self._model, adapter.limits, sorted(adapter.features), *versions))
        self._ordinal = _engine(adapter)
        self._budget = Budget(adapter)
        with ExitStack() as owned:
            self.context = ZeContext(adapter)
            owned.callback(self.context.close)
            self.transfers = ZeTransfers(self.context)
            owned.callback(self.transfers.close)
            self._events = ZeEvents(self.context, properties.timerResolution, properties.timestampValidBits)
            owned.callback(self._events.close)
            self.transfer_queue = self.commands()  # for small copies that must not wait behind the user's work
            owned.callback(self.transfer_queue.close)
            self._owned = owned.pop_all()
        self.native = self.context.handle

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        with self._budget.spending(size):
            address = self.context.allocate(size, kind)
        return hal.Memory(address, size, kind, host_pointer=None if kind == "device" else address)

    def release(self, memory: hal.Memory) -> None:
        self._budget.refund(memory.size)
        self.context.free(memory.handle)

    def free_memory(self) -> int | None:
        return None

    def compile(self, source: ir.Program | hal.Source) -> bytes:
        if isinstance(source, hal.Source) and source.language == "spirv":
            Kernels.of(source)  # what it refuses needs no process
            return compile_apart(__package__, self.adapter, source)
        if isinstance(source, hal.Source):
            with opencl_c.prepared(source) as (text, options):
                spirv = ocloc.to_spirv(text, self._model, options)
            return self._build_native(spirv, [option for option in source.options if option.startswith("-cl-")])
        text, plan = c.emit(source, self._target)
        spirv = ocloc.to_spirv(text, self._model, [*ocloc.DIALECT.options, *self._rounding])
        return plan.pack(modules.build(self.context, spirv, [*self._rounding, *self._addressing]))

    def compile_spirv(self, source: hal.Source) -> bytes:
        return self._build_native(Kernels.of(source).binary, source.options)

    def _build_native(self, spirv: bytes, flags: Sequence[str]) -> bytes:
        """The SPIR-V is kept with the binary, since the driver doesn't describe parameters."""
        binary = modules.build(self.context, spirv, [*flags, *self._addressing])
        return len(spirv).to_bytes(_LENGTH_BYTES, "little") + spirv + binary

    def load(self, binary: bytes, source: ir.Program | hal.Source) -> hal.Module:
        if isinstance(source, hal.Source):
            end = _LENGTH_BYTES + int.from_bytes(binary[:_LENGTH_BYTES], "little")
            return modules.ZeNativeModule(self.context, binary[end:], Kernels(binary[_LENGTH_BYTES:end]))
        plan, binary = c.CPlan.unpack(binary)
        return modules.ZeKernel(self.context, binary, plan)

    def commands(self) -> Commands:
        return Commands(self.context, self._events, self._ordinal)

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        if native is not None:
            raise DeviceError(f"{native!r} can't be borrowed as a stream: a command list belongs to another context")
        return ZeQueue(self)

    def close(self) -> None:
        self._owned.close()
        self.native = None


def _engine(adapter: hal.Adapter) -> int:
    """The ordinal of the first group of queues that both runs kernels and copies."""
    groups = ask_all(loader().zeDeviceGetCommandQueueGroupProperties, adapter.native, element=api.QueueGroupProperties)
    for ordinal, group in enumerate(groups):
        if group.flags & _ENGINE == _ENGINE:
            return ordinal
    raise DeviceError(f"{adapter.name} has no queue that runs kernels")
