"""Reads arguments, and raises errors that show their shapes and types."""

from __future__ import annotations

import contextlib
import math
import numbers
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError
from manycore.ops.jobs import Buffer, Job
from manycore.runtime import internal as runtime

_KINDS = "buifc"  # NumPy's "same_kind" casts go rightwards


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter, which is "f" for bfloat16 too."""
    return "f" if dtypes.is_bfloat16(dtype) else dtype.kind


def refusal(job: Job, need: str, **arrays: Buffer) -> ArgumentError:
    shown = [f"`{name}` is {array.dtype.name} {array.shape}" for name, array in arrays.items() if array is not None]
    return ArgumentError(f"{job.name} needs {need}, but {', '.join(shown)}")


def need_floats(job: Job, **arrays: Buffer) -> None:
    if any(array is not None and kind_of(array.dtype) != "f" for array in arrays.values()):
        raise refusal(job, "float16, bfloat16, float32 or float64", **arrays)


def is_same_kind(dtype: np.dtype[Any], goal: np.dtype[Any]) -> bool:
    return goal == dtype or 0 <= _KINDS.find(kind_of(dtype)) <= _KINDS.find(kind_of(goal))


def need_room(job: Job, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    out = job.out
    if out is None:
        return
    if out.shape != shape or not is_same_kind(dtype, out.dtype):
        raise refusal(job, f"room for a result of {dtype.name} {shape}", out=out)


def pair_of_outs(operator: str, out: Any) -> Any:
    if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
        raise ArgumentError(f"`out` of mc.ops.{operator} must be a pair of arrays, not a {type(out).__name__}")
    return out or (None, None)


def broadcasts_to(shape: tuple[int, ...], goal: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(goal), strict=False)
    return len(shape) <= len(goal) and all(length in (1, wanted) for length, wanted in pairs)


def broadcast_shape(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that these broadcast to, or None if they don't broadcast together."""
    ndim = max(map(len, shapes), default=0)
    columns = zip(*((1,) * (ndim - len(each)) + each for each in shapes), strict=True)
    shape = tuple(next((length for length in column if length != 1), 1) for column in columns)
    return shape if all(broadcasts_to(each, shape) for each in shapes) else None


def real(operator: str, name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    """The value as a float."""
    return runtime.compute(_real, operator, name, value, least, most)


def _real(operator: str, name: str, value: Any, least: float, most: float) -> float:
    with contextlib.suppress(OverflowError):
        is_real = isinstance(value, numbers.Real) or (isinstance(value, np.generic) and kind_of(value.dtype) == "f")
        if is_real and least <= float(value) <= most:
            return float(value)
    bounds = "" if least == -math.inf else f" of at least {least}" if most == math.inf else f" from {least} to {most}"
    raise ArgumentError(f"`{name}` of {operator} must be a number{bounds}, not {value!r}")


def count(operator: str, name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise ArgumentError(f"`{name}` of {operator} must be an int of at least {least}, not {value!r}")
    return value if isinstance(value, int) else int(value)
