"""Random numbers that depend on a seed and an index alone. They work as plain Python too, outside any kernel.

A seed stands for a sequence of 32-bit words, and each function makes its number of one word. Seeds and indices are
integers of any type, taken modulo 2**64, or arrays of them.
"""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

import numpy as np

from manycore.lang import philox
from manycore.lang.elementwise import elementwise


@elementwise
def rand(seed: SupportsIndex, index: SupportsIndex) -> np.float32:
    """A float32 in [0, 1)."""
    return np.float32(philox.one(philox.uniform, _long(seed), _long(index)))


@elementwise
def randn(seed: SupportsIndex, index: SupportsIndex) -> np.float32:
    """A float32 from the standard normal distribution."""
    return np.float32(philox.one(philox.normal, _long(seed), _long(index)))


@elementwise
def randbits(seed: SupportsIndex, index: SupportsIndex) -> np.uint32:
    """A uint32."""
    return np.uint32(philox.one(philox.bits, _long(seed), _long(index)))


@elementwise
def rand4(seed: SupportsIndex, block: SupportsIndex) -> tuple[np.float32, ...]:
    """`rand` at the four indices from `4 * block`, for the cost of one."""
    return philox.four(philox.uniform, _long(seed), _long(block))


@elementwise
def randn4(seed: SupportsIndex, block: SupportsIndex) -> tuple[np.float32, ...]:
    """`randn` at the four indices from `4 * block`."""
    return philox.four(philox.normal, _long(seed), _long(block))


@elementwise
def randbits4(seed: SupportsIndex, block: SupportsIndex) -> tuple[np.uint32, ...]:
    """`randbits` at the four indices from `4 * block`, for the cost of one."""
    return philox.four(philox.bits, _long(seed), _long(block))


def _long(number: Any) -> np.uint64:
    return np.uint64(operator.index(number) % 2**64)
