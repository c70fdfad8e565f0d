"""Operators and casts: those of CPython and NumPy, but for the departures that a kernel makes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.lang.subclasses import bare, base_of, is_derived

Operator = Callable[..., Any]

PYTHON_NUMBERS = (bool, int, float, complex)
TIMES = (np.datetime64, np.timedelta64)
_PYTHON_INTEGERS = (bool, int)
_DIVISIONS = (operator.floordiv, operator.mod, divmod)
_BITWISE = (operator.and_, operator.or_, operator.xor)  # flags have their own
_MAX_INT_BITS = 2**20  # so that an int which squares itself in a loop doesn't fill the memory
_TOO_LONG = f"a Python int has outgrown the {_MAX_INT_BITS:,} bits that the debug device keeps. Mask it sooner"
_NARROW = {np.float64: np.float32, np.complex128: np.complex64}


class Fault(Exception):
    """Ends the launch. Its text is the first line of the `KernelError`."""


class Misfit(Fault):
    """A Python int doesn't fit the type that it meets. To NumPy, that is an error even if there is no element."""


def is_number(value: object) -> bool:
    return dtypes.is_element(value.dtype) if isinstance(value, np.generic) else isinstance(value, PYTHON_NUMBERS)


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer | np.bool_)


def is_numpy_float(value: object) -> bool:
    return isinstance(value, np.floating) or (isinstance(value, np.generic) and dtypes.is_bfloat16(value.dtype))


def wrap(number: int, bits: int = 64, signed: bool = True) -> int:
    half = 1 << (bits - 1) if signed else 0
    return (number + half) % (1 << bits) - half


def saturate(number: float, bits: int = 64, signed: bool = True) -> int:
    if math.isnan(number):
        return 0
    lowest = -(1 << (bits - 1)) if signed else 0
    return int(min(max(number, lowest), lowest + (1 << bits) - 1))


def cast(value: Any, dtype: np.dtype[Any]) -> Any:
    """What a call such as `np.uint8(value)` makes of a number."""
    if type(value) is dtype.type:
        return value
    if dtype.kind in "iu":
        bits, signed = 8 * dtype.itemsize, dtype.kind == "i"
        whole = wrap(int(value), bits, signed) if is_integer(value) else saturate(float(value), bits, signed)
        return dtype.type(whole)
    if isinstance(value, np.generic):
        return value.astype(dtype)
    return dtype.type(value)


def stored(value: Any, dtype: np.dtype[Any]) -> Any:
    """What an array's element makes of a number. Unlike a cast, this never wraps a Python int."""
    if isinstance(value, TIMES):
        return value.astype(dtype)
    return converted(value, dtype.type)


def merged(value: Any, kind: type) -> Any:
    """`value` after a merge point of type `kind`. An integer that this would round stays as it is, as in CPython."""
    result = converted(value, kind)
    return value if is_integer(value) and not is_integer(result) and complex(result) != int(value) else result


def converted(value: Any, kind: type) -> Any:
    """`value` as the type that it was promoted to."""
    if base_of(type(value)) is kind:
        return value  # of a subclass, perhaps
    if isinstance(value, int) and issubclass(kind, np.integer):
        limits = np.iinfo(kind)
        if not limits.min <= value <= limits.max:
            raise Misfit(f"the Python int {value} doesn't fit {kind.__name__}")
    if type(value) is float and issubclass(kind, np.integer) and not math.isfinite(value):
        raise Fault(f"the Python float {value} can't be stored in {kind.__name__}")
    return kind(value) if kind in PYTHON_NUMBERS else cast(value, np.dtype(kind))


