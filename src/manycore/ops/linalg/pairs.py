"""Products of bfloat16s two at a time, which some processors do in one instruction.

That instruction takes denormal factors and sums for 0. So the operands are searched first, and if they hold a number so
small that this could matter, the kernel adds in ordinary steps.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import dtypes, lang
from manycore.compiler.targets.llvm import machine
from manycore.lang.intrinsics import high_bfloat16, low_bfloat16
from manycore.ops import views
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import operands
from manycore.ops.linalg.product import Product, Reader
from manycore.ops.linalg.steps import pick
from manycore.runtime import internal as runtime

_LEAST_ROWS = 5  # with fewer, the search costs more than the instruction saves
# The bits of 2**-56. Products of such numbers, and so their sums, are multiples of the least normal float32.
_LEAST_SAFE = 127 - 56 << 7


def suit(job: Job, product: Product) -> bool:
    is_narrow = all(dtypes.is_bfloat16(each.dtype) for each in product[:2]) and product.sum_type == np.float32
    is_suited = is_narrow and product.unfolding is None and product.depth % 2 == 0 and product.rows >= _LEAST_ROWS
    return is_suited and job.device.backend == "cpu" and "avx512bf16" in machine.host().features


def words(job: Job, matrices: Buffer) -> Buffer:
    """Gives the matrices as uint32s, each of which holds two adjacent elements."""
    address, _, strides = runtime.place_of(matrices)
    if not operands.is_dense_along(matrices, -1) or any(each % 4 for each in (address, *strides[:-1])):
        matrices = operands.dense_copy(job, matrices, matrices.dtype)
    return matrices.view(np.uint32)


def reader(job: Job, product: Product) -> Reader:
    plain = product.reader
    return Reader(plain.read, words(job, plain.b)) if product.has_dense_columns else Reader(_by_rows, plain.b)


def _by_rows(b: Any, k: Any, j: Any, _: Any, __: Any) -> Any:
    return np.uint32(lang.bitcast(b[2 * k, j], np.uint16)) | np.uint32(lang.bitcast(b[2 * k + 1, j], np.uint16)) << 16


def add_in_steps(total: Any, x: Any, y: Any) -> Any:
    return lang.fma(high_bfloat16(x), high_bfloat16(y), lang.fma(low_bfloat16(x), low_bfloat16(y), total))


@unchecked
def find_tiny(matrices: Any, found: Any) -> None:
    row = pick(matrices, matrices.shape[:-1], lang.group_id(0))
    if views.sweep(len(row), _lower, np.uint16(0xFFFF), row) < _LEAST_SAFE - 1:
        lang.atomic_or(found, 0, 1)


def _lower(least: Any, j: Any, row: Any) -> Any:
    """The least magnitude so far, less 1, so that a zero wraps to the greatest."""
    return min(least, (lang.bitcast(row[j], np.uint16) & np.uint16(0x7FFF)) - np.uint16(1))


def search(job: Job, *stacks: Buffer) -> Buffer:
    """An array of one element, which will say whether any of the matrices holds too small a number."""
    found, size = job.zeros(1, np.int32), job.tuning.group
    for matrices in map(operands.unrepeated, stacks):
        rows = matrices if operands.is_dense_along(matrices, -1) else operands.transposed(matrices)
        job.launch(find_tiny, rows, found, grid=(math.prod(rows.shape[:-1]), size), group=(1, size))
    return found
