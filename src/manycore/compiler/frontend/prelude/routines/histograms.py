"""`np.histogram`."""

from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines.operands import along, is_exact, promoted, require_ordered
from manycore.compiler.frontend.prelude.routines.protocol import Array, Operand, require, routine, span


def _spread(edges: Any, low: Any, high: Any, real: Any) -> None:
    """Gives `edges` the bits of `np.linspace`, which computes in the type `real`."""
    low, high, count = real(low), real(high), len(edges) - 1
    require(np.isfinite(low) & np.isfinite(high) & (low <= high), "np.histogram needs a finite range that doesn't fall")
    if low == high:
        low, high = low - real(0.5), high + real(0.5)
    step = (high - low) / real(count)
    for k in span(0, count, False):
        edges[k] = real(k) * step + low
    edges[count] = high
    require((edges[:-1] < edges[1:]).all(), "np.histogram has too many bins for its range")


def _even_edges(default: Any, a: Any, count: int, ends: Any) -> Any:
    require(count > 0, "np.histogram needs at least one bin")
    is_pair = ends is None or (isinstance(ends, (tuple, list)) and len(ends) == 2)
    require(is_pair, "np.histogram needs two numbers as its `range`", "Write range=(low, high)")
    common = a.dtype.type if ends is None else None  # of the ends that aren't Python's numbers
    for end in ends or ():
        if isinstance(end, np.generic):
            common = promoted(default, common or end.dtype, end.dtype)
    real = default if common is None or is_exact(common) else common
    dtype = promoted(default, common or a.dtype, a.dtype)
    edges = np.empty(max(count, 0) + 1, default if is_exact(dtype) else dtype)
    if ends is not None:
        _spread(edges, ends[0], ends[1], real)
    elif len(a) > 0:
        _spread(edges, a.min(), a.max(), real)
    else:
        _spread(edges, 0, 1, default)
    return edges


def _even_bin(x: Any, edges: Any) -> int:
    """A guess, which the edges correct."""
    last = len(edges) - 2
    guess = (x - edges[0]) / (edges[last + 1] - edges[0]) * edges.dtype.type(last + 1)
    k = min(int(np.int32(guess)), last) if guess > 0 else 0
    while (k > 0) & (x < edges[k]):
        k -= 1
    while (k < last) & (x >= edges[k + 1]):
        k += 1
    return k


@routine(np.histogram)
def histogram(
    default: Any,
    a: Array,
    bins: Operand = 10,
    range: Operand = None,
    density: bool | None = None,
    weights: Array = None,
) -> Any:
    require_ordered(a)
    require(is_exact(a.dtype) or a.itemsize > 2, f"np.histogram can't take {a.dtype} here", "Cast it to float32")
    is_even = isinstance(bins, (int, np.integer))
    total: Any = np.int64
    if weights is not None:
        is_allowed = is_even and weights.dtype.kind in "iuf"
        require(is_allowed, "in a kernel, `weights` must be real numbers, and `bins` a count", "Write a loop")
        require(weights.shape == a.shape, f"`weights` has the shape {weights.shape}, and the array {a.shape}")
        weights, _ = along(weights, None)
        total = np.int64 if is_exact(weights.dtype) else promoted(default, default, weights.dtype)
    a, _ = along(a, None)
    if is_even:
        edges = _even_edges(default, a, int(bins), range)
    else:
        edges = np.array(bins)
        require(edges.ndim == 1 and len(edges) > 0, "`bins` must be a count, or a vector of edges")
        require((edges[:-1] <= edges[1:]).all(), "np.histogram needs edges that don't fall")
    common, count = promoted(default, a.dtype, edges.dtype), max(len(edges) - 1, 0)
    sums = np.zeros(count, total)
    for n in span(0, len(a), False):
        x = a[n].astype(common)
        if (count > 0) & (edges[0] <= x) & (x <= edges[count]):
            k = _even_bin(x, edges) if is_even else min(int(np.searchsorted(edges, x, "right")), count) - 1
            sums[k] += 1 if weights is None else weights[n].astype(total)
    found = sums if weights is None else sums.astype(weights.dtype)
    if density:
        real = promoted(default, default, found.dtype)
        return found.astype(real) / np.diff(edges).astype(real) / found.sum().astype(real), edges
    return found, edges
