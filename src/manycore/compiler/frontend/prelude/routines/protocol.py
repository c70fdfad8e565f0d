"""How a routine is declared, and the functions in it that the compiler treats specially.

A routine's first parameter is the NumPy type that Python's float has in the kernel. The others are NumPy's own, and
their annotations say how arguments are prepared. One that has none of the annotations below must be a constant.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

_F = TypeVar("_F", bound=Callable[..., Any])

Array: TypeAlias = Annotated[Any, "is given as np.asarray gives it, unless it is None"]
Target: TypeAlias = Annotated[Any, "an array that is changed"]
DType: TypeAlias = Annotated[Any, "is given as a type such as np.float32, unless it is None"]
Number: TypeAlias = Annotated[Any, "may be known only at run time"]
Operand: TypeAlias = Annotated[Any, "an array, or a number or a tuple, whose Python numbers stay weak"]

ROUTINES: dict[Any, Callable[..., Any]] = {}  # by NumPy's function


class Unmet(Exception):
    """What `require` raises in plain Python."""


def routine(*functions: object) -> Callable[[_F], _F]:
    def register(body: _F) -> _F:
        ROUTINES.update(dict.fromkeys(functions, body))
        return body

    return register


def require(holds: Any, problem: str, hint: str = "Check its arguments") -> None:
    """A `CompileError` if `holds` is a constant that is false, and else a fault where it is false."""
    if not holds:
        raise Unmet(problem)


def is_short(length: int, most: int) -> bool:
    """Whether `length` is a constant of at most `most`. That may change a routine's steps, but not its result."""
    return False


def span(start: int, stop: int, unrolls: bool | None = None) -> Sequence[int]:
    """A range. Unrolling it keeps a small array in registers, and by default that is done if `stop` is short."""
    return range(start, stop)


def each_element(step: Callable[..., Any], a: Any, dtype: Any, *more: Any) -> Any:
    """What `step`, whose result has this type, gives for each element and `more`. Its loop is fused like any other."""
    return np.array([step(element, *more) for element in a.flat], dtype).reshape(a.shape)[()]


def rarely(holds: Any, otherwise: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` in a branch that is known to be seldom taken."""
    return function(*arguments) if holds else otherwise
