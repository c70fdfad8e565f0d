"""Products by cuBLAS, with one handle for each stream, made on first use."""

from __future__ import annotations

import ctypes
import functools
import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_longlong, c_void_p
from typing import Any, NamedTuple

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver

from manycore import settings
from manycore.backends.cuda.calls import call
from manycore.errors import DeviceError, OutOfMemoryError
from manycore.ops import views
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import libraries, methods
from manycore.ops.linalg.product import Product
from manycore.ops.linalg.requests import Request
from manycore.runtime import internal as runtime
from manycore.runtime.internal import StreamState, exclusive, logger

# These are the values of cudaDataType, cublasComputeType_t, cublasGemmAlgo_t, cublasMath_t and cublasStatus_t.
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "complex64": 4, "complex128": 5, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F = 68, 70
_DEFAULT_ALGORITHM = -1
_NO_REDUCED_PRECISION_REDUCTION = 16
_ALLOC_FAILED, _ARCH_MISMATCH, _NOT_SUPPORTED = 3, 8, 15

# A call of cuBLAS goes through Python, and a launch does not. A GPU does about this much in the difference.
_LEAST_WORK = 2**26


class _Handle(NamedTuple):
    pointer: c_void_p
    context: Any  # retained, since it must outlive the handle


_handles: dict[StreamState, _Handle] = {}


class _Unsupported(DeviceError):
    """cuBLAS can't do this product, as with bfloat16 before compute capability 8.0."""


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except (OSError, RuntimeError) as error:
        logger().debug("cuBLAS can't be loaded, so manycore's own kernels multiply: %s", error)
        return None
    matrices = c_void_p, c_int, c_int, c_longlong
    library.cublasGemmStridedBatchedEx.argtypes = [
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *matrices, *matrices, c_void_p, *matrices),
        *(c_int, c_int, c_int),
    ]
    library.cublasGetStatusName.restype = ctypes.c_char_p
    return library


def _invoke(name: str, *arguments: Any) -> None:
    library: Any = _library()
    if status := getattr(library, name)(*arguments):
        kinds = {_ALLOC_FAILED: OutOfMemoryError, _ARCH_MISMATCH: _Unsupported, _NOT_SUPPORTED: _Unsupported}
        raise kinds.get(status, DeviceError)(
            f"{name} failed with {library.cublasGetStatusName(status).decode()}. "
            "`mc.settings.vendor_libraries = False` does without cuBLAS"
        )


def suits(request: Request) -> bool:
    if not request.has_one_type or request.dtype.name not in _TYPES:
        return False
    elements = math.prod(request.shape)
    is_worth_it = settings.autotune or elements * request.sizes[1] >= _LEAST_WORK
    fits = all(0 < size <= libraries.MAX_SIZE for size in (*request.sizes, elements // max(request.sizes[2], 1)))
    return is_worth_it and fits and _library() is not None


def by_cublas(job: Job, product: Product) -> None:
    a, b = libraries.readable(job, product.a), libraries.readable(job, product.b)
    c, out, one = product.c, product.out, product.sum_type.type(1)
    is_direct = libraries.pitch(out) and (c is None or views.are_same_elements(c, out))
    if is_direct:
        sums, alpha, beta = out, one if product.alpha is None else product.alpha, 0 * one if c is None else product.beta
    else:
        sums, alpha, beta = job.scratch(out.shape, product.sum_type), one, 0 * one
    runtime.tracing.call(_multiply, job.device, a, b, sums, alpha, beta)
    if not is_direct:
        libraries.finish(job, product, sums)


class _Matrices(NamedTuple):
    """A stack of them, as cuBLAS sees it. It steps through one leading axis: the longest."""

    is_turned: bool
    description: tuple[int, int, int]  # the type, the pitch and the step
    offsets: list[int]  # in bytes, for each place on the other leading axes


@functools.lru_cache(maxsize=1024)
def _matrices(shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]) -> _Matrices:
    stack = shape[:-2]
    axis = stack.index(max(stack))
    by_rows = libraries.pitch_of(0, shape, strides, dtype.itemsize)
    pitch = by_rows or libraries.pitch_of(0, shape[:-3:-1], strides[:-3:-1], dtype.itemsize)
    assert pitch
    offsets = [sum(map(operator.mul, place, strides)) for place in np.ndindex(*stack[:axis], 1, *stack[axis + 1 :])]
    return _Matrices(not by_rows, (_TYPES[dtype.name], pitch, strides[axis] // dtype.itemsize), offsets)


def _multiply(device: runtime.Device, a: Buffer, b: Buffer, out: Buffer, alpha: Any, beta: Any) -> None:
    def by_kernels(a: Buffer, b: Buffer, out: Buffer) -> None:
        with Job("gemm", a, b) as job:
            methods.multiply(job, Product(a, b, out if beta else None, out, alpha, beta))

    def work(state: StreamState, a: Buffer, b: Buffer, out: Buffer) -> None:
        try:
            _queue(state, a, b, out, alpha, beta)
        except _Unsupported:
            with runtime.stream_of(state):
                by_kernels(a, b, out)

    if runtime.recording.is_foreign():  # whose graph can hold no call on the host
        by_kernels(a, b, out)
    else:
        libraries.run(device, "cuBLAS gemm", work, a, b, out)


def _queue(state: StreamState, a: Buffer, b: Buffer, out: Buffer, alpha: Any, beta: Any) -> None:
    """cuBLAS goes by columns, so to it this is `out.T = b.T @ a.T`."""
    *stack, rows, columns = out.shape
    left, right, sums = (_matrices(each.shape, each.strides, each.dtype) for each in (b, a, out))
    compute = _COMPUTE_64F if alpha.real.itemsize == 8 else _COMPUTE_32F
    with exclusive(_invoke):  # a handle serves one thread at a time
        handle = _handles.get(state) or _open(state)
        with _current(handle.context):
            for in_b, in_a, in_out in zip(left.offsets, right.offsets, sums.offsets, strict=True):
                _invoke(
                    "cublasGemmStridedBatchedEx",
                    *(handle.pointer, left.is_turned, right.is_turned, columns, rows, a.shape[-1]),
                    *(alpha.tobytes(), b._address + in_b, *left.description, a._address + in_a, *right.description),
                    *(beta.tobytes(), out._address + in_out, *sums.description),
                    *(max(stack), compute, _DEFAULT_ALGORITHM),
                )


@contextmanager
def _current(context: Any) -> Iterator[None]:
    call(driver.cuCtxPushCurrent, context)
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


def _open(state: StreamState) -> _Handle:
    """Destroying a handle waits for the device, so those of closed streams go only when another is made."""
    for closed in [each for each in _handles if each.closed]:
        _close(closed, _handles.pop(closed))
    handle = _Handle(c_void_p(), call(driver.cuDevicePrimaryCtxRetain, state.device._adapter.native))
    try:
        with _current(handle.context):
            _invoke("cublasCreate_v2", ctypes.byref(handle.pointer))
            _invoke("cublasSetStream_v2", handle.pointer, c_void_p(int(state.queue.native)))
            _invoke("cublasSetMathMode", handle.pointer, _NO_REDUCED_PRECISION_REDUCTION)
    except BaseException:
        _close(state, handle)
        raise
    _handles[state] = handle
    return handle


def _close(state: StreamState, handle: _Handle) -> None:
    if handle.pointer:
        with _current(handle.context):
            _invoke("cublasDestroy_v2", handle.pointer)
    call(driver.cuDevicePrimaryCtxRelease, state.device._adapter.native)
