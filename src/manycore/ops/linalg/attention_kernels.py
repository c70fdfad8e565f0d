"""Attention in one pass over the keys, a block at a time, with a softmax that is rescaled as its maximum rises.

`q` and `out` are (batch, key heads, queries, heads that share a key head, dim), and `k` and `v` are
(batch, key heads, keys, dim).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.lang.intrinsics import small_index
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg.operands import dense_copy
from manycore.ops.linalg.steps import LANES, STRIP, add_lanes, add_product, fused, pick, strip_products, zeros
from manycore.ops.tuning import pieces

_BLOCK = 16 * STRIP  # keys; a multiple of LANES too
_QUERIES = 4 * LANES
_LONGEST_IN_REGISTERS = 16 * LANES  # of keys and values
_TILE_QUERIES = 8
_MOST_UNCUT = 128  # keys; for more, several groups may share a head's


class Sight(NamedTuple):
    """Which keys the queries see. Each array may be None, and has the first two axes of `q`."""

    seen: Any  # by the first query. Each next query sees one more, if there are more
    keys: Any
    starts: Any  # which add to both of those
    lengths: Any
    mask: Any  # like `q`, with the keys in place of its last axis

    def counts(self, stack: Any, number: Any, room: Any) -> Any:
        """`seen` and `keys` for one key head, whose arrays have `room` for so many keys."""
        start = 0 if self.starts is None else _up_to(pick(self.starts, stack, number), room - self.keys)
        keys = start + self.keys
        return start + self.seen, keys if self.lengths is None else _up_to(pick(self.lengths, stack, number), keys)

    def mask_of(self, stack: Any, number: Any, position: Any, head: Any) -> Any:
        return None if self.mask is None else pick(self.mask, stack, number)[position, head]

    def share(self, mass: Any) -> Any:
        """What turns a query's weighted sum into a mean, and into zeros if it saw no key."""
        if self.mask is None and self.lengths is None:
            return 1 / mass
        return mass if mass == 0 else 1 / mass


def _up_to(number: Any, most: Any) -> Any:
    return most if number > most else max(int(number), 0)


def _is_shown(mask: Any, key: Any, dtype: Any) -> Any:
    if mask is None:
        return True
    return mask[key] if mask.dtype.kind == "b" else not dtype.type(mask[key]) < _lowest(dtype)


def _masked(score: Any, mask: Any, key: Any) -> Any:
    if mask is None:
        return score
    biased = score if mask.dtype.kind == "b" else score + score.dtype.type(mask[key])
    return biased if _is_shown(mask, key, score.dtype) else _lowest(score.dtype)


def _lowest(dtype: Any) -> Any:
    """The score of a hidden key. Unlike minus infinity, it can be subtracted from itself."""
    return np.finfo(dtype).min


def _add_if_seen(total: Any, value: Any, weight: Any) -> Any:
    """A hidden key has a negative weight. One of 0 would let a NaN or an infinity in its value through."""
    return total if weight < 0 else add_product(total, value, weight)


