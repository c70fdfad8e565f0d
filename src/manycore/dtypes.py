"""The element types of arrays and kernels. They are NumPy's own, and `ml_dtypes.bfloat16`."""

from __future__ import annotations

from typing import Any

import numpy as np

NAMES = "bool, int8 to int64, uint8 to uint64, float16, bfloat16, float32, float64, complex64 and complex128"

_SIZES = {"b": (1,), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16)}


def bfloat16() -> np.dtype[Any]:
    """The bfloat16 type. This imports `ml_dtypes`, which is slow, so prefer `is_bfloat16` for a test."""
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def promoted(*types: Any) -> np.dtype[Any]:
    """NumPy's promotion of dtypes, and of Python's classes of numbers, which are weak.

    bfloat16 ranks with float16, and the two together make float32.
    """
    strong = [each for each in types if isinstance(each, np.dtype)]
    ranked = (np.dtype(np.float16) if is_bfloat16(dtype) else dtype for dtype in strong)
    result: np.dtype[Any] = np.result_type(*ranked, *(each() for each in types if isinstance(each, type)))
    if result == np.float16 and any(map(is_bfloat16, strong)):
        return np.dtype(np.float32) if np.dtype(np.float16) in strong else bfloat16()
    return result


def is_element(dtype: np.dtype[Any]) -> bool:
    """Whether kernels can work on arrays of `dtype`, byte order aside."""
    if dtype.isbuiltin == 2:  # registered by another library, under any kind that it likes
        return is_bfloat16(dtype)
    return dtype.itemsize in _SIZES.get(dtype.kind, ())


def is_time(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "mM"


def is_field(dtype: np.dtype[Any], depth: int = 16) -> bool:
    """Whether kernels can work on a field of this type."""
    return is_element(dtype.base) or (is_time(dtype.base) and dtype.base.isnative) or is_record(dtype.base, depth)


def is_record(dtype: np.dtype[Any], depth: int = 16) -> bool:
    """Whether `dtype` is structured, with a field that kernels can work on within `depth` levels."""
    return any(is_field(dtype[name], depth - 1) for name in (dtype.names or ()) if depth)
