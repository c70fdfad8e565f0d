"""`mc.stop_gradient`, and the prelude's ways to give a value another derivative."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import vectors
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Changing, Number, Static, Symbolic, Tuple
from manycore.lang import gradients


def map_numbers(context: Tracing, user: str, step: Callable[[Number], Symbolic], symbolic: Symbolic) -> Symbolic:
    """`symbolic` with `step` of each number that is no constant, in tuples and in new arrays."""
    if isinstance(symbolic, Tuple):
        return Tuple(tuple(map_numbers(context, user, step, item) for item in symbolic.items), symbolic.cls)
    if vectors.is_array(symbolic):
        return vectors.elementwise(context, user, partial(map_numbers, context, user, step), symbolic)
    if isinstance(symbolic, Static | Changing):
        return symbolic
    if not isinstance(symbolic, Number | ArrayView):
        raise Refusal(f"{user} can't be {symbolic.describe()}", "Use numbers, arrays and tuples of those")
    return step(conversions.materialize(context, operands.number(context, symbolic, user)))


@handles(gradients.stop_gradient)
def stop_gradient(context: Tracing, x: Symbolic) -> Symbolic:
    return map_numbers(context, "what mc.stop_gradient takes", lambda number: surrogate(context, number, Static(0)), x)


@handles(gradients.surrogate, elementwise=True)
def surrogate(context: Tracing, value: Symbolic, smooth: Symbolic) -> Symbolic:
    if context.kind(value).is_integral or (isinstance(value, Static) and isinstance(smooth, Static)):
        return value
    number = conversions.materialize(context, value)
    return replace(
        number, value=context.op("surrogate", number.value, conversions.cast(context, smooth, number.kind).value)
    )


@handles(gradients.is_differentiated)
def _is_differentiated(context: Tracing) -> Symbolic:
    return Number(scalars.BOOL, context.op("differentiated", type=ir.BOOL))


@handles(gradients.is_active)
def _is_active(context: Tracing, x: Symbolic) -> Symbolic:
    return Number(scalars.BOOL, context.op("active", conversions.materialize(context, x).value))
