"""Stand-ins for the built-in, `math` and NumPy functions that depart from CPython in a kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.backends.debug import numbers
from manycore.backends.debug.numbers import Arithmetic, Operator

# The real functions of `math`, each with what gives its value where `math` raises.
_REAL: dict[str, Operator] = {
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "fabs", "copysign", "hypot", "fmod", "nextafter")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "ldexp")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "degrees", "radians")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "pow": np.power,
    "erf": math.erf,
    "erfc": math.erfc,
    "remainder": lambda x, y: math.nan,
    "lgamma": lambda x: math.inf,
    "gamma": lambda x: math.nan if x <= -1 else math.copysign(math.inf, x),
}


class Functions:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._table: dict[object, Operator] = {
            abs: partial(arithmetic.unary, abs),
            divmod: partial(arithmetic.binary, divmod),
            pow: self._pow,
            min: partial(self._extreme, min),
            max: partial(self._extreme, max),
            sum: self._sum,
            round: self._round,
            int: partial(_whole, np.trunc),
            float: lambda value=0.0: arithmetic.settle(float(value)),
            complex: lambda *parts: arithmetic.settle(complex(*parts)),
            math.floor: partial(_whole, np.floor),
            math.ceil: partial(_whole, np.ceil),
            math.trunc: partial(_whole, np.trunc),
            math.frexp: self._frexp,
            math.modf: lambda x: tuple(map(self._real_type(x), math.modf(x))),
            **{getattr(math, name): partial(self._real, name) for name in _REAL},
            math.log: self._log,
            math.ldexp: self._ldexp,
        }

    def stand_in(self, function: Any) -> Any:
        """What a kernel calls in place of `function`, which may be that function itself."""
        if isinstance(function, np.ufunc):
            return partial(self._arithmetic.apply, function)
        if isinstance(function, type) and issubclass(function, np.generic) and dtypes.is_element(np.dtype(function)):
            return partial(self._cast, np.dtype(function))
        if isinstance(function, type | BuiltinFunctionType):
            return self._table.get(function, function)
        return function

    def _cast(self, dtype: np.dtype[Any], value: Any = 0, *imaginary: Any) -> Any:
        return numbers.cast(self._arithmetic.rounded(complex(value, *imaginary) if imaginary else value), dtype)

    def _pow(self, base: Any, exp: Any, mod: Any = None) -> Any:
        return self._arithmetic.binary(operator.pow, base, exp) if mod is None else pow(base, exp, mod)

    def _extreme(self, choose: Operator, *values: Any, **keywords: Any) -> Any:
        candidates = list(values[0] if len(values) == 1 else values)
        if candidates and all(map(numbers.is_number, candidates)):
            kind = self._arithmetic.promote(*map(type, candidates))
            candidates = [numbers.meet(candidate, kind) for candidate in candidates]
        return choose(candidates, **keywords)

    def _sum(self, values: Any, start: Any = 0) -> Any:
        for value in values:
            start = self._arithmetic.binary(operator.add, start, value)
        return start

    def _round(self, number: Any, ndigits: Any = None) -> Any:
        return _whole(np.rint, number) if ndigits is None else self._arithmetic.settle(round(number, ndigits))

    def _real_type(self, *operands: Any) -> Callable[[Any], Any]:
        if any(map(numbers.is_numpy_float, operands)):
            return self._arithmetic.promote(*map(type, operands))
        return lambda number: self._arithmetic.rounded(float(number))

    def _real(self, name: str, *operands: Any) -> Any:
        kind = self._real_type(*operands)
        if name == "nextafter":  # its step depends on the type
            return kind(self._arithmetic.apply(np.nextafter, *map(kind, operands)))
        return kind(_in_float64(name, *(float(kind(operand)) for operand in operands)))

    def _log(self, x: Any, base: Any = None) -> Any:
        if base is None:
            return self._real("log", x)
        kind = self._real_type(x, base)
        return kind(np.divide(_in_float64("log", float(kind(x))), _in_float64("log", float(kind(base)))))

    def _ldexp(self, x: Any, exponent: Any) -> Any:
        return self._real_type(x)(_in_float64("ldexp", float(x), min(max(int(exponent), -9999), 9999)))

    def _frexp(self, x: Any) -> tuple[Any, int]:
        fraction, exponent = math.frexp(x)
        return self._real_type(x)(fraction), exponent


def _in_float64(name: str, *operands: float) -> float:
    try:
        return float(getattr(math, name)(*operands))
    except (ValueError, OverflowError):
        return float(_REAL[name](*operands))


def _whole(rounding: Operator, number: Any = 0) -> int:
    if numbers.is_integer(number):
        return numbers.wrap(int(number))
    return numbers.saturate(float(rounding(float(number))))
