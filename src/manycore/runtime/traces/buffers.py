"""The arrays that operators work on, and what they may ask of one: a `View`, a NumPy array, or a symbolic array."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from manycore.runtime.memory import host, layout, tensors
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View
from manycore.runtime.traces.symbols import EQUAL, LESS, apply

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.traces.tracing import TraceBuilder

Buffer = Any


class ArgumentFacts(NamedTuple):
    """What a trace may ask of an array argument beside its layout. Each is a symbolic int."""

    low: Any  # the ends of its span
    high: Any
    is_writable: Any
    space: Any  # its address space


class Origin(NamedTuple):
    """An argument of a traced call, or an array that it allocates."""

    tracer: TraceBuilder
    slot: int
    device: Device | None  # None for the host
    address: int  # from which its views' offsets count
    facts: ArgumentFacts | None  # None for an array that the call allocates


class SymbolicArray:
    """Stands for an array while a call is traced. Its address, shape and strides may be symbols."""

    transpose, view = View.transpose, View.view

    def __init__(self, origin: Origin, place: Layout, dtype: np.dtype[Any], is_whole: bool = False) -> None:
        self.origin, self._layout, self.dtype = origin, place, dtype
        self.is_whole = is_whole  # it is the very object in the origin's slot
        self._address, self.shape, self.strides = place
        self.ndim, self.itemsize = len(self.shape), dtype.itemsize

    def _with(self, place: Layout, dtype: np.dtype[Any] | None = None) -> SymbolicArray:
        return SymbolicArray(self.origin, place, self.dtype if dtype is None else dtype)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> SymbolicArray:
        return self._with(Layout(self._address, self.shape[::-1], self.strides[::-1]))

    def __len__(self) -> Any:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a symbolic array has no elements")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TypeError("a symbolic array has no elements")  # or NumPy would index it without end

    def __getitem__(self, key: Any) -> SymbolicArray:
        return self._with(layout.indexed(self._layout, key, _pick))

    def reshape(self, *shape: Any) -> SymbolicArray:
        given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        wanted = layout.completed_shape(tuple(given), self.shape)
        if is_dense(self):
            return self._with(Layout(self._address, wanted, layout.dense_strides(wanted, self.itemsize)))
        place = layout.regrouped(self._layout, wanted, self.itemsize)
        return self.origin.tracer.packed(self).reshape(wanted) if place is None else self._with(place)


class SymbolicTensor(SymbolicArray):
    """Stands for an argument that is PyTorch's tensor, until it is imported."""

    def imported(self) -> SymbolicArray:
        return SymbolicArray(self.origin, self._layout, self.dtype, is_whole=True)


def _pick(part: Any, axis: int, shape: layout.Axes) -> tuple[Any, ...]:
    """Like `layout.pick`, by arithmetic that symbols can follow."""
    length = shape[axis]
    if not isinstance(part, slice):
        return (part + length if part < 0 else part,)
    if part.step not in (None, 1):
        return (length - 1, length, -1) if part == slice(None, None, -1) and length else layout.pick(part, axis, shape)
    start, stop = (
        default if bound is None else max(bound + length, 0) if bound < 0 else min(bound, length)
        for bound, default in ((part.start, 0), (part.stop, length))
    )
    return (start, stop - start, 1) if stop > start else (0, 0, 1)


BUFFERS = (View, np.ndarray, SymbolicArray)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (SymbolicTensor, torch.Tensor))


def is_own(value: object) -> bool:
    """Whether it is an `mc.Array`."""
    return isinstance(value, View) or (type(value) is SymbolicArray and value.origin.device is not None)


def device_of(array: Buffer) -> Device | None:
    """The array's device, or None for a host array."""
    if isinstance(array, SymbolicArray):
        return array.origin.device
    return array.device if isinstance(array, View) else None


def place_of(array: Buffer) -> Layout:
    place: Layout = host.layout_of(array) if isinstance(array, np.ndarray) else array._layout
    return place


def viewed(array: Buffer, place: Layout) -> Buffer:
    if isinstance(array, np.ndarray):
        return host.view_at(place, array.dtype, array, array.flags.writeable)
    return array._with(place)


def on_host(array: Buffer) -> Any:
    """A NumPy view of memory that the host can reach. It waits for nothing."""
    return array._on_host() if isinstance(array, View) else array


def is_aligned(array: Buffer) -> bool:
    return not isinstance(array, np.ndarray) or array.flags.aligned  # a call with an unaligned array isn't traced


def is_dense(array: Buffer) -> bool:
    """Whether the elements are adjacent, in C order."""
    if not isinstance(array, SymbolicArray):
        return layout.is_dense(array.shape, array.strides, array.itemsize)
    return 0 in array.shape or layout.merged(array._layout)[0].strides in ((), (array.itemsize,))


def why_unwritable(array: Buffer) -> str | None:
    """Tells why an array can't be written, as the end of a sentence about it, or gives None.

    An operator asks this of each argument that it may write, which is how a trace learns of them.
    """
    if not isinstance(array, SymbolicArray):
        return tensors.why_unwritable(array)
    if array.origin.facts is None:
        return None
    array.origin.tracer.written.add(array.origin.slot)
    return None if array.origin.facts.is_writable else "is read-only"


def may_overlap(first: Buffer, second: Buffer) -> bool:
    devices = {device_of(first), device_of(second)}
    if len(devices) > 1 and not all(device is None or device.has("host_memory") for device in devices):
        return False  # the device works on a copy of the host array
    if isinstance(first, SymbolicArray):
        if first.origin.facts is None or second.origin.facts is None:
            return first.origin is second.origin
        (low, high, _, space), (other_low, other_high, _, other_space) = first.origin.facts, second.origin.facts
        return bool(apply(EQUAL, space, other_space) * apply(LESS, low, other_high) * apply(LESS, other_low, high))
    if None in devices:
        return bool(np.may_share_memory(on_host(first), on_host(second)))
    in_one_space = first._block is second._block or first._block.has_pointers
    return bool(in_one_space and first._low < second._high and second._low < first._high)
