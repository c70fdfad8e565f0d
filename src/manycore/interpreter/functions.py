"""Substitutes for the built-in, `math` and NumPy functions that depart from CPython in a kernel."""

from __future__ import annotations

import cmath
import itertools
import math
import operator
from collections.abc import Callable, Hashable
from functools import partial, reduce
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from manycore import dtypes, lang
from manycore.compiler.frontend.prelude.routines import ROUTINES
from manycore.interpreter import numbers, routines
from manycore.interpreter.arrays import Arrays, is_array
from manycore.interpreter.numbers import Arithmetic, Operator
from manycore.interpreter.records import RecordView
from manycore.interpreter.views import CheckedView
from manycore.lang import outputs
from manycore.lang.subclasses import bare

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

_COMPLEX: dict[str, Operator] = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}

_ELEMENTWISE = (np.clip, np.round, np.around, np.angle, np.isclose, np.nan_to_num, np.sinc, np.isposinf, np.isneginf)
_OWN_ELEMENTWISE = (lang.rsqrt, lang.rand, lang.randn, lang.randbits, lang.rand4, lang.randn4, lang.randbits4)

_SUMMED_BY_PYTHON = (bool, int, float)


class Functions:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self.arrays = arrays = Arrays(arithmetic)
        self._table: dict[object, Operator] = {
            abs: partial(arrays.unary, abs),
            divmod: partial(arrays.binary, divmod),
            pow: self._pow,
            min: partial(self._extreme, min),
            max: partial(self._extreme, max),
            sum: self._sum,
            round: self._round,
            int: partial(self._settled, _whole, np.trunc),
            float: lambda value=0.0: arithmetic.settle(float(value)),
            complex: lambda *parts: arithmetic.settle(complex(*parts)),
            math.floor: partial(self._settled, _whole, np.floor),
            math.ceil: partial(self._settled, _whole, np.ceil),
            math.trunc: partial(self._settled, _whole, np.trunc),
            math.frexp: self._frexp,
            math.modf: lambda x: tuple(map(self._real_type(x), math.modf(x))),
            **{getattr(math, name): partial(self._real, name) for name in _REAL},
            math.log: self._log,
            math.ldexp: self._ldexp,
            math.prod: self._product,
            math.fsum: self._exact_sum,
            math.dist: lambda p, q: self._real("hypot", *(self._difference(*pair) for pair in zip(p, q, strict=True))),
            math.ulp: self._ulp,
            **{f: partial(self._settled, f) for f in (math.gcd, math.lcm, math.factorial, math.comb, math.perm)},
            **{getattr(cmath, name): partial(self._complex, partial(_of_cmath, name)) for name in _COMPLEX},
            cmath.log: self._complex_log,
            cmath.phase: self._phase,
            cmath.polar: lambda z: (self._real("hypot", z.real, z.imag), self._phase(z)),
            cmath.rect: lambda r, phi: self._complex(_rect, _joined(r, phi)),
            np.where: partial(arrays.each, self._where),
            **{function: partial(arrays.each, partial(arithmetic.call, function)) for function in _ELEMENTWISE},
            **arrays.functions,
            type: lambda value: _unwrapped(value).__class__,
            isinstance: lambda value, classes: issubclass(_unwrapped(value).__class__, classes),
            **{f: partial(_of_arrays, f) for f in (np.result_type, np.can_cast)},
            **{function: partial(routines.run, arrays, routine) for function, routine in ROUTINES.items()},
        }
        for function in (math.erf, math.erfc, *_OWN_ELEMENTWISE):
            self._table[function] = partial(routines.of_elements, arrays, self._table.get(function, function))
        for taker in (*outputs.FUNCTIONS, np.matmul):
            self._table[taker] = partial(routines.with_outputs, arrays, taker, self._table[taker])
        arrays.functions = self._table  # for the methods of the same names

    def substitute(self, function: Any) -> Any:
        """What a kernel calls in place of `function`, which may be that function itself."""
        if isinstance(function, np.ufunc) and function is not np.matmul:
            each = partial(self.arrays.each, partial(self._arithmetic.apply, function))
            return partial(routines.with_outputs, self.arrays, function, each)
        if isinstance(function, type) and issubclass(function, np.generic) and dtypes.is_element(np.dtype(function)):
            return partial(self._cast, np.dtype(function))
        if isinstance(function, BuiltinFunctionType) and numbers.is_number(number := function.__self__):
            if function.__name__ == "astype":
                return lambda dtype: _anew(number, np.dtype(dtype))
            return partial(self._settled, function)
        if isinstance(function, Hashable):
            return self._table.get(function, function)
        return function

    def _cast(self, dtype: np.dtype[Any], value: Any = 0, *imaginary: Any) -> Any:
        if isinstance(value, tuple | list) or (is_array(value) and value.ndim):
            return self.arrays.as_array(value, dtype)
        value = value[()] if is_array(value) else value
        return _anew(self._arithmetic.rounded(complex(value, *imaginary) if imaginary else value), dtype)

    def _where(self, condition: Any, x: Any, y: Any) -> Any:
        return self.arrays.read(self._promote_all([x, y])[0 if condition else 1])[()]

    def _pow(self, base: Any, exp: Any, mod: Any = None) -> Any:
        return self.arrays.binary(operator.pow, base, exp) if mod is None else pow(base, exp, mod)

    def _extreme(self, choose: Operator, *values: Any, key: Any = None, **keywords: Any) -> Any:
        items = values[0] if len(values) == 1 else values
        items = items if key else self._promote_all(list(items), numbers.merged)
        return choose(items, key=key, **keywords)

    def _exact_sum(self, values: Any) -> Any:
        values = list(values)
        return self._real_type(*values)(math.fsum(values))

    def _promote_all(self, values: list[Any], convert: Operator = numbers.converted) -> list[Any]:
        kinds = dict.fromkeys(map(type, values))
        if len(kinds) < 2 or not all(map(numbers.is_number, values)):
            return values
        kind = self._arithmetic.promote(*kinds)
        return [convert(value, kind) for value in values]

    def _settled(self, function: Operator, *operands: Any) -> Any:
        return self._arithmetic.settle(function(*operands))

    def _product(self, values: Any, start: Any = 1) -> Any:
        return reduce(partial(self._arithmetic.binary, operator.mul), values, start)

    def _difference(self, left: Any, right: Any) -> Any:
        kind = self._real_type(left, right)
        return kind(left) - kind(right)

    def _ulp(self, x: Any) -> Any:
        if type(x) is np.float64 or not numbers.is_numpy_float(x):
            return self._real_type(x)(math.ulp(x))
        below = np.nextafter(abs(x), type(x)(0))
        gap = np.nextafter(abs(x), type(x)(math.inf)) - abs(x)
        return abs(x) if np.isinf(x) else abs(x) - below if np.isinf(gap) else gap

    def _complex(self, function: Operator, z: Any) -> Any:
        is_weak = type(bare(z)) in numbers.PYTHON_NUMBERS or numbers.is_integer(z)
        result = function(np.complex128(z))
        return self._arithmetic.rounded(complex(result)) if is_weak else type(z + np.complex64(0))(result)

    def _complex_log(self, z: Any, base: Any = None) -> Any:
        return self._complex(lambda z: np.log(z) if base is None else np.log(z) / np.log(np.complex128(base)), z)

    def _phase(self, z: Any) -> Any:
        return self._real("atan2", z.imag, z.real)

    def _sum(self, values: Any, start: Any = 0) -> Any:
        """Python's own `sum` adds the Python numbers that come first, since from 3.12 on it is compensated."""
        values = iter(values)
        if not self._arithmetic.float32 and type(start) in _SUMMED_BY_PYTHON:
            leading = []
            for value in values:
                if type(value) not in _SUMMED_BY_PYTHON:
                    values = itertools.chain([value], values)
                    break
                leading.append(value)
            start = self._arithmetic.settle(sum(leading, start))
        return reduce(partial(self.arrays.binary, operator.add), values, start)

    def _round(self, number: Any, ndigits: Any = None) -> Any:
        return _whole(np.rint, number) if ndigits is None else self._arithmetic.settle(round(number, ndigits))

    def _real_type(self, *operands: Any) -> Callable[[Any], Any]:
        if any(map(numbers.is_numpy_float, operands)):
            return self._arithmetic.promote(*(type(bare(operand)) for operand in operands))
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


