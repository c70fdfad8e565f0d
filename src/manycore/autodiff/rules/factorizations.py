"""The functions of `linalg` that may go to LAPACK. Where one reads a single triangle, its gradient lies in that."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import manycore.numpy as xp
from manycore.autodiff.calls import constant, linear, partial, rule_of
from manycore.autodiff.rules.references import through
from manycore.errors import GradientError
from manycore.numpy import linalg
from manycore.numpy.products import conjugated
from manycore.runtime import recording
from manycore.runtime.memory.layout import Axes

_ROUNDING = 32  # units in the last place of the largest value, as in kernels
_NO_PHASE = "the vectors that {} gives for complex numbers, whose phases are arbitrary"


def _refuse(what: str) -> NoReturn:
    raise GradientError(f"there is no derivative of {what}")


def _h(matrices: Any) -> Any:
    """The conjugate transposes."""
    return conjugated(matrices.mT)


def _eye(matrices: Any) -> Any:
    return xp.eye(matrices.shape[-1], dtype=bool, device=matrices.device)


def _from_lower(matrices: Any) -> Any:
    """The Hermitian matrices with these lower triangles."""
    below = xp.tril(matrices, k=-1)
    return below + _h(below) + xp.where(_eye(matrices), matrices.real, 0)


def _to_lower(g: Any) -> Any:
    """The adjoint of `_from_lower`."""
    return xp.tril(g + _h(g), k=-1) + xp.where(_eye(g), g.real, 0)


def _along(used: Any, axis: int) -> Any:
    """For each column or each row, whether any element is used. A bool stands for all."""
    return used if isinstance(used, bool) else xp.any(used, axis)


def _rounding(values: Any) -> Any:
    """Within this, two of a matrix's values count as equal."""
    return _ROUNDING * float(xp.finfo(values.dtype).eps) * xp.max(abs(values), -1, keepdims=True, initial=0)


def _inverse(divisors: Any, is_zero: Any, is_used: Any) -> Any:
    """Where a divisor is zero, a vector has no derivative. That is no matter if nothing was computed from it."""
    found = xp.where(is_zero, math.nan, 1 / xp.where(is_zero, 1, divisors))
    return found if is_used is True else xp.where(is_used, found, 0)


def _inverse_gaps(values: Any, used: Any) -> Any:
    """Element (i, j) is 1 over `values[j] - values[i]`, as vector j needs it. The diagonal has zeros."""
    gaps = values[..., None, :] - values[..., None]
    is_used = ~_eye(gaps) & (used if isinstance(used, bool) else used[..., None, :])
    return _inverse(gaps, abs(gaps) <= _rounding(values)[..., None], is_used)


@partial(linalg.solve, "x1 x2")
def _solve(g: Any, x1: Any, x2_shape: Axes, result: Any, wanted: list[str]) -> Any:
    is_vector = len(x2_shape) == 1
    g, result = (g[..., None], result[..., None]) if is_vector else (g, result)
    sides = linalg.solve(_h(x1), g)
    return -(sides @ _h(result)) if "x1" in wanted else None, sides[..., 0] if is_vector else sides


@partial(linalg.inv, "x")
def _inv(g: Any, result: Any) -> Any:
    return -(_h(result) @ g @ _h(result))


@partial(linalg.pinv, "x")
def _pinv(g: Any, x: Any, result: Any) -> Any:
    """It holds where the rank doesn't change."""
    turned = _h(result)
    left, right = _h(g) @ result @ turned, turned @ result @ _h(g)
    return left - x @ (result @ left) + right - (right @ result) @ x - turned @ g @ turned


@partial(linalg.det, "x")
def _det(g: Any, x: Any, result: Any) -> Any:
    if x.shape[-1] == 2:  # small matrices have cofactors that hold for singular ones too
        signs = xp.where(_eye(x), 1, -1).astype(x.dtype)
        return g[..., None, None] * conjugated(xp.flip(x, (-2, -1))) * signs
    if x.shape[-1] == 3:
        return g[..., None, None] * conjugated(xp.cross(xp.roll(x, -1, -2), xp.roll(x, 1, -2)))
    if recording.current() or not xp.any(result == 0):
        return (g * conjugated(result))[..., None, None] * _h(linalg.inv(x))
    is_singular = (result == 0)[..., None, None]
    inverses = linalg.inv(xp.where(is_singular, _eye(x), x))
    distinct = _eye(x) * xp.arange(1, x.shape[-1] + 1, dtype=x.real.dtype, device=x.device)
    cofactors = _cofactors(xp.where(is_singular & xp.all(xp.isfinite(x), (-2, -1), keepdims=True), x, distinct))
    return g[..., None, None] * xp.where(is_singular, cofactors, conjugated(result)[..., None, None] * _h(inverses))


def _cofactors(x: Any) -> Any:
    """Their conjugates, with no division."""
    u, values, vh = linalg.svd(x)
    others = xp.prod(xp.where(_eye(x), 1, values[..., None, :]), -1)
    return conjugated(linalg.det(u @ vh))[..., None, None] * (u * others[..., None, :]) @ vh


@partial(linalg.slogdet, "x")
def _slogdet(g: Any, x: Any, result: Any) -> Any:
    total = g[1] + 1j * (conjugated(result[0]) * g[0]).imag if x.dtype.kind == "c" else g[1]
    return total[..., None, None] * _h(linalg.inv(x))


@partial(linalg.cholesky, "x")
def _cholesky(g: Any, result: Any, upper: Any) -> Any:
    g, factor = (_h(g), _h(result)) if upper else (g, result)
    middle = _from_lower(_h(factor) @ xp.tril(g)) / 2
    found = _to_lower(linalg.solve(_h(factor), _h(linalg.solve(_h(factor), middle))))
    return _h(found) if upper else found


