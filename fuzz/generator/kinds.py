"""The types of numbers: Python's weak ones, and NumPy's."""

from __future__ import annotations

import functools

import ml_dtypes
import numpy as np

from manycore.interpreter.numbers import Arithmetic

Kind = type

SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
INTEGERS = (*SIGNED, *UNSIGNED)
FLOATS = (float, np.float16, ml_dtypes.bfloat16, np.float32, np.float64)
COMPLEX = (np.complex64, np.complex128)
ATOMIC = (np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64)
HALVES = (np.float16, ml_dtypes.bfloat16)
WEIGHTED = (np.bool_, *INTEGERS, *FLOATS, *COMPLEX, *[np.float32] * 5, *[np.int32] * 3, np.uint8)
NAMED: dict[str, Kind] = {kind.__name__: kind for kind in (int, *WEIGHTED)}


def spell(kind: Kind) -> str:
    if kind is np.bool_:
        return "np.bool_"
    return {"numpy": "np.", "ml_dtypes": "ml_dtypes."}.get(kind.__module__, "") + kind.__name__


def is_integer(kind: Kind) -> bool:
    return kind is int or kind in INTEGERS


def bits(kind: Kind) -> int:
    return 8 * np.dtype(kind).itemsize


@functools.cache
def promoted(left: Kind, right: Kind, float32: bool) -> Kind | None:
    """None where a kernel may not mix them."""
    if np.uint64 in (left, right) and (left in SIGNED or right in SIGNED):
        return None
    return Arithmetic(float32).promote(left, right)
