"""Makes `Array`'s operators and methods of the functions of `manycore.numpy`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore import dtypes
from manycore.runtime import creation
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.array.array import Array

_NUMBERS = (int, float, complex, np.generic)
_OPERANDS = (View, *_NUMBERS, np.ndarray, list, tuple)

_is_element = functools.lru_cache(64)(dtypes.is_element)
_Method = Callable[[Any, Any], "Array"]


@functools.cache
def late(name: str, module: str = "manycore.numpy") -> Any:
    """A function that is imported on first use, for the sake of the time to import manycore."""
    return getattr(importlib.import_module(module), name)


def method(name: str) -> Callable[..., Any]:
    def call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        return late(name)(self, *args, **keywords)

    call.__name__, call.__doc__ = name, f"`manycore.numpy.{name}` of the array."
    return call


def unary(name: str) -> Callable[[Any], Array]:
    return lambda self: late(name)(self)


def binary(*name: str) -> tuple[_Method, _Method, _Method]:
    """The forward, the reflected and the in-place method for the function that `late` finds."""

    def forward(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return late(*name)(self, other)
        return NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return late(*name)(other, self)
        return NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return late(*name)(self, other, out=self)
        return NotImplemented

    return forward, reflected, in_place


def comparison(name: str, in_python: Callable[[Any, Any], Any]) -> _Method:
    """The method for a comparison. It never gives `NotImplemented`, on which Python would compare identities."""

    def compare(self: Any, other: Any) -> Any:
        if is_plain(self) and (is_plain(other) or _is_foreign(other) or isinstance(other, list | tuple)):
            return late(name)(self, other)
        # Records and other objects, such as None or a Fraction, mean what they mean to NumPy.
        result = in_python(self.numpy(), on_host(other))
        return creation.asarray(result, device=self.device) if isinstance(result, np.ndarray | np.bool_) else result

    return compare


def _is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack__") and type(value) is not np.ndarray and not isinstance(value, View)


def is_plain(value: object) -> bool:
    if isinstance(value, (View, np.generic)) or type(value) is np.ndarray:
        return _is_element(value.dtype)
    return isinstance(value, _NUMBERS)


def on_host(value: Any) -> Any:
    """The value with NumPy's views or copies in place of its `Array`s."""
    if type(value) in (tuple, list):
        return type(value)(map(on_host, value))
    return np.asarray(value) if isinstance(value, View) else value
