"""`conv`."""

from __future__ import annotations

import math
from typing import Any

from manycore.errors import ArgumentError
from manycore.ops.checks import need_floats, need_room, refusal
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import operands
from manycore.ops.linalg.convolution_kernels import FilterAxis, convolve
from manycore.ops.linalg.operands import whole_number
from manycore.ops.registry import traceable


@traceable
def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """PyTorch's `conv1d`, `conv2d` or `conv3d` of `x` (batch, channels, ...) with `w` (filters, channels, ...).

    `groups` is how many times the channels of `w` go into those of `x`.
    """
    with Job("conv", x, w, optional=bias, out=out) as job:
        (x, w), bias = job.given, job.optional
        need_floats(job, x=x, w=w, bias=bias)
        groups = _count_groups(job, x, w, bias, groups)
        taps, lengths = w.shape[2:], x.shape[2:]
        strides, dilations, reaches, pads = geometry(job, taps, stride, padding, dilation)
        rooms = [length + sum(pad) - reach for length, pad, reach in zip(lengths, pads, reaches, strict=True)]
        if min(rooms) < 0:
            raise refusal(job, f"a padded input of {tuple(reaches)} at least, which is the filters' reach", x=x, w=w)
        positions = [room // step + 1 for room, step in zip(rooms, strides, strict=True)]
        shape, dtype = (x.shape[0], len(w), *positions), operands.common_type(x, w, bias)
        need_room(job, shape, dtype)
        result = job.result(shape, dtype)
        if result.size:
            axes = tuple(
                FilterAxis._make((*each, *pad)) for *each, pad in zip(taps, strides, dilations, pads, strict=True)
            )
            filters = groups, len(w) // groups
            convolve(
                job,
                job.reach(x).reshape(x.shape[0], groups, w.shape[1], *lengths),
                job.reach(w).reshape((*filters, math.prod(w.shape[1:]))),
                None if bias is None else job.reach(bias).reshape(*filters, 1),
                result.reshape(x.shape[0], *filters, *positions),
                axes,
            )
        return job.finish(result)


def geometry(job: Job, taps: Any, stride: Any, padding: Any, dilation: Any) -> tuple[list[Any], ...]:
    """For each axis: the stride, the dilation, the filters' reach, and the padding at both ends."""
    strides, dilations = _per_axis(job, "stride", stride, 1), _per_axis(job, "dilation", dilation, 1)
    reaches = [(count - 1) * step + 1 for count, step in zip(taps, dilations, strict=True)]
    return strides, dilations, reaches, _pads(job, padding, reaches, strides)


def _count_groups(job: Job, x: Buffer, w: Buffer, bias: Buffer | None, given: Any) -> int:
    if not 3 <= x.ndim <= 5 or w.ndim != x.ndim or 0 in w.shape[1:]:
        problem = "`x` (batch, channels, ...) and `w` (filters, channels, ...) with the same 1 to 3 further axes"
        raise refusal(job, f"{problem}, and filters that aren't empty", x=x, w=w)
    groups = max(x.shape[1] // w.shape[1], 1) if given is None else whole_number(job, "groups", given, 1)
    if x.shape[1] != groups * w.shape[1] or len(w) % groups:
        raise refusal(job, f"channels and filters that divide into {groups} group{'s' * (groups > 1)}", x=x, w=w)
    if bias is not None and bias.shape != (len(w),):
        raise refusal(job, "one bias for each filter", w=w, bias=bias)
    return groups


def _per_axis(job: Job, name: str, given: Any, least: int) -> list[int]:
    count = job.given[0].ndim - 2
    values = given if isinstance(given, tuple | list) else [given] * count
    if len(values) != count:
        raise refusal(job, f"one `{name}`, or one for each of {count} axes, not {given!r}", x=job.given[0])
    return [whole_number(job, name, value, least) for value in values]


def _pads(job: Job, padding: Any, reaches: list[int], strides: list[int]) -> list[tuple[int, int]]:
    """The zeros before and after each axis."""
    if not isinstance(padding, str):
        return [(pad, pad) for pad in _per_axis(job, "padding", padding, 0)]
    if padding == "valid":
        return [(0, 0)] * len(reaches)
    if padding == "same" and max(strides) == 1:
        return [((reach - 1) // 2, reach // 2) for reach in reaches]
    raise ArgumentError(f'`padding` of {job.name} may be numbers, "valid", or "same" with no stride, not {padding!r}')
