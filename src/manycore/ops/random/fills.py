"""The kernel that fills an array from a seed's words, and what it makes of them.

Each `draw` gives the values of one block: four of a word each, or two of two words.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from manycore import lang
from manycore.lang import philox
from manycore.lang.philox import Long, Word
from manycore.runtime import internal as runtime

Values = tuple[Any, ...]

_COPIED_UP_TO = 4096


@runtime.kernel
def whole_blocks(out: Any, draw: lang.Const[Any], seed: Long, first_block: Long, parameters: Values) -> None:
    i = lang.global_id(0)
    values = draw(seed, first_block + np.uint64(i), *parameters)
    for k, value in enumerate(values):
        out[len(values) * i + k] = value


def fill(
    out: runtime.Array, start: int, per_block: int, draw: Callable[..., Values], seed: int, parameters: Values
) -> None:
    """Sets a 1-D array to the values from number `start` on. Only whole blocks make fast code, so ends are copied."""
    first_block, skipped = divmod(start, per_block)
    blocks, spare = divmod(skipped + out.size, per_block)
    if not (skipped or spare):
        whole_blocks(out, draw, np.uint64(seed), np.uint64(first_block), parameters, grid=blocks)
    elif out.size <= _COPIED_UP_TO:
        padded = runtime.empty((blocks + bool(spare)) * per_block, out.dtype, device=out.device)
        fill(padded, start - skipped, per_block, draw, seed, parameters)
        runtime.copy(out, padded[skipped : skipped + out.size])
    else:
        for begin, end in pairwise(sorted({0, -skipped % per_block, out.size - spare, out.size})):
            fill(out[begin:end], start + begin, per_block, draw, seed, parameters)


def _longs(seed: Long, number: Long, stream: Long = 0) -> tuple[Long, Long]:
    a, b, c, d = philox.block(seed, number, stream)
    return np.uint64(a) << 32 | b, np.uint64(c) << 32 | d


def uniform32(seed: Long, number: Long) -> Values:
    return lang.rand4(seed, number)


def uniform16(seed: Long, number: Long, kept: Word) -> Values:
    """Draws 16-bit floats. `kept` has as many top bits as the type has digits, so that none is rounded up to 1."""
    a, b, c, d = philox.block(seed, number)
    return philox.uniform(a & kept), philox.uniform(b & kept), philox.uniform(c & kept), philox.uniform(d & kept)


def uniform64(seed: Long, number: Long) -> Values:
    first, second = _longs(seed, number)
    return np.int64(first >> 11) * 2.0**-53, np.int64(second >> 11) * 2.0**-53


def normal32(seed: Long, number: Long, loc: Any, scale: Any) -> Values:
    a, b, c, d = lang.randn4(seed, number)
    return a * scale + loc, b * scale + loc, c * scale + loc, d * scale + loc


def normal64(seed: Long, number: Long, loc: Any, scale: Any) -> Values:
    a, b, c, d = philox.block(seed, number)
    return _fine_normal(a, b) * scale + loc, _fine_normal(c, d) * scale + loc


def _fine_normal(word: Word, filling: Word) -> Any:
    """A second word spreads the value evenly over the gap to the next one, up to the 53 digits of a float64."""
    size = (np.int64(philox.normal_size(word)) << 22 | np.int64(filling >> 10)) * 2.0 ** -(philox.NORMAL_BITS + 22)
    return -size if word >> 31 else size


# An integer is `low` plus a number up to `most`. A word that would favour some numbers is rejected, and the same
# place of the block is drawn again from streams 1, 2 and so on, which nothing else uses.


def integers32(seed: Long, number: Long, low: Long, most: Word, threshold: Word) -> Values:
    """Lemire's method: the top half of `word * count`, unless the low half is below `2**32 % count`."""
    words, stream = philox.block(seed, number), 0
    a, b, c, d = _spread(words[0], most), _spread(words[1], most), _spread(words[2], most), _spread(words[3], most)
    while min(np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)) < threshold:
        stream += 1
        words = philox.block(seed, number, stream)
        a = _spread(words[0], most) if np.uint32(a) < threshold else a
        b = _spread(words[1], most) if np.uint32(b) < threshold else b
        c = _spread(words[2], most) if np.uint32(c) < threshold else c
        d = _spread(words[3], most) if np.uint32(d) < threshold else d
    return low + (a >> 32), low + (b >> 32), low + (c >> 32), low + (d >> 32)


def _spread(word: Word, most: Word) -> Long:
    return np.uint64(word) * most + word


def integers64(seed: Long, number: Long, low: Long, most: Long, mask: Long) -> Values:
    """Draws two integers by rejection: as many bits as `most` has, and again if they exceed it."""
    (first, second), stream = _longs(seed, number), 0
    while max(first & mask, second & mask) > most:
        stream += 1
        again = _longs(seed, number, stream)
        first = again[0] if first & mask > most else first
        second = again[1] if second & mask > most else second
    return low + (first & mask), low + (second & mask)
