"""Python's built-in functions."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import iteration, vectors
from manycore.compiler.frontend.builtins import arithmetic, comparisons, operators
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import changing, conversions, merged_ints, operands, subclasses, text
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats, integers
from manycore.compiler.frontend.source.matching import OtherSequence
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import Closure, List
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    FALSE,
    NONE,
    ArrayView,
    Iteration,
    Number,
    Range,
    Records,
    Slice,
    Static,
    Symbolic,
    Tuple,
    is_none,
    storable,
)

_ZERO, _ONE = Static(0), Static(1)
_CLASSES: dict[type, type] = {ArrayView: np.ndarray, Range: range, Slice: slice, List: list, Closure: FunctionType}
_MAX_DIGITS = 22  # 10.0**22 is the last power of ten that a float64 holds exactly


@handles(abs)
def _abs(context: Tracing, x: Symbolic, /) -> Symbolic:
    return operators.unary(context, "abs", x)


def caster(kind: NumberType) -> Callable[..., Symbolic]:
    def of_parts(context: Tracing, real: Symbolic = _ZERO, imag: Symbolic | None = None) -> Symbolic:
        return cast(context, real) if imag is None else _join_parts(context, real, imag, kind)

    def cast(context: Tracing, x: Symbolic = _ZERO, /) -> Symbolic:
        if isinstance(x, Static) and isinstance(x.value, str):  # as in float("inf")
            try:
                x = context.constant((complex if kind.is_complex else float if kind.is_float else int)(x.value))
            except ValueError:
                raise Refusal(f"{x.value!r} isn't a number", "Write the number itself") from None
        return conversions.explicitly(context, operands.number(context, x, f"{kind}()"), kind)

    return of_parts if kind.is_complex else cast


handles(int)(caster(scalars.INT))


@handles(float)
def _float(context: Tracing, x: Symbolic = _ZERO, /) -> Symbolic:
    return caster(context.float)(context, x)


@handles(bool)
def _bool(context: Tracing, x: Symbolic = FALSE, /) -> Symbolic:
    return operands.truth(context, x)


@handles(complex)
def _complex(context: Tracing, real: Symbolic = _ZERO, imag: Symbolic | None = None) -> Symbolic:
    return caster(context.float.complex)(context, real, imag)


def _join_parts(context: Tracing, real: Symbolic, imag: Symbolic, kind: NumberType) -> Symbolic:
    parts = [
        conversions.convert(context, operands.real(context, symbolic, f"{kind}()"), kind.real)
        for symbolic in (real, imag)
    ]
    if all(isinstance(part, Static) for part in parts):
        return Static(kind.python_type(complex(*(operands.constant(part, "") for part in parts))))
    return Number(kind, context.from_parts(*(conversions.cast(context, part, kind.real).value for part in parts)))


@handles(len)
def _len(context: Tracing, x: Symbolic, /) -> Symbolic:
    if isinstance(x, Tuple):
        own = operands.special(context, "__len__", x)
        return operands.whole(context, own, "len()") if own else Static(len(operands.plain_tuple(x, "__len__")))
    if isinstance(x, Records) and x.is_element:
        return Static(len(x.fields))
    if isinstance(x, Static) and isinstance(x.value, str):
        return Static(len(x.value))
    if not isinstance(x, Range | Records | List) and not (isinstance(x, ArrayView) and x.shape):
        raise Refusal(f"{x.describe()} has no len()", "Only tuples, lists, ranges and arrays with an axis do")
    count = iteration.iterate(context, x).count
    return extreme(context, "max", count, _ZERO) if isinstance(x, Range) else count


@changing.folds
def extreme(context: Tracing, which: str, a: Symbolic, b: Symbolic, kind: NumberType | None = None) -> Symbolic:
    """Python's `min` or `max`: `a`, unless `b` is beyond it."""
    a, b = (operands.real(context, symbolic, which) for symbolic in (a, b))
    kind = kind or context.promote(context.kind(a), context.kind(b))
    symbol = "<" if which == "min" else ">"
    if isinstance(a, Static) and isinstance(b, Static):
        pairs = [(symbolic, conversions.convert(context, symbolic, kind)) for symbolic in (a, b)]
        winner, converted = pairs[bool(operands.constant(comparisons.compare(context, symbol, b, a), ""))]
        is_rounded = context.kind(winner).is_integer and int(winner.value) != operands.constant(converted, "").real
        return merged_ints.merge(context, winner, kind) if is_rounded else converted
    for symbolic, other in ((a, b), (b, a)) if kind is scalars.INT else ():
        if isinstance(symbolic, Static) and abs(symbolic.value) > conversions.WIDEST_CONSTANT:
            return symbolic if (symbolic.value > 0) == (which == "max") else conversions.convert(context, other, kind)
    (x, is_x_exact), (y, is_y_exact) = (merged_ints.promoted(context, symbolic, kind) for symbolic in (a, b))
    if kind.is_integer:
        return Number(kind, context.int_op(kind, which, x.value, y.value))
    is_beyond = conversions.materialize(context, comparisons.compare(context, symbol, y, x))
    result = operands.extreme(context, is_beyond.value, y, x)
    for symbolic, number, is_exact in ((a, x, is_x_exact), (b, y, is_y_exact)):
        if is_exact is not None:  # an integer that loses may be rounded
            loses = context.op("ne", number.value, result.value)
            context.check(context.op("or", is_exact, loses), *merged_ints.complaint(symbolic, kind))
    return result


