"""The arithmetic and bitwise operators, on numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import EXACT_IN_FLOAT64, magnitude
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core import changing, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import complexes, floats, integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, Tuple

_PYTHON: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_CODES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "&": "and", "|": "or", "^": "xor"}
_CODES_OF_BOOLS = {"+": "or", "*": "and", "&": "and", "|": "or", "^": "xor"}
_LARGEST_MULTIPLIED_POWER = 8  # of a float: each multiplication may add an ULP of error


@changing.folds
def binary(context: Tracing, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic:
    a, b = (operands.number(context, symbolic, f"`{symbol}`") for symbolic in (left, right))
    kind = _result_kind(context, symbol, context.kind(a), context.kind(b))
    if isinstance(a, Static) and isinstance(b, Static) and (folded := _fold(context, symbol, a, b, kind)):
        return folded
    if kind.is_complex:
        return _of_complex(context, symbol, a, b, kind)
    if kind.is_float:
        result = _of_floats(context, symbol, a, b, kind)
    elif kind.is_bool:
        x, y = (conversions.coerce(context, symbolic, kind).value for symbolic in (a, b))
        return Number(kind, context.op(_CODES_OF_BOOLS[symbol], x, y))
    else:
        result = _of_integers(context, symbol, a, b, kind)
    if symbol in ("+", "-") and kind.dtype.itemsize <= 2:
        context.narrow_sums[result.value] = context.position
    return result


def _result_kind(context: Tracing, symbol: str, a: NumberType, b: NumberType) -> NumberType:
    kind = context.promote(a, b)
    if symbol in ("<<", ">>", "&", "|", "^") and not kind.is_integral:
        raise Refusal(f"`{symbol}` needs integers or bools, not {a} and {b}", "Cast with int(...), or use mc.bitcast")
    if symbol in ("//", "%") and kind.is_complex:
        raise Refusal(f"`{symbol}` isn't defined for complex numbers", "Use .real and .imag")
    if symbol == "/" and kind.is_integral:
        return context.float if kind.weak else context.float.strong
    if kind is scalars.BOOL:
        return kind if symbol in ("&", "|", "^") else scalars.INT
    if kind.is_bool and symbol == "-":
        raise Refusal("NumPy doesn't subtract bools", "Cast one with int(...), or use `^`")
    if a is scalars.COMPLEX and b is scalars.FLOAT64:
        return a  # np.float64 is a float, so Python's complex handles it
    return scalars.INT8 if kind.is_bool and symbol not in _CODES_OF_BOOLS else kind


def _fold(context: Tracing, symbol: str, a: Static, b: Static, kind: NumberType) -> Static | None:
    """Folds an operator on constants. None where the run-time code must decide, as for a division by zero."""
    if context.kind(a).weak and context.kind(b).weak and isinstance(a.value, int) and isinstance(b.value, int):
        return _fold_ints(context, symbol, a.value, b.value)
    x, y = (operands.constant(conversions.convert(context, symbolic, kind), "") for symbolic in (a, b))
    if kind.is_integer and ((symbol in ("//", "%") and y == 0) or (symbol == "**" and y < 0)):
        return None
    if kind is not scalars.COMPLEX:
        x, y = kind.dtype.type(x), kind.dtype.type(y)
    try:
        with np.errstate(all="ignore"):
            return Static(kind.python_type(_PYTHON[symbol](x, y)))
    except ArithmeticError:
        return None


def _fold_ints(context: Tracing, symbol: str, a: int, b: int) -> Static | None:
    """Constants keep all their bits until they meet a run-time value, so that `x % (2**64 - 59)` suits a uint64."""
    growth = {"**": (abs(a).bit_length() - 1) * b, "<<": a and a.bit_length() + b}
    too_long = Refusal(
        f"this constant would have over {limits.MAX_CONSTANT_BITS} bits",
        "A kernel's ints have 64 bits: use a float, or pow(base, exponent, modulus)",
    )
    if growth.get(symbol, 0) > limits.MAX_CONSTANT_BITS and b > 0:  # it could take hours to find
        raise too_long
    try:
        result = _PYTHON[symbol](a, b)
    except (ArithmeticError, ValueError):
        return None
    if symbol in ("**", "*") and isinstance(result, int) and result.bit_length() > limits.MAX_CONSTANT_BITS:
        raise too_long
    return context.constant(result)


def _too_wide(symbol: str, constant: int) -> Refusal:
    return Refusal(
        f"`{symbol}` needs all of {constant}, and a Python int in a kernel has 64 bits with its sign",
        "Cast the other side with np.uint64(...), or use a float",
    )


def _of_integers(context: Tracing, symbol: str, a: Symbolic, b: Symbolic, kind: NumberType) -> Number:
    if kind is scalars.INT and symbol in ("//", "%", ">>", "<<", "**") and isinstance(b, Static):
        is_power_of_two = b.value > ir.I64.highest and b.value.bit_count() == 1
        if is_power_of_two and symbol in ("%", "//"):
            symbol, b = ("&", Static(b.value - 1)) if symbol == "%" else (">>", Static(b.value.bit_length() - 1))
        elif not kind.holds(b.value):
            raise _too_wide(symbol, b.value)
    if kind is scalars.INT and symbol in ("//", "%") and isinstance(a, Static) and not ir.I64.lowest <= a.value < 2**64:
        raise _too_wide(symbol, a.value)
    x, y = conversions.coerce(context, a, kind), conversions.coerce(context, b, kind)
    if symbol in _CODES:
        return Number(kind, context.int_op(kind, _CODES[symbol], x.value, y.value))
    if symbol == "**":
        return _integer_power(context, x, y)
    if symbol in ("<<", ">>"):
        return _shift(context, symbol, x, y)
    context.require("ne", y.value, "integer division by zero" if symbol == "//" else "integer modulo by zero")
    return Number(kind, context.int_op(kind, "floordiv" if symbol == "//" else "mod", x.value, y.value))


def _shift(context: Tracing, symbol: str, x: Number, y: Number) -> Number:
    code = "shl" if symbol == "<<" else "shr"
    if x.kind.weak:
        context.require("le", y.value, "negative shift count ", y)
    is_left_to_overflow = x.kind is scalars.INT and not context.ints_wrap
    shifted = None if is_left_to_overflow else shifted_beyond(context, code, x.value, y.value)
    return Number(x.kind, shifted or context.int_op(x.kind, code, x.value, y.value))


def shifted_beyond(build: ir.Builder, code: str, value: ir.Value, count: ir.Value) -> ir.Value | None:
    """The shift by a count that may reach the type's width. None if the count can't."""
    type = value.type
    if isinstance(count, ir.Const) and 0 <= count.number < type.bits:
        return None
    unsigned = ir.Type.integer(type.bits, False)
    size = build.op("cast", count, type=unsigned) if type.is_signed else count
    in_range = build.op("lt", size, ir.Const(unsigned, type.bits))
    beyond: ir.Value = ir.Const(type, 0)
    if code == "shr" and type.is_signed:
        beyond = build.op("shr", value, ir.Const(type, type.bits - 1))
    return build.op("select", in_range, build.op(code, value, count), beyond)


def _integer_power(context: Tracing, base: Number, exponent: Number) -> Number:
    context.require("le", exponent.value, "an integer can't be raised to the negative power ", exponent)
    if isinstance(exponent.value, ir.Const):
        return Number(base.kind, _multiplied(context, base, max(exponent.value.number, 0)))
    return conversions.cast(context, context.expand(integers.power, base, exponent, ints_wrap=False), base.kind)


def _multiplied(context: Tracing, base: Number, exponent: int) -> ir.Value:
    if exponent < 2:
        return base.value if exponent else ir.Const(base.kind.type, 1)
    half = _multiplied(context, base, exponent // 2)
    square = context.int_op(base.kind, "mul", half, half)
    return context.int_op(base.kind, "mul", square, base.value) if exponent % 2 else square


def _of_floats(context: Tracing, symbol: str, a: Symbolic, b: Symbolic, kind: NumberType) -> Number:
    if symbol == "/" and context.kind(a).is_integral and context.kind(b).is_integral and kind is scalars.FLOAT:
        return _divide_ints(context, a, b)
    if symbol == "**":
        return float_power(context, a, b, kind)
    x, y = conversions.coerce(context, a, kind), conversions.coerce(context, b, kind)
    if symbol in _CODES:
        return Number(kind, context.op(_CODES[symbol], x.value, y.value))
    return operands.via_prelude(context, floats.floor_divide if symbol == "//" else floats.modulo, kind, x, y)


def _divide_ints(context: Tracing, a: Symbolic, b: Symbolic) -> Number:
    """Python rounds the exact quotient of two ints, even of those that a float can't hold."""
    is_huge = any(isinstance(symbolic, Static) and not scalars.INT.holds(symbolic.value) for symbolic in (a, b))
    if not is_huge and not context.relaxed:
        x, y = (conversions.cast(context, symbolic, scalars.INT) for symbolic in (a, b))
        if doubtful := tuple(number for number in (x, y) if magnitude(number.value) > EXACT_IN_FLOAT64):
            return conversions.cast(context, context.expand(integers.true_divide, x, y, Tuple(doubtful)), scalars.FLOAT)
    values = [conversions.cast(context, symbolic, scalars.FLOAT).value for symbolic in (a, b)]
    return Number(scalars.FLOAT, context.op("div", *values))


