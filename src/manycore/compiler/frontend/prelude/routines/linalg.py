"""`np.linalg`: what its functions take, and when they fail."""

from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines import decompositions, elimination
from manycore.compiler.frontend.prelude.routines.operands import inexact, promoted
from manycore.compiler.frontend.prelude.routines.protocol import Array, require, routine, span


def _matrix(default: Any, a: Any, name: str) -> Any:
    require(a.ndim == 2, f"in a kernel, np.linalg.{name} takes one matrix, not a {a.ndim}-D array", "Give it each a[k]")
    a = inexact(default, a)
    require(a.itemsize > 2, f"np.linalg.{name} can't take {a.dtype}", "Cast it with .astype(np.float32)")
    return a


def _square(default: Any, a: Any, name: str) -> Any:
    a = _matrix(default, a, name)
    require(len(a) == a.shape[1], f"np.linalg.{name} needs a square matrix, not the shape {a.shape}", "Slice it")
    return a


def _solutions(a: Any, columns: Any, dtype: Any, inverts: bool) -> Any:
    system = np.empty((len(a), len(a) + columns.shape[1]), dtype)
    system[:, : len(a)], system[:, len(a) :] = a, columns
    found, _, is_singular = elimination.eliminate(system, inverts, False)
    require(not is_singular, "MatrixFault: the matrix is singular")
    return found


@routine(np.linalg.det)
def det(default: Any, a: Array) -> Any:
    return elimination.eliminate(_square(default, a, "det"), False, True)[1]


@routine(np.linalg.inv)
def inv(default: Any, a: Array) -> Any:
    a = _square(default, a, "inv")
    return _solutions(a, decompositions.identity(len(a), len(a), a.dtype, 0), a.dtype, True)


@routine(np.linalg.solve)
def solve(default: Any, a: Array, b: Array) -> Any:
    a, b = _square(default, a, "solve"), inexact(default, b)
    dtype = promoted(default, a.dtype, b.dtype)
    fits = b.ndim > 0 and b.shape[max(b.ndim - 2, 0)] == len(a)
    require(fits, f"np.linalg.solve can't take the shapes {a.shape} and {b.shape}", "Give `b` as many rows as `a`")
    if b.ndim == 1:
        return _solutions(a, b[:, None], dtype, False)[:, 0]
    if b.ndim == 2:
        return _solutions(a, b, dtype, False)
    found = np.empty(b.shape, dtype)
    for k in span(0, len(b), False):
        found[k] = solve(default, a, b[k])
    return found


@routine(np.linalg.cholesky)
def cholesky(default: Any, a: Array, /, *, upper: bool = False) -> Any:
    factor, is_definite = decompositions.cholesky(_square(default, a, "cholesky"), upper)
    require(is_definite, "MatrixFault: the matrix is not positive definite")
    return factor


@routine(np.linalg.qr)
def qr(default: Any, a: Array, mode: str = "reduced") -> Any:
    is_known = mode in ("reduced", "complete", "r")
    require(is_known, f"in a kernel, np.linalg.qr has no mode {mode!r}", "Use 'reduced', 'complete' or 'r'")
    return decompositions.qr(_matrix(default, a, "qr"), mode)


def _is_upper(triangle: str) -> bool:
    require(triangle in ("L", "U", "l", "u"), f"`UPLO` can't be {triangle!r}", "Use 'L' or 'U'")
    return triangle in ("U", "u")


@routine(np.linalg.eigh)
def eigh(default: Any, a: Array, UPLO: str = "L") -> Any:
    return decompositions.eigh(_square(default, a, "eigh"), _is_upper(UPLO), True)


@routine(np.linalg.eigvalsh)
def eigvalsh(default: Any, a: Array, UPLO: str = "L") -> Any:
    return decompositions.eigh(_square(default, a, "eigvalsh"), _is_upper(UPLO), False)


@routine(np.linalg.svd)
def svd(default: Any, a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a = decompositions.hermitian(_square(default, a, "svd"), False) if hermitian else _matrix(default, a, "svd")
    found, exists = decompositions.svd(a, full_matrices, compute_uv)
    require(exists, "MatrixFault: a matrix with a NaN has no singular value decomposition")
    return found


@routine(np.linalg.svdvals)
def svdvals(default: Any, x: Array, /) -> Any:
    return svd(default, x, compute_uv=False)
