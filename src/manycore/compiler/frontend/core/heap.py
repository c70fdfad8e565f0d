"""What more than one name can change: the items of lists, and `nonlocal` variables.

Each is held in a cell, which is a variable that every function shares. So paths merge it and loops carry it as they do
any other, and nothing is left of it in the IR but plain values.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core import control, conversions
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import leaves
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.objects import List, cell_name, is_cell
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    Number,
    Partial,
    Static,
    Symbolic,
    Tuple,
    Unusable,
    i64,
    is_derived,
    is_number,
    storable,
)

_ITEMS_IN_A_STEP = 64


def allocate(context: Tracing, symbolic: Symbolic) -> int:
    """A new cell that holds `symbolic`. Each attempt at a loop gives it the same number."""
    cell = _numbered(context, context.loop.enter((allocate, context.notes.node)))
    context.variables[cell_name(cell)] = symbolic
    return cell


def _numbered(context: Tracing, origin: Hashable) -> int:
    return context.cells.setdefault(origin, len(context.cells))


def cells_in(context: Tracing, variables: dict[str, Symbolic]) -> dict[str, Symbolic]:
    return {name: symbolic for name, symbolic in variables.items() if is_cell(name)} if context.cells else {}


def new_list(context: Tracing, given: Iterable[Symbolic]) -> List:
    held = Tuple(tuple(map(storable, given)))
    cell = allocate(context, held)
    return List((cell,), i64(cell), len(held.items))


def held_in(context: Tracing, cell: int) -> tuple[Symbolic, ...]:
    held = context.variables[cell_name(cell)]
    if isinstance(held, Unusable) and held.refusal:
        raise Refusal(f"an item of this list can't be used here: {held.refusal.problem}", held.refusal.hint)
    assert isinstance(held, Tuple)
    return held.items


def check_nesting(context: Tracing, reference: List) -> None:
    """Refuses a list that may hold itself, before anything walks it."""
    level = set(reference.cells)
    for _ in range(limits.MAX_LIST_DEPTH):
        rows = [held for cell in level if isinstance(held := context.variables[cell_name(cell)], Tuple)]
        context.step(sum(len(row.items) for row in rows) // _ITEMS_IN_A_STEP)
        nested = (row for row in rows if not {List, Tuple}.isdisjoint(map(type, row.items)))
        level = {cell for row in nested for leaf in leaves(row) if isinstance(leaf, List) for cell in leaf.cells}
        if not level:
            return
    raise Refusal(
        f"this list may hold itself, or has lists over {limits.MAX_LIST_DEPTH} deep", "Keep indices in place of lists"
    )


def is_selected(context: Tracing, reference: List, cell: int) -> ir.Value | None:
    """Whether the list is the one in `cell`. None if it can be no other."""
    return context.op("eq", reference.selector, i64(cell)) if len(reference.cells) > 1 else None


def items(context: Tracing, reference: List, part: slice = slice(None)) -> tuple[Symbolic, ...]:
    """What the list holds now."""
    check_nesting(context, reference)
    *others, last = reference.cells
    found = held_in(context, last)[part]
    for cell in others:
        holds, pairs = is_selected(context, reference, cell), zip(held_in(context, cell)[part], found, strict=True)
        found = tuple(either(context, holds, *pair) for pair in pairs)
    return found


def frozen(context: Tracing, symbolic: Symbolic) -> Symbolic:
    """`symbolic` with a tuple for each list in it, which is all the same to NumPy."""
    if not context.cells or not isinstance(symbolic, List | Tuple):
        return symbolic
    if isinstance(symbolic, List):
        symbolic = Tuple(items(context, symbolic))
    return Tuple(tuple(frozen(context, item) for item in symbolic.items), symbolic.cls)


def either(context: Tracing, holds: ir.Value | None, a: Symbolic, b: Symbolic) -> Symbolic:
    """`a if holds else b`, of values that are both evaluated. They merge as paths do, but seldom need a branch."""
    if holds is None or a is b:
        return a
    if is_number(a) and is_number(b):
        kind = context.promote(context.kind(a), context.kind(b))
        if all(_converts_unchecked(context, each, kind) for each in (a, b)):
            values = (conversions.cast(context, each, kind).value for each in (a, b))
            return Number(kind, context.op("select", holds, *values))
    try:
        return control.branch(context, Number(scalars.BOOL, holds), lambda: a, lambda: b)
    except Refusal as refusal:
        context.step(0)
        raise Refusal(
            f"a choice at run time can't be between {a.describe()} and {b.describe()}",
            "Give the items one sort of value, as by starting from [0] * 3" if is_number(a) else refusal.hint,
        ) from None


def _converts_unchecked(context: Tracing, number: Symbolic, kind: NumberType) -> bool:
    own = context.kind(number)
    is_small = isinstance(number, Static) and own.is_integral and 0 <= number.value < 128
    return not is_derived(number) and (own is kind or own.is_float or is_small)


def unify(context: Tracing, reference: List) -> None:
    """Gives all the lists that `reference` may stand for the types in which their items merge when it is read."""
    held = [context.variables[cell_name(cell)] for cell in reference.cells]
    rows = [each.items for each in held if isinstance(each, Tuple)]
    for number, column in enumerate(zip(*rows, strict=True)):
        if all(map(is_number, column)) and len(set(map(context.kind, column))) > 1:
            update(context, reference, {number: (None, items(context, reference, slice(number, number + 1))[0])})


def update(context: Tracing, reference: List, changes: dict[int, tuple[ir.Value | None, Symbolic]]) -> None:
    """Sets items, by their positions. Each change has a condition, or None."""
    for cell in reference.cells:
        is_it, new = is_selected(context, reference, cell), list(held_in(context, cell))
        for number, (holds, symbolic) in changes.items():
            both = context.op("and", is_it, holds) if is_it and holds else is_it or holds
            new[number] = either(context, both, storable(symbolic), new[number])
        context.variables[cell_name(cell)] = Tuple(tuple(new))


class Survivors:
    """Moves the lists that an iteration has made, and that the next can reach, to cells of the loop's own.

    The next iteration makes its own lists in the same cells as this one did. `outside` names the older cells.
    """

    def __init__(self, context: Tracing, outside: Container[str]) -> None:
        self.context = context
        self.outside = outside
        self.homes: dict[str, Symbolic] = {}
        self._moved: dict[Hashable, List] = {}
        self._emptied: set[int] = set()

    def of(self, name: str, symbolic: Symbolic) -> Symbolic:
        """What a variable holds after the moves."""
        try:
            return self._within(symbolic, (name,))
        except Refusal as refusal:
            self.context.step(0)
            return Unusable(refusal)

    def _within(self, symbolic: Symbolic, path: tuple[object, ...]) -> Symbolic:
        if isinstance(symbolic, Partial) and symbolic.symbolic:
            return replace(symbolic, symbolic=self._within(symbolic.symbolic, path))
        if isinstance(symbolic, Tuple):
            return Tuple(tuple(self._within(item, (*path, n)) for n, item in enumerate(symbolic.items)), symbolic.cls)
        if not isinstance(symbolic, List) or all(cell_name(cell) in self.outside for cell in symbolic.cells):
            return symbolic
        if (key := (symbolic.cells, symbolic.selector)) not in self._moved:
            self._moved[key] = self._move(symbolic, path)
        return self._moved[key]

    def _move(self, reference: List, path: tuple[object, ...]) -> List:
        context = self.context
        older = [cell for cell in reference.cells if cell_name(cell) in self.outside]
        newer = tuple(cell for cell in reference.cells if cell not in older)
        if not self._emptied.isdisjoint(newer):
            raise Refusal(
                "it may be a list that an earlier iteration of a loop made, and that is kept in another place too",
                "Make the lists before the loop and fill them with `v[:] = ...`, or give each place its own .copy()",
            )
        self._emptied.update(newer)
        home = _numbered(context, (context.loop, path))
        self.homes[cell_name(home)] = self._within(Tuple(items(context, replace(reference, cells=newer))), path)
        selector: ir.Value = i64(home)
        for cell in older:
            selector = context.op("select", context.op("eq", reference.selector, i64(cell)), i64(cell), selector)
        return List(tuple(sorted((*older, home))), selector, reference.length)
