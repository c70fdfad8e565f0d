"""Symbolic numbers, which stand for an operator's lengths and numbers while its call is traced.

Each has the value of the call being traced, and answers `isinstance` as that value does. Arithmetic gives another
symbol. Whatever turns one into a plain value, such as a comparison or `range`, leaves a guard: a condition that later
calls must meet to use the trace. So code that knows nothing of symbols is still traced correctly.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from manycore.runtime.traces.tracing import TraceBuilder

LITERAL, ADD, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, LESS, EQUAL = range(7)  # as in native/launch/traces.c
_MEANINGS = (None, operator.add, operator.sub, operator.mul, operator.floordiv, operator.lt, operator.eq)
_IDENTITIES = {ADD: 0, SUBTRACT: 0, MULTIPLY: 1, FLOOR_DIVIDE: 1}
_INT64 = range(-(2**63), 2**63)


class Formulas:
    """Arithmetic on 64-bit registers, the first of which hold the words of the call. Each formula fills one more."""

    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.registers: dict[tuple[int, int, int], int] = {}  # by the operation and its operands, or the literal
        self.guards: dict[int, int] = {}  # the value that a register must have

    def add(self, operation: int, a: int, b: int = 0) -> int:
        return self.registers.setdefault((operation, a, b), self.inputs + len(self.registers))

    def register_of(self, value: Any) -> int:
        return value.register if isinstance(value, SymbolicInt) else self.add(LITERAL, int(value))

    def packed(self, used: set[int]) -> bytes:
        """The formulas that the guards and these registers need."""
        needed, rows = used | self.guards.keys(), []
        for (operation, a, b), target in reversed(self.registers.items()):
            if target in needed and operation == LITERAL:
                rows.append((LITERAL, target, 0, 0, False, a))
            elif target in needed:
                rows.append((operation, target, a, b, target in self.guards, self.guards.get(target, 0)))
                needed |= {a, b}
        return np.array(rows[::-1], np.int64).tobytes()


def _method(function: Callable[..., Any], is_reflected: bool = False) -> Any:
    """An operator's method, which is computed by Python at each call."""

    def method(self: Symbol, *others: Any) -> Any:
        if not all(isinstance(other, int | float | complex | np.generic) for other in others):
            return NotImplemented
        return self.tracer.compute(function, (*others, self) if is_reflected else (self, *others))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    computed = _method(function)
    return lambda self, other: result if (result := computed(self, other)) is NotImplemented else result.pin()


class Symbol:
    """A number of any type. At each call it is an argument, or is computed by a step of the trace."""

    __array_ufunc__ = None  # so NumPy's scalars leave their operators to this class

    def __init__(self, tracer: TraceBuilder, value: Any, slot: int) -> None:
        self.tracer, self.value, self.slot = tracer, value, slot

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def pin(self) -> Any:
        """The plain value, which later calls must then have too."""
        self.tracer.check(self)
        return self.value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.value, name):
            raise AttributeError(name)
        return getattr(self.value if name in ("dtype", "itemsize", "ndim", "shape") else self.pin(), name)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pin(), dtype)

    def __hash__(self) -> int:
        return hash(self.pin())

    __add__, __radd__ = _method(operator.add), _method(operator.add, True)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, True)
    __mul__, __rmul__ = _method(operator.mul), _method(operator.mul, True)
    __neg__, __abs__ = _method(operator.neg), _method(operator.abs)
    __truediv__, __rtruediv__ = _method(operator.truediv), _method(operator.truediv, True)
    __eq__, __ne__, __lt__ = _comparison(operator.eq), _comparison(operator.ne), _comparison(operator.lt)
    __le__, __gt__, __ge__ = _comparison(operator.le), _comparison(operator.gt), _comparison(operator.ge)


