"""Checks that no integer is rounded unseen where paths merge and promote it to a float."""

from __future__ import annotations

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend.core import changing, conversions
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.tracer import Message
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Changing, Number, Static, Symbolic, i64


def merge(context: Tracing, symbolic: Symbolic, kind: NumberType) -> Number:
    """`symbolic` as the type in which it meets what other paths bring."""
    merged, is_exact = promoted(context, symbolic, kind)
    if is_exact is not None:
        context.check(is_exact, *complaint(symbolic, kind))
    return merged


def promoted(context: Tracing, symbolic: Symbolic, kind: NumberType) -> tuple[Number, ir.Value | None]:
    """Promotes a number, and tests that it is unchanged, unless that is certain or "check-sentinels" sees to it."""
    merged, source = conversions.coerce(context, symbolic, kind), context.kind(symbolic)
    if not (context.checked and source.is_integer and kind.rank > source.rank):
        return merged, None
    digits = 8 if kind.is_bfloat else np.finfo(kind.real.dtype).nmant + 1
    if isinstance(symbolic, Changing) and changing.holds(context, _is_beyond, symbolic, 2**digits):
        raise changing.NeedsConstants  # it may be a sentinel
    real, *imag = context.parts(merged.value)
    if isinstance(symbolic, Static):
        assert isinstance(real, ir.Const)
        if real.number != int(symbolic.value):
            real = context.op("sentinel", real, attribute=context.report(complaint(symbolic, kind))[0])
        return Number(kind, context.from_parts(real, *imag) if imag else real), None
    assert isinstance(symbolic, Number)
    if magnitude(symbolic.value) <= 2**digits:
        return merged, None
    emit, type = context.op, source.type
    with context.exactly():
        is_inside = emit("lt", emit("abs", real), ir.Const(real.type, 2.0**type.bits))
        is_inside = emit("and", is_inside, emit("lt", real, ir.Const(real.type, type.highest + 1)))
        is_exact = emit("and", is_inside, emit("eq", emit("saturate", real, type=type), symbolic.value))
    if source is scalars.INT:  # ranges can settle this test
        is_exact = emit("or", emit("mul_fits", symbolic.value, i64(2 ** (63 - digits))), is_exact)
    return merged, is_exact


def _is_beyond(value: int, limit: int) -> bool:
    return abs(int(value)) > limit


def complaint(symbolic: Symbolic, kind: NumberType) -> Message:
    shown = symbolic if isinstance(symbolic, Number) else str(getattr(symbolic, "value", ""))
    hint = f"Give every path an integer, or round it yourself with {kind.cast_name}(...)"
    return "the integer ", shown, f" would be rounded where it meets a {kind}. {hint}"
