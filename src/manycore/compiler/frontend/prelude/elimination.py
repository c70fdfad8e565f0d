"""Gaussian elimination with partial pivoting. The debug device runs it too, as plain Python.

A system is a square matrix with its right-hand sides, if any, as further columns.
"""

import math
from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude import floats

MAX_ORDER = 4
SINGULAR = "the matrix is singular"

_ROWS = tuple(range(MAX_ORDER))  # a loop over a tuple is unrolled
_EXPONENT_OF_ZERO = -(2**20)  # below that of any other number, however often it is multiplied here


def _size(x: Any) -> Any:
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def _ratio(a: Any, b: Any) -> Any:
    """`a / b`, for operands of moderate size. Unlike NumPy's it is 1 for equal ones, so that equal rows cancel."""
    if a.dtype.kind != "c":
        return a / b
    product, square = a * b.conjugate(), b.real * b.real + b.imag * b.imag
    return a.dtype.type(complex(product.real / square, product.imag / square))


def eliminate(system: Any, inverts: bool) -> tuple[Any, Any, Any]:
    """The solutions, the determinant, and whether the matrix is singular.

    An inverse has many columns, so it multiplies by the pivots' reciprocals.
    """
    order, one = len(system), system.dtype.type(1)
    limit = 2.0 ** (np.finfo(system.dtype).maxexp // 4 - 2)  # no product of four such pivots leaves the range
    m, rows, determinant, is_moderate, total = system.copy(), _ROWS[:order], one, np.True_, _size(one)
    for i, j in np.ndindex(order, order):
        total += _size(m[i, j])
    for k in rows:
        for i in rows[k + 1 :]:
            swaps = _size(m[i, k]) > _size(m[k, k])
            m[k], m[i] = np.where(swaps, m[i], m[k]), np.where(swaps, m[k], m[i])
            determinant = -determinant if swaps else determinant
        determinant *= m[k, k]
        is_moderate &= _size(m[k, k]) > 1 / limit
        for i in rows[k + 1 :]:
            _subtract_row(m[i], _ratio(m[i, k], m[k, k]), m[k])
    x = m[:, order:].copy()
    for k in rows[::-1]:
        for (j,) in np.ndindex(x.shape[1]):
            x[k, j] = x[k, j] * (one / m[k, k]) if inverts else x[k, j] / m[k, k]
        for i in rows[:k]:
            _subtract_row(x[i], m[i, k], x[k])
    is_singular = False
    # An overflow anywhere in the substitution reaches the first row.
    if not (is_moderate & (total < limit) & np.isfinite(x[:1]).all() & np.isfinite(determinant)):
        determinant, is_singular = _eliminate_unbounded(system, x)
    return x, determinant, is_singular


def _subtract_row(row: Any, factor: Any, other: Any) -> None:
    """By elements, since NumPy may fuse the complex products of whole arrays."""
    for (j,) in np.ndindex(len(row)):
        row[j] -= factor * other[j]


def _scaled(x: Any, exponent: int) -> Any:
    if x.dtype.kind != "c":
        return floats.ldexp(x, exponent)
    return x.dtype.type(complex(floats.ldexp(x.real, exponent), floats.ldexp(x.imag, exponent)))


def _aligned(x: Any, exponent: int) -> Any:
    """A fraction times `2**exponent`, to add to another or compare with it. Past 2**100, one is lost anyway."""
    factor = floats.power_of_two(x.real, min(max(exponent, -100), 100))
    return x.dtype.type(complex(x.real * factor, x.imag * factor)) if x.dtype.kind == "c" else x * factor


def _split(x: Any, exponent: int) -> tuple[Any, int]:
    """`x * 2**exponent` as a fraction near 1 and an exponent."""
    if x.dtype.kind != "c":
        fraction, own = floats.frexp(x)
    else:
        own = floats.frexp(max(abs(x.real), abs(x.imag)))[1]
        fraction = _scaled(x, -own)
    return fraction, _EXPONENT_OF_ZERO if x == 0 else exponent + own


def _eliminate_unbounded(system: Any, x: Any) -> tuple[Any, bool]:
    """The same, with each number's exponent kept apart so that nothing overflows or underflows. It is seldom run."""
    order, width = system.shape
    shape = MAX_ORDER, max(width, MAX_ORDER + 1)  # large enough to stay in memory, which takes less code to index
    m, exponents = np.empty(shape, system.dtype), np.empty(shape, np.int32)
    m[:order, :width] = system
    for i in range(order):
        for j in range(width):
            m[i, j], exponents[i, j] = _split(m[i, j], 0)
    determinant, twos, is_singular = system.dtype.type(1), 0, False
    # The first half of the steps clears the columns below the diagonal, and the second half those above it.
    for step in range(2 * order):
        k = min(step, 2 * order - 1 - step)
        for i in range(step + 1, order):
            size = _aligned(_size(m[i, k]), int(exponents[i, k] - exponents[k, k]))
            if (size > _size(m[k, k])) | math.isnan(size):
                determinant = -determinant
                for j in range(width):
                    m[k, j], m[i, j] = m[i, j], m[k, j]
                    exponents[k, j], exponents[i, j] = exponents[i, j], exponents[k, j]
        if step < order:
            determinant, twos = determinant * m[k, k], twos + int(exponents[k, k])
            is_singular |= bool(m[k, k] == 0)
        for i in range(k + 1 if step < order else 0, order if step < order else k):
            factor = m[i, k] if m[i, k] == 0 else _ratio(m[i, k], m[k, k])
            for j in range(k + 1 if step < order else order, width):
                own, other = int(exponents[i, j]), int(exponents[i, k] - exponents[k, k] + exponents[k, j])
                top = max(own, other)
                difference = _aligned(m[i, j], own - top) - _aligned(factor * m[k, j], other - top)
                m[i, j], exponents[i, j] = _split(difference, top)
    for i in range(order):
        for j in range(order, width):
            m[i, j] = _scaled(m[i, j] / m[i, i], int(exponents[i, j] - exponents[i, i]))
    x[:] = m[:order, order:width]
    return system.dtype.type(0) if is_singular else _scaled(determinant, twos), is_singular
