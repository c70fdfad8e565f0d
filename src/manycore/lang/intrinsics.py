"""Helpers for manycore's own kernels, which the optimiser is known to treat specially. They are not public."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore.lang.arithmetic import bitcast


def never_negative(index: Any) -> Any:
    """The same NumPy integer, from which range analysis learns that the index doesn't count from the end."""
    return index & (1 << 8 * index.itemsize - 1) - 1


def small_index(index: Any) -> Any:
    """The same index, which is below 2**20. Range analysis then knows that too, and narrows its arithmetic."""
    return index & 0xFFFFF


def low_bfloat16(pair: Any) -> Any:
    return bitcast(pair << 16, np.float32)


def high_bfloat16(pair: Any) -> Any:
    return bitcast(pair & 0xFFFF_0000, np.float32)


def add_pair_products(total: Any, x: Any, y: Any) -> Any:
    """Adds the dot product of two pairs of bfloat16s. Under `fastmath`, AVX-512 BF16 does it in one instruction."""
    return total + low_bfloat16(x) * low_bfloat16(y) + high_bfloat16(x) * high_bfloat16(y)
