"""Python's built-in functions."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from manycore.compiler.frontend import (
    arithmetic,
    changing,
    comparisons,
    conversions,
    iteration,
    kinds,
    merged_ints,
    operands,
    operators,
    subclasses,
    text,
    vectors,
)
from manycore.compiler.frontend.context import Context
from manycore.compiler.frontend.kinds import Kind
from manycore.compiler.frontend.library.registry import handles
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats, integers
from manycore.compiler.frontend.terms import (
    FALSE,
    NONE,
    Iteration,
    Number,
    Range,
    Records,
    Static,
    Term,
    Tuple,
    View,
    is_none,
    is_number,
)

_ZERO, _ONE = Static(0), Static(1)
_MAX_DIGITS = 22  # 10.0**22 is the last power of ten that a float64 holds exactly


@handles(abs)
def _abs(context: Context, x: Term, /) -> Term:
    return operators.unary(context, "abs", x)


def caster(kind: Kind) -> Callable[..., Term]:
    def of_parts(context: Context, real: Term = _ZERO, imag: Term | None = None) -> Term:
        return cast(context, real) if imag is None else _join_parts(context, real, imag, kind)

    def cast(context: Context, x: Term = _ZERO, /) -> Term:
        if isinstance(x, Static) and isinstance(x.value, str):  # as in float("inf")
            try:
                x = context.constant((complex if kind.is_complex else float if kind.is_float else int)(x.value))
            except ValueError:
                raise Refusal(f"{x.value!r} isn't a number", "Write the number itself") from None
        return conversions.explicitly(context, operands.number(context, x, f"{kind}()"), kind)

    return of_parts if kind.is_complex else cast


handles(int)(caster(kinds.INT))


@handles(float)
def _float(context: Context, x: Term = _ZERO, /) -> Term:
    return caster(context.float)(context, x)


@handles(bool)
def _bool(context: Context, x: Term = FALSE, /) -> Term:
    return operands.truth(context, x)


@handles(complex)
def _complex(context: Context, real: Term = _ZERO, imag: Term | None = None) -> Term:
    return caster(context.float.complex)(context, real, imag)


def _join_parts(context: Context, real: Term, imag: Term, kind: Kind) -> Term:
    parts = [
        conversions.convert(context, operands.real(context, term, f"{kind}()"), kind.real) for term in (real, imag)
    ]
    if all(isinstance(part, Static) for part in parts):
        return Static(kind.python_type(complex(*(operands.constant(part, "") for part in parts))))
    return Number(kind, tuple(conversions.cast(context, part, kind.real).value for part in parts))


@handles(len)
def _len(context: Context, x: Term, /) -> Term:
    if isinstance(x, Tuple):
        own = operands.special(context, "__len__", x)
        return operands.whole(context, own, "len()") if own else Static(len(operands.plain_tuple(x, "__len__")))
    if isinstance(x, Records) and x.is_element:
        return Static(len(x.fields))
    if isinstance(x, Static) and isinstance(x.value, str):
        return Static(len(x.value))
    if not isinstance(x, Range | Records) and not (isinstance(x, View) and x.shape):
        raise Refusal(f"{x.describe()} has no len()", "Only tuples, ranges and arrays with an axis do")
    count = iteration.iterate(context, x).count
    return extreme(context, "max", count, _ZERO) if isinstance(x, Range) else count


@changing.folds
def extreme(context: Context, which: str, a: Term, b: Term, kind: Kind | None = None) -> Term:
    """Python's `min` or `max`: `a`, unless `b` is beyond it."""
    a, b = (operands.real(context, term, which) for term in (a, b))
    kind = kind or context.promote(context.kind(a), context.kind(b))
    symbol = "<" if which == "min" else ">"
    if isinstance(a, Static) and isinstance(b, Static):
        pairs = [(term, conversions.convert(context, term, kind)) for term in (a, b)]
        winner, converted = pairs[bool(operands.constant(comparisons.compare(context, symbol, b, a), ""))]
        is_rounded = context.kind(winner).is_integer and int(winner.value) != operands.constant(converted, "").real
        return merged_ints.merge(context, winner, kind) if is_rounded else converted
    for term, other in ((a, b), (b, a)) if kind is kinds.INT else ():
        if isinstance(term, Static) and abs(term.value) > conversions.WIDEST_CONSTANT:
            return term if (term.value > 0) == (which == "max") else conversions.convert(context, other, kind)
    (x, is_x_exact), (y, is_y_exact) = (merged_ints.promoted(context, term, kind) for term in (a, b))
    if kind.is_integer:
        return Number(kind, (context.int_op(kind, which, x.value, y.value),))
    is_beyond = conversions.materialize(context, comparisons.compare(context, symbol, y, x))
    result = operands.select(context, is_beyond.value, y, x)
    for term, number, is_exact in ((a, x, is_x_exact), (b, y, is_y_exact)):
        if is_exact is not None:  # an integer that loses may be rounded
            loses = context.op("ne", number.value, result.value)
            context.check(context.op("or", is_exact, loses), *merged_ints.complaint(term, kind))
    return result


