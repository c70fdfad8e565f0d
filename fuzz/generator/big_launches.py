"""Sizes a launch that is too big for the oracle: an odd grid of many items, or loops of many iterations."""

from __future__ import annotations

import math
import random
import re

_ITEMS = (1, 300, 3_000, 10_000, 40_000)
_STREAMED_ITEMS = 3_200_000  # outputs of four bytes then bypass the cache
_LOOP_LENGTHS = (2, 17, 33, 64, 70, 129, 257, 1000)
_MOST_ITERATIONS = 5_000_000
_ELEMENTS_PER_ITEM, _SPARE_ELEMENTS = 4, 400_000
_SHAPE = re.compile(r"array\([^\n]*?(\[[^\]]*\]), '")
_LOOP = re.compile(r"^ *for .* in .*range\(.*$", re.MULTILINE)


def big_launch(text: str, dimensions: tuple[str, ...], group: tuple[int, ...] | None, dice: random.Random) -> tuple:
    """For the case in `text`. The grid and `n` shrink until the arrays and the loops are of a bearable size."""
    is_streamed = dice.random() < 0.03 and "tally" not in text  # a tally of floats would no longer be exact
    items, n = (_STREAMED_ITEMS, 2) if is_streamed else (dice.choice(_ITEMS), dice.choice(_LOOP_LENGTHS))
    outer = [min(items, dice.choice([1, 2, 7, 13, 24, 37, 101, 300])) for _ in dimensions[1:]]
    extents = [*outer, max(1, items // math.prod(outer)) + dice.randrange(min(items, 70))]
    shapes, loops = _SHAPE.findall(text), _LOOP.findall(text)
    while True:
        grid = tuple(-(-extent // size) * size for extent, size in zip(extents, group or [1] * 3, strict=False))
        sizes = dict(zip(dimensions, grid, strict=True), n=n, short=0)
        elements = sum(math.prod(eval(shape, {}, sizes)) for shape in shapes)
        longest = sorted((_iterations(loop, n, grid[-1]) for loop in loops), reverse=True)[:3]  # they may be nested
        iterations = math.prod(grid) * math.prod(longest)
        fits = elements <= _ELEMENTS_PER_ITEM * items + _SPARE_ELEMENTS and iterations <= _MOST_ITERATIONS
        if fits or (n == 1 and max(extents) == 1):
            return grid, n, dice.choice([1, 20, 71, 1000]), 0
        if n > 1 and (max(extents) == 1 or dice.random() < 0.4):
            n = n // 2 | (n > 3)
        else:
            extents[extents.index(max(extents))] = max(extents) // 2


def _iterations(header: str, n: int, width: int) -> int:
    if ", w, " in header:
        return 1 + width // 50
    return 4 * n if "4 * n" in header else n if re.search(r"\bn\b(?! %)", header) else 1
