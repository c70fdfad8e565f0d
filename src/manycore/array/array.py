"""`Array`: the runtime's `View`, with the methods that copy, compute and export."""

from __future__ import annotations

import functools
import importlib
import operator
from typing import TYPE_CHECKING, Any, Generic, cast

import numpy as np

from manycore._native import launch as native
from manycore.array import delegation, operators
from manycore.array.delegation import parts_of
from manycore.array.operators import late, method
from manycore.errors import ArgumentError, ArgumentTypeError, Error
from manycore.lang import ArrayAnnotation
from manycore.runtime import creation, recording
from manycore.runtime.copies import transfer
from manycore.runtime.memory import layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View
from manycore.runtime.traces.shortcuts import shortcut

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
_BASIC = frozenset({int, slice, type(None), type(...)})
_INDEXING, _DISPATCH = "manycore.numpy.indexing", "manycore.array.dispatch"


def _is_basic(key: Any) -> bool:
    """Whether the key surely has no array."""
    return _BASIC.issuperset(map(type, key)) if type(key) is tuple else type(key) in _BASIC or isinstance(key, str)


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

    @delegation.by(delegation.view(np.ndarray.reshape, needs_density=True))
    def reshape(self, *shape: Any, order: str = "C") -> Array:
        """A view where strides allow it, and else a copy, as in NumPy."""
        if order != "C":
            return cast("Array", late("reshape")(self, shape[0] if len(shape) == 1 else shape, order))
        wanted = layout.completed_shape(layout.read_axes(shape[0] if len(shape) == 1 else shape, "a shape"), self.shape)
        place = layout.reshaped(self._layout, wanted, self.itemsize)
        return self.copy().reshape(wanted) if place is None else self._with(place)

    transpose = delegation.by(delegation.view(np.ndarray.transpose))(View.transpose)

    @delegation.by(delegation.read)
    def _indexed(self, key: Any) -> Any:
        part = self._selected(key)
        is_element = self._is_scalar if isinstance(key, str) else not any(each is ... for each in parts_of(key))
        if part.ndim or not is_element:
            return part._as_scalar(False)
        # As in NumPy, an element keeps its value when the array changes, but a record is a view.
        if part._block is self._block and not part.dtype.names:
            part, view = creation.empty((), part.dtype, device=self.device), part
            transfer.assign(part, view)
        return part._as_scalar()

    def _selected(self, key: Any) -> Any:
        if _is_basic(key):
            return View._indexed(self, key)
        if not delegation.picks_line(self, key):
            return late("read", _INDEXING)(self, key)
        if not recording.current():
            return self[tuple(operator.index(part) if isinstance(part, Array) else part for part in parts_of(key))]
        # A graph can't move a view, and a write to a copy would be lost.
        return late("read", _INDEXING)(self, key)._read_only()

    @delegation.by(delegation.write)
    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_basic(key):
            late("write", _INDEXING)(self, key, value)
        elif isinstance(key, str):
            View._indexed(self, key)[...] = value
        elif key is not ...:
            self[key if ... in parts_of(key) else (*parts_of(key), ...)][...] = value
        elif isinstance(value, View) and transfer.converts_on_device(value, self.dtype):
            late("store", "manycore.numpy.functions")(self, creation.asarray(value, device=self.device))
        else:
            transfer.assign(self, value)

    @delegation.by(delegation.fill)
    def fill(self, value: Any, stream: Stream | None = None) -> None:
        """Queues setting every element to a number."""
        if isinstance(value, View) and not value.ndim and recording.watcher():  # on the host it would be lost
            self[...] = value
        else:
            transfer.fill(self, value, stream)

    @delegation.by(delegation.value(np.ndarray.copy, any_rank=True))
    def numpy(self) -> HostArray:
        """A copy on the host. It waits for the work that writes the array, and raises that work's error."""
        return transfer.download(self)

    get = numpy  # CuPy's name

    def to(self, device: str | Device) -> Array:
        """A copy on another device, or the array itself if it is there already."""
        return creation.asarray(self, device=device)._as_scalar(self._is_scalar)

    @delegation.by(delegation.copy)
    def copy(self, order: str = "C") -> Array:
        if order != "C":
            return creation.asarray(self, order=order, memory=self.memory, copy=True)
        copy = creation.empty(self.shape, self.dtype, device=self.device, memory=self.memory)
        transfer.assign(copy, self)
        return copy._as_scalar(self._is_scalar)

    @operators.forwarding("astype")
    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        converted: Array = late("astype")(self, dtype, copy=copy)
        return converted

    def to_device(self, device: str | Device, /, *, stream: None = None) -> Array:
        if stream is not None:
            raise ArgumentError("`to_device` takes no stream. Use `with stream:`, or `mc.copy`")
        return self.to(device)

    def flatten(self, order: str = "C") -> Array:
        flat: Array = late("reshape")(self, -1, order, copy=True)
        return flat

    # Python's values

    @delegation.by(delegation.value(np.ndarray.tolist, any_rank=True))
    def tolist(self) -> Any:
        return self.numpy().tolist()

    @delegation.by(delegation.value(np.ndarray.item, any_rank=True))
    def item(self) -> Any:
        if self.size != 1:
            raise ArgumentError(f"only an array of one element is a number, and this one has the shape {self.shape}")
        return self.numpy().item()

    @delegation.by(delegation.value(bool))
    def __bool__(self) -> bool:
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self.shape} is neither true nor false. Use `np.all` or `np.any`")
        with recording.unwatched():
            return bool(self.item())

    @delegation.by(delegation.value(int, "biuf"))
    def __int__(self) -> int:
        with recording.unwatched():
            return int(self.item())

    @delegation.by(delegation.value(float, "biuf"))
    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    @delegation.by(delegation.value(int, "iu"))
    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise ArgumentTypeError(f"only a 0-d array of integers is an index, and this is {self.dtype} {self.shape}")
        return int(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else self.round(digits)

    def __format__(self, spec: str) -> str:
        with recording.unwatched():
            return super().__format__(spec) if self.ndim else format(self.numpy()[()], spec)

    def __str__(self) -> str:
        """As NumPy prints it. Unlike `repr`, it waits for the elements."""
        options = np.get_printoptions()
        with recording.unwatched():
            if self.size <= options["threshold"] or options["edgeitems"] > _EDGE or not self.ndim:
                return str(self.numpy())
            return np.array2string(_corners(self), threshold=0)

    def __reduce__(self) -> tuple[Any, ...]:
        from manycore.pickling.loaders import load_array

        return load_array, (self.numpy()[() if self._is_scalar else ...], str(self.device), self.memory)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    # Operators

    __add__, __radd__, __iadd__ = operators.binary("add")
    __sub__, __rsub__, __isub__ = operators.binary("subtract")
    __mul__, __rmul__, __imul__ = operators.binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = operators.binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators.binary("floor_divide")
    __mod__, __rmod__, __imod__ = operators.binary("remainder")
    __pow__, __rpow__, __ipow__ = operators.binary("pow")
    __and__, __rand__, __iand__ = operators.binary("bitwise_and")
    __or__, __ror__, __ior__ = operators.binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = operators.binary("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = operators.binary("left_shift")
    __rshift__, __rrshift__, __irshift__ = operators.binary("right_shift")
    __matmul__, __rmatmul__, __imatmul__ = operators.binary("gemm", "manycore.ops")
    __neg__, __pos__, __abs__, __invert__ = map(operators.unary, ("negative", "positive", "abs", "invert"))
    __eq__ = operators.comparison("equal", operator.eq)  # type: ignore[assignment]
    __ne__ = operators.comparison("not_equal", operator.ne)  # type: ignore[assignment]
    __lt__ = operators.comparison("less", operator.lt)
    __le__ = operators.comparison("less_equal", operator.le)
    __gt__ = operators.comparison("greater", operator.gt)
    __ge__ = operators.comparison("greater_equal", operator.ge)
    __hash__ = None  # type: ignore[assignment]  # by identity, `a[0] in {1, 2}` would always be false

    def __divmod__(self, other: Any) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Array, Array]:
        return other // self, other % self

    def __contains__(self, value: Any) -> bool:
        return bool(late("any")(self == value))

    # NumPy's methods

    all, any, nonzero = map(method, ("all", "any", "nonzero"))
    sum, prod, cumsum, cumprod, trace = map(method, ("sum", "prod", "cumsum", "cumprod", "trace"))
    min, max, argmin, argmax = map(method, ("min", "max", "argmin", "argmax"))
    mean, var, std = map(method, ("mean", "var", "std"))
    argsort, searchsorted, take, repeat = map(method, ("argsort", "searchsorted", "take", "repeat"))
    clip, round, conj, conjugate = map(method, ("clip", "round", "conj", "conjugate"))
    ravel, squeeze, swapaxes, diagonal = map(method, ("ravel", "squeeze", "swapaxes", "diagonal"))
    dot = method("dot")
    mT = property(operators.unary("matrix_transpose"))
    real = property(operators.unary("real"), lambda self, value: self.real.__setitem__(..., value))
    imag = property(operators.unary("imag"), lambda self, value: self.imag.__setitem__(..., value))

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sorts in place."""
        late("sort", "manycore.ops")(self, operator.index(axis), kind, stable=stable, out=self)

    # Other libraries. `exports` and `dispatch` are imported late, for the sake of the time to import manycore.

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12", late("__array_api_version__")):
            raise ArgumentError(f"manycore.numpy has no version {api_version!r} of the array API standard")
        return importlib.import_module("manycore.numpy")

    @functools.partial(shortcut, choose=lambda *args, **keywords: late("route", _DISPATCH)(*args, **keywords))
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        return late("apply_ufunc", _DISPATCH)(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return late("apply_function", _DISPATCH)(self, function, types, args, keywords)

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
            with recording.unwatched():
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
