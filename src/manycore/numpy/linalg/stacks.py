"""Applies a function of one matrix to a stack: by a work-item for each small matrix, or else by NumPy's LAPACK."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manycore import lang
from manycore.errors import ArgumentTypeError, MatrixError
from manycore.lang.vectorized import with_lengths
from manycore.numpy.datatypes import floating, result_type
from manycore.numpy.functions import Call, DType, new
from manycore.ops import views
from manycore.ops.jobs import Buffer
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Axes

MAX_ORDER = 16  # of the matrices that kernels take
_IN_REGISTERS = 4
LEAST_ON_CPU = 1024  # matrices. LAPACK reads the CPU's arrays in place, and is done with fewer before a kernel compiles

Results = Sequence[tuple[Axes, DType]]  # their shapes and types for one matrix


def element_type(name: str, *arrays: Buffer) -> DType:
    """Integers count as float64, and as in NumPy there are no 16-bit floats."""
    types = [floating(x.dtype) for x in arrays]
    if any(dtype.itemsize == 2 for dtype in types):
        raise ArgumentTypeError(f"linalg.{name} can't take 16-bit floats. Convert them with `.astype(xp.float32)`")
    return result_type(*types)


def check(name: str, x: Buffer, is_square: bool = False) -> DType:
    """Gives the type of the results."""
    if x.ndim < 2 or (is_square and x.shape[-1] != x.shape[-2]):
        raise MatrixError(f"linalg.{name} needs {'square ' * is_square}matrices, not the shape {x.shape}")
    return element_type(name, x)


def suits_kernels(x: Buffer, count: int | None = None) -> bool:
    """`count` is the number of different matrices, if that is not the stack's."""
    order, device = max(x.shape[-2:]), runtime.device_of(x)
    if device is None or device.backend != "cpu" or runtime.recording.current():
        return bool(order <= MAX_ORDER and 0 not in x.shape[-2:])
    count = math.prod(x.shape[:-2]) if count is None else count
    return bool(x.size and order <= _IN_REGISTERS and count >= LEAST_ON_CPU)


@runtime.kernel  # the checks are what finds a singular matrix
def factorize(results: Any, operands: Any, function: lang.Const[Any], form: lang.Const[Any]) -> None:
    cores, dtype, options = form
    given = [with_lengths(views.own_row(x, len(core)), core) for x, core in zip(operands, cores, strict=True)]
    found = function(*[x.astype(dtype) for x in given], *options)
    for result, value in zip(results, found if isinstance(found, tuple) else (found,), strict=True):
        result[lang.global_id(0)] = value


def by_kernel(
    function: Callable[..., Any], operands: Sequence[Buffer], made: list[Buffer], *options: Any
) -> list[Buffer]:
    """Fills the C-ordered arrays that were `made` for the results. All arrays have the first's leading axes."""
    first, stack = operands[0], operands[0].shape[:-2]
    count = math.prod(stack)
    if not count:
        return made
    with Call(function.__name__, first) as job:
        dtype = element_type(job.name, *operands)
        dtype = result_type(dtype, np.float64) if job.device.backend == "cpu" else dtype  # as NumPy does
        is_tiny = max(first.shape[-2:]) <= _IN_REGISTERS
        cores = tuple(tuple(int(length) if is_tiny else None for length in x.shape[len(stack) :]) for x in operands)
        given = tuple(views.rows(stack, x, kept=x.ndim - len(stack))[0] for x in operands)
        flat = tuple(each.reshape((count, *each.shape[len(stack) :])) for each in made)
        job.launch(factorize, flat, given, function, (cores, dtype, options), grid=count)
    return made


def on_host(function: Callable[..., Any], operands: Sequence[Buffer], *options: Any) -> tuple[Any, ...]:
    """NumPy's results, for which it waits."""
    name = f"linalg.{function.__name__.rpartition('_')[2]}"
    runtime.recording.refuse(f"{name} by LAPACK", "Compute it before the capture")
    try:
        with np.errstate(all="ignore"):
            found = function(*map(np.asarray, operands), *options)
    except np.linalg.LinAlgError as error:
        raise MatrixError(f"{name} failed: {error}") from None
    return found if isinstance(found, tuple) else (found,)


def _fill(made: Sequence[Buffer], function: Callable[..., Any], operands: Sequence[Buffer], *options: Any) -> None:
    for result, found in zip(made, on_host(function, operands, *options), strict=True):
        runtime.copy(result, np.asarray(found))


def by_lapack(
    function: Callable[..., Any], operands: Sequence[Buffer], made: list[Buffer], *options: Any
) -> list[Buffer]:
    """Fills the arrays that were `made` for the results."""
    with Call(f"linalg.{function.__name__}", *operands):
        runtime.tracing.call(_fill, tuple(made), function, tuple(operands), *options)
    return made


def apply(function: Callable[..., Any], x: Buffer, results: Results, *options: Any, own: Any = None) -> list[Buffer]:
    """For a function of NumPy's. `own` stands in for it in kernels, if they lack it."""
    made = [new(x, (*x.shape[:-2], *shape), dtype) for shape, dtype in results]
    return (
        by_kernel(own or function, [x], made, *options)
        if suits_kernels(x)
        else by_lapack(function, [x], made, *options)
    )
