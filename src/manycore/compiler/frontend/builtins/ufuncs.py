"""NumPy's ufuncs, on scalars. NumPy itself says in which types each one computes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.builtins import arithmetic, comparisons, methods, python, reals
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import complexes, floats, integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic

Step = Callable[..., Symbolic]  # takes the context, then the operands in the types of NumPy's loop

_OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%"},
    **{"power": "**", "float_power": "**", "left_shift": "<<", "right_shift": ">>"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_LOGICAL = {"logical_and": "&", "logical_or": "|", "logical_xor": "^"}
_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh sqrt cbrt hypot copysign nextafter"
_OF_FLOATS = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: name for name in ("floor", "ceil", "trunc", "rint")},
    "fabs": "abs",
}
_FROM_PRELUDE: dict[str, Callable[..., Any]] = {
    **{"degrees": floats.degrees, "rad2deg": floats.degrees, "radians": floats.radians, "deg2rad": floats.radians},
    **{"heaviside": floats.heaviside, "logaddexp": floats.logaddexp, "logaddexp2": floats.logaddexp2},
    **{"gcd": integers.signed_gcd, "lcm": integers.signed_lcm},
}


def _loop_kinds(context: Tracing, ufunc: np.ufunc, symbolics: Sequence[Symbolic]) -> list[NumberType]:
    given = [context.kind(symbolic) for symbolic in symbolics]
    if ufunc is not np.ldexp:
        context.promote(*given)  # refuses uint64 with a signed integer
    described = [kind.python_type if kind.weak and not kind.is_bool else kind.dtype for kind in given]
    try:
        found = ufunc.resolve_dtypes((*described, *[None] * ufunc.nout))
    except TypeError:
        names = " and ".join(str(kind) for kind in given)
        raise Refusal(f"np.{ufunc.__name__} isn't defined for {names}", "Cast to a type that it takes") from None
    loop = [scalars.kind_of(dtype) for dtype in found[: ufunc.nin]]
    return [scalars.narrowed(kind, *given) for kind in loop] if context.float32 else loop


def _register(name: str, step: Step, converts: bool = True, module: object = np) -> None:
    ufunc = getattr(module, name)

    def run(context: Tracing, *given: Symbolic) -> Symbolic:
        symbolics = [operands.number(context, symbolic, f"np.{name}") for symbolic in given]
        if not converts:
            return step(context, *symbolics)
        pairs = zip(symbolics, _loop_kinds(context, ufunc, symbolics), strict=True)
        symbolics = [
            (conversions.convert if isinstance(t, Static) else conversions.coerce)(context, t, k) for t, k in pairs
        ]
        known = [symbolic.value for symbolic in symbolics if isinstance(symbolic, Static)]
        if len(known) == len(symbolics) and name not in _OPERATORS and name not in ("fmod", "divmod", "reciprocal"):
            with np.errstate(all="ignore"):
                return context.captures.lift(context, ufunc(*known), name)
        return step(context, *symbolics)

    def of_one(context: Tracing, x: Symbolic, /) -> Symbolic:
        return run(context, x)

    def of_two(context: Tracing, x1: Symbolic, x2: Symbolic, /) -> Symbolic:
        return run(context, x1, x2)

    handles(ufunc, elementwise=True)(of_one if ufunc.nin == 1 else of_two)


def _with(function: Callable[..., Symbolic], first: object) -> Step:
    """`function`, given `first` after the context."""
    return lambda context, *symbolics: function(context, first, *symbolics)


def _numpy_bool(context: Tracing, symbolic: Symbolic) -> Symbolic:
    return conversions.convert(context, symbolic, scalars.BOOL_)


def _compare(symbol: str, context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    if (
        context.kind(a).weak
        and context.kind(b).weak
        and not (context.kind(a).is_integral and context.kind(b).is_integral)
    ):
        a = conversions.convert(context, a, context.promote(context.kind(a), context.kind(b)).strong)
    return _numpy_bool(context, comparisons.compare(context, symbol, a, b))


def _logical(symbol: str, context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    return arithmetic.binary(context, symbol, _numpy_bool(context, a), _numpy_bool(context, b))


def _of_floats(context: Tracing, name: str, *symbolics: Symbolic) -> Symbolic:
    kind = context.kind(symbolics[0])
    if kind.is_integral:  # floor and its like
        return symbolics[0]
    if not kind.is_complex:
        return reals.apply(context, name, kind, *symbolics)
    if name not in complexes.FUNCTIONS:
        raise Refusal(f"kernels have no {name} of a complex number", "Write it with np.log and np.sqrt")
    return operands.via_prelude(context, complexes.FUNCTIONS[name], kind, *symbolics)


def _from_prelude(context: Tracing, function: Callable[..., Any], *symbolics: Symbolic) -> Symbolic:
    return operands.via_prelude(context, function, context.kind(symbolics[0]), *symbolics)


def extreme(context: Tracing, name: str, a: Symbolic, b: Symbolic) -> Symbolic:
    """ "minimum" and "maximum" give a NaN if there is one. "fmin" and "fmax" give the other number."""
    which = "min" if "min" in name else "max"
    if not context.kind(a).is_float:
        return python.extreme(context, which, a, b)
    x, y = conversions.materialize(context, a), conversions.materialize(context, b)
    is_first = context.op("lt", *((x.value, y.value) if which == "min" else (y.value, x.value)))
    tested = y if name.startswith("f") else x
    if not isinstance(tested.value, ir.Const) or tested.value.number != tested.value.number:
        is_first = context.op("or", is_first, reals.classify(context, "isnan", tested).value)
    return operands.extreme(context, is_first, x, y)


def _sign(context: Tracing, x: Symbolic) -> Symbolic:
    kind = context.kind(x)
    return operands.via_prelude(context, complexes.sign if kind.is_complex else floats.sign, kind, x)


def _signbit(context: Tracing, x: Symbolic) -> Symbolic:
    value = conversions.materialize(context, x).value
    signed = ir.Type.integer(value.type.bits, True)
    return Number(scalars.BOOL_, context.op("lt", context.op("bitcast", value, type=signed), ir.Const(signed, 0)))


def _fmod(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    kind = context.kind(a)
    if kind.is_float:
        return reals.apply(context, "fmod", kind, a, b)
    context.require("ne", conversions.materialize(context, b).value, "integer modulo by zero")
    return operands.via_prelude(context, integers.fmod, kind, a, b)


def _reciprocal(context: Tracing, x: Symbolic) -> Symbolic:
    if context.kind(x).is_integral:
        raise Refusal("np.reciprocal of an integer is 0 for all but 1 and -1", "Write 1 / x")
    return arithmetic.binary(context, "/", Static(1), x)


def _spacing(context: Tracing, x: Symbolic) -> Symbolic:
    return context.expand(floats.spacing, x)


def adopt(ufunc: np.ufunc) -> None:
    """Gives SciPy's error functions their handlers when a kernel first calls one, since SciPy is slow to import."""
    name, module = ufunc.__name__, sys.modules.get("scipy.special")
    if name in ("erf", "erfc") and getattr(module, name, None) is ufunc:
        _register(name, _with(_of_floats, name), module=module)


