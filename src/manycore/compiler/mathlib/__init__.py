"""manycore's own maths functions for float32 and float64, written in the kernel language.

To add one, write it in a module here and name it in `_MODULES`, with its derivative in the form that `ir.opcodes`
describes. A function works at the type of its operands. It may take the keywords `fast` (fastmath is on) and `fused`
(`mul_add` rounds once, and `fma` is cheap).
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from manycore.compiler.ir import Type

_OF_A_REMAINDER = ("d", "d * rint((r - a) / b)")

_MODULES: dict[str, dict[str, tuple[str, ...]]] = {
    "exponential": {"exp": ("d * r",), "exp2": ("d * (r * log(2))",), "expm1": ("d * exp(a)",)},
    "logarithm": {
        "log": ("d * (1 / a)",),
        "log2": ("d * (1 / log(2) / a)",),
        "log10": ("d * (1 / log(10) / a)",),
        "log1p": ("d * (1 / (1 + a))",),
    },
    "trigonometric": {"sin": ("d * cos(a)",), "cos": ("d * -sin(a)",), "tan": ("d * (1 + r * r)",)},
    "inverse_trigonometric": {
        "asin": ("d * (1 / sqrt((1 - a) * (1 + a)))",),
        "acos": ("d * (-1 / sqrt((1 - a) * (1 + a)))",),
        "atan": ("d * (1 / (1 + a * a))",),
        "atan2": ("d * (b / hypot(a, b) / hypot(a, b))", "d * -(a / hypot(a, b) / hypot(a, b))"),
    },
    "hyperbolic": {
        "sinh": ("d * cosh(a)",),
        "cosh": ("d * sinh(a)",),
        "tanh": ("d * ((1 - r) * (1 + r))",),
        "asinh": ("d * (1 / hypot(a, 1))",),
        "acosh": ("d * (1 / (sqrt(a - 1) * sqrt(a + 1)))",),
        "atanh": ("d * (1 / ((1 - a) * (1 + a)))",),
    },
    "error_function": {"erf": ("d * (2 / sqrt(pi) * exp(-a * a))",), "erfc": ("d * (-2 / sqrt(pi) * exp(-a * a))",)},
    "gamma_function": {"gamma": ("d * (r * digamma(a))",), "lgamma": ("d * digamma(a)",)},
    "power": {
        "pow": ("d * scale(b, pow(a, b - 1))", "d * scale(r, log(a))"),
        "cbrt": ("d * (1 / (3 * r * r))",),
        "hypot": ("d * select(eq(r, 0), 0, a / r)", "d * select(eq(r, 0), 0, b / r)"),
        "rsqrt": ("d * (-0.5 * r * r * r)",),
    },
    "exact": {"fmod": _OF_A_REMAINDER, "remainder": _OF_A_REMAINDER, "nextafter": ("d", "")},
}

DERIVATIVES = {name: formulas for functions in _MODULES.values() for name, formulas in functions.items()}
# Each function's number of operands.
FUNCTIONS = {name: len(formulas) for name, formulas in DERIVATIVES.items()}


def implementation(name: str, type: Type) -> Callable[..., Any]:
    """The function in the kernel language that computes `name` of operands of `type`."""
    assert type.is_float, type
    (module,) = (module for module, functions in _MODULES.items() if name in functions)
    function: Callable[..., Any] = getattr(import_module(f"{__name__}.{module}"), name)
    return function
