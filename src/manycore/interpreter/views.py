"""The arrays that a kernel sees: they check each index, cast each store, and tell a watcher of each access."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Protocol

import numpy as np

from manycore.interpreter import numbers
from manycore.interpreter.numbers import Fault
from manycore.lang.operators import BINARY, UNARY

Array = np.ndarray[Any, np.dtype[Any]]
Index = tuple[int, ...]
AccessKind = Literal["read", "write", "atomic", "exchange", "cas"]


class Watcher(Protocol):
    def access(self, kind: AccessKind, view: CheckedView, index: Index, value: Any = None) -> None:
        """Called before an element is touched. `value` is what a plain write stores."""


class ViewFault(Fault):
    """A fault whose text names an array, by whatever name the faulting line knows it."""

    def __init__(self, before: str, view: CheckedView, after: str) -> None:
        super().__init__(f"{before}`{view.name}`{after}")
        self.before, self.view, self.after = before, view, after

    def describe(self, variables: Mapping[str, object]) -> str:
        name = next((name for name, value in variables.items() if value is self.view), self.view.name)
        return f"{self.before}`{name}`{self.after}"


class CheckedView:
    __slots__ = ("_address", "array", "dtype", "name", "ndim", "shape", "size", "watcher")
    __array_ufunc__ = None  # so that NumPy's numbers leave operators to this class

    def __init__(self, array: Array, name: str, watcher: Watcher | None) -> None:
        self.array = array
        self.name = name
        self.watcher = watcher
        self.shape, self.size, self.ndim, self.dtype = array.shape, array.size, array.ndim, array.dtype
        self._address: int | None = None

    def __repr__(self) -> str:
        return repr(self.array)

    def __getattr__(self, name: str) -> Any:
        """NumPy's methods that only read, for a NamedTuple's `__bool__` and `__contains__`, which run as they are."""
        if name.startswith("_") or name == "fill" or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(f"an array has no attribute {name!r} in a kernel")
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return item in np.asarray(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.watcher is None:
            return self.array.astype(dtype or self.dtype)
        return np.array([self[index] for index in np.ndindex(self.shape)], dtype or self.dtype).reshape(self.shape)

    @property
    def T(self) -> CheckedView:
        return CheckedView(self.array.T, self.name, self.watcher)

    @property
    def mT(self) -> CheckedView:
        return CheckedView(self.array.mT, self.name, self.watcher)

    @property
    def real(self) -> CheckedView:
        return CheckedView(self.array.real, self.name, self.watcher)

    @property
    def imag(self) -> CheckedView:
        return (
            CheckedView(self.array.imag, self.name, self.watcher)
            if self.dtype.kind == "c"
            else made(self.array.imag.copy())
        )

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    @property
    def itemsize(self) -> int:
        return self.array.itemsize

    def address(self, index: Index) -> int:
        if self._address is None:
            self._address = self.array.__array_interface__["data"][0]
        return self._address + int(sum(map(operator.mul, index, self.array.strides)))

    def _picked(self, key: Any) -> tuple[tuple[int, ...], list[Index]]:
        """The shape of what an index with arrays picks, and the index of each element of that."""
        parts = tuple(
            np.asarray(part, int if type(part) is list and not part else None) if has_arrays(part) else part
            for part in (key if type(key) is tuple else (key,))
        )
        try:
            axes: tuple[Array, ...] = np.indices(self.shape, sparse=True)
            grids = [np.broadcast_to(axis, self.shape)[parts] for axis in axes]
        except IndexError:
            if not any(isinstance(part, np.ndarray) and part.dtype.kind == "b" for part in parts):
                for index in np.broadcast(*(np.array(part, object) for part in parts)):
                    self.resolve(index)  # for its message
            raise
        return grids[0].shape, list(zip(*(grid.ravel().tolist() for grid in grids), strict=True))

    def __getitem__(self, key: Any) -> Any:
        if has_arrays(key):
            shape, picked = self._picked(key)
            return made(np.array([self[index] for index in picked], self.dtype).reshape(shape))
        index, is_element = self.resolve(key)
        if not is_element:
            return CheckedView(self.array[index], self.name, self.watcher)
        if self.watcher:
            self.watcher.access("read", self, index)
        return self.array[index]

    def __setitem__(self, key: Any, value: Any) -> None:
        if has_arrays(key):
            shape, picked = self._picked(key)
            for index, number in zip(picked, _stretched(value, shape).flat, strict=True):
                self[index] = number
            return
        index, is_element = self.resolve(key)
        if not is_element:
            part = self[key]
            values = _stretched(value, part.shape)
            for position in np.ndindex(part.shape):
                part[position] = values[position]
            return
        value = numbers.stored(value[()] if type(value) is CheckedView else value, self.dtype)
        if self.watcher:
            self.watcher.access("write", self, index, value)
        self.array[index] = value

    def resolve(self, key: Any) -> tuple[tuple[Any, ...], bool]:
        """`key` with its integers checked and counted from the start, and whether it names one element."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == self.ndim:  # the usual case, taken first for speed
            for part, length in zip(parts, self.shape, strict=True):
                if type(part) is not int or not 0 <= part < length:
                    break
            else:
                return parts, True
        index: list[Any] = []
        is_element = len(parts) == self.ndim
        axis = 0
        for part in parts:
            if part is None or part is Ellipsis or type(part) is slice:
                is_element = False
                index.append(part)
                if part is Ellipsis:
                    axis += self.ndim - sum(other is not None and other is not Ellipsis for other in parts)
                elif part is not None:
                    axis += 1
                continue
            position, length = operator.index(part), self.shape[axis]
            if not -length <= position < length:
                raise ViewFault(f"index {position} is out of range for axis {axis} of ", self, f", shape {self.shape}")
            index.append(position % length)
            axis += 1
        return tuple(index), is_element


def has_arrays(key: Any) -> bool:
    """Whether an index picks elements by arrays, so that it gives a copy."""
    for part in key if type(key) is tuple else (key,):
        if type(part) is list or (type(part) is CheckedView and part.ndim):
            return True
    return False


def _stretched(value: Any, shape: tuple[int, ...]) -> Array:
    values = elements(value)
    return np.broadcast_to(values.reshape(values.shape[max(values.ndim - len(shape), 0) :]), shape)


def made(array: Array) -> CheckedView:
    """An array of the work-item's own."""
    return CheckedView(array, "an array", None)


def elements(value: Any) -> Array:
    """The numbers in an array or in nested tuples, as objects that keep their types."""
    if isinstance(value, tuple | list):
        return np.stack([elements(item) for item in value]) if value else np.empty(0, object)
    if isinstance(value, CheckedView | np.ndarray):
        return np.fromiter(np.asarray(value).flat, object).reshape(value.shape)
    return np.fromiter([value], object).reshape(())


def _by_numpy(name: str) -> Any:
    def method(view: CheckedView, *others: Any) -> Any:
        found = getattr(np.asarray(view), name)(
            *(np.asarray(one) if type(one) is CheckedView else one for one in others)
        )
        return made(found) if isinstance(found, np.ndarray) else found

    return method


# For comparisons and conversions, which a kernel's Python keeps as they are, and for methods that are not rewritten.
for _name in (
    *("eq", "ne", "lt", "le", "gt", "ge", "bool", "index", "int", "float", "complex"),
    *UNARY.values(),
    *(prefix + name for name in BINARY.values() for prefix in ("", "r")),
):
    setattr(CheckedView, f"__{_name}__", _by_numpy(f"__{_name}__"))
