"""Philox4x32-10, and the numbers that are made of its words. Kernels inline this, and it runs as plain Python too.

The generator is that of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).

Devices differ in how they round, fuse and reorder floats, and in their maths functions. So all is computed in
integers, and the few steps in floats are exact.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from manycore.lang.arithmetic import bitcast

Word: TypeAlias = Any  # a uint32
Long: TypeAlias = Any  # a uint64
Block: TypeAlias = tuple[Word, Word, Word, Word]

_LOW = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = tuple(range(10))  # a loop over a tuple is unrolled

# Both interpolate at Chebyshev points, and come highest power first.
# 2**29 log2(1.5 + x / 2), for x from -1 to 1.
_LOG2 = (5540, -18601, 49520, -173547, 637874, -2391848, 9562185, -43029893, 258180335, 314049348)
# 2**28 z, where a normal is beyond -z or z with probability p, for x = (log2(1 - log2(p)) - 2.5) / 4.
_QUANTILE = (357904, 1575681, 6784019, 31966599, 119985040, 330661477, 678894235, 1203801902, 552297344)
NORMAL_BITS = 28


def block(seed: Long, number: Long, stream: Long = 0) -> Block:
    """The words for the key `seed` and the counter `number + 2**64 stream`."""
    # Words stay in the low halves of uint64 values, whatever is above them, to spare vector code its shuffles.
    a, b, c, d = number, number >> 32, np.uint64(stream), np.uint64(stream) >> 32
    for step in _ROUNDS:
        first, second = (a & _LOW) * _MULTIPLIERS[0], (c & _LOW) * _MULTIPLIERS[1]
        low_key, high_key = (seed & _LOW) + step * _KEY_STEPS[0], (seed >> 32) + step * _KEY_STEPS[1]
        a, b, c, d = (second >> 32) ^ b ^ low_key, second, (first >> 32) ^ d ^ high_key, first
    return np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)


def one(convert: Callable[[Word], Any], seed: Long, index: Long) -> Any:
    a, b, c, d = block(seed, index >> 2)
    place = np.uint32(index)
    return convert((d if place & 1 else c) if place & 2 else (b if place & 1 else a))


def four(convert: Callable[[Word], Any], seed: Long, number: Long) -> tuple[Any, ...]:
    a, b, c, d = block(seed, number)
    return convert(a), convert(b), convert(c), convert(d)


def bits(word: Word) -> Word:
    return word


def uniform(word: Word) -> np.float32:
    """The top 24 bits, which a float32 holds exactly: rounding more of them could give 1."""
    return np.float32(np.int32(word >> 8)) * 2.0**-24


def normal(word: Word) -> np.float32:
    size = normal_size(word)
    excess = size >> 24
    for shift in (1, 2, 4):
        excess |= excess >> shift
    value = np.float32(size & ~excess) * 2.0**-NORMAL_BITS  # cut to 24 digits, so there is nothing to round
    signed: np.float32 = bitcast(bitcast(value, np.uint32) | (word & 0x80000000), np.float32)
    return signed


def normal_size(word: Word) -> Any:
    """The inverse of the distribution at the low 31 bits, as an int32 with `NORMAL_BITS` bits of fraction.

    Against the logarithm of the logarithm of the probability, it is smooth enough for one short polynomial.
    """
    whole, fraction = _log2((word << 1) | 1)  # of 2**32 p
    whole, fraction = _log2(np.uint32((33 - whole) * 2**26 - (fraction >> 3)))  # of 2**26 (1 - log2(p))
    return max(np.int32(_polynomial((whole - 26) * 2**29 + fraction - 5 * 2**28, _QUANTILE)), np.int32(1))


def _log2(n: Word) -> tuple[int, int]:
    """The whole part, and 29 bits of the fraction."""
    # With the bit after the leading one cleared, no way of rounding can reach the next power of two.
    whole = (bitcast(np.float32(n & ~(n >> 1)), np.uint32) >> 23) - 127
    centred = bitcast((n << (31 - whole) << 1) ^ 0x80000000, np.int32)
    return int(whole), _polynomial(int(centred), _LOG2)


def _polynomial(x: int, coefficients: tuple[int, ...]) -> int:
    """Evaluates a polynomial in fixed point.

    `x` has 31 bits of fraction. It and every partial sum fit an int32, as the casts tell the compiler.
    """
    x, total = int(np.int32(x)), coefficients[0]
    for coefficient in coefficients[1:]:
        total = (int(np.int32(total)) * x + (coefficient << 31)) >> 31
    return int(np.int32(total))