def _extreme_of_many(which: str) -> Callable[..., Term]:
    def handler(context: Context, first: Term, /, *others: Term) -> Term:
        terms = [first, *others] if others else iteration.items_of(context, first, f"{which}()")
        if not terms:
            raise Refusal(f"{which}() of an empty tuple has no value", "Give it at least one number")
        if len(terms) == 1:
            return terms[0]
        terms = [operands.real(context, term, which) for term in terms]
        classes, given = subclasses.joined(context, terms), terms
        terms = [(subclasses.plain if classes else subclasses.strong)(context, term) for term in terms]
        kind = context.promote(*(context.kind(term) for term in terms))  # it doesn't depend on their order
        found = reduce(partial(extreme, context, which, kind=kind), terms)
        if not classes:
            return found
        if isinstance(found, Static):
            return next((term for term in given if isinstance(term, Static) and term.value == found.value), found)
        return replace(conversions.materialize(context, found), classes=classes)

    return handler


handles(min)(_extreme_of_many("min"))
handles(max)(_extreme_of_many("max"))


@handles(sum)
def _sum(context: Context, items: Term, /, start: Term = _ZERO) -> Term:
    terms = iteration.items_of(context, items, "sum()")
    if sys.version_info >= (3, 12) and all(is_number(term) and context.kind(term).weak for term in (start, *terms)):
        kind = context.promote(*(context.kind(term) for term in (start, *terms)))
        if kind is kinds.FLOAT and len(terms) > 1:
            return context.expand(floats.compensated_sum, Tuple((start, *terms)))
    return reduce(partial(operators.binary, context, "+"), terms, start)


def _quantifier(name: str, code: str) -> Callable[..., Term]:
    def handler(context: Context, items: Term, /) -> Term:
        truths = (operands.truth(context, term) for term in iteration.items_of(context, items, f"{name}()"))
        if_empty: Term = Static(code == "and")
        return reduce(partial(operands.combine, context, code), truths, if_empty)

    return handler


handles(any)(_quantifier("any", "or"))
handles(all)(_quantifier("all", "and"))


@handles(divmod)
def divide_with_remainder(context: Context, a: Term, b: Term, /) -> Term:
    if vectors.is_array(a) or vectors.is_array(b):
        return context.call(context, Static(np.divmod), [a, b], {})
    return Tuple((arithmetic.binary(context, "//", a, b), arithmetic.binary(context, "%", a, b)))


@handles(pow)
def _pow(context: Context, base: Term, exp: Term, mod: Term = NONE) -> Term:
    if is_none(mod):
        return operators.binary(context, "**", base, exp)
    terms = [
        operands.whole(context, subclasses.plain(context, term), "pow() with a modulus") for term in (base, exp, mod)
    ]
    known = [term.value for term in terms if isinstance(term, Static)]
    if len(known) == 3 and known[1] >= 0 and known[2]:
        return Static(pow(*known))
    if not all(kinds.INT.holds(value) for value in known):
        raise Refusal("pow() with a modulus works on ints of 64 bits with their sign", "Use a smaller modulus")
    exponent, modulus = (conversions.materialize(context, term) for term in terms[1:])
    arithmetic.require(context, "le", exponent.value, "an integer can't be raised to the negative power ", exponent)
    arithmetic.require(context, "ne", modulus.value, "integer modulo by zero")
    return context.expand(integers.modular_power, *terms)


@handles(round)
def _round(context: Context, number: Term, ndigits: Term = NONE) -> Term:
    x = operands.real(context, number, "round()")
    kind = context.kind(x)
    if not is_none(ndigits):
        return round_to_digits(context, x, ndigits)
    if kind.is_float:
        if isinstance(x, Static):
            x = Static(np.rint(np.float64(x.value)))
        else:
            x = Number(kind, (context.op("rint", conversions.materialize(context, x).value),))
    return conversions.explicitly(context, x, kinds.INT)


