"""Norms of vectors and of matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from manycore import ops
from manycore.errors import ArgumentError
from manycore.numpy import elementwise, shapes
from manycore.numpy.datatypes import floating, real_type
from manycore.numpy.functions import as_type, composite, mapped, number
from manycore.numpy.linalg import factorizations
from manycore.ops.arithmetic import working_type
from manycore.ops.jobs import Buffer
from manycore.runtime.internal import is_dense


def _size(x: Any, dtype: Any) -> Any:
    return abs(x) if x.dtype.kind == "c" else abs(dtype.type(x))


def _square(x: Any, dtype: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else dtype.type(x) * dtype.type(x)


def _power(x: Any, exponent: Any) -> Any:
    return _size(x, exponent.dtype) ** exponent


def _root(total: Any, exponent: Any, dtype: Any) -> Any:
    return dtype.type(np.sqrt(total) if exponent is None else total**exponent)


def _sum_of_squares(x: Buffer, axes: tuple[int, ...], keepdims: bool) -> Buffer:
    """Where the vectors are dense, a dot product needs no array of the squares."""
    working, kept = working_type(real_type(floating(x.dtype))), x.ndim - len(axes)
    if x.dtype != working or not is_dense(x) or any(axis < kept for axis in axes):
        return ops.sum(mapped(_square, working, x, working), axes, keepdims=keepdims)
    rows = x.reshape((math.prod(x.shape[:kept]), math.prod(x.shape[kept:])))
    return ops.gemm(rows[:, None], rows[:, :, None]).reshape(x.shape[:kept] + (1,) * (len(axes) * bool(keepdims)))


@composite()
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if not isinstance(ord, numbers.Real | None):
        raise ArgumentError(f"`ord` must be a number for vectors, not {ord!r}")
    axes = tuple(range(x.ndim) if axis is None else shapes.listed_axes(axis, x.ndim))
    dtype = real_type(floating(x.dtype))
    working = working_type(dtype)
    if ord is None or ord == 2:
        return mapped(_root, dtype, _sum_of_squares(x, axes, keepdims), None, dtype)
    if ord == 0:
        return as_type(ops.sum(elementwise.not_equal(x, 0), axes, keepdims=keepdims), dtype)
    if ord == 1 or abs(ord) == math.inf:
        return as_type(_reduced(mapped(_size, working, x, working), axes, keepdims, ord), dtype)
    total = ops.sum(mapped(_power, working, x, number(ord, working)), axes, keepdims=keepdims)
    return mapped(_root, dtype, total, number(1 / ord, working), dtype)


def _reduced(sizes: Buffer, axes: Any, keepdims: bool, ord: Any) -> Buffer:
    """The norm 1, inf or -inf of numbers that are not negative."""
    if ord == 1:
        return ops.sum(sizes, axes, keepdims=keepdims)
    return ops.max(sizes, axes, keepdims=keepdims, initial=0) if ord > 0 else ops.min(sizes, axes, keepdims=keepdims)


def _matrix_norm(x: Buffer, axis: tuple[int, int], keepdims: bool, ord: Any) -> Buffer:
    matrices = shapes.moveaxis(x, axis, (-2, -1))
    if ord in (None, "fro", "f"):
        found = vector_norm(matrices, axis=(-2, -1))
    elif ord in ("nuc", 2, -2):
        found = _reduced(factorizations.svdvals(matrices), -1, False, 1 if ord == "nuc" else ord * math.inf)
    elif ord in (1, -1, math.inf, -math.inf):
        found = _reduced(vector_norm(matrices, axis=-2 if abs(ord) == 1 else -1, ord=1), -1, False, ord * math.inf)
    else:
        raise ArgumentError(f'`ord` must be "fro", "nuc", or plus or minus 1, 2 or inf for matrices, not {ord!r}')
    return shapes.expand_dims(found, axis) if keepdims else found


@composite()
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _matrix_norm(x, (-2, -1), keepdims, ord)


@composite()
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A `vector_norm` along one axis, or a `matrix_norm` along two. By default, the 2-norm of all the elements."""
    axes = range(x.ndim) if axis is None else shapes.listed_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ArgumentError(f"linalg.norm takes one axis or two, not {len(axes)}")
    return _matrix_norm(x, (axes[0], axes[1]), keepdims, ord)
