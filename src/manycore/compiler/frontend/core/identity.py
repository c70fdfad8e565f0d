"""Tells whether two floats are one object in CPython. Tuples and lists take an object as equal to itself, NaN included.

One symbolic value stands for one object. So whatever may make a new float in CPython passes its result through `made`.
"""

from __future__ import annotations

import copy

from manycore.compiler.frontend.core.tracer import Tracer
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, is_number


def may_be_nan(context: Tracer, symbolic: Symbolic) -> bool:
    if isinstance(symbolic, Number):
        return not symbolic.kind.is_integral
    return isinstance(symbolic, Static) and is_number(symbolic) and bool(symbolic.value != symbolic.value)


def unknown(context: Tracer, symbolic: Symbolic) -> Symbolic:
    """The same value, as what may or may not be the same object."""
    if context.in_prelude or not may_be_nan(context, symbolic):
        return symbolic
    return Number(symbolic.kind, symbolic.value, symbolic.classes) if type(symbolic) is Number else copy.copy(symbolic)


def made(context: Tracer, result: Symbolic, *operands: Symbolic) -> Symbolic:
    """An operation's result. It is a new object, unless it may be one of the operands."""
    found = unknown(context, result)
    is_new = found is not result and type(found) is Number
    if is_new and not any(isinstance(each, Number) and each.value is found.value for each in operands):  # type: ignore[attr-defined]
        context.new_objects.add(found)
    return found


def is_same(context: Tracer, a: Symbolic, b: Symbolic) -> bool | None:
    """`a is b` for two numbers, or None if that isn't known."""
    if a is b:
        return True
    if context.kind(a) is not context.kind(b):
        return False

    def birth(symbolic: Symbolic) -> int:
        return context.births.get(symbolic.value, -1) if isinstance(symbolic, Number) else -1

    for new, other in ((a, b), (b, a)):
        if new in context.new_objects and (other in context.new_objects or birth(other) < birth(new)):
            return False
    return None
