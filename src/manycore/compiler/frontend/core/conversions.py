"""Turns a number of one type into another."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import EXACT_IN_FLOAT64, magnitude
from manycore.compiler.frontend.core import changing
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import rounding
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Changing, Number, Static, Symbolic

WIDEST_CONSTANT = 2**126  # of a Python int, where it meets a run-time value and more than its low 64 bits matter


def convert(context: Tracing, symbolic: Symbolic, kind: NumberType) -> Symbolic:
    """`symbolic` as `kind`, for a value that is known to fit or may be rounded. A constant stays one."""
    if isinstance(symbolic, Static):
        return Static(_convert_constant(symbolic.value, context.kind(symbolic), kind))
    assert isinstance(symbolic, Number)
    return _convert_number(context, symbolic, kind)


def cast(context: Tracing, symbolic: Symbolic, kind: NumberType) -> Number:
    """Like `convert`, but always as IR values."""
    converted = convert(context, symbolic, kind)
    if isinstance(converted, Number):
        return materialize(context, converted)
    assert isinstance(converted, Static)
    value = converted.value
    if kind is scalars.INT and not kind.holds(value) and not context.ints_wrap:
        return Number(kind, context.int_op(kind, "big_int", attribute=int(value)))
    if kind.is_half and value != value:  # a constant would lose its payload
        return Number(kind, context.op("bitcast", ir.Const(ir.U16, value.view(np.uint16)), type=kind.type))
    return Number(kind, ir.Const(kind.type, value))


def explicitly(context: Tracing, symbolic: Symbolic, kind: NumberType) -> Symbolic:
    """Casts as the user's own cast does: an integer wraps, and a float saturates unless it becomes an `int`."""
    source = context.kind(symbolic)
    if kind is scalars.INT and source.is_float:
        return _truncated(context, symbolic)
    if source is scalars.INT and kind.is_integer and not kind.weak and isinstance(symbolic, Number):
        return Number(kind, context.int_op(source, "cast", symbolic.value, type=kind.type))
    return convert(context, symbolic, kind)


def _truncated(context: Tracing, symbolic: Symbolic) -> Symbolic:
    if isinstance(symbolic, Static) and math.isfinite(symbolic.value):
        return Static(int(symbolic.value))
    if not context.checked:
        return convert(context, symbolic, scalars.INT)
    number = materialize(context, symbolic)
    real = cast(context, number, number.kind.working).value
    with context.exactly():
        whole = context.op("cast", real, type=ir.I64)
        low, high = ir.Const(real.type, ir.I64.lowest), ir.Const(real.type, -ir.I64.lowest)
        is_inside = context.op("and", context.op("le", low, real), context.op("lt", real, high))
    context.check(is_inside, "the float ", number, " can't become a Python int of 64 bits")
    return Number(scalars.INT, whole)


def materialize(context: Tracing, symbolic: Symbolic) -> Number:
    if isinstance(symbolic, Changing):  # as a constant does, it stops being one
        return Number(symbolic.kind, symbolic.value)
    return symbolic if isinstance(symbolic, Number) else cast(context, symbolic, context.kind(symbolic))


def coerce(context: Tracing, symbolic: Symbolic, kind: NumberType) -> Number:
    """`symbolic` in the type that it was promoted to, or that it is stored in. A Python int must fit."""
    if (
        isinstance(symbolic, Changing)
        and symbolic.kind is scalars.INT
        and kind.is_integer
        and not (kind.weak or context.checked)
    ):
        symbolic = changing.call(context, convert, symbolic, kind)  # a constant that doesn't fit is refused even so
    if isinstance(symbolic, Number) and symbolic.kind is scalars.INT and kind.is_integer and context.checked:
        if context.fitted is not None:
            context.fitted.append((context.region, symbolic, kind))
        tests = []
        if kind.type is not ir.I64:
            tests.append(context.op("le", ir.Const(ir.I64, kind.type.lowest), symbolic.value))
        if kind.type.size < 8:
            tests.append(context.op("le", symbolic.value, ir.Const(ir.I64, kind.type.highest)))
        for holds in tests:
            context.check(holds, "the Python int ", symbolic, f" doesn't fit {kind}")
    if kind.is_integer and context.kind(symbolic).weak and context.kind(symbolic).is_float and context.checked:
        _require_finite(context, symbolic, kind)
    return cast(context, symbolic, kind)


