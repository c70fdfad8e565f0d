"""`attention`."""

from __future__ import annotations

import math
from typing import Any

from manycore.errors import ArgumentError
from manycore.ops import arithmetic, views
from manycore.ops.checks import need_floats, real, refusal
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import attention_kernels, operands
from manycore.ops.registry import traceable
from manycore.runtime import internal as runtime
from manycore.runtime.internal import ArrayImporter, may_overlap

MAX_DIM = 4096
MAX_KEYS = 2**30  # the kernels count them in 32 bits


@traceable
def attention(
    q: Any,
    k: Any,
    v: Any,
    k_cache: Any = None,
    v_cache: Any = None,
    pos: int = 0,
    *,
    causal: bool = True,
    scale: float | None = None,
    out: Any = None,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` for each head. The result is (queries, heads, dim).

    `q` is (heads, queries, dim), and the others are (key heads, keys, dim); all may have a batch axis in front. With
    caches, `k` and `v` are first written there from `pos` on, and the queries see the caches up to their end.
    """
    caches = _given_caches(k_cache, v_cache)
    with Job("attention", q, k, v, *caches, out=out) as job:
        q, k, v, *caches = job.given
        pos = operands.whole_number(job, "pos", pos, 0)
        _check(job, pos, causal)
        dtype = operands.common_type(q, k, v)
        scale = 1 / math.sqrt(q.shape[-1]) if scale is None else real(job.name, "scale", scale, -1e38, 1e38)
        scale = runtime.compute(arithmetic.working_type(dtype).type, scale)
        heads, queries, keys = q.shape[-3], q.shape[-2], pos + k.shape[-2]
        result = views.target(job, (*q.shape[:-3], queries, heads, v.shape[-1]), dtype)
        q, k, v, target, *caches = (each if q.ndim == 4 else each[None] for each in (q, k, v, result, *caches))
        q, k, v = (_apart_from(job, job.reach(each), caches) for each in (q, k, v))
        if caches:
            k, v = _extended(job, k, v, caches, pos)
        if result.size:
            shared = k.shape[1], heads // k.shape[1]
            q = q.reshape(q.shape[0], *shared, *q.shape[2:]).transpose(0, 1, 3, 2, 4)
            target = target.reshape(q.shape[0], queries, *shared, -1).transpose(0, 2, 1, 3, 4)
            attention_kernels.attend(job, q, k, v, target, scale, keys - queries + 1 if causal else keys)
        return job.finish(result)


def _given_caches(k_cache: Any, v_cache: Any) -> list[Any]:
    if k_cache is None and v_cache is None:
        return []
    for name, cache in (("k_cache", k_cache), ("v_cache", v_cache)):
        array = cache if isinstance(cache, runtime.BUFFERS) else ArrayImporter(None).array(cache)
        if array is None:
            raise ArgumentError(f"`{name}` of mc.ops.attention must be an array, not {type(cache).__name__}")
        if why := runtime.why_unwritable(array):
            raise ArgumentError(f"`{name}` of mc.ops.attention must be writable, but {why}")
        if not array.dtype.isnative:
            raise ArgumentError(f"`{name}` of mc.ops.attention must be in native byte order")
    return [k_cache, v_cache]


def _check(job: Job, pos: int, causal: bool) -> None:
    q, k, v, *caches = job.given
    arrays = dict(zip(("q", "k", "v", "k_cache", "v_cache"), job.given, strict=False))
    need_floats(job, **arrays)
    keys = pos + k.shape[-2] if k.ndim > 1 else 0
    if q.ndim not in (3, 4) or any(each.ndim != q.ndim or each.shape[:-3] != q.shape[:-3] for each in job.given):
        problem = "arrays of (heads, positions, dim), all with the same batch axis in front or with none"
    elif k.shape[:-1] != v.shape[:-1] or q.shape[-1] != k.shape[-1]:
        problem = "a value for each key, and keys as long as the queries"
    elif not k.shape[-3] or q.shape[-3] % k.shape[-3]:
        problem = "as many query heads for each key head"
    elif not all(1 <= each.shape[-1] <= MAX_DIM for each in (k, v)):
        problem = f"keys and values of 1 to {MAX_DIM} elements"
    elif keys > MAX_KEYS:
        problem = f"at most {MAX_KEYS:,} keys"
    elif any(new.shape[-3::2] != cache.shape[-3::2] for new, cache in zip((k, v), caches, strict=False)):
        problem = "caches with the heads and the dims of `k` and `v`"
    elif any(cache.shape[-2] < keys for cache in caches):
        problem = f"caches with room for {keys} positions, since `pos` is {pos}"
    elif caches and views.share_elements(*caches):
        problem = "two caches that share no element"
    elif pos and not caches:
        problem = f"caches for a `pos` of {pos}"
    elif keys < (q.shape[-2] if causal else min(q.shape[-2], 1)):
        problem = "a key for each query to see"
    else:
        return
    raise refusal(job, problem, **arrays)


def _apart_from(job: Job, array: Buffer, caches: list[Buffer]) -> Buffer:
    if not any(may_overlap(array, cache) for cache in caches):
        return array
    copy = job.scratch(array.shape, array.dtype)
    job.copy(copy, array)
    return copy


def _extended(job: Job, k: Buffer, v: Buffer, caches: list[Buffer], pos: int) -> list[Buffer]:
    """All the keys and values, the new ones being written to the caches."""
    end = pos + k.shape[2]
    filled = [cache[:, :, :end] for cache in caches]
    reached = [job.reach(each) for each in filled]
    grid = k.shape[0] * k.shape[1], k.shape[2], max(k.shape[3], v.shape[3])
    job.launch(attention_kernels.append, k, v, *reached, pos, grid=grid)
    for cache, copy in zip(filled, reached, strict=True):
        if copy is not cache:
            job.copy(cache[:, :, pos:], copy[:, :, pos:])
    return reached
