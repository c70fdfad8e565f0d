"""Functions of matrices that are made of products, views and the factorisations."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from manycore import ops
from manycore.errors import ArgumentError, ArgumentTypeError, MatrixError
from manycore.numpy import elementwise, products, reductions, shapes
from manycore.numpy.creation import positions
from manycore.numpy.datatypes import real_type
from manycore.numpy.functions import as_type, composite, converted, mapped, new, store
from manycore.numpy.linalg import factorizations, stacks
from manycore.ops.jobs import Buffer


def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return shapes.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return reductions.trace(x, offset, -2, -1, dtype)


@composite("x1 x2")
def outer(x1: Any, x2: Any, /) -> Any:
    if x1.ndim != 1 or x2.ndim != 1:
        raise ArgumentError(f"linalg.outer needs two vectors, not the shapes {x1.shape} and {x2.shape}")
    return products.outer(x1, x2)


@composite()
def matrix_power(x: Any, /, n: int) -> Any:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise MatrixError(f"linalg.matrix_power needs square matrices, not the shape {x.shape}")
    if not hasattr(n, "__index__"):
        raise ArgumentTypeError(f"the exponent of linalg.matrix_power must be an int, not {n!r}")
    n = operator.index(n)
    if n == 0:
        places = positions(x, x.shape[-1])
        return store(new(x, x.shape), elementwise.equal(places[:, None], places))
    result = base = factorizations.inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        result = ops.gemm(result, result)
        result = ops.gemm(result, base) if bit == "1" else result
    return converted(x, x.dtype) if n == 1 else result


def _counts(x: Buffer, values: Buffer, rtol: Any) -> Buffer:
    """Whether each singular value is above `rtol` times the greatest of its matrix."""
    share = (
        max(x.shape[-2:]) * float(np.finfo(values.dtype).eps)
        if rtol is None
        else as_type(rtol, values.dtype)[..., None]
    )
    return elementwise.greater(values, elementwise.multiply(values[..., :1], share))


@composite("x tol rtol")
def matrix_rank(x: Any, /, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The number of singular values above `tol`, or else above `rtol` times the greatest."""
    if tol is not None and rtol is not None:
        raise ArgumentError("linalg.matrix_rank takes `tol` or `rtol`, not both")
    if x.ndim < 2:
        return as_type(reductions.any(x), np.int64)
    values = factorizations.svd(x, compute_uv=False, hermitian=hermitian)
    return ops.sum(_counts(x, values, rtol) if tol is None else elementwise.greater(values, tol[..., None]), -1)


def _divided(element: Any, value: Any, counts: Any) -> Any:
    return element.conjugate() / value if counts else element.dtype.type(0)


@composite("x rcond rtol")
def pinv(x: Any, /, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The pseudo-inverse. Singular values count as 0 up to `rtol`, or `rcond`, times the greatest."""
    stacks.check("pinv", x)
    if rcond is not None and rtol is not None:
        raise ArgumentError("linalg.pinv takes `rcond` or `rtol`, not both")
    u, values, vh = factorizations.svd(x, full_matrices=False, hermitian=hermitian)
    counts = _counts(x, values, rtol if rcond is None else rcond)
    scaled = mapped(_divided, u.dtype, u, values[..., None, :], counts[..., None, :])
    return ops.gemm(shapes.matrix_transpose(products.conjugated(vh)), shapes.matrix_transpose(scaled))


def _ratio(above: Any, below: Any) -> Any:
    return above.dtype.type(np.inf) if above == 0 and below == 0 else above / below


@composite()
def cond(x: Any, p: Any = None) -> Any:
    """The condition number, in the norm that `p` names."""
    if p not in (None, 2, -2, "fro", "nuc", 1, -1, np.inf, -np.inf):
        raise ArgumentError(f"`p` of linalg.cond must be the `ord` of a matrix norm, not {p!r}")
    dtype = real_type(stacks.check("cond", x, is_square=p not in (None, 2, -2)))
    if 0 in x.shape[-2:]:
        raise MatrixError(f"matrices of the shape {x.shape} have no condition number")
    if p not in (None, 2, -2):
        return stacks.by_lapack(np.linalg.cond, [x], [new(x, x.shape[:-2], dtype)], p)[0]
    values = factorizations.svdvals(x)
    return mapped(_ratio, dtype, *(values[..., 0], values[..., -1])[:: -1 if p == -2 else 1])


def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    """The product of a chain of matrices, in the order with the fewest multiplications. The ends may be vectors."""
    forms = [shapes.shape(x) for x in arrays]
    if len(forms) < 2:
        raise ArgumentError("linalg.multi_dot needs at least two arrays")
    if len(forms) == 2:
        return products.dot(arrays[0], arrays[1], out)
    if any(len(form) != 2 for form in forms[1:-1]) or {len(forms[0]), len(forms[-1])} - {1, 2}:
        raise MatrixError(f"linalg.multi_dot needs matrices, not the shapes {forms}")
    sides = [(1, *forms[0])[-2], *(form[0] for form in forms[1:]), (*forms[-1], 1)[1]]
    # For the arrays from `low` to before `high`: the least cost, and where the last product splits them.
    best = {(n, n + 1): (0, n) for n in range(len(forms))}
    for count in range(2, len(forms) + 1):
        for low, high in enumerate(range(count, len(forms) + 1)):
            best[low, high] = min(
                (best[low, cut][0] + best[cut, high][0] + sides[low] * sides[cut] * sides[high], cut)
                for cut in range(low + 1, high)
            )

    def product(low: int, high: int, out: Any = None) -> Any:
        cut = best[low, high][1]
        return arrays[low] if cut == low else products.matmul(product(low, cut), product(cut, high), out)

    return product(0, len(forms), out)