def extreme_of_all(context: Tracing, which: str, items: Sequence[Symbolic]) -> Symbolic:
    if len(items) == 1:
        return items[0]
    given = [operands.real(context, symbolic, which) for symbolic in items]
    for item, number in zip(items, given, strict=True):
        if isinstance(item, ArrayView) and isinstance(number, Number) and not context.in_prelude:
            context.doubts.chosen[number.value] = item.buffers, context.position
    classes = subclasses.joined(context, given)
    symbolics = [(subclasses.plain if classes else subclasses.strong)(context, symbolic) for symbolic in given]
    kind = context.promote(*(context.kind(symbolic) for symbolic in symbolics))  # it doesn't depend on their order
    found = reduce(partial(extreme, context, which, kind=kind), symbolics)
    if not classes:
        return found
    if isinstance(found, Static):
        return next((each for each in given if isinstance(each, Static) and each.value == found.value), found)
    return replace(conversions.materialize(context, found), classes=classes)


@handles(divmod)
def divide_with_remainder(context: Tracing, a: Symbolic, b: Symbolic, /) -> Symbolic:
    if vectors.is_array(a) or vectors.is_array(b):
        return context.call(context, Static(np.divmod), [a, b], {})
    return Tuple((arithmetic.binary(context, "//", a, b), arithmetic.binary(context, "%", a, b)))


@handles(pow)
def _pow(context: Tracing, base: Symbolic, exp: Symbolic, mod: Symbolic = NONE) -> Symbolic:
    if is_none(mod):
        return operators.binary(context, "**", base, exp)
    symbolics = [
        operands.whole(context, subclasses.plain(context, symbolic), "pow() with a modulus")
        for symbolic in (base, exp, mod)
    ]
    known = [symbolic.value for symbolic in symbolics if isinstance(symbolic, Static)]
    if len(known) == 3 and known[1] >= 0 and known[2]:
        return Static(pow(*known))
    if not all(scalars.INT.holds(value) for value in known):
        raise Refusal("pow() with a modulus works on ints of 64 bits with their sign", "Use a smaller modulus")
    exponent, modulus = (conversions.materialize(context, symbolic) for symbolic in symbolics[1:])
    context.require("le", exponent.value, "an integer can't be raised to the negative power ", exponent)
    context.require("ne", modulus.value, "integer modulo by zero")
    return context.expand(integers.modular_power, *symbolics)


