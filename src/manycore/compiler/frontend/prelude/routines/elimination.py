"""Gaussian elimination with partial pivoting.

A system is a square matrix with its right-hand sides, if any, as further columns.
"""

import math
from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude import floats
from manycore.compiler.frontend.prelude.routines.entries import ratio, size, swap_if, times
from manycore.compiler.frontend.prelude.routines.protocol import rarely, span
from manycore.lang.gradients import is_differentiated, surrogate

_EXPONENT_OF_ZERO = -(2**20)  # below that of any other number, however often it is multiplied here


def eliminate(system: Any, inverts: bool, has_determinant: bool) -> tuple[Any, Any, Any]:
    """The solutions, the determinant if that is wanted, and whether the matrix is singular.

    An inverse has many columns, so it multiplies by the pivots' reciprocals.
    """
    order, one = len(system), system.dtype.type(1)
    limit = 2.0 ** (np.finfo(system.dtype).maxexp // 4 - 2)
    m, determinant, is_moderate, total = system.copy(), one, np.True_, size(one)
    x = m[:, order:]
    for i in span(0, order):
        for j in span(0, order):
            total += size(m[i, j])
    for k in span(0, order):
        for i in span(k + 1, order):
            swaps = size(m[i, k]) > size(m[k, k])
            for row, other in ((m[k, :order], m[i, :order]), (x[k], x[i])):
                swap_if(swaps, row, other)
            determinant = -determinant if swaps else determinant
        is_moderate &= (size(m[k, k]) > 1 / limit) & (size(m[k, k]) < limit * limit)
        if has_determinant:
            determinant *= m[k, k]
            is_moderate &= size(determinant) > limit**-4
        for i in span(k + 1, order):
            factor = ratio(m[i, k], m[k, k])
            _subtract_row(m[i, :order], factor, m[k, :order], k + 1)
            _subtract_row(x[i], factor, x[k], 0)
    x = x.copy()
    for k in reversed(span(0, order)):
        for j in span(0, x.shape[1]):
            x[k, j] = x[k, j] * (one / m[k, k]) if inverts else x[k, j] / m[k, k]
        for i in span(0, k):
            _subtract_row(x[i], m[i, k], x[k], 0)
    # An overflow anywhere in the substitution reaches the first row.
    is_moderate &= (total < limit) & np.isfinite(x[: min(order, 1)]).all() & np.isfinite(determinant)
    determinant, is_singular = rarely(~is_moderate, (determinant, False), _eliminate_unbounded, system, x)
    return x, determinant, is_singular


def _subtract_row(row: Any, factor: Any, other: Any, start: int) -> None:
    for j in span(start, len(row)):
        row[j] -= factor * other[j]


def _scaled(x: Any, exponent: int) -> Any:
    if x.dtype.kind != "c":
        return floats.ldexp(x, exponent)
    return x.dtype.type(complex(floats.ldexp(x.real, exponent), floats.ldexp(x.imag, exponent)))


def _aligned(x: Any, exponent: int) -> Any:
    """A fraction times `2**exponent`, to add to another or compare with it. Past 2**100, one is lost anyway."""
    return times(x, floats.power_of_two(x.real, min(max(exponent, -100), 100)))


def _split(x: Any, exponent: int) -> tuple[Any, int]:
    """`x * 2**exponent` as a fraction near 1 and an exponent."""
    if x.dtype.kind != "c":
        fraction, own = floats.frexp(x)
    else:
        own = floats.frexp(max(abs(x.real), abs(x.imag)))[1]
        fraction = _scaled(x, -own)
    return fraction, _EXPONENT_OF_ZERO if x == 0 else exponent + own


def _eliminate_unbounded(system: Any, x: Any) -> tuple[Any, bool]:
    """The same, with each number's exponent kept apart so that nothing overflows or underflows. It is seldom run.

    A zero has no exponent for its derivative, so the solutions keep the derivatives that they have.
    """
    order, width = system.shape
    shape = max(order, 4), max(width, 5)  # large enough to stay in memory, which takes less code to index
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
            rival = _aligned(size(m[i, k]), int(exponents[i, k] - exponents[k, k]))
            if (rival > size(m[k, k])) | math.isnan(rival):
                determinant = -determinant
                for j in range(width):
                    m[k, j], m[i, j] = m[i, j], m[k, j]
                    exponents[k, j], exponents[i, j] = exponents[i, j], exponents[k, j]
        if step < order:
            determinant, twos = _split(determinant * m[k, k], twos + int(exponents[k, k]))
            is_singular |= bool(m[k, k] == 0)
        for i in range(k + 1 if step < order else 0, order if step < order else k):
            factor = m[i, k] if m[i, k] == 0 else ratio(m[i, k], m[k, k])
            for j in range(k + 1 if step < order else order, width):
                own, other = int(exponents[i, j]), int(exponents[i, k] - exponents[k, k] + exponents[k, j])
                top = max(own, other)
                difference = _aligned(m[i, j], own - top) - _aligned(factor * m[k, j], other - top)
                m[i, j], exponents[i, j] = _split(difference, top)
    for i in range(order):
        for j in range(order, width):
            m[i, j] = _scaled(m[i, j] / m[i, i], int(exponents[i, j] - exponents[i, i]))
    x[:] = surrogate(m[:order, order:width], x)
    determinant = smooth = system.dtype.type(0) if is_singular else _scaled(determinant, twos)
    if width == order and is_differentiated():
        m[:order, :width] = system
        smooth = _smooth_determinant(m, order)
    return surrogate(determinant, smooth), is_singular


def _smooth_determinant(m: Any, order: int) -> Any:
    """With the first two derivatives of a singular matrix too. Complete pivoting leaves the zero pivots to the end."""
    determinant = m.dtype.type(1)
    for k in range(order - 2):
        row = column = k
        for i in range(k, order):
            for j in range(k, order):
                if size(m[i, j]) > size(m[row, column]):
                    row, column = i, j
        for j in range(order):
            m[k, j], m[row, j] = m[row, j], m[k, j]
        for i in range(order):
            m[i, k], m[i, column] = m[i, column], m[i, k]
        determinant *= m[k, k] if (row == k) == (column == k) else -m[k, k]
        for i in range(k + 1, order):
            factor = m[i, k] if m[k, k] == 0 else ratio(m[i, k], m[k, k])
            for j in range(k + 1, order):
                m[i, j] -= factor * m[k, j]
    k = max(order - 2, 0)
    return determinant * (m[k, k] * m[k + 1, k + 1] - m[k, k + 1] * m[k + 1, k]) if order > 1 else m[0, 0]
