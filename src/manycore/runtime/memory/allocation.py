"""New arrays, with their elements unset."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore.compiler.signature import MAX_EXTENT
from manycore.errors import ArgumentError, DeviceError, OutOfMemoryError
from manycore.runtime import discovery, recording
from manycore.runtime.memory import layout
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.hal import MemoryKind
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.streams.state import StreamState

MAX_ALIGNMENT = 2**30


def allocate(
    state: StreamState,
    shape: layout.Axes,
    dtype: np.dtype[Any],
    memory: MemoryKind = "device",
    alignment: int | None = None,
    workspace: Workspace | None = None,
) -> View:
    """A C-ordered array for work on `state`, in its context unless another's workspace is given."""
    device = state.device
    if min(shape, default=0) < 0:
        raise ArgumentError(f"an array can't have the shape {shape}: a length is negative")
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_EXTENT:
        raise OutOfMemoryError(f"an array of shape {shape} and dtype {dtype} is too large for any device")
    if memory not in ("device", "pinned", "unified"):
        raise ArgumentError(f'`memory` must be "device", "pinned" or "unified", not {memory!r}')
    if memory != "device" and not device.has(f"{memory}_memory"):
        raise DeviceError(f'{device} has no {memory} memory. Test for it with `device.has("{memory}_memory")`')
    boundary = boundary_of(alignment)
    padding = max(boundary - device.limits.alignment, 0)
    pool, size = (workspace or state.workspace).pool, math.prod(shape) * dtype.itemsize + padding
    recorder = recording.current()
    block, keeper = recorder.allocate(pool, size, memory, state) if recorder else (pool.take(size, memory, state), None)
    address = block.address + -block.address % boundary
    array = View._over(block, dtype, address, shape, layout.dense_strides(shape, dtype.itemsize), True, keeper)
    if watcher := recording.watcher():
        watcher.allocated(array)
    return array


def boundary_of(alignment: Any) -> int:
    if alignment is None:
        return 1
    if hasattr(alignment, "__index__") and not isinstance(alignment, bool):
        boundary = operator.index(alignment)
        if boundary.bit_count() == 1 and 0 < boundary <= MAX_ALIGNMENT:
            return boundary
    raise ArgumentError(f"`alignment` must be a power of two up to 2**30, not {alignment!r}")


def empty_cache(device: Any = None) -> None:
    """Gives the pools' spare memory back to the drivers, once the work that used it is done."""
    for each in discovery.found_devices() if device is None else [discovery.device(device)]:
        for workspace in () if each._forked else each._workspaces:
            workspace.sweep()
            for state in workspace.states:
                state.release_held()
            workspace.pool.empty()
