"""Operators that scale each row by something summed over it. A group takes a row."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import lang
from manycore.ops import checks, views
from manycore.ops.arithmetic import working_type
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Job
from manycore.ops.registry import traceable
from manycore.ops.views import own_row, sweep
from manycore.runtime import internal as runtime

_STRETCH = 2**14  # a longer row is added up in pieces, or its last terms would be lost in rounding


def _shifted(total: Any, j: Any, start: Any, step: Any, *args: Any) -> Any:
    return step(total, start + j, *args)


def _add_up(length: Any, step: Any, zero: Any, *args: Any) -> Any:
    """Like `sweep`, for a sum over the whole group."""
    total = zero
    for start in range(0, length, _STRETCH):
        total += sweep(min(length - start, _STRETCH), _shifted, zero, start, step, *args)
    return lang.group_sum(total)


def _add_square(total: Any, j: Any, x: Any) -> Any:
    value = total.dtype.type(x[j])
    return total + value * value


def _scale(factor: Any, j: Any, out: Any, x: Any, weight: Any) -> Any:
    scaled = factor.dtype.type(x[j]) * factor
    out[j] = out.dtype.type(scaled if weight is None else scaled * factor.dtype.type(weight[j]))
    return factor


@unchecked
def scale_by_root_mean_square(out: Any, x: Any, weight: Any, eps: Any, share: Any) -> None:
    out, x = own_row(out), own_row(x)
    squares = _add_up(len(x), _add_square, eps.dtype.type(0), x)
    sweep(len(x), _scale, 1 / np.sqrt(squares * share + eps), out, x, None if weight is None else own_row(weight))


def _raise_top(top: Any, j: Any, x: Any) -> Any:
    return max(top, top.dtype.type(x[j]))  # a NaN is passed over, and reaches every result through the total


def _add_power(total: Any, j: Any, out: Any, x: Any, top: Any) -> Any:
    power = np.exp(top.dtype.type(x[j]) - top)
    if out.dtype == top.dtype:  # a narrower type would round twice
        out[j] = power
    return total + power


def _share_out(factor: Any, j: Any, out: Any, x: Any, top: Any) -> Any:
    power = out[j] if out.dtype == top.dtype else np.exp(top.dtype.type(x[j]) - top)
    out[j] = out.dtype.type(power * factor)
    return factor


def _set(value: Any, j: Any, out: Any) -> Any:
    out[j] = value
    return value


@unchecked
def softmax_of_the_past(out: Any, x: Any, queries: int, working: lang.Const[Any]) -> None:
    out, x = own_row(out), own_row(x)
    seen = len(x) - queries + lang.global_id(0) % queries + 1
    top = lang.group_max(sweep(seen, _raise_top, working(-math.inf), x))
    total = _add_up(seen, _add_power, working(0), out, x, top)
    sweep(seen, _share_out, 1 / total, out, x, top)
    sweep(len(x) - seen, _set, out.dtype.type(0), out[seen:])


@traceable
def rms_norm(x: Any, weight: Any = None, eps: float = 1e-5, *, out: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` along the last axis, in the type of `x`. `weight` is broadcast."""
    with Job("rms_norm", x, optional=weight, out=out) as job:
        (x,), weight = job.given, job.optional
        checks.need_floats(job, x=x, weight=weight)
        if not x.ndim or (weight is not None and not checks.broadcasts_to(weight.shape, x.shape)):
            raise checks.refusal(job, "at least one axis, and a weight that broadcasts to them", x=x, weight=weight)
        working = working_type(x.dtype).type
        eps = runtime.compute(working, checks.real(job.name, "eps", eps, least=0))
        result = views.target(job, x.shape, x.dtype, in_place=1)
        if result.size:
            weight = None if weight is None else views.stretched(job.reach(weight), x.shape)
            arrays = views.rows(x.shape[:-1], result, job.reach(x), weight)
            views.launch_on_rows(
                job, scale_by_root_mean_square, x.shape, *arrays, eps, runtime.compute(working, 1 / x.shape[-1])
            )
        return job.finish(result)


@traceable
def causal_softmax(x: Any, *, out: Any = None) -> Any:
    """The softmax of scores of the shape (..., queries, keys), with zeros for the keys after each query's own.

    The queries are the last of the keys: query i sees keys 0 to `keys - queries + i`.
    """
    with Job("causal_softmax", x, out=out) as job:
        (x,) = job.given
        checks.need_floats(job, x=x)
        if x.ndim < 2 or x.shape[-2] > x.shape[-1]:
            raise checks.refusal(job, "the shape (..., queries, keys), with no more queries than keys", x=x)
        result = views.target(job, x.shape, x.dtype, in_place=1)
        if result.size:
            arrays = views.rows(x.shape[:-1], result, job.reach(x))
            views.launch_on_rows(job, softmax_of_the_past, x.shape, *arrays, x.shape[-2], working_type(x.dtype).type)
        return job.finish(result)
