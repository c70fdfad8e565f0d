"""Copies and fills, between any two places."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from manycore._native.launch import host_address
from manycore.errors import ArgumentError, Error, LaunchError, OutOfMemoryError, OutOfRangeError
from manycore.runtime import callers
from manycore.runtime.arrays import Array, element_type
from manycore.runtime.dynamo import untraced
from manycore.runtime.memory import host, imports, layout, tensors
from manycore.runtime.memory.allocation import allocate
from manycore.runtime.memory.host import HostArray
from manycore.runtime.streams import profiling
from manycore.runtime.streams.state import StreamState, wait_for, wait_for_host
from manycore.runtime.streams.stream import state_of

if TYPE_CHECKING:
    from manycore.hal import Memory
    from manycore.runtime.streams.stream import Stream

Place = Array | HostArray

_READ, _WRITTEN = bytes([False]), bytes([True])


@untraced
def copy(dst: Any, src: Any, stream: Stream | None = None) -> None:
    """Copies between two arrays of one shape and dtype, wherever they are. Overlaps give NumPy's result.

    Between `Array`s of one device it is queued. Any other copy is complete on return.
    """
    named = None if stream is None else state_of(stream)
    visit = imports.Visit(named)
    target, source = _place(visit, dst, "destination"), _place(visit, src, "source")
    if target.shape != source.shape:
        raise ArgumentError(f"a copy needs equal shapes, not {target.shape} from {source.shape}")
    if _in_native_order(target.dtype) != _in_native_order(source.dtype):
        raise ArgumentError(f"a copy needs equal dtypes, not {target.dtype} from {source.dtype}. `a[...] = b` converts")
    tensors.begin_write(target)
    devices = [place.device for place in (target, source) if isinstance(place, Array)]
    if named is not None and devices and named.device not in devices:
        raise LaunchError(f"the stream is on {named.device}, but the copy is on {' and '.join(map(str, devices))}")
    with visit:
        _copy(target, source, named)


def _place(visit: imports.Visit, value: object, role: str) -> Place:
    place = visit.array(value)
    if place is None:
        raise ArgumentError(f"the {role} of a copy must be an array, not a {type(value).__name__}")
    return place


def _state_for(array: Array, named: StreamState | None) -> StreamState:
    array._block.check_open()
    state = named if named is not None and named.device is array.device else array.device._current_state()
    state.prepare()
    return state


def _copy(target: Place, source: Place, named: StreamState | None) -> None:
    if isinstance(target, Array) and isinstance(source, Array):
        source._block.check_open()
        if target.device is source.device:
            state = _state_for(target, named)
            copy_within(target, source, state)
            state.settle((target, source), explicit=named is not None)
        elif source._block.host_address is not None:
            _copy(target, _reach(source, _state_for(source, named), writes=False), named)
        elif target._block.host_address is not None:
            view = _reach(target, _state_for(target, named), writes=True)
            _copy(view, source, named)
            _touched(target, view)
        else:
            bounce = host_empty(source.shape, source.dtype)
            _copy(bounce, source, named)
            _copy(target, bounce, named)
        return
    for place, writes in ((source, False), (target, True)):
        if not isinstance(place, Array):
            wait_for_host(place, writes)
    if isinstance(target, Array):
        assert not isinstance(source, Array)
        state = _state_for(target, named)
        write(target, source.astype(target.dtype, copy=False), state)
        state.synchronize()
    elif isinstance(source, Array):
        state = _state_for(source, named)
        read(target, source, state)
        state.deliver()
        wait_for(source, writes=False)  # raises the error of the work that wrote it
    else:
        if named is not None:
            named.synchronize()
        np.copyto(target, source)


def _reach(array: Array, state: StreamState, writes: bool) -> HostArray:
    """A host-visible array's view, as it is at this point of the stream."""
    wait_for(array, writes)
    state.synchronize()
    return array._on_host()


def _touched(array: Array, view: HostArray) -> None:
    if array._block.workspace.interprets:
        array._block.workspace.driver.touch(view)


