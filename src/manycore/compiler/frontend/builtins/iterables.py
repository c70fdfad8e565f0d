"""The functions that use up an iterable. Over one of run-time length they are loops, with their state in a cell."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import iteration
from manycore.compiler.frontend.builtins import operators, python
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import control, heap, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.control import MergePoint
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.objects import Generator, List, Visit, cell_name
from manycore.compiler.frontend.types.symbolic import (
    NONE,
    ArrayView,
    Iteration,
    Number,
    Partial,
    Range,
    Static,
    Symbolic,
    Tuple,
    Unusable,
    is_none,
    is_number,
    storable,
    unset,
)

_Items = Iterable[Symbolic] | Iteration | Generator
_ZERO, _ONE, _NO_LOSS = Static(0), Static(1), Static(0.0)
COMPENSATES = sys.version_info >= (3, 12)  # whether Python's `sum` makes up for the rounding of its floats


def _few_items(context: Tracing, iterable: Symbolic, user: str) -> _Items:
    """The items, each read when its turn comes, if they are few enough to unroll. Or else what a loop must walk."""
    if isinstance(iterable, Generator):
        return iterable
    if isinstance(iterable, Range | Iteration) or (isinstance(iterable, ArrayView) and iterable.shape):
        walked = iteration.iterate(context, iterable)
        count = walked.count.value if isinstance(walked.count, Static) else None
        if isinstance(iterable, ArrayView):
            count = context.captures.known_length(iterable.shape[0])
        if count is None or (count > limits.MAX_UNROLLED_ITEMS and walked.unroll is None):
            return walked
    return iteration.each_of(context, iterable, user)


def _visit(context: Tracing, items: Iteration | Generator, visit: Visit, exits: Sequence[MergePoint] = ()) -> None:
    """Emits the loops. What `visit` emits or refuses points at the call."""
    place = context.position, context.notes.node

    def at_call(item: Symbolic) -> None:
        context.position, context.notes.node = place
        visit(item)

    if isinstance(items, Generator):
        items.each(at_call, exits)
    else:
        context.callbacks.walk(context, items, at_call, exits)
    context.position, context.notes.node = place


def _fold(
    context: Tracing,
    items: _Items,
    step: Callable[[Symbolic, Symbolic], Symbolic],
    start: Symbolic,
) -> Symbolic:
    """`functools.reduce(step, items, start)`."""
    if isinstance(items, Iterable):
        return functools.reduce(step, items, start)
    name = cell_name(heap.allocate(context, start))

    def state() -> Symbolic:
        held = context.variables[name]
        if isinstance(held, Unusable) and held.refusal:
            raise Refusal(f"the result has no single type: {held.refusal.problem}", held.refusal.hint)
        return held

    def advance(item: Symbolic) -> None:
        following = storable(step(state(), item))
        context.variables[name] = following

    _visit(context, items, advance)
    result = state()
    del context.variables[name]
    return result


def _fold_from_first(
    context: Tracing,
    items: _Items,
    first: Callable[[Symbolic], Symbolic],
    step: Callable[[Symbolic, Symbolic], Symbolic],
) -> Symbolic:
    """Folds `first(item)` of each item, starting from the first of those. A `Partial`, if there may be none."""

    def advance(state: Symbolic, item: Symbolic) -> Symbolic:
        item = first(item)
        return _unless_empty(context, state, lambda held: step(held, item), lambda: item)

    return _fold(context, items, advance, unset(strict=False))


def _unless_empty(
    context: Tracing, state: Symbolic, use: Callable[[Symbolic], Symbolic], otherwise: control.Action
) -> Symbolic:
    if not isinstance(state, Partial):
        return use(state)
    if state.symbolic is None:
        return otherwise() or NONE
    holds = Static(state.is_set.number) if isinstance(state.is_set, ir.Const) else Number(scalars.BOOL, state.is_set)
    return control.branch(context, holds, partial(use, state.symbolic), otherwise)


def _fault(context: Tracing, message: str) -> control.Action:
    return lambda: context.fault(context.site([message]))


def _noted(context: Tracing, result: Symbolic) -> Symbolic:
    """The debug device runs Python's own function, and then converts its result to the type that the paths merge in."""
    context.notes.holds(context.notes.node, result, context.variables)
    return result


@handles(sum)
def _sum(context: Tracing, iterable: Symbolic, /, start: Symbolic = _ZERO) -> Symbolic:
    items, add = _few_items(context, iterable, "sum()"), partial(operators.binary, context, "+")
    if not COMPENSATES:
        return _noted(context, _fold(context, items, add, start))

    def is_float(*terms: Symbolic) -> bool:
        return all(map(is_number, terms)) and context.promote(*map(context.kind, terms)) is scalars.FLOAT

    def settled(state: Symbolic) -> Symbolic:
        assert isinstance(state, Tuple)
        total, lost = state.items
        return context.expand(floats.compensated, total, lost) if is_float(total) and lost is not _NO_LOSS else total

    def step(state: Symbolic, item: Symbolic) -> Symbolic:
        assert isinstance(state, Tuple)
        total, lost = state.items
        if not is_float(total, item):
            return Tuple((add(settled(state), item), _NO_LOSS))
        if is_float(item):
            return context.expand(floats.compensated_add, total, lost, item)
        return Tuple((add(total, item), lost))

    return _noted(context, settled(_fold(context, items, step, Tuple((start, _NO_LOSS)))))


