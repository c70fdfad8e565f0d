"""What the compiler and the interpreter know of `mc.stop_gradient` and `mc.custom_vjp`."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

_T = TypeVar("_T")


def stop_gradient(x: _T) -> _T:
    """`x`, with no derivative. In a kernel, an array is copied."""
    return x


def is_stop_gradient(function: object) -> bool:
    """The public function, which also takes device arrays, has the one above as its `__wrapped__`."""
    return isinstance(function, FunctionType) and vars(function).get("__wrapped__", function) is stop_gradient


def surrogate(value: Any, smooth: Any) -> Any:
    """`value`, with the derivative of `smooth`. It is for special cases and tricks with bits, and is not public."""
    return value


def unsigned(x: Any) -> Any:
    """`abs`, in a formula that is smooth at zero. There its slope is that of the side which the sign names."""
    return surrogate(abs(x), math.copysign(x, 1.0))


def is_differentiated() -> bool:
    """Whether this is the derivative of a kernel, which may take further steps that change no value. Not public."""
    return False


def is_active(x: Any) -> bool:
    """Whether this is the derivative of a kernel, and a result depends on that of the real `x`. Not public."""
    return False


class CustomDerivative:
    """A function with the user's own rule for reverse mode, as a kernel calls it.

    `forward(*arguments)` gives the result and residuals, and `backward(residuals, cotangent)` a cotangent for each
    argument. Both are None until the rule is given.
    """

    function: Callable[..., Any]
    forward: Callable[..., Any] | None = None
    backward: Callable[..., Any] | None = None