def _works_at_once(state: StreamState) -> bool:
    return state.takes_host or state.workspace.interprets


def _located(array: Array) -> tuple[Memory, int]:
    return array._block.storage, array._address - array._block.address


def _is_dense(array: Place) -> bool:
    return array._is_dense if isinstance(array, Array) else array.flags.c_contiguous


def host_empty(shape: layout.Axes, dtype: np.dtype[Any]) -> HostArray:
    try:
        return np.empty(shape, dtype)
    except MemoryError as error:
        raise OutOfMemoryError(f"the host has no room for a copy: {error}") from None


def _in_device_order(array: Array, partner: HostArray) -> tuple[Array, HostArray]:
    """Views that pair the same elements, with the device's as nearly dense as it can be."""
    if array._is_dense:
        return array, partner
    there, here = layout.in_memory_order(array._layout, host.layout_of(partner))
    return array._with(there), host.view_at(here, partner.dtype, partner)


def write(target: Array, source: HostArray, state: StreamState) -> None:
    """Queues a copy from the host, and returns once the source may change."""
    if not target.size:
        return
    state.order((), (target,))
    if target._block.host_address is not None:
        state.drain()
        view = target._on_host()
        with profiling.timed(state, "copy", "host to device", target.nbytes):
            np.copyto(view, source)
        _touched(target, view)
        return
    target, source = _in_device_order(target, source)
    landing = target if _is_dense(target) else allocate(state, target.shape, target.dtype)
    source = np.ascontiguousarray(source)
    state.order((), (landing,))
    try:
        with profiling.timed(state, "copy", "host to device", target.nbytes):
            state.queue.write(*_located(landing), host_address(source), target.nbytes)
    except BaseException as error:  # the copy may still be going on
        state.note([landing], _WRITTEN)
        state.hold(source)
        state.note_failure(error)
        raise
    else:
        state.note([landing], _WRITTEN)
    if landing is not target:
        _strided_copy(target, landing, state)


def read(target: HostArray, source: Array, state: StreamState) -> None:
    """Copies to the host, and returns once the bytes are there."""
    if not source.size:
        return
    state.order((source,), ())
    if source._block.host_address is not None:
        state.drain()
        with profiling.timed(state, "copy", "device to host", source.nbytes):
            np.copyto(target, source._on_host())
        return
    source, target = _in_device_order(source, target)
    if not _is_dense(source):
        packed = allocate(state, source.shape, source.dtype)
        _strided_copy(packed, source, state)
        source = packed
    is_direct = _is_dense(target) and target.dtype == source.dtype
    landing = target if is_direct else host_empty(source.shape, source.dtype)
    ticket = state.issued
    try:
        with profiling.timed(state, "copy", "device to host", source.nbytes):
            state.queue.read(host_address(landing), *_located(source), source.nbytes)
    except BaseException as error:  # the copy may still be going on
        state.note([source], _READ)
        state.hold(landing)
        state.note_failure(error)
        raise
    if not is_direct:
        np.copyto(target, landing)
    state.finish(ticket)


def copy_within(target: Array, source: Array, state: StreamState) -> None:
    """Queues a copy on one device."""
    if not target.size:
        return
    state.order((source,), (target,))
    if _works_at_once(state):
        view = target._on_host()
        with profiling.timed(state, "copy", "within the device", target.nbytes):
            np.copyto(view, source._on_host())
        _touched(target, view)
        return
    if not (target._is_dense and source._is_dense):
        to, origin = layout.in_memory_order(target._layout, source._layout)
        target, source = target._with(to), source._with(origin)
    in_one_space = target._block is source._block or target._block.has_pointers
    if in_one_space and target._low < source._high and source._low < target._high:
        if target._layout != source._layout:
            spare = allocate(state, source.shape, source.dtype)
            copy_within(spare, source, state)
            copy_within(target, spare, state)
    elif _is_dense(target) and _is_dense(source):
        try:
            with profiling.timed(state, "copy", "within the device", target.nbytes):
                state.queue.copy(*_located(target), *_located(source), target.nbytes)
        finally:
            state.note([source, target], _READ + _WRITTEN)
    else:
        _strided_copy(target, source, state)


