"""Checks the arguments of `gemm`, and views them as one stack of matrices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError, OutOfRangeError
from manycore.ops import arithmetic, views
from manycore.ops.checks import broadcast_shape, broadcasts_to, kind_of, refusal
from manycore.ops.elementwise import mapping, promotion
from manycore.ops.jobs import Buffer, Job, element_type
from manycore.ops.linalg import operands
from manycore.ops.linalg.operands import DType
from manycore.ops.linalg.product import Product
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Layout, layout


class Request(NamedTuple):
    a: Buffer
    b: Buffer
    c: Buffer | None
    alpha: Any
    beta: Any
    stack: tuple[int, ...]
    shape: tuple[int, ...]  # of the result
    dtype: DType

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The rows, the depth and the columns of one product."""
        a, b = self.a, self.b
        return a.shape[-2] if a.ndim > 1 else 1, a.shape[-1], b.shape[-1] if b.ndim > 1 else 1

    @property
    def has_one_type(self) -> bool:
        return bool(self.a.dtype == self.b.dtype == self.dtype)

    def product(self, job: Job, result: Buffer) -> Product:
        a, b = job.reach(self.a), job.reach(self.b)
        lacked = (..., slice(None) if a.ndim > 1 else None, slice(None) if b.ndim > 1 else None)
        a, b = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
        a, b = (views.stretched(each, (*self.stack, *each.shape[-2:])) for each in (a, b))
        c = None if self.c is None else views.stretched(job.reach(self.c), self.shape)[lacked]
        return Product(*_restacked(a, b, c, result[lacked]), None if self.alpha == 1 else self.alpha, self.beta)


def read(job: Job, given_c: Any, alpha: Any, beta: Any, given_dtype: Any) -> Request:
    """Checks `gemm`'s arguments. It does no work on the device, so an implementation may still pass the call on."""
    (a, b), c = job.given, job.optional
    wanted = None if given_dtype is None else element_type(given_dtype)
    if mapping.is_weak(given_c):
        runtime.tracing.forbid("a number is taken for an array")
        c = np.asarray(
            _factor(job.name, "c", given_c, promotion.promoted([a, b, given_c]) if wanted is None else wanted)
        )
    beta = int(c is not None) if beta is None else beta
    if c is None and not (np.isscalar(beta) and beta == 0):
        if job.out is None:
            raise ArgumentError(f"{job.name} has a `beta` of {beta!r}, but neither a `c` nor an `out` for it to scale")
        c = runtime.converted(job.out, None) if isinstance(job.out, np.ndarray) else job.out
    stack, shape = _shapes(job, a, b, c)
    dtype = operands.common_type(a, b, c) if wanted is None else wanted
    if wanted is not None and not all(each is None or _holds(wanted, each.dtype) for each in (a, b, c)):
        raise refusal(job, f"operands that a `dtype` of {wanted.name} can hold", a=a, b=b, c=c)
    sums = _sum_type(dtype)
    factors = dtype if dtype.kind in "iu" else sums  # an int that the result can't hold would wrap
    alpha, beta = (
        runtime.compute(sums.type, runtime.compute(_factor, job.name, name, value, factors))
        for name, value in (("alpha", alpha), ("beta", beta))
    )
    # As in BLAS, a `beta` of 0 lets `c` hold anything.
    return Request(a, b, None if beta == 0 else c, alpha, beta, stack, shape, dtype)


def _holds(wide: DType, narrow: DType) -> bool:
    return dtypes.promoted(wide, narrow) == wide


def _shapes(job: Job, a: Buffer, b: Buffer, c: Buffer | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of the stack of matrices, and of the result."""
    if not a.ndim or not b.ndim:
        raise refusal(job, "operands with at least one axis", a=a, b=b)
    if a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise refusal(job, "as many columns in `a` as rows in `b`", a=a, b=b)
    stack = broadcast_shape(a.shape[:-2], b.shape[:-2])
    if stack is None:
        raise refusal(job, "leading axes that broadcast", a=a, b=b)
    shape = (*stack, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    if c is not None and not broadcasts_to(c.shape, shape):
        raise refusal(job, f"a `c` that broadcasts to the product's shape {shape}", a=a, b=b, c=c)
    return stack, shape


def _sum_type(dtype: DType) -> DType:
    """Narrow integers wrap the same whether they do so at each step or once at the end."""
    return np.dtype(np.int32) if dtype.kind in "iu" and dtype.itemsize < 4 else arithmetic.working_type(dtype)


def _factor(operator: str, name: str, value: Any, dtype: DType) -> Any:
    kind = ArgumentError
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float | complex if dtype.kind == "c" else int | float):
        try:
            with np.errstate(over="ignore"):
                factor = dtype.type(value)
            if kind_of(dtype) in "fc" or factor.item() == value:
                return factor
        except OverflowError:
            kind = OutOfRangeError
        except ValueError:
            pass
    raise kind(f"`{name}` of {operator} must be a number that {dtype} holds, not {value!r}")


def _restacked(a: Buffer, b: Buffer, c: Buffer | None, out: Buffer) -> tuple[Buffer, Buffer, Buffer | None, Buffer]:
    """Views stacks with as few leading axes as they can have, at least one. Matrices that share a `b` become one."""
    arrays = [a, b, out] if c is None else [a, b, out, c]
    places = [runtime.place_of(each) for each in arrays]
    stacks = layout.merged(*(Layout(each.address, each.shape[:-2], each.strides[:-2]) for each in places))
    # The rows are merged like one more leading axis, along which `b` doesn't move.
    with_rows = layout.merged(
        *(
            Layout(each.address, out.shape[:-1], (*each.strides[:-2], 0 if number == 1 else each.strides[-2]))
            for number, each in enumerate(places)
        )
    )
    matrices = [(each.shape[-2:], each.strides[-2:]) for each in places]
    if with_rows[1].shape and not with_rows[1].strides[-1] and with_rows[1].shape[-1] > out.shape[-2]:
        stacks = [Layout(each.address, each.shape[:-1], each.strides[:-1]) for each in with_rows]
        for number, (each, (shape, strides)) in enumerate(zip(with_rows, matrices, strict=True)):
            if number != 1:
                matrices[number] = (each.shape[-1], shape[1]), (each.strides[-1], strides[1])
    a, b, out, *rest = (
        runtime.viewed(
            array, Layout(stack.address, (*(stack.shape or (1,)), *shape), (*(stack.strides or (0,)), *strides))
        )
        for array, stack, (shape, strides) in zip(arrays, stacks, matrices, strict=True)
    )
    return a, b, rest[0] if rest else None, out
