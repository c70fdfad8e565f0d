"""The functions that make arrays, and those that copy and convert them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from manycore import lang
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy.datatypes import dtype_of, floating, result_type
from manycore.numpy.functions import Call, composite, converted, mapped, new, number, store, traced
from manycore.numpy.shapes import open_diagonal
from manycore.ops import elements, views
from manycore.ops.arithmetic import working_type
from manycore.ops.elementwise.mapping import is_number
from manycore.ops.jobs import Buffer, is_array
from manycore.runtime import creation, discovery
from manycore.runtime import internal as runtime
from manycore.runtime.copies.transfer import converts_on_device
from manycore.runtime.memory import imports
from manycore.runtime.memory.views import View, element_type


def asarray(obj: Any, /, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None) -> Any:
    """An `mc.Array`. With `copy=False`, host memory is shared with the CPU device."""
    if isinstance(obj, View):
        if obj._is_scalar:  # which must not change with the array that is made of it, unless it is a record
            obj, copy = obj[...], copy if obj.dtype.names else copy is not False
        if dtype is None and order is None and (device is None or device is obj.device) and not copy:
            return obj
    elif copy is False and (shared := imports.shared(obj)) is not None:
        obj = creation.from_dlpack(shared)
    return creation.asarray(obj, dtype, order, device=device, copy=copy)


def array(
    obj: Any, /, dtype: Any = None, *, copy: bool | None = True, order: Any = None, ndmin: int = 0, device: Any = None
) -> Any:
    result = asarray(obj, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asnumpy(a: Any) -> Any:
    """CuPy's name for a NumPy array of the elements. That of an `mc.Array` is a copy."""
    return a.numpy() if runtime.is_own(a) else np.asarray(a)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    if isinstance(x, View) and device is None and not copy:
        return x
    return creation.asarray(creation.from_dlpack(x), device=device, copy=copy)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    """A float that is NaN or too large for the cast saturates, where NumPy leaves the result undefined."""
    dtype = element_type(dtype)
    if device is not None and getattr(x, "device", None) is not discovery.device(device):
        return asarray(x, dtype, device=device, copy=copy or None)
    if not copy and is_array(x) and dtype_of(x) == dtype:
        return x
    if isinstance(x, View) and not converts_on_device(x, dtype):
        result = creation.asarray(x, dtype, copy=True)
    else:
        result = converted(x, dtype, "K")
    return result._as_scalar(x._is_scalar) if isinstance(x, View) else result


def copy(a: Any) -> Any:
    return a[...].copy() if runtime.is_own(a) else converted(a, result_type(a))


