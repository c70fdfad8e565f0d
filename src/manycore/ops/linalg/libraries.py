"""What a call into a vendor's library needs: matrices that BLAS can describe, and a place in the stream's order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from manycore import lang
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import operands
from manycore.ops.linalg.product import Product
from manycore.ops.linalg.steps import fused, pick, store
from manycore.runtime import internal as runtime

MAX_SIZE = 2**31 - 1


def pitch(matrices: Buffer) -> int | None:
    """The elements from one row to the next, if BLAS can read the matrices row by row."""
    return pitch_of(*runtime.place_of(matrices), matrices.itemsize)


def pitch_of(address: int, shape: Sequence[int], strides: Sequence[int], size: int) -> int | None:
    step = strides[-2] // size if shape[-2] > 1 else shape[-1]
    is_regular = all(each >= 0 and each % size == 0 for each in (address, *strides))
    return step if is_regular and (shape[-1] == 1 or strides[-1] == size) and shape[-1] <= step <= MAX_SIZE else None


def readable(job: Job, matrices: Buffer) -> Buffer:
    """By rows or by columns."""
    is_readable = pitch(matrices) or pitch(operands.transposed(matrices))
    return matrices if is_readable else operands.dense_copy(job, matrices, matrices.dtype)


@fused
def finish_product(sums: Any, c: Any, out: Any, alpha: Any, beta: Any) -> None:
    stack, number, i, j = out.shape[:-2], lang.global_id(0), lang.global_id(1), lang.global_id(2)
    total = beta.dtype.type(pick(sums, stack, number)[i, j])
    store(pick(out, stack, number), pick(c, stack, number), alpha, beta, i, j, total)


def finish(job: Job, product: Product, sums: Buffer) -> None:
    """Does what is left of a product once `sums` holds `a @ b`."""
    job.launch(finish_product, sums, *product[2:6], grid=(product.matrices, product.rows, product.columns))


def run(device: runtime.Device, name: str, work: Callable[..., None], a: Buffer, b: Buffer, out: Buffer) -> None:
    """Calls `work(state, a, b, out)` as a command of the device's current stream."""
    runtime.issue(runtime.HostCall(name, work, (a, b), (out,)), device._current_state())
