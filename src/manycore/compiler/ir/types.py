"""The scalar types of the IR.

Complex numbers are pairs of floats. A float16 or bfloat16 is a `U16` in memory and an `F32` in registers.
"""

from __future__ import annotations

from enum import Enum
from typing import Any

import numpy as np


class Type(Enum):
    BOOL = "bool"
    I8 = "int8"
    I16 = "int16"
    I32 = "int32"
    I64 = "int64"
    U8 = "uint8"
    U16 = "uint16"
    U32 = "uint32"
    U64 = "uint64"
    F32 = "float32"
    F64 = "float64"

    def __init__(self, name: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(name)
        self.size: int = self.dtype.itemsize
        self.bits: int = 8 * self.size
        self.is_float: bool = self.dtype.kind == "f"
        self.is_signed: bool = self.dtype.kind == "i"
        self.is_integer: bool = self.dtype.kind in "iu"
        # The range of an integer type.
        self.lowest: int = -(1 << self.bits - 1) if self.is_signed else 0
        self.highest: int = 1 if name == "bool" else self.lowest + (1 << self.bits) - 1

    __hash__ = object.__hash__

    @staticmethod
    def integer(bits: int, signed: bool) -> Type:
        return Type(f"{'int' if signed else 'uint'}{bits}")

    def wrap(self, number: int | float) -> int | float:
        """The value of this type that `number` becomes: integers wrap and floats round."""
        if self is Type.BOOL:
            return bool(number)
        if self.is_integer:
            return (int(number) - self.lowest) % (1 << self.bits) + self.lowest
        with np.errstate(over="ignore"):
            return float(self.dtype.type(number))


BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 = Type