@handles(round)
def _round(context: Tracing, number: Symbolic, ndigits: Symbolic = NONE) -> Symbolic:
    x = operands.real(context, number, "round()")
    kind = context.kind(x)
    if not is_none(ndigits):
        return round_to_digits(context, x, ndigits)
    if kind.is_float:
        if isinstance(x, Static):
            x = Static(np.rint(np.float64(x.value)))
        else:
            x = Number(kind, context.op("rint", conversions.materialize(context, x).value))
    return conversions.explicitly(context, x, scalars.INT)


def round_to_digits(context: Tracing, x: Symbolic, ndigits: Symbolic) -> Symbolic:
    digits = changing.settled(context, operands.whole(context, ndigits, "the number of digits"))
    kind = scalars.INT if context.kind(x) is scalars.BOOL else context.kind(x)
    if kind.is_bool:
        raise Refusal("a NumPy bool can't be rounded", "Cast it with int(...)")
    if isinstance(x, Static) and isinstance(digits, Static) and kind.weak and abs(digits.value) <= 300:
        return context.constant(round(x.value, digits.value))
    if kind.is_integer and isinstance(digits, Static) and digits.value >= 0:
        return conversions.convert(context, x, kind)
    limit = 18 if kind is scalars.INT else _MAX_DIGITS
    size = arithmetic.absolute(context, digits)
    if isinstance(size, Static) and size.value > limit:
        raise Refusal(f"a kernel rounds {kind} to at most {limit} digits either way", "Ask for fewer")
    is_within = conversions.materialize(context, comparisons.compare(context, "<=", size, Static(limit)))
    context.check(is_within.value, f"a kernel rounds {kind} to at most {limit} digits either way")
    function: Callable[..., object]
    if kind is scalars.INT:
        return context.expand(integers.round_to_digits, conversions.cast(context, x, kind), digits, ints_wrap=False)
    if kind is scalars.FLOAT:
        function, working = floats.python_round, scalars.FLOAT64
    else:
        function, working = floats.numpy_round, scalars.FLOAT64 if kind.is_integer else kind.strong
    return conversions.cast(context, context.expand(function, conversions.cast(context, x, working), digits), kind)


@handles(range)
def _range(context: Tracing, first: Symbolic, second: Symbolic | None = None, step: Symbolic = _ONE, /) -> Symbolic:
    given = (_ZERO, first, step) if second is None else (first, second, step)
    symbolics = [operands.whole(context, symbolic, "range()") for symbolic in given]
    for symbolic in symbolics:
        if isinstance(symbolic, Static) and not scalars.INT.holds(symbolic.value):
            raise Refusal(f"range() can't reach {symbolic.value}: its ints have 64 bits with their sign", "Use `while`")
    context.require("ne", conversions.materialize(context, symbolics[2]).value, "range()'s step can't be zero")
    return Range(*symbolics)


@handles(enumerate)
def _enumerate(context: Tracing, iterable: Symbolic, start: Symbolic = _ZERO) -> Symbolic:
    inner, first = iteration.iterate(context, iterable), operands.whole(context, start, "enumerate()'s start")

    def item(number: Symbolic) -> Symbolic:
        return Tuple((number if start is _ZERO else arithmetic.binary(context, "+", first, number), inner.item(number)))

    return Iteration(inner.count, item, inner.unroll, inner.finish)


@handles(zip)
def _zip(context: Tracing, first: Symbolic, /, *others: Symbolic, strict: Symbolic = FALSE) -> Symbolic:
    inners = [iteration.iterate(context, symbolic) for symbolic in (first, *others)]
    count = reduce(partial(extreme, context, "min"), (inner.count for inner in inners))
    unroll = min((inner.unroll for inner in inners if inner.unroll is not None), default=None)
    finish = [check for inner in inners for check in inner.finish]
    if operands.constant(operands.truth(context, strict), "`strict`"):
        longest = reduce(partial(extreme, context, "max"), (inner.count for inner in inners))
        is_even = comparisons.compare(context, "<=", longest, extreme(context, "max", count, _ZERO))
        holds = conversions.materialize(context, is_even).value
        finish.append(partial(context.check, holds, "zip() got unequal lengths"))
    return Iteration(count, lambda k: Tuple(tuple(inner.item(k) for inner in inners)), unroll, tuple(finish))


