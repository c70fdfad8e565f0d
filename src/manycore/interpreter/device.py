"""The debug device, behind the back-end contract."""

from __future__ import annotations

import platform
from typing import Any, NoReturn

import numpy as np

from manycore import hal
from manycore.backends.cpu import memory as host
from manycore.backends.cpu.queues import HostQueue
from manycore.compiler.signature import MAX_EXTENT
from manycore.errors import DeviceError
from manycore.features import FEATURES
from manycore.interpreter.shadow import Shadows

_DLPACK_CPU = (1, 0)


class DebugDriver(hal.Driver):
    def adapters(self) -> list[hal.Adapter]:
        # No less than any other device allows, so that every program runs here.
        limits = hal.Limits(
            memory=host.total(),
            allocation=host.total(),
            shared_memory=256 * 2**10,
            alignment=host.ALIGNMENT,
            group_items=1024,
            group_shape=(1024, 1024, 1024),
            group_counts=(MAX_EXTENT, MAX_EXTENT, MAX_EXTENT),
            compute_units=1,
        )
        name = f"{platform.python_implementation()} {platform.python_version()}"
        features = frozenset(FEATURES)
        return [hal.Adapter(name, "cpu", "Debug", limits, features, software=True, dlpack=_DLPACK_CPU, interprets=True)]

    def open(self, adapter: hal.Adapter) -> hal.Device:
        return DebugDevice()


def _compiles_nothing(*_: Any, **__: Any) -> NoReturn:
    raise DeviceError('the debug device runs only kernels written in Python. Use another device, such as "cpu"')


class DebugDevice(hal.Device):
    compile = load = _compiles_nothing

    def __init__(self) -> None:
        self._shadows = Shadows()

    @property
    def fingerprint(self) -> str:
        return "debug"

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        return host.allocate(size, kind)

    def reuse(self, memory: hal.Memory) -> None:
        self._shadows.unset(memory)

    def touch(self, view: np.ndarray[Any, Any]) -> None:
        self._shadows.touch(view)

    def release(self, memory: hal.Memory) -> None:
        self._shadows.forget(memory)
        host.release(memory)

    def free_memory(self) -> int | None:
        return host.free()

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        if native is not None:
            raise DeviceError(f"{native!r} is not the handle of a stream on the debug device")
        return DebugQueue(self._shadows, immediate=default)

    def close(self) -> None:
        return None


class DebugQueue(HostQueue):
    """Every stream works at once. One that isn't the default still delivers its errors as queued work does."""

    launch = launch_native = _compiles_nothing

    def __init__(self, shadows: Shadows, immediate: bool) -> None:
        self.immediate = immediate
        self._shadows = shadows

    def interpret(self, call: hal.Call) -> None:
        from manycore.interpreter.monitor import Monitor

        Monitor(call, self._shadows).run(call.arguments)

    def reports(self) -> list[hal.Report]:
        return []
