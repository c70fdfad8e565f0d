"""Operations on integers. A parameter annotated `int` is Python's own."""

import math
from typing import Any

import numpy as np

from manycore.lang import bitcast

_POWERS_OF_TEN = tuple(10**n for n in range(19))


def trip_count(start: int, stop: int, step: int) -> int:
    """`len(range(start, stop, step))`, even where `stop - start` needs 65 bits."""
    low, high = (start, stop) if step > 0 else (stop, start)
    count = (_unsigned(high) - _unsigned(low) - 1) // _unsigned(abs(step)) + 1
    return int(min(count, 2**63 - 1)) if low < high else 0


def _unsigned(n: int) -> Any:
    return bitcast(n, np.uint64)


def in_range(n: int, start: int, stop: int, step: int) -> bool:
    if step > 0:
        return start <= n < stop and bool((_unsigned(n) - _unsigned(start)) % _unsigned(step) == 0)
    return stop < n <= start and bool((_unsigned(start) - _unsigned(n)) % _unsigned(-step) == 0)


def from_end(count: int, position: int) -> int:
    return count - 1 - position


def _within(position: int, length: int, low: int, high: int) -> int:
    return max(position + length, low) if position < 0 else min(position, high)


def slice_bounds(length: int, start: int | None, stop: int | None, step: int, top: int) -> tuple[int, int]:
    """The first position and the length of a slice. `top` is `length`, or `stop` if that is no greater."""
    if step > 0:
        first = 0 if start is None else _within(start, length, 0, length)
        end = length if stop is None else _within(stop, length, 0, top)
        span = end if start is None else max(end - first, 0)
    else:
        first = length - 1 if start is None else _within(start, length, -1, length - 1)
        end = -1 if stop is None else _within(stop, length, -1, length - 1)
        span = max(first - end, 0)
    size = abs(max(step, -(2**62)))
    return first, span if size == 1 else (span - 1) // size + 1


def power(base: Any, exponent: Any) -> Any:
    """`base ** exponent`. It computes no larger square than the result needs, so it overflows only if that does."""
    result = type(base)(1)
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent > 0:
            base *= base
    return result


def _product_modulo(a: Any, b: Any, modulus: Any) -> Any:
    """Of uint64 values below a modulus of at most 2**63."""
    if modulus <= 2**32:
        return a * b % modulus
    total = np.uint64(0)
    while b > 0:
        if b & 1:
            total = min(total + a, total + a - modulus)
        a = min(a + a, a + a - modulus)
        b >>= 1
    return total


def modular_power(base: int, exponent: int, modulus: int) -> int:
    size = _unsigned(abs(modulus))
    factor = _unsigned(base % modulus - min(modulus, 0)) % size
    result = np.uint64(1) % size
    while exponent > 0:
        if exponent & 1:
            result = _product_modulo(result, factor, size)
        factor = _product_modulo(factor, factor, size)
        exponent >>= 1
    return int(result) + modulus if modulus < 0 and result != 0 else int(result)


def bit_length(n: Any) -> int:
    """Of a uint64."""
    for shift in (1, 2, 4, 8, 16, 32):
        n |= n >> shift
    return int(n.bit_count())


def true_divide(a: int, b: int, doubtful: tuple[int, ...]) -> float:
    """The exact quotient, rounded once. `doubtful` are those of the two that a float might not hold."""
    is_huge = False
    for n in doubtful:
        is_huge |= (n < -(2**53)) | (n > 2**53)
    quotient = float(a) / float(b)
    if is_huge and a != 0 and b != 0:
        quotient = _long_division(a, b)
    return quotient


def _long_division(a: int, b: int) -> float:
    divisor = _unsigned(abs(b))
    quotient, remainder = divmod(_unsigned(abs(a)), divisor)
    scale = 1.0
    while quotient < 2**55:  # until there are spare bits for the rounding
        remainder += remainder
        fits = remainder >= divisor
        quotient = quotient + quotient + np.uint64(fits)
        remainder -= divisor * np.uint64(fits)
        scale *= 0.5
    size = float(quotient | np.uint64(remainder != 0)) * scale
    return -size if (a < 0) != (b < 0) else size


def excess(n: int, x: Any) -> Any:
    """A float that compares with zero as `n` compares with the float `x`."""
    near = x.dtype.type(n)
    if_equal = x.dtype.type(-1) if x >= 2.0**63 else x.dtype.type(n - int(x))
    return if_equal if near == x else near - x


def round_to_digits(n: int, digits: int) -> Any:
    unit = _POWERS_OF_TEN[max(-digits, 0)]
    quotient, remainder = divmod(n, unit)
    return (quotient + (2 * remainder + (quotient & 1) > unit)) * unit


def fmod(a: Any, b: Any) -> Any:
    remainder = a % b
    return remainder - b if remainder != 0 and (a < 0) != (b < 0) else remainder


def gcd(a: Any, b: Any) -> Any:
    """Of integers that are not negative, like `lcm`."""
    while b != 0:
        a, b = b, a % b
    return a


def lcm(a: Any, b: Any) -> Any:
    return a // max(gcd(a, b), 1) * b


def _size(n: Any) -> Any:
    return np.uint64(0) - np.uint64(n) if n < 0 else np.uint64(n)


def signed_gcd(a: Any, b: Any) -> Any:
    return gcd(_size(a), _size(b))


def signed_lcm(a: Any, b: Any) -> Any:
    return lcm(_size(a), _size(b))


def isqrt(n: Any) -> Any:
    """Of a uint64. Newton's steps fall to the root from any start above it, and the first step lands above."""
    root = np.uint64(math.sqrt(np.float32(n))) + 1
    root = (root + n // root) >> 1
    root = (root + n // max(root, 1)) >> 1
    return root - np.uint64(root > n // max(root, 1))


def permutations(n: int, k: int) -> int:
    """Any 130 factors in a row make the low 64 bits zero."""
    if k > n:
        return 0
    product = 1
    for step in range(min(k, 130)):
        product *= n - step
    return product


def combinations(n: int, k: int) -> int:
    """Each step gives a smaller binomial coefficient, so it overflows only if the result does."""
    if k > n:
        return 0
    count, result = min(k, n - k), 1
    for step in range(1, count + 1):
        common = gcd(result, step)
        result = result // common * ((n - count + step) // (step // common))
    return result
