"""Makes one symbolic value of those that several paths bring."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.core import changing, conversions, identity, merged_ints, subclasses
from manycore.compiler.frontend.core.captures import Width
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import Closure, List
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Changing,
    Number,
    Partial,
    Range,
    Records,
    Slice,
    Static,
    Symbolic,
    Tuple,
    Unusable,
    i64,
    is_derived,
    is_number,
    is_python_number,
)

_SET = ir.Const(ir.BOOL, True)
_COMPOUND = Composite | Tuple | Range | Slice | Records


class ArrayMerger(Protocol):
    """Decides which arrays are copied at a merge point. See `arrays.copies`, which itself needs branches."""

    def plan(self, views: Sequence[ArrayView], key: Hashable, is_rebound: bool) -> Sequence[ArrayView]: ...
    def bring(self, joined: ArrayView, view: ArrayView | None) -> ArrayView | None: ...
    def finish(self) -> None: ...


class Join:
    """A joined value holds new values, the `slots`, wherever the paths differ. `fill` says what a path puts in them.

    Values made since `start` are inside the construct, so they need a slot even where the paths agree.
    """

    def __init__(self, context: Tracing, start: int, copies: ArrayMerger | None = None) -> None:
        self.context = context
        self.start = start
        self.slots: dict[ir.Value, None] = {}
        self.copies = copies
        self._name, self._arrays, self._is_rebound = "", 0, False  # of the variable that is being merged

    def merge(
        self, symbolics: Sequence[Symbolic], name: str = "", widen: bool = False, is_rebound: bool = False
    ) -> Symbolic:
        """The joined value, or an `Unusable`.

        For the head of a loop, `widen` gives every number a slot, and `is_rebound` expects another array to come.
        """
        self._name, self._arrays, self._is_rebound = name, 0, is_rebound
        for symbolic in symbolics:
            if isinstance(symbolic, Unusable):
                return symbolic
        known = len(self.slots)
        try:
            return self._merge(symbolics, widen)
        except Refusal as refusal:
            self.context.step(0)  # running out of steps is no property of this variable
            while len(self.slots) > known:
                self.slots.popitem()
            return Unusable(refusal)

    def _merge(self, symbolics: Sequence[Symbolic], widen: bool) -> Symbolic:
        self.context.step()
        first = symbolics[0]
        if partials := [symbolic for symbolic in symbolics if isinstance(symbolic, Partial)]:
            held = [
                inner
                for symbolic in symbolics
                if (inner := symbolic.symbolic if isinstance(symbolic, Partial) else symbolic)
            ]
            is_set = self._value([symbolic.is_set if isinstance(symbolic, Partial) else _SET for symbolic in symbolics])
            return Partial(self._merge(held, widen) if held else None, is_set, any(p.strict for p in partials))
        is_same = isinstance(first, Static) and all(same_constant(first, symbolic) for symbolic in symbolics)
        if is_same and not (widen and is_number(first)):
            return self._one_of(symbolics)
        if all(is_number(symbolic) for symbolic in symbolics):
            if not widen and _are_one_changing_constant(self.context, symbolics):
                return self._one_of(symbolics)
            return self._numbers(symbolics, widen)
        if isinstance(first, Closure) and self._is_visible(first.birth) and all(each is first for each in symbolics):
            return first
        for other in symbolics:
            if not (first.merges_with(self.context, other) if isinstance(first, Composite) else _alike(first, other)):
                raise _mismatch(first, other)
        if isinstance(first, ArrayView):
            return self._views([symbolic for symbolic in symbolics if isinstance(symbolic, ArrayView)])
        if isinstance(first, List):
            return self._lists([symbolic for symbolic in symbolics if isinstance(symbolic, List)])
        columns = zip(*(_children(symbolic) for symbolic in symbolics), strict=True)
        return _with_children(first, [self._merge(column, widen) for column in columns])

    def _one_of(self, equals: Sequence[Symbolic]) -> Symbolic:
        first = equals[0]
        return first if all(each is first for each in equals) else identity.unknown(self.context, first)

    def _lists(self, references: Sequence[List]) -> List:
        cells = tuple(sorted({cell for reference in references for cell in reference.cells}))
        selector = self._value([reference.selector for reference in references]) if cells[1:] else i64(cells[0])
        return List(cells, selector, references[0].length)

    def _numbers(self, symbolics: Sequence[Symbolic], widen: bool) -> Symbolic:
        context, first = self.context, symbolics[0]
        classes = subclasses.joined(context, symbolics)
        # Among NumPy's numbers, that of a subclass isn't weak.
        kinds = list(
            dict.fromkeys(
                context.kind(t).strong if is_derived(t) and not classes else context.kind(t) for t in symbolics
            )
        )
        kind = context.promote(*kinds)
        is_same = isinstance(first, Number) and all(
            isinstance(t, Number) and (t.value, t.classes) == (first.value, first.classes) for t in symbolics
        )
        if is_same and len(kinds) == 1 and not widen and all(map(self._is_visible, _values(first))):
            return self._one_of(symbolics)
        for symbolic in symbolics:
            if isinstance(symbolic, Static):
                conversions.convert(context, symbolic, kind)  # refuses a constant that doesn't fit
        return Number(kind, self._slot(kind.type), classes=classes)

    def _views(self, views: Sequence[ArrayView]) -> ArrayView:
        self.copies = self.copies or self.context.callbacks.copies(self.context)
        self._arrays += 1
        views = self.copies.plan(views, (self.context.position, self._name, self._arrays), self._is_rebound)
        for view in views:
            if view.kind is not views[0].kind:
                raise _mismatch(views[0], view)
        numbers = self.context.captures.buffers
        buffers = sorted({buffer for view in views for buffer in view.buffers}, key=numbers.__getitem__)
        width = max(1 + buffer.ndim + (buffer.space != "global") for buffer in buffers)
        values = [self._value(column) for column in zip(*(view.layout(width) for view in views), strict=True)]
        joined = replace(views[0], buffers=tuple(buffers)).with_layout(values, width)
        for length, column in zip(joined.shape, zip(*(view.shape for view in views), strict=True), strict=True):
            if length in self.slots:
                self.context.captures.assume(length, cache(partial(_common_length, self.context, column)))
        return joined

    def _value(self, values: Sequence[ir.Value]) -> ir.Value:
        first = values[0]
        return first if self._is_visible(first) and all(value == first for value in values) else self._slot(first.type)

    def _is_visible(self, value: ir.Value) -> bool:
        return self.context.births.get(value, -1) < self.start

    def _slot(self, type: ir.Type) -> ir.Value:
        slot = self.context.fresh(type)
        self.slots[slot] = None
        return slot

    def fill(self, joined: Symbolic | None, symbolic: Symbolic | None) -> Iterator[ir.Value]:
        """The values for the slots of `joined` on the path that brings `symbolic`. Its casts are emitted here and now.

        `finish` must follow the last of a path's.
        """
        if isinstance(joined, ArrayView) and self.copies:
            symbolic = self.copies.bring(joined, symbolic if isinstance(symbolic, ArrayView) else None)
        if isinstance(joined, Partial):
            if joined.is_set in self.slots:
                yield symbolic.is_set if isinstance(symbolic, Partial) else _SET
            yield from self.fill(joined.symbolic, symbolic.symbolic if isinstance(symbolic, Partial) else symbolic)
        elif isinstance(joined, _COMPOUND):
            for number, child in enumerate(_children(joined)):
                yield from self.fill(child, symbolic and _children(symbolic)[number])
        elif isinstance(joined, List):
            if joined.selector in self.slots:
                yield symbolic.selector if isinstance(symbolic, List) else i64(0)
        elif isinstance(joined, Number | ArrayView) and any(value in self.slots for value in _values(joined)):
            if symbolic is None:
                given: Sequence[ir.Value] = [ir.Const(value.type, 0) for value in _values(joined)]
            elif isinstance(symbolic, ArrayView) and isinstance(joined, ArrayView):
                given = symbolic.layout(len(joined.origin))
            else:
                given = [merged_ints.merge(self.context, symbolic, joined.kind).value]
            yield from (value for slot, value in zip(_values(joined), given, strict=True) if slot in self.slots)

    def finish(self) -> None:
        if self.copies:
            self.copies.finish()

    def layout(self, symbolic: Symbolic | None) -> object:
        """What two joins of one variable must share for the one to stand in for the other."""
        if isinstance(symbolic, Partial):
            return Partial, symbolic.is_set in self.slots, self.layout(symbolic.symbolic)
        if isinstance(symbolic, _COMPOUND):
            return type(symbolic), *(self.layout(child) for child in _children(symbolic))
        if isinstance(symbolic, Number | ArrayView):
            held = symbolic.buffers if isinstance(symbolic, ArrayView) else symbolic.classes
            return symbolic.kind, held, *(value in self.slots for value in _values(symbolic))
        if isinstance(symbolic, List):
            return symbolic.cells, symbolic.selector in self.slots
        return type(symbolic)


def _common_length(context: Tracing, lengths: Sequence[ir.Value]) -> int | None:
    found = list(map(context.captures.assumed_length, lengths))
    return max(found, key=lambda length: isinstance(length, Width)) if len(set(found)) == 1 else None


def leaves(symbolic: Symbolic | None) -> Iterator[Symbolic]:
    if isinstance(symbolic, Partial):
        yield from leaves(symbolic.symbolic)
    elif isinstance(symbolic, _COMPOUND):
        for child in _children(symbolic):
            yield from leaves(child)
    elif symbolic is not None:
        yield symbolic


def with_leaves(symbolic: Symbolic, given: Iterator[Symbolic]) -> Symbolic:
    """`symbolic`, with the next of `given` in the place of each of its `leaves`."""
    if isinstance(symbolic, Partial):
        return replace(symbolic, symbolic=symbolic.symbolic and with_leaves(symbolic.symbolic, given))
    if isinstance(symbolic, _COMPOUND):
        return _with_children(symbolic, [with_leaves(child, given) for child in _children(symbolic)])
    return next(given)


def _with_children(symbolic: Symbolic, children: Sequence[Symbolic]) -> Symbolic:
    if isinstance(symbolic, Composite):
        return replace(symbolic, items=tuple(children))
    if isinstance(symbolic, Records):
        return replace(symbolic, fields=tuple(children))
    if isinstance(symbolic, Tuple):
        return Tuple(tuple(children), symbolic.cls)
    return Range(*children) if isinstance(symbolic, Range) else Slice(*children)


def _children(symbolic: Symbolic) -> Sequence[Symbolic]:
    if isinstance(symbolic, Range | Slice):
        return symbolic.start, symbolic.stop, symbolic.step
    if isinstance(symbolic, Records):
        return symbolic.fields
    assert isinstance(symbolic, Tuple | Composite)
    return symbolic.items


def _values(symbolic: Symbolic) -> Sequence[ir.Value]:
    if isinstance(symbolic, ArrayView):
        return symbolic.layout(len(symbolic.origin))
    assert isinstance(symbolic, Number)
    return (symbolic.value,)


def _are_one_changing_constant(context: Tracing, symbolics: Sequence[Symbolic]) -> bool:
    if (
        context.in_prelude
        or {type(symbolic) for symbolic in symbolics} - {Static} != {Changing}
        or len(set(symbolics)) == 1
    ):
        return False
    return bool(changing.call(context, _all_same, *symbolics).value)


def _all_same(context: Tracing, first: Static, *others: Symbolic) -> Symbolic:
    return Static(all(same_constant(first, other) for other in others))


def same_constant(a: Static, b: Symbolic) -> bool:
    if not isinstance(b, Static) or type(a.value) is not type(b.value):
        return False
    if isinstance(a.value, int | str | np.dtype):
        return bool(a.value == b.value)
    if is_python_number(a.value):
        return np.asarray(a.value).tobytes() == np.asarray(b.value).tobytes()
    return a.value is b.value


def _alike(a: Symbolic, b: Symbolic) -> bool:
    if isinstance(a, ArrayView) and isinstance(b, ArrayView):
        return len(a.shape) == len(b.shape)
    if isinstance(a, Records) and isinstance(b, Records):
        return (a.dtype, a.ndim, a.is_element) == (b.dtype, b.ndim, b.is_element)
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        return a.cls is b.cls and len(a.items) == len(b.items)
    if isinstance(a, List) and isinstance(b, List):
        return a.length == b.length
    if isinstance(a, Static) and same_constant(a, b):
        return True
    return (isinstance(a, Range | Slice) and type(a) is type(b)) or (is_number(a) and is_number(b))


def _mismatch(a: Symbolic, b: Symbolic) -> Refusal:
    if a.describe() == b.describe():
        return Refusal(
            f"which {a.describe().partition(' ')[2]} it is would be decided at run time",
            "Use it inside each branch, or choose it by a compile-time constant",
        )
    if is_number(a) and isinstance(b, ArrayView):
        return Refusal(
            f"it is {a.describe()} on one path and {b.describe()} on another",
            f"Give it an array on every path, as by starting from np.zeros(shape, {b.kind.cast_name})",
        )
    return Refusal(
        f"it is {a.describe()} on one path and {b.describe()} on another",
        "Give it the same sort of value on every path, or use it inside each branch",
    )