def _anew(number: Any, dtype: np.dtype[Any]) -> Any:
    """NumPy's casts make a new object even of a number that has the type already."""
    return number.copy() if type(number) is dtype.type else numbers.cast(number, dtype)


def _of_cmath(name: str, z: Any) -> Any:
    try:
        return getattr(cmath, name)(z)
    except (ValueError, OverflowError):
        return _COMPLEX[name](z)


def _rect(z: Any) -> complex:
    return cmath.rect(z.real, math.nan if math.isinf(z.imag) else z.imag)  # which gives what C99 does for infinity


def _joined(real: Any, imaginary: Any) -> Any:
    return type(real + imaginary + 1j)(complex(real, imaginary))


def _unwrapped(value: Any) -> Any:
    if isinstance(value, RecordView):
        return np.zeros((), value.dtype)[() if value.is_element else ...]
    return value.array if isinstance(value, CheckedView) else value


def _of_arrays(function: Operator, *operands: Any) -> Any:
    return function(*map(_unwrapped, operands))


def _in_float64(name: str, *operands: float) -> float:
    try:
        return float(getattr(math, name)(*operands))
    except (ValueError, OverflowError):
        return float(_REAL[name](*operands))


def _whole(rounding: Operator, number: Any = 0) -> int:
    if numbers.is_integer(number):
        return int(number)
    if not math.isfinite(number):
        raise numbers.Fault(f"the float {float(number)} can't become a Python int of 64 bits")
    return int(rounding(float(number)))
