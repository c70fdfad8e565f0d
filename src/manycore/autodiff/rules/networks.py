"""The operators of neural networks."""

from __future__ import annotations

import math
from typing import Any

import manycore.numpy as xp
from manycore import ops
from manycore.autodiff.calls import Arguments, constant, linear, partial, rule_of
from manycore.autodiff.rules.references import through, widened
from manycore.runtime.memory.layout import Axes
from manycore.ufuncs.vectorized import vectorize


@vectorize
def _weighted_excess(g: Any, weight: Any, mean: Any) -> Any:
    return weight * (g - mean)


@partial(ops.softmax, "x")
def _softmax(g: Any, result: Any, axis: int) -> Any:
    g, result = widened(g), widened(result)
    return _weighted_excess(g, result, xp.expand_dims(xp.vecdot(g, result, axis=axis), axis))


@partial(ops.causal_softmax, "x")
def _causal_softmax(g: Any, result: Any) -> Any:
    return _softmax(g, result, -1)


@vectorize
def _projected(g: Any, unit: Any, along: Any, mean: Any, size: Any) -> Any:
    return (g - mean - unit * along) / size


def _norm(g: Any, x: Any, weight: Any, eps: Any, wanted: list[str], is_centred: bool) -> tuple[Any, Any]:
    g, x, length = widened(g), widened(x), max(x.shape[-1], 1)
    x = x - xp.mean(x, -1, keepdims=True) if is_centred else x
    size = xp.sqrt(xp.vecdot(x, x)[..., None] / length + float(eps))
    unit, scaled = x / size, g if weight is None else g * weight
    of_weight = g * unit if "weight" in wanted else None
    if "x" not in wanted:
        return None, of_weight
    mean = xp.mean(scaled, -1, keepdims=True) if is_centred else 0.0
    return _projected(scaled, unit, xp.vecdot(scaled, unit)[..., None] / length, mean, size), of_weight


@partial(ops.rms_norm, "x weight")
def _rms_norm(g: Any, x: Any, weight: Any, eps: Any, wanted: list[str]) -> Any:
    return _norm(g, x, weight, eps, wanted, is_centred=False)


@partial(ops.layer_norm, "x weight")
def _layer_norm(g: Any, x: Any, weight: Any, eps: Any, wanted: list[str]) -> Any:
    return _norm(g, x, weight, eps, wanted, is_centred=True)


@partial(ops.layer_norm, "bias")
def _shift(g: Any) -> Any:
    return g


@partial(ops.rope, "x")
def _rotated(g: Any, positions: Any, sin: Any, cos: Any, pairing: str) -> Any:
    return ops.rope(g, positions, -sin, cos, pairing)


@partial(ops.rope, "sin cos")
def _angles(g: Any, x: Any, positions: Any, sin: Any, cos: Any, pairing: str, wanted: list[str]) -> Any:
    half = x.shape[-1] // 2
    parts = (slice(0, None, 2), slice(1, None, 2)) if pairing == "interleaved" else (slice(half), slice(half, None))
    first, second = (x[..., part] for part in parts)

    def rotated(sin: Any, cos: Any) -> Any:
        sin, cos = (xp.take(table, positions, 0)[..., None, :] for table in (sin, cos))
        return first * cos - second * sin, first * sin + second * cos

    return through(rotated, [g[..., part] for part in parts], wanted, sin=sin, cos=cos)


@partial(ops.dequantize_awq, "scales")
def _scales(g: Any, weights: Any, scales_shape: Axes, zeros: Any) -> Any:
    steps = ops.dequantize_awq(weights, xp.ones(scales_shape, dtype=g.dtype, device=g.device), zeros)
    blocks, columns = scales_shape
    return xp.sum((widened(g) * steps).reshape(blocks, len(g) // max(blocks, 1), columns), 1)


@partial(ops.topk_router, "logits")
def _router(g: Any, logits: Any, result: Any, scale: Any, normalize: Any, wanted: list[str]) -> Any:
    def weights(logits: Any) -> Any:
        logarithms = -xp.logaddexp(0.0, -xp.take_along_axis(logits, result[1]))
        return (ops.softmax(logarithms) if normalize else xp.exp(logarithms)) * float(scale)

    return through(weights, g, wanted, logits=logits)[0]


@partial(ops.attention, "q k v mask")
def _attention(
    g: Any, q: Any, k: Any, v: Any, causal: Any, scale: Any, mask: Any, lengths: Any, wanted: list[str]
) -> Any:
    *batch, heads, queries, dim = q.shape
    shared, keys = (k.shape[-3], heads // k.shape[-3]), k.shape[-2]
    places = xp.arange(keys, device=g.device)
    seen = places < (xp.arange(keys - queries + 1, keys + 1, device=g.device)[:, None] if causal else keys)
    if lengths is not None:
        seen = seen & (places < xp.asarray(lengths, device=g.device)[..., None, None, None])
    if mask is not None:
        seen = seen & (mask if mask.dtype == bool else mask != -math.inf)
    sees_any = xp.any(seen, -1, keepdims=True)

    def attend(q: Any, k: Any, v: Any, mask: Any) -> Any:
        if lengths is not None:  # what lies past a sequence's end may be anything
            is_there = places[:, None] < xp.asarray(lengths, device=g.device)[..., None, None, None]
            k, v = xp.where(is_there, k, 0), xp.where(is_there, v, 0)
        rows = widened(q).reshape(*batch, shared[0], shared[1] * queries, dim)
        scores = ops.gemm(rows, widened(k).mT, alpha=1 / math.sqrt(dim) if scale is None else float(scale))
        scores = scores.reshape(*batch, heads, queries, keys)
        scores = scores if mask is None or mask.dtype == bool else scores + mask
        weights = ops.softmax(xp.where(seen, scores, xp.where(sees_any, -math.inf, xp.zeros_like(scores[..., :1]))))
        found = ops.gemm(weights.reshape(*rows.shape[:-1], keys), widened(v))
        return (found.reshape(*batch, heads, queries, v.shape[-1]) * sees_any).swapaxes(-3, -2)

    return through(attend, g, wanted, q=q, k=k, v=v, mask=mask)


def _has_no_caches(arguments: Arguments) -> bool:
    return arguments["k_cache"] is None and arguments["v_cache"] is None


rule_of(ops.attention).adjust = _has_no_caches
constant(ops.topk_router, "bias")
linear(ops.rope, "x")
linear(ops.dequantize_awq, "scales")
