"""What a Python expression stands for while a kernel is translated."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from manycore import dtypes
from manycore.compiler import ir
from manycore.compiler.bindings import Binding
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.scalars import INT, NumberType
from manycore.lang import subclasses

# Objects, besides numbers, whose text and comparisons can be settled at compile time.
UNCHANGING = (str, bytes, type, np.dtype, enum.Enum, type(None))


# A place in a buffer, or a step between two. The first number is 1 for an imaginary part. The others are the indices
# of a global buffer's axes, or else one offset, which the indices of a scratch buffer's axes follow.
Coordinates = tuple[ir.Value, ...]


class Symbolic:
    __slots__ = ()
    noun: ClassVar[str]
    if_kept: ClassVar[str] = ""  # the hint, if it is an iterator

    def describe(self) -> str:
        """A few words for a message, such as "a float32"."""
        return self.noun


def with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"


@dataclass(eq=False, slots=True)
class Static(Symbolic):
    """An object that is known at compile time. Never a tuple: that is a `Tuple`."""

    value: Any

    def describe(self) -> str:
        if self.value is None:
            return "None"
        if callable(self.value) and hasattr(self.value, "__name__"):
            return f"the {'type' if isinstance(self.value, type) else 'function'} {self.value.__name__}"
        return with_article(type(self.value).__name__)


NONE, TRUE, FALSE = Static(None), Static(True), Static(False)


@dataclass(eq=False, slots=True)
class Number(Symbolic):
    """A number that is known at run time."""

    kind: NumberType
    value: ir.Value
    classes: frozenset[type] = frozenset()  # all that it may have, if one is a subclass. See `subclasses`

    def describe(self) -> str:
        return with_article(str(self.kind))


@dataclass(eq=False, slots=True, kw_only=True)
class Changing(Number):
    """A number that would be `Static`, did the globals that it comes from not keep changing. See `changing`."""

    binding: Binding
    sources: tuple[Binding, ...]


@dataclass(eq=False, slots=True)
class Tuple(Symbolic):
    items: tuple[Symbolic, ...]
    cls: type = tuple
    size: int = field(init=False)  # with all that it holds, which sharing can make huge in a few steps

    def __post_init__(self) -> None:
        self.size = 1 + sum(item.size if isinstance(item, Tuple) else 1 for item in self.items)
        if self.size > limits.MAX_STEPS:
            raise limits.too_large()

    def describe(self) -> str:
        return f"a tuple of {len(self.items)}" if self.cls is tuple else with_article(self.cls.__name__)


@dataclass(eq=False, slots=True)
class ArrayView(Symbolic):
    """An array or a part of one. It lies in that one of `buffers` whose number is `selector`.

    Its element [i, j] is at `origin + i * strides[0] + j * strides[1]`, in the coordinates of that buffer.
    """

    kind: NumberType
    buffers: tuple[ir.Buffer, ...]
    selector: ir.Value
    origin: Coordinates
    shape: tuple[ir.Value, ...]
    strides: tuple[Coordinates, ...]

    def layout(self, width: int) -> tuple[ir.Value, ...]:
        """All its values, with `width` coordinates for the origin and for each stride."""
        padded = ((*each, *[i64(0)] * width)[:width] for each in (self.origin, *self.strides))
        return self.selector, *self.shape, *chain.from_iterable(padded)

    def with_layout(self, values: Sequence[ir.Value], width: int) -> ArrayView:
        start = 1 + len(self.shape)
        origin, *strides = (tuple(values[n : n + width]) for n in range(start, len(values), width))
        return ArrayView(self.kind, self.buffers, values[0], origin, tuple(values[1:start]), tuple(strides))

    def describe(self) -> str:
        return f"a {len(self.shape)}-D {self.kind} array"


@dataclass(eq=False, slots=True)
class Records(Symbolic):
    """A structured array, or one record. A field is an `ArrayView`, `Records`, or None if kernels lack its type."""

    dtype: np.dtype[Any]
    fields: tuple[Symbolic, ...]
    ndim: int
    is_element: bool = False

    def describe(self) -> str:
        return "a record" if self.is_element else f"a {self.ndim}-D structured array"


@dataclass(eq=False, slots=True)
class Range(Symbolic):
    """A `range`. Its three numbers are Python ints, and `step` isn't zero."""

    start: Symbolic
    stop: Symbolic
    step: Symbolic
    noun = "a range"


