"""Products by the BLAS that NumPy uses."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from manycore import settings
from manycore.compiler.targets.llvm import machine
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import libraries
from manycore.ops.linalg.product import Product
from manycore.ops.linalg.requests import Request
from manycore.runtime import internal as runtime
from manycore.runtime.internal import StreamState, exclusive

# BLAS gains on our kernels only as the matrices outgrow the caches. Its threads then spin for a while, which slows our
# next kernels, so the product must be long enough to pay for that too.
_LEAST_SIZE = 512
_LEAST_WORK = 2**32
_WITHOUT_AVX512 = ("Haswell", "Zen", "Sandybridge", "Nehalem", "Prescott", "Katmai")  # as OpenBLAS names its kernels


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def suits(request: Request) -> bool:
    """A BLAS whose threads we can't set is never used."""
    if not request.has_one_type or request.dtype.char not in "fdFD" or not all(request.sizes):
        return False
    if settings.autotune:
        return bool(_controller().info())
    if request.dtype.kind != "f" or min(request.sizes) < _LEAST_SIZE or math.prod(request.sizes) < _LEAST_WORK:
        return False
    found = _controller().info()
    is_narrower = machine.host().vector_bits > 256 and any(
        each.get("architecture") in _WITHOUT_AVX512 for each in found
    )
    return bool(found) and not is_narrower


def by_blas(job: Job, product: Product) -> None:
    a, b, c, out, alpha = product[:5]
    is_direct = c is None and alpha is None and libraries.pitch(out)
    sums = out if is_direct else job.scratch(out.shape, out.dtype)
    runtime.tracing.call(_multiply, job.device, libraries.readable(job, a), libraries.readable(job, b), sums)
    if not is_direct:
        libraries.finish(job, product, sums)


def _multiply(device: runtime.Device, a: Buffer, b: Buffer, sums: Buffer) -> None:
    def work(state: StreamState, a: Buffer, b: Buffer, sums: Buffer) -> None:
        state.drain()  # this thread does the work, so the stream's earlier work must be done
        # The limit is the whole process's, until it is put back.
        with exclusive(_controller), _controller().limit(limits=settings.num_threads), np.errstate(all="ignore"):
            np.matmul(runtime.on_host(a), runtime.on_host(b), out=runtime.on_host(sums))

    libraries.run(device, "BLAS gemm", work, a, b, sums)