class Arithmetic:
    """The arithmetic of one kernel. `float32` is its option of that name."""

    def __init__(self, float32: bool) -> None:
        self.float32 = float32

    def promote(self, *kinds: type) -> type:
        """The type that numbers of these types promote to."""
        if all(base_of(kind) in PYTHON_NUMBERS for kind in kinds):
            return max(map(base_of, kinds), key=PYTHON_NUMBERS.index)  # type: ignore[no-any-return]
        kinds = tuple(kind if base_of(kind) is kind else type(self._strong(base_of(kind)(1))) for kind in kinds)
        strong = [kind(1) for kind in kinds if kind not in PYTHON_NUMBERS]
        weak = [kind(1) for kind in kinds if kind in PYTHON_NUMBERS]
        # Addition, since `np.result_type` finds nothing for bfloat16 with float16 or a wide integer.
        promoted = type(sum(strong[1:] + weak, strong[0]))
        if self.float32 and not any(kind in _NARROW for kind in kinds):
            return _NARROW.get(promoted, promoted)
        return promoted

    def _strong(self, number: Any) -> Any:
        strong = np.asarray(number)[()]
        return _NARROW.get(type(strong), type(strong))(strong) if self.float32 else strong

    def settle(self, value: Any) -> Any:
        """Holds one of Python's own floats to the width that it has in a kernel. Its ints keep all their bits."""
        kind = type(value)
        if kind is int and value.bit_length() > _MAX_INT_BITS:
            raise Fault(_TOO_LONG)
        if kind is tuple:
            return tuple(map(self.settle, value))
        return self.rounded(value)

    def rounded(self, value: Any) -> Any:
        if self.float32 and type(value) is float:
            return float(np.float32(value)) if value == value else value  # a NaN stays the object that it is
        if self.float32 and type(value) is complex:
            return complex(np.complex64(value))
        return value

    def unary(self, operation: Operator, value: Any) -> Any:
        return self.settle(operation(value))

    def binary(self, operation: Operator, left: Any, right: Any) -> Any:
        if isinstance(left, TIMES) or isinstance(right, TIMES):
            return operation(left, right)
        if (is_derived(left) or is_derived(right)) and operation not in _BITWISE:
            if isinstance(left, float) and is_derived(left) and type(right) is np.float64:
                right = float(right)  # which it is, so the left operand takes it
            if not (isinstance(left, np.generic) or isinstance(right, np.generic)):
                left, right = bare(left), bare(right)
        if operation in _DIVISIONS:
            if is_integer(left) and is_integer(right) and right == 0:
                raise Fault("integer division or modulo by zero")
        elif operation is operator.pow and is_integer(left) and is_integer(right) and right < 0:
            raise Fault(f"an integer can't be raised to the negative power {right}")

        if type(left) in _PYTHON_INTEGERS and type(right) in _PYTHON_INTEGERS:
            return self.settle(_of_integers(operation, left, right))
        if type(left) in PYTHON_NUMBERS and type(right) in PYTHON_NUMBERS:
            return self.settle(_of_floats(operation, self._as_operand(left), self._as_operand(right)))
        return self.apply(operation, left, right)

    def _as_operand(self, value: Any) -> Any:
        """An int that meets a float becomes one first."""
        is_converted = self.float32 and type(value) is int and value == wrap(value)
        return float(np.float32(np.int64(value))) if is_converted else self.rounded(value)

    def call(self, function: Operator, *operands: Any, **named: Any) -> Any:
        """Calls one of NumPy's functions that may take more than numbers."""
        result = function(*operands, **named)
        is_widened = type(result) in _NARROW and not any(type(one) in _NARROW for one in (*operands, *named.values()))
        return _NARROW[type(result)](result) if self.float32 and is_widened else result

    def apply(self, function: Operator, *operands: Any) -> Any:
        """Calls one of NumPy's operators or functions."""
        if any(isinstance(operand, TIMES) for operand in operands):
            return function(*operands)
        try:
            result = function(*map(self.rounded, operands)) if self.float32 else function(*operands)
        except OverflowError:
            kind = self.promote(*map(type, operands))
            for operand in operands:
                converted(operand, kind)
            raise
        if self.float32 and type(result) in _NARROW and not any(type(operand) in _NARROW for operand in operands):
            return function(*(np.complex64(x) if np.iscomplexobj(x) else np.float32(x) for x in operands))
        return result


def _of_integers(operation: Operator, left: int, right: int) -> Any:
    if operation in (operator.lshift, operator.rshift) and right < 0:
        raise Fault(f"negative shift count {right}")
    growth = {operator.pow: (abs(left).bit_length() - 1) * right, operator.lshift: left and right}
    if growth.get(operation, 0) > _MAX_INT_BITS:
        raise Fault(_TOO_LONG)
    return _of_floats(operation, left, right) if operation is operator.truediv else operation(left, right)


def _of_floats(operation: Operator, left: Any, right: Any) -> Any:
    """Python's result, or NumPy's where Python would raise or turn complex."""
    is_complex = complex in (type(left), type(right))
    try:
        result = operation(left, right)
        if is_complex or type(result) is not complex:
            return result
    except (ZeroDivisionError, OverflowError):
        pass
    kind = np.complex128 if is_complex else np.float64
    result = operation(kind(left), kind(right))
    return tuple(part.item() for part in result) if isinstance(result, tuple) else result.item()
