"""Factorisations, inverses and the solutions of linear systems."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from manycore.errors import ArgumentError, MatrixError
from manycore.numpy import shapes
from manycore.numpy.datatypes import real_type, result_type
from manycore.numpy.functions import composite, new
from manycore.numpy.linalg import stacks
from manycore.ops import checks, views
from manycore.runtime.creation import asarray

QR_MODES = ("reduced", "complete", "r")


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _upper_cholesky(a: Any) -> Any:
    return np.linalg.cholesky(a, upper=True)


@composite()
def cholesky(x: Any, /, *, upper: bool = False) -> Any:
    dtype = stacks.check("cholesky", x, is_square=True)
    return stacks.apply(_upper_cholesky if upper else np.linalg.cholesky, x, [(x.shape[-2:], dtype)])[0]


@composite()
def det(x: Any, /) -> Any:
    return stacks.apply(np.linalg.det, x, [((), stacks.check("det", x, is_square=True))])[0]


def _sign_and_logarithm(a: Any) -> Any:
    """Elimination with partial pivoting, since kernels lack `np.linalg.slogdet`."""
    m, sign, total = a.copy(), a.dtype.type(1), abs(a.dtype.type(0))
    for k in range(len(m)):
        for i in range(k + 1, len(m)):
            if abs(m[i, k]) > abs(m[k, k]):
                sign = -sign
                for j in range(k, len(m)):
                    m[k, j], m[i, j] = m[i, j], m[k, j]
        if m[k, k] == 0:
            return a.dtype.type(0), total.dtype.type(-math.inf)
        sign, total = (
            sign * (m[k, k] / abs(m[k, k]) if a.dtype.kind == "c" else np.sign(m[k, k])),
            total + np.log(abs(m[k, k])),
        )
        for i in range(k + 1, len(m)):
            factor = 1 if m[i, k] == m[k, k] else m[i, k] / m[k, k]  # so that equal complex rows cancel
            for j in range(k + 1, len(m)):
                m[i, j] -= factor * m[k, j]
    return sign, total


@composite()
def slogdet(x: Any, /) -> SlogdetResult:
    dtype = stacks.check("slogdet", x, is_square=True)
    results = [((), dtype), ((), real_type(dtype))]
    return SlogdetResult(*stacks.apply(np.linalg.slogdet, x, results, own=_sign_and_logarithm))


@composite()
def inv(x: Any, /) -> Any:
    return stacks.apply(np.linalg.inv, x, [(x.shape[-2:], stacks.check("inv", x, is_square=True))])[0]


@composite("x1 x2")
def solve(x1: Any, x2: Any, /) -> Any:
    """`x2` is one vector, or else a stack of matrices whose columns are the right-hand sides."""
    dtype = result_type(stacks.check("solve", x1, is_square=True), stacks.element_type("solve", x2))
    columns, stack = x2[:, None] if x2.ndim == 1 else x2, checks.broadcast_shape(x1.shape[:-2], x2.shape[:-2])
    if not x2.ndim or columns.shape[-2] != x1.shape[-1] or stack is None:
        raise ArgumentError(f"linalg.solve can't take the shapes {x1.shape} and {x2.shape}")
    order, width = columns.shape[-2:]
    # Each right-hand side has a work-item, which eliminates for itself.
    if not stacks.suits_kernels(x1, math.prod(stack) // max(width, 1)):
        return stacks.by_lapack(np.linalg.solve, [x1, x2], [new(x1, (*stack, *x2.shape[-2:]), dtype)])[0]
    matrices = views.stretched(x1[..., None, :, :], (*stack, width, order, order))
    sides = views.stretched(shapes.matrix_transpose(columns), (*stack, width, order))
    (found,) = stacks.by_kernel(np.linalg.solve, [matrices, sides], [new(x1, sides.shape, dtype)])
    return found[..., 0, :] if x2.ndim == 1 else shapes.matrix_transpose(found)


@composite()
def qr(x: Any, /, mode: str = "reduced") -> Any:
    """The mode "r" gives only R."""
    dtype = stacks.check("qr", x)
    if not isinstance(mode, str) or mode not in QR_MODES:
        raise ArgumentError(f'`mode` of linalg.qr must be "reduced", "complete" or "r", not {mode!r}')
    height, width = x.shape[-2:]
    rank = height if mode == "complete" else min(height, width)
    found = stacks.apply(np.linalg.qr, x, [((height, rank), dtype), ((rank, width), dtype)][mode == "r" :], mode)
    return found[0] if mode == "r" else QRResult(*found)


def _triangle(name: str, given: Any) -> str:
    if not isinstance(given, str) or given.upper() not in ("L", "U"):
        raise ArgumentError(f'`UPLO` of linalg.{name} must be "L" or "U", not {given!r}')
    return given.upper()


@composite()
def eigh(x: Any, /, UPLO: str = "L") -> EighResult:
    dtype = stacks.check("eigh", x, is_square=True)
    results = [(x.shape[-1:], real_type(dtype)), (x.shape[-2:], dtype)]
    return EighResult(*stacks.apply(np.linalg.eigh, x, results, _triangle("eigh", UPLO)))


@composite()
def eigvalsh(x: Any, /, UPLO: str = "L") -> Any:
    dtype = stacks.check("eigvalsh", x, is_square=True)
    return stacks.apply(np.linalg.eigvalsh, x, [(x.shape[-1:], real_type(dtype))], _triangle("eigvalsh", UPLO))[0]


@composite()
def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Without `compute_uv` it gives only the singular values."""
    dtype = stacks.check("svd", x, is_square=bool(hermitian))
    (height, width), rank = x.shape[-2:], min(x.shape[-2:])
    left, right = ((height, height), (width, width)) if full_matrices else ((height, rank), (rank, width))
    values = (rank,), real_type(dtype)
    results = [(left, dtype), values, (right, dtype)] if compute_uv else [values]
    found = stacks.apply(np.linalg.svd, x, results, bool(full_matrices), bool(compute_uv), bool(hermitian))
    return SVDResult(*found) if compute_uv else found[0]


def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@composite(waits=True)
def eig(x: Any, /) -> EigResult:
    """The results are complex even if the eigenvalues are real, as the standard says."""
    dtype = result_type(stacks.check("eig", x, is_square=True), 1j)
    return EigResult(*(asarray(each, dtype, device=x.device) for each in stacks.on_host(np.linalg.eig, [x])))


@composite(waits=True)
def eigvals(x: Any, /) -> Any:
    """The result is complex even if the eigenvalues are real, as the standard says."""
    dtype = result_type(stacks.check("eigvals", x, is_square=True), 1j)
    return asarray(stacks.on_host(np.linalg.eigvals, [x])[0], dtype, device=x.device)


@composite("a b", waits=True)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, int, Any]:
    """The solution, the sums of the squared residuals, the rank and the singular values."""
    stacks.element_type("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise MatrixError(f"linalg.lstsq can't take the shapes {a.shape} and {b.shape}")
    found = stacks.on_host(np.linalg.lstsq, [a, b], rcond)
    solution, residuals, values = (asarray(found[n], device=a.device) for n in (0, 1, 3))
    return solution, residuals, int(found[2]), values