def float_power(context: Tracing, a: Symbolic, b: Symbolic, kind: NumberType) -> Number:
    _keep_constant_if_multiplied(context, b, kind)
    x, y = conversions.coerce(context, a, kind), conversions.coerce(context, b, kind)
    exponent = y.value.number if isinstance(y.value, ir.Const) else None
    if exponent == 0.5:
        return operands.via_prelude(context, floats.power_half, x.kind, x)
    if exponent is None or not exponent.is_integer() or abs(exponent) > _LARGEST_MULTIPLIED_POWER:
        return Number(x.kind, context.op("math", x.value, y.value, attribute="pow"))
    # The reciprocal comes first, so that no step overflows unless the result does.
    base = operands.working(context, x, x.kind)
    base = Number(base.kind, context.op("div", ir.Const(base.kind.type, 1), base.value)) if exponent < 0 else base
    return conversions.cast(context, Number(base.kind, _multiplied(context, base, abs(int(exponent)))), x.kind)


def _keep_constant_if_multiplied(context: Tracing, exponent: Symbolic, kind: NumberType) -> None:
    """Small whole and half powers are rounded differently from `pow`, so they can't be left to the launch."""
    if isinstance(exponent, Number):
        tolerance = 2.0**-7 if kind.is_half or exponent.kind.is_half else 2.0**-23
        for symbolic in changing.behind(context, exponent):
            if changing.holds(context, _rounds_to_halves, symbolic, tolerance):
                raise changing.NeedsConstants


