"""The operators of numbers of subclasses, which differ from their base's for enumerations and flags."""

from __future__ import annotations

import enum
import operator
from dataclasses import replace
from typing import Any

from manycore.compiler.frontend.builtins import arithmetic, comparisons
from manycore.compiler.frontend.core import changing, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.subclasses import as_operands, classes_of, joined, plain, unsettled
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, is_number
from manycore.lang.subclasses import bare

_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


@changing.folds
def binary(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic:
    """Of two numbers, of which one `is_derived`."""
    if context.kind(b) is scalars.FLOAT64 and context.kind(a).weak and context.kind(a).is_float:
        b = conversions.convert(context, b, context.float)  # np.float64 is a float, so the left operand takes it
    pairs = [(left, right) for left in classes_of(context, a) for right in classes_of(context, b)]
    classes = frozenset(_bitwise_class(*pair) for pair in pairs)
    flags = [cls for cls in classes if issubclass(cls, enum.Flag)]
    if symbol not in _BITWISE or not flags or not all(issubclass(cls, int) for pair in pairs for cls in pair):
        return arithmetic.binary(context, symbol, *as_operands(context, [a, b]))
    if isinstance(a, Static) and isinstance(b, Static):
        return _by_python(_BITWISE[symbol], a.value, b.value)
    if any(cls._boundary_ is not enum.KEEP for cls in flags) and len({*sum(pairs, ())}) > 1:  # type: ignore[attr-defined]
        raise Refusal(
            f"{flags[0].__name__} has its own boundary, which a kernel can't keep", "Convert it with int(...)"
        )
    result = conversions.materialize(context, arithmetic.binary(context, symbol, plain(context, a), plain(context, b)))
    context.require("le", result.value, f"a kernel can't make a {flags[0].__name__} of the negative ", result)
    return replace(result, classes=classes)


def _bitwise_class(left: type, right: type) -> type:
    """The right operand goes first if it is of a subclass of the left one's."""
    first = right if issubclass(right, left) else left
    return first if issubclass(first, enum.Flag) else int


def invert(context: Tracing, symbolic: Symbolic) -> Symbolic:
    """`~symbolic`, which `is_derived`."""
    classes = classes_of(context, symbolic)
    if not any(issubclass(cls, enum.Flag) for cls in classes):
        return arithmetic.unary(context, "~", plain(context, symbolic))
    if isinstance(symbolic, Static):
        return _by_python(operator.invert, symbolic.value)
    assert isinstance(symbolic, Number)
    if len(classes) > 1:
        raise unsettled(symbolic, "`~` differs between them")
    (cls,) = classes
    every, bits = int(~cls(0)), plain(context, symbolic)
    unnamed = arithmetic.binary(context, "&", bits, Static(~every))
    is_named = conversions.materialize(context, comparisons.compare(context, "==", unnamed, Static(0)))
    context.check(is_named.value, f"a kernel can't invert a {cls.__name__} with bits that have no name")
    return replace(
        conversions.materialize(context, arithmetic.binary(context, "^", bits, Static(every))), classes=classes
    )


def _by_python(operation: Any, *values: object) -> Static:
    try:
        return Static(operation(*values))
    except (TypeError, ValueError) as error:
        raise Refusal(str(error).partition("\n")[0], "Convert the flag with int(...)") from None


def of_constant_flags(name: str, *symbolics: Symbolic) -> Symbolic | None:
    """The result of a special method such as `__and__`, if all are flags that aren't numbers, and so are constants."""
    flags = [each.value for each in symbolics if isinstance(each, Static) and not is_number(each)]
    if len(flags) < len(symbolics) or not all(isinstance(flag, enum.Flag) for flag in flags):
        return None
    method = getattr(type(flags[0]), name, None)
    return _by_python(method, *flags) if method and method is vars(enum.Flag).get(name) else None


def has_flag(context: Tracing, flags: Symbolic, symbolic: Symbolic) -> Symbolic | None:
    """`symbolic in flags`, if both are flags of one class."""
    cls = _only_class(context, flags, symbolic)
    if cls is None or not issubclass(cls, enum.Flag):
        return None
    bits = plain(context, symbolic)
    return comparisons.compare(context, "==", arithmetic.binary(context, "&", plain(context, flags), bits), bits)


def identical(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic | None:
    """`a is b`, if their classes settle that."""
    if not (is_number(a) and is_number(b)):
        return None
    if classes_of(context, a).isdisjoint(classes_of(context, b)):
        return Static(False)
    cls = _only_class(context, a, b)
    if cls is None or not issubclass(cls, enum.Enum):
        return None
    if isinstance(a, Static) and isinstance(b, Static):
        return Static(a.value is b.value)
    return operands.truth(context, comparisons.compare(context, "==", plain(context, a), plain(context, b)))


def member_value(context: Tracing, symbolic: Symbolic) -> Symbolic | None:
    """`symbolic.value`, if it is a member of an enumeration whose values are its numbers."""
    cls = _only_class(context, symbolic)
    if cls is None or not issubclass(cls, enum.Enum):
        return None
    is_plain = all(type(member.value) is type(bare(member)) and member.value == member for member in cls)
    return plain(context, symbolic) if is_plain else None


def _only_class(context: Tracing, *symbolics: Symbolic) -> type | None:
    classes = joined(context, symbolics) if all(map(is_number, symbolics)) else ()
    return next(iter(classes)) if len(classes) == 1 else None
