"""An opened GPU, short of its compiler."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from typing import TYPE_CHECKING, Any

from manycore import hal
from manycore.backends.common.cudalike.captures import Captures
from manycore.backends.common.cudalike.context import CudalikeContext
from manycore.backends.common.cudalike.events import EventPool
from manycore.backends.common.cudalike.modules import CompiledModule, NativeModule
from manycore.backends.common.cudalike.queue import CudalikeQueue
from manycore.backends.common.cudalike.staging import BufferPool
from manycore.errors import DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program


class CudalikeDevice(hal.Device):
    def __init__(self, adapter: hal.Adapter, context: CudalikeContext) -> None:
        self._multiprocessors = adapter.limits.compute_units
        self._context = context
        self._events = EventPool(context)
        self._buffers = BufferPool(context)
        self._captures = Captures(context)
        self._queues: list[weakref.ref[CudalikeQueue]] = []
        # A report names its kernel by one of these numbers.
        self._kernels: dict[int, hal.Kernel] = {}
        self._numbers = itertools.count(1)

    def synchronize(self) -> None:
        self._context.synchronize()

    def allocate(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        address = self._context.allocate(size, kind)
        return hal.Memory(address, size, kind, pointer=address, host_pointer=None if kind == "device" else address)

    def release(self, memory: hal.Memory) -> None:
        self._context.release(memory.handle, memory.kind)

    def free_memory(self) -> int:
        return self._context.free_memory()

    def load(self, binary: bytes, source: Program | hal.Source) -> hal.Module:
        if isinstance(source, hal.Source):
            return NativeModule(self._context, binary)
        number = next(self._numbers)
        forget = functools.partial(self._forget_kernel, number)
        module = CompiledModule(self._context, binary, number, self._multiprocessors, forget)
        self._kernels[number] = module.kernel()
        return module

    def queue(self, default: bool = False, native: Any = None) -> hal.Queue:
        context = self._context
        handle = context.borrow_stream(native) if native is not None else context.default_stream if default else None
        queue = CudalikeQueue(context, self._events, self._buffers, self._captures, self._kernels, handle)
        self._queues.append(weakref.ref(queue, self._queues.remove))
        return queue

    def close(self) -> None:
        self._events.close()
        self._buffers.close()
        self._context.close()

    def _forget_kernel(self, number: int) -> None:
        for reference in self._queues.copy():
            # A forked child has nothing more to tell.
            with contextlib.suppress(DeviceError):
                if queue := reference():
                    queue.forget_graphs(self._kernels.get(number))
                    queue.gather()
        self._kernels.pop(number, None)
