"""The types of numbers, and how they promote (NEP 50)."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.compiler import ir
from manycore.compiler.frontend.limits import Refusal

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


class NumberType:
    """A NumPy type, or one of Python's own if `weak`. Get one from `kind_of`, so that `is` compares them."""

    def __init__(self, dtype: np.dtype[Any], weak: bool) -> None:
        self.dtype = dtype
        self.weak = weak
        self.is_bfloat = dtypes.is_bfloat16(dtype)
        self.rank = 2 if self.is_bfloat else _RANKS[dtype.kind]
        self.is_bool, self.is_integer, self.is_float, self.is_complex = (self.rank == rank for rank in range(4))
        self.is_integral = self.rank <= 1
        self.is_half = self.is_float and dtype.itemsize == 2
        self.python_type: type = (bool, int, float, complex)[self.rank] if weak else dtype.type
        self.type = ir.Type(dtype.name)
        self.stored = ir.U8 if self.is_bool else self.type.part  # the type of its buffers

    @property
    def strong(self) -> NumberType:
        return kind_of(self.dtype)

    @property
    def real(self) -> NumberType:
        return kind_of(self.type.part.dtype, self.weak) if self.is_complex else self

    @property
    def complex(self) -> NumberType:
        return kind_of(np.dtype(f"c{2 * max(4, self.type.part.size)}"), self.weak)

    @property
    def working(self) -> NumberType:
        """The NumPy type that computes for this one."""
        return FLOAT32 if self.is_half else self.strong

    def holds(self, number: int) -> bool:
        return self.type.lowest <= number <= self.type.highest

    def __str__(self) -> str:
        return self.python_type.__name__ if self.weak else self.dtype.name

    @property
    def cast_name(self) -> str:
        """How a kernel casts to this type."""
        return str(self) if self.weak else f"{'ml_dtypes' if self.is_bfloat else 'np'}.{self}"


def kind_of(dtype: np.dtype[Any], weak: bool = False) -> NumberType:
    return _kind(dtype, weak)


@cache
def _kind(dtype: np.dtype[Any], weak: bool) -> NumberType:
    return NumberType(dtype if dtype.isbuiltin == 2 else np.dtype(dtype.name), weak)


BOOL, INT, FLOAT, COMPLEX = (kind_of(np.dtype(name), True) for name in ("?", "i8", "f8", "c16"))
NARROW_FLOAT = kind_of(np.dtype("f4"), True)  # Python's float under `float32=True`
BOOL_, INT8, INT32, INT64, UINT8, UINT64 = (kind_of(np.dtype(name)) for name in ("?", "i1", "i4", "i8", "u1", "u8"))
FLOAT32, FLOAT64, COMPLEX64 = (kind_of(np.dtype(name)) for name in ("f4", "f8", "c8"))


def promote(*kinds: NumberType, float32: bool) -> NumberType:
    """The type in which numbers of these types meet."""
    ordered = sorted(kinds, key=lambda kind: (kind.weak, -kind.rank))
    result = ordered[0]
    for kind in ordered[1:]:
        if kind is not result:
            result = _with_weak(result, kind) if kind.weak else _with_strong(result, kind)
    return narrowed(result, *kinds) if float32 else result


def narrowed(result: NumberType, *operands: NumberType) -> NumberType:
    """`result` under `float32=True`: float64 stays only if an operand has it."""
    if result.type.part is not ir.F64 or any(kind.type.part is ir.F64 for kind in operands):
        return result
    return kind_of((COMPLEX64 if result.is_complex else FLOAT32).dtype, result.weak)


def _with_weak(kind: NumberType, weak: NumberType) -> NumberType:
    if weak.rank <= kind.rank:
        return kind
    return kind_of(dtypes.promoted(kind.dtype, (int, float, complex)[weak.rank - 1]))


def _with_strong(a: NumberType, b: NumberType) -> NumberType:
    if a.is_integer and b.is_integer and UINT64 in (a, b) and a.type.is_signed != b.type.is_signed:
        signed = a if a.type.is_signed else b
        raise Refusal(
            f"uint64 meets {signed}, and NumPy would make float64 of them",
            "Cast one to the other's type, with np.uint64(...) or np.int64(...)",
        )
    return kind_of(dtypes.promoted(a.dtype, b.dtype))
