"""Cholesky's, QR, eigenvalue and singular value decompositions.

The last two use Jacobi's rotations, which take the same steps for every matrix and so suit work-items in lockstep.
Matrices are scaled by powers of two, which is exact, so that no square overflows or is lost.

Rotations stop when the values have converged, which says nothing of their derivatives. So those rotations count as
constants, and a derivative takes further sweeps whose angles are zero but have derivatives.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from manycore.compiler.frontend.prelude import floats
from manycore.compiler.frontend.prelude.routines.entries import inner, over, ratio, real_type, size, swap_if, times
from manycore.compiler.frontend.prelude.routines.protocol import span
from manycore.lang.gradients import is_active, is_differentiated, stop_gradient, surrogate

_MAX_SWEEPS = 60  # convergence is quadratic, and takes about 4 for a 3 by 3 matrix and 10 for 100 by 100
_HEADROOM = 16  # bits below the root of the largest float, for sums of squares to grow into
_FINAL_SWEEPS = 2  # one for each order of derivative
_ROUNDING = 32  # units in the last place of the largest entry, within which two values count as equal


class QRResult(NamedTuple):
    Q: Any
    R: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def cholesky(a: Any, upper: bool) -> tuple[Any, Any]:
    """The factor, and whether there is one."""
    order, is_definite = len(a), np.True_
    factor = np.zeros((order, order), a.dtype)
    given, lower = (a.T, factor.T) if upper else (a, factor)
    for i in span(0, order):
        square = given[i, i].real
        for j in span(0, i):
            rest = given[i, j]
            for k in span(0, j):
                rest -= lower[i, k] * lower[j, k].conjugate()
            lower[i, j] = over(rest, lower[j, j].real)
            square -= inner(lower[i, j], lower[i, j])
        is_definite &= ~(square <= 0)
        lower[i, i] = np.sqrt(square)
    return factor, is_definite


# Scaling


def _largest(x: Any, start: int = 0) -> Any:
    """The largest part of a vector's entries, or NaN."""
    found = real_type(x)(0)
    for k in span(start, len(x)):
        found = np.maximum(found, np.maximum(abs(x[k].real), abs(x[k].imag)) if x.dtype.kind == "c" else abs(x[k]))
    return found


