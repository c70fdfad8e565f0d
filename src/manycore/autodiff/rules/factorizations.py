"""The functions of `linalg` that may go to LAPACK. Where one reads a single triangle, its gradient lies in that."""

from __future__ import annotations

from typing import Any, NoReturn

import manycore.numpy as xp
from manycore.autodiff.calls import constant, linear, partial, rule_of
from manycore.autodiff.rules.references import through
from manycore.errors import GradientError
from manycore.numpy import linalg
from manycore.numpy.products import conjugated
from manycore.runtime.memory.layout import Axes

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


def _over_gaps(matrices: Any, values: Any) -> Any:
    """Element (i, j) over `values[j] - values[i]`, and a diagonal of zeros. Equal values give no finite derivative."""
    eye = _eye(matrices)
    return xp.where(eye, 0, matrices / xp.where(eye, 1, values[..., None, :] - values[..., None]))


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
    return (g * conjugated(result))[..., None, None] * _h(linalg.inv(x))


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
def _eigh(g: Any, result: Any, UPLO: str, reached: list[bool]) -> Any:
    values, vectors = result
    found = vectors * g[0][..., None, :]
    if reached[1]:
        if vectors.dtype.kind == "c":
            _refuse(_NO_PHASE.format("linalg.eigh"))
        found = found + vectors @ _over_gaps(vectors.mT @ g[1], values)
    return _in_triangle(found @ _h(vectors), UPLO)


@partial(linalg.eigvalsh, "x")
def _eigvalsh(g: Any, x: Any, UPLO: str) -> Any:
    return _eigh([g], linalg.eigh(x, UPLO), UPLO, [True, False])


@partial(linalg.eig, "x")
def _eig(g: Any, result: Any, reached: list[bool]) -> Any:
    if reached[1]:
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
def _qr(g: Any, x: Any, result: Any, mode: str) -> Any:
    height, width = x.shape[-2:]
    if mode == "complete" and height > width:
        _refuse('linalg.qr of a tall matrix in the mode "complete", whose last columns are arbitrary')
    q, r = linalg.qr(x) if mode == "r" else result
    of_q, of_r = (xp.zeros_like(q), xp.triu(g)) if mode == "r" else (g[0], xp.triu(g[1]))
    rest = of_r[..., height:]  # of the columns past the square
    of_q = of_q + x[..., height:] @ _h(rest) if width > height else of_q
    r, of_r = r[..., :height], of_r[..., :height]
    square = _h(linalg.solve(r, _h(of_q + q @ _from_lower(r @ _h(of_r) - _h(of_q) @ q))))
    return xp.concat((square, q @ rest), axis=-1) if width > height else square


@partial(linalg.svd, "x")
def _svd(g: Any, x: Any, result: Any, full_matrices: Any, compute_uv: Any, reached: list[bool]) -> Any:
    (height, width), rank = x.shape[-2:], min(x.shape[-2:])
    u, values, vh = result if compute_uv else linalg.svd(x, full_matrices=False)
    found = (u[..., :rank] * (g[1] if compute_uv else g)[..., None, :]) @ vh[..., :rank, :]
    if not compute_uv or not (reached[0] or reached[2]):
        return found
    if x.dtype.kind == "c":
        _refuse(_NO_PHASE.format("linalg.svd"))
    if full_matrices and height != width:
        _refuse("the full vectors of linalg.svd, of which the last are arbitrary. Pass `full_matrices=False`")
    rows, columns = values[..., None], values[..., None, :]
    left, right = u.mT @ g[0], vh @ g[2].mT
    found = found + u @ _over_gaps((left - left.mT) * columns + rows * (right - right.mT), values * values) @ vh
    if height > rank:
        found = found + (g[0] - u @ left) / columns @ vh
    if width > rank:
        found = found + u / columns @ (g[2] - right.mT @ vh)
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
