"""Functions that Numba has decorated. A kernel compiles the Python function that each keeps as `py_func`."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from manycore.errors import CompileError

WITHOUT_TYPES = "Remove them and cast where it matters, as in np.float32(x), or use its `.py_func`"


def is_jitted(function: object) -> bool:
    is_numbas = type(function).__module__.partition(".")[0] == "numba"
    return is_numbas and isinstance(getattr(function, "py_func", None), FunctionType)


def objection(jitted: Any) -> str | None:
    """Why its Python function may compute something else than it does."""
    if getattr(jitted, "_can_compile", True) and not getattr(jitted, "locals", None):
        return None
    return f"{jitted.__name__}() gives Numba types to convert to, by a signature or `locals`, and a kernel would not"


def unwrapped(function: Any) -> Any:
    """What one of our decorators takes `function` for."""
    if not is_jitted(function):
        return function
    if problem := objection(function):
        raise CompileError(f"{problem}. {WITHOUT_TYPES}.")
    return function.py_func
