"""Matrix products for a device whose groups work together through shared memory."""

from __future__ import annotations

from typing import Any

from manycore import lang
from manycore.ops.jobs import Job
from manycore.ops.linalg import operands
from manycore.ops.linalg.product import Product
from manycore.ops.linalg.steps import add_product, fused, pick, store
from manycore.ops.tuning import pieces

_SPAN = 4  # each item has this many rows of a tile, and as many columns
_TILE_DEPTH = 16


@fused
def multiply_tiles(
    a: Any, read: Any, b: Any, variables: Any, constants: lang.Const[Any], c: Any, out: Any, alpha: Any, beta: Any,
    depth: lang.Const[int], runs_along_depth: lang.Const[Any],
) -> None:  # fmt: skip
    stack, number, side = out.shape[:-2], lang.group_id(0), lang.group_size(1)
    a, b, c, out = pick(a, stack, number), pick(b, stack, number), pick(c, stack, number), pick(out, stack, number)
    y, x, edge, dtype = lang.local_id(1), lang.local_id(2), side * _SPAN, beta.dtype
    top, left = lang.group_id(1) * edge, lang.group_id(2) * edge
    # One more column keeps the items that fill a tile along its depth on different banks.
    a_tile, b_tile = lang.shared((depth, edge + 1), dtype), lang.shared((depth, edge + 1), dtype)
    totals = lang.local((_SPAN, _SPAN), dtype)
    for start in range(0, a.shape[1], depth):
        for slot in range(y * side + x, depth * edge, side * side):
            k, i = _place_in_tile(slot, depth, edge, runs_along_depth[0])
            is_inside = start + k < a.shape[1] and top + i < out.shape[0]
            a_tile[k, i] = dtype.type(a[top + i, start + k]) if is_inside else dtype.type(0)
            k, j = _place_in_tile(slot, depth, edge, runs_along_depth[1])
            is_inside = start + k < a.shape[1] and left + j < out.shape[1]
            b_tile[k, j] = (
                dtype.type(read(b, start + k, left + j, variables, constants)) if is_inside else dtype.type(0)
            )
        lang.barrier()
        for k in range(depth):
            for i in _SPANNED:
                for j in _SPANNED:
                    totals[i, j] = add_product(totals[i, j], a_tile[k, i * side + y], b_tile[k, j * side + x])
        lang.barrier()
    for i in range(_SPAN):
        for j in range(_SPAN):
            row, column = top + i * side + y, left + j * side + x
            if row < out.shape[0] and column < out.shape[1]:
                store(out, c, alpha, beta, row, column, totals[i, j])


_SPANNED = tuple(range(_SPAN))


def _place_in_tile(slot: Any, depth: Any, edge: Any, runs_along_depth: Any) -> Any:
    """Neighbouring items read neighbouring elements."""
    return (slot % depth, slot // depth) if runs_along_depth else (slot // edge, slot % edge)


def _side(job: Job) -> int:
    return 1 << (job.tuning.group.bit_length() - 1) // 2


def count_tiles(job: Job, product: Product) -> int:
    edge = _side(job) * _SPAN
    return product.matrices * pieces(product.rows, edge) * pieces(product.columns, edge)


def in_tiles(job: Job, product: Product) -> None:
    side = _side(job)
    edge, depth = side * _SPAN, min(side, _TILE_DEPTH)
    while 2 * depth * (edge + 1) * max(product.sum_type.itemsize, 4) > job.tuning.shared_bytes:
        depth //= 2
    runs = operands.is_dense_along(product.a, -1), product.has_dense_columns
    grid = product.matrices, pieces(product.rows, edge) * side, pieces(product.columns, edge) * side
    job.launch(multiply_tiles, *product.arguments(), depth, runs, grid=grid, group=(1, side, side))


@fused
def multiply_slices(
    a: Any, read: Any, b: Any, variables: Any, constants: lang.Const[Any], c: Any, out: Any, alpha: Any, beta: Any,
    slices: lang.Const[int], runs_along_depth: lang.Const[bool],
) -> None:  # fmt: skip
    """Multiplies a few rows, which would leave most of a tile empty. Several items share each sum."""
    stack, number, i, me = out.shape[:-2], lang.group_id(0), lang.group_id(1), lang.local_id(2)
    a, b, c, out = pick(a, stack, number), pick(b, stack, number), pick(c, stack, number), pick(out, stack, number)
    width = lang.group_size(2) // slices
    parts, left = lang.shared((slices, width + 1), beta.dtype), lang.group_id(2) * width
    part, j = _place_in_tile(me, slices, width, runs_along_depth)
    total = beta.dtype.type(0)
    if left + j < out.shape[1]:
        for k in range(part, a.shape[1], slices):
            total = add_product(total, a[i, k], read(b, k, left + j, variables, constants))
    parts[part, j] = total
    lang.barrier()
    if me < width and left + me < out.shape[1]:
        total = parts[0, me]
        for part in range(1, slices):
            total += parts[part, me]
        store(out, c, alpha, beta, i, left + me, total)


def _slices(job: Job, product: Product) -> int:
    lanes = min(job.tuning.lanes, max(job.tuning.group // 2, 1))
    return lanes if product.has_dense_columns else job.tuning.group // lanes


def count_sliced_groups(job: Job, product: Product) -> int:
    return product.matrices * product.rows * pieces(product.columns, job.tuning.group // _slices(job, product))


def in_slices(job: Job, product: Product) -> None:
    group, runs_along_depth, slices = job.tuning.group, product.has_dense_columns, _slices(job, product)
    grid = product.matrices, product.rows, pieces(product.columns, group // slices) * group
    job.launch(multiply_slices, *product.arguments(), slices, runs_along_depth, grid=grid, group=(1, 1, group))
