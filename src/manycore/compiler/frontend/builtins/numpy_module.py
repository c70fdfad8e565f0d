"""NumPy's functions that aren't ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.compiler.frontend.builtins import arithmetic, arrays, math_module, methods, python, reals, ufuncs
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import changing, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import FALSE, NONE, ArrayView, Number, Static, Symbolic, is_none

_ZERO, _RELATIVE, _ABSOLUTE = Static(0), Static(1e-5), Static(1e-8)


def about_types(function: Callable[..., Any]) -> Callable[..., Symbolic]:
    """A question about types. Where it is given a run-time number or array, any of that type will do."""

    def handler(context: Tracing, *given: Symbolic) -> Symbolic:
        arguments = [
            symbolic.kind.python_type(0)
            if isinstance(symbolic, Number | ArrayView)
            else operands.constant(symbolic, "a type")
            for symbolic in given
        ]
        try:
            return context.captures.lift(context, function(*arguments), function.__name__)
        except (TypeError, ValueError) as error:
            raise Refusal(f"np.{function.__name__} fails here ({error})", "Give it a dtype that it takes") from None

    return handler


for _function in (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.result_type, np.promote_types, np.can_cast):
    handles(_function)(about_types(_function))


def _strong(context: Tracing, symbolic: Symbolic, user: str) -> Symbolic:
    symbolic = operands.number(context, symbolic, user)
    return conversions.convert(context, symbolic, context.kind(symbolic).strong)


@handles(np.where, elementwise=True)
def _where(context: Tracing, condition: Symbolic, x: Symbolic, y: Symbolic, /) -> Symbolic:
    holds = conversions.materialize(context, operands.truth(context, condition))
    x, y = (operands.number(context, symbolic, "np.where") for symbolic in (x, y))
    kind = context.promote(context.kind(x), context.kind(y)).strong
    return operands.select(
        context, holds.value, conversions.coerce(context, x, kind), conversions.coerce(context, y, kind)
    )


@handles(np.clip, elementwise=True)
def _clip(
    context: Tracing,
    a: Symbolic,
    a_min: Symbolic = NONE,
    a_max: Symbolic = NONE,
    *,
    min: Symbolic = NONE,
    max: Symbolic = NONE,
) -> Symbolic:
    result = _strong(context, operands.real(context, a, "np.clip"), "np.clip")
    own = context.kind(result)
    bounds = {}
    for name, bound in (("maximum", min if is_none(a_min) else a_min), ("minimum", max if is_none(a_max) else a_max)):
        if not is_none(bound):
            bound = operands.real(context, bound, "np.clip")
            if own.is_integer and context.kind(bound) is scalars.INT:  # NumPy ignores a Python int that can't bind
                end = own.type.lowest if name == "maximum" else own.type.highest
                bound = python.extreme(context, name[:3], bound, Static(end))
            bounds[name] = bound
    kind = context.promote(own, *(context.kind(bound) for bound in bounds.values()))
    for name, bound in bounds.items():
        result = ufuncs.extreme(
            context, name, *(conversions.coerce(context, symbolic, kind) for symbolic in (result, bound))
        )
    return result


@handles(np.round, np.around, elementwise=True)
def _round(context: Tracing, a: Symbolic, decimals: Symbolic = _ZERO) -> Symbolic:
    x = _strong(context, operands.real(context, a, "np.round"), "np.round")
    decimals = changing.settled(context, decimals)
    if isinstance(decimals, Static) and decimals.value == 0 and context.kind(x).is_float:
        return reals.apply(context, "rint", context.kind(x), x)
    return python.round_to_digits(context, x, decimals)


def _part(context: Tracing, symbolic: Symbolic, name: str) -> Symbolic:
    if isinstance(symbolic, ArrayView):
        return arrays.part(context, symbolic, name)
    return methods.part(context, operands.number(context, symbolic, f"np.{name}"), name)


@handles(np.real)
def _real(context: Tracing, val: Symbolic) -> Symbolic:
    return _part(context, val, "real")


@handles(np.imag)
def _imag(context: Tracing, val: Symbolic) -> Symbolic:
    return _part(context, val, "imag")


@handles(np.angle, elementwise=True)
def _angle(context: Tracing, z: Symbolic) -> Symbolic:
    z = operands.number(context, z, "np.angle")
    angle = math_module.phase(context, z)
    return conversions.convert(context, angle, context.kind(z if context.kind(z).is_half else angle).strong)


@handles(np.isclose, elementwise=True)
def _isclose(
    context: Tracing,
    a: Symbolic,
    b: Symbolic,
    rtol: Symbolic = _RELATIVE,
    atol: Symbolic = _ABSOLUTE,
    equal_nan: Symbolic = FALSE,
) -> Symbolic:
    a, b, rtol, atol = (operands.number(context, symbolic, "np.isclose") for symbolic in (a, b, rtol, atol))
    if context.kind(b).is_integral:
        b = arithmetic.binary(context, "*", b, context.constant(1.0))
    is_close = context.expand(floats.numpy_isclose, a, b, rtol, atol, operands.truth(context, equal_nan))
    return conversions.convert(context, is_close, scalars.BOOL_)


def _of_float(
    original: Callable[..., Any], function: Callable[..., Any], result: scalars.NumberType | None = None
) -> None:
    @handles(original, elementwise=True)
    def handler(context: Tracing, x: Symbolic) -> Symbolic:
        kind, (number,) = reals.float_kind(context, f"np.{original.__name__}", x)
        found = context.expand(function, conversions.cast(context, number, kind.strong))
        return conversions.convert(context, found, result or kind.strong)


_of_float(np.sinc, floats.sinc)
_of_float(np.isposinf, floats.is_positive_infinity, scalars.BOOL_)
_of_float(np.isneginf, floats.is_negative_infinity, scalars.BOOL_)


@handles(np.nan_to_num, elementwise=True)
def _nan_to_num(
    context: Tracing, x: Symbolic, *, nan: Symbolic = _ZERO, posinf: Symbolic = NONE, neginf: Symbolic = NONE
) -> Symbolic:
    x = _strong(context, operands.real(context, x, "np.nan_to_num"), "np.nan_to_num")
    kind = context.kind(x)
    if not kind.is_float:
        return x
    largest = np.nextafter(kind.python_type(np.inf), kind.python_type(0))
    given = (nan, Static(largest) if is_none(posinf) else posinf, Static(-largest) if is_none(neginf) else neginf)
    return operands.via_prelude(
        context,
        floats.replace_special,
        kind,
        x,
        *(operands.real(context, symbolic, "np.nan_to_num") for symbolic in given),
    )