@handles(math.prod)
def _prod(context: Tracing, iterable: Symbolic, /, *, start: Symbolic = _ONE) -> Symbolic:
    items = _few_items(context, iterable, "math.prod")
    return _noted(context, _fold(context, items, partial(operators.binary, context, "*"), start))


@handles(functools.reduce)
def _reduce(context: Tracing, function: Symbolic, iterable: Symbolic, initial: Symbolic | None = None, /) -> Symbolic:
    def step(a: Symbolic, b: Symbolic) -> Symbolic:
        return context.call(context, function, [a, b], {})

    items = _few_items(context, iterable, "reduce()")
    if initial is not None:
        return _noted(context, _fold(context, items, step, initial))
    found = _fold_from_first(context, items, storable, step)
    return _noted(context, _unless_empty(context, found, storable, _fault(context, "reduce() of an empty iterable")))


def _extreme(
    which: str,
    context: Tracing,
    first: Symbolic,
    /,
    *others: Symbolic,
    key: Symbolic = NONE,
    default: Symbolic | None = None,
) -> Symbolic:
    if others and default is not None:
        raise Refusal(f"{which}() takes a `default` only with one iterable", "Leave it out")
    items: _Items = [first, *others] if others else _few_items(context, first, f"{which}()")
    if isinstance(items, Iterable) and is_none(key):
        items = list(items)
        if not items and default is None:
            raise Refusal(f"{which}() of an empty tuple or list has no value", "Give it at least one number")
        if items and not isinstance(items[0], Tuple | List):
            return python.extreme_of_all(context, which, items)

    def with_key(item: Symbolic) -> Symbolic:
        return Tuple((storable(item),) if is_none(key) else (storable(item), context.call(context, key, [item], {})))

    def better(best: Symbolic, new: Symbolic) -> Symbolic:
        assert isinstance(best, Tuple) and isinstance(new, Tuple)
        if is_none(key) and is_number(new.items[0]):
            return Tuple((python.extreme_of_all(context, which, [*best.items, *new.items]),))
        wins = operators.compare(context, "<" if which == "min" else ">", new.items[-1], best.items[-1])
        return control.branch(context, operands.truth(context, wins), lambda: new, lambda: best)

    def winner(best: Symbolic) -> Symbolic:
        assert isinstance(best, Tuple)
        return best.items[0]

    if_empty = _fault(context, f"{which}() of an empty iterable") if default is None else lambda: default
    return _noted(context, _unless_empty(context, _fold_from_first(context, items, with_key, better), winner, if_empty))


handles(min)(partial(_extreme, "min"))
handles(max)(partial(_extreme, "max"))


def _quantifier(is_any: bool, context: Tracing, iterable: Symbolic, /) -> Symbolic:
    items, if_none = _few_items(context, iterable, "any()" if is_any else "all()"), Static(not is_any)
    if isinstance(items, Iterable):
        combine = partial(operands.combine, context, "or" if is_any else "and")
        return _fold(context, items, lambda so_far, item: combine(so_far, operands.truth(context, item)), if_none)

    def search(end: MergePoint) -> Symbolic:
        sides: tuple[control.Action, ...] = partial(end.arrive, Static(is_any)), control.nothing
        then, otherwise = sides if is_any else sides[::-1]
        _visit(
            context, items, lambda item: control.branch(context, operands.truth(context, item), then, otherwise), [end]
        )
        return if_none

    return control.block(context, search, None)


handles(any)(partial(_quantifier, True))
handles(all)(partial(_quantifier, False))


@handles(next)
def _next(context: Tracing, iterator: Symbolic, default: Symbolic | None = None, /) -> Symbolic:
    if not isinstance(iterator, Generator):
        raise Refusal(f"next() needs a generator expression, not {iterator.describe()}", "Index it, or write a loop")

    def search(end: MergePoint) -> Symbolic | None:
        _visit(context, iterator, end.arrive, [end])
        return default or _fault(context, "StopIteration: next() has found no item")()

    return _noted(context, control.block(context, search, None, "what next() gives"))


@handles(tuple)
def _tuple(context: Tracing, items: Symbolic | None = None, /) -> Symbolic:
    return Tuple(() if items is None else tuple(map(storable, iteration.items_of(context, items, "tuple()"))))


@handles(list)
def _list(context: Tracing, items: Symbolic | None = None, /) -> Symbolic:
    return heap.new_list(context, () if items is None else iteration.items_of(context, items, "list()"))
