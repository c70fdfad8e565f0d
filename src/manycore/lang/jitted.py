"""Functions that Numba has decorated. A kernel compiles the Python function that each keeps as `py_func`."""

from __future__ import annotations

from types import FunctionType


def is_jitted(function: object) -> bool:
    is_numbas = type(function).__module__.partition(".")[0] == "numba"
    return is_numbas and isinstance(getattr(function, "py_func", None), FunctionType)
