"""Python ints of up to 128 bits, each as its low and its high 64. Here ints wrap."""

from typing import Any

import numpy as np

from manycore.lang import bitcast


def sign(low: int) -> int:
    """The high word of an int that fits in the low one."""
    return -int(low < 0)


def _is_below(a: int, b: int) -> bool:
    return bool(bitcast(a, np.uint64) < bitcast(b, np.uint64))


def add(a: int, a_high: int, b: int, b_high: int) -> int:
    """The high word of the sum, as `sub` and `neg` give theirs."""
    return a_high + b_high + int(_is_below(a + b, a))


def sub(a: int, a_high: int, b: int, b_high: int) -> int:
    return a_high - b_high - int(_is_below(a, b))


def neg(a: int, a_high: int) -> int:
    return sub(0, 0, a, a_high)


def mul(a: int, a_high: int, b: int, b_high: int) -> int:
    """Of operands that fit in their low words."""
    mask = 2**32 - 1
    first = (a >> 32) * (b & mask) + (((a & mask) * (b & mask) >> 32) & mask)
    second = (a & mask) * (b >> 32) + (first & mask)
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)


def shl(a: int, a_high: int, count: int, count_high: int) -> int:
    """Of such operands too, and a count of at most 64."""
    return a >> min(max(64 - count, 0), 63)


def has_room(high: int) -> bool:
    """Whether two such ints can be added."""
    return (high > -(2**61)) & (high < 2**61)


def eq(a: int, a_high: int, b: int, b_high: int) -> bool:
    return (a == b) & (a_high == b_high)


def ne(a: int, a_high: int, b: int, b_high: int) -> bool:
    return not eq(a, a_high, b, b_high)


def lt(a: int, a_high: int, b: int, b_high: int) -> bool:
    return (a_high < b_high) | ((a_high == b_high) & _is_below(a, b))


def le(a: int, a_high: int, b: int, b_high: int) -> bool:
    return not lt(b, b_high, a, a_high)


def shr(a: int, a_high: int, count: int) -> tuple[int, int]:
    if count >= 64:
        return a_high >> (count - 64), sign(a_high)
    return int(bitcast(a, np.uint64) >> bitcast(count, np.uint64)) | (a_high << (64 - count)), a_high >> count


def divide(a: int, a_high: int, b: int) -> tuple[int, int, int]:
    """The quotient's two words and the remainder, of an `a` that fits in 64 bits with or without a sign."""
    if a_high != 0:
        return a // b, sign(a // b) if b != -1 else 0, a % b
    quotient, rest = divmod(bitcast(a, np.uint64), bitcast(abs(b), np.uint64))
    if b > 0:
        return int(quotient), 0, int(rest)
    size = int(quotient) + int(rest != 0)
    return -size, -int(size != 0), int(rest) + b if rest != 0 else 0


def to_float(a: int, a_high: int, kind: Any) -> Any:
    """Of such an `a` too."""
    return kind(bitcast(a, np.uint64)) if a_high == 0 else kind(np.int64(a))


def covers(mask: int, bits: int) -> bool:
    """Whether `mask` keeps none but the low `bits`."""
    return (mask >= 0) & (mask >> min(bits, 63) == 0)


def is_mask(modulus: int, bits: int) -> bool:
    return (modulus & (modulus - 1) == 0) & (modulus > 0) & covers(modulus - 1, bits)
