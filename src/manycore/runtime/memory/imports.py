"""Takes other libraries' arrays, in place: as NumPy views if they are on the host, and else as `Array`s."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from manycore._native import launch as native
from manycore.errors import ArgumentError, DeviceError, Error, LaunchError
from manycore.runtime import discovery, recording
from manycore.runtime.memory import dlpack, host, layout, tensors
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.pool import MemoryBlock
from manycore.runtime.memory.views import View, element_type
from manycore.runtime.streams.state import StreamState, wait_for

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device


class _CallOnDelete(functools.partial[None]):
    """Makes its call once its arrays are gone. No Python code runs for that, so Ctrl-C can't prevent it."""

    __del__ = functools.partial.__call__


class _Imported(NamedTuple):
    array: View
    state: StreamState
    stream: int | None  # its library's current one, where that is known
    is_frozen: bool  # its library never changes an array


def borrowed_block(device: Device, low: int, high: int, on_host: bool) -> MemoryBlock | None:
    blocks = (workspace.pool.borrowed_block(low, high, on_host) for workspace in device._workspaces)
    return next(filter(None, blocks), None)


def foreign_block(device: Device) -> MemoryBlock:
    return device._default_state().workspace.pool.foreign


def _adopt(
    device: Device, place: Layout, dtype: np.dtype[Any], writable: bool, owner: object, holds: bool = True
) -> View:
    """Makes a view of another library's memory. With `holds`, its owner lives until the work on it is done.

    Memory that we have lent out comes back as its own block, so that its work stays in order.
    """
    extent = layout.span(place, dtype.itemsize)
    block = borrowed_block(device, *extent, on_host=False) or foreign_block(device)
    keeper = (owner, _CallOnDelete(block.hold, extent, owner)) if holds else owner
    return View._over(block, dtype, *place, writable, keeper)


@functools.cache
def device_at(place: tuple[int, int]) -> Device:
    for backend in discovery.every_backend():
        for device in backend._present():
            if device._adapter.dlpack == place:
                return device
    raise DeviceError(f"no available back end reaches the DLPack device {place}. `manycore info` tells why")


@functools.cache
def _torch_dtype(dtype: object) -> np.dtype[Any]:
    element = element_type(dtype)
    native.tensor_dtypes[dlpack.code_of(element) << 8 | 8 * element.itemsize] = element
    return element


