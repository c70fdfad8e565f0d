"""The kernels of a stable merge sort, over the rows of 2-D arrays.

Short runs are sorted by counting. Then neighbouring runs are merged, twice as long each time. A merge is shared among
many work-items: each finds by a binary search where its stretch of the output starts in the two runs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.lang.intrinsics import never_negative
from manycore.ops.elements import sorts_before, unchecked


class Rows(NamedTuple):
    keys: Any
    places: Any  # where each key was at first, or None if nobody asks


def _rank(keys: Any, first: Any, count: Any, own: Any) -> Any:
    """How many of `count` keys from `first` go before the one at `first + own`."""
    key, rank = keys[first + own], np.int32(0)
    for k in range(count):
        other = keys[first + k]
        rank += np.int32(sorts_before(other, key) | ((k < own) & ~sorts_before(key, other)))
    return rank


def _split(keys: Any, low: Any, middle: Any, high: Any, at: Any) -> Any:
    """Where the left run has got to when the merge of `low:middle` and `middle:high` has filled up to `at`."""
    least, most = max(low, at - (high - middle)), min(at, middle)
    while least < most:
        left = least + ((most - least) >> 1)
        if sorts_before(keys[middle + (at - left) - 1], keys[left]):
            most = left
        else:
            least = left + 1
    return least


class _Merge(NamedTuple):
    """The next place in each of two runs, the keys there, and the runs' ends. An ended run has any key."""

    left: Any
    right: Any
    left_key: Any
    right_key: Any
    middle: Any
    high: Any

    def step(self, keys: Any) -> Any:
        """The next key of the output, its place, and the merge after it."""
        is_right = (self.right < self.high) & ((self.left >= self.middle) | sorts_before(self.right_key, self.left_key))
        key, place = (self.right_key, self.right) if is_right else (self.left_key, self.left)
        following = keys[never_negative(min(place + 1, self.high - 1))]
        if is_right:
            return key, place, self._replace(right=place + 1, right_key=following)
        return key, place, self._replace(left=place + 1, left_key=following)


def _merge_from(keys: Any, low: Any, middle: Any, high: Any, at: Any) -> _Merge:
    left = _split(keys, low, middle, high, at)
    right = middle + (at - left)
    return _Merge(left, right, keys[min(left, high - 1)], keys[min(right, high - 1)], middle, high)


@unchecked
def rank_runs(keys: Any, out: Rows, run: lang.Const[int]) -> None:
    row, first, own = lang.global_id(0), lang.global_id(1) * run, lang.global_id(2)
    count = min(run, keys.shape[1] - first)
    if own < count:
        to = first + int(_rank(keys[row], first, count, own))
        out.keys[row, to] = keys[row, first + own]
        if out.places is not None:
            out.places[row, to] = first + own


@unchecked
def merge_runs(rows: Rows, out: Rows, length: Any, width: Any, stretch: Any, per_pair: Any, per_row: Any) -> None:
    """Each item writes a `stretch` on its own. The arrays are flat, and the numbers have the type of their indices."""
    item = length.dtype.type(lang.global_id(0))
    row, part = divmod(item, per_row)
    pair, part = divmod(part, per_pair)
    low, end = row * length + 2 * pair * width, (row + 1) * length
    middle = low + min(width, end - low)
    high = middle + min(width, end - middle)
    at = low + part * stretch
    if at < high:
        merge = _merge_from(rows.keys, low, middle, high, at)
        for _ in range(min(stretch, high - at)):
            key, place, merge = merge.step(rows.keys)
            out.keys[at] = key
            if out.places is not None:
                out.places[at] = rows.places[place]
            at += 1


@unchecked
def sort_tiles(keys: Any, out: Rows, run: lang.Const[int]) -> None:
    """A group sorts a tile in shared memory, going to and fro between its two halves."""
    row, me, size = lang.global_id(0), lang.local_id(1), lang.group_size(1)
    first = lang.group_id(1) * size * run
    count = min(size * run, keys.shape[1] - first)
    tile = lang.shared((2, size * run), keys.dtype)
    origins = lang.shared((2, 1 if out.places is None else size * run), np.int16)
    for k in range(me, count, size):
        tile[1, k] = keys[row, first + k]
    lang.barrier()
    at = me * run
    share = min(run, count - at)
    for k in range(share):
        to = at + int(_rank(tile[1], at, share, k))
        tile[0, to] = tile[1, at + k]
        if out.places is not None:
            origins[0, to] = at + k
    lang.barrier()
    side, items = 0, 1
    while items * run < count:
        if share > 0:
            low = (me & -2 * items) * run
            middle, high = min(low + items * run, count), min(low + 2 * items * run, count)
            merge = _merge_from(tile[side], np.int32(low), np.int32(middle), np.int32(high), np.int32(at))
            for k in range(share):
                tile[1 - side, at + k], place, merge = merge.step(tile[side])
                if out.places is not None:
                    origins[1 - side, at + k] = origins[side, place]
        lang.barrier()
        side, items = 1 - side, 2 * items
    for k in range(me, count, size):
        out.keys[row, first + k] = tile[side, k]
        if out.places is not None:
            out.places[row, first + k] = first + int(origins[side, k])


def _pair_of(number: int, tiles: int, span: int, length: int) -> Any:
    """The bounds of the two runs, each of so many `tiles`, whose merge gives the tile `number`."""
    low = (number & -2 * tiles) * span
    return low, min(low + tiles * span, length), min(low + 2 * tiles * span, length)


@unchecked
def split_tiles(keys: Any, splits: Any, tiles: int, span: int) -> None:
    row, number = lang.global_id(0), lang.global_id(1)
    low, middle, high = _pair_of(number, tiles, span, keys.shape[1])
    splits[row, number] = _split(keys[row], low, middle, high, number * span)


@unchecked
def merge_tiles(rows: Rows, out: Rows, splits: Any, tiles: int, run: lang.Const[int]) -> None:
    """A group fetches the parts of two runs that make one tile of the output, and merges them in shared memory."""
    row, number, me, size = lang.global_id(0), lang.group_id(1), lang.local_id(1), lang.group_size(1)
    span = size * run
    _, middle, high = _pair_of(number, tiles, span, rows.keys.shape[1])
    first = number * span
    count, left = min(span, high - first), int(splits[row, number])
    from_left = (int(splits[row, number + 1]) if first + span < high else middle) - left
    right = middle + (first - left) - from_left  # of the tile's first element, were it from the right run
    tile, origins = lang.shared(span, rows.keys.dtype), lang.shared(span, np.int16)
    for k in range(me, count, size):
        tile[k] = rows.keys[row, k + (left if k < from_left else right)]
    lang.barrier()
    at = me * run
    if at < count:
        merge = _merge_from(tile, np.int32(0), np.int32(from_left), np.int32(count), np.int32(at))
        for k in range(min(run, count - at)):
            _, origins[at + k], merge = merge.step(tile)
    lang.barrier()
    for k in range(me, count, size):
        origin = int(origins[k])
        out.keys[row, first + k] = tile[origin]
        if out.places is not None:
            out.places[row, first + k] = rows.places[row, origin + (left if origin < from_left else right)]
