"""`compress`: count what each piece of the condition keeps, scan the counts, then move what is kept."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore import lang
from manycore.errors import ArgumentError, BadIndexError
from manycore.lang.intrinsics import never_negative
from manycore.ops import axes, views
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import folding, scans
from manycore.ops.reduce.folding import Reduction
from manycore.ops.registry import portable
from manycore.ops.tuning import pieces

_BLOCK = 64  # flags that make one word of bits
_FEW_FLAGS = 2**12


@portable
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    """`np.compress`. It waits for the device, since the condition decides the result's shape."""
    with Job("compress", a, condition, out=out) as job:
        array, axis = axes.along(job.reach(job.given[0]), axis)
        if job.given[1].ndim != 1:
            raise ArgumentError(f"the condition of {job.name} must have one axis, not the shape {job.given[1].shape}")
        flags, length = job.converted(job.reach(job.given[1]), np.dtype(np.bool_)), array.shape[axis]
        if total(count_flags(job, flags[length:])):
            raise BadIndexError(f"the condition of {job.name} keeps an element past the end of an axis of {length}")
        kept = total(ends := count_flags(job, flags := flags[:length]))
        result = job.result((*array.shape[:axis], kept, *array.shape[axis + 1 :]), array.dtype)
        if result.size and array.size == length:
            keep_flagged(job, flags, ends, array.reshape(-1), result.reshape(-1))
        elif result.size:
            places = job.scratch(kept, np.int64)
            keep_flagged(job, flags, ends, None, places)
            _take(job, array, axis, places, result)
        return job.finish(result)


def _span(job: Job, flags: Buffer) -> int:
    return job.tuning.piece_for(1, flags.size, job.tuning.group)


def count_flags(job: Job, flags: Buffer) -> Buffer | None:
    """How many flags are set, up to the end of each piece. None if there are no pieces."""
    if not flags.size:
        return None
    shape = (1, 1, pieces(flags.size, span := _span(job, flags)))
    counts, ends = job.scratch(shape, np.int32), job.scratch(shape, np.int64)
    fold = Reduction(folding.add, np.int32(0), np.int32(0))
    folding.launch_groups(job, flags.reshape(1, 1, -1), counts, fold, job.tuning.group, span)
    scans.scan(job, counts, ends)
    return ends.reshape(-1)


def total(ends: Buffer | None) -> int:
    """Waits for the count."""
    return 0 if ends is None else int(ends[-1, ...])


def keep_flagged(job: Job, flags: Buffer, ends: Buffer, values: Buffer | None, out: Buffer) -> None:
    """Sets `out` to the flagged values, or to the flags' places if there are no values."""
    span = _span(job, flags)
    if job.tuning.walks:
        job.launch(keep_in_turn, flags, _words_of(flags), values, ends, out, span, grid=ends.size, group=1)
    else:
        size = job.tuning.group
        job.launch(keep_by_groups, flags, values, ends, out, span, grid=ends.size * size, group=size)


def _words_of(flags: Buffer) -> Buffer | None:
    """A row of eight words for each whole block of flags, if they are dense and aligned."""
    blocks = flags.size // _BLOCK
    words = views.as_words([flags[: blocks * _BLOCK]], 8) if flags.size >= _FEW_FLAGS else None
    return None if words is None else words[0].reshape(blocks, 8)


def _bits_of(block: Any) -> Any:
    """A bit for each of the 64 bytes that isn't zero."""
    words = block[0], block[1], block[2], block[3], block[4], block[5], block[6], block[7]
    bits, low = np.uint64(0), np.uint64(0x7F7F_7F7F_7F7F_7F7F)
    if words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7]:
        for n, word in enumerate(words):
            tops = ((word & low) + low | word) & ~low
            bits |= tops * np.uint64(0x0002_0408_1020_4081) >> np.uint64(56) << np.uint64(8 * n)
    return bits


@unchecked
def keep_in_turn(flags: Any, words: Any, values: Any, ends: Any, out: Any, span: lang.Const[int]) -> None:
    """No branch depends on a single flag."""
    piece = lang.group_id(0)
    at, filled = piece * span, ends[piece - 1] if piece else np.int64(0)

    def keep(to: Any, place: Any) -> None:
        out[never_negative(np.int64(to))] = place if values is None else values[never_negative(np.int64(place))]

    if ends[piece] == filled:
        return
    if words is not None:
        for block in words[at // _BLOCK : (at + span) // _BLOCK]:
            bits = _bits_of(block)
            count = int(bits.bit_count())
            if count == _BLOCK:
                for k in range(_BLOCK):
                    keep(filled + k, at + k)
            else:
                for k in range(count):
                    keep(filled + k, at + int((~bits & bits - np.uint64(1)).bit_count()))
                    bits &= bits - np.uint64(1)
            at, filled = at + _BLOCK, filled + count
    # Every other place is noted, and then overwritten unless it is flagged.
    places, noted = lang.shared(span, np.uint16), np.uint32(0)
    for k, flag in enumerate(flags[at : (piece + 1) * span]):
        places[noted] = k
        noted += np.uint32(flag)
    for k in range(noted):
        keep(filled + k, at + int(places[k]))


@unchecked
def keep_by_groups(flags: Any, values: Any, ends: Any, out: Any, span: int) -> None:
    piece, size = lang.group_id(0), lang.group_size(0)
    filled = ends[piece - 1] if piece else np.int64(0)
    for first in range(piece * span, min((piece + 1) * span, len(flags)), size):
        i = first + lang.local_id(0)
        kept = np.int32(i < len(flags) and flags[i])
        rank = lang.group_scan(kept)
        if kept:
            out[filled + rank - 1] = i if values is None else values[i]
        filled += lang.group_sum(kept)


@unchecked
def take(values: Any, places: Any, out: Any) -> None:
    outer = lang.global_id(0)
    if out.ndim == 2:
        out[outer, lang.global_id(1)] = values[outer, places[lang.global_id(1)]]
    else:
        out[outer, lang.global_id(1), lang.global_id(2)] = values[outer, places[lang.global_id(1)], lang.global_id(2)]


def _take(job: Job, array: Buffer, axis: int, places: Buffer, result: Buffer) -> None:
    outer, inner = math.prod(array.shape[:axis]), math.prod(array.shape[axis + 1 :])
    shape = (outer, -1, inner) if inner > 1 else (outer, -1)
    out = result.reshape(shape)
    job.launch(take, array.reshape(shape), places, out, grid=out.shape)