@dataclass(eq=False, slots=True)
class Slice(Symbolic):
    start: Symbolic
    stop: Symbolic
    step: Symbolic
    noun = "a slice"


@dataclass(eq=False, slots=True)
class Iteration(Symbolic):
    """What a `for` walks: `item(k)` for each int k below `count`, which may be negative.

    A tuple among its sources sets `unroll`, the most iterations there can be, and k is then a constant.
    """

    count: Symbolic
    item: Callable[[Symbolic], Symbolic]
    unroll: int | None = None
    finish: tuple[Callable[[], None], ...] = ()  # checks for when it runs out
    noun = "an iterator"
    if_kept = "Write enumerate(...), zip(...) or reversed(...) in the `for` statement itself"


@dataclass(eq=False, slots=True)
class Text(Symbolic):
    """A string with numbers in it, each with its template for `str.format`."""

    pieces: tuple[str | tuple[Number, str], ...]
    noun = "a formatted string"


@dataclass(eq=False, slots=True)
class Failure(Symbolic):
    """An exception that is ready to be raised."""

    cls: type
    message: Text
    noun = "an exception"


@dataclass(eq=False, slots=True)
class Method(Symbolic):
    """A function with its first argument. `function` is a Python function, or a handler of `builtins` if `built_in`."""

    function: Any
    owner: Symbolic
    built_in: bool = False
    noun = "a method"


@dataclass(eq=False, slots=True)
class Keywords(Symbolic):
    """A `**` parameter, which can only be passed on."""

    items: dict[str, Symbolic]
    noun = "a dict of keywords"


@dataclass(eq=False, slots=True)
class Unusable(Symbolic):
    """What a variable holds after paths that disagree on it. Only reading it is an error."""

    refusal: Refusal | None  # None if some path leaves it unset


UNSET = Unusable(None)


@dataclass(eq=False, slots=True)
class Partial(Symbolic):
    """A variable that has a value where `is_set`. A read elsewhere is a fault; if `strict`, any read is refused."""

    symbolic: Symbolic | None
    is_set: ir.Value
    strict: bool


def unset(strict: bool) -> Partial:
    return Partial(None, ir.Const(ir.BOOL, False), strict)


def storable(symbolic: Symbolic) -> Symbolic:
    """An iterator changes as it is used, so it must be used where it is made."""
    if symbolic.if_kept:
        raise Refusal(f"{symbolic.describe()} can't be kept or passed on", symbolic.if_kept)
    return symbolic


def is_python_number(value: object) -> bool:
    if isinstance(value, np.generic):
        return dtypes.is_element(value.dtype)
    return isinstance(value, int | float | complex)


def is_number(symbolic: Symbolic) -> bool:
    return isinstance(symbolic, Number) or (isinstance(symbolic, Static) and is_python_number(symbolic.value))


def is_derived(symbolic: Symbolic) -> bool:
    """Whether it may be of a subclass of a Python number."""
    return (
        bool(symbolic.classes)
        if isinstance(symbolic, Number)
        else isinstance(symbolic, Static) and subclasses.is_derived(symbolic.value)
    )


def is_ellipsis(symbolic: Symbolic) -> bool:
    return isinstance(symbolic, Static) and symbolic.value is ...


def is_none(symbolic: Symbolic) -> bool:
    return isinstance(symbolic, Static) and symbolic.value is None


def integer(value: ir.Value) -> Symbolic:
    """An I64 as a Python int."""
    return Static(value.number) if isinstance(value, ir.Const) else Number(INT, value)


@lru_cache(maxsize=1024)
def i64(number: int) -> ir.Const:
    return ir.Const(ir.I64, number)
