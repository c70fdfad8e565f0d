"""Conversions that must round exactly as NumPy and ml_dtypes do.

To reach a 16-bit float with one rounding, a number first becomes a float32 "rounded to odd": where that is inexact,
its last bit is set. It can then never be mistaken for a tie.
"""

from typing import Any

import numpy as np

from manycore.lang import bitcast


def _make_odd(near: Any, is_short: Any, is_beyond: Any) -> Any:
    bits = bitcast(near, np.uint32) - np.uint32(is_beyond)
    return bitcast(bits | np.uint32(is_short | is_beyond), np.float32)


def double_to_odd(x: Any) -> Any:
    near = np.float32(x)
    size = abs(np.float64(near))
    return _make_odd(near, size < abs(x), size > abs(x))


def integer_to_odd(n: Any) -> Any:
    near = np.float32(n)
    back = n.dtype.type(near)
    return _make_odd(near, back < n if n > 0 else back > n, back > n if n > 0 else back < n)


def python_int_to_single(n: int) -> Any:
    """NumPy makes a float64 of a Python int first, which rounds those of over 53 bits. This needs no float64."""
    if (n >= -(2**53)) & (n <= 2**53):
        return np.float32(np.int64(n))
    size = np.uint64(abs(n))
    dropped = size >> 53
    for shift in (1, 2, 4, 8):
        dropped |= dropped >> shift
    is_odd = (size & (dropped + 1)) != 0
    near = np.float32((size + (dropped >> 1) + np.uint64(is_odd & (dropped != 0))) & ~dropped)
    return -near if n < 0 else near
