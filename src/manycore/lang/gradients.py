"""What the compiler and the interpreter know of `mc.stop_gradient` and `mc.custom_vjp`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


def stop_gradient(x: _T) -> _T:
    """`x`, with no derivative. A kernel takes any function whose `__wrapped__` is this one for it."""
    return x


def surrogate(value: Any, smooth: Any) -> Any:
    """`value`, with the derivative of `smooth`. It is for special cases and tricks with bits, and is not public."""
    return value


class CustomDerivative:
    """A function with the user's own rule for reverse mode, as a kernel calls it.

    `forward(*arguments)` gives the result and residuals, and `backward(residuals, cotangent)` a cotangent for each
    argument. Both are None until the rule is given.
    """

    function: Callable[..., Any]
    forward: Callable[..., Any] | None = None
    backward: Callable[..., Any] | None = None
