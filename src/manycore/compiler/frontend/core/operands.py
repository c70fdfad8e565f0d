"""Checks that a symbolic value is what an operation needs, and the small steps that many operations share."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.compiler import ir
from manycore.compiler.bindings import Binding
from manycore.compiler.frontend.core import changing, conversions, memory
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import List
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Number,
    Range,
    Records,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_number,
)


def number(context: Tracing, symbolic: Symbolic, user: str) -> Symbolic:
    """`symbolic` as a number. A 0-d array stands for its element."""
    if isinstance(symbolic, ArrayView):
        if symbolic.shape:
            raise Refusal(
                f"{user} needs a number, not {symbolic.describe()}",
                "Index one element, as in a[i], or use NumPy's elementwise function, such as np.sqrt or np.minimum",
            )
        return memory.load(context, symbolic)
    if not is_number(symbolic):
        raise Refusal(
            f"{user} needs a number, not {symbolic.describe()}", "Give it an int, a float or an array's element"
        )
    return symbolic


def real(context: Tracing, symbolic: Symbolic, user: str) -> Symbolic:
    symbolic = number(context, symbolic, user)
    if context.kind(symbolic).is_complex:
        raise Refusal(f"{user} needs a real number, not {symbolic.describe()}", "Use .real, .imag or abs(...)")
    return symbolic


def whole(context: Tracing, symbolic: Symbolic, user: str) -> Symbolic:
    """An integer of any type as a Python int."""
    symbolic = number(context, symbolic, user)
    kind = context.kind(symbolic)
    if not kind.is_integer and kind is not scalars.BOOL:
        raise Refusal(
            f"{user} needs an integer, not {symbolic.describe()}", "Convert it with int(...), or divide with //"
        )
    is_done = isinstance(symbolic, Number) and kind is scalars.INT
    return symbolic if is_done else changing.call(context, conversions.convert, symbolic, scalars.INT)


def constant(symbolic: Symbolic, what: str) -> Any:
    """The Python object that `symbolic` is at compile time."""
    if isinstance(symbolic, Tuple):
        items = (constant(item, what) for item in symbolic.items)
        return tuple.__new__(symbolic.cls, items)
    if not isinstance(symbolic, Static):
        raise Refusal(
            f"{what} must be known at compile time", "Use a literal, a global, or a parameter annotated mc.Const[...]"
        )
    return symbolic.value


def element_kind(symbolic: Symbolic, user: str) -> NumberType:
    given = constant(symbolic, f"the dtype for {user}")
    try:
        dtype = None if given is None else np.dtype(given)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None or not dtypes.is_element(dtype) or not dtype.isnative:
        raise Refusal(f"{user} needs an element type, not {given!r}", f"The types are {dtypes.NAMES}")
    return scalars.kind_of(dtype)


def special(context: Tracing, name: str, owner: Symbolic, *others: Symbolic) -> Symbolic | None:
    """The result of a special method such as `__add__`, if `owner` is a NamedTuple or an object that has its own."""
    if isinstance(owner, Composite):
        return owner.special(context, name, *others)
    if not isinstance(owner, Tuple) or owner.cls is tuple:
        return None
    method = context.captures.watch(context, Binding(owner.cls, name))
    return context.inliner(context, method, [owner, *others], {}) if isinstance(method, FunctionType) else None


def plain_tuple(symbolic: Tuple, *special_methods: str) -> tuple[Symbolic, ...]:
    """The items of `symbolic`, unless its class has its own idea of these operations."""
    for name in special_methods if symbolic.cls is not tuple else ():
        if getattr(symbolic.cls, name, None) is not getattr(tuple, name, None):
            raise Refusal(
                f"{symbolic.cls.__name__} defines {name}, which a kernel can't call here",
                "Use its fields, or call a plain function or method",
            )
    return symbolic.items


@changing.folds
def truth(context: Tracing, symbolic: Symbolic) -> Symbolic:
    """`bool(symbolic)`."""
    if isinstance(symbolic, Composite):
        if own := symbolic.special(context, "__bool__") or symbolic.special(context, "__len__"):
            return truth(context, own)
        raise symbolic.refusal("test the truth of")
    if isinstance(symbolic, Tuple):
        if own := special(context, "__bool__", symbolic) or special(context, "__len__", symbolic):
            return truth(context, own)
        return Static(bool(plain_tuple(symbolic, "__bool__", "__len__")))
    if isinstance(symbolic, Static):
        cls = type(symbolic.value)
        may_change = hasattr(cls, "__bool__") or hasattr(cls, "__len__")
        if (
            may_change
            and not is_number(symbolic)
            and not isinstance(symbolic.value, str | np.dtype | type | Enum | None)
        ):
            raise Refusal(
                f"the truth of {symbolic.describe()} could change unseen", "Test one of its attributes instead"
            )
        return Static(bool(symbolic.value))
    if isinstance(symbolic, List):
        return Static(symbolic.length > 0)
    if isinstance(symbolic, Range):
        raise Refusal("a range can't be a condition", "Test len(...) > 0")
    if isinstance(symbolic, Records) or (
        isinstance(symbolic, ArrayView) and any(length != i64(1) for length in symbolic.shape)
    ):
        raise Refusal(f"{symbolic.describe()} has no single truth", "Test one element, or use .any() or .all()")
    symbolic = memory.load(context, symbolic) if isinstance(symbolic, ArrayView) else symbolic
    found = conversions.materialize(context, number(context, symbolic, "a condition"))
    return Number(scalars.BOOL, conversions.truth(context, found))


def negate(context: Tracing, condition: Symbolic) -> Symbolic:
    if isinstance(condition, Number):
        return Number(scalars.BOOL, context.op("not", condition.value))
    return Static(not constant(condition, "a condition"))


def combine(context: Tracing, code: str, a: Symbolic, b: Symbolic) -> Symbolic:
    """The "and" or "or" of two Python bools that are both evaluated already."""
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Static):
            return one if bool(one.value) is (code == "or") else other
    assert isinstance(a, Number) and isinstance(b, Number)
    return Number(scalars.BOOL, context.op(code, a.value, b.value))


def select(context: Tracing, condition: ir.Value, a: Number, b: Number) -> Number:
    return Number(a.kind, context.op("select", condition, a.value, b.value))


def extreme(context: Tracing, condition: ir.Value, a: Number, b: Number) -> Number:
    """`select`, where that gives the least or the greatest of two floats."""
    return Number(a.kind, context.op("select", condition, a.value, b.value, attribute=ir.opcodes.EXTREME))


def working(context: Tracing, symbolic: Symbolic, kind: NumberType) -> Number:
    """`symbolic` rounded to `kind`, in the NumPy type that computes for that."""
    return conversions.cast(context, conversions.coerce(context, symbolic, kind), kind.working)


def via_prelude(context: Tracing, function: Callable[..., object], kind: NumberType, *symbolics: Symbolic) -> Number:
    """A function of the prelude whose operands and result are all of `kind`."""
    result = context.expand(function, *(working(context, symbolic, kind) for symbolic in symbolics))
    return conversions.cast(context, result, kind)
