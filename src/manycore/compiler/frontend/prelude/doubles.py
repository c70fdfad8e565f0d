"""float64 arithmetic on the bits of its operands, which are uint64, for a device without float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.integers import bit_length
from manycore.lang import bitcast

_SIGN, _SIZE = np.uint64(2**63), np.uint64(2**63 - 1)
_ONE, _TWO_TO_52, _INFINITY, _NAN = np.array([1.0, 2.0**52, np.inf, np.nan]).view(np.uint64)


def _unpack(bits: Any, fraction_bits: int = 52, bias: int = 1023) -> tuple[Any, int]:
    """A finite size as `significand * 2**exponent`, with the significand's leading bit at 52, unless it is zero."""
    biased = int(bits >> fraction_bits) & (2 * bias + 1)
    significand = (bits & (2**fraction_bits - 1)) | (np.uint64(biased > 0) << fraction_bits)
    shift = 53 - bit_length(significand)
    return significand << np.uint64(shift), max(biased, 1) - bias - fraction_bits - shift


def _pack(significand: Any, exponent: int, fraction_bits: int = 52, bias: int = 1023) -> Any:
    """The bits of the float nearest to `significand * 2**exponent`, for a significand below 2**63."""
    length = bit_length(significand)
    biased = min(exponent + length - 1 + bias, 2 * bias + 1)
    dropped = np.uint64(62 - fraction_bits + max(1 - biased, 0))
    if (length == 0) | (dropped > 63):
        return np.uint64(0)
    significand <<= np.uint64(63 - length)
    kept = (significand + ((np.uint64(1) << (dropped - 1)) - 1) + ((significand >> dropped) & 1)) >> dropped
    # The leading bit of `kept` adds one to the exponent, and so does a carry out of the rounding.
    return min((np.uint64(max(biased - 1, 0)) << fraction_bits) + kept, (2 * bias + 1) << fraction_bits)


def _marked(significand: Any, remainder: Any) -> Any:
    """A set last bit keeps an inexact result from looking like a tie."""
    return significand | np.uint64(remainder != 0)


def neg(a: Any) -> Any:
    return a ^ _SIGN


def size(a: Any) -> Any:
    return a & _SIZE


def copysign(a: Any, b: Any) -> Any:
    return size(a) | (b & _SIGN)


def add(a: Any, b: Any) -> Any:
    large, small = (a, b) if size(a) >= size(b) else (b, a)
    if size(large) >= _INFINITY:
        return _NAN if small == neg(large) else large
    (first, exponent), (second, lower) = _unpack(large), _unpack(small)
    gap = np.uint64(min(exponent - lower, 63))
    second = _marked((second << 9) >> gap, (second << 9) & ((np.uint64(1) << gap) - 1))
    total = (first << 9) - second if (a ^ b) >= _SIGN else (first << 9) + second
    return a & b & _SIGN if total == 0 else copysign(_pack(total, exponent - 9), large)


def sub(a: Any, b: Any) -> Any:
    return add(a, neg(b))


def mul(a: Any, b: Any) -> Any:
    if max(size(a), size(b)) >= _INFINITY:
        return _NAN if min(size(a), size(b)) == 0 else copysign(max(size(a), size(b)), a ^ b)
    (x, first), (y, second) = _unpack(a), _unpack(b)
    mask = 2**27 - 1
    low = (x & mask) * (y & mask)
    middle = (x >> 27) * (y & mask) + (x & mask) * (y >> 27) + (low >> 27)
    product = _marked((((x >> 27) * (y >> 27)) << 10) + (middle >> 17), (middle & (2**17 - 1)) | (low & mask))
    return copysign(_pack(product, first + second + 44), a ^ b)


def div(a: Any, b: Any) -> Any:
    if (max(size(a), size(b)) >= _INFINITY) | (size(b) == 0):
        is_nan = (size(a) == size(b)) | (max(size(a), size(b)) > _INFINITY)
        return _NAN if is_nan else copysign(_INFINITY if size(a) > size(b) else 0, a ^ b)
    (remainder, first), (divisor, second) = _unpack(a), _unpack(b)
    quotient = np.uint64(0)
    for _ in range(6):
        digits, remainder = divmod(remainder << 10, divisor)
        quotient = (quotient << 10) + digits
    return copysign(_pack(_marked(quotient, remainder), first - second - 60), a ^ b)


