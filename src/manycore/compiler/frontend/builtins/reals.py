"""Functions of real floats, as `math`, NumPy and manycore share them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from manycore import lang
from manycore.compiler import ir, mathlib
from manycore.compiler.frontend.arrays import indexing
from manycore.compiler.frontend.builtins import arithmetic
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, Tuple
from manycore.compiler.mathlib import intrinsics


def apply(context: Tracing, name: str, kind: NumberType, *symbolics: Symbolic) -> Number:
    """The IR operation or the function of `mathlib` called `name`, in the float type `kind`."""
    if name == "pow":
        return arithmetic.float_power(context, symbolics[0], symbolics[1], kind)
    numbers = [conversions.coerce(context, symbolic, kind) for symbolic in symbolics]
    values = [number.value for number in numbers]
    if name == "nextafter" and kind.is_half:
        strong = (Number(kind.strong, number.value) for number in numbers)
        return conversions.cast(context, context.expand(floats.next_half, *strong), kind)
    result = context.op("math", *values, attribute=name) if name in mathlib.FUNCTIONS else context.op(name, *values)
    return Number(kind, result)


def float_kind(context: Tracing, user: str, *symbolics: Symbolic) -> tuple[NumberType, list[Symbolic]]:
    """The type of `math.f(...)`, and its operands. A NumPy float keeps its type; any integer is a Python float."""
    numbers = [operands.real(context, symbolic, user) for symbolic in symbolics]
    given = [context.kind(number) for number in numbers]
    return context.promote(context.float, *(kind for kind in given if kind.is_float)), numbers


def classify(context: Tracing, name: str, symbolic: Symbolic) -> Number:
    """Whether a number "isnan", "isinf" or "isfinite", as a Python bool."""
    number = conversions.materialize(context, symbolic)
    if number.kind.is_integral:
        return Number(scalars.BOOL, ir.Const(ir.BOOL, name == "isfinite"))
    with context.exactly():
        if name == "isnan":
            tests = [context.op("ne", part, part) for part in context.parts(number.value)]
        else:
            code, infinity = "eq" if name == "isinf" else "lt", ir.Const(number.kind.type.part, math.inf)
            tests = [context.op(code, context.op("abs", part), infinity) for part in context.parts(number.value)]
    holds = context.op("and" if name == "isfinite" else "or", *tests) if len(tests) > 1 else tests[0]
    return Number(scalars.BOOL, holds)


def split(
    context: Tracing, function: Callable[..., object], x: Symbolic, kind: NumberType, second: NumberType
) -> Symbolic:
    """A function of the prelude that gives two numbers, the first of `kind`."""
    pair = context.expand(function, operands.working(context, x, kind))
    assert isinstance(pair, Tuple)
    return Tuple((conversions.cast(context, pair.items[0], kind), conversions.cast(context, pair.items[1], second)))


def scale(context: Tracing, x: Symbolic, exponent: Symbolic, kind: NumberType) -> Symbolic:
    """`ldexp`."""
    from_whole = indexing.clamped(context, operands.number(context, exponent, "ldexp()"), "ldexp()'s exponent")
    return conversions.cast(context, context.expand(floats.ldexp, operands.working(context, x, kind), from_whole), kind)


def _multiply_add(code: str) -> Callable[..., Symbolic]:
    def handler(context: Tracing, a: Symbolic, b: Symbolic, c: Symbolic) -> Symbolic:
        kind, numbers = float_kind(context, "fma", a, b, c)
        if not kind.weak:
            kind = context.promote(*(context.kind(number) for number in numbers))
        return apply(context, code, kind, *numbers)

    return handler


handles(lang.fma, getattr(math, "fma", None))(_multiply_add("fma"))
handles(intrinsics.mul_add)(_multiply_add("muladd"))


@handles(lang.rsqrt, elementwise=True)
def _rsqrt(context: Tracing, x: Symbolic) -> Symbolic:
    kind, numbers = float_kind(context, "mc.rsqrt", x)
    return apply(context, "rsqrt", kind, *numbers)


@handles(lang.bitcast)
def bitcast(context: Tracing, x: Symbolic, dtype: Symbolic) -> Symbolic:
    x, kind = operands.number(context, x, "mc.bitcast"), operands.element_kind(dtype, "mc.bitcast")
    source = context.kind(x)
    if source.dtype.itemsize != kind.dtype.itemsize:
        raise Refusal(
            f"mc.bitcast keeps the size, and {source} has {8 * source.dtype.itemsize} bits "
            f"while {kind} has {8 * kind.dtype.itemsize}",
            "Cast it to a type of the right size first",
        )
    if source.is_complex or kind.is_complex:
        raise Refusal("mc.bitcast works on real numbers", "Take .real and .imag one by one")
    if isinstance(x, Static) and not kind.is_bool:
        exact = np.array(source.type.wrap(x.value), source.dtype) if source.weak else x.value
        return Static(np.asarray(exact).view(kind.dtype)[()])
    number = conversions.materialize(context, conversions.explicitly(context, x, source.strong))
    (stored,) = context.to_stored(number)
    if stored.type is not kind.stored:
        stored = context.op("bitcast", stored, type=kind.stored)
    return context.from_stored(kind, stored)
