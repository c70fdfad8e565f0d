"""Numbers of subclasses of int, float and complex, such as an IntEnum's members.

They compute as their base does, with two exceptions: NumPy doesn't take them for weak, and flags have bitwise operators
of their own. A constant holds the object itself, and a `Number` the classes that it may have.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from manycore.compiler.frontend import arithmetic, changing, comparisons, conversions, kinds, operands
from manycore.compiler.frontend.context import Context
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.terms import Number, Static, Term, View, is_derived, is_number
from manycore.lang.subclasses import bare, base_of

_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def classes_of(context: Context, term: Term) -> frozenset[type]:
    """Those that the number `term` may have."""
    if isinstance(term, Static):
        return frozenset({type(term.value)})
    assert isinstance(term, Number)
    return term.classes or frozenset({term.kind.python_type})


def joined(context: Context, terms: Sequence[Term]) -> frozenset[type]:
    """The `classes` of a number that is one of `terms`."""
    if not any(map(is_derived, terms)) or not all(context.kind(term).weak for term in terms):
        return frozenset()
    return frozenset().union(*(classes_of(context, term) for term in terms))


def plain(context: Context, term: Term) -> Term:
    """`term` as its base. Any other term is itself."""
    if not is_derived(term):
        return term
    return replace(term, classes=frozenset()) if isinstance(term, Number) else context.constant(bare(term.value))  # type: ignore[attr-defined]


def strong(context: Context, term: Term) -> Term:
    """`term` as NumPy takes it. Any other term is itself."""
    if not is_derived(term):
        return term
    kind = context.kind(term)
    is_huge = isinstance(term, Static) and kind is kinds.INT and not kind.holds(term.value)
    return conversions.convert(context, plain(context, term), kinds.UINT64 if is_huge else kind.strong)


def meeting(context: Context, terms: Sequence[Term], for_numpy: bool = False) -> list[Term]:
    """The operands of one operation, which is NumPy's if any of them is."""
    if not any(map(is_derived, terms)):
        return list(terms)
    numpys = [
        term.kind if isinstance(term, View) else context.kind(term) for term in terms if _is_numpys(context, term)
    ]
    if context.in_prelude or not (numpys or for_numpy):
        return [plain(context, term) for term in terms]
    for term in terms:
        if not numpys or not isinstance(term, Number) or all(base_of(cls) is not cls for cls in term.classes):
            continue
        if context.promote(*numpys, term.kind) is not context.promote(*numpys, term.kind.strong):
            raise unsettled(term, f"NumPy promotes these differently with {numpys[0]}")
    return [strong(context, term) for term in terms]


def _is_numpys(context: Context, term: Term) -> bool:
    return isinstance(term, View) or (is_number(term) and not context.kind(term).weak)


def unsettled(term: Number, consequence: str) -> Refusal:
    names = " or ".join(sorted(cls.__name__ for cls in term.classes))
    return Refusal(
        f"the path decides whether this is of the class {names}, and {consequence}",
        f"Convert it with {term.kind}(...), or give it one class on every path",
    )


@changing.folds
def binary(context: Context, symbol: str, a: Term, b: Term) -> Term:
    """Of two numbers, of which one `is_derived`."""
    if context.kind(b) is kinds.FLOAT64 and context.kind(a).weak and context.kind(a).is_float:
        b = conversions.convert(context, b, context.float)  # np.float64 is a float, so the left operand takes it
    pairs = [(left, right) for left in classes_of(context, a) for right in classes_of(context, b)]
    classes = frozenset(_bitwise_class(*pair) for pair in pairs)
    flags = [cls for cls in classes if issubclass(cls, enum.Flag)]
    if symbol not in _BITWISE or not flags or not all(issubclass(cls, int) for pair in pairs for cls in pair):
        return arithmetic.binary(context, symbol, *meeting(context, [a, b]))
    if isinstance(a, Static) and isinstance(b, Static):
        return _by_python(_BITWISE[symbol], a.value, b.value)
    if any(cls._boundary_ is not enum.KEEP for cls in flags) and len({*sum(pairs, ())}) > 1:  # type: ignore[attr-defined]
        raise Refusal(
            f"{flags[0].__name__} has its own boundary, which a kernel can't keep", "Convert it with int(...)"
        )
    result = conversions.materialize(context, arithmetic.binary(context, symbol, plain(context, a), plain(context, b)))
    arithmetic.require(
        context, "le", result.value, f"a kernel can't make a {flags[0].__name__} of the negative ", result
    )
    return replace(result, classes=classes)


def _bitwise_class(left: type, right: type) -> type:
    """The right operand goes first if it is of a subclass of the left one's."""
    first = right if issubclass(right, left) else left
    return first if issubclass(first, enum.Flag) else int


def invert(context: Context, term: Term) -> Term:
    """`~term`, which `is_derived`."""
    classes = classes_of(context, term)
    if not any(issubclass(cls, enum.Flag) for cls in classes):
        return arithmetic.unary(context, "~", plain(context, term))
    if isinstance(term, Static):
        return _by_python(operator.invert, term.value)
    assert isinstance(term, Number)
    if len(classes) > 1:
        raise unsettled(term, "`~` differs between them")
    (cls,) = classes
    every, bits = int(~cls(0)), plain(context, term)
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


def has_flag(context: Context, flags: Term, term: Term) -> Term | None:
    """`term in flags`, if both are flags of one class."""
    cls = _only_class(context, flags, term)
    if cls is None or not issubclass(cls, enum.Flag):
        return None
    bits = plain(context, term)
    return comparisons.compare(context, "==", arithmetic.binary(context, "&", plain(context, flags), bits), bits)


def identical(context: Context, a: Term, b: Term) -> Term | None:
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


def member_value(context: Context, term: Term) -> Term | None:
    """`term.value`, if it is a member of an enumeration whose values are its numbers."""
    cls = _only_class(context, term)
    if cls is None or not issubclass(cls, enum.Enum):
        return None
    is_plain = all(type(member.value) is type(bare(member)) and member.value == member for member in cls)
    return plain(context, term) if is_plain else None


def _only_class(context: Context, *terms: Term) -> type | None:
    classes = joined(context, terms) if all(map(is_number, terms)) else ()
    return next(iter(classes)) if len(classes) == 1 else None
