"""The small steps that the kernels are made of."""

from __future__ import annotations

from typing import Any

from manycore import lang
from manycore.runtime import internal as runtime

# `fastmath` fuses a product with its sum wherever that is one instruction. `mc.fma` would be emulated elsewhere.
fused = runtime.kernel(checked=False, fastmath=True)

LANES = 16  # of a group that stands for one of the CPU's vectors
STRIP = 6  # rows that share each load: with four vectors of columns that is 24 of 32 registers, with two 12 of 16
_STRIP_ROWS = tuple(range(STRIP))


def add_product(total: Any, x: Any, y: Any) -> Any:
    x, y = total.dtype.type(x), total.dtype.type(y)
    return total | (x & y) if total.dtype.kind == "b" else total + x * y


def zeros(places: Any, dtype: Any) -> Any:
    """A tuple, which stays in registers."""
    totals: Any = ()
    for _ in places:
        totals = (*totals, dtype.type(0))
    return totals


def pick(array: Any, lengths: Any, number: Any) -> Any:
    """What lies under the leading axes, which have those lengths, at a place that counts through all of them."""
    if array is None:
        return None
    for length in lengths[:-1]:
        array, number = array[number % length], number // length
    return array[number]


def store(out: Any, c: Any, alpha: Any, beta: Any, i: Any, j: Any, total: Any) -> None:
    scaled = total if alpha is None else alpha * total
    out[i, j] = out.dtype.type(scaled if c is None else add_product(scaled, beta, c[i, j]))


def by_rows(b: Any, k: Any, j: Any, _: Any, __: Any) -> Any:
    return b[k, j]


def by_columns(b_transposed: Any, k: Any, j: Any, _: Any, __: Any) -> Any:
    """A kernel is compiled for whether its arrays' last axes are dense, so the dense axis is passed last."""
    return b_transposed[j, k]


def strip_products(matrix: Any, first: Any, start: Any, count: Any, column: Any, add: Any, dtype: Any) -> Any:
    """`matrix[first : first + STRIP, start : start + count] @ column[:count]`, the last row repeated past the end."""
    rows: Any = ()
    for row in _STRIP_ROWS:
        rows = (*rows, matrix[min(first + row, len(matrix) - 1)])
    totals = zeros(_STRIP_ROWS, dtype)
    for k in range(count):
        element = column[k]
        before, totals = totals, ()
        for row in _STRIP_ROWS:
            totals = (*totals, add(before[row], rows[row][start + k], element))
    return totals


def add_lanes(parts: Any, sums: Any, runs: Any) -> None:
    """Sums each stretch of `parts` that is as long as the group, 8 or 16. Fills `runs` groups' worth of `sums`."""
    rest, fours = lang.group_size(0) // 4, lang.shared(len(parts) // 4, parts.dtype)
    lang.barrier()
    _add_neighbours(parts, fours, rest * runs, 4)
    _add_neighbours(fours, sums, runs, rest)


def _add_neighbours(source: Any, target: Any, runs: Any, count: Any) -> None:
    for run in range(min(runs, len(source) // count // lang.group_size(0))):
        i = run * lang.group_size(0) + lang.local_id(0)
        total = source[count * i] + source[count * i + 1]
        target[i] = total if count == 2 else total + (source[4 * i + 2] + source[4 * i + 3])
    lang.barrier()
