"""Matrix products for a device whose work-items are the lanes of vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import lang, settings
from manycore.compiler.targets.llvm import machine
from manycore.lang.intrinsics import add_pair_products, small_index
from manycore.ops.jobs import Job
from manycore.ops.linalg import operands, pairs
from manycore.ops.linalg.product import Product
from manycore.ops.linalg.steps import LANES, STRIP, add_lanes, add_product, fused, pick, store, strip_products, zeros
from manycore.ops.tuning import pieces

FEW_ROWS = 4
GANG = 4 * LANES
# The rows that share a panel, and its depth. Local arrays are zeroed, so small products get small ones.
_PANEL_ROWS = 4 * STRIP, 22 * STRIP, 88 * STRIP
_PANEL_DEPTHS = 64, 320, 576
_STREAMS = (0, 1, 2, 3)  # columns that are read side by side
_MOST_DOTS = 512  # of a group, between two barriers
_SWEPT_COLUMNS = 256
_SWEPT_DEPTH = 8


@fused
def multiply_panels(
    a: Any, read: Any, b: Any, variables: Any, constants: lang.Const[Any], c: Any, out: Any, alpha: Any, beta: Any,
    has_tiny: Any, share: int, panel: lang.Const[Any],
) -> None:  # fmt: skip
    """Each item keeps a stretch of its column of `b`. A gang's stretches make a packed panel, which stays in cache.

    `has_tiny` is None unless the operands are in `pairs`.
    """
    stack, number, first, j = out.shape[:-2], lang.global_id(0), lang.global_id(1) * share, lang.global_id(2)
    a, b, c, out = pick(a, stack, number), pick(b, stack, number), pick(c, stack, number), pick(out, stack, number)
    rows = min(share, len(out) - first)
    totals, column = lang.local(panel[0], beta.dtype), lang.local(panel[1], panel[2])
    for start in range(0, a.shape[1], panel[1]):
        count = min(panel[1], a.shape[1] - start)
        for k in range(count):
            column[k] = column.dtype.type(read(b, start + k, j, variables, constants))
        for i in range(0, rows, STRIP):
            if has_tiny is None:
                sums = strip_products(a, first + i, start, count, column, add_product, beta.dtype)
            elif has_tiny[0]:
                sums = strip_products(a, first + i, start, count, column, pairs.add_in_steps, beta.dtype)
            else:
                sums = strip_products(a, first + i, start, count, column, add_pair_products, beta.dtype)
            for row, total in enumerate(sums):
                totals[i + row] += total
    for i in range(rows):
        store(out, c, alpha, beta, first + i, j, totals[i])


def in_panels(job: Job, product: Product) -> None:
    a, reader, has_tiny, element = product.a, product.reader, None, product.sum_type
    if pairs.suit(job, product):
        has_tiny, element = pairs.search(job, a, product.b), np.dtype(np.uint32)
        a, reader = pairs.words(job, a), pairs.reader(job, product)
    elif product.columns > 2 * GANG and (a.itemsize == 2 < element.itemsize or not operands.is_dense_along(a, -1)):
        a = operands.dense_copy(job, a, element)  # every gang reads all of it, an element at a time
    share = _share_of_rows(product, _room(_PANEL_ROWS, product.rows))
    panel = _room(_PANEL_ROWS, product.rows), _room(_PANEL_DEPTHS, a.shape[-1]), element
    grid = product.matrices, pieces(product.rows, share), product.columns
    job.launch(multiply_panels, a, *reader, *product[2:6], has_tiny, share, panel, grid=grid)


def _room(choices: tuple[int, ...], wanted: int) -> int:
    return next((each for each in choices if each >= wanted), choices[-1])


def _share_of_rows(product: Product, most: int) -> int:
    """Each cut of the rows packs the panels again, but may even out the threads' work. No sum depends on it."""
    gangs, threads, strips = (
        product.matrices * pieces(product.columns, GANG),
        settings.num_threads,
        pieces(product.rows, STRIP),
    )
    least = pieces(product.rows, most)

    def time(cuts: int) -> float:
        return pieces(gangs * cuts, threads) * (pieces(strips, cuts) + 2)  # packing costs about two strips

    return STRIP * pieces(strips, min(range(least, least + threads), key=time))


