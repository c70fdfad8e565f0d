"""Chooses the experts for each token of a mixture of experts. A group of work-items takes a token."""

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
from manycore.ops.views import own_row
from manycore.runtime import internal as runtime

_OUT = -math.inf  # the score of an expert that can't be chosen; every other is finite


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _keep_best_groups(scores: Any, merits: Any, kept: int) -> None:
    me, size, width = lang.local_id(1), lang.group_size(1), len(scores) // len(merits)
    for group in range(me, len(merits), size):
        best, second = scores[group * width], scores.dtype.type(_OUT if width > 1 else 0)
        for j in range(1, width):
            score = scores[group * width + j]
            best, second = max(best, score), max(second, min(best, score))
        merits[group] = best + second
    lang.barrier()
    for group in range(me, len(merits), size):
        merit, ahead = merits[group], np.int32(0)
        for other in range(len(merits)):
            ahead += np.int32((merits[other] > merit) | ((merits[other] == merit) & (other < group)))
        if ahead >= kept:
            for j in range(width):
                scores[group * width + j] = _OUT


@unchecked
def route(
    weights: Any, experts: Any, logits: Any, bias: Any, scores: Any, merits: Any, kept: int, scale: Any, normalize: bool
) -> None:
    weights, experts, logits, scores = own_row(weights), own_row(experts), own_row(logits), own_row(scores)
    me, size, working = lang.local_id(1), lang.group_size(1), scores.dtype.type
    most = np.finfo(working).max
    for j in range(me, len(logits), size):
        score = _sigmoid(working(logits[j]))
        if bias is not None:
            score += working(own_row(bias)[j])
        scores[j] = most if np.isnan(score) else max(-most, min(most, score))
    if merits is not None:
        lang.barrier()
        _keep_best_groups(scores, own_row(merits), kept)
        lang.barrier()
    total = working(0)
    for rank in range(len(experts)):
        best, place = working(_OUT), np.int32(0)
        for j in range(me, len(logits), size):
            best, place = (scores[j], np.int32(j)) if scores[j] > best else (best, place)
        top = lang.group_max(best)
        winner = lang.group_min(place if best == top else np.int32(len(logits)))
        weight = _sigmoid(working(logits[winner]))
        total += weight
        if me == winner % size:
            scores[winner] = _OUT
        if me == rank % size:
            weights[rank], experts[rank] = weight, winner
    for rank in range(me, len(experts), size):
        weights[rank] = (weights[rank] / (total + 1e-20) if normalize else weights[rank]) * scale


@traceable
def topk_router(
    logits: Any,
    bias: Any = None,
    top_k: int = 8,
    scale: float = 1.0,
    *,
    groups: int = 8,
    top_groups: int = 4,
    normalize: bool = True,
    out: Any = None,
) -> Any:
    """The weights and the indices, each (..., top_k) and the best first, of experts chosen as in DeepSeek-V3.

    An expert's score is `sigmoid(logits) + bias`. The experts form `groups` equal runs, each worth the sum of its two
    best scores, and only those in the best `top_groups` compete. A weight is the sigmoid alone, divided by the sum over
    the chosen if `normalize`, times `scale`. `out` is a pair of arrays.
    """
    out = checks.pair_of_outs("topk_router", out)
    with Job("topk_router", logits, *(each for each in out if each is not None), optional=bias) as job:
        logits, bias = job.given[0], job.optional
        checks.need_floats(job, logits=logits, bias=bias)
        top_k, groups = checks.count(job.name, "top_k", top_k), checks.count(job.name, "groups", groups)
        kept = min(checks.count(job.name, "top_groups", top_groups), groups)
        if not logits.ndim or logits.shape[-1] % groups or not top_k <= logits.shape[-1] // groups * kept:
            need = f"a last axis that makes {groups} equal groups, of which {kept} hold at least {top_k} experts"
            raise checks.refusal(job, need, logits=logits)
        if logits.shape[-1] > 2**30:
            raise checks.refusal(job, "at most 2**30 experts", logits=logits)
        if bias is not None and not checks.broadcasts_to(bias.shape, logits.shape):
            raise checks.refusal(job, "a bias that broadcasts to the logits", logits=logits, bias=bias)
        batch, working = logits.shape[:-1], working_type(logits.dtype)
        scale = runtime.compute(working.type, checks.real(job.name, "scale", scale))
        for_weights, for_experts = (job.with_out(each) for each in out)
        weights = views.target(for_weights, (*batch, top_k), working)
        experts = for_experts.indices((*batch, top_k), logits.shape[-1], np.int32)
        if weights.size:
            scores = job.scratch(logits.shape, working)
            merits = job.scratch((*batch, groups), working) if kept < groups else None
            bias = None if bias is None else views.stretched(job.reach(bias), logits.shape)
            arrays = views.rows(batch, weights, experts, job.reach(logits), bias, scores, merits)
            views.launch_on_rows(job, route, logits.shape, *arrays, kept, scale, bool(normalize))
        return for_weights.finish(weights), for_experts.finish(experts)
