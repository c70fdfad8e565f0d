"""Copies and fills, between any two places."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore._native import launch as native
from manycore.dtypes import in_native_order, is_element
from manycore.errors import ArgumentError, Error, LaunchError, OutOfRangeError
from manycore.runtime import callers, recording
from manycore.runtime.dynamo import untraced
from manycore.runtime.launch import commands
from manycore.runtime.memory import host, host_copies, imports, layout, tensors
from manycore.runtime.memory.allocation import allocate
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View, element_type
from manycore.runtime.streams.state import StreamState, wait_for, wait_for_host
from manycore.runtime.streams.stream import Stream, state_of

Place = View | HostArray


@untraced
def copy(dst: Any, src: Any, stream: Stream | None = None) -> None:
    """Copies between two arrays of one shape and dtype, wherever they are. An overlapping source is read first.

    Between `Array`s of one device it is queued. Any other copy is complete on return.
    """
    named = None if stream is None else state_of(stream)
    importer = imports.ArrayImporter(named)
    target, source = _place(importer, dst, "destination"), _place(importer, src, "source")
    if target.shape != source.shape:
        raise ArgumentError(f"a copy needs equal shapes, not {target.shape} from {source.shape}")
    if in_native_order(target.dtype) != in_native_order(source.dtype):
        raise ArgumentError(f"a copy needs equal dtypes, not {target.dtype} from {source.dtype}. `a[...] = b` converts")
    tensors.begin_write(target)
    devices = [place.device for place in (target, source) if isinstance(place, View)]
    if named is not None and devices and named.device not in devices:
        raise LaunchError(f"the stream is on {named.device}, but the copy is on {' and '.join(map(str, devices))}")
    with importer:
        _copy(target, source, named)


def _place(importer: imports.ArrayImporter, value: object, role: str) -> Place:
    place = importer.array(value)
    if place is None:
        raise ArgumentError(f"the {role} of a copy must be an array, not a {type(value).__name__}")
    return place


def _state_for(array: View, named: StreamState | None) -> StreamState:
    array._block.check_open()
    state = named if named is not None and named.device is array.device else array.device._current_state()
    state.prepare()
    return state


def _copy(target: Place, source: Place, named: StreamState | None) -> None:
    if isinstance(target, View) and (watcher := recording.watcher()):
        return watcher.copy(target, source, named)
    if isinstance(target, View) and isinstance(source, View):
        source._block.check_open()
        if target.device is source.device:
            state = _state_for(target, named)
            copy_within(target, source, state)
            state.settle((target, source), explicit=named is not None)
            return
        recording.refuse(f"a copy from {source.device} to {target.device}")
        if source._block.host_address is not None:
            _copy(target, _reach(source, _state_for(source, named), writes=False), named)
        elif target._block.host_address is not None:
            view = _reach(target, _state_for(target, named), writes=True)
            _copy(view, source, named)
            host_copies.touch(target, view)
        else:
            bounce = host.empty(source.shape, source.dtype)
            _copy(bounce, source, named)
            _copy(target, bounce, named)
        return
    if isinstance(source, View):
        recording.refuse("reading an array (`.numpy()`, `float(a)`)")
    recording.refuse_host_array("a copy of a host array")
    for place, writes in ((source, False), (target, True)):
        if not isinstance(place, View):
            wait_for_host(place, writes)
    if isinstance(target, View):
        assert not isinstance(source, View)
        state = _state_for(target, named)
        _write(target, source.astype(target.dtype, copy=False), state)
        state.synchronize()
    elif isinstance(source, View):
        recording.guard(source, False, "a copy on the host (`.numpy()`, `float(a)`, a pickle)")
        with recording.paused():
            state = _state_for(source, named)
            _read(target, source, state)
            state.deliver()
            wait_for(source, writes=False)  # raises the error of the work that wrote it
    else:
        if named is not None:
            named.synchronize()
        host_copies.copy_at_once(target, source)


def _reach(array: View, state: StreamState, writes: bool) -> HostArray:
    """A host-visible array's view, as it is at this point of the stream."""
    wait_for(array, writes)
    state.synchronize()
    return array._on_host()


def _write(target: View, source: HostArray, state: StreamState) -> None:
    """Queues a copy from the host, and returns once the source may change."""
    target, source = host_copies.in_device_order(target, source)
    landing = target if host_copies.is_direct(target) else allocate(state, target.shape, target.dtype)
    host_copies.write(landing, source, state)
    if landing is not target:
        _strided_copy(target, landing, state)


def _read(target: HostArray, source: View, state: StreamState) -> None:
    """Copies to the host, and returns once the bytes are there."""
    source, target = host_copies.in_device_order(source, target)
    if not host_copies.is_direct(source):
        packed = allocate(state, source.shape, source.dtype)
        _strided_copy(packed, source, state)
        source = packed
    host_copies.read(target, source, state)


