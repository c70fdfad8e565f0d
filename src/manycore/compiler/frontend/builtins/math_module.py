"""The `math` and `cmath` modules."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import Any

from manycore.compiler import mathlib
from manycore.compiler.frontend.arrays import iteration
from manycore.compiler.frontend.builtins import arithmetic, comparisons, reals
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import complexes, floats, integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import NONE, Number, Static, Symbolic, Tuple, is_none, is_number

Handler = Callable[..., Symbolic]
_LARGEST_FOLDED_COUNT = 500  # so that a constant factorial is quick
_ZERO, _ONE, _TOLERANCE = Static(0), Static(1), Static(1e-9)


def _folding(function: Callable[..., Any] | None) -> Callable[[Handler], Handler]:
    """Registers a handler, but lets Python itself answer for constants of its own types."""

    def register(handler: Handler) -> Handler:
        @wraps(handler)
        def fold(context: Tracing, *symbolics: Symbolic, **keywords: Symbolic) -> Symbolic:
            known = [t.value for t in symbolics if isinstance(t, Static) and is_number(t) and context.kind(t).weak]
            is_slow = function in (math.factorial, math.comb, math.perm) and any(
                abs(value) > _LARGEST_FOLDED_COUNT for value in known
            )
            if function and len(known) == len(symbolics) and not keywords and not is_slow:
                try:
                    return context.captures.lift(context, function(*known), "")
                except (ArithmeticError, TypeError, ValueError):
                    pass  # the handler gives inf or NaN, or says what is wrong
            return handler(context, *symbolics, **keywords)

        handles(function, elementwise=function in (math.erf, math.erfc))(fold)  # NumPy has no ufuncs for these two
        return handler

    return register


def _plain(name: str, operation: str, arity: int) -> None:
    def of_two(context: Tracing, x: Symbolic, y: Symbolic, /) -> Symbolic:
        kind, numbers = reals.float_kind(context, f"math.{name}", x, y)
        return reals.apply(context, operation, kind, *numbers)

    def of_one(context: Tracing, x: Symbolic, /) -> Symbolic:
        kind, numbers = reals.float_kind(context, f"math.{name}", x)
        return reals.apply(context, operation, kind, *numbers)

    _folding(getattr(math, name, None))(of_one if arity == 1 else of_two)


def _to_int(name: str) -> None:
    @_folding(getattr(math, name))
    def handler(context: Tracing, x: Symbolic, /) -> Symbolic:
        x = operands.real(context, x, f"math.{name}")
        if context.kind(x).is_float and name != "trunc":
            x = reals.apply(context, name, context.kind(x).working, x)
        return conversions.explicitly(context, x, scalars.INT)


def _test(module: Any, name: str) -> None:
    @_folding(getattr(module, name))
    def handler(context: Tracing, x: Symbolic, /) -> Symbolic:
        return reals.classify(context, name, (operands.real if module is math else operands.number)(context, x, name))


def _from_prelude(original: Callable[..., Any], function: Callable[..., Any]) -> None:
    @_folding(original)
    def handler(context: Tracing, x: Symbolic, /) -> Symbolic:
        kind, numbers = reals.float_kind(context, f"math.{original.__name__}", x)
        return operands.via_prelude(context, function, kind, *numbers)


def _complex_kind(context: Tracing, x: Symbolic) -> scalars.NumberType:
    kind = context.kind(x)
    return (context.float if kind.is_integral else kind).complex


def _of_complex(name: str) -> None:
    @_folding(getattr(cmath, name))
    def handler(context: Tracing, z: Symbolic, /) -> Symbolic:
        z = operands.number(context, z, f"cmath.{name}")
        return operands.via_prelude(context, complexes.OF_CMATH[name], _complex_kind(context, z), z)


for _name, _arity in mathlib.FUNCTIONS.items():
    _plain(_name, _name, _arity)
_plain("sqrt", "sqrt", 1)
_plain("fabs", "abs", 1)
_plain("copysign", "copysign", 2)
for _name in ("floor", "ceil", "trunc"):
    _to_int(_name)
for _name in ("isnan", "isinf", "isfinite"):
    _test(math, _name)
    _test(cmath, _name)
_from_prelude(math.degrees, floats.degrees)
_from_prelude(math.radians, floats.radians)
for _name in complexes.FUNCTIONS:
    if hasattr(cmath, _name):
        _of_complex(_name)


@_folding(math.log)
def _log(context: Tracing, x: Symbolic, base: Symbolic | None = None, /) -> Symbolic:
    kind, numbers = reals.float_kind(context, "math.log", x, *filter(None, [base]))
    if base is None:
        return reals.apply(context, "log", kind, *numbers)
    return operands.via_prelude(context, floats.log_in_base, kind, *numbers)


@_folding(math.hypot)
def _hypot(context: Tracing, *coordinates: Symbolic) -> Symbolic:
    kind, numbers = reals.float_kind(context, "math.hypot", *coordinates or [_ZERO])
    working = [operands.working(context, number, kind) for number in numbers]
    if len(working) == 1:
        return reals.apply(context, "abs", kind, *working)
    return conversions.cast(context, reduce(partial(reals.apply, context, "hypot", kind.working), working), kind)


def _pairs(context: Tracing, user: str, p: Symbolic, q: Symbolic) -> list[tuple[Symbolic, Symbolic]]:
    first, second = (iteration.items_of(context, symbolic, user) for symbolic in (p, q))
    if len(first) != len(second):
        raise Refusal(f"{user} needs two tuples of one length", "Make their lengths agree")
    return list(zip(first, second, strict=True))


@handles(math.dist)
def _dist(context: Tracing, p: Symbolic, q: Symbolic, /) -> Symbolic:
    gaps = []
    for pair in _pairs(context, "math.dist", p, q):
        kind, numbers = reals.float_kind(context, "math.dist", *pair)
        gaps.append(reals.apply(context, "sub", kind, *numbers))
    return _hypot(context, *gaps)


@handles(math.fsum)
def _fsum(context: Tracing, items: Symbolic, /) -> Symbolic:
    kind, numbers = reals.float_kind(context, "math.fsum", *iteration.items_of(context, items, "math.fsum") or [_ZERO])
    symbolics = Tuple(tuple(operands.working(context, number, kind) for number in numbers))
    return conversions.cast(context, context.expand(floats.exact_sum, symbolics), kind)


@_folding(math.ulp)
def _ulp(context: Tracing, x: Symbolic, /) -> Symbolic:
    kind, (number,) = reals.float_kind(context, "math.ulp", x)
    return conversions.cast(context, context.expand(floats.ulp, conversions.cast(context, number, kind.strong)), kind)


@_folding(math.modf)
def _modf(context: Tracing, x: Symbolic, /) -> Symbolic:
    kind, (number,) = reals.float_kind(context, "math.modf", x)
    return reals.split(context, floats.modf, number, kind, kind)


@_folding(math.frexp)
def _frexp(context: Tracing, x: Symbolic, /) -> Symbolic:
    kind, (number,) = reals.float_kind(context, "math.frexp", x)
    return reals.split(context, floats.frexp, number, kind, scalars.INT)


@_folding(math.ldexp)
def _ldexp(context: Tracing, x: Symbolic, i: Symbolic, /) -> Symbolic:
    kind, (number,) = reals.float_kind(context, "math.ldexp", x)
    return reals.scale(context, number, i, kind)


@_folding(math.isclose)
def _isclose(
    context: Tracing, a: Symbolic, b: Symbolic, *, rel_tol: Symbolic = _TOLERANCE, abs_tol: Symbolic = _ZERO
) -> Symbolic:
    kind, numbers = reals.float_kind(context, "math.isclose", a, b, rel_tol, abs_tol)
    for tolerance in numbers[2:]:
        is_valid = operands.negate(context, comparisons.compare(context, "<", tolerance, _ZERO))
        context.check(conversions.materialize(context, is_valid).value, "math.isclose needs tolerances of at least 0")
    working = (conversions.cast(context, number, kind.working) for number in numbers)
    return operands.truth(context, context.expand(floats.isclose, *working))


def _sizes(context: Tracing, user: str, symbolics: Sequence[Symbolic]) -> list[Number]:
    return [arithmetic.unsigned_size(context, operands.whole(context, symbolic, user)) for symbolic in symbolics]


@_folding(math.gcd)
def _gcd(context: Tracing, *numbers: Symbolic) -> Symbolic:
    sizes: Sequence[Symbolic] = _sizes(context, "math.gcd", numbers)
    return conversions.convert(context, reduce(partial(context.expand, integers.gcd), sizes or [_ZERO]), scalars.INT)


@_folding(math.lcm)
def _lcm(context: Tracing, *numbers: Symbolic) -> Symbolic:
    sizes = [conversions.convert(context, size, scalars.INT) for size in _sizes(context, "math.lcm", numbers)]
    return reduce(partial(context.expand, integers.lcm, ints_wrap=False), sizes or [_ONE])


def _counts(context: Tracing, user: str, *symbolics: Symbolic) -> list[Number]:
    """Python ints that must not be negative."""
    counts = [conversions.materialize(context, operands.whole(context, symbolic, user)) for symbolic in symbolics]
    for count in counts:
        context.require("le", count.value, f"{user} isn't defined for the negative number ", count)
    return counts


@_folding(math.isqrt)
def _isqrt(context: Tracing, n: Symbolic, /) -> Symbolic:
    (count,) = _counts(context, "math.isqrt", n)
    root = context.expand(integers.isqrt, conversions.cast(context, count, scalars.UINT64))
    return conversions.cast(context, conversions.cast(context, root, scalars.INT64), scalars.INT)


@_folding(math.factorial)
def _factorial(context: Tracing, n: Symbolic, /) -> Symbolic:
    return context.expand(integers.permutations, *_counts(context, "math.factorial", n) * 2, ints_wrap=False)


@_folding(math.perm)
def _perm(context: Tracing, n: Symbolic, k: Symbolic = NONE, /) -> Symbolic:
    counts = _counts(context, "math.perm", n, n if is_none(k) else k)
    return context.expand(integers.permutations, *counts, ints_wrap=False)


@_folding(math.comb)
def _comb(context: Tracing, n: Symbolic, k: Symbolic, /) -> Symbolic:
    return context.expand(integers.combinations, *_counts(context, "math.comb", n, k), ints_wrap=False)


@_folding(cmath.phase)
def phase(context: Tracing, z: Symbolic, /) -> Symbolic:
    z = operands.number(context, z, "cmath.phase")
    number = conversions.cast(context, z, _complex_kind(context, z))
    return Number(number.kind.real, context.op("math", *reversed(context.parts(number.value)), attribute="atan2"))


@_folding(cmath.polar)
def _polar(context: Tracing, z: Symbolic, /) -> Symbolic:
    z = operands.number(context, z, "cmath.polar")
    z = conversions.cast(context, z, _complex_kind(context, z))
    return Tuple((arithmetic.absolute(context, z), phase(context, z)))


@_folding(cmath.rect)
def _rect(context: Tracing, r: Symbolic, phi: Symbolic, /) -> Symbolic:
    kind, numbers = reals.float_kind(context, "cmath.rect", r, phi)
    working = (operands.working(context, number, kind) for number in numbers)
    return conversions.cast(context, context.expand(complexes.rect, *working), kind.complex)