@handles(reversed)
def _reversed(context: Tracing, sequence: Symbolic, /) -> Symbolic:
    inner = iteration.iterate(context, sequence)
    if isinstance(sequence, Iteration):
        raise Refusal(
            "reversed() can't take an iterator, in Python either", "Reverse each tuple, range or array itself"
        )
    return Iteration(inner.count, lambda k: inner.item(context.expand(integers.from_end, inner.count, k)), inner.unroll)


@handles(slice)
def _slice(context: Tracing, first: Symbolic, second: Symbolic | None = None, step: Symbolic = NONE, /) -> Symbolic:
    return Slice(*map(storable, (NONE, first, step) if second is None else (first, second, step)))


def python_type(context: Tracing, symbolic: Symbolic) -> type:
    if isinstance(symbolic, Number):
        cls, *others = subclasses.classes_of(context, symbolic)
        if others:
            raise subclasses.unsettled(symbolic, "its type must be known at compile time")
        return cls
    if isinstance(symbolic, Static):
        return type(symbolic.value)
    if isinstance(symbolic, Records):
        return np.void if symbolic.is_element else np.ndarray
    return symbolic.cls if isinstance(symbolic, Tuple | Composite) else _CLASSES.get(type(symbolic), object)


def is_instance(context: Tracing, symbolic: Symbolic, classes: Any) -> bool:
    answers = {issubclass(cls, classes) for cls in symbolic.classes} if isinstance(symbolic, Number) else set()
    return answers.pop() if len(answers) == 1 else issubclass(python_type(context, symbolic), classes)


@handles(type)
def _type(context: Tracing, x: Symbolic, /) -> Symbolic:
    return Static(python_type(context, x))


@handles(isinstance)
def _isinstance(context: Tracing, x: Symbolic, classes: Symbolic, /) -> Symbolic:
    wanted = operands.constant(classes, "a type")
    try:
        found = is_instance(context, x, wanted)
    except TypeError:
        raise Refusal(
            f"isinstance() needs a type, not {classes.describe()}", "Give it a type or a tuple of them"
        ) from None
    is_pattern = isinstance(wanted, tuple) and OtherSequence in wanted
    if is_pattern and not found and is_instance(context, x, Sequence) and not is_instance(context, x, str | bytes):
        raise Refusal(f"a sequence pattern can't take {x.describe()}", "Match a tuple of its items")
    if is_pattern and isinstance(x, ArrayView) and x.shape and any(_may_be_buffer(each, x) for each in x.buffers):
        raise Refusal(
            "a sequence pattern never matches a NumPy array but may match a memoryview, and both are arrays here",
            "Match a tuple of its items, or tell it from a tuple with isinstance",
        )
    return Static(found)


def _may_be_buffer(buffer: ir.Buffer, view: ArrayView) -> bool:
    """Whether `view` may be a memoryview or an `array.array`, or a slice of one."""
    return buffer.space == "global" and buffer.ndim == len(view.shape)


@handles(str)
def _str(context: Tracing, x: Symbolic, /) -> Symbolic:
    return text.simplest(text.show(context, x))


@handles(repr)
def _repr(context: Tracing, x: Symbolic, /) -> Symbolic:
    return text.simplest(text.show(context, x, "r"))


@handles(print)
def _print(
    context: Tracing, *objects: Symbolic, sep: Symbolic = NONE, end: Symbolic = NONE, flush: Symbolic = FALSE
) -> None:
    between = " " if is_none(sep) else text.show(context, sep)
    pieces = [piece for symbolic in objects for piece in (between, text.show(context, symbolic))][1:]
    site, values = text.report(context, text.concatenate([*pieces, "\n" if is_none(end) else text.show(context, end)]))
    context.effect("print", *values, attribute=site)


@handles(builtins.breakpoint)
def _breakpoint(context: Tracing) -> None:
    """Does nothing. Only the debug device, which runs the Python itself, can stop there."""
