"""NumPy's pairwise sum, for any number of terms."""

from typing import Any

BLOCK = 16  # the most terms for each partial sum, past which a run is halved


def pairwise(term: Any, count: int, zero: Any, width: int, waiting: Any) -> Any:
    """The sum of `term(k)` for each k below `count`, with `width` partial sums. `zero` is negative.

    The halves form a tree, which is made complete by empty leaves. `waiting` has room for a sum at each of its levels.
    """
    if waiting is None or count <= BLOCK * width:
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
    """The partial sums take turns, so the loop walks its row as a plain sum does, and can be a team of `width`."""
    a = b = c = d = e = f = g = h = zero
    whole = size & -width
    for k in range(whole):
        if width == 8:
            a, b, c, d, e, f, g, h = b, c, d, e, f, g, h, a + term(start + k)
        else:
            a, b, c, d = b, c, d, a + term(start + k)
    total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for k in range(size & width - 1):
        total += term(start + whole + k)
    return total
