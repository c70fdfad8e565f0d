"""Globals that keep changing. They are hidden arguments, and yet mean what they would as constants.

Whatever the front end would have worked out from such a constant is a `LaunchFold`, which each launch works out again.
A number that results is one more hidden argument. Anything else, such as a condition's truth, is a watched constant.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn, ParamSpec, TypeVar

from manycore.compiler import ir
from manycore.compiler.bindings import Binding
from manycore.compiler.frontend.core.captures import Captures, can_travel
from manycore.compiler.frontend.core.context import Callbacks, Tracing
from manycore.compiler.frontend.core.tracer import Diverted
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import Changing, Number, Range, Static, Symbolic, Tuple, is_number
from manycore.compiler.signature import Options, constant_key, describe

_P = ParamSpec("_P")
_T = TypeVar("_T", bound=Symbolic | None)
_MAX_FOLDS = 64  # of one kernel, since each costs every launch some time
_REFUSED = "refused"


class NeedsConstants(Exception):
    """The kernel can't keep its meaning with these numbers as hidden arguments."""


class LaunchFold:
    def __init__(
        self, context: Tracing, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> None:
        self._function, self._arguments, self._keywords = function, arguments, keywords
        self._options = Options(context.relaxed, context.checked, context.float32)
        self._setting = {name: getattr(context, name) for name in ("rank", "group", "position")}
        self._features, self._callbacks = context.captures.features, context.callbacks
        leaves = _leaves((*arguments, *keywords.values()))
        self.sources = tuple({source: None for leaf in leaves if isinstance(leaf, Changing) for source in leaf.sources})
        self._last: tuple[list[Any], Any] | None = None

    @property
    def value(self) -> Any:
        """A number or a tuple of them. None if the front end would have left it to the device."""
        given, last = [source.read() for source in self.sources], self._last
        if last is None or not all(map(operator.is_, given, last[0])):
            last = self._last = given, self._compute() if all(map(can_travel, given)) else _REFUSED
        return last[1]

    @property
    def layout(self) -> Hashable:
        return _layout(self.value)

    def _compute(self) -> Any:
        context = _ConstantTracing(self._options, Captures((), self._features), self._callbacks)
        vars(context).update(self._setting)
        try:
            arguments = [_as_it_is_now(context, each) for each in self._arguments]
            keywords = {name: _as_it_is_now(context, each) for name, each in self._keywords.items()}
            return _number_of(self._function(context, *arguments, **keywords))
        except (_NeedsCode, Diverted):
            return None
        except (Refusal, TypeError):  # the latter is of a call with the wrong arguments
            return _REFUSED


class _NeedsCode(Exception):
    pass


class _ConstantTracing(Tracing):
    """Folds constants only. It gives up at the first operation, and at the first of the user's functions."""

    def __init__(self, options: Options, captures: Captures, callbacks: Callbacks) -> None:
        def inline(context: Tracing, *arguments: Any) -> Any:
            return callbacks.inline(context, *arguments) if context.in_prelude else self.op()

        super().__init__(options, captures, callbacks._replace(inline=inline))

    def op(self, *_: Any, **__: Any) -> NoReturn:
        raise _NeedsCode

    effect = op


def call(context: Tracing, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """`function(context, ...)`, as a `LaunchFold` if all its arguments are constants and some keep changing."""
    if not context.captures.changing or context.in_prelude:
        return function(context, *arguments, **keywords)
    leaves = list(_leaves((*arguments, *keywords.values())))
    if not all(isinstance(leaf, Static | Changing) for leaf in leaves) or Changing not in map(type, leaves):
        return function(context, *arguments, **keywords)
    folds, key = context.captures.folds, (function, *map(_key, (*arguments, *keywords.items())))
    fold = folds.get(key) or LaunchFold(context, function, arguments, keywords)
    if fold.value is _REFUSED or (key not in folds and len(folds) >= _MAX_FOLDS):
        raise NeedsConstants
    binding = Binding(fold, "value")
    if fold.value is not None:
        folds[key] = fold
        return _term_of(context, binding, fold)
    result = function(context, *arguments, **keywords)
    if isinstance(result, Number | Tuple):  # with other values it might have been a constant
        folds[key] = fold
        context.captures.watch(context, binding)
    return result


def folds(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorates a function that may give a constant for constants, so that it goes through `call`."""

    @functools.wraps(function)
    def folding(context: Any, *arguments: Any, **keywords: Any) -> Any:
        return call(context, function, *arguments, **keywords)

    return folding  # type: ignore[return-value]


def settled(context: Tracing, symbolic: Symbolic) -> Symbolic:
    """`symbolic`, as a watched constant if it keeps changing."""
    if not isinstance(symbolic, Changing) or context.in_prelude:
        return symbolic
    return context.constant(context.captures.watch(context, symbolic.binding))


def holds(context: Tracing, test: Callable[..., bool], symbolic: Changing, *parameters: Hashable) -> bool:
    """`test(value, *parameters)`, which each launch will check."""
    return bool(call(context, _tested, test, symbolic, *parameters).value)


def _tested(context: Tracing, test: Callable[..., bool], symbolic: Static, *parameters: Hashable) -> Symbolic:
    return Static(bool(test(symbolic.value, *parameters)))


def behind(context: Tracing, number: Number) -> Iterator[Changing]:
    """The changing numbers that `number` is a conversion of."""
    pending, seen = [number.value] if context.captures.changing and not context.in_prelude else [], set()
    found: dict[Changing, None] = {}
    while pending:
        value = pending.pop()
        if value in context.captures.changing_parts:
            found[context.captures.changing_parts[value]] = None
        elif value not in seen and not isinstance(value, ir.Const):
            if value.op is None or value.op.code not in ir.opcodes.PURE or not value.op.operands:
                return
            seen.add(value)
            pending += value.op.operands
    yield from found


def _term_of(context: Tracing, binding: Binding, fold: LaunchFold) -> Symbolic:
    captures, value = context.captures, binding.read()
    if isinstance(value, tuple):
        captures.watch(context, Binding(fold, "layout"))
        return Tuple(tuple(_term_of(context, binding.then(n), fold) for n in range(len(value))))
    if not can_travel(value):
        return Static(captures.watch(context, binding))
    if binding not in captures.hidden:
        if len(captures.changing_parts) >= _MAX_FOLDS:
            raise NeedsConstants
        number = captures.argument(context, describe(value), "")
        assert isinstance(number, Number)
        captures.hidden[binding] = describe(value), captures.as_changing(number, binding, fold.sources)
    return captures.hidden[binding][1]


def _children(symbolic: Any) -> tuple[Any, ...] | None:
    if isinstance(symbolic, Range):
        return symbolic.start, symbolic.stop, symbolic.step
    return symbolic.items if isinstance(symbolic, Tuple) else None


def _leaves(arguments: tuple[Any, ...]) -> Iterator[Symbolic]:
    for each in arguments:
        if (children := _children(each)) is not None:
            yield from _leaves(children)
        elif isinstance(each, Symbolic):
            yield each


def _key(argument: Any) -> Any:
    if isinstance(argument, Changing | Static):
        return argument.binding if isinstance(argument, Changing) else constant_key(argument.value)
    if (children := argument if isinstance(argument, tuple) else _children(argument)) is not None:
        return getattr(argument, "cls", type(argument)), *map(_key, children)
    return argument


def _as_it_is_now(context: Tracing, argument: Any) -> Any:
    if isinstance(argument, Changing):
        now = context.constant(argument.binding.read())
        if not is_number(now) or context.kind(now) is not argument.kind:
            raise Refusal("it has another type now", "")
        return now
    if (children := _children(argument)) is None:
        return argument
    items = tuple(_as_it_is_now(context, child) for child in children)
    return Range(*items) if isinstance(argument, Range) else Tuple(items, argument.cls)


def _layout(value: object) -> Hashable:
    return tuple(map(_layout, value)) if isinstance(value, tuple) else None


def _number_of(symbolic: Symbolic | None) -> Any:
    if isinstance(symbolic, Tuple) and symbolic.cls is tuple:
        items = tuple(map(_number_of, symbolic.items))
        return None if any(item is None for item in items) else items
    return symbolic.value if isinstance(symbolic, Static) and is_number(symbolic) else None
