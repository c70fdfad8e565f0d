"""Calls the prelude's routines, and gives the functions of their protocol their meaning."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import reshaping, shapes, vectors
from manycore.compiler.frontend.builtins import arrays
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import changing, control, memory, operands, text
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude.routines import ROUTINES, protocol
from manycore.compiler.frontend.types.symbolic import (
    NONE,
    ArrayView,
    Keywords,
    Number,
    Range,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_none,
)

_UNROLLED_LENGTH = 4


def _register(original: Callable[..., Any], routine: Callable[..., Any]) -> None:
    user = f"np.{original.__name__}"

    @handles(original)
    @wraps(routine)
    def handler(context: Tracing, *given: Symbolic, **keywords: Symbolic) -> Symbolic:
        signature = inspect.signature(routine)
        bound = signature.bind(Static(context.float.dtype.type), *given, **keywords)
        for name, symbolic in list(bound.arguments.items())[1:]:
            if not is_none(symbolic) or signature.parameters[name].default is not None:
                bound.arguments[name] = _prepared(context, symbolic, routine.__annotations__[name], name, user)
        return context.inline_prelude(_spread, Static(routine), Tuple(bound.args), Keywords(bound.kwargs))


def _spread(routine: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return routine(*arguments, **keywords)


def _prepared(context: Tracing, symbolic: Symbolic, annotation: object, name: str, user: str) -> Symbolic:
    if annotation is protocol.Operand and not isinstance(symbolic, ArrayView):
        return symbolic
    if annotation is protocol.Array or annotation is protocol.Target or annotation is protocol.Operand:
        return _without_assumptions(context, reshaping.settled(context, symbolic, user), user)
    if annotation is protocol.Number:
        return operands.real(context, symbolic, f"`{name}`")
    if annotation is protocol.DType:
        kind = arrays.kind_of(context, symbolic, user)
        assert kind
        return Static(kind.dtype.type)
    symbolic = changing.settled(context, symbolic)
    operands.constant(symbolic, f"`{name}`")
    return symbolic


def _without_assumptions(context: Tracing, view: ArrayView, user: str) -> ArrayView:
    """A routine checks no lengths, so it must find none that is only assumed. The end of an axis may cut a slice."""

    def sure(length: ir.Value) -> ir.Value:
        if isinstance(length, ir.Const) or shapes.known(context, length) is None:
            return length
        if length in context.captures.axes:
            return i64(shapes.checked_length(context, length, user))
        same = context.op("max", length, i64(0))
        shapes.note_part(context, same, length)
        return same

    return replace(view, shape=tuple(map(sure, view.shape)))


for _original, _routine in ROUTINES.items():
    _register(_original, _routine)


@handles(protocol.require)
def _require(context: Tracing, holds: Symbolic, problem: Symbolic, hint: Symbolic = NONE) -> None:
    holds, message = operands.truth(context, holds), text.show(context, problem)
    if isinstance(holds, Number):
        if context.options.checked:
            site, values = text.report(context, message)
            context.effect("check", holds.value, *values, attribute=site)
    elif not operands.constant(holds, ""):
        shown = "".join(piece if isinstance(piece, str) else "n" for piece in message.pieces)
        raise Refusal(shown, operands.constant(hint, "") or "Give it other arguments")


@handles(protocol.is_short)
def _is_short(context: Tracing, length: Symbolic, most: Symbolic) -> Symbolic:
    return Static(isinstance(length, Static) and length.value <= operands.constant(most, ""))


@handles(protocol.span)
def _span(context: Tracing, start: Symbolic, stop: Symbolic, unrolls: Symbolic = NONE) -> Symbolic:
    unrolls = _is_short(context, stop, Static(_UNROLLED_LENGTH)) if is_none(unrolls) else unrolls
    if operands.constant(unrolls, "") and isinstance(start, Static) and isinstance(stop, Static):
        return Tuple(tuple(map(Static, range(start.value, stop.value))))
    return Range(start, stop, Static(1))


@handles(protocol.each_element)
def _each_element(context: Tracing, step: Symbolic, a: ArrayView, _: Symbolic, *more: Symbolic) -> Symbolic:
    def of_element(element: Symbolic) -> Symbolic:
        return context.call(context, step, (element, *more), {})

    return vectors.elementwise(context, "this", of_element, a) if a.shape else of_element(memory.load(context, a))


@handles(protocol.rarely)
def _rarely(context: Tracing, holds: Symbolic, otherwise: Symbolic, function: Symbolic, *given: Symbolic) -> Symbolic:
    holds = operands.truth(context, holds)
    found = control.branch(context, holds, partial(context.call, context, function, given, {}), lambda: otherwise)
    if isinstance(holds, Number):
        branch = context.region.nodes[-1]
        assert isinstance(branch, ir.If)
        branch.rarely = True
    return found
