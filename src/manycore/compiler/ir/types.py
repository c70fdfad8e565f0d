"""The scalar types of the IR. The 16-bit floats and the complex types exist only at the high level."""

from __future__ import annotations

from enum import Enum
from functools import cached_property
from string import ascii_lowercase
from typing import Any

import numpy as np

from manycore import dtypes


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
    F16 = "float16"
    BF16 = "bfloat16"
    C64 = "complex64"
    C128 = "complex128"

    def __init__(self, name: str) -> None:
        self.bits: int = int(name.lstrip(ascii_lowercase) or 8)
        self.size: int = self.bits // 8
        self.is_float: bool = "float" in name
        self.is_half: bool = self.is_float and self.bits == 16
        self.is_complex: bool = "complex" in name
        self.is_signed: bool = name.startswith("int")
        self.is_integer: bool = "int" in name
        # The range of an integer type.
        self.lowest: int = -(1 << self.bits - 1) if self.is_signed else 0
        self.highest: int = 1 if name == "bool" else self.lowest + (1 << self.bits) - 1

    __hash__ = object.__hash__

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.bfloat16() if self is Type.BF16 else np.dtype(self.value)

    @cached_property
    def part(self) -> Type:
        """The type of a number's real part."""
        return Type(f"float{self.bits // 2}") if self.is_complex else self

    @staticmethod
    def integer(bits: int, signed: bool) -> Type:
        return Type(f"{'int' if signed else 'uint'}{bits}")

    def wrap(self, number: Any) -> Any:
        """The value of this type that `number` becomes: integers wrap and floats round."""
        if self is Type.BOOL:
            return bool(number)
        if self.is_integer:
            return (int(number) - self.lowest) % (1 << self.bits) + self.lowest
        with np.errstate(over="ignore"):
            return complex(self.dtype.type(number)) if self.is_complex else float(self.dtype.type(number))


BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, F16, BF16, C64, C128 = Type
LOW_TYPES = tuple(type for type in Type if not (type.is_half or type.is_complex))
