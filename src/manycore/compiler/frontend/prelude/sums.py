"""NumPy's pairwise sum, for any number of terms."""

from typing import Any

BLOCK = 16  # the most terms for each partial sum, past which a run is halved


def pairwise(term: Any, count: int, zero: Any, width: int, waiting: Any) -> Any:
    """The sum of `term(k)` for each k below `count`, with `width` partial sums. `zero` is negative.

    The halves form a tree, which is made complete by empty leaves. `waiting` has room for a sum at each of its levels.
    """
    if waiting is None:
        return _leaf(term, 0, count, zero, width)
    levels, longest = 0, count
    while longest > BLOCK * width:
        levels, longest = levels + 1, longest - longest // (2 * width) * width
    total = zero
    for leaf in range(1 << levels):
        start, size = 0, count
        for level in range(levels):
            half = size // (2 * width) * width if size > BLOCK * width else 0
            is_right = leaf >> (levels - 1 - level) & 1
            start, size = (start + half, size - half) if is_right else (start, half)
        total = _leaf(term, start, size, zero, width)
        level = 0
        while leaf >> level & 1:
            total, level = waiting[level] + total, level + 1
        waiting[level] = total
    return total


def _leaf(term: Any, start: int, size: int, zero: Any, width: int) -> Any:
    a = b = c = d = e = f = g = h = zero
    for block in range(size // width):
        k = start + block * width
        a, b, c, d = a + term(k), b + term(k + 1), c + term(k + 2), d + term(k + 3)
        if width == 8:
            e, f, g, h = e + term(k + 4), f + term(k + 5), g + term(k + 6), h + term(k + 7)
    total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    rest = start + size // width * width
    for k in range(size % width):
        total += term(rest + k)
    return total
