"""The types, views and destinations that these operators share."""

from __future__ import annotations

import functools
from inspect import unwrap
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.ops import views
from manycore.ops.elementwise import mapping
from manycore.ops.elementwise.copies import rearrange
from manycore.ops.jobs import Buffer, Job
from manycore.ops.views import stretched
from manycore.runtime.internal import Layout, place_of, viewed

DType = np.dtype[Any]


def common_type(*arrays: Buffer | None) -> DType:
    return functools.reduce(np.promote_types, (array.dtype for array in arrays if array is not None))


def whole_number(job: Job, name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value < 2**31:
        raise ArgumentError(f"`{name}` of {job.name} must be a whole number from {least} to 2**31 - 1, not {value!r}")
    return value if isinstance(value, int) else int(value)


def transposed(matrices: Buffer) -> Buffer:
    address, shape, strides = place_of(matrices)
    return viewed(matrices, Layout(address, *((*each[:-2], each[-1], each[-2]) for each in (shape, strides))))


def copy_into(job: Job, target: Buffer, source: Buffer) -> None:
    """One launch, which may widen the elements. The arrays don't overlap."""
    if target.dtype == source.dtype:
        unwrap(rearrange)(source, out=target)
    else:
        mapping.copy(job, target, source)


def unrepeated(matrices: Buffer) -> Buffer:
    """A stack with just one of the matrices that are broadcast."""
    return matrices[tuple(slice(None if stride else 1) for stride in matrices.strides[:-2])]


def dense_copy(job: Job, matrices: Buffer, dtype: DType) -> Buffer:
    """Of a stack of matrices. Those that are broadcast are copied once."""
    once = unrepeated(matrices)
    copy = job.scratch(once.shape, dtype)
    copy_into(job, copy, once)
    return stretched(copy, matrices.shape)


def is_dense_along(array: Buffer, axis: int) -> bool:
    return bool(array.strides[axis] == array.itemsize)


def destination(job: Job, shape: tuple[int, ...], dtype: DType, updated: Buffer | None) -> Buffer:
    """The array to write, for kernels that read each element of `updated` just before they write the result's."""
    if updated is None or (job.out is not None and views.are_same_elements(updated, job.out)):
        job.optional = None  # so `out` may overlap it
    return views.target(job, shape, dtype)