def round_to_digits(context: Context, x: Term, ndigits: Term) -> Term:
    digits = changing.settled(context, operands.whole(context, ndigits, "the number of digits"))
    kind = kinds.INT if context.kind(x) is kinds.BOOL else context.kind(x)
    if kind.is_bool:
        raise Refusal("a NumPy bool can't be rounded", "Cast it with int(...)")
    if isinstance(x, Static) and isinstance(digits, Static) and kind.weak and abs(digits.value) <= 300:
        return context.constant(round(x.value, digits.value))
    if kind.is_integer and isinstance(digits, Static) and digits.value >= 0:
        return conversions.convert(context, x, kind)
    limit = 18 if kind is kinds.INT else _MAX_DIGITS
    size = arithmetic.absolute(context, digits)
    if isinstance(size, Static) and size.value > limit:
        raise Refusal(f"a kernel rounds {kind} to at most {limit} digits either way", "Ask for fewer")
    is_within = conversions.materialize(context, comparisons.compare(context, "<=", size, Static(limit)))
    context.check(is_within.value, f"a kernel rounds {kind} to at most {limit} digits either way")
    function: Callable[..., object]
    if kind is kinds.INT:
        return context.expand(integers.round_to_digits, conversions.cast(context, x, kind), digits, ints_wrap=False)
    if kind is kinds.FLOAT:
        function, working = floats.python_round, kinds.FLOAT64
    else:
        function, working = floats.numpy_round, kinds.FLOAT64 if kind.is_integer else kind.strong
    return conversions.cast(context, context.expand(function, conversions.cast(context, x, working), digits), kind)


@handles(range)
def _range(context: Context, first: Term, second: Term | None = None, step: Term = _ONE, /) -> Term:
    given = (_ZERO, first, step) if second is None else (first, second, step)
    terms = [operands.whole(context, term, "range()") for term in given]
    for term in terms:
        if isinstance(term, Static) and not kinds.INT.holds(term.value):
            raise Refusal(f"range() can't reach {term.value}: its ints have 64 bits with their sign", "Use `while`")
    arithmetic.require(context, "ne", conversions.materialize(context, terms[2]).value, "range()'s step can't be zero")
    return Range(*terms)


@handles(enumerate)
def _enumerate(context: Context, iterable: Term, start: Term = _ZERO) -> Term:
    inner, first = iteration.iterate(context, iterable), operands.whole(context, start, "enumerate()'s start")

    def item(number: Term) -> Term:
        return Tuple((number if start is _ZERO else arithmetic.binary(context, "+", first, number), inner.item(number)))

    return Iteration(inner.count, item, inner.unroll, inner.finish)


@handles(zip)
def _zip(context: Context, first: Term, /, *others: Term, strict: Term = FALSE) -> Term:
    inners = [iteration.iterate(context, term) for term in (first, *others)]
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
def _reversed(context: Context, sequence: Term, /) -> Term:
    inner = iteration.iterate(context, sequence)
    if isinstance(sequence, Iteration):
        raise Refusal(
            "reversed() can't take an iterator, in Python either", "Reverse each tuple, range or array itself"
        )
    return Iteration(inner.count, lambda k: inner.item(context.expand(integers.from_end, inner.count, k)), inner.unroll)


@handles(tuple)
def _tuple(context: Context, items: Term | None = None, /) -> Term:
    return Tuple(() if items is None else iteration.items_of(context, items, "tuple()"))


def python_type(context: Context, term: Term) -> type:
    if isinstance(term, Number):
        cls, *others = subclasses.classes_of(context, term)
        if others:
            raise subclasses.unsettled(term, "its type must be known at compile time")
        return cls
    if isinstance(term, Static):
        return type(term.value)
    if isinstance(term, Records):
        return np.void if term.is_element else np.ndarray
    return term.cls if isinstance(term, Tuple) else {View: np.ndarray, Range: range}.get(type(term), object)


def is_instance(context: Context, term: Term, classes: Any) -> bool:
    answers = {issubclass(cls, classes) for cls in term.classes} if isinstance(term, Number) else set()
    return answers.pop() if len(answers) == 1 else issubclass(python_type(context, term), classes)


@handles(type)
def _type(context: Context, x: Term, /) -> Term:
    return Static(python_type(context, x))


@handles(isinstance)
def _isinstance(context: Context, x: Term, classes: Term, /) -> Term:
    try:
        return Static(is_instance(context, x, operands.constant(classes, "a type")))
    except TypeError:
        raise Refusal(
            f"isinstance() needs a type, not {classes.describe()}", "Give it a type or a tuple of them"
        ) from None


@handles(str)
def _str(context: Context, x: Term, /) -> Term:
    return text.simplest(text.show(context, x))


@handles(repr)
def _repr(context: Context, x: Term, /) -> Term:
    return text.simplest(text.show(context, x, "r"))


@handles(print)
def _print(context: Context, *terms: Term, sep: Term = NONE, end: Term = NONE, flush: Term = FALSE) -> None:
    between = " " if is_none(sep) else text.show(context, sep)
    pieces = [piece for term in terms for piece in (between, text.show(context, term))][1:]
    site, values = text.report(context, text.concatenate([*pieces, "\n" if is_none(end) else text.show(context, end)]))
    context.effect("print", *values, attribute=site)


@handles(builtins.breakpoint)
def _breakpoint(context: Context) -> None:
    """Only the debug device, which runs the Python itself, can stop there."""
