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


def classes_of(context: Tracing, symbolic: Symbolic) -> frozenset[type]:
    """Those that the number `symbolic` may have."""
    if isinstance(symbolic, Static):
        return frozenset({type(symbolic.value)})
    assert isinstance(symbolic, Number)
    return symbolic.classes or frozenset({symbolic.kind.python_type})


def joined(context: Tracing, symbolics: Sequence[Symbolic]) -> frozenset[type]:
    """The `classes` of a number that is one of `symbolics`."""
    if not any(map(is_derived, symbolics)) or not all(context.kind(symbolic).weak for symbolic in symbolics):
        return frozenset()
    return frozenset().union(*(classes_of(context, symbolic) for symbolic in symbolics))


def plain(context: Tracing, symbolic: Symbolic) -> Symbolic:
    """`symbolic` as its base. Any other value is itself."""
    if not is_derived(symbolic):
        return symbolic
    return (
        replace(symbolic, classes=frozenset())
        if isinstance(symbolic, Number)
        else context.constant(bare(symbolic.value))  # type: ignore[attr-defined]
    )


def strong(context: Tracing, symbolic: Symbolic) -> Symbolic:
    """`symbolic` as NumPy takes it. Any other value is itself."""
    if not is_derived(symbolic):
        return symbolic
    kind = context.kind(symbolic)
    is_huge = isinstance(symbolic, Static) and kind is scalars.INT and not kind.holds(symbolic.value)
    return conversions.convert(context, plain(context, symbolic), scalars.UINT64 if is_huge else kind.strong)


def as_operands(context: Tracing, symbolics: Sequence[Symbolic], for_numpy: bool = False) -> list[Symbolic]:
    """The operands of one operation, which is NumPy's if any of them is."""
    if not any(map(is_derived, symbolics)):
        return list(symbolics)
    numpys = [
        symbolic.kind if isinstance(symbolic, ArrayView) else context.kind(symbolic)
        for symbolic in symbolics
        if is_numpys(context, symbolic)
    ]
    if context.in_prelude or not (numpys or for_numpy):
        return [plain(context, symbolic) for symbolic in symbolics]
    for symbolic in symbolics:
        if not numpys or not isinstance(symbolic, Number) or all(base_of(cls) is not cls for cls in symbolic.classes):
            continue
        if context.promote(*numpys, symbolic.kind) is not context.promote(*numpys, symbolic.kind.strong):
            raise unsettled(symbolic, f"NumPy promotes these differently with {numpys[0]}")
    return [strong(context, symbolic) for symbolic in symbolics]


def is_numpys(context: Tracing, symbolic: Symbolic) -> bool:
    return isinstance(symbolic, ArrayView) or (is_number(symbolic) and not context.kind(symbolic).weak)


def unsettled(symbolic: Number, consequence: str) -> Refusal:
    names = " or ".join(sorted(cls.__name__ for cls in symbolic.classes))
    return Refusal(
        f"the path decides whether this is of the class {names}, and {consequence}",
        f"Convert it with {symbolic.kind}(...), or give it one class on every path",
    )
