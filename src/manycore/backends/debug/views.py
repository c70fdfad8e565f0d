"""The arrays that a kernel sees: they check each index, cast each store, and tell a watcher of each access."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Protocol

import numpy as np

from manycore.backends.debug import numbers
from manycore.backends.debug.numbers import Fault

Array = np.ndarray[Any, np.dtype[Any]]
Index = tuple[int, ...]
AccessKind = Literal["read", "write", "atomic", "exchange", "cas"]


class Watcher(Protocol):
    def access(self, kind: AccessKind, view: View, index: Index, value: Any = None) -> None:
        """Called before an element is touched. `value` is what a plain write stores."""


class ViewFault(Fault):
    """A fault whose text names an array, by whatever name the faulting line knows it."""

    def __init__(self, before: str, view: View, after: str) -> None:
        super().__init__(f"{before}`{view.name}`{after}")
        self.before, self.view, self.after = before, view, after

    def describe(self, variables: Mapping[str, object]) -> str:
        name = next((name for name, value in variables.items() if value is self.view), self.view.name)
        return f"{self.before}`{name}`{self.after}"


class View:
    __slots__ = ("_address", "array", "dtype", "name", "ndim", "shape", "size", "watcher")

    def __init__(self, array: Array, name: str, watcher: Watcher | None) -> None:
        self.array = array
        self.name = name
        self.watcher = watcher
        self.shape, self.size, self.ndim, self.dtype = array.shape, array.size, array.ndim, array.dtype
        self._address: int | None = None

    def __repr__(self) -> str:
        return repr(self.array)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array([self[index] for index in np.ndindex(self.shape)], dtype or self.dtype).reshape(self.shape)

    @property
    def T(self) -> View:
        return View(self.array.T, self.name, self.watcher)

    @property
    def itemsize(self) -> int:
        return self.array.itemsize

    def address(self, index: Index) -> int:
        if self._address is None:
            self._address = self.array.__array_interface__["data"][0]
        return self._address + int(sum(map(operator.mul, index, self.array.strides)))

    def __getitem__(self, key: Any) -> Any:
        index, is_element = self.resolve(key)
        if not is_element:
            return View(self.array[index], self.name, self.watcher)
        if self.watcher:
            self.watcher.access("read", self, index)
        return self.array[index]

    def __setitem__(self, key: Any, value: Any) -> None:
        index, is_element = self.resolve(key)
        if not is_element:
            part = self[key]
            values = np.broadcast_to(np.asarray(value), part.shape)
            for position in np.ndindex(part.shape):
                part[position] = values[position]
            return
        value = numbers.cast(value, self.dtype)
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