def empty(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    return creation.empty(shape, dtype, order, device=device)


def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    return creation.filled(creation.empty(shape, dtype, order, device=device), 0)


def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    return creation.filled(creation.empty(shape, dtype, order, device=device), 1)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    if not isinstance(fill_value, View):
        return creation.full(shape, fill_value, dtype, order, device=device)
    value = asarray(fill_value, dtype, device=device)
    result = creation.empty(shape, value.dtype, order, device=value.device)
    result[...] = value
    return result


def _like(x: Any, value: Any, dtype: Any, shape: Any, device: Any) -> Any:
    if device is None and not isinstance(x, View):
        return _like_in_kind(x, value, dtype, shape)
    model = x if hasattr(x, "shape") else runtime.as_operand(x)
    shape, dtype = model.shape if shape is None else shape, dtype_of(model) if dtype is None else dtype
    device = x.device if device is None else device
    if value is None:
        return empty(shape, dtype, device=device)
    if type(value) is int and value in (0, 1):
        return creation.filled(empty(shape, dtype, device=device), value)
    return full(shape, value, dtype, device=device)


@composite()
def _like_in_kind(x: Any, value: Any, dtype: Any, shape: Any) -> Any:
    runtime.tracing.forbid("the array is made by the runtime")
    return _like(x, value, dtype, shape, None)


def empty_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    return _like(x, None, dtype, shape, device)


def zeros_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    return _like(x, 0, dtype, shape, device)


def ones_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    return _like(x, 1, dtype, shape, device)


def full_like(x: Any, /, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    if fill_value is None:
        raise ArgumentTypeError("full_like needs a number, not None")
    return _like(x, fill_value, dtype, shape, device)


# Ranges


@elements.unchecked
def count_up(out: Any, first: Any, second: Any) -> None:
    """NumPy's formula, whose step is what remains of it in the array's type."""
    i = lang.global_id(0)
    out[i] = first if i == 0 else second if i == 1 else first + first.dtype.type(np.int64(i)) * (second - first)


@traced
def _counted(out: Buffer, first: Any, second: Any) -> Buffer:
    with Call("arange", out=out) as job:
        if out.size:
            job.launch(count_up, out, first, second, grid=out.size)
    return out


def positions(beside: Buffer, length: int) -> Buffer:
    """`arange(length)`, on the device of another array."""
    return _counted(new(beside, (length,), np.int64), np.int64(0), np.int64(1))


def arange(start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None) -> Any:
    if start is None and stop is None:
        raise ArgumentTypeError("arange needs a `stop`")
    given: Any = (0, start, step) if stop is None else (0 if start is None else start, stop, step)
    given = tuple(each.numpy()[()] if runtime.is_own(each) else 1 if each is None else each for each in given)
    if not all(is_number(each) and not np.iscomplexobj(each) for each in given):
        raise ArgumentTypeError(f"arange needs real numbers, not {given}")
    dtype = result_type(np.int64, *given) if dtype is None else element_type(dtype)
    start, stop, step = given
    if step == 0:
        raise ArgumentError("the step of arange can't be zero")
    if all(isinstance(each, int | np.integer) for each in given):
        start, stop, step = map(int, given)
        length = -((start - stop) // step)
    elif math.isfinite(steps := float((stop - start) / step)):
        length = math.ceil(steps) or int(stop != start and (stop > start) == (step > 0))
    else:
        raise ArgumentError(f"arange({start}, {stop}, {step}) has no length")
    if dtype.kind not in "iufcV":
        raise ArgumentTypeError(f"arange makes numbers, not {dtype}")
    ends = (start if length > 0 else 0, start + step if length > 1 else 0)
    first, second = (working_type(dtype).type(number(end, dtype)) for end in ends)
    return _counted(empty(max(length, 0), dtype, device=device), first, second)


def counters(length: int, device: Any) -> Any:
    """`arange(length)` in 32 bits where that suffices, since most processors convert those to floats far sooner."""
    return arange(length, dtype=np.int32 if length < 2**30 else np.int64, device=device)


def _linspace(i: Any, start: Any, stop: Any, steps: Any, work: Any, dtype: Any) -> Any:
    first, last, place = work.type(start), work.type(stop), work.type(i).real
    span = last - first
    step = span / max(steps, 1)
    value = (place * step if step != 0 else place / max(steps, 1) * span) + first
    value = last if i == steps and steps > 0 else value
    return elements.cast(np.floor(value.real) if dtype.kind == "i" or dtype.kind == "u" else value, dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Any:
    if operator.index(num) < 0:
        raise ArgumentError(f"linspace can't give {num} numbers")
    home = next((end.device for end in (start, stop) if isinstance(end, View)), None)
    device = discovery.resolve(home if device is None else device)
    ends = [end if is_number(end) else asarray(end, device=device) for end in (start, stop)]
    work = floating(result_type(*ends, 0.0))
    dtype = work if dtype is None else element_type(dtype)
    if not device.has("float64"):
        work = np.dtype(np.complex64 if work.kind == "c" else np.float32)
    places = counters(num, device)[(..., *[None] * max(getattr(end, "ndim", 0) for end in ends))]
    start, stop = (number(end, work) for end in ends)
    steps = int(num) - bool(endpoint)
    points = mapped(_linspace, dtype, places, start, stop, steps, work, dtype)
    if not retstep:
        return points
    return points, (stop - start) / steps if steps > 0 else math.nan


# Matrices and grids


@traced
def _with_ones(out: Buffer, k: int) -> Buffer:
    store(open_diagonal(out, k), 1)
    return out


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None) -> Any:
    return _with_ones(zeros((N, N if M is None else M), dtype, device=device), operator.index(k))


def identity(n: int, dtype: Any = None, *, device: Any = None) -> Any:
    return eye(n, dtype=dtype, device=device)


def _triangle(x: Any, row: Any, column: Any, k: Any, side: Any) -> Any:
    return x if (column - row) * side >= k * side else x.dtype.type(0)


def _keep_triangle(x: Buffer, k: int, side: int) -> Buffer:
    if not x.ndim:
        raise ArgumentTypeError("a 0-d array has no triangle")
    height, width = (x.shape * 2)[-2:]
    k = max(-height, min(k if isinstance(k, int) else operator.index(k), width))
    return mapped(_triangle, x.dtype, x, positions(x, height)[:, None], positions(x, width), k, side)


@composite()
def tril(x: Any, /, k: int = 0) -> Any:
    return _keep_triangle(x, k, -1)


@composite()
def triu(x: Any, /, k: int = 0) -> Any:
    return _keep_triangle(x, k, 1)


@composite()
def meshgrid(*arrays: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f'`indexing` of meshgrid must be "xy" or "ij", not {indexing!r}')
    order = list(range(len(arrays)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    shape = tuple(arrays[n].size for n in order)
    lines = [x.reshape([x.size if axis == n else 1 for axis in order]) for n, x in enumerate(arrays)]
    return tuple(converted(line if sparse else views.stretched(line, shape), line.dtype) for line in lines)
