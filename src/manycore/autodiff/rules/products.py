"""Products of matrices, and convolutions."""

from __future__ import annotations

import math
from typing import Any

import manycore.numpy as xp
from manycore import ops
from manycore.autodiff.calls import Arguments, linear, partial, rule_of
from manycore.numpy.products import conjugated
from manycore.ops.jobs import Job
from manycore.ops.linalg import convolution
from manycore.runtime.memory.layout import Axes


def _as_matrices(g: Any, a_shape: Axes, b_shape: Axes) -> Any:
    """With an axis of length 1 for each operand that is a vector."""
    g = g[..., None] if len(b_shape) == 1 else g
    return g[..., None, :] if len(a_shape) == 1 else g


def _stacked_product(left: Any, right: Any, shape: Axes, alpha: Any) -> Any:
    """`alpha * left @ right`. For a result that is one matrix, the stack is summed within the product."""
    if len(shape) <= 2 and left.ndim > 2 and left.shape[:-2] == right.shape[:-2]:
        depth = math.prod(right.shape[:-1])
        left, right = xp.moveaxis(left, -2, 0).reshape(left.shape[-2], depth), right.reshape(depth, right.shape[-1])
    return ops.gemm(left, right, alpha=alpha.conjugate())


@partial(ops.gemm, "a")
def _left(g: Any, a_shape: Axes, b: Any, alpha: Any) -> Any:
    rows = b[None] if b.ndim == 1 else b.mT
    return _stacked_product(_as_matrices(g, a_shape, b.shape), conjugated(rows), a_shape, alpha)


@partial(ops.gemm, "b")
def _right(g: Any, a: Any, b_shape: Axes, alpha: Any) -> Any:
    columns = a[:, None] if a.ndim == 1 else a.mT
    found = _stacked_product(conjugated(columns), _as_matrices(g, a.shape, b_shape), b_shape, alpha)
    return found[..., 0] if len(b_shape) == 1 else found


@partial(ops.gemm, "c")
def _addend(g: Any, beta: Any) -> Any:
    return g if beta is None else g * beta.conjugate()


def _update_of_out(arguments: Arguments) -> bool:
    if arguments["c"] is None and arguments["beta"] is not None:
        arguments["c"] = arguments["out"]
    return True


rule_of(ops.gemm).adjust = _update_of_out
linear(ops.gemm, "a b", offsets="c")


# Both cotangents of a convolution are convolutions.


@partial(ops.conv, "x")
def _signal(g: Any, x_shape: Axes, w: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    strides, dilations, reaches, pads = convolution.geometry(Job("conv", g), w.shape[2:], stride, padding, dilation)
    groups, lengths = x_shape[1] // w.shape[1], x_shape[2:]
    if max(strides) > 1:
        starts = [length + sum(pad) - reach + 1 for length, pad, reach in zip(lengths, pads, reaches, strict=True)]
        spread = xp.zeros((*g.shape[:2], *starts), dtype=g.dtype, device=g.device)
        spread[(..., *(slice(None, None, step) for step in strides))] = g
        g = spread
    turned = w.reshape(groups, len(w) // groups, *w.shape[1:]).swapaxes(1, 2)
    turned = xp.flip(turned, tuple(range(3, turned.ndim))).reshape(x_shape[1], len(w) // groups, *w.shape[2:])
    margins = [max(reach - 1 - min(pad), 0) for reach, pad in zip(reaches, pads, strict=True)]
    found = ops.conv(g, turned, padding=margins, dilation=dilations, groups=groups)
    firsts = [pad[0] + margin - reach + 1 for pad, margin, reach in zip(pads, margins, reaches, strict=True)]
    return found[(..., *(slice(first, first + length) for first, length in zip(firsts, lengths, strict=True)))]


@partial(ops.conv, "w")
def _filters(g: Any, x: Any, w_shape: Axes, stride: Any, padding: Any, dilation: Any) -> Any:
    if not g.size:
        return None
    strides, dilations, _, pads = convolution.geometry(Job("conv", g), w_shape[2:], stride, padding, dilation)
    batch, channels, groups = len(x), w_shape[1], x.shape[1] // w_shape[1]
    x = xp.pad(x, [(0, 0), (0, 0), *pads]) if any(map(sum, pads)) else x
    x = x.reshape(batch, groups, channels, *x.shape[2:]).swapaxes(0, 2).reshape(channels, groups * batch, *x.shape[2:])
    found = ops.conv(x, g.swapaxes(0, 1), stride=dilations, dilation=strides, groups=groups)
    return found.swapaxes(0, 1)[(..., *map(slice, w_shape[2:]))]


@partial(ops.conv, "bias")
def _bias(g: Any) -> Any:
    return xp.sum(g, (0, *range(2, g.ndim)))


linear(ops.conv, "x w", offsets="bias")
