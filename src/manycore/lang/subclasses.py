"""Which subclasses of numbers, arrays and tuples a kernel can take, and how such a number travels."""

from __future__ import annotations

import enum
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from manycore.lang.operators import BINARY, COMPARISONS, UNARY

_NUMBERS = (bool, int, float, complex)
_SPECIAL = frozenset(
    f"__{name}__"
    for name in (
        *(prefix + name for name in (*BINARY.values(), "divmod") for prefix in ("", "r", "i")),
        *UNARY.values(),
        *(name for name, _ in COMPARISONS.values()),
        *("bool", "int", "float", "complex", "index", "round", "trunc", "floor", "ceil"),
        *("len", "getitem", "setitem", "iter", "reversed", "contains", "getattribute"),
        *("array", "array_ufunc", "array_function", "array_wrap"),
    )
)
_OF_ARRAYS = _SPECIAL | {name for name in dir(np.ndarray) if not name.startswith("_")}
_HARMLESS = (np.memmap, np.recarray)  # their methods only choose the class of a result


class Instance(NamedTuple):
    """An argument that is of a subclass of a Python number. Its class is a constant, and its value isn't."""

    cls: Any
    number: Any

    def restored(self) -> Any:
        if not issubclass(self.cls, enum.Enum):
            return base_of(self.cls).__new__(self.cls, self.number)
        members: list[Any] = [member for member in self.cls if member == self.number]
        return members[0] if members else self.cls(self.number)


def base_of(cls: type) -> Any:
    """The Python number that `cls` is derived from. Any other class, NumPy's too, is its own base."""
    return cls if issubclass(cls, np.generic) else next((base for base in _NUMBERS if issubclass(cls, base)), cls)


def is_derived(value: object) -> bool:
    """Whether `value` is of a subclass of a Python number, as the members of an `IntEnum` are."""
    return isinstance(value, _NUMBERS) and type(value) not in _NUMBERS and not isinstance(value, np.generic)


def bare(value: Any) -> Any:
    """The plain number for one that `is_derived`. Anything else is itself."""
    return base_of(type(value))(value) if is_derived(value) else value


def objection(value: object) -> str | None:
    """Why a kernel would give `value` another meaning than Python does, if it would."""
    base: type
    if isinstance(value, np.ndarray):
        base = np.ndarray
    elif isinstance(value, np.number):
        base = value.dtype.type
    elif isinstance(value, tuple) and not hasattr(value, "_fields"):
        base = tuple
    else:
        base = base_of(type(value))
    if base is np.ndarray and hasattr(type(value), "mask"):
        return "a masked array would lose its mask. Pass `.filled(value)` or `.data`"
    names, hint = (_OF_ARRAYS, "np.asarray") if base is np.ndarray else (_SPECIAL, base.__name__)
    for cls in type(value).__mro__[: type(value).__mro__.index(base)]:
        for name, method in () if cls in _HARMLESS else vars(cls).items():
            is_own = isinstance(method, FunctionType) or base is not tuple  # torch.Size's only keep its class
            if name in names and is_own and getattr(method, "__module__", None) != "enum":
                return f"{cls.__name__} has its own `{name}`, which would be ignored. Convert it with {hint}(...)"
    return None