def sqrt(a: Any) -> Any:
    if (size(a) == 0) | (a >= _INFINITY):
        return a if (size(a) == 0) | (a == _INFINITY) else _NAN
    digits, exponent = _unpack(a)
    digits <<= np.uint64(10 + (exponent & 1))
    root = remainder = np.uint64(0)
    for _ in range(56):  # a bit of the root for each two of the operand
        remainder, digits = (remainder << 2) | (digits >> 62), digits << 2
        fits = np.uint64(remainder > (root << 2))
        remainder -= fits * ((root << 2) + 1)
        root = (root << 1) | fits
    return _pack(_marked(root, remainder), (exponent >> 1) - 29)


def _rank(a: Any) -> int:
    return -int(size(a)) if a >= _SIGN else int(a)


def _is_ordered(a: Any, b: Any) -> Any:
    return max(size(a), size(b)) <= _INFINITY


def eq(a: Any, b: Any) -> Any:
    return _is_ordered(a, b) & (_rank(a) == _rank(b))


def ne(a: Any, b: Any) -> Any:
    return ~eq(a, b)


def lt(a: Any, b: Any) -> Any:
    return _is_ordered(a, b) & (_rank(a) < _rank(b))


def le(a: Any, b: Any) -> Any:
    return _is_ordered(a, b) & (_rank(a) <= _rank(b))


def rint(a: Any) -> Any:
    return a if size(a) >= _TWO_TO_52 else copysign(sub(add(size(a), _TWO_TO_52), _TWO_TO_52), a)


def trunc(a: Any) -> Any:
    fraction_bits = np.uint64(max(1023 + 52 - int(size(a) >> 52), 0))
    return a & _SIGN if size(a) < _ONE else (a >> fraction_bits) << fraction_bits


def floor(a: Any) -> Any:
    whole = trunc(a)
    return sub(whole, _ONE) if lt(a, whole) else whole


def ceil(a: Any) -> Any:
    return neg(floor(neg(a)))


def from_number(x: Any) -> Any:
    """Of a float32, an integer or a bool."""
    if x.dtype == np.float32:
        bits = np.uint64(bitcast(x, np.uint32))
        finite = _pack(*_unpack(bits, 23, 127))
        return copysign(finite if np.isfinite(x) else _INFINITY if x == x else _NAN, bits << 32)
    whole = np.uint64(0) - np.uint64(x) if x < 0 else np.uint64(x)
    bits = _pack(_marked(whole >> 1, whole & 1), 1) if whole >= _SIGN else _pack(whole, 0)
    return neg(bits) if x < 0 else bits


def to_single(a: Any) -> Any:
    bits = 0x7FC00000 if size(a) > _INFINITY else _pack(*_unpack(a), 23, 127)
    return bitcast(np.uint32(bits | ((a & _SIGN) >> 32)), np.float32)


def saturate(a: Any, integer: Any) -> Any:
    significand, exponent = _unpack(a)
    whole = significand << np.uint64(exponent) if exponent >= 0 else significand >> np.uint64(-exponent)
    lowest, highest = np.iinfo(integer).min, np.iinfo(integer).max
    limit = np.uint64(-lowest) if a >= _SIGN else np.uint64(highest)
    whole = np.uint64(0) if size(a) > _INFINITY else limit if exponent > 11 else min(whole, limit)
    return integer(np.uint64(0) - whole if a >= _SIGN else whole)


# By opcode. With `from_number`, `to_single` and `saturate`, these are all that can be done without float64.
OPERATIONS: dict[str, Callable[..., Any]] = {"abs": size} | {
    function.__name__: function
    for function in (add, sub, mul, div, neg, sqrt, copysign, eq, ne, lt, le, rint, trunc, floor, ceil)
}
MAX_DEPTH = 5  # of the constructs in any of them
