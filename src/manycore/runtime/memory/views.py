"""`View`: elements of a block of memory, by address, shape and strides. It neither copies nor computes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manycore import dtypes
from manycore._native import launch as native
from manycore.errors import ArgumentError, DeviceError
from manycore.runtime import recording
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.layout import Layout

if TYPE_CHECKING:
    from manycore.hal import MemoryKind
    from manycore.runtime.devices.device import Device
    from manycore.runtime.memory.pool import MemoryBlock

NUMBER = "stands for a number, like the copy that `a[i]` gives. For a view of an element, write `a[i, ...]`"


def element_type(given: Any) -> np.dtype[Any]:
    if type(given).__module__ == "torch":  # one of its dtypes
        given = str(given).removeprefix("torch.")
    try:
        dtype: np.dtype[Any] = dtypes.bfloat16() if isinstance(given, str) and given == "bfloat16" else np.dtype(given)
    except (TypeError, ValueError):
        raise ArgumentError(f"{given!r} is not a dtype. The types are {dtypes.NAMES}") from None
    if not (dtypes.is_element(dtype) or dtypes.is_time(dtype)) and (dtype.hasobject or not dtypes.is_record(dtype)):
        raise ArgumentError(f"an Array can't hold the dtype {dtype}. The types are {dtypes.NAMES}")
    if not dtype.isnative:
        raise ArgumentError(f"an Array can't hold the dtype {dtype.str}, whose byte order is not native")
    return dtype


class View(native.ViewBase):
    """All that the runtime and the operators know of an array.

    New views are made of the subclass that `native.set_view_class` was given, which is `mc.Array`. So a result goes to
    the user as it is.
    """

    __slots__ = ("__weakref__",)
    _block: MemoryBlock

    @property
    def device(self) -> Device:
        device: Device = self._block.device
        return device

    @property
    def memory(self) -> MemoryKind:
        return self._block.storage.kind

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def ptr(self) -> int:
        """The address of the first element on the device. Work that goes through it is yours to order."""
        if self._is_constant:
            raise ArgumentError(f"this array has no `.ptr`, since it {NUMBER}")
        return self._pointer()

    @property
    def _is_constant(self) -> bool:
        """Whether it stands for a number that nothing can write, as the copy of an element does."""
        return self._is_scalar and not self._writable

    def _pointer(self) -> int:
        self._block.check_open()
        recording.guard(self, True, "`.ptr`")
        if not self._block.has_pointers:
            raise DeviceError(f"memory on {self.device} has no pointers. Copy it with `.numpy()` or `.to(device)`")
        return self._address

    @property
    def _layout(self) -> Layout:
        return Layout(self._address, self.shape, self.strides)

    def _with(self, place: Layout, dtype: np.dtype[Any] | None = None) -> Self:
        view = self._over(self._block, self.dtype if dtype is None else dtype, *place, self._writable, self._keeper)
        return view._as_scalar() if self._is_scalar else view

    def _as_scalar(self, is_one: bool = True) -> Self:
        """Notes whether NumPy would have given a scalar for this new array, which then `+=` doesn't change."""
        self._is_scalar = is_one and not self.ndim
        return self

    def _read_only(self) -> Self:
        return self._over(self._block, self.dtype, *self._layout, False, self._keeper)

    def _on_host(self, owner: object = None) -> HostArray:
        """A NumPy view of memory that the host can reach. It waits for nothing."""
        assert self._block.host_address is not None
        place = Layout(self._address - self._block.address + self._block.host_address, self.shape, self.strides)
        return host.view_at(place, self.dtype, self if owner is None else owner, self._writable)

    def _indexed(self, key: Any) -> Any:
        """`self[key]`, for the keys that the native path leaves to Python."""
        if isinstance(key, str) and self.dtype.fields:
            return self._field(key)
        return self._with(layout.indexed(self._layout, key))

    def _field(self, name: str) -> Self:
        fields = self.dtype.fields
        if not fields or name not in (self.dtype.names or ()):
            raise ArgumentError(f"the array has no field {name!r}. Its fields are {self.dtype.names}")
        dtype, offset = self.dtype[name], fields[name][1]
        strides = (*self.strides, *layout.dense_strides(dtype.shape, dtype.base.itemsize))
        place = Layout(self._address + offset, (*self.shape, *dtype.shape), strides)
        return self._with(place, element_type(dtype.base))

    def transpose(self, *axes: Any) -> Self:
        if not axes or axes[0] is None:
            return self.T
        return self._with(
            layout.transposed(self._layout, layout.read_axes(axes[0] if len(axes) == 1 else axes, "axes"))
        )

    def view(self, dtype: Any) -> Self:
        """The same bytes as elements of another type."""
        dtype = element_type(dtype)
        return self._with(layout.retyped(self._layout, self.itemsize, dtype.itemsize), dtype)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))


def without_repeats(view: Any) -> Any:
    """One element of each axis that is broadcast."""
    if 0 not in view.strides:
        return view
    return view[(*(slice(None) if stride else slice(1) for stride in view.strides), ...)]
