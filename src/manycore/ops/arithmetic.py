"""The types that sums, scans and extremes are computed in."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError
from manycore.ops.jobs import Buffer, Job, element_type

DType = np.dtype[Any]


def result_type(job: Job, element: DType) -> DType:
    """NumPy computes in a type that holds both the elements and `out`."""
    try:
        return element if job.out is None else element_type(np.promote_types(element, job.out.dtype))
    except TypeError:
        raise ArgumentError(f"{job.name} has no type for both {element} and an `out` of {job.out.dtype}") from None


def summed(dtype: DType) -> DType:
    """The type of a sum or a product."""
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64) if dtype.kind in "biu" else dtype


def sum_type(job: Job, element: DType, dtype: Any) -> DType:
    if dtype is not None:
        return element_type(dtype)
    return summed(element) if job.out is None else result_type(job, element)


def working_type(dtype: DType) -> DType:
    """16-bit floats are computed in float32, and rounded once."""
    return np.dtype(np.float32) if dtype == np.float16 or dtypes.is_bfloat16(dtype) else dtype


def readable_as(job: Job, array: Buffer, dtype: DType) -> Buffer:
    """Kernels widen elements as they read them. Any other conversion is a pass of its own."""
    return array if np.can_cast(array.dtype, dtype) else job.converted(array, dtype)


def zero(dtype: DType) -> Any:
    """What changes no sum, not even one of -0.0."""
    return dtype.type(complex(-0.0, -0.0) if dtype.kind == "c" else -0.0)


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest value."""
    ends: tuple[Any, Any] = (-math.inf, math.inf)
    if dtype.kind in "iu":
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtype.kind == "b":
        ends = False, True
    elif dtype.kind == "c":
        ends = complex(-math.inf, -math.inf), complex(math.inf, math.inf)
    return dtype.type(ends[0]), dtype.type(ends[1])
