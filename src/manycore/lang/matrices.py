"""The order in which a kernel rounds products of matrices.

NumPy leaves that to its BLAS. These work on any numbers that have `+` and `*`.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

Items = np.ndarray[Any, np.dtype[Any]]  # of objects


def products(a: Items, b: Items, zero: Any) -> Items:
    """Sums of products along the last axis, from left to right, broadcast over the other axes."""
    a, b = np.broadcast_arrays(a, b)
    sums = np.empty(a.shape[:-1], object)
    for index in np.ndindex(sums.shape):
        sums[index] = reduce(operator.add, map(operator.mul, a[index], b[index])) if a.shape[-1] else zero
    return sums


def matmul(a: Items, b: Items, zero: Any) -> Items:
    if b.ndim == 1:
        return products(a, b, zero)
    if a.ndim == 1:
        return products(a, b.swapaxes(-1, -2), zero)
    return products(a[..., None, :], b.swapaxes(-1, -2)[..., None, :, :], zero)