def _strided_copy(target: Array, source: Array, state: StreamState) -> None:
    from manycore.runtime.copies import copy_kernels

    copy_kernels.copy(target, source, state)


def converted(value: Any, dtype: np.dtype[Any] | None) -> HostArray:
    """Anything that NumPy takes, as a host array of an element type."""
    place = imports.shared(value)
    if isinstance(place, Array):
        place = download(place)
    elif place is not None:
        wait_for_host(place, writes=False)
    try:
        elements = callers.aside(np.asarray, value if place is None else place, dtype)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        wanted = "numbers" if dtype is None else dtype.name
        kind = OutOfRangeError if isinstance(error, OverflowError) else ArgumentError
        raise kind(f"this {type(value).__name__} can't be made an array of {wanted}: {error}") from None
    if isinstance(value, int) and elements.dtype.hasobject:
        raise OutOfRangeError(f"no integer type holds an int of {value.bit_length()} bits")
    return elements.astype(element_type(_in_native_order(elements.dtype)), copy=False)


def assigned(value: Any, dtype: np.dtype[Any]) -> HostArray:
    """Like `converted`, by the rules of assignment, where NumPy checks the range of its own scalars too."""
    return converted([value], dtype).reshape(()) if isinstance(value, np.number) else converted(value, dtype)


def _in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@untraced
def download(array: Array) -> HostArray:
    elements = host_empty(array.shape, array.dtype)
    _copy(elements, array, None)
    return elements


@untraced
def fill(target: Array, value: Any, stream: Stream | None = None) -> None:
    named = None if stream is None else state_of(stream)
    if named is not None and named.device is not target.device:
        raise LaunchError(f"the stream is on {named.device}, but the array is on {target.device}")
    tensors.begin_write(target)
    number = assigned(value, target.dtype)
    if number.ndim or value is None:
        raise ArgumentError(f"`fill` takes one number, not {value!r}. `a[...] = b` broadcasts an array")
    fill_with(target, number, named)


def fill_with(target: Array, number: HostArray, named: StreamState | None) -> None:
    """`number` has no axes, and the target's dtype."""
    state = _state_for(target, named)
    if not target.size:
        return
    if _works_at_once(state):
        state.order((), (target,))
        view = target._on_host()
        with profiling.timed(state, "copy", "fill", target.nbytes):
            view[...] = number
        _touched(target, view)
    else:
        from manycore.runtime.copies import copy_kernels

        copy_kernels.fill(target, number.tobytes(), state)
        state.settle((target,), explicit=named is not None)


@untraced
def assign(target: Array, value: Any) -> None:
    """`target[...] = value`, which converts and broadcasts as NumPy does."""
    visit = imports.Visit(None)
    source = visit.array(value)
    tensors.begin_write(target)
    with visit:
        if isinstance(source, Array) and source.dtype == target.dtype:
            spread = layout.broadcast(source._layout, target.shape)
            if source.device is not target.device and source.size < target.size:
                source = _brought(source, target)
                spread = layout.broadcast(source._layout, target.shape)
            _copy(target, source._with(spread), None)
            return
        elements = assigned(value if source is None else source, target.dtype)
        spread = layout.broadcast(host.layout_of(elements), target.shape)
        if elements.size == 1:
            fill_with(target, elements.reshape(()), None)
        elif elements.size < target.size:
            assign(target, _brought(elements, target))
        else:
            _copy(target, host.view_at(spread, elements.dtype, elements), None)


def _brought(source: Place, neighbour: Array) -> Array:
    """A copy on the device of another array, so that what is broadcast travels only once."""
    near = allocate(neighbour.device._current_state(), source.shape, source.dtype)
    _copy(near, source, None)
    return near
