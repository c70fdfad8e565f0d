"""Products of vectors, matrices and tensors. Those that sum are views of their operands for one `gemm`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from manycore import lang, ops
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import elementwise, shapes
from manycore.numpy.datatypes import result_type
from manycore.numpy.functions import Call, DType, composite, mapped, new, traced
from manycore.ops import checks
from manycore.ops.axes import read_axis
from manycore.ops.jobs import Buffer
from manycore.ops.linalg.steps import fused
from manycore.runtime.internal import Axes

_SIDE = 32


@traced
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    """`x1 @ x2`. `dtype` is a wider type to add in and to return."""
    return ops.gemm(x1, x2, out=out) if dtype is None else ops.gemm(x1, x2, dtype=dtype, out=out)


def _lengths(x: Buffer, axes: Sequence[int]) -> Axes:
    return tuple(x.shape[axis] for axis in axes)


def contracted(
    a: Buffer, b: Buffer, summed: Sequence[Sequence[int]], stack: int = 0, dtype: DType | None = None
) -> Buffer:
    """Sums products over the `summed` axes of each. The first `stack` axes broadcast, and the others follow."""
    own = [[axis for axis in range(stack, x.ndim) if axis not in gone] for x, gone in zip((a, b), summed, strict=True)]
    (rows, columns), depth = map(_lengths, (a, b), own), _lengths(a, summed[0])
    if depth != _lengths(b, summed[1]):
        raise ArgumentError(
            f"axes {summed[0]} of the shape {a.shape} don't match axes {summed[1]} of the shape {b.shape}"
        )
    a = a.transpose((*range(stack), *own[0], *summed[0])).reshape((*a.shape[:stack], math.prod(rows), math.prod(depth)))
    b = b.transpose((*range(stack), *summed[1], *own[1])).reshape(
        (*b.shape[:stack], math.prod(depth), math.prod(columns))
    )
    product = matmul(a, b, dtype=dtype)
    return product.reshape((*product.shape[:-2], *rows, *columns))


@composite("x1 x2")
def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Any:
    """Sums products over the last `axes` of `x1` and the first of `x2`, or over a pair of lists of axes."""
    if not isinstance(axes, tuple | list):
        count = operator.index(axes)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ArgumentError(f"`axes` of tensordot must be a number or a pair, not {axes}")
    named = ([*each] if shapes.ndim(each) else each for each in axes)
    return contracted(x1, x2, [shapes.listed_axes(each, x.ndim) for each, x in zip(named, (x1, x2), strict=True)])


@composite("a b")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    """Sums products over the last axis of `a` and the last but one of `b`, or its only one."""
    if not a.ndim or not b.ndim:
        return elementwise.multiply(a, b)
    return ops.gemm(a, b) if a.ndim == 1 or b.ndim <= 2 else contracted(a, b, ([a.ndim - 1], [b.ndim - 2]))


@composite("a b")
def inner(a: Any, b: Any, /) -> Any:
    """Sums products over the last axis of each."""
    return contracted(a, b, ([a.ndim - 1], [b.ndim - 1])) if a.ndim and b.ndim else elementwise.multiply(a, b)


@composite("a b")
def outer(a: Any, b: Any, out: Any = None) -> Any:
    """Each element of `a` times each of `b`, as a matrix."""
    return elementwise.multiply(a.reshape(-1)[:, None], b.reshape(-1))


@composite("a b")
def kron(a: Any, b: Any) -> Any:
    """A copy of `b` for each element of `a`, times that element."""
    count = max(a.ndim, b.ndim)
    a, b = (x[(*[None] * (count - x.ndim), ...)] for x in (a, b))
    blocks = elementwise.multiply(a[(*[shapes.EVERY, None] * count, ...)], b[(*[None, shapes.EVERY] * count, ...)])
    return blocks.reshape([outer * inner for outer, inner in zip(a.shape, b.shape, strict=True)])


def conjugated(x: Buffer) -> Buffer:
    return elementwise.conj(x) if x.dtype.kind == "c" else x


@composite("x1 x2")
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1) -> Any:
    """The dot products of vectors along `axis`, those of `x1` being conjugated. The other axes broadcast."""
    a, b = shapes.moveaxis(x1, axis, -1), shapes.moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1] or checks.broadcast_shape(a.shape, b.shape) is None:
        raise ArgumentError(f"vecdot can't pair the vectors along axis {axis} of the shapes {x1.shape} and {x2.shape}")
    return ops.gemm(conjugated(a)[..., None, :], b[..., None])[..., 0, 0]


@fused
def multiply_conjugated(a: Any, b: Any, sums: Any) -> None:
    """An item takes a column of a square, which spares a long vector its conjugated copy."""
    square, column, total = lang.global_id(0), lang.global_id(1), sums.dtype.type(0)
    for row in range(_SIDE):
        total += a[square, row, column].conjugate() * b[square, row, column]
    sums[square, column] = total


@composite("a b")
def vdot(a: Any, b: Any, /) -> Any:
    """The dot product of all the elements, those of `a` being conjugated."""
    if a.size != b.size:
        raise ArgumentError(f"vdot needs as many elements in each array, not the shapes {a.shape} and {b.shape}")
    a, b = a.reshape(-1), b.reshape(-1)
    if a.dtype.kind != "c" or a.dtype != b.dtype or a.size < 16 * _SIDE**2:
        return ops.gemm(conjugated(a), b)
    cut = a.size // _SIDE**2 * _SIDE**2
    parts = new(a, (cut // _SIDE + 1,))
    with Call("vdot", a, b) as job:
        squares, sums = (x[:cut].reshape(-1, _SIDE, _SIDE) for x in (a, b)), parts[:-1].reshape(-1, _SIDE)
        job.launch(multiply_conjugated, *squares, sums, grid=sums.shape)
    ops.gemm(conjugated(a[cut:]), b[cut:], out=parts[-1, ...])
    return ops.sum(parts)


def _minor(a: Any, b: Any, c: Any, d: Any, dtype: Any) -> Any:
    return dtype.type(a) * dtype.type(b) - dtype.type(c) * dtype.type(d)


@composite("x1 x2")
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The cross products of vectors of three elements along `axis`. The other axes broadcast."""
    a, b, dtype = shapes.moveaxis(x1, axis, -1), shapes.moveaxis(x2, axis, -1), result_type(x1.dtype, x2.dtype)
    shape = checks.broadcast_shape(a.shape, b.shape)
    if a.shape[-1] != 3 or b.shape[-1] != 3 or shape is None:
        raise ArgumentError(f"cross needs vectors of 3 along axis {axis}, not the shapes {x1.shape} and {x2.shape}")
    if dtype.kind == "b":
        raise ArgumentTypeError("cross can't take bools")
    result = new(a, shape, dtype)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        mapped(_minor, dtype, a[..., j], b[..., k], a[..., k], b[..., j], dtype, out=result[..., i])
    return shapes.moveaxis(result, -1, read_axis(axis, result.ndim))
