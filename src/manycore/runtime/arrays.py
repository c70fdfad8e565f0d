"""`Array`: a view of memory on a device."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, overload

import numpy as np

from manycore import dtypes
from manycore._native import launch as native
from manycore.errors import ArgumentError, DeviceError, Error
from manycore.lang import ArrayAnnotation
from manycore.runtime import operators
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.layout import Layout

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from manycore.hal import MemoryKind
    from manycore.runtime.devices.device import Device
    from manycore.runtime.memory.pool import Block
    from manycore.runtime.streams.stream import Stream

    _DType = TypeVar("_DType", default=Any, covariant=True)
    _Shape = TypeVar("_Shape", default=Any, covariant=True)
else:
    from typing import TypeVar

    _DType, _Shape = TypeVar("_DType"), TypeVar("_Shape")

_MAX_SHOWN = 1000
_EDGE = 3


def element_type(given: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = dtypes.bfloat16() if isinstance(given, str) and given == "bfloat16" else np.dtype(given)
    except (TypeError, ValueError):
        raise ArgumentError(f"{given!r} is not a dtype. The types are {dtypes.NAMES}") from None
    if not dtypes.is_element(dtype) and (dtype.hasobject or not dtypes.is_record(dtype)):
        raise ArgumentError(f"an Array can't hold the dtype {dtype}. The types are {dtypes.NAMES}")
    if not dtype.isnative:
        raise ArgumentError(f"an Array can't hold the dtype {dtype.str}, whose byte order is not native")
    return dtype


class Array(native.View, Generic[_DType, _Shape]):
    """An array on a device. `mc.empty`, `mc.zeros`, `mc.full`, `mc.asarray` and `mc.from_dlpack` make one.

    As a kernel's annotation, `mc.Array[np.float32, 2]` gives a dtype and a rank or a shape, checked at each launch.
    """

    __module__ = "manycore"
    __slots__ = ("__weakref__",)
    _block: Block

    def __class_getitem__(cls, item: Any) -> ArrayAnnotation:
        parts = item if isinstance(item, tuple) else (item,)
        return ArrayAnnotation(*parts) if len(parts) <= 2 else ArrayAnnotation(parts[0], parts[1:])

    @property
    def device(self) -> Device:
        device: Device = self._block.device
        return device

    @property
    def memory(self) -> MemoryKind:
        return self._block.storage.kind

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def ptr(self) -> int:
        """The address of the first element on the device. Work that goes through it is yours to order."""
        self._block.check_open()
        if not self._block.has_pointers:
            raise DeviceError(f"memory on {self.device} has no pointers. Copy it with `.numpy()` or `.to(device)`")
        return self._address

    # Views

    @property
    def _layout(self) -> Layout:
        return Layout(self._address, self.shape, self.strides)

    def _with(self, place: Layout, dtype: np.dtype[Any] | None = None) -> Array:
        return Array._over(self._block, self.dtype if dtype is None else dtype, *place, self._writable, self._keeper)

    def _on_host(self, owner: object = None) -> HostArray:
        """A NumPy view of memory that the host can reach. It waits for nothing."""
        assert self._block.host_address is not None
        place = Layout(self._address - self._block.address + self._block.host_address, self.shape, self.strides)
        return host.view_at(place, self.dtype, self if owner is None else owner, self._writable)

    @overload
    def __getitem__(self, key: slice) -> Array: ...
    @overload
    def __getitem__(self, key: Any) -> Any: ...  # in a kernel, an element is a number
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and self.dtype.fields:
            return self._field(key)
        return self._with(layout.indexed(self._layout, key))

    def _field(self, name: str) -> Array:
        fields = self.dtype.fields
        if not fields or name not in (self.dtype.names or ()):
            raise ArgumentError(f"the array has no field {name!r}. Its fields are {self.dtype.names}")
        dtype, offset = self.dtype[name], fields[name][1]
        strides = (*self.strides, *layout.dense_strides(dtype.shape, dtype.base.itemsize))
        place = Layout(self._address + offset, (*self.shape, *dtype.shape), strides)
        return self._with(place, element_type(dtype.base))

    def transpose(self, *axes: Any) -> Array:
        if not axes or axes[0] is None:
            return self.T
        return self._with(
            layout.transposed(self._layout, layout.read_axes(axes[0] if len(axes) == 1 else axes, "axes"))
        )

    @property
    def T(self) -> Array:
        return self._with(Layout(self._address, self.shape[::-1], self.strides[::-1]))

    def reshape(self, *shape: Any) -> Array:
        """A view where strides allow it, and else a copy, as in NumPy."""
        wanted = layout.completed_shape(layout.read_axes(shape[0] if len(shape) == 1 else shape, "a shape"), self.shape)
        place = layout.reshaped(self._layout, wanted, self.itemsize)
        return self.copy().reshape(wanted) if place is None else self._with(place)

    def view(self, dtype: Any) -> Array:
        """The same bytes as elements of another type."""
        dtype = element_type(dtype)
        return self._with(layout.retyped(self._layout, self.itemsize, dtype.itemsize), dtype)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d array has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    # Copies. The modules that do the work need this class, so they are imported late.

    def __setitem__(self, key: Any, value: Any) -> None:
        from manycore.runtime.copies import transfer

        transfer.assign(self[key], value)

    def fill(self, value: Any, stream: Stream | None = None) -> None:
        """Queues setting every element to a number."""
        from manycore.runtime.copies import transfer

        transfer.fill(self, value, stream)

    def numpy(self) -> HostArray:
        """A copy on the host. It waits for the work that writes the array, and raises that work's error."""
        from manycore.runtime.copies import transfer

        return transfer.download(self)

    def to(self, device: str | Device) -> Array:
        """A copy on another device, or the array itself if it is there already."""
        from manycore.runtime import creation

        return creation.asarray(self, device=device)

    def copy(self) -> Array:
        from manycore.runtime import creation

        return creation.asarray(self, memory=self.memory, copy=True)

    def astype(self, dtype: Any) -> Array:
        """A copy, converted by NumPy on the host."""
        from manycore.runtime import creation

        return creation.asarray(self, dtype, copy=True)

    def item(self) -> Any:
        if self.size != 1:
            raise ArgumentError(f"only an array of one element is a number, and this one has the shape {self.shape}")
        return self.numpy().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self.shape} is neither true nor false. Use `np.all` or `np.any`")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy(), str(self.device), self.memory)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    # Arithmetic and comparisons

    __add__, __radd__, __iadd__ = operators.methods("add")
    __sub__, __rsub__, __isub__ = operators.methods("sub")
    __mul__, __rmul__, __imul__ = operators.methods("mul")
    __matmul__, __rmatmul__, __imatmul__ = operators.methods("gemm")
    __eq__ = operators.comparison("equal", operator.eq)  # type: ignore[assignment]
    __ne__ = operators.comparison("not_equal", operator.ne)  # type: ignore[assignment]
    __lt__ = operators.comparison("less", operator.lt)
    __le__ = operators.comparison("less_equal", operator.le)
    __gt__ = operators.comparison("greater", operator.gt)
    __ge__ = operators.comparison("greater_equal", operator.ge)
    __contains__ = operators.contains
    __hash__ = None  # type: ignore[assignment]  # by identity, `a[0] in {1, 2}` would always be false

    # Other libraries

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        return operators.apply_ufunc(ufunc, method, inputs, keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        from manycore.runtime import exports

        return exports.to_numpy(self, dtype, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from manycore.runtime import exports

        return exports.dlpack_device(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from manycore.runtime import exports

        return exports.to_dlpack(self, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        from manycore.runtime import exports

        return exports.cuda_array_interface(self)

    def __repr__(self) -> str:
        """It shows the elements only if no work on them is pending, so it never waits for a kernel."""
        from manycore.runtime.copies import transfer

        about = f"shape={self.shape}, dtype={self.dtype}, device='{self.device}'"
        try:
            self._block.check_open()
            states = self._block.uses(self._low, self._high, False)
            state = self.device._current_state()
            if not all(each.poll(last) and not each.attention for each, last in [*states, (state, state.issued)]):
                return f"Array(<work pending>, {about})"
            elements = transfer.download(self) if self.size <= _MAX_SHOWN else _corners(self)
        except Error:
            return f"Array(<unreadable>, {about})"
        threshold = _MAX_SHOWN if self.size <= _MAX_SHOWN else 0
        text = np.array2string(elements, separator=", ", prefix="Array(", threshold=threshold, edgeitems=_EDGE)
        return f"Array({text}, {about})"


def _corners(array: Array) -> HostArray:
    """The elements that NumPy shows of a large array, with one more on each axis where it would put dots."""
    axes: list[tuple[int, int]] = []
    for length, stride in zip(array.shape, array.strides, strict=True):
        is_long = length > 2 * _EDGE + 1
        axes += [(2, (length - _EDGE - 1) * stride), (_EDGE + 1, stride)] if is_long else [(length, stride)]
    shape, strides = zip(*axes, strict=True)
    picked = array._with(Layout(array._address, shape, strides)).numpy()
    return picked.reshape([min(length, 2 * _EDGE + 2) for length in array.shape])


def _unpickle(elements: HostArray, spec: str, memory: MemoryKind) -> Array:
    """On the current device if its own is absent. Stored pickles name this function."""
    from manycore.runtime import creation, discovery

    try:
        device = discovery.device(spec)
    except DeviceError:
        device = discovery.current_device()
    kind = memory if f"{memory}_memory" in device.features else "device"
    return creation.asarray(elements, device=device, memory=kind)
