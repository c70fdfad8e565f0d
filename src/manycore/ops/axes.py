"""Reads `axis` arguments, and views any array as lines along the axis that an operator works on."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.ops.jobs import Buffer


class AxisError(ArgumentError, np.exceptions.AxisError):
    """An axis that the array doesn't have."""


def read_axis(axis: Any, ndim: int) -> int:
    if isinstance(axis, bool | np.bool_) or not hasattr(axis, "__index__") or getattr(axis, "ndim", 0) != 0:
        raise ArgumentTypeError(f"an axis must be an int, not {axis!r}")
    number = operator.index(axis)
    if not -ndim <= number < ndim:
        raise AxisError(f"axis {number} is out of range for an array of {ndim} axes")
    return number % ndim


def read_axes(axis: Any, ndim: int) -> list[int]:
    if axis is None:
        return list(range(ndim))
    if not isinstance(axis, tuple):
        # As in NumPy, an array with no axes may be said to have one.
        return [read_axis(axis, max(ndim, 1))][:ndim]
    numbers = sorted(read_axis(each, ndim) for each in axis)
    if len(set(numbers)) < len(numbers):
        raise ArgumentError(f"`axis` names an axis twice: {axis}")
    return numbers


def along(array: Buffer, axis: Any) -> tuple[Buffer, int]:
    """The array, flattened if `axis` is None or it has no axes, and the number of the axis."""
    if axis is None or not array.ndim:
        array = array.reshape(-1)
    return array, 0 if axis is None else read_axis(axis, array.ndim)


def forwards(array: Buffer, axes: Sequence[int]) -> Buffer:
    """Reverses those of the axes that run backwards in memory."""
    if all(array.strides[axis] >= 0 for axis in axes):
        return array
    steps = (-1 if axis in axes and stride < 0 else 1 for axis, stride in enumerate(array.strides))
    return array[tuple(slice(None, None, step) for step in steps)]


def flat_in_any_order(array: Buffer) -> Buffer:
    """All the elements, in the order that is likeliest to need no copy."""
    array = forwards(array, range(array.ndim))
    return array.transpose(sorted(range(array.ndim), key=lambda axis: -array.strides[axis])).reshape(-1)


def _continues(array: Buffer, outer: int, inner: int) -> bool:
    return bool(array.strides[outer] == array.strides[inner] * array.shape[inner])


def is_run(array: Buffer, axes: Sequence[int]) -> bool:
    """Whether a view can have one axis in place of these."""
    long = [axis for axis in axes if array.shape[axis] > 1]
    return all(_continues(array, *pair) for pair in itertools.pairwise(long))


def runs(array: Buffer, axes: Sequence[int]) -> list[list[int]]:
    """Gathers the axes, those of length 1 aside, into the fewest lists that can each be viewed as one axis."""
    found: list[list[int]] = []
    for axis in sorted((axis for axis in axes if array.shape[axis] > 1), key=lambda axis: -abs(array.strides[axis])):
        if found and _continues(array, found[-1][-1], axis):
            found[-1].append(axis)
        else:
            found.append([axis])
    return found


def lines(array: Buffer, axes: Sequence[int], split: int | None = None) -> Buffer:
    """The array with the shape (outer, inner, length): a view where strides allow, else a copy.

    The last axis stands for `axes`. The first `split` of the others make `outer`, and the rest `inner`.
    """
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    if split is None:
        splits = (split for split in range(len(kept)) if is_run(array, kept[:split]) and is_run(array, kept[split:]))
        split = next(splits, 0)
    shape = [math.prod(array.shape[axis] for axis in part) for part in (kept[:split], kept[split:], axes)]
    return array.transpose((*kept, *axes)).reshape(shape)


def lie_across(lines: Buffer, lanes: int) -> bool:
    """Whether neighbours in memory belong to neighbouring lines, and enough of them do to fill `lanes`."""
    return bool(lines.shape[1] >= lanes and abs(lines.strides[1]) < abs(lines.strides[2]))


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The shape with one axis for all those before `axis`, and one for all those after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