def _is_jax(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in ("jax", "jaxlib")


def _in_bytes(address: int, shape: layout.Axes, strides: layout.Axes | None, itemsize: int) -> Layout:
    if strides is None:
        return Layout(address, shape, layout.dense_strides(shape, itemsize))
    return Layout(address, shape, tuple([stride * itemsize for stride in strides]))


class ArrayImporter:
    """Imports the arrays of one launch or copy. Inside `with`, work on them is ordered with their libraries' own."""

    def __init__(self, named: StreamState | None, lasting: bool = False, only_looks: bool = False) -> None:
        self.named = named
        self.lasting = lasting  # whether the arrays are kept after the call
        self.only_looks = only_looks  # at shapes and types, and not at elements
        self.imported: list[_Imported] = []

    def array(self, value: Any) -> View | HostArray | None:
        """Gives `value` as a NumPy array or a view, without copying, or None if it is no array."""
        if isinstance(value, View) or type(value) is np.ndarray:
            return value
        if isinstance(value, np.ndarray):
            if hasattr(value, "mask"):
                raise ArgumentError("a masked array would lose its mask. Pass `.filled(value)` or `.data`")
            return np.asarray(value)
        if isinstance(value, np.generic | type):
            return None
        try:
            return self._foreign(value)
        except Error:
            raise
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise ArgumentError(f"this {type(value).__name__} can't be shared: {error}") from error

    def _foreign(self, value: Any) -> View | HostArray | None:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            return self._from_torch(torch, value)
        jax = sys.modules.get("jax")
        if jax is not None and isinstance(value, jax.core.Tracer):
            raise ArgumentError(
                "this is a JAX tracer, as inside `jit`, `grad` or `vmap`, and the trace can't record manycore's work. "
                "Call it outside, or through `mc.jax_op` or `jax.pure_callback`"
            )
        place = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else None
        if place is None or place[0] not in dlpack.HOST_TYPES:
            interface = getattr(value, "__cuda_array_interface__", None)
            # Only this interface names the library's stream, which must also come after our work.
            if interface is not None and (place is None or interface.get("stream") is not None):
                return self._from_cuda_interface(value, interface, place)
        if place is not None:
            return self._from_dlpack(value, place)
        if hasattr(value, "__array_interface__"):
            return np.asarray(value)
        try:
            return np.asarray(memoryview(value))
        except TypeError:
            return None

    def _state(self, device: Device) -> StreamState:
        state = self.named if self.named is not None and self.named.device is device else device._current_state()
        state.release_held()
        return state

    def _admit(self, state: StreamState, array: View, stream: int | None, is_frozen: bool = False) -> View:
        self.imported.append(_Imported(array, state, stream, is_frozen))
        return array

    def _from_torch(self, torch: Any, tensor: Any) -> View | HostArray:
        """Reads a tensor by its own methods. Its DLPack export is several times slower, and refuses `requires_grad`."""
        address, dtype = tensors.address_of(torch, tensor), _torch_dtype(tensor.dtype)
        if not self.only_looks:
            tensors.check_use(torch, tensor)
        shape = tuple(map(int, tensor.shape))  # under `torch.jit.trace` the lengths are tensors
        place = _in_bytes(address, shape, tensor.stride(), dtype.itemsize)
        # A detached tensor shares the version counter, and keeps no graph alive.
        owner = tensor.detach() if self.lasting else tensor, tensor.untyped_storage()
        tensors.tell_native_path(torch)
        # From now on the native launch path reads such tensors by itself. A subclass could mean anything.
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and hasattr(tensor, "__dlpack_c_exchange_api__"):
            native.exchange_apis[type(tensor)] = tensor.__dlpack_c_exchange_api__
        if tensor.is_cpu:
            return host.view_at(place, dtype, owner)
        if not tensor.is_cuda:
            raise DeviceError(f"no back end reaches a tensor on {tensor.device}")
        number = tensor.get_device()
        kind = dlpack.ROCM if torch.version.hip else dlpack.CUDA
        device = device_at((kind, number))
        tensors.watch_captures(device)
        native.guest_blocks[kind << 32 | number] = foreign_block(device)
        array = _adopt(device, place, dtype, True, owner, holds=self.lasting)
        return self._admit(self._state(device), array, torch.cuda.current_stream(number).cuda_stream)

    def _from_cuda_interface(self, value: object, interface: dict[str, Any], at: tuple[int, int] | None) -> View:
        if interface.get("mask") is not None:
            raise ArgumentError("a masked array would lose its mask")
        address, is_read_only = interface["data"]
        if at is None:  # the interface doesn't say which device. If the driver can't, it is the chosen one or the first
            chosen = discovery.current_device() if self.named is None else self.named.device
            at = chosen._adapter.dlpack
            at = at if at is not None and at[0] == dlpack.CUDA else (dlpack.CUDA, 0)
            at = device_at(at)._driver.locate(address) or at
        device = device_at(dlpack.device_of(at))
        is_bfloat16 = str(getattr(value, "dtype", "")) == "bfloat16"
        dtype = element_type("bfloat16" if is_bfloat16 else interface["typestr"])
        shape = layout.read_axes(interface["shape"], "a shape")
        strides = layout.read_axes(interface.get("strides") or layout.dense_strides(shape, dtype.itemsize), "strides")
        stream = interface.get("stream")
        writable, holds = not is_read_only and not _is_jax(value), self.lasting or stream is None
        array = _adopt(device, Layout(address, shape, strides), dtype, writable, value, holds)
        return self._admit(self._state(device), array, stream)

    def _from_dlpack(self, value: Any, at: tuple[int, int]) -> View | HostArray:
        state = None if at[0] in dlpack.HOST_TYPES else self._state(device_at(dlpack.device_of(at)))
        request = {} if state is None else {"stream": int(state.queue.native)}
        try:
            capsule = value.__dlpack__(max_version=(1, 0), **request)
        except TypeError:  # as the standard says to treat older libraries
            capsule = value.__dlpack__(**request)
        owner, address, _, element, shape, strides, writable = native.import_tensor(capsule)
        dtype = dlpack.dtype_of(*element)
        place = _in_bytes(address, shape, strides, dtype.itemsize)
        is_jax = _is_jax(value)
        writable &= not is_jax  # its capsules don't say so
        if state is None:
            return host.view_at(place, dtype, owner, writable)
        return self._admit(state, _adopt(state.device, place, dtype, writable, owner), None, is_frozen=is_jax)

    def _foreign_queues(self) -> set[tuple[StreamState, Any]]:
        pairs = {(each.state, each.stream) for each in self.imported if each.stream is not None}
        queues = {(state, state.device._default_state().workspace.borrow_queue(stream)) for state, stream in pairs}
        for state, queue in queues:
            if queue.capture():
                recording.meet(state.workspace, queue.native)
        if not recording.is_foreign():
            return {(state, queue) for state, queue in queues if queue.native != state.queue.native}
        if any(each.stream is None for each in self.imported) or not all(queue.capture() for _, queue in queues):
            raise LaunchError(
                "this thread's work is being captured in another library's graph, but an array's library is not on a "
                "stream of that capture. Wrap it with `mc.from_dlpack` before the capture"
            )
        return set()

    def __enter__(self) -> ArrayImporter:
        self._queues = self._foreign_queues() if self.imported else set()
        if self.imported and not self.lasting and not recording.is_foreign():
            recording.refuse_host_array("another library's array", "Wrap it with `mc.from_dlpack` before the capture")
        for state, queue in self._queues:
            state.queue.wait(queue.record())
        return self

    def __exit__(self, *exception: object) -> None:
        for state, queue in self._queues:
            queue.wait(state.fence(state.issued)[1])
        for each in self.imported:
            if each.stream is None:  # its library has no stream that could wait for our work
                wait_for(each.array, writes=not each.is_frozen)

    def hand_over(self) -> None:
        """Orders work on the arrays after their library's work so far. It replaces `with`, for arrays that are kept."""
        self.__enter__()
        for each in () if recording.is_foreign() else self.imported:
            each.state.order((), (each.array,))
            each.state.note([each.array], bytes([True]))  # so other streams wait for this one


def shared(value: Any) -> View | HostArray | None:
    """Like `ArrayImporter.array`, for an array that is kept. It comes after its library's work so far."""
    if isinstance(value, View) or type(value) is np.ndarray:
        return value
    importer = ArrayImporter(None, lasting=True)
    array = importer.array(value)
    importer.hand_over()
    return array


def on_cpu(array: HostArray) -> View:
    """A view of a host array's memory on the CPU device."""
    device = discovery.host_device()
    device._current_state().release_held()
    return _adopt(device, host.layout_of(array), element_type(array.dtype), array.flags.writeable, array)