@fused
def attend_by_items(q: Any, k: Any, v: Any, out: Any, scale: Any, sight: Sight, dims: lang.Const[Any]) -> None:
    """Each item has a query, so both products are those of a packed panel, and the softmax crosses no lanes."""
    stack, number, dtype = q.shape[:2], lang.global_id(0), scale.dtype
    q, k, v, out = pick(q, stack, number), pick(k, stack, number), pick(v, stack, number), pick(out, stack, number)
    rows, heads = q.shape[0] * q.shape[1], q.shape[1]
    first = (lang.grid_size(1) - 1 - lang.global_id(1)) * _QUERIES  # the longest start first
    row = min(first + lang.global_id(2), rows - 1)
    position, head = row // heads, row % heads
    (seen, keys), mask = sight.counts(stack, number, len(k)), sight.mask_of(stack, number, position, head)
    mine = np.int32(min(seen + position, keys))
    longest = min(seen + min(first + _QUERIES - 1, rows - 1) // heads, keys)
    query, weights = lang.local(dims[0], dtype), lang.local(_BLOCK, dtype)
    totals = lang.local(pieces(dims[1], STRIP) * STRIP, dtype)
    for d in range(q.shape[2]):
        query[d] = dtype.type(q[position, head, d]) * scale
    top, mass = _lowest(dtype), dtype.type(0)
    for start in range(0, longest, _BLOCK):
        count, before = min(_BLOCK, longest - start), top
        for first_key in range(0, count, STRIP):
            for offset, score in enumerate(
                strip_products(k, start + first_key, 0, q.shape[2], query, add_product, dtype)
            ):
                weights[first_key + offset] = score
        for key in range(count):
            if mask is not None:
                weights[key] = _masked(weights[key], mask, start + key)
            top = weights[key] if (np.int32(start + key) < mine) & (weights[key] > top) else top
        shrink, added = np.exp(before - top), dtype.type(0)
        for key in range(count):
            weight = np.exp(weights[key] - top)
            is_seen = (np.int32(start + key) < mine) & _is_shown(mask, start + key, dtype)
            weights[key] = weight if is_seen else dtype.type(-1)
            added += weight if is_seen else dtype.type(0)
        mass = mass * shrink + added
        # The keys that all of the gang see.
        common = max(min(seen + first // heads - start, count), 0) if mask is None else 0
        for d in range(0, v.shape[1], STRIP):
            sums = strip_products(v.T, d, start, common, weights, add_product, dtype)
            rest = strip_products(v.T, d, start + common, count - common, weights[common:], _add_if_seen, dtype)
            for offset, total in enumerate(sums):
                totals[d + offset] = totals[d + offset] * shrink + (total + rest[offset])
    share = sight.share(mass)
    if first + lang.global_id(2) < rows:
        for d in range(v.shape[1]):
            out[position, head, d] = out.dtype.type(totals[d] * share)


@fused
def attend_by_lanes(q: Any, k: Any, v: Any, out: Any, scale: Any, sight: Sight, dims: lang.Const[Any]) -> None:
    """Attention for a few queries, as in decoding: a group takes one, and its lanes run along each key and value."""
    lane, number, dtype = lang.local_id(0), lang.group_id(0), scale.dtype
    head, number = number % q.shape[3], number // q.shape[3]
    position, number, stack = number % q.shape[2], number // q.shape[2], q.shape[:2]
    k, v = pick(k, stack, number), pick(v, stack, number)
    q, out = pick(q, stack, number)[position, head], pick(out, stack, number)[position, head]
    (key_dim, key_runs), (value_dim, value_runs) = dims
    parts, scores = lang.shared(_BLOCK * LANES, dtype), lang.shared(_BLOCK, dtype)
    query: Any = ()
    for run in key_runs:
        query = (*query, _element(q, run, key_dim, dtype) * scale)
    (seen, last), mask = sight.counts(stack, number, len(k)), sight.mask_of(stack, number, position, head)
    top, mass, totals, mine = _lowest(dtype), dtype.type(0), zeros(value_runs, dtype), min(seen + position, last)
    add = add_product if mask is None else _add_if_seen
    for start in range(0, mine, _BLOCK):
        count = min(_BLOCK, mine - start)
        runs, keys, values = pieces(count, LANES), k[start : start + count], v[start : start + count]
        for key, vector in enumerate(keys):
            score = dtype.type(0)
            for run in key_runs:
                score = add_product(score, query[run], _element(vector, run, key_dim, dtype))
            parts[small_index(key) * LANES + lane] = score
        for key in range(count, runs * LANES):  # a repeated score changes no maximum
            parts[small_index(key) * LANES + lane] = parts[lane]
        add_lanes(parts, scores, runs)
        before = highest = top
        for run in range(runs):
            if mask is not None:
                key = run * LANES + lane
                scores[key] = _masked(scores[key], mask, start + key) if key < count else _lowest(dtype)
            highest = scores[run * LANES + lane] if scores[run * LANES + lane] > highest else highest
        top = lang.group_max(highest)
        shrink = np.exp(before - top)
        mass *= shrink
        for run in range(runs):
            key = run * LANES + lane
            weight, is_seen = np.exp(scores[key] - top), key < count and _is_shown(mask, start + key, dtype)
            scores[key] = weight if is_seen else dtype.type(-1)
            mass += weight if is_seen else dtype.type(0)
        lang.barrier()
        added = zeros(value_runs, dtype)
        for key, vector in enumerate(values):
            so_far, added = added, ()
            for run in value_runs:
                added = (*added, add(so_far[run], _element(vector, run, value_dim, dtype), scores[small_index(key)]))
        so_far, totals = totals, ()
        for run in value_runs:
            totals = (*totals, so_far[run] * shrink + added[run])
        lang.barrier()
    share = sight.share(lang.group_sum(mass))
    for run in value_runs:
        if (run + 1) * LANES <= value_dim or run * LANES + lane < value_dim:
            out[run * LANES + lane] = out.dtype.type(totals[run] * share)


def _element(vector: Any, run: Any, dim: Any, dtype: Any) -> Any:
    d = run * LANES + lang.local_id(0)
    return dtype.type(vector[d]) if (run + 1) * LANES <= dim or d < dim else dtype.type(0)


@fused
def attend_by_tiles(
    q: Any, k: Any, v: Any, out: Any, scale: Any, sight: Sight, parts: Any, runs: lang.Const[int]
) -> None:
    """A row of the group has a query. Its items score a key each, and then add up `runs` of the result each.

    With `parts`, the group takes only a piece of the keys, and leaves its sums, its top score and its mass there.
    """
    stack, number, dtype = q.shape[:2], lang.group_id(0), scale.dtype
    q, k, v, out = pick(q, stack, number), pick(k, stack, number), pick(v, stack, number), pick(out, stack, number)
    y, x, height, width = lang.local_id(1), lang.local_id(2), lang.group_size(1), lang.group_size(2)
    rows, heads = q.shape[0] * q.shape[1], q.shape[1]
    row, last_row = min(lang.global_id(1), rows - 1), min((lang.group_id(1) + 1) * height, rows) - 1
    position, head = row // heads, row % heads
    (seen, keys), mask = sight.counts(stack, number, len(k)), sight.mask_of(stack, number, position, head)
    span = pieces(keys, lang.num_groups(2) * width) * width
    first, keys = lang.group_id(2) * span, min((lang.group_id(2) + 1) * span, keys)
    mine, longest = min(seen + position, keys), min(seen + last_row // heads, keys)
    add = add_product if mask is None else _add_if_seen
    tile, line = lang.shared((width, width + 1), dtype), lang.shared((height, width), dtype)
    top, mass, totals = _lowest(dtype), dtype.type(0), lang.local(runs, dtype)
    for start in range(first, longest, width):
        score, count = dtype.type(0), min(width, mine - start)
        for left in range(0, k.shape[1], width):
            _fill(tile, k, start, longest, left)
            line[y, x] = dtype.type(q[position, head, left + x]) * scale if left + x < k.shape[1] else dtype.type(0)
            lang.barrier()
            for d in range(width):
                score = add_product(score, line[y, d], tile[x, d])
            lang.barrier()
        own_key = min(start + x, longest - 1)
        score = _masked(score, mask, own_key)
        line[y, x], before = score, top
        lang.barrier()
        for key in range(count):
            top = line[y, key] if line[y, key] > top else top
        lang.barrier()
        line[y, x] = np.exp(score - top) if _is_shown(mask, own_key, dtype) else dtype.type(-1)
        shrink = np.exp(before - top)
        for run in range(runs):
            _fill(tile, v, start, longest, run * width)
            lang.barrier()
            total, added = dtype.type(0), dtype.type(0)
            for key in range(count):
                total, added = add(total, tile[key, x], line[y, key]), add(added, 1, line[y, key])
            totals[run] = totals[run] * shrink + total
            mass = mass * shrink + added if run == 0 else mass
            lang.barrier()
    for run in range(runs):
        if lang.global_id(1) < rows and run * width + x < v.shape[1]:
            if parts is None:
                out[position, head, run * width + x] = out.dtype.type(totals[run] * sight.share(mass))
            else:
                parts[number, row, lang.group_id(2), 2 + run * width + x] = totals[run]
    if parts is not None and lang.global_id(1) < rows and x == 0:
        parts[number, row, lang.group_id(2), 0], parts[number, row, lang.group_id(2), 1] = top, mass


@fused
def merge_parts(parts: Any, out: Any, sight: Sight) -> None:
    number, row, d, heads = lang.global_id(0), lang.global_id(1), lang.global_id(2), out.shape[3]
    top, total, mass = _lowest(parts.dtype), parts.dtype.type(0), parts.dtype.type(0)
    for part in parts[number, row]:
        top = part[0] if part[0] > top else top
    for part in parts[number, row]:
        shrink = np.exp(part[0] - top)
        total, mass = total + part[2 + d] * shrink, mass + part[1] * shrink
    pick(out, out.shape[:2], number)[row // heads, row % heads, d] = out.dtype.type(total * sight.share(mass))


def _fill(tile: Any, matrix: Any, top: Any, bottom: Any, left: Any) -> None:
    x = lang.local_id(2)
    for y in range(lang.local_id(1), len(tile), lang.group_size(1)):
        is_inside = top + y < bottom and left + x < matrix.shape[1]
        tile[y, x] = tile.dtype.type(matrix[top + y, left + x]) if is_inside else tile.dtype.type(0)


def attend(job: Job, q: Buffer, k: Buffer, v: Buffer, out: Buffer, scale: Any, sight: Sight) -> None:
    count, rows, dims = q.shape[0] * q.shape[1], q.shape[2] * q.shape[3], (k.shape[-1], v.shape[-1])
    if not job.tuning.walks:
        width = min(job.tuning.lanes, max(job.tuning.group // 2, 1))
        height = min(_TILE_QUERIES, job.tuning.group // width)
        tall, group = pieces(rows, height) * height, (1, height, width)
        keys, cuts = k.shape[2], 1
        if keys > _MOST_UNCUT:
            cuts = pieces(keys, job.tuning.span_for(count * tall // height, keys, width, keys))
        parts = job.scratch((count, rows, cuts, 2 + dims[1]), scale.dtype) if cuts > 1 else None
        arguments = q, k, v, out, scale, sight, parts, pieces(dims[1], width)
        job.launch(attend_by_tiles, *arguments, grid=(count, tall, cuts * width), group=group)
        if parts is not None:
            job.launch(merge_parts, parts, out, sight, grid=(count, rows, dims[1]))
    elif rows < LANES and max(dims) <= _LONGEST_IN_REGISTERS:
        runs = tuple((dim, tuple(range(pieces(dim, LANES)))) for dim in dims)
        job.launch(attend_by_lanes, q, k, v, out, scale, sight, runs, grid=count * rows * LANES, group=LANES)
    else:
        if rows > _QUERIES:  # else each gang would widen them again
            k, v = (each if each.dtype == scale.dtype else dense_copy(job, each, scale.dtype) for each in (k, v))
        room = tuple(pieces(dim, _QUERIES) * _QUERIES for dim in dims)
        grid = count, pieces(rows, _QUERIES), min(rows, _QUERIES)
        job.launch(attend_by_items, q, k, v, out, scale, sight, room, grid=grid)


@fused
def append(k: Any, v: Any, k_cache: Any, v_cache: Any, pos: int, starts: Any) -> None:
    stack, number, i, d = k.shape[:2], lang.global_id(0), lang.global_id(1), lang.global_id(2)
    if starts is not None:
        start, most = pick(starts, stack, number), k_cache.shape[2] - k.shape[2]
        if not 0 <= start <= most:
            raise ValueError(f"`pos` of mc.ops.attention holds {start}, but the caches have room only from 0 to {most}")
        pos = int(start)
    for new, cache in ((k, k_cache), (v, v_cache)):
        if d < new.shape[3]:
            pick(cache, stack, number)[pos + i, d] = cache.dtype.type(pick(new, stack, number)[i, d])