def _require_finite(context: Tracing, symbolic: Symbolic, kind: NumberType) -> None:
    if not (isinstance(symbolic, Static) and math.isfinite(symbolic.value)):
        number = materialize(context, symbolic)
        with context.exactly():
            is_finite = context.op("lt", context.op("abs", number.value), ir.Const(number.value.type, math.inf))
        context.check(is_finite, "the Python float ", number, f" can't be stored in {kind}")


def truth(context: Tracing, number: Number) -> ir.Value:
    return number.value if number.kind.is_bool else context.op("ne", number.value, ir.Const(number.kind.type, 0))


def _loses_imaginary(source: NumberType, kind: NumberType) -> Refusal:
    return Refusal(f"making {kind} of {source} would drop the imaginary part", "Use .real, .imag or abs(...)")


def _convert_constant(value: Any, source: NumberType, kind: NumberType) -> Any:
    if source is kind and kind.is_half:  # a NaN keeps its payload
        return value
    if kind.is_bool:
        return kind.python_type(bool(value))
    if source.is_complex and not kind.is_complex:
        raise _loses_imaginary(source, kind)
    if kind.is_integer:
        return kind.python_type(_constant_integer(value, source, kind))
    if source is scalars.INT and not (kind.is_bfloat and scalars.INT.holds(value)):
        value = float(value) if abs(value) < 2**1024 - 2**970 else math.inf if value > 0 else -math.inf
    with np.errstate(all="ignore"):
        result = np.asarray(np.float32(value) if source.is_half else value).astype(kind.dtype)[()]
    return result.item() if kind.weak else result


def _constant_integer(value: Any, source: NumberType, kind: NumberType) -> int:
    if source.is_float:
        number = float(value)
        return 0 if math.isnan(number) else int(max(kind.type.lowest, min(kind.type.highest, number)))
    if kind.weak:
        return int(value)
    if source.weak and not kind.holds(value):
        raise Refusal(
            f"the Python int {value} doesn't fit {kind}",
            "Use a value that fits, or cast the other side to a wider type such as np.int64",
        )
    return int(kind.type.wrap(int(value)))


def _convert_number(context: Tracing, number: Number, kind: NumberType) -> Number:
    source = number.kind
    if source is scalars.UINT64 and kind is scalars.INT:
        return Number(kind, context.int_op(kind, "cast", number.value, type=ir.I64))
    if source.dtype == kind.dtype:
        return number if source is kind else Number(kind, number.value)
    if kind.is_bool:
        return Number(kind, truth(context, number))
    if kind.is_complex and not source.is_complex:
        real = _convert_number(context, number, kind.real).value
        return Number(kind, context.from_parts(real, ir.Const(real.type, 0)))
    if source.is_complex and not kind.is_complex:
        raise _loses_imaginary(source, kind)
    if source.is_half and kind.type is ir.F32 and isinstance(number.value, ir.Const):
        return Number(kind, ir.Const(ir.F32, number.value.number))
    if kind.is_integer and source.is_float:
        return Number(kind, context.op("saturate", number.value, type=kind.type))
    is_exact = not (context.relaxed or context.float32 or context.in_prelude)
    if is_exact and source is scalars.INT and kind.type is ir.F32 and magnitude(number.value) > EXACT_IN_FLOAT64:
        return Number(kind, _python_int_to_single(context, number))
    return Number(kind, context.op("cast", number.value, type=kind.type))


def _python_int_to_single(context: Tracing, number: Number) -> ir.Value:
    """An argument is converted once, at the start, to keep the test for a huge one out of loops."""
    value, captures = number.value, context.captures
    if value.op is None or value.op.code != "argument":
        return materialize(context, context.expand(rounding.python_int_to_single, number)).value
    if value not in captures.singles:
        with context.inside(captures.prologue, nests=False):
            captures.singles[value] = materialize(context, context.expand(rounding.python_int_to_single, number)).value
    return captures.singles[value]
