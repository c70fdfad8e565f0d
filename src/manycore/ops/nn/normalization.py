"""Operators that scale each line by something summed over it."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import lang
from manycore.ops import axes, checks, views
from manycore.ops.arithmetic import working_type
from manycore.ops.elements import unchecked
from manycore.ops.elementwise import mapping
from manycore.ops.jobs import Buffer, Job
from manycore.ops.nn import lines
from manycore.ops.nn.lines import GROUP, Rule
from manycore.ops.registry import traceable
from manycore.runtime import internal as runtime

# The norms measure a count, a centre, and the sums of the distances from the centre and of their squares. For
# `layer_norm` the centre is a first estimate of the mean, whose rounding error the sum of the distances makes up for.


def _add_element(totals: Any, j: Any, x: Any) -> Any:
    return (totals[0] + totals[0].dtype.type(x[j]),)


def _add_distance(totals: Any, j: Any, x: Any, centre: Any) -> Any:
    distance = centre.dtype.type(x[j]) - centre
    return totals[0] + distance, totals[1] + distance * distance


def _measure_spread(team: Any, arrays: Any, zero: Any) -> Any:
    x = arrays[1]
    count = zero.dtype.type(len(x))
    centre = team.add_up(len(x), _add_element, (zero,), x)[0] / count
    return count, centre, *team.add_up(len(x), _add_distance, (zero, zero), x, centre)


def _add_weighted_centre(totals: Any, j: Any, parts: Any) -> Any:
    return totals[0] + parts[j, 0], totals[1] + parts[j, 0] * parts[j, 1]


def _add_distances(totals: Any, j: Any, parts: Any, centre: Any) -> Any:
    count, shift, distances, squares = parts[j, 0], parts[j, 1] - centre, parts[j, 2], parts[j, 3]
    return totals[0] + (distances + count * shift), totals[1] + (squares + shift * (2 * distances + count * shift))


def _merge_spreads(team: Any, parts: Any) -> Any:
    zeros = parts.dtype.type(0), parts.dtype.type(0)
    count, total = team.add_up(len(parts), _add_weighted_centre, zeros, parts)
    return count, total / count, *team.add_up(len(parts), _add_distances, zeros, parts, total / count)


def _scale(factor: Any, j: Any, arrays: Any, centre: Any, error: Any) -> Any:
    out, x, weight, bias = arrays
    value = factor.dtype.type(x[j])
    value = (value if centre is None else value - centre - error) * factor
    value = value if weight is None else value * factor.dtype.type(weight[j])
    out[j] = out.dtype.type(value if bias is None else value + factor.dtype.type(bias[j]))
    return factor


def _standardize(team: Any, arrays: Any, _: Any, whole: Any, eps: Any) -> None:
    count, centre, distances, squares = whole
    error = distances / count
    variance = np.maximum(squares / count - error * error, 0)
    team.sweep(len(arrays[0]), _scale, 1 / np.sqrt(variance + eps), arrays, centre, error)


def _add_square(totals: Any, j: Any, x: Any) -> Any:
    value = totals[0].dtype.type(x[j])
    return (totals[0] + value * value,)


def _measure_squares(team: Any, arrays: Any, zero: Any) -> Any:
    return zero.dtype.type(len(arrays[1])), *team.add_up(len(arrays[1]), _add_square, (zero,), arrays[1])


def _add_pair(totals: Any, j: Any, parts: Any) -> Any:
    return totals[0] + parts[j, 0], totals[1] + parts[j, 1]


def _merge_squares(team: Any, parts: Any) -> Any:
    return team.add_up(len(parts), _add_pair, (parts.dtype.type(0), parts.dtype.type(0)), parts)


def _divide_by_root_mean_square(team: Any, arrays: Any, _: Any, whole: Any, eps: Any) -> None:
    team.sweep(len(arrays[0]), _scale, 1 / np.sqrt(whole[1] / whole[0] + eps), arrays, None, None)


# A softmax measures the greatest element, and the sum of the exponentials of the distances from it.


def _raise_top(top: Any, j: Any, x: Any) -> Any:
    return max(top, top.dtype.type(x[j]))  # a NaN is passed over, and reaches every result through the total


def _find_top(team: Any, x: Any, dtype: Any) -> Any:
    """It is never minus infinity, which a piece that holds nothing else could not subtract."""
    return team.greatest(team.sweep(len(x), _raise_top, np.finfo(dtype).min, x))


def _add_power(totals: Any, j: Any, out: Any, x: Any, top: Any) -> Any:
    power = np.exp(top.dtype.type(x[j]) - top)
    if out.dtype == top.dtype:  # a narrower type would round twice
        out[j] = power
    return (totals[0] + power,)


def _measure_powers(team: Any, arrays: Any, zero: Any) -> Any:
    out, x = arrays
    top = _find_top(team, x, zero.dtype)
    return top, *team.add_up(len(x), _add_power, (zero,), out, x, top)


def _add_powers(totals: Any, j: Any, parts: Any, top: Any) -> Any:
    return (totals[0] + parts[j, 1] * np.exp(parts[j, 0] - top),)


def _merge_powers(team: Any, parts: Any) -> Any:
    top = _find_top(team, parts[:, 0], parts.dtype)
    return top, *team.add_up(len(parts), _add_powers, (parts.dtype.type(0),), parts, top)


def _share_out(factor: Any, j: Any, out: Any, x: Any, top: Any) -> Any:
    power = out[j] if out.dtype == top.dtype else np.exp(top.dtype.type(x[j]) - top)
    out[j] = out.dtype.type(power * factor)
    return factor


def _divide_powers(team: Any, arrays: Any, own: Any, whole: Any, _: Any) -> None:
    team.sweep(len(arrays[0]), _share_out, np.exp(own[0] - whole[0]) / whole[1], *arrays, own[0])


def _set(value: Any, j: Any, out: Any) -> Any:
    out[j] = value
    return value


@unchecked
def softmax_of_the_past(out: Any, x: Any, queries: int, working: lang.Const[Any]) -> None:
    out, x = GROUP.line(out), GROUP.line(x)
    seen = len(x) - queries + lang.global_id(0) % queries + 1
    top, total = _measure_powers(GROUP, (out, x[:seen]), working(0))
    GROUP.sweep(seen, _share_out, 1 / total, out, x, top)
    GROUP.sweep(len(x) - seen, _set, out.dtype.type(0), out[seen:])


@unchecked
def set_future(out: Any, value: Any) -> None:
    """`out` has only the last keys, as many as there are queries."""
    query, key = lang.global_id(1), lang.global_id(2)
    if key > query:
        views.own_row(out, 2)[query, key] = out.dtype.type(value)


def _causal_softmax_in_pieces(job: Job, x: Buffer, result: Buffer) -> None:
    """A plain softmax of masked scores. The zeros are written afterwards, since a NaN would reach them."""
    queries, number = x.shape[-2], working_type(x.dtype).type
    (corner,) = views.rows(x.shape[:-2], result[..., x.shape[-1] - queries :], kept=2)
    grid = corner.size // (queries * queries), queries, queries
    if queries > 1:
        if not views.are_same_elements(x, result):
            mapping.copy(job, result, x)
        job.launch(set_future, corner, number(-np.inf), grid=grid)
    lines.run(job, _SOFTMAX, [result, result if queries > 1 else x], x.ndim - 1, number(0))
    if queries > 1:
        job.launch(set_future, corner, number(0), grid=grid)


_LAYER_NORM = Rule(_measure_spread, _merge_spreads, _standardize, 4)
_RMS_NORM = Rule(_measure_squares, _merge_squares, _divide_by_root_mean_square, 2)
_SOFTMAX = Rule(_measure_powers, _merge_powers, _divide_powers, 2)


def _normalize(name: str, rule: Rule, x: Any, eps: Any, out: Any, **options: Any) -> Any:
    options = {key: value for key, value in options.items() if value is not None}
    with Job(name, x, *options.values(), out=out) as job:
        x, options = job.given[0], dict(zip(options, job.given[1:], strict=True))
        checks.need_floats(job, x=x, **options)
        if not x.ndim or not all(checks.broadcasts_to(each.shape, x.shape) for each in options.values()):
            need = f"at least one axis, and a {' and a '.join(options) or 'weight'} that broadcasts to them"
            raise checks.refusal(job, need, x=x, **options)
        eps = runtime.compute(working_type(x.dtype).type, checks.real(job.name, "eps", eps, least=0))
        result = views.target(job, x.shape, x.dtype, in_place=1)
        if result.size:
            options = {key: views.stretched(job.reach(each), x.shape) for key, each in options.items()}
            lines.run(job, rule, [result, job.reach(x), options.get("weight"), options.get("bias")], x.ndim - 1, eps)
        return job.finish(result)


@traceable
def rms_norm(x: Any, weight: Any = None, eps: float = 1e-5, *, out: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` along the last axis, in the type of `x`. `weight` is broadcast."""
    return _normalize("rms_norm", _RMS_NORM, x, eps, out, weight=weight)


@traceable
def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None) -> Any:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` along the last axis, in the type of `x`.

    `weight` and `bias` are broadcast.
    """
    return _normalize("layer_norm", _LAYER_NORM, x, eps, out, weight=weight, bias=bias)


@traceable
def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` along an axis, without overflow."""
    with Job("softmax", x, out=out) as job:
        (x,) = job.given
        checks.need_floats(job, x=x)
        axis = axes.read_axis(axis, x.ndim)
        result = views.target(job, x.shape, x.dtype, in_place=1)
        if result.size:
            lines.run(job, _SOFTMAX, [result, job.reach(x)], axis, working_type(x.dtype).type(0))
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
        if result.size and lines.are_cut(job.tuning, x.size // x.shape[-1], x.shape[-1], job.tuning.group):
            _causal_softmax_in_pieces(job, job.reach(x), result)
        elif result.size:
            arrays = views.rows(x.shape[:-1], result, job.reach(x))
            views.launch_on_rows(job, softmax_of_the_past, x.shape, *arrays, x.shape[-2], working_type(x.dtype).type)
        return job.finish(result)
