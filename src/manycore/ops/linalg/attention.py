"""`attention`."""

from __future__ import annotations

import math
from typing import Any

from manycore.errors import ArgumentError
from manycore.ops import arithmetic, views
from manycore.ops.checks import broadcasts_to, kind_of, need_floats, real, refusal
from manycore.ops.jobs import Buffer, Job, is_array
from manycore.ops.linalg import attention_kernels, operands
from manycore.ops.linalg.attention_kernels import Sight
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
    pos: Any = 0,
    *,
    causal: bool = True,
    scale: float | None = None,
    mask: Any = None,
    lengths: Any = None,
    out: Any = None,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` for each head. The result is (queries, heads, dim).

    `q` is (heads, queries, dim), and the others are (key heads, keys, dim); all may have a batch axis in front. With
    caches, `k` and `v` are first written there from `pos` on, and the queries see the caches up to their end. `pos`
    may be an array, with a position for each sequence of the batch.

    A `mask` broadcasts to (heads, queries, keys). It is True for the keys to see, or holds floats to add to the scores.
    `lengths` hides each sequence's keys from its length on. A query that sees no key gets zeros.
    """
    caches = _given_caches(k_cache, v_cache)
    starts = pos if is_array(pos) or isinstance(pos, list | tuple) else None
    options = {"mask": mask, "lengths": lengths, "pos": starts}
    options = {name: value for name, value in options.items() if value is not None}
    with Job("attention", q, k, v, *caches, *options.values(), out=out) as job:
        arrays = dict(zip(("q", "k", "v", "k_cache", "v_cache")[: 3 + len(caches)], job.given, strict=False))
        options = dict(zip(options, job.given[len(arrays) :], strict=True))
        q, k, v, *caches = arrays.values()
        pos = operands.whole_number(job, "pos", pos, 0) if starts is None else 0
        _check(job, arrays, pos, causal)
        dtype = operands.common_type(q, k, v)
        scale = 1 / math.sqrt(q.shape[-1]) if scale is None else real(job.name, "scale", scale, -1e38, 1e38)
        scale = runtime.compute(arithmetic.working_type(dtype).type, scale)
        heads, queries, keys = q.shape[-3], q.shape[-2], pos + k.shape[-2]
        room = keys if starts is None or not caches else min(cache.shape[-2] for cache in caches)
        _check_options(job, arrays, options, room)
        result = views.target(job, (*q.shape[:-3], queries, heads, v.shape[-1]), dtype)
        q, k, v, target, *caches = (each if q.ndim == 4 else each[None] for each in (q, k, v, result, *caches))
        q, k, v = (_apart_from(job, job.reach(each), caches) for each in (q, k, v))
        options = {name: _apart_from(job, job.reach(each), caches) for name, each in options.items()}
        lengths, starts = (_for_each_key_head(options.get(name), k) for name in ("lengths", "pos"))
        if caches:
            k, v = _extended(job, k, v, [cache[:, :, :room] for cache in caches], pos, starts)
        if result.size:
            shared = k.shape[1], heads // k.shape[1]
            if mask is not None:
                mask = _by_key_heads(views.stretched(options["mask"], (*q.shape[:3], room)), shared)
            q, sight = (
                _by_key_heads(q, shared),
                Sight(keys - queries + 1 if causal else keys, keys, starts, lengths, mask),
            )
            target = target.reshape(q.shape[0], queries, *shared, -1).transpose(0, 2, 1, 3, 4)
            attention_kernels.attend(job, q, k, v, target, scale, sight)
        return job.finish(result)


def _by_key_heads(array: Buffer, shared: tuple[int, int]) -> Buffer:
    return array.reshape(array.shape[0], *shared, *array.shape[2:]).transpose(0, 1, 3, 2, 4)


def _for_each_key_head(numbers: Buffer | None, k: Buffer) -> Buffer | None:
    return None if numbers is None else views.stretched(numbers[..., None], k.shape[:2])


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


def _check(job: Job, arrays: dict[str, Buffer], pos: int, causal: bool) -> None:
    q, k, v, *caches = arrays.values()
    need_floats(job, **arrays)
    keys = pos + k.shape[-2] if k.ndim > 1 else 0
    if q.ndim not in (3, 4) or any(each.ndim != q.ndim or each.shape[:-3] != q.shape[:-3] for each in arrays.values()):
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


def _check_options(job: Job, arrays: dict[str, Buffer], options: dict[str, Buffer], keys: int) -> None:
    q = arrays["q"]
    for name, array in options.items():
        shape, kinds = ((*q.shape[:-1], keys), "bf") if name == "mask" else (q.shape[:-3], "iu")
        if kind_of(array.dtype) not in kinds or not broadcasts_to(array.shape, shape):
            elements = "bools or floats" if name == "mask" else "integers"
            raise refusal(job, f"`{name}` to hold {elements} and to broadcast to {shape}", q=q, **{name: array})
    if "pos" in options and ("k_cache" not in arrays or keys > MAX_KEYS):
        raise refusal(job, f"caches of at most {MAX_KEYS:,} positions for a `pos` that is an array", **arrays)


def _apart_from(job: Job, array: Buffer, caches: list[Buffer]) -> Buffer:
    if not any(may_overlap(array, cache) for cache in caches):
        return array
    copy = job.scratch(array.shape, array.dtype)
    job.copy(copy, array)
    return copy


def _extended(job: Job, k: Buffer, v: Buffer, filled: list[Buffer], pos: int, starts: Buffer | None) -> list[Buffer]:
    """All the keys and values, the new ones being written to the caches."""
    reached = [job.reach(each) for each in filled]
    grid = k.shape[0] * k.shape[1], k.shape[2], max(k.shape[3], v.shape[3])
    job.launch(attention_kernels.append, k, v, *reached, pos, starts, grid=grid)
    for cache, copy in zip(filled, reached, strict=True):
        if copy is not cache:
            job.copy(cache[:, :, pos:], copy[:, :, pos:])
    return reached
