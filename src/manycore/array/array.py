"""`Array`: the runtime's `View`, with the methods that copy, compute and export."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from manycore._native import launch as native
from manycore.array import operators
from manycore.errors import ArgumentError, Error
from manycore.lang import ArrayAnnotation
from manycore.runtime import creation
from manycore.runtime.copies import transfer
from manycore.runtime.memory import layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from manycore.runtime.devices.device import Device
    from manycore.runtime.streams.stream import Stream

    _DType = TypeVar("_DType", default=Any, covariant=True)
    _Shape = TypeVar("_Shape", default=Any, covariant=True)
else:
    from typing import TypeVar

    _DType, _Shape = TypeVar("_DType"), TypeVar("_Shape")

_MAX_SHOWN = 1000
_EDGE = 3


class Array(View, Generic[_DType, _Shape]):
    """An array on a device. `mc.empty`, `mc.zeros`, `mc.full`, `mc.asarray` and `mc.from_dlpack` make one.

    As a kernel's annotation, `mc.Array[np.float32, 2]` gives a dtype and a rank or a shape, checked at each launch.
    """

    __module__ = "manycore"
    __slots__ = ()

    def __class_getitem__(cls, item: Any) -> ArrayAnnotation:
        parts = item if isinstance(item, tuple) else (item,)
        return ArrayAnnotation(*parts) if len(parts) <= 2 else ArrayAnnotation(parts[0], parts[1:])

    # Copies

    def reshape(self, *shape: Any) -> Array:
        """A view where strides allow it, and else a copy, as in NumPy."""
        wanted = layout.completed_shape(layout.read_axes(shape[0] if len(shape) == 1 else shape, "a shape"), self.shape)
        place = layout.reshaped(self._layout, wanted, self.itemsize)
        return self.copy().reshape(wanted) if place is None else self._with(place)

    def __setitem__(self, key: Any, value: Any) -> None:
        transfer.assign(self[key], value)

    def fill(self, value: Any, stream: Stream | None = None) -> None:
        """Queues setting every element to a number."""
        transfer.fill(self, value, stream)

    def numpy(self) -> HostArray:
        """A copy on the host. It waits for the work that writes the array, and raises that work's error."""
        return transfer.download(self)

    def to(self, device: str | Device) -> Array:
        """A copy on another device, or the array itself if it is there already."""
        return creation.asarray(self, device=device)

    def copy(self) -> Array:
        return creation.asarray(self, memory=self.memory, copy=True)

    def astype(self, dtype: Any) -> Array:
        """A copy, converted by NumPy on the host."""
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
        from manycore.pickling.loaders import load_array

        return load_array, (self.numpy(), str(self.device), self.memory)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    # Arithmetic and comparisons

    __add__, __radd__, __iadd__ = operators.methods(np.add)
    __sub__, __rsub__, __isub__ = operators.methods(np.subtract)
    __mul__, __rmul__, __imul__ = operators.methods(np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = operators.methods(np.matmul)
    __eq__ = operators.comparison(np.equal, operator.eq)  # type: ignore[assignment]
    __ne__ = operators.comparison(np.not_equal, operator.ne)  # type: ignore[assignment]
    __lt__ = operators.comparison(np.less, operator.lt)
    __le__ = operators.comparison(np.less_equal, operator.le)
    __gt__ = operators.comparison(np.greater, operator.gt)
    __ge__ = operators.comparison(np.greater_equal, operator.ge)
    __contains__ = operators.contains
    __hash__ = None  # type: ignore[assignment]  # by identity, `a[0] in {1, 2}` would always be false

    # Other libraries. `exports` is imported late, for the sake of the time to import manycore.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        return operators.apply_ufunc(ufunc, method, inputs, keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        from manycore.array import exports

        return exports.to_numpy(self, dtype, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from manycore.array import exports

        return exports.dlpack_device(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from manycore.array import exports

        return exports.to_dlpack(self, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        from manycore.array import exports

        return exports.cuda_array_interface(self)

    def __repr__(self) -> str:
        """Describes the array, with its elements only if no work on them is pending, so it never waits for a kernel."""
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


native.set_view_class(Array)