for _name, _symbol in _OPERATORS.items():
    _register(_name, _with(arithmetic.binary, _symbol))
for _name, _symbol in _COMPARISONS.items():
    _register(_name, partial(_compare, _symbol), converts=False)
for _name, _symbol in _LOGICAL.items():
    _register(_name, partial(_logical, _symbol), converts=False)
for _name, _symbol in {"negative": "-", "positive": "+", "invert": "~"}.items():
    _register(_name, _with(arithmetic.unary, _symbol))
for _name, _operation in _OF_FLOATS.items():
    _register(_name, _with(_of_floats, _operation))
for _name, _function in _FROM_PRELUDE.items():
    _register(_name, _with(_from_prelude, _function))
for _name in ("minimum", "maximum", "fmin", "fmax"):
    _register(_name, _with(extreme, _name))
for _name in ("isnan", "isinf", "isfinite"):
    _register(_name, _with(lambda context, name, x: _numpy_bool(context, reals.classify(context, name, x)), _name))

_register("logical_not", lambda context, x: arithmetic.unary(context, "~", _numpy_bool(context, x)), converts=False)
_register("absolute", arithmetic.absolute)
_register("conjugate", methods.conjugate)
_register("divmod", python.divide_with_remainder)
_register("square", lambda context, x: arithmetic.binary(context, "*", x, x))
_register("reciprocal", _reciprocal)
_register("sign", _sign)
_register("signbit", _signbit)
_register("spacing", _spacing)
_register("fmod", _fmod)
_register(
    "bitwise_count", lambda context, x: conversions.convert(context, methods.bit_count(context, x), scalars.UINT8)
)
_register("modf", lambda context, x: reals.split(context, floats.modf, x, context.kind(x), context.kind(x)))
_register("frexp", lambda context, x: reals.split(context, floats.frexp, x, context.kind(x), scalars.INT32))
_register("ldexp", lambda context, x, exponent: reals.scale(context, x, exponent, context.kind(x)))
