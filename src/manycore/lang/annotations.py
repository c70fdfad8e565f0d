"""Annotations of a kernel's parameters: `mc.Const[...]` and `mc.Array[...]`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args, get_origin

import numpy as np

from manycore import dtypes
from manycore.errors import CompileError
from manycore.lang import scopes

_HINT = (
    "Python keeps no names for a quoted or postponed annotation. Make the name a global that exists at run time, "
    "or apply @mc.kernel where the function is defined"
)


@dataclass(frozen=True)
class ConstAnnotation:
    """What `mc.Const[type]` evaluates to. A bare `mc.Const` has the type `object`."""

    type: object = object


if TYPE_CHECKING:
    from typing_extensions import TypeVar

    _T = TypeVar("_T", default=Any)
    Const = Annotated[_T, "const"]
else:

    class Const:
        """Marks a parameter as a compile-time constant: the kernel is compiled for each of its values."""

        def __class_getitem__(cls, type):
            return ConstAnnotation(type)


@dataclass(frozen=True)
class ArrayAnnotation:
    """What `mc.Array[dtype, shape]` evaluates to. `None` leaves the dtype, the shape or one axis open."""

    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None = None

    def __init__(self, dtype: Any = None, shape: int | tuple[int | None, ...] | None = None) -> None:
        """`shape` may be a rank. Raises `CompileError` for anything that no array could match."""
        object.__setattr__(self, "dtype", _element_type(dtype))
        object.__setattr__(self, "shape", _shape(_untyped(shape)))

    def admits(self, dtype: np.dtype[Any], shape: tuple[int | None, ...]) -> bool:
        """Whether an array fits. An axis given as `None` has a length that isn't known yet."""
        if self.dtype is not None and self.dtype != dtype:
            return False
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(a is None or b is None or a == b for a, b in pairs)

    def __str__(self) -> str:
        dtype = "any dtype" if self.dtype is None else self.dtype if self.dtype.names else self.dtype.name
        if self.shape is None:
            return f"mc.Array[{dtype}]"
        is_rank = all(length is None for length in self.shape)
        return f"mc.Array[{dtype}, {len(self.shape) if is_rank else self.shape}]"


def _element_type(given: Any) -> np.dtype[Any] | None:
    if given is None or given is Any or given is Ellipsis:
        return None
    try:
        dtype: np.dtype[Any] | None = np.dtype(given)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None or not (dtypes.is_element(dtype) or dtypes.is_record(dtype) or dtypes.is_time(dtype)):
        raise CompileError(f"mc.Array[...] needs an element type first, not {given!r}. The types are {dtypes.NAMES}")
    return dtype


def _untyped(shape: object) -> object:
    """Type checkers take no numbers, so for them 2 is `Literal[2]`, and (None, 3) is `tuple[int, Literal[3]]`."""
    parts = get_args(shape)
    if get_origin(shape) is Literal and len(parts) == 1:
        return parts[0]
    if get_origin(shape) is tuple:
        return None if parts == (int, ...) else tuple(map(_untyped, parts))
    return None if shape is int or shape is Any else shape


def _shape(given: object) -> tuple[int | None, ...] | None:
    def is_length(length: object) -> bool:
        return isinstance(length, int | np.integer) and not isinstance(length, bool) and bool(length >= 0)

    if given is None:
        return None
    if isinstance(given, int | np.integer) and is_length(given) and given <= 64:
        return (None,) * int(given)
    if isinstance(given, tuple) and all(length is None or is_length(length) for length in given):
        return tuple(None if length is None else int(length) for length in given)
    raise CompileError(f"mc.Array[...] needs a rank, or a shape such as (None, 3), after the dtype, not {given!r}")


def parameter_annotations(function: Callable[..., object]) -> dict[str, ConstAnnotation | ArrayAnnotation]:
    """The `mc.Const` and `mc.Array` annotations of `function`, by parameter. Other annotations are left out.

    A string is evaluated where the function was defined. If that fails, and it may be one of these two, this raises
    `CompileError`, except that the type inside `Const[...]` need not be found.
    """
    found = {}
    for name, written in getattr(function, "__annotations__", {}).items():
        annotation = _evaluate(written, function, name) if name != "return" else None
        if annotation is Const:
            annotation = ConstAnnotation()
        if isinstance(annotation, ConstAnnotation | ArrayAnnotation):
            found[name] = annotation
    return found


def parameter_annotation(function: FunctionType, name: str) -> object:
    return _evaluate(function.__annotations__.get(name), function, name)


def unquote(function: FunctionType) -> None:
    """Evaluates a kernel's quoted annotations as it is defined, while the names around it have their values."""
    try:
        quoted = {name: text for name, text in function.__annotations__.items() if isinstance(text, str)}
    except NameError:  # from Python 3.14, one that looks ahead needs no quotes
        return
    around, is_complete = scopes.still_running(function.__code__, names_in(" ".join(quoted.values())))
    for name, text in quoted.items():
        with suppress(CompileError):  # it gets another try at the first launch
            found = _evaluate(text, function, name, around, is_complete)
            if found is not None:
                function.__annotations__[name] = found


def names_in(annotation: str) -> list[str]:
    return re.findall(r"(?<![\w.])[^\W\d]\w*", annotation)


def field_annotation(cls: type, field: str) -> object:
    """The annotation of a class's field or attribute. A string is evaluated in the class's module."""
    owner = next((base for base in cls.__mro__ if field in getattr(base, "__annotations__", ())), cls)
    written = getattr(owner, "__annotations__", {}).get(field)
    names = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    scope = SimpleNamespace(__name__=cls.__name__, __globals__=names, __closure__=None)
    return _evaluate(getattr(written, "__forward_arg__", written), scope, field)


def is_constant_attribute(cls: type, name: str) -> bool:
    try:
        annotation = field_annotation(cls, name)
    except CompileError:  # it is an array's
        return False
    annotation = get_args(annotation)[0] if get_origin(annotation) is ClassVar else annotation
    return annotation is Const or isinstance(annotation, ConstAnnotation)


def _evaluate(
    annotation: object, function: Any, parameter: str, around: Mapping[str, object] = {}, is_complete: bool = False
) -> object:
    """Evaluates an annotation that is a string.

    `around` holds variables of the functions around `function`: all that it needs, if `is_complete`.
    """
    # Twice, since `from __future__ import annotations` quotes an annotation that is a string already.
    for _ in range(2):
        if not isinstance(annotation, str):
            break
        text, names = annotation, {**around, **(_closure(function) if function.__closure__ else {})}
        others = [name for name in names_in(text) if name not in names] if isinstance(function, FunctionType) else []
        doubtful = (name for name in others if not (is_complete and scopes.is_global(function, name)))
        lost = next((name for name in doubtful if scopes.is_out_of_reach(function, name)), None)
        try:
            if lost:
                raise NameError(f"`{lost}` is out of its reach")
            annotation = eval(text, function.__globals__, names)
        except CompileError:
            raise
        except Exception as error:
            head = text.partition("[")[0].strip("'\" ").rpartition(".")[2]
            if head == "Const":
                return ConstAnnotation()
            if not lost and not re.search(r"(?<!jax\.)\bArray\[", text):
                return None
            raise CompileError(
                f"the annotation `{parameter}: {text}` of {function.__name__} can't be evaluated: {error}. {_HINT}"
            ) from None
    return annotation


def _closure(function: FunctionType) -> dict[str, object]:
    names = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return names
