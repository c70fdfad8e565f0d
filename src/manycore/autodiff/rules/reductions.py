"""Sums, extremes and scans."""

from __future__ import annotations

from typing import Any

import manycore.numpy as xp
from manycore import ops
from manycore.autodiff.calls import linear, partial
from manycore.numpy.shapes import chosen_axes
from manycore.runtime.memory.layout import Axes


def _with_axes(reduced: Any, shape: Axes, axis: Any) -> Any:
    """A reduction's result as `keepdims` would give it."""
    gone = chosen_axes(axis, len(shape))
    return reduced.reshape([1 if n in gone else length for n, length in enumerate(shape)])


@partial(ops.sum, "a")
def _sum(g: Any, a_shape: Axes, axis: Any, where: Any) -> Any:
    g = _with_axes(g, a_shape, axis)
    return g if where is True else xp.where(where, g, 0)


@partial(ops.min, "a")
@partial(ops.max, "a")
def _extreme(g: Any, a: Any, result: Any, axis: Any, where: Any) -> Any:
    """Equal elements share it equally."""
    chosen = (a == _with_axes(result, a.shape, axis)) | xp.isnan(a)
    chosen = chosen if where is True else chosen & where
    counts = xp.maximum(xp.sum(chosen, axis, xp.int32, keepdims=True), 1)
    return xp.where(chosen, _with_axes(g, a.shape, axis) / counts.astype(xp.result_type(g, xp.float32)), 0)


@partial(ops.cumsum, "a")
def _cumsum(g: Any, a_shape: Axes, axis: Any) -> Any:
    axis = axis if a_shape and axis is not None else 0
    return xp.flip(xp.cumsum(xp.flip(g, axis), axis), axis).reshape(a_shape)


linear(ops.sum, "a", offsets="initial")
linear(ops.cumsum, "a")
