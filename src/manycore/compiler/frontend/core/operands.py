"""Checks that a symbolic value is what an operation needs, and the small steps that many operations share."""

from __future__ import annotations

from collections.abc import Callable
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


def number(context: Tracing, term: Symbolic, user: str) -> Symbolic:
    """`term` as a number. A 0-d array stands for its element."""
    if isinstance(term, ArrayView):
        if term.shape:
            raise Refusal(
                f"{user} needs a number, not {term.describe()}",
                "Index one element, as in a[i], or use NumPy's elementwise function, such as np.sqrt or np.minimum",
            )
        return memory.load(context, term)
    if not is_number(term):
        raise Refusal(f"{user} needs a number, not {term.describe()}", "Give it an int, a float or an array's element")
    return term


def real(context: Tracing, term: Symbolic, user: str) -> Symbolic:
    term = number(context, term, user)
    if context.kind(term).is_complex:
        raise Refusal(f"{user} needs a real number, not {term.describe()}", "Use .real, .imag or abs(...)")
    return term


def whole(context: Tracing, term: Symbolic, user: str) -> Symbolic:
    """An integer of any type as a Python int."""
    term = number(context, term, user)
    kind = context.kind(term)
    if not kind.is_integer and kind is not scalars.BOOL:
        raise Refusal(f"{user} needs an integer, not {term.describe()}", "Convert it with int(...), or divide with //")
    is_done = isinstance(term, Number) and kind is scalars.INT
    return term if is_done else changing.call(context, conversions.convert, term, scalars.INT)


def constant(term: Symbolic, what: str) -> Any:
    """The Python object that `term` is at compile time."""
    if isinstance(term, Tuple):
        items = (constant(item, what) for item in term.items)
        return tuple.__new__(term.cls, items)
    if not isinstance(term, Static):
        raise Refusal(
            f"{what} must be known at compile time", "Use a literal, a global, or a parameter annotated mc.Const[...]"
        )
    return term.value


def element_kind(term: Symbolic, user: str) -> NumberType:
    given = constant(term, f"the dtype for {user}")
    try:
        dtype = None if given is None else np.dtype(given)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None or not dtypes.is_element(dtype) or not dtype.isnative:
        raise Refusal(f"{user} needs an element type, not {given!r}", f"The types are {dtypes.NAMES}")
    return scalars.kind_of(dtype)


def special(context: Tracing, name: str, owner: Symbolic, *others: Symbolic) -> Symbolic | None:
    """The result of a special method such as `__add__`, if `owner` is a NamedTuple that has its own."""
    if not isinstance(owner, Tuple) or owner.cls is tuple:
        return None
    method = context.captures.watch(context, Binding(owner.cls, name))
    return context.inliner(context, method, [owner, *others], {}) if isinstance(method, FunctionType) else None


def plain_tuple(term: Tuple, *special_methods: str) -> tuple[Symbolic, ...]:
    """The items of `term`, unless its class has its own idea of these operations."""
    for name in special_methods if term.cls is not tuple else ():
        if getattr(term.cls, name, None) is not getattr(tuple, name, None):
            raise Refusal(
                f"{term.cls.__name__} defines {name}, which a kernel can't call here",
                "Use its fields, or call a plain function or method",
            )
    return term.items


@changing.folds
def truth(context: Tracing, term: Symbolic) -> Symbolic:
    """`bool(term)`."""
    if isinstance(term, Tuple):
        if own := special(context, "__bool__", term) or special(context, "__len__", term):
            return truth(context, own)
        return Static(bool(plain_tuple(term, "__bool__", "__len__")))
    if isinstance(term, Static):
        cls = type(term.value)
        may_change = hasattr(cls, "__bool__") or hasattr(cls, "__len__")
        if may_change and not is_number(term) and not isinstance(term.value, str | np.dtype | type | None):
            raise Refusal(f"the truth of {term.describe()} could change unseen", "Test one of its attributes instead")
        return Static(bool(term.value))
    if isinstance(term, Range):
        raise Refusal("a range can't be a condition", "Test len(...) > 0")
    if isinstance(term, Records) or (isinstance(term, ArrayView) and any(length != i64(1) for length in term.shape)):
        raise Refusal(f"{term.describe()} has no single truth", "Test one element, or use .any() or .all()")
    term = memory.load(context, term) if isinstance(term, ArrayView) else term
    found = conversions.materialize(context, number(context, term, "a condition"))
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


def working(context: Tracing, term: Symbolic, kind: NumberType) -> Number:
    """`term` rounded to `kind`, in the NumPy type that computes for that."""
    return conversions.cast(context, conversions.coerce(context, term, kind), kind.working)


def via_prelude(context: Tracing, function: Callable[..., object], kind: NumberType, *terms: Symbolic) -> Number:
    """A function of the prelude whose operands and result are all of `kind`."""
    result = context.expand(function, *(working(context, term, kind) for term in terms))
    return conversions.cast(context, result, kind)
