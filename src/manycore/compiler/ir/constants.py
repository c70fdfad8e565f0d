"""Recognises constants and the operations behind values, and folds operations of constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.nodes import Const, Value
from manycore.compiler.ir.types import Type


def made_by(value: Value, code: str) -> tuple[Value, ...]:
    """The operands of the operation that defines `value`, if it has that code."""
    return value.op.operands if value.op and value.op.code == code else ()


def number_of(value: Value) -> Any:
    return value.number if isinstance(value, Const) else None


def evaluate(code: str, operands: tuple[Value, ...], type: Type) -> Const | None:
    """The result of a pure operation, if its operands are constants."""
    numbers = []
    for operand in operands:
        # A NaN's payload would not survive Python's floats.
        if not isinstance(operand, Const) or operand.number != operand.number:
            return None
        numbers.append(operand.number)
    if not numbers:
        return None
    source, fold = operands[0].type, opcodes.TABLE[code].fold
    if fold and not source.part.is_float and not type.part.is_float and code not in opcodes.CONVERSIONS:
        return Const(type, fold(*numbers))  # most are of integers, which need nothing of NumPy's
    with np.errstate(all="ignore"):
        if code == "bitcast":
            result = source.dtype.type(numbers[0]).view(type.dtype).item()
        elif code == "cast" and (type.is_float or not source.is_float):
            result = source.dtype.type(numbers[0]).astype(type.dtype).item()
        elif fold is None:
            return None
        else:
            result = fold(*map(source.dtype.type, numbers)).item() if source.is_float else fold(*numbers)
    return Const(type, result) if result == result else None