def _normalize(m: Any) -> tuple[Any, Any]:
    """Scales a matrix to as large as is safe, or fills it with NaN. Gives the factor back, and its new largest part."""
    largest = real_type(m)(0)
    for i in span(0, len(m)):
        largest = np.maximum(largest, _largest(m[i]))
    most = np.finfo(m.dtype).maxexp  # cotangents shrink as the values grow, so they need room too
    factor, inverse = floats.scales(largest, most // 8 if is_differentiated() else most // 2 - _HEADROOM)
    factor += _zero_or_nan(largest)
    for i in span(0, len(m)):
        _scale(m[i], factor)
    return inverse, largest * (factor if factor == factor else 1)


def _zero_or_nan(x: Any) -> Any:
    return x.dtype.type(0) if math.isfinite(x) else x.dtype.type(math.nan)


def _scale(x: Any, factor: Any) -> None:
    for k in span(0, len(x)):
        x[k] = times(x[k], factor)


def _squares(x: Any, start: int, factor: Any) -> Any:
    total = inner(times(x[start], factor), times(x[start], factor))
    for k in span(start + 1, len(x)):
        total += inner(times(x[k], factor), times(x[k], factor))
    return total


def identity(rows: int, columns: int, dtype: Any, zero: Any) -> Any:
    found = np.full((rows, columns), zero, dtype)
    for k in span(0, min(rows, columns)):
        found[k, k] = zero + 1
    return found


# Where there is no derivative


def _mixture(a: Any) -> Any:
    """A zero that changes with every entry of a matrix."""
    total = real_type(a)(0)
    for i in span(0, len(a)):
        for j in span(0, a.shape[1]):
            total = total * 0.8317 + (a[i, j].real + a[i, j].imag * 0.3719 if a.dtype.kind == "c" else a[i, j])
    return total - stop_gradient(total)


def _spoil(holds: Any, x: Any, mixture: Any) -> bool:
    """Makes the derivatives of a vector's entries NaN, where `holds`. Tells whether the kernel has a use for them."""
    change = mixture * (mixture.dtype.type(math.nan) if holds else 0)
    for k in span(0, len(x)):
        x[k] = surrogate(x[k], x[k] + (x.dtype.type(complex(change, change)) if x.dtype.kind == "c" else change))
    return is_active(change)


def _spoil_repeated(values: Any, matrices: tuple[Any, ...], tolerance: Any, mixture: Any) -> None:
    """A repeated value has no second derivative, and its vector has none at all.

    If the vector is used, the value loses its first too. In `V f(L) V.T` at a root of f, the vector's cotangent is
    zero, and yet a term is missing.
    """
    for p in span(0, len(values)):
        before, after = values[max(p - 1, 0)], values[min(p + 1, len(values) - 1)]
        is_repeated = (p > 0) & (abs(values[p] - before) <= 2 * tolerance)
        is_repeated |= (p + 1 < len(values)) & (abs(values[p] - after) <= 2 * tolerance)
        values[p] = surrogate(values[p], values[p] + (abs(mixture) ** 1.5 if is_repeated else 0))
        is_used = False
        for m in matrices:
            is_used |= _spoil(is_repeated, m[:, p], mixture)
        _spoil(is_repeated & is_used, values[p : p + 1], mixture)


def _tolerance(largest: Any) -> Any:
    return _ROUNDING * np.finfo(largest.dtype).eps * largest


# Householder's reflections


def _reflect(x: Any, mirror: Any, k: int, weight: Any) -> None:
    """Takes `weight * v * (v.H @ x)` from `x`, where `v` is 0 before `k`, 1 at `k`, and then as `mirror`."""
    along = x[k]
    for i in span(k + 1, len(x)):
        along += mirror[i].conjugate() * x[i]
    along *= weight
    x[k] -= along
    for i in span(k + 1, len(x)):
        x[i] -= along * mirror[i]


def _count_reflections(m: Any) -> int:
    """The last row has nothing below it, and needs one only to become real."""
    return int(min(len(m) - (m.dtype.kind != "c"), m.shape[1]))


def _triangulate(m: Any) -> Any:
    """Leaves R in the upper triangle and the mirrors below it, with LAPACK's signs. Gives the mirrors' weights."""
    weights = np.zeros(m.shape[1], m.dtype)
    for k in span(0, _count_reflections(m)):
        column = m[:, k]
        stays = (_largest(column, k + 1) == 0) & (column[k].imag == 0)
        stays &= (column[k] == 0) | (not is_differentiated())  # a reflection changes signs, but has a derivative
        factor, inverse = floats.scales(_largest(column, k), 0)
        head = times(column[k], factor)
        norm = np.copysign(np.sqrt(_squares(column, k, factor)), head.real)
        pivot = m.dtype.type(1) if stays else head + norm
        for i in span(k + 1, len(m)):
            column[i] = ratio(times(column[i], factor), pivot)
        weights[k] = m.dtype.type(0) if stays else over(pivot, norm)
        column[k] = column[k] if stays else m.dtype.type(-norm * inverse)
        for j in span(k + 1, m.shape[1]):
            _reflect(m[:, j], column, k, weights[k].conjugate())
    return weights


def _apply_reflections(m: Any, weights: Any, q: Any) -> None:
    """Multiplies a diagonal matrix by Q."""
    for k in reversed(span(0, _count_reflections(m))):
        for j in span(k, q.shape[1]):
            _reflect(q[:, j], m[:, k], k, weights[k])


def qr(a: Any, mode: str) -> Any:
    (rows, columns), m = a.shape, a.copy()
    inverses = np.zeros(columns, real_type(a))
    for j in span(0, columns):
        factor, inverses[j] = floats.scales(_largest(m[:, j]), 0)
        _scale(m[:, j], factor)
    weights = _triangulate(m)
    rank = rows if mode == "complete" else min(rows, columns)
    r = np.zeros((rank, columns), a.dtype)
    for i in span(0, rank):
        for j in span(i, columns):
            r[i, j] = times(m[i, j], inverses[j])
    if mode == "r":
        if is_differentiated():
            _mend(m, weights, (r,), _mixture(a))
        return r
    q = identity(rows, rank, a.dtype, real_type(a)(0))
    _apply_reflections(m, weights, q)
    if is_differentiated():
        _mend(m, weights, (r, q.T), _mixture(a))
    return QRResult(q, r)


def _mend(m: Any, weights: Any, factors: tuple[Any, ...], mixture: Any) -> None:
    """Undoes the reflections that only a derivative takes. The factors' rows from a zero pivot on have none."""
    is_deficient, count = np.False_, _count_reflections(m)
    for k in span(0, len(factors[0])):
        pivot = min(k, m.shape[1] - 1)
        is_deficient |= (k < count) & (m[pivot, pivot] == 0)
        is_needless = (k < count) & (weights[pivot] == 2) & (_largest(m[:, pivot], pivot + 1) == 0)
        for factor in factors:
            _scale(factor[k], real_type(m)(-1 if is_needless else 1))
            _spoil(is_deficient, factor[k], mixture)


# Jacobi's rotations


def _is_coupled(first: Any, second: Any, coupling: Any) -> Any:
    """Whether the Hermitian matrix [[first, coupling], [..., second]] is further from diagonal than rounding."""
    limits = np.finfo(first.dtype)
    return size(coupling) > limits.eps * (abs(first) + abs(second)) + limits.tiny


def _rotation(first: Any, second: Any, coupling: Any, is_final: Any, tolerance: Any) -> tuple[Any, Any, Any]:
    """The cosine, sine and tangent of the least angle that makes that matrix diagonal."""
    turns = is_final & (abs(second - first) > tolerance)
    smooth = over(coupling, second - first) if turns else coupling.dtype.type(0)
    gap = (second - first) * 0.5
    factor = floats.scales(abs(gap) + size(coupling), 0)[0]
    gap, scaled = gap * factor, times(coupling, factor)
    tangent = over(scaled, gap + np.copysign(np.sqrt(gap * gap + inner(scaled, scaled)), gap))
    tangent = surrogate(tangent if _is_coupled(first, second, coupling) else coupling.dtype.type(0), smooth)
    cosine = 1 / np.sqrt(1 + inner(tangent, tangent))
    return cosine, times(tangent, cosine), tangent


def _rotated(x: Any, y: Any, cosine: Any, sine: Any) -> tuple[Any, Any]:
    return times(x, cosine) - sine.conjugate() * y, times(y, cosine) + sine * x


def _rotated_block(first: Any, second: Any, coupling: Any, cosine: Any, sine: Any) -> tuple[Any, Any, Any]:
    """The Hermitian matrix after any rotation, rather than only one that makes it diagonal."""
    kept, moved, mixed = cosine * cosine, inner(sine, sine), 2 * cosine * inner(sine, coupling)
    rest = times(sine, cosine * (first - second)) + times(coupling, kept) - sine * sine * coupling.conjugate()
    return kept * first + moved * second - mixed, kept * second + moved * first + mixed, rest


def _rotate_columns(m: Any, p: int, q: int, cosine: Any, sine: Any) -> None:
    for k in span(0, len(m)):
        m[k, p], m[k, q] = _rotated(m[k, p], m[k, q], cosine, sine)


def _sort(values: Any, descends: bool, matrices: tuple[Any, ...]) -> None:
    """Sorts the matrices' columns along with the values."""
    for p in span(0, len(values)):
        for q in span(p + 1, len(values)):
            swaps = values[q] > values[p] if descends else values[q] < values[p]
            values[p], values[q] = (values[q], values[p]) if swaps else (values[p], values[q])
            for m in matrices:
                swap_if(swaps, m[:, p], m[:, q])


def hermitian(a: Any, upper: bool) -> Any:
    """The matrix that one triangle stands for."""
    m = np.zeros(a.shape, a.dtype)
    for p in span(0, len(a)):
        m[p, p] = a[p, p].real
        for q in span(p + 1, len(a)):
            m[p, q] = a[p, q] if upper else a[q, p].conjugate()
            m[q, p] = m[p, q].conjugate()
    return m


def eigh(a: Any, upper: bool, has_vectors: bool) -> Any:
    """The diagonal is kept in `values`, and the rest in the upper triangle of `m`."""
    order, m = len(a), hermitian(a, upper)
    inverse, largest = _normalize(m)
    values = np.zeros(order, real_type(a))
    for p in span(0, order):
        values[p] = m[p, p].real
    vectors: Any = (identity(order, order, a.dtype, _zero_or_nan(largest)),) if has_vectors else ()
    finals, tolerance = 0, _tolerance(largest)
    for _ in range(_MAX_SWEEPS):
        is_coupled = np.False_
        for p in span(0, order):
            for q in span(p + 1, order):
                is_coupled |= _is_coupled(values[p], values[q], m[p, q])
        finals += int(~is_coupled)
        if ~is_coupled & ((finals > _FINAL_SWEEPS) | (not is_differentiated())):
            break
        for p in span(0, order):
            for q in span(p + 1, order):
                cosine, sine, tangent = _rotation(values[p], values[q], m[p, q], ~is_coupled, tolerance)
                first, second, rest = _rotated_block(values[p], values[q], m[p, q], cosine, sine)
                shift = inner(tangent, m[p, q])
                values[p], values[q] = surrogate(values[p] - shift, first), surrogate(values[q] + shift, second)
                m[p, q] = surrogate(m.dtype.type(0), rest)
                _rotate_columns(m[:p], p, q, cosine, sine)
                for k in span(p + 1, q):
                    mirrored, m[k, q] = _rotated(m[p, k].conjugate(), m[k, q], cosine, sine)
                    m[p, k] = mirrored.conjugate()
                for k in span(q + 1, order):
                    m[p, k], m[q, k] = _rotated(m[p, k], m[q, k], cosine, sine.conjugate())
                for v in vectors:
                    _rotate_columns(v, p, q, cosine, sine)
    _sort(values, False, vectors)
    if is_differentiated():
        _spoil_repeated(values, vectors, tolerance, _mixture(a))
    _scale(values, inverse)
    return EighResult(values, vectors[0]) if has_vectors else values


def _gram(m: Any, p: int, q: int) -> tuple[Any, Any, Any]:
    """The products of two columns with themselves, and with each other."""
    first, second, coupling = inner(m[0, p], m[0, p]), inner(m[0, q], m[0, q]), m[0, p].conjugate() * m[0, q]
    for k in span(1, len(m)):
        x, y = m[k, p], m[k, q]
        first, second, coupling = first + inner(x, x), second + inner(y, y), coupling + x.conjugate() * y
    return first, second, coupling


def svd(a: Any, is_full: bool, has_vectors: bool) -> tuple[Any, Any]:
    """The result, and whether there is one.

    Rotations make the columns orthogonal. QR then gives their directions, and makes up those of columns that vanish.
    """
    is_tall = a.shape[0] >= a.shape[1]
    m = (a if is_tall else a.T).copy()
    rows, columns = m.shape
    inverse, largest = _normalize(m)
    vectors: Any = (identity(columns, columns, a.dtype, _zero_or_nan(largest)),) if has_vectors else ()
    finals, tolerance = 0, _tolerance(largest)
    for _ in range(_MAX_SWEEPS):
        is_coupled = np.False_
        for p in span(0, columns):
            for q in span(p + 1, columns):
                is_coupled |= _is_coupled(*_gram(m, p, q))
        finals += int(~is_coupled)
        if ~is_coupled & ((finals > _FINAL_SWEEPS) | (not is_differentiated())):
            break
        for p in span(0, columns):
            for q in span(p + 1, columns):
                first, second, coupling = _gram(m, p, q)
                of_squares = tolerance * (np.sqrt(first) + np.sqrt(second))
                cosine, sine, _ = _rotation(first, second, coupling, ~is_coupled, of_squares)
                for each in (m, *vectors):
                    _rotate_columns(each, p, q, cosine, sine)
    values = np.zeros(columns, real_type(a))
    for p in span(0, columns):
        factor, back = floats.scales(_largest(m[:, p]), 0)
        values[p] = np.sqrt(_squares(m[:, p], 0, factor)) * back
    _sort(values, True, (m, *vectors) if has_vectors else ())
    if not has_vectors:
        if is_differentiated():
            _spoil_repeated(values, (), tolerance, _mixture(a))
        _scale(values, inverse)
        return values, largest == largest
    weights = _triangulate(m)
    u = identity(rows, rows if is_full else columns, a.dtype, _zero_or_nan(largest))
    for p in span(0, columns):
        u[p, p] = -u[p, p] if m[p, p].real < 0 else u[p, p]
    _apply_reflections(m, weights, u)
    if is_differentiated():
        mixture = _mixture(a)
        _spoil_repeated(values, (u, *vectors), tolerance, mixture)
        for p in span(0, u.shape[1] if columns else 0):
            _spoil(values[min(p, columns - 1)] <= tolerance, u[:, p], mixture)
    _scale(values, inverse)
    v = vectors[0].conj()
    return SVDResult(u, values, v.T) if is_tall else SVDResult(v, values, u.T), largest == largest