def _on_ints(name: str, rule: Callable[[Any, Any], Any]) -> Any:
    """A method that follows `rule` if the other operand fits a register, and is that of any symbol otherwise."""

    def method(self: SymbolicInt, other: Any) -> Any:
        if isinstance(other, SymbolicInt) or (type(other) in (int, bool) and other in _INT64):
            return rule(self, other)
        return getattr(Symbol, name)(self, other) if hasattr(Symbol, name) else NotImplemented

    return method


def apply(operation: int, a: Any, b: Any) -> Any:
    """An operation on ints, plain or symbolic. A comparison gives 0 or 1, and leaves no guard."""
    symbols = [each for each in (a, b) if isinstance(each, SymbolicInt)]
    value = int(_MEANINGS[operation](value_of(a), value_of(b)))  # type: ignore[misc]
    if not symbols:
        return value
    if len(symbols) == 1:
        symbol, plain = (a, b) if symbols[0] is a else (b, a)
        if operation == MULTIPLY and plain == 0:
            return 0
        if plain == _IDENTITIES.get(operation) and (symbol is a or operation in (ADD, MULTIPLY)):
            return symbol
    elif a.register == b.register and (operation in (SUBTRACT, LESS, EQUAL) or (operation == FLOOR_DIVIDE and a)):
        return value
    formulas = symbols[0].tracer.formulas
    return SymbolicInt(symbols[0].tracer, value, formulas.add(operation, *map(formulas.register_of, (a, b))))


def _holds(operation: int, a: Any, b: Any) -> bool:
    answer = apply(operation, a, b)
    if isinstance(answer, SymbolicInt):
        answer.tracer.formulas.guards[answer.register] = answer.value
    return bool(value_of(answer))


def value_of(number: Any) -> Any:
    return number.value if isinstance(number, Symbol) else number


class SymbolicInt(Symbol):
    """A Python int whose arithmetic is done by formulas, with no call into Python."""

    def __init__(self, tracer: TraceBuilder, value: int, register: int) -> None:
        self.tracer, self.value, self.register = tracer, value, register

    def pin(self) -> Any:
        _holds(EQUAL, self, self.value)
        return self.value

    def bit_length(self) -> int:
        bits: int = self.value.bit_length()
        _holds(LESS, abs(self), (1 << bits) // 2)
        _holds(LESS, abs(self), 1 << bits)
        return bits

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    __hash__ = Symbol.__hash__
    __add__ = __radd__ = _on_ints("__add__", lambda a, b: apply(ADD, a, b))
    __mul__ = __rmul__ = _on_ints("__mul__", lambda a, b: apply(MULTIPLY, a, b))
    __sub__ = _on_ints("__sub__", lambda a, b: apply(SUBTRACT, a, b))
    __rsub__ = _on_ints("__rsub__", lambda a, b: apply(SUBTRACT, b, a))
    __floordiv__ = _on_ints("__floordiv__", lambda a, b: apply(FLOOR_DIVIDE, a, b))
    __rfloordiv__ = _on_ints("__rfloordiv__", lambda a, b: apply(FLOOR_DIVIDE, b, a))
    __mod__ = _on_ints("__mod__", lambda a, b: a - a // b * b)
    __rmod__ = _on_ints("__rmod__", lambda a, b: b - b // a * a)
    __divmod__ = _on_ints("__divmod__", lambda a, b: (a // b, a % b))
    __rdivmod__ = _on_ints("__rdivmod__", lambda a, b: (b // a, b % a))
    __eq__ = _on_ints("__eq__", lambda a, b: _holds(EQUAL, a, b))
    __ne__ = _on_ints("__ne__", lambda a, b: not _holds(EQUAL, a, b))
    __lt__ = _on_ints("__lt__", lambda a, b: _holds(LESS, a, b))
    __le__ = _on_ints("__le__", lambda a, b: not _holds(LESS, b, a))
    __gt__ = _on_ints("__gt__", lambda a, b: _holds(LESS, b, a))
    __ge__ = _on_ints("__ge__", lambda a, b: not _holds(LESS, a, b))
