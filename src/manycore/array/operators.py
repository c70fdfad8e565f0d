"""Makes `Array`'s operators and methods of the functions of `manycore.numpy`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from manycore import dtypes
from manycore.errors import LaunchError
from manycore.runtime import creation, recording
from manycore.runtime.memory.views import View
from manycore.runtime.traces import shortcuts
from manycore.runtime.traces.shortcuts import Route

if TYPE_CHECKING:
    from manycore.array.array import Array

_NUMBERS = (int, float, complex, np.generic)
_OPERANDS = (View, *_NUMBERS, np.ndarray, list, tuple)
_LOST_UPDATE = (
    "this array stands for a number, so an operator such as `+=` gives a new one, and no replay would see the last "
    "one's result. Make it a variable before the capture, with `x = manycore.numpy.array(x)`"
)

_is_element = functools.lru_cache(64)(dtypes.is_element)
_F = TypeVar("_F", bound=Callable[..., Any])
_Method = Callable[[Any, Any], "Array"]


@functools.cache
def late(name: str, module: str = "manycore.numpy") -> Any:
    """A function that is imported on first use, for the sake of the time to import manycore."""
    return getattr(importlib.import_module(module), name)


def forwarding(
    *name: str, picks: tuple[int, ...] | None = None, takes: Callable[..., bool] | None = None
) -> Callable[[_F], _F]:
    """A decorator for a method that only calls the function that `late` finds, so that the native path can do that.

    The function gets the call's arguments, or else the `picks` among them, of which a third is `out`. `takes` says
    which calls.
    """

    def choose(*args: Any, **keywords: Any) -> Route | None:
        if picks is None:
            return shortcuts.forward(late(*name), range(len(args) + len(keywords)), list(keywords))
        if keywords or len(args) != 2 or (takes is not None and not takes(*args)):
            return None
        return shortcuts.forward(late(*name), picks, ["out"] * (len(picks) == 3))

    return lambda function: shortcuts.shortcut(function, choose)


def method(name: str) -> Callable[..., Any]:
    def call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        return late(name)(self, *args, **keywords)

    call.__name__, call.__qualname__, call.__doc__ = name, f"Array.{name}", f"`manycore.numpy.{name}` of the array."
    return forwarding(name)(call)


def unary(name: str) -> Callable[[Any], Array]:
    return forwarding(name)(lambda self: late(name)(self))


def _is_operand(self: Any, other: Any) -> bool:
    return isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__")


def _is_factor(self: Any, other: Any) -> bool:
    """`[0] * n` is left to Python, which repeats the list."""
    repeats = self._is_scalar and self.dtype.kind in "iu" and isinstance(other, list | tuple)
    return not repeats and _is_operand(self, other)


def _is_changed_by(self: Any, other: Any) -> bool:
    """Nothing changes a scalar, so Python makes `x = x + y` of its `x += y`."""
    return not self._is_scalar and _is_operand(self, other)


def binary(*name: str) -> tuple[_Method, _Method, _Method]:
    """The forward, the reflected and the in-place method for the function that `late` finds."""
    takes = _is_factor if name == ("multiply",) else _is_operand

    @forwarding(*name, picks=(0, 1), takes=takes)
    def forward(self: Any, other: Any) -> Any:
        return late(*name)(self, other) if takes(self, other) else NotImplemented

    @forwarding(*name, picks=(1, 0), takes=takes)
    def reflected(self: Any, other: Any) -> Any:
        return late(*name)(other, self) if takes(self, other) else NotImplemented

    @forwarding(*name, picks=(0, 1, 0), takes=_is_changed_by)
    def in_place(self: Any, other: Any) -> Any:
        if self._is_scalar and (capture := recording.current()) and not capture.has_made(self):
            raise LaunchError(_LOST_UPDATE)
        return late(*name)(self, other, out=self) if _is_changed_by(self, other) else NotImplemented

    return forward, reflected, in_place


def _are_compared_here(self: Any, other: Any) -> bool:
    return is_plain(self) and (is_plain(other) or _is_foreign(other) or isinstance(other, list | tuple))


def comparison(name: str, in_python: Callable[[Any, Any], Any]) -> _Method:
    """The method for a comparison. It never gives `NotImplemented`, on which Python would compare identities."""

    @forwarding(name, picks=(0, 1), takes=_are_compared_here)
    def compare(self: Any, other: Any) -> Any:
        if _are_compared_here(self, other):
            return late(name)(self, other)
        # Records and other objects, such as None or a Fraction, mean what they mean to NumPy.
        result = in_python(self.numpy(), on_host(other))
        is_numpys = isinstance(result, np.ndarray | np.bool_)
        return creation.asarray(result, device=self.device)._as_scalar() if is_numpys else result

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
