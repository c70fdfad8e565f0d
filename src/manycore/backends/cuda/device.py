"""An opened GPU."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver as cu

from manycore import hal
from manycore.backends.cuda import calls, discovery, kernels, memory, nvrtc, programs
from manycore.backends.cuda.events import Events
from manycore.backends.cuda.modules import CompiledModule, NativeModule
from manycore.backends.cuda.queue import LEGACY_STREAM, Queue, borrow
from manycore.errors import DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program


class Device(hal.Device):
    def __init__(self, adapter: hal.Adapter) -> None:
        calls.bind_launcher()
        self._architecture = discovery.architecture(adapter.native)
        self._driver_version = calls.call(cu.cuDriverGetVersion)
        self._multiprocessors = adapter.limits.compute_units
        self._context = calls.Context(adapter.native)
        self.native = int(self._context.handle)
        self._events = Events(self._context)
        self._queues: list[weakref.ref[Queue]] = []
        # A report names its kernel by one of these numbers.
        self._kernels: dict[int, hal.Kernel] = {}
        self._numbers = itertools.count(1)

    @property
    def fingerprint(self) -> str:
        return f"cuda sm_{self._architecture}, NVRTC {nvrtc.version()}, driver {self._driver_version}"

    def synchronize(self) -> None:
        self._context.call(cu.cuCtxSynchronize)

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        return memory.allocate(self._context, size, kind)

    def release(self, allocation: hal.Memory) -> None:
        memory.release(self._context, allocation)

    def free_memory(self) -> int:
        return int(self._context.call(cu.cuMemGetInfo)[0])

    def compile(self, source: Program | hal.Source) -> bytes:
        if isinstance(source, hal.Source):
            return programs.build(self._context, source, self._architecture)
        _, binary = kernels.build(source, self._architecture, f"cuda:{self._context.ordinal}")
        return binary.pack()

    def load(self, binary: bytes, source: Program | hal.Source) -> hal.Module:
        if isinstance(source, hal.Source):
            return NativeModule(self._context, binary)
        number = next(self._numbers)
        forget = functools.partial(self._forget_kernel, number)
        module = CompiledModule(self._context, kernels.Binary.unpack(binary), number, self._multiprocessors, forget)
        self._kernels[number] = module.kernel()
        return module

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        handle = borrow(self._context, native) if native is not None else LEGACY_STREAM if default else None
        queue = Queue(self._context, self._events, self._kernels, handle)
        self._queues.append(weakref.ref(queue, self._queues.remove))
        return queue

    def close(self) -> None:
        self._events.close()
        self._context.close()

    def _forget_kernel(self, number: int) -> None:
        for reference in self._queues.copy():
            # A broken context has nothing more to tell, and each wait on it raises.
            with contextlib.suppress(DeviceError):
                if queue := reference():
                    queue.gather()
        self._kernels.pop(number, None)
