"""Products that have few results for their depth, which tiles and panels would leave to a few work-items."""

from __future__ import annotations

from inspect import unwrap
from typing import Any

from manycore import lang
from manycore.ops import views
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import gpu_products, libraries, operands
from manycore.ops.linalg.product import Method, Product
from manycore.ops.linalg.steps import add_product, fused, pick, store
from manycore.ops.reduce import reductions
from manycore.ops.tuning import pieces
from manycore.runtime.internal import Layout, place_of, viewed

_SPAN = 2**12  # of a piece of a sum
_LEAST_PIECES = 8


def _add_term(total: Any, k: Any, x: Any, y: Any) -> Any:
    return add_product(total, x[k], y[k])


@fused
def multiply_vectors(a: Any, w: Any, c: Any, out: Any, alpha: Any, beta: Any) -> None:
    """A group takes a product of one row and one column. `w` is `b` transposed."""
    stack, number = out.shape[:-2], lang.global_id(0)
    x, y = pick(a, stack, number)[0], pick(w, stack, number)[0]
    part = views.sweep(len(x), _add_term, beta.dtype.type(0), x, y)
    total = beta.dtype.type(lang.group_sum(part))
    if lang.local_id(1) == 0:
        store(pick(out, stack, number), pick(c, stack, number), alpha, beta, 0, 0, total)


@fused
def multiply_vectors_alone(a: Any, w: Any, c: Any, out: Any, alpha: Any, beta: Any) -> None:
    """An item takes such a product. Each array ends in the depth and then the last axis of the stack."""
    x, y, j = views.own_row(a, 2), views.own_row(w, 2), lang.global_id(1)
    total = beta.dtype.type(0)
    for k in range(len(x)):
        total = add_product(total, x[k, j], y[k, j])
    store(views.own_row(out, 2), None if c is None else views.own_row(c, 2), alpha, beta, 0, j, total)


def in_vectors(job: Job, product: Product) -> None:
    a, w, c, out = product.a, operands.transposed(product.b), product.c, product.out
    width = out.shape[-3]
    lie_across = width >= job.tuning.lanes and all(abs(each.strides[-3]) < abs(each.strides[-1]) for each in (a, w))
    if product.depth < job.tuning.lanes or (lie_across and product.matrices >= job.tuning.items // 16):
        turned = (None if each is None else operands.transposed(each[..., 0, :]) for each in (a, w, c, out))
        job.launch(multiply_vectors_alone, *turned, *product[4:6], grid=(product.matrices // width, width))
    else:
        views.launch_on_rows(job, multiply_vectors, (product.matrices, product.depth), a, w, *product[2:6])


def span_for(job: Job, product: Product, method: Method) -> int | None:
    """The terms in each piece of a sum, or None if `method` should take the sums whole."""
    tuning, results = job.tuning, product.matrices * product.rows * product.columns
    is_deep = product.unfolding is None and product.depth >= _LEAST_PIECES * _SPAN and 4 * results <= tuning.items
    if method is gpu_products.in_tiles:
        groups, least = gpu_products.count_tiles(job, product), tuning.lanes
    elif method is gpu_products.in_slices:
        groups, least = gpu_products.count_sliced_groups(job, product), 4 * tuning.lanes
    else:
        groups, least = results, 2 * tuning.group
    if is_deep or (groups < tuning.groups and product.depth > _LEAST_PIECES * least):
        return tuning.span_for(groups, product.depth, least, _SPAN if is_deep else product.depth)
    return None


def _along(array: Buffer, axis: int, start: int, count: int, span: int) -> Buffer:
    """`count` spans of an axis from `start` on, along a new first axis."""
    address, shape, strides = place_of(array)
    step, shape = strides[axis], (count, *shape[:axis], span, *shape[axis + 1 :])
    return viewed(array, Layout(address + start * step, shape, (span * step, *strides)))


def in_pieces(job: Job, product: Product, span: int, multiply: Method) -> None:
    """Has `multiply` take the pieces of the sums as a stack of products, and adds those up."""
    axis, unfolding = product.out.ndim - 2, product.unfolding
    length = product.b.shape[axis]
    terms = 1 if unfolding is None else product.depth // length  # a convolution is cut between its channels
    span = max(span // terms, 1)
    whole, left = divmod(length, span)
    parts = job.scratch((pieces(length, span), *product.out.shape), product.sum_type)
    for first, count, size in ((0, whole, span), (whole, 1, left)):
        if count * size:
            a = _along(product.a, axis + 1, first * span * terms, count, size * terms)
            b = _along(product.b, axis, first * span, count, size)
            reader = None if unfolding is None else unfolding._replace(b=b)
            multiply(job, Product(a, b, None, parts[first : first + count], None, product.beta, reader))
    libraries.finish(job, product, unwrap(reductions.sum)(parts, 0, product.sum_type))
