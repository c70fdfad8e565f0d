"""NumPy's functions that aren't ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.compiler.frontend import arithmetic, changing, conversions, kinds, operands
from manycore.compiler.frontend.context import Context
from manycore.compiler.frontend.library import arrays, builtins, math_module, methods, reals, ufuncs
from manycore.compiler.frontend.library.registry import handles
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats
from manycore.compiler.frontend.terms import FALSE, NONE, Number, Static, Term, View, is_none

_ZERO, _RELATIVE, _ABSOLUTE = Static(0), Static(1e-5), Static(1e-8)


def about_types(function: Callable[..., Any]) -> Callable[..., Term]:
    """A question about types. Where it is given a run-time number or array, any of that type will do."""

    def handler(context: Context, *terms: Term) -> Term:
        arguments = [
            term.kind.python_type(0) if isinstance(term, Number | View) else operands.constant(term, "a type")
            for term in terms
        ]
        try:
            return context.outside.lift(context, function(*arguments), function.__name__)
        except (TypeError, ValueError) as error:
            raise Refusal(f"np.{function.__name__} fails here ({error})", "Give it a dtype that it takes") from None

    return handler


for _function in (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.result_type, np.promote_types, np.can_cast):
    handles(_function)(about_types(_function))


def _strong(context: Context, term: Term, user: str) -> Term:
    term = operands.number(context, term, user)
    return conversions.convert(context, term, context.kind(term).strong)


@handles(np.where, elementwise=True)
def _where(context: Context, condition: Term, x: Term, y: Term, /) -> Term:
    holds = conversions.materialize(context, operands.truth(context, condition))
    x, y = (operands.number(context, term, "np.where") for term in (x, y))
    kind = context.promote(context.kind(x), context.kind(y)).strong
    return operands.select(context, holds.value, conversions.meet(context, x, kind), conversions.meet(context, y, kind))


@handles(np.clip, elementwise=True)
def _clip(
    context: Context, a: Term, a_min: Term = NONE, a_max: Term = NONE, *, min: Term = NONE, max: Term = NONE
) -> Term:
    result = _strong(context, operands.real(context, a, "np.clip"), "np.clip")
    own = context.kind(result)
    bounds = {}
    for name, bound in (("maximum", min if is_none(a_min) else a_min), ("minimum", max if is_none(a_max) else a_max)):
        if not is_none(bound):
            bound = operands.real(context, bound, "np.clip")
            if own.is_integer and context.kind(bound) is kinds.INT:  # NumPy ignores a Python int that can't bind
                end = own.type.lowest if name == "maximum" else own.type.highest
                bound = builtins.extreme(context, name[:3], bound, Static(end))
            bounds[name] = bound
    kind = context.promote(own, *(context.kind(bound) for bound in bounds.values()))
    for name, bound in bounds.items():
        result = ufuncs.extreme(context, name, *(conversions.meet(context, term, kind) for term in (result, bound)))
    return result


@handles(np.round, np.around, elementwise=True)
def _round(context: Context, a: Term, decimals: Term = _ZERO) -> Term:
    x = _strong(context, operands.real(context, a, "np.round"), "np.round")
    decimals = changing.settled(context, decimals)
    if isinstance(decimals, Static) and decimals.value == 0 and context.kind(x).is_float:
        return reals.apply(context, "rint", context.kind(x), x)
    return builtins.round_to_digits(context, x, decimals)


def _part(context: Context, term: Term, name: str) -> Term:
    if isinstance(term, View) and term.shape:
        return arrays.part(context, term, name)
    return methods.part(context, operands.number(context, term, f"np.{name}"), name)


@handles(np.real)
def _real(context: Context, val: Term) -> Term:
    return _part(context, val, "real")


@handles(np.imag)
def _imag(context: Context, val: Term) -> Term:
    return _part(context, val, "imag")


@handles(np.angle, elementwise=True)
def _angle(context: Context, z: Term) -> Term:
    z = operands.number(context, z, "np.angle")
    angle = math_module.phase(context, z)
    return conversions.convert(context, angle, context.kind(z if context.kind(z).is_half else angle).strong)


@handles(np.isclose, elementwise=True)
def _isclose(
    context: Context, a: Term, b: Term, rtol: Term = _RELATIVE, atol: Term = _ABSOLUTE, equal_nan: Term = FALSE
) -> Term:
    a, b, rtol, atol = (operands.number(context, term, "np.isclose") for term in (a, b, rtol, atol))
    if context.kind(b).is_integral:
        b = arithmetic.binary(context, "*", b, context.constant(1.0))
    is_close = context.expand(floats.numpy_isclose, a, b, rtol, atol, operands.truth(context, equal_nan))
    return conversions.convert(context, is_close, kinds.BOOL_)


def _of_float(original: Callable[..., Any], function: Callable[..., Any], result: kinds.Kind | None = None) -> None:
    @handles(original, elementwise=True)
    def handler(context: Context, x: Term) -> Term:
        kind, (number,) = reals.float_kind(context, f"np.{original.__name__}", x)
        found = context.expand(function, conversions.cast(context, number, kind.strong))
        return conversions.convert(context, found, result or kind.strong)


_of_float(np.sinc, floats.sinc)
_of_float(np.isposinf, floats.is_positive_infinity, kinds.BOOL_)
_of_float(np.isneginf, floats.is_negative_infinity, kinds.BOOL_)


@handles(np.nan_to_num, elementwise=True)
def _nan_to_num(context: Context, x: Term, *, nan: Term = _ZERO, posinf: Term = NONE, neginf: Term = NONE) -> Term:
    x = _strong(context, operands.real(context, x, "np.nan_to_num"), "np.nan_to_num")
    kind = context.kind(x)
    if not kind.is_float:
        return x
    largest = np.nextafter(kind.python_type(np.inf), kind.python_type(0))
    given = (nan, Static(largest) if is_none(posinf) else posinf, Static(-largest) if is_none(neginf) else neginf)
    return operands.via_prelude(
        context, floats.replace_special, kind, x, *(operands.real(context, term, "np.nan_to_num") for term in given)
    )
