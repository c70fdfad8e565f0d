"""The standard's `linalg` extension, with NumPy's arguments and a few of its other names."""

# ruff: noqa: I001

from numpy.linalg import LinAlgError

# fmt: off
from manycore.numpy.delegation import install as _install
from manycore.numpy.linalg.delegation import RULES as _RULES
from manycore.numpy.linalg.factorizations import (
    cholesky, det, eig, eigh, eigvals, eigvalsh, inv, lstsq, qr, slogdet, solve, svd, svdvals,
)
from manycore.numpy.linalg.matrices import cond, diagonal, matrix_power, matrix_rank, multi_dot, outer, pinv, trace
from manycore.numpy.linalg.norms import matrix_norm, norm, vector_norm
from manycore.numpy.products import cross, matmul, tensordot, vecdot
from manycore.numpy.shapes import matrix_transpose

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv",
    "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]
# fmt: on

_install(globals(), _RULES)