@fused
def multiply_dots(
    a: Any, w: Any, c: Any, out: Any, alpha: Any, beta: Any, has_tiny: Any, span: int, rows: lang.Const[Any]
) -> None:
    """Multiplies by dot products.

    `w` is `b` transposed. A group reads `span` of its rows in a few long streams, with its lanes along them.
    """
    lanes = lang.group_size(0)
    lane, groups, most = lang.local_id(0), pieces(out.shape[-1], span), _most_dots(len(rows))
    stack, number, first = out.shape[:-2], lang.group_id(0) // groups, lang.group_id(0) % groups * span
    a, w, c, out = pick(a, stack, number), pick(w, stack, number), pick(c, stack, number), pick(out, stack, number)
    parts, sums = lang.shared(_MOST_DOTS * lanes, beta.dtype), lang.shared(_MOST_DOTS, beta.dtype)
    runs = pieces(min(span, most, len(w) - first), lanes)
    apart = runs * lanes // len(_STREAMS)
    for top in range(0, len(a), len(rows)):
        vectors: Any = ()
        for i in rows:
            vectors = (*vectors, a[min(top + i, len(a) - 1)])
        for place in range(apart):
            streams: Any = ()
            for stream in _STREAMS:
                streams = (*streams, w[min(first + stream * apart + place, len(w) - 1)])
            totals = zeros(rows * len(_STREAMS), beta.dtype)
            if first + place < len(w):
                if has_tiny is None:
                    totals = _add_dots(totals, vectors, streams, a.shape[1], add_product)
                elif has_tiny[0]:
                    totals = _add_dots(totals, vectors, streams, a.shape[1], pairs.add_in_steps)
                else:
                    totals = _add_dots(totals, vectors, streams, a.shape[1], add_pair_products)
            for number, total in enumerate(totals):
                parts[small_index(number * apart + place) * lanes + lane] = total
        add_lanes(parts, sums, len(rows) * runs)
        for i in range(min(len(rows), len(a) - top)):
            for run in range(runs):
                j = first + run * lanes + lane
                if j < len(w):
                    store(out, c, alpha, beta, top + i, j, sums[small_index(i * runs + run) * lanes + lane])


def _most_dots(rows: Any) -> Any:
    return _MOST_DOTS // rows // LANES * LANES


def _add_dots(totals: Any, vectors: Any, streams: Any, depth: Any, add: Any) -> Any:
    """Each lane's part of the product of each vector with each stream."""
    lanes, lane = lang.group_size(0), lang.local_id(0)
    whole = depth // lanes
    for k in range(whole):
        totals = _add_terms(totals, vectors, streams, k * lanes + lane, add)
    if whole * lanes < depth:  # noqa: SIM102  (all lanes skip the rest at once)
        if whole * lanes + lane < depth:
            totals = _add_terms(totals, vectors, streams, whole * lanes + lane, add)
    return totals


def _add_terms(before: Any, vectors: Any, streams: Any, k: Any, add: Any) -> Any:
    totals: Any = ()
    for vector in vectors:
        for stream in streams:
            totals = (*totals, add(before[len(totals)], vector[k], stream[k]))
    return totals


def most_dotted_rows(product: Product) -> int:
    """Up to so many rows, dots beat panels. Packing transposes `b`, slowest if its columns share sets of the cache."""
    if machine.host().registers < 32:
        return 24
    return 384 if product.b.strides[-1] % 1024 == 0 else 96


def in_dots(job: Job, product: Product) -> None:
    a, w, has_tiny = product.a, operands.transposed(product.b), None
    if pairs.suit(job, product):
        has_tiny, a, w = pairs.search(job, a, w), pairs.words(job, a), pairs.words(job, w)
    processor, threads = machine.host(), settings.num_threads
    vectors = max(8 * 8 * product.sum_type.itemsize // processor.vector_bits, 1)  # for each sum
    lanes = LANES if processor.vector_bits >= 8 * LANES * product.sum_type.itemsize else LANES // 2
    most_rows = max(3 * processor.registers // 4 // vectors // len(_STREAMS), 1)
    rows = pieces(product.rows, pieces(product.rows, most_rows))
    # Memory is read fastest in long streams, so the threads get as few groups as share the work evenly.
    groups = pieces(product.columns, _most_dots(rows))
    groups = pieces(pieces(product.matrices * groups, threads) * threads, product.matrices)
    span = pieces(product.columns, groups * lanes) * lanes
    grid = product.matrices * pieces(product.columns, span) * lanes
    job.launch(multiply_dots, a, w, *product[2:6], has_tiny, span, tuple(range(rows)), grid=grid, group=lanes)


@fused
def multiply_sweeping(a: Any, b: Any, c: Any, out: Any, alpha: Any, beta: Any, rows: lang.Const[Any]) -> None:
    """The barrier keeps a wide group on the same few rows of `b`, so that they are read in long runs."""
    stack, number, j = out.shape[:-2], lang.group_id(0), lang.global_id(1)
    a, b, c, out = pick(a, stack, number), pick(b, stack, number), pick(c, stack, number), pick(out, stack, number)
    totals = zeros(rows, beta.dtype)
    for start in range(0, len(b), _SWEPT_DEPTH):
        if j < b.shape[1]:
            for k in range(min(_SWEPT_DEPTH, len(b) - start)):
                before, totals = totals, ()
                for i in rows:
                    totals = (*totals, add_product(before[i], a[i, start + k], b[start + k, j]))
        lang.barrier()
    if j < b.shape[1]:
        for i in rows:
            store(out, c, alpha, beta, i, j, totals[i])


def in_sweeps(job: Job, product: Product) -> None:
    grid = product.matrices, pieces(product.columns, _SWEPT_COLUMNS) * _SWEPT_COLUMNS
    job.launch(multiply_sweeping, *product[:6], tuple(range(product.rows)), grid=grid, group=(1, _SWEPT_COLUMNS))
