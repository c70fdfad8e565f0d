"""The types and the axes of routines' operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines.protocol import require, span


def is_exact(dtype: Any) -> bool:
    return np.dtype(dtype).kind in "biu"


def inexact(default: Any, a: Any) -> Any:
    return a.astype(default) if is_exact(a.dtype) else a


def promoted(default: Any, first: Any, second: Any) -> Any:
    """The common type of two. Under `float32=True`, promotion alone gives nothing wider than 32 bits a part."""
    common = np.promote_types(first, second)
    if np.dtype(default).itemsize == 8 or is_exact(common) or _is_double(first) or _is_double(second):
        return common.type
    return common.type if not _is_double(common) else np.complex64 if common.kind == "c" else np.float32


def _is_double(dtype: Any) -> bool:
    return np.dtype(dtype).type in (np.float64, np.complex128)


def chosen_type(a: Any, dtype: Any, otherwise: Any) -> Any:
    """The type to compute in, given `dtype=`."""
    if dtype is None:
        return otherwise
    require(
        (is_exact(a.dtype) or not is_exact(dtype)) and (a.dtype.kind != "c" or np.dtype(dtype).kind == "c"),
        f"`dtype={np.dtype(dtype)}` would drop a part of each {a.dtype}",
        "Cast the array with .astype(...) first",
    )
    return dtype


def require_ordered(a: Any) -> None:
    require(a.dtype.kind != "c", "complex numbers have no order", "Compare abs(...), .real or .imag")


def require_shape(out: Any, result: Any) -> None:
    problem = f"`out` has the shape {out.shape}, and the result {result.shape}"
    require(out.shape == result.shape, problem, "Make the shapes agree")


def axis_of(a: Any, axis: Any) -> int:
    require(isinstance(axis, (int, np.integer)), "`axis` must be one integer", "Work along one axis at a time")
    require(-a.ndim <= axis < a.ndim, f"an array of {a.ndim} axes has no axis {axis}", "Name another")
    return int(axis % a.ndim)


def along(a: Any, axis: Any) -> tuple[Any, int]:
    """An array and one of its axes, where None stands for all the elements in a row."""
    if axis is None:
        return a if a.ndim == 1 else a.flatten(), 0
    return a, axis_of(a, axis)


def with_length(shape: tuple[int, ...], axis: int, *length: int) -> tuple[int, ...]:
    """`shape` with another length for the axis, or without the axis."""
    return shape[:axis] + length + shape[axis + 1 :]


def each_row(step: Callable[..., None], axis: int, a: Any, b: Any, *more: Any) -> None:
    """Calls `step` with each vector of `a` that lies along the axis, the same of `b`, and `more`."""
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.ndim == 1:
        step(a, b, *more)
    else:
        for k in span(0, len(a)):
            each_row(step, -1, a[k], b[k], *more)
