"""A stable radix sort of long rows, one byte at a time from the lowest, for devices that suit groups of one item."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from manycore import lang
from manycore.lang.intrinsics import never_negative
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.reduce import scans
from manycore.ops.sorting.merging import Rows
from manycore.ops.tuning import pieces

DIGITS = 256
_PIECE = 2**15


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


@unchecked
def find_digits(keys: Any, sign: Any, infinity: Any, shift: Any, digits: Any) -> None:
    """A digit is a byte of a key's rank."""
    item = lang.global_id(0), lang.global_id(1)
    digits[item] = rank_of(keys[item], sign, infinity) >> shift


@unchecked
def count_digits(digits: Any, counts: Any, span: int) -> None:
    row, piece = lang.group_id(0), lang.group_id(1)
    tallies = lang.shared(DIGITS, np.int32)
    for digit in range(DIGITS):
        tallies[digit] = 0
    for digit in digits[row, piece * span : (piece + 1) * span]:
        tallies[digit] += 1
    for digit in range(DIGITS):
        counts[row, digit, piece] = tallies[digit]


@unchecked
def place_by_digit(rows: Rows, digits: Any, counts: Any, ends: Any, out: Rows, span: int) -> None:
    row, piece = lang.group_id(0), lang.group_id(1)
    cursors = lang.shared(DIGITS, np.int64)
    for digit in range(DIGITS):
        cursors[digit] = ends[row, digit, piece] - counts[row, digit, piece]
    first, stop = piece * span, (piece + 1) * span
    keys, places = rows.keys[row, first:stop], None if rows.places is None else rows.places[row, first:stop]
    for k, digit in enumerate(digits[row, first:stop]):
        to = cursors[digit]
        cursors[digit] = to + 1
        out.keys[row, never_negative(to)] = keys[k]
        if out.places is not None:
            out.places[row, never_negative(to)] = first + k if places is None else places[k]


def sort(job: Job, keys: Buffer, outputs: Iterator[Rows]) -> None:
    """Sorts each row. `outputs` are where the passes write, one for each byte of a key."""
    (count, length), word = keys.shape, np.dtype(f"u{keys.itemsize}")
    sign, infinity = landmarks(keys.dtype)
    grid = (count, pieces(length, _PIECE))
    counts, ends = (job.scratch((count, DIGITS, grid[1]), dtype) for dtype in (np.int32, np.int64))
    rows, digits = Rows(keys.view(word), None), job.scratch(keys.shape, np.uint8)
    for byte, out in enumerate(outputs):
        out = out._replace(keys=out.keys.view(word))
        job.launch(find_digits, rows.keys, sign, infinity, word.type(8 * byte), digits, grid=keys.shape)
        job.launch(count_digits, digits, counts, _PIECE, grid=grid, group=(1, 1))
        scans.scan(job, counts.reshape(1, count, -1), ends.reshape(1, count, -1))
        job.launch(place_by_digit, rows, digits, counts, ends, out, _PIECE, grid=grid, group=(1, 1))
        rows = out