def copy_within(target: View, source: View, state: StreamState) -> None:
    """Queues a copy on one device."""
    if not target.size:
        return
    state.order((source,), (target,))
    if commands.works_at_once(state):
        commands.enqueue(commands.ArrayCopy(target, source), state)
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
    elif target._is_dense and source._is_dense:
        commands.enqueue(commands.ArrayCopy(target, source), state)
    else:
        _strided_copy(target, source, state)


def _strided_copy(target: View, source: View, state: StreamState) -> None:
    from manycore.runtime.copies import copy_kernels  # late, for the sake of the time to import manycore

    copy_kernels.copy(target, source, state)


def converted(value: Any, dtype: np.dtype[Any] | None) -> HostArray:
    """Anything that NumPy takes, as a host array of an element type."""
    place = imports.shared(value)
    if isinstance(place, View):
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
    return elements.astype(element_type(in_native_order(elements.dtype)), copy=False)


def converts_on_device(array: View, dtype: np.dtype[Any]) -> bool:
    """Whether a kernel can convert it. NumPy converts times, records, and doubles on a device that has none."""
    if array.dtype == dtype or not (is_element(array.dtype) and is_element(dtype)):
        return False
    return array.device.has("float64") or not (array.dtype.char in "dD" or dtype.char in "dD")


def assigned(value: Any, dtype: np.dtype[Any]) -> HostArray:
    """Like `converted`, by the rules of assignment, where NumPy checks the range of its own scalars too."""
    return converted([value], dtype).reshape(()) if isinstance(value, np.number) else converted(value, dtype)


def _needs_no_order(arrays: list[View], written: bytes) -> bool:
    """Whether NumPy may work on them right now: nothing is pending, recorded or profiled, and no error is due."""
    state = native.ready_state(None, None, arrays, written)
    if state is None or not state.runs_on_host:
        return False
    return not any(other.attention for array in arrays for other, _ in array._block.uses())


@untraced
def download(array: View) -> HostArray:
    elements = host.empty(array.shape, array.dtype)
    if _needs_no_order([array], b"\0"):
        elements[...] = array._on_host()
    else:
        _copy(elements, array, None)
    return elements


@untraced
def fill(target: View, value: Any, stream: Stream | None = None) -> None:
    named = None if stream is None else state_of(stream)
    if named is not None and named.device is not target.device:
        raise LaunchError(f"the stream is on {named.device}, but the array is on {target.device}")
    tensors.begin_write(target)
    number = assigned(value, target.dtype)
    if number.ndim or value is None:
        raise ArgumentError(f"`fill` takes one number, not {value!r}. `a[...] = b` broadcasts an array")
    fill_with(target, number, named)


def fill_with(target: View, number: HostArray, named: StreamState | None) -> None:
    """Sets every element to `number`, which has no axes and the target's dtype."""
    if named is None and _needs_no_order([target], b"\1"):
        target._on_host()[...] = number
        return
    if watcher := recording.watcher():
        return watcher.fill(target, number, named)
    state = _state_for(target, named)
    if not target.size:
        return
    if commands.works_at_once(state):
        state.order((), (target,))
        commands.enqueue(commands.ArrayFill(target, number), state)
    else:
        from manycore.runtime.copies import copy_kernels

        copy_kernels.fill(target, number.tobytes(), state)
        state.settle((target,), explicit=named is not None)


@untraced
def assign(target: View, value: Any) -> None:
    """`target[...] = value`, which converts and broadcasts as NumPy does."""
    is_alike = isinstance(value, View) and value.dtype == target.dtype and value.shape == target.shape
    if is_alike and _needs_no_order([target, value], b"\1\0"):
        is_itself = target._address == value._address and target.strides == value.strides  # as in `a[1:] += b`
        if not is_itself:
            host_copies.copy_at_once(target._on_host(), value._on_host())
        return
    importer = imports.ArrayImporter(None)
    source = importer.array(value)
    tensors.begin_write(target)
    with importer:
        if isinstance(source, View) and source.dtype == target.dtype:
            stretched = layout.broadcast(source._layout, target.shape)
            if source.device is not target.device and source.size < target.size:
                source = _brought(source, target)
                stretched = layout.broadcast(source._layout, target.shape)
            _copy(target, source._with(stretched), None)
            return
        if isinstance(source, np.ndarray):
            recording.refuse_host_array("a copy of a host array")
        elements = assigned(value if source is None else source, target.dtype)
        stretched = layout.broadcast(host.layout_of(elements), target.shape)
        if elements.size == 1:
            fill_with(target, elements.reshape(()), None)
        elif elements.size < target.size:
            assign(target, _brought(elements, target))
        else:
            _copy(target, host.view_at(stretched, elements.dtype, elements), None)


def _brought(source: Place, neighbour: View) -> View:
    """A copy on the device of another array, so that what is broadcast travels only once."""
    near = allocate(neighbour.device._current_state(), source.shape, source.dtype)
    _copy(near, source, None)
    return near
