"""Numbers of subclasses of int, float and complex, such as an IntEnum's members.

They compute as their base does, with two exceptions: NumPy doesn't take them for weak, and flags have bitwise operators
of their own. A constant holds the object itself, and a `Number` the classes that it may have.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from manycore.compiler.frontend.core import conversions
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Symbolic, is_derived, is_number
from manycore.lang.subclasses import bare, base_of


def classes_of(context: Tracing, term: Symbolic) -> frozenset[type]:
    """Those that the number `term` may have."""
    if isinstance(term, Static):
        return frozenset({type(term.value)})
    assert isinstance(term, Number)
    return term.classes or frozenset({term.kind.python_type})


def joined(context: Tracing, terms: Sequence[Symbolic]) -> frozenset[type]:
    """The `classes` of a number that is one of `terms`."""
    if not any(map(is_derived, terms)) or not all(context.kind(term).weak for term in terms):
        return frozenset()
    return frozenset().union(*(classes_of(context, term) for term in terms))


def plain(context: Tracing, term: Symbolic) -> Symbolic:
    """`term` as its base. Any other value is itself."""
    if not is_derived(term):
        return term
    return replace(term, classes=frozenset()) if isinstance(term, Number) else context.constant(bare(term.value))  # type: ignore[attr-defined]


def strong(context: Tracing, term: Symbolic) -> Symbolic:
    """`term` as NumPy takes it. Any other value is itself."""
    if not is_derived(term):
        return term
    kind = context.kind(term)
    is_huge = isinstance(term, Static) and kind is scalars.INT and not kind.holds(term.value)
    return conversions.convert(context, plain(context, term), scalars.UINT64 if is_huge else kind.strong)


def as_operands(context: Tracing, terms: Sequence[Symbolic], for_numpy: bool = False) -> list[Symbolic]:
    """The operands of one operation, which is NumPy's if any of them is."""
    if not any(map(is_derived, terms)):
        return list(terms)
    numpys = [
        term.kind if isinstance(term, ArrayView) else context.kind(term) for term in terms if is_numpys(context, term)
    ]
    if context.in_prelude or not (numpys or for_numpy):
        return [plain(context, term) for term in terms]
    for term in terms:
        if not numpys or not isinstance(term, Number) or all(base_of(cls) is not cls for cls in term.classes):
            continue
        if context.promote(*numpys, term.kind) is not context.promote(*numpys, term.kind.strong):
            raise unsettled(term, f"NumPy promotes these differently with {numpys[0]}")
    return [strong(context, term) for term in terms]


def is_numpys(context: Tracing, term: Symbolic) -> bool:
    return isinstance(term, ArrayView) or (is_number(term) and not context.kind(term).weak)


def unsettled(term: Number, consequence: str) -> Refusal:
    names = " or ".join(sorted(cls.__name__ for cls in term.classes))
    return Refusal(
        f"the path decides whether this is of the class {names}, and {consequence}",
        f"Convert it with {term.kind}(...), or give it one class on every path",
    )
