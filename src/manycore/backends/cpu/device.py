"""The CPU as a device."""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from manycore import hal, settings
from manycore.backends.cpu import executable, memory
from manycore.backends.cpu.launching import CpuModule, DirectQueue, ThreadQueue
from manycore.backends.cpu.queues import drain_workers, halt_workers
from manycore.compiler.signature import MAX_EXTENT
from manycore.errors import DeviceError
from manycore.features import FEATURES

if TYPE_CHECKING:
    from manycore.compiler.ir import Program

DLPACK_CPU = (1, 0)


def _processor_name() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


class CpuDriver(hal.Driver):
    def adapters(self) -> list[hal.Adapter]:
        limits = hal.Limits(
            memory=memory.total(),
            allocation=memory.total(),
            shared_memory=256 * 2**10,
            alignment=memory.ALIGNMENT,
            group_items=1024,
            group_shape=(1024, 1024, 1024),
            group_counts=(MAX_EXTENT, MAX_EXTENT, MAX_EXTENT),
            compute_units=os.cpu_count() or 1,
        )
        features, languages = frozenset(FEATURES), frozenset({"c"})
        return [hal.Adapter(_processor_name(), "cpu", "Host", limits, features, languages, dlpack=DLPACK_CPU)]

    def open(self, adapter: hal.Adapter) -> hal.Device:
        _apply_settings()
        settings.watch(_apply_settings)
        return CpuDevice()


_applied: tuple[int, bool, int, bool] | None = None


def _apply_settings() -> None:
    global _applied
    tuning = settings.tune * (2 - settings.deterministic)
    wanted = (settings.num_threads, settings.flush_denormal, tuning, settings.deterministic)
    if wanted != _applied:
        drain_workers()  # queued work runs under the settings that it was launched with
        executable.configure(*wanted)
        _applied = wanted


class CpuDevice(hal.Device):
    @property
    def fingerprint(self) -> str:
        return executable.fingerprint()

    def source_fingerprint(self, source: hal.Source) -> str:
        from manycore.backends.cpu import c_programs

        return c_programs.fingerprint(source)

    def halt(self) -> None:
        halt_workers(executable.halt)

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        return memory.allocate(size, kind)

    def release(self, allocation: hal.Memory) -> None:
        memory.release(allocation)

    def free_memory(self) -> int | None:
        return memory.free()

    def compile(self, source: Program | hal.Source) -> bytes:
        if not isinstance(source, hal.Source):
            return executable.compile_program(source)
        from manycore.backends.cpu import c_programs

        return c_programs.build(source)

    def load(self, binary: bytes, source: Program | hal.Source) -> hal.Module:
        if not isinstance(source, hal.Source):
            return CpuModule(binary)
        from manycore.backends.cpu import c_programs

        return c_programs.CModule(binary)

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        if native is not None:
            raise DeviceError(f"{native!r} is not the handle of a stream on the CPU")
        return DirectQueue() if default else ThreadQueue()

    def close(self) -> None:
        return None
