"""`gemm`."""

from __future__ import annotations

from typing import Any

from manycore.ops.jobs import Job
from manycore.ops.linalg import methods, operands, requests
from manycore.ops.linalg.product import Method
from manycore.ops.registry import built_in, traceable


@traceable
def gemm(a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`alpha * a @ b + beta * c`, with the meaning of `np.matmul`.

    `c` is broadcast, and `beta` is 1 if `c` is given. With a `beta` and no `c`, `out` is updated. `dtype` is a
    wider type to add in and to return.
    """
    with Job("gemm", a, b, optional=c, out=out) as job:
        return _run(job, requests.read(job, c, alpha, beta, dtype))


@built_in("gemm", backend="cpu", vendor=True, deterministic=False)
def gemm_by_blas(
    a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    from manycore.ops.linalg import blas

    with Job("gemm", a, b, optional=c, out=out) as job:
        request = requests.read(job, c, alpha, beta, dtype)
        return _run(job, request, blas.by_blas) if blas.suits(request) else NotImplemented


@built_in("gemm", backend="cuda", vendor=True, deterministic=False)
def gemm_by_cublas(
    a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    from manycore.ops.linalg import cublas

    with Job("gemm", a, b, optional=c, out=out) as job:
        request = requests.read(job, c, alpha, beta, dtype)
        return _run(job, request, cublas.by_cublas) if cublas.suits(request) else NotImplemented


def _run(job: Job, request: requests.Request, library: Method | None = None) -> Any:
    result = operands.destination(job, request.shape, request.dtype, updated=request.c)
    if result.size:
        methods.multiply(job, request.product(job, result), library)
    return job.finish(result)
