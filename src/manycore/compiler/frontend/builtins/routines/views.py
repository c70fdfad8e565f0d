"""NumPy's functions that give a view with its axes reversed or in another order."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore.compiler.frontend.arrays import indexing
from manycore.compiler.frontend.builtins import arrays
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import changing, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import NONE, Slice, Static, Symbolic, Tuple


def _strides(context: Tracing, function: Any, ndim: int, *axes: Symbolic) -> tuple[int, ...]:
    """What `function` makes of the strides 1, 2, 3 and so on, which shows where each axis goes."""
    model = np.ndarray((2,) * ndim, np.uint8, bytes(1 + ndim**2), strides=range(1, ndim + 1))
    given = [operands.constant(changing.settled(context, axis), "an axis") for axis in axes]
    try:
        return tuple(function(model, *given).strides)
    except (TypeError, ValueError) as error:
        raise Refusal(f"np.{function.__name__} fails here ({error})", "Name axes that the array has") from None


def _rearranged(context: Tracing, function: Any, a: Symbolic, *axes: Symbolic) -> Symbolic:
    view = arrays.as_array(context, a)
    strides = _strides(context, function, len(view.shape), *axes)
    turned = arrays.transpose(context, view, Tuple(tuple(Static(abs(stride) - 1) for stride in strides)))
    slices = (Slice(NONE, NONE, Static(-1) if stride < 0 else NONE) for stride in strides)
    return indexing.subscript(context, turned, Tuple(tuple(slices)), "the array")


@handles(np.flip)
def _flip(context: Tracing, m: Symbolic, axis: Symbolic = NONE) -> Symbolic:
    return _rearranged(context, np.flip, m, axis)


@handles(np.flipud)
def _flipud(context: Tracing, m: Symbolic) -> Symbolic:
    return _rearranged(context, np.flipud, m)


@handles(np.fliplr)
def _fliplr(context: Tracing, m: Symbolic) -> Symbolic:
    return _rearranged(context, np.fliplr, m)


@handles(np.swapaxes)
def _swapaxes(context: Tracing, a: Symbolic, axis1: Symbolic, axis2: Symbolic) -> Symbolic:
    return _rearranged(context, np.swapaxes, a, axis1, axis2)


@handles(np.moveaxis)
def _moveaxis(context: Tracing, a: Symbolic, source: Symbolic, destination: Symbolic) -> Symbolic:
    return _rearranged(context, np.moveaxis, a, source, destination)