def _rounds_to_halves(value: Any, tolerance: float) -> bool:
    twice = 2 * complex(value).real
    return abs(twice) < 256 and abs(twice - round(twice)) <= tolerance * max(abs(twice), 1)


def _of_complex(context: Tracing, symbol: str, a: Symbolic, b: Symbolic, kind: NumberType) -> Number:
    if symbol == "/":
        return operands.via_prelude(context, complexes.python_divide if kind.weak else complexes.divide, kind, a, b)
    if symbol == "**":
        _keep_constant_if_multiplied(context, b, kind)
        exponent = complex(b.value) if isinstance(b, Static) and abs(b.value) < 100 else 0.5
        if exponent.imag == 0 and exponent.real.is_integer():
            base = operands.working(context, a, kind)
            result = context.expand(complexes.constant_power, base, Static(int(exponent.real)))
            return conversions.cast(context, result, kind)
        return operands.via_prelude(context, complexes.power, kind, a, b)
    return Number(
        kind, context.op(_CODES[symbol], *(conversions.coerce(context, symbolic, kind).value for symbolic in (a, b)))
    )


@changing.folds
def unary(context: Tracing, symbol: str, operand: Symbolic) -> Symbolic:
    """`-`, `+` or `~`."""
    symbolic = operands.number(context, operand, f"`{symbol}`")
    kind = scalars.INT if context.kind(symbolic) is scalars.BOOL else context.kind(symbolic)
    if symbol == "~" and not kind.is_integral:
        raise Refusal(f"`~` needs an integer or a bool, not {symbolic.describe()}", "Use `not` for its opposite truth")
    if symbol != "~" and kind.is_bool:
        raise Refusal(f"NumPy has no unary `{symbol}` for bools", "Cast it with int(...), or use `not`")
    symbolic = conversions.convert(context, symbolic, kind)
    if symbol == "+":
        return symbolic
    if isinstance(symbolic, Static):
        with np.errstate(all="ignore"):
            return Static(-symbolic.value if symbol == "-" else ~symbolic.value)
    assert isinstance(symbolic, Number)
    return Number(kind, context.int_op(kind, "neg" if symbol == "-" else "not", symbolic.value))


@changing.folds
def absolute(context: Tracing, operand: Symbolic) -> Symbolic:
    symbolic = operands.number(context, operand, "abs")
    if isinstance(symbolic, Static) and not context.kind(symbolic).is_complex:
        with np.errstate(all="ignore"):
            return Static(abs(symbolic.value))
    number = conversions.materialize(context, symbolic)
    kind = number.kind
    if kind.is_complex:
        return Number(kind.real, context.op("math", *context.parts(number.value), attribute="hypot"))
    if kind.is_float:
        return Number(kind, context.op("abs", number.value))
    if kind.type.is_signed:
        return Number(kind, context.int_op(kind, "max", number.value, context.int_op(kind, "neg", number.value)))
    return conversions.cast(context, number, scalars.INT) if kind.weak else number


def unsigned_size(context: Tracing, symbolic: Symbolic) -> Number:
    """`abs(symbolic)` of an integer or a bool, in an unsigned type, which holds that of the lowest value too."""
    number = conversions.materialize(context, symbolic)
    kind = number.kind
    if kind is scalars.INT:
        bits = context.op("cast", number.value, type=ir.U64)
        is_negative = context.op("lt", number.value, ir.Const(ir.I64, 0))
        return Number(scalars.UINT64, context.op("select", is_negative, context.op("neg", bits), bits))
    return conversions.cast(context, absolute(context, number), scalars.kind_of(np.dtype(f"u{kind.dtype.itemsize}")))
