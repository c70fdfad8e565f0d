"""manycore's own maths functions for float32 and float64, written in the kernel language.

To add one, write it in a module here and name it in `_MODULES`. A function works at the type of its operands. It may
take the keywords `fast` (fastmath is on) and `fused` (`mul_add` rounds once, and `fma` is cheap).
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from manycore.compiler.ir import Type

_MODULES = {
    "exponential": {"exp": 1, "exp2": 1, "expm1": 1},
    "logarithm": {"log": 1, "log2": 1, "log10": 1, "log1p": 1},
    "trigonometric": {"sin": 1, "cos": 1, "tan": 1},
    "inverse_trigonometric": {"asin": 1, "acos": 1, "atan": 1, "atan2": 2},
    "hyperbolic": {"sinh": 1, "cosh": 1, "tanh": 1, "asinh": 1, "acosh": 1, "atanh": 1},
    "error_function": {"erf": 1, "erfc": 1},
    "gamma_function": {"gamma": 1, "lgamma": 1},
    "power": {"pow": 2, "cbrt": 1, "hypot": 2, "rsqrt": 1},
    "exact": {"fmod": 2, "remainder": 2, "nextafter": 2},
}

# Each function's number of operands.
FUNCTIONS: dict[str, int] = {name: arity for functions in _MODULES.values() for name, arity in functions.items()}


def implementation(name: str, type: Type) -> Callable[..., Any]:
    """The function in the kernel language that computes `name` of operands of `type`."""
    assert type.is_float, type
    (module,) = (module for module, functions in _MODULES.items() if name in functions)
    function: Callable[..., Any] = getattr(import_module(f"{__name__}.{module}"), name)
    return function
