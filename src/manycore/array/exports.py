"""Lends arrays to other libraries: NumPy, DLPack and the CUDA array interface."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore import dtypes
from manycore._native import launch as native
from manycore.errors import ArgumentError, DeviceError
from manycore.runtime import recording
from manycore.runtime.memory import dlpack, tensors
from manycore.runtime.memory.host import HostArray
from manycore.runtime.streams.state import wait_for
from manycore.runtime.streams.stream import stream_of

if TYPE_CHECKING:
    from manycore.array.array import Array
    from manycore.runtime.streams.stream import Stream

_named_streams: dict[int, set[Stream]] = {}  # by the id of the array whose interface named them


class ExportError(DeviceError, BufferError):
    """The protocols ask for a BufferError."""


class Loan:
    """Lives as long as a borrower's view, and keeps the array's memory out of the pool."""

    def __init__(self, array: Array, to_host: bool) -> None:
        self.array = array
        self.to_host = to_host
        array._block.borrowers += 1
        array._block.exposed += to_host

    def __del__(self) -> None:
        self.array._block.borrowers -= 1
        self.array._block.exposed -= self.to_host


def _lend_to_host(array: Array) -> HostArray:
    wait_for(array, writes=True)
    view = array._on_host((array, Loan(array, to_host=True)))
    if array._block.workspace.interprets:
        array._block.workspace.driver.touch(view)
    return view


def to_numpy(array: Array, dtype: Any, copy: bool | None) -> HostArray:
    """Shares host-visible memory. Of any other it gives a copy, read-only so that no write is lost unseen."""
    converts = dtype is not None and np.dtype(dtype) != array.dtype
    if array._block.host_address is not None and not copy and not converts:
        return _lend_to_host(array)
    if copy is False:
        why = f"it is no array of {np.dtype(dtype)}" if converts else f"the host can't reach memory on {array.device}"
        raise ArgumentError(f"NumPy can't view this array without a copy: {why}")
    elements = array.numpy().astype(dtype if converts else array.dtype, copy=False)
    elements.flags.writeable = bool(copy or converts)
    return elements


def dlpack_device(array: Array) -> tuple[int, int]:
    place = array.device._adapter.dlpack
    if place is None or not array._block.has_pointers:
        raise ExportError(f"memory on {array.device} has no pointers, so it can't be exported. Use `.numpy()`")
    return dlpack.place_of(place, array.memory)


def to_dlpack(
    array: Array, stream: Any, max_version: tuple[int, int] | None, wanted: tuple[int, int] | None, copy: bool | None
) -> object:
    tensors.watch_captures(array.device)
    if not recording.is_foreign():
        recording.refuse("lending an array to another library")
    recording.guard(array, True, "another library, by DLPack")
    array._block.check_open()
    if array.dtype.names:
        raise ExportError('DLPack has no structured types. Export a field, as in `a["mass"]`')
    if dtypes.is_time(array.dtype):
        raise ExportError("DLPack has no times. Export their counts, which are `a.view(np.int64)`")
    is_visible = array._block.host_address is not None
    place = dlpack.HOST if wanted == dlpack.HOST else dlpack_device(array)
    home = array.device._adapter.dlpack or dlpack.HOST
    exact = dlpack.exact_place_of(home, array.memory)
    if wanted is not None and tuple(wanted) not in (place, home, exact):
        raise ExportError(f"an array on {array.device} can't be exported to the DLPack device {wanted}")
    is_whole = not any(stride % array.itemsize for stride in array.strides)
    versioned = max_version is not None and max_version[0] >= 1
    is_unflagged = array._is_constant and not versioned  # it can't be marked read-only, but a copy serves as well
    copied = bool(copy) or not is_whole or is_unflagged or (place == dlpack.HOST and not is_visible)
    if copied:
        if copy is False:
            raise ExportError("this array can't be exported as asked without a copy")
        array = array.to("cpu") if place == dlpack.HOST and not is_visible else array.copy()
    if not array._writable and not versioned:
        raise ExportError("a read-only array needs DLPack 1.0 or later, which can say that it is")
    owner: object
    if array._block.host_address is not None:
        owner = view = _lend_to_host(array)
        address = view.ctypes.data
    else:
        _order_borrower(array, stream)
        owner, address = Loan(array, to_host=False), array._address
    if wanted != dlpack.HOST and home != dlpack.HOST:
        array._block.workspace.pool.lend(array._block)
    if exact[0] == dlpack.CUDA_MANAGED and stream is None:  # as from NumPy, which takes no plain CUDA memory
        place = exact
    return native.export_tensor(array, owner, address, wanted or place, dlpack.code_of(array.dtype), versioned, copied)


def _order_borrower(array: Array, stream: Any) -> None:
    if stream is not None and (not isinstance(stream, int) or stream < -1):
        raise ExportError(f"`stream` must be a stream's handle as an int, -1 or None, not {stream!r}")
    if stream == dlpack.NO_STREAM:
        return
    for state, ticket in array._block.uses(array._low, array._high, True):
        state.deliver(array._block)
        queue = array._block.workspace.borrow_queue(stream or 0)
        if ticket > state.completed and queue.native != state.queue.native:
            queue.wait(state.fence(ticket)[1])


def _keep_stream(array: Array, stream: Stream) -> None:
    """A borrower may use the stream that the CUDA array interface names for as long as the array lives."""
    key = id(array)
    if key not in _named_streams:
        weakref.finalize(array, _named_streams.pop, key, None).atexit = False
    _named_streams.setdefault(key, set()).add(stream)


def cuda_array_interface(array: Array) -> dict[str, Any]:
    place = array.device._adapter.dlpack
    if place is None or place[0] != dlpack.CUDA:
        raise AttributeError(f"an array on {array.device} has no __cuda_array_interface__")
    if array.dtype.names:
        raise AttributeError("a structured array has no __cuda_array_interface__, but its fields have")
    recording.refuse("lending an array to another library")
    state = array.device._current_state()
    state.order((), (array,))
    _keep_stream(array, stream_of(state))
    array._block.workspace.pool.lend(array._block)
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": "<V2" if dtypes.is_bfloat16(array.dtype) else array.dtype.str,
        "data": (array._pointer() if array.size else 0, not array._writable),
        "strides": None if array._is_dense else array.strides,
        "stream": int(state.queue.native),
    }