def _in_triangle(g: Any, triangle: str) -> Any:
    return _to_lower(g) if triangle.upper() == "L" else _h(_to_lower(g))


@partial(linalg.eigh, "x")
def _eigh(g: Any, result: Any, UPLO: str, used: list[Any]) -> Any:
    values, vectors = result
    found = vectors * g[0][..., None, :]
    if used[1] is not False:
        if vectors.dtype.kind == "c":
            _refuse(_NO_PHASE.format("linalg.eigh"))
        found = found + vectors @ ((vectors.mT @ g[1]) * _inverse_gaps(values, _along(used[1], -2)))
    return _in_triangle(found @ _h(vectors), UPLO)


@partial(linalg.eigvalsh, "x")
def _eigvalsh(g: Any, x: Any, UPLO: str) -> Any:
    return _eigh([g], linalg.eigh(x, UPLO), UPLO, [True, False])


@partial(linalg.eig, "x")
def _eig(g: Any, result: Any, used: list[Any]) -> Any:
    if used[1] is not False:
        _refuse("the vectors that linalg.eig gives, whose phases are arbitrary. Use `eigvals` or `eigh`")
    turned = _h(result[1])
    return linalg.solve(turned, g[0][..., None] * turned)


@partial(linalg.eigvals, "x")
def _eigvals(g: Any, x: Any, result: Any) -> Any:
    values, vectors = linalg.eig(x)
    gaps = abs(result[..., None] - values[..., None, :])
    nearest = gaps == xp.min(gaps, -1, keepdims=True)  # since LAPACK promises no order
    shares = xp.sum(g[..., None] * nearest / xp.sum(nearest, -1, g.real.dtype, keepdims=True), -2)
    return _eig([shares], (values, vectors), [True, False])


@partial(linalg.qr, "x")
def _qr(g: Any, x: Any, result: Any, mode: str, used: list[Any]) -> Any:
    height, width = x.shape[-2:]
    if mode == "complete" and height > width:
        _refuse('linalg.qr of a tall matrix in the mode "complete", whose last columns are arbitrary')
    q, r = linalg.qr(x) if mode == "r" else result
    of_q, of_r = (xp.zeros_like(q), xp.triu(g)) if mode == "r" else (g[0], xp.triu(g[1]))
    # The columns past the last vector that is used decide none of those, so they need not be independent.
    rank, columns = r.shape[-2], xp.arange(width, device=x.device)
    is_used = _along(used[-1], -1) | (mode != "r" and _along(used[0], -2))
    decides = columns < xp.max(xp.where(is_used, columns[:rank] + 1, 0), -1, keepdims=True, initial=0)[..., None]
    rest, of_r = xp.where(decides, 0, of_r), xp.where(decides, of_r, 0)[..., :rank]
    r, of_q = xp.where(decides[..., :rank], r[..., :rank], _eye(q)), of_q + x @ _h(rest)
    found = q @ rest
    found[..., :rank] += _h(linalg.solve(r, _h(of_q + q @ _from_lower(r @ _h(of_r) - _h(of_q) @ q))))
    return found


@partial(linalg.svd, "x")
def _svd(g: Any, x: Any, result: Any, full_matrices: Any, compute_uv: Any, used: list[Any]) -> Any:
    (height, width), rank = x.shape[-2:], min(x.shape[-2:])
    u, values, vh = result if compute_uv else linalg.svd(x, full_matrices=False)
    found = (u[..., :rank] * (g[1] if compute_uv else g)[..., None, :]) @ vh[..., :rank, :]
    if not compute_uv or (used[0] is False and used[2] is False):
        return found
    if x.dtype.kind == "c":
        _refuse(_NO_PHASE.format("linalg.svd"))
    if full_matrices and height != width:
        _refuse("the full vectors of linalg.svd, of which the last are arbitrary. Pass `full_matrices=False`")
    rows, columns, is_zero = values[..., None], values[..., None, :], values <= _rounding(values)
    left, right, of_u, of_v = u.mT @ g[0], vh @ g[2].mT, _along(used[0], -2), _along(used[2], -1)
    sums = xp.where(rows + columns == 0, 1, rows + columns)
    turns = [each * (_inverse_gaps(values, is_used) / sums) for each, is_used in ((left, of_u), (right, of_v))]
    found = found + u @ ((turns[0] + turns[0].mT) * columns + rows * (turns[1] + turns[1].mT)) @ vh
    if height > rank:
        found = found + (g[0] - u @ left) * _inverse(values, is_zero, of_u)[..., None, :] @ vh
    if width > rank:
        found = found + u @ (_inverse(values, is_zero, of_v)[..., None] * (g[2] - right.mT @ vh))
    return found


@partial(linalg.lstsq, "a b")
def _lstsq(g: Any, a: Any, b: Any, rcond: Any, wanted: list[str]) -> Any:
    eps = float(xp.finfo(g[0].dtype).eps)

    def solved(a: Any, b: Any) -> Any:
        solution = linalg.pinv(a, rtol=eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond) @ b
        misses = b - a @ solution
        squares = xp.sum((misses * conjugated(misses)).real, 0).reshape(-1)
        return solution, squares[: g[1].size], linalg.svdvals(a)

    return through(solved, g, wanted, a=a, b=b)


for _function in (linalg.svd, linalg.pinv):
    rule_of(_function).adjust = lambda arguments: not arguments.get("hermitian")
constant(linalg.pinv, "rtol")
linear(linalg.solve, "x2")
