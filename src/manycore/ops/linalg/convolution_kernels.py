"""Convolutions, most of them as products of the filters with patches that are unfolded only as they are read."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from manycore import lang
from manycore.ops import arithmetic, views
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import methods, operands
from manycore.ops.linalg.product import Product, Reader
from manycore.ops.linalg.steps import add_product, fused
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Layout, layout

_FEW_FILTERS = 4
_MOST_WASTE = 1.5


class FilterAxis(NamedTuple):
    """Kernels are compiled for it."""

    taps: int
    stride: int
    dilation: int
    before: int  # zeros
    after: int


def _sample(x: Any, channel: Any, positions: Any, tap: Any, axes: Any) -> Any:
    """The element under a tap, which counts through the filter in C order."""
    index: Any = ()
    is_inside = True
    for position, axis in zip(reversed(positions), reversed(axes), strict=True):
        place = position * axis.stride + tap % axis.taps * axis.dilation - axis.before
        if axis.before or axis.after:
            is_inside = is_inside and 0 <= place < x.shape[-1 - len(index)]
        index, tap = (place, *index), tap // axis.taps
    return x[(channel, *index)] if is_inside else x.dtype.type(0)


def _unravelled(number: Any, lengths: Any) -> Any:
    index: Any = ()
    for length in reversed(lengths[1:]):
        index, number = (number % length, *index), number // length
    return (number, *index)


def _taps(axes: Any) -> Any:
    count = 1
    for axis in axes:
        count *= axis.taps
    return count


def read_patch(x: Any, k: Any, j: Any, lengths: Any, axes: Any) -> Any:
    return _sample(x, k // _taps(axes), _unravelled(j, lengths), k % _taps(axes), axes)


def read_shifted(shifts: Any, k: Any, j: Any, _: Any, taps: Any) -> Any:
    return shifts[(*_unravelled(k, (0, *taps)), j)]


@fused
def convolve_directly(x: Any, w: Any, bias: Any, out: Any, zero: Any, axes: lang.Const[Any]) -> None:
    """Convolves without patches, for groups with too few filters to share them, as in a depthwise convolution."""
    image, group, number = _unravelled(lang.global_id(0), out.shape[:3])
    positions = (*_unravelled(lang.global_id(1), out.shape[3:-1])[: len(axes) - 1], lang.global_id(2))
    total = zero if bias is None else zero.dtype.type(bias[group, number, 0])
    for channel in range(x.shape[2]):
        for tap in range(_taps(axes)):
            weight = w[group, number, channel * _taps(axes) + tap]
            total = add_product(total, weight, _sample(x[image, group], channel, positions, tap, axes))
    out[(image, group, number, *positions)] = out.dtype.type(total)


def convolve(job: Job, x: Buffer, w: Buffer, bias: Buffer | None, out: Buffer, axes: tuple[FilterAxis, ...]) -> None:
    """`x` and the dense `out` are (batch, groups, channels, ...), and `w` and `bias` (groups, filters, terms)."""
    sums, lengths = arithmetic.working_type(out.dtype), out.shape[3:]
    if w.shape[1] <= _FEW_FILTERS:
        grid = math.prod(out.shape[:3]), math.prod(lengths[:-1]), lengths[-1]
        job.launch(convolve_directly, x, w, bias, out, sums.type(0), axes, grid=grid)
        return

    def multiply(b: Buffer, unfolding: Reader | None, target: Buffer) -> None:
        c = None if bias is None else views.stretched(bias, target.shape)
        a = views.stretched(w, (x.shape[0], *w.shape))
        methods.multiply(job, Product(a, b, c, target, None, sums.type(1), unfolding))

    flat = out.reshape(*out.shape[:3], -1)
    padded = [axis.before + length + axis.after for axis, length in zip(axes, x.shape[3:], strict=True)]
    is_tight = math.prod(padded[1:]) <= _MOST_WASTE * math.prod(lengths[1:])
    if all(axis.taps == axis.stride == 1 and not axis.before + axis.after for axis in axes):
        multiply(x.reshape((*x.shape[:3], flat.shape[-1])), None, flat)
    elif job.tuning.walks and len(axes) > 1 and is_tight and all(axis.stride == 1 for axis in axes):
        # With rows as long as the padded input's, a tap is a plain shift. The sums between the rows are dropped.
        wide = job.scratch((*out.shape[:4], *padded[1:]), out.dtype)
        shifts = _shifts(job, x, axes, padded, lengths)
        unfolding = Reader(read_shifted, shifts, None, tuple(axis.taps for axis in axes))
        multiply(shifts, unfolding, wide.reshape(*out.shape[:3], -1)[..., : shifts.shape[-1]])
        operands.copy_into(job, out, wide[(..., *map(slice, lengths))])
    else:
        multiply(x, Reader(read_patch, x, lengths, axes), flat)


def _shifts(job: Job, x: Buffer, axes: tuple[FilterAxis, ...], padded: list[int], lengths: tuple[int, ...]) -> Buffer:
    """The flattened, padded input as each tap sees it: (batch, groups, channels, *taps, positions)."""
    copy = job.zeros((*x.shape[:3], *padded), x.dtype)
    inside = (slice(axis.before, axis.before + length) for axis, length in zip(axes, x.shape[3:], strict=True))
    operands.copy_into(job, copy[(..., *inside)], x)
    count = 1 + sum((n - 1) * pitch for n, pitch in zip(lengths, layout.dense_strides(tuple(padded), 1), strict=True))
    steps = (axis.dilation * stride for axis, stride in zip(axes, copy.strides[3:], strict=True))
    shape, strides = (*x.shape[:3], *(axis.taps for axis in axes), count), (*copy.strides[:3], *steps, x.itemsize)
    return runtime.viewed(copy, Layout(runtime.place_of(copy).address, shape, strides))
