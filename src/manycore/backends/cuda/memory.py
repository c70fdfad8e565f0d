"""Device, pinned and unified memory. With unified addressing, one address names each on the host and the device."""

from __future__ import annotations

import ctypes
from typing import Any

from cuda.bindings import driver as cu

from manycore import hal
from manycore.backends.cuda.calls import Context, call


def allocate(context: Context, size: int, kind: hal.MemoryKind) -> hal.Memory:
    if kind == "device":
        address = int(context.call(cu.cuMemAlloc, size))
        return hal.Memory(address, size, kind, pointer=address)
    if kind == "pinned":
        address = int(context.call(cu.cuMemHostAlloc, size, cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP))
    else:
        address = int(context.call(cu.cuMemAllocManaged, size, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL))
    return hal.Memory(address, size, kind, pointer=address, host_pointer=address)


def release(context: Context, memory: hal.Memory) -> None:
    context.free(cu.cuMemFreeHost if memory.kind == "pinned" else cu.cuMemFree, memory.handle)


def transfer(context: Context, stream: Any, target: int, source: int, size: int) -> None:
    """Copies in the stream's order, and waits: the host's side may be pinned, and then the driver would not."""
    with context:
        call(cu.cuMemcpyAsync, target, source, size, stream)
        call(cu.cuStreamSynchronize, stream)


def fetch(context: Context, stream: Any, source: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    transfer(context, stream, ctypes.addressof(buffer), source, size)
    return buffer.raw
