"""A stable radix sort of long rows, one byte at a time from the lowest, for devices that suit groups of one item."""

from __future__ import annotations

from collections.abc import Iterator
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.lang.intrinsics import never_negative
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import reductions, scans
from manycore.ops.sorting.merging import Rows
from manycore.ops.tuning import pieces

DIGITS = 256
_PIECE = 2**15
_BATCH = (0, 1, 2, 3, 4, 5, 6, 7)


def landmarks(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The bits of a type's sign, and those of its infinity or None, for `rank_of`."""
    word = np.dtype(f"u{dtype.itemsize}")
    sign = word.type(0 if dtype.kind in "bu" else 1 << 8 * dtype.itemsize - 1)
    return sign, None if dtype.kind in "biu" else np.array(np.inf, dtype).view(word)[()]


def rank_of(bits: Any, sign: Any, infinity: Any) -> Any:
    """An unsigned integer that sorts like the key with these bits. Both zeros get one rank, and every NaN the last."""
    if infinity is None:
        return bits ^ sign
    size = bits & ~sign
    return ~bits.dtype.type(0) if size > infinity else sign - size if bits & sign else sign + size


def _in_batches(length: Any, step: Any) -> None:
    """A load may have to wait for the addresses of all earlier stores, so a step starts with several loads."""
    for k in range(length // len(_BATCH)):
        step(k * len(_BATCH), _BATCH)
    for k in range(length // len(_BATCH) * len(_BATCH), length):
        step(k, (0,))


def _loaded(line: Any, k: Any, batch: Any) -> Any:
    elements: Any = ()
    for n in batch:
        elements = (*elements, line[k + n])
    return elements


class Pass(NamedTuple):
    shift: Any
    extent: Any  # the bits of the least and the greatest of all keys, or None

    def is_idle(self) -> Any:
        """Integers count from the least, so those of a small range have no high digits."""
        return self.extent is not None and self.shift != 0 and (self.extent[1] - self.extent[0]) >> self.shift == 0


@unchecked
def find_digits(rows: Rows, sign: Any, infinity: Any, this: Pass, digits: Any, out: Rows) -> None:
    """A digit is a byte of a key's rank. An idle pass is only a copy."""
    item = lang.global_id(0), lang.global_id(1)
    key = rows.keys[item]
    if this.is_idle():
        out.keys[item] = key
        if rows.places is not None:
            out.places[item] = rows.places[item]
    else:
        digits[item] = (rank_of(key, sign, infinity) if this.extent is None else key - this.extent[0]) >> this.shift


@unchecked
def count_digits(digits: Any, this: Pass, counts: Any, span: int) -> None:
    if this.is_idle():
        return
    row, piece = lang.group_id(0), lang.group_id(1)
    tallies = lang.shared(DIGITS, np.int32)
    for digit in range(DIGITS):
        tallies[digit] = 0

    def count(k: Any, batch: Any) -> None:
        for digit in _loaded(own, k, batch):
            tallies[digit] += 1

    own = digits[row, piece * span : (piece + 1) * span]
    _in_batches(len(own), count)
    for digit in range(DIGITS):
        counts[row, digit, piece] = tallies[digit]


@unchecked
def place_by_digit(rows: Rows, digits: Any, this: Pass, counts: Any, ends: Any, out: Rows, span: int) -> None:
    if this.is_idle():
        return
    row, piece = lang.group_id(0), lang.group_id(1)
    cursors = lang.shared(DIGITS, np.int64)
    for digit in range(DIGITS):
        cursors[digit] = ends[row, digit, piece] - counts[row, digit, piece]
    first, stop = piece * span, (piece + 1) * span
    keys, places = rows.keys[row, first:stop], None if rows.places is None else rows.places[row, first:stop]
    own = digits[row, first:stop]

    def place(k: Any, batch: Any) -> None:
        moved, origins = _loaded(keys, k, batch), None if places is None else _loaded(places, k, batch)
        targets: Any = ()
        for digit in _loaded(own, k, batch):
            targets = (*targets, never_negative(cursors[digit]))
            cursors[digit] = targets[-1] + 1
        for n in batch:
            out.keys[row, targets[n]] = moved[n]
            if out.places is not None:
                out.places[row, targets[n]] = first + k + n if origins is None else origins[n]

    _in_batches(len(own), place)


def _extent(job: Job, keys: Buffer) -> Buffer:
    ends = job.scratch(2, keys.dtype)
    unwrap(reductions.min)(keys, out=ends[0, ...])
    unwrap(reductions.max)(keys, out=ends[1, ...])
    return ends


def sort(job: Job, keys: Buffer, outputs: Iterator[Rows]) -> None:
    """Sorts each row. `outputs` are where the passes write, one for each byte of a key."""
    (count, length), word = keys.shape, np.dtype(f"u{keys.itemsize}")
    sign, infinity = landmarks(keys.dtype)
    grid = (count, pieces(length, _PIECE))
    counts, ends = (job.scratch((count, DIGITS, grid[1]), dtype) for dtype in (np.int32, np.int64))
    rows, digits = Rows(keys.view(word), None), job.scratch(keys.shape, np.uint8)
    extent = _extent(job, keys).view(word) if keys.dtype.kind in "iu" and keys.itemsize > 1 else None
    for byte, out in enumerate(outputs):
        out, this = out._replace(keys=out.keys.view(word)), Pass(word.type(8 * byte), extent)
        job.launch(find_digits, rows, sign, infinity, this, digits, out, grid=keys.shape)
        job.launch(count_digits, digits, this, counts, _PIECE, grid=grid, group=(1, 1))
        scans.scan(job, counts.reshape(1, count, -1), ends.reshape(1, count, -1))
        job.launch(place_by_digit, rows, digits, this, counts, ends, out, _PIECE, grid=grid, group=(1, 1))
        rows = out
