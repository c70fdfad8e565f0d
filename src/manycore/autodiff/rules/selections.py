"""What picks, moves or counts elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import manycore.numpy as xp
from manycore import ops
from manycore.autodiff.calls import Arguments, constant, linear, partial, rule_of
from manycore.numpy import indexing
from manycore.ops.checks import broadcasts_to
from manycore.runtime.memory.layout import Axes
from manycore.runtime.memory.views import View

constant(ops.argmax, "a")
constant(ops.argmin, "a")
constant(ops.argsort, "a")
constant(ops.random_sample, "logits uniform")
constant(ops.histogram, "a")


def _put_along(values: Any, indices: Any, shape: Axes, axis: int) -> Any:
    """Zeros, with the values at distinct indices along an axis."""
    result = xp.zeros(shape, dtype=values.dtype, device=values.device)
    lines, values, indices = (xp.moveaxis(each, axis, -1) for each in (result, values, indices))
    rows = [
        xp.arange(n, device=values.device)[(..., *[None] * (len(shape) - 1 - k))]
        for k, n in enumerate(lines.shape[:-1])
    ]
    indexing.assign(lines, values, *rows, indices, at=0, are_distinct=True)
    return result


@partial(ops.sort, "a")
def _sort(g: Any, a: Any, axis: Any) -> Any:
    return _put_along(g, ops.argsort(a, axis), g.shape, axis or 0).reshape(a.shape)


@partial(ops.top_k, "x")
def _top_k(g: Any, result: Any, x_shape: Axes, axis: int) -> Any:
    return _put_along(g, result[1], x_shape, axis)


@partial(ops.compress, "a")
def _compress(g: Any, condition: Any, a_shape: Axes, axis: Any) -> Any:
    result = xp.zeros(math.prod(a_shape) if axis is None else a_shape, dtype=g.dtype, device=g.device)
    places = xp.flatnonzero(xp.asarray(condition, device=g.device))
    xp.moveaxis(result, axis or 0, 0)[places] = xp.moveaxis(g, axis or 0, 0)
    return result.reshape(a_shape)


@partial(indexing.keep_flagged, "x")
def _masked(g: Any, mask: Any) -> Any:
    result = xp.zeros(mask.shape, dtype=g.dtype, device=g.device)
    result[mask] = g
    return result


@partial(ops.rearrange, "x")
def _rearrange(g: Any) -> Any:
    return g


def _broadcast_to_out(arguments: Arguments) -> bool:
    x, out = arguments["x"], arguments["out"]
    if isinstance(x, View) and isinstance(out, View) and broadcasts_to(x.shape, out.shape):
        arguments["x"] = xp.broadcast_to(x, out.shape)
    return True


@partial(ops.histogram, "weights")
def _histogram(g: Any, a: Any, result: Any) -> Any:
    edges = result[1]
    bins = xp.clip(xp.searchsorted(edges, a, side="right") - 1, 0, len(edges) - 2)
    return xp.where((edges[0] <= a) & (a <= edges[-1]), xp.take(g[0] if isinstance(g, list) else g, bins), 0)


def _has_fixed_bins(arguments: Arguments) -> bool:
    """Other edges depend on the data, and a density on the host's arithmetic."""
    bins = arguments["bins"]
    is_given = isinstance(bins, View) or (
        not isinstance(bins, str) and (np.ndim(bins) or arguments["range"] is not None)
    )
    return bool(is_given) and not arguments["density"] and arguments["out"] is None


rule_of(ops.rearrange).adjust = _broadcast_to_out
rule_of(ops.histogram).adjust = _has_fixed_bins
linear(ops.rearrange, "x")
linear(ops.compress, "a")
linear(indexing.keep_flagged, "x")
constant(ops.compress, "condition")
