"""Running sums, differences, sorting, searching and triangles."""

from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines.operands import (
    along,
    axis_of,
    chosen_type,
    each_row,
    is_exact,
    promoted,
    require_ordered,
    require_shape,
    with_length,
)
from manycore.compiler.frontend.prelude.routines.protocol import (
    Array,
    DType,
    Number,
    Target,
    each_element,
    is_short,
    require,
    routine,
    span,
)
from manycore.lang.gradients import surrogate

_MOST_IN_REGISTERS = 32  # elements of a vector whose loops are unrolled
_MOST_DIFFERENCES = 32
_Position = np.int32  # enough for any scratch array, and not every device has arrays of int64


def _accumulate(row: Any, found: Any, multiplies: bool) -> None:
    if len(row) > 0:
        found[0] = total = row[0].astype(found.dtype)
        for k in span(1, len(row), is_short(len(row), _MOST_IN_REGISTERS)):
            term = row[k].astype(found.dtype)
            found[k] = total = total * term if multiplies else total + term


def accumulated(a: Any, axis: Any, dtype: Any, multiplies: bool, out: Any) -> Any:
    """Gives None if it has filled `out`, which shares no memory with `a` but for being the same."""
    widened = a.dtype if not is_exact(a.dtype) else np.uint64 if a.dtype.kind == "u" else np.int64
    a, axis = along(a, axis)
    dtype = chosen_type(a, dtype, widened)
    if out is not None and (out.dtype == dtype or (out.dtype == a.dtype and a.dtype.kind in "iu" and dtype is widened)):
        require_shape(out, a)
        each_row(_accumulate, axis, a, out, multiplies)
        return None
    found = np.empty(a.shape, dtype)
    each_row(_accumulate, axis, a, found, multiplies)
    return found


@routine(np.cumsum)
def cumsum(default: Any, a: Array, axis: int | None = None, dtype: DType = None, out: Target = None) -> Any:
    return accumulated(a, axis, dtype, False, out)


@routine(np.cumprod)
def cumprod(default: Any, a: Array, axis: int | None = None, dtype: DType = None, out: Target = None) -> Any:
    return accumulated(a, axis, dtype, True, out)


def _joined(default: Any, a: Any, end: Any, axis: int, is_before: bool) -> Any:
    """`a` with `end` before or after it along the axis. A number stands for one layer."""
    if end is None:
        return a
    fits = end.ndim == 0 or (end.ndim == a.ndim and with_length(end.shape, axis) == with_length(a.shape, axis))
    require(fits, f"np.diff can't join the shapes {a.shape} and {end.shape}", "Make them agree, but for the axis")
    dtype = promoted(default, a.dtype, end.dtype)
    a, end = a.astype(dtype), end.astype(dtype) if end.ndim else np.full(with_length(a.shape, axis, 1), end, dtype)
    return np.concatenate((end, a) if is_before else (a, end), axis)


@routine(np.diff)
def diff(default: Any, a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Any:
    is_allowed = isinstance(n, (int, np.integer)) and 0 < n <= _MOST_DIFFERENCES
    require(is_allowed, f"in a kernel, np.diff can't have n={n}", f"Give it from 1 to {_MOST_DIFFERENCES}")
    axis = axis_of(a, axis)
    a = _joined(default, _joined(default, a, prepend, axis, True), append, axis, False)
    for _ in span(0, int(n), True):
        a = a.swapaxes(0, axis)
        a = (a[1:] != a[:-1] if a.dtype.kind == "b" else a[1:] - a[:-1]).swapaxes(0, axis)
    return a


# Sorting


def precedes(x: Any, y: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    return x < y if is_exact(x.dtype) else (x < y) | ((y != y) & (x == x))


def sort_row(keys: Any, positions: Any = None) -> None:
    """Batcher's merge exchange, as in Knuth's algorithm 5.2.2M. `positions` move with the keys, and settle ties.

    Which pairs it compares doesn't depend on the keys, so work-items stay in step, and a short vector in registers.
    """
    length = len(keys)
    levels, unrolls = max(length - 1, 0).bit_length(), is_short(length, _MOST_IN_REGISTERS)
    for level in reversed(span(0, levels, unrolls)):
        run = 1 << level
        for stage in span(0, levels - level, unrolls):
            first, distance = (0, run) if stage == 0 else (run, (1 << levels - stage) - run)
            # A pair starts in every other run, from `first` on, as far as its second key exists.
            reach = max(length - distance - first, 0)
            for pair in span(0, (reach >> level + 1 << level) + min(reach & 2 * run - 1, run), unrolls):
                i = first + pair + (pair & -run)
                _exchange(keys, positions, i, i + distance)


def _exchange(keys: Any, positions: Any, i: int, j: int) -> None:
    x, y = keys[i], keys[j]
    swaps = y < x if is_exact(x.dtype) else (y < x) | (x != x)
    if positions is not None:
        p, q = positions[i], positions[j]
        swaps = precedes(y, x) | (~precedes(x, y) & (q < p))
        positions[i], positions[j] = (q, p) if swaps else (p, q)
    keys[i], keys[j] = (y, x) if swaps else (x, y)


def _is_stable(a: Any, kind: Any, stable: Any) -> bool:
    require_ordered(a)
    is_known = kind is None or (stable is None and kind in ("quicksort", "heapsort", "mergesort", "stable"))
    require(is_known, f"a sort can't have kind={kind!r} here", "Leave `kind` out, or give just kind='stable'")
    return bool(stable) or kind in ("mergesort", "stable")


def _sort_with_positions(keys: Any, positions: Any) -> None:
    for k in span(0, len(keys), is_short(len(keys), _MOST_IN_REGISTERS)):
        positions[k] = k
    sort_row(keys, positions)


def _sort_in_place(keys: Any, _: Any, is_stable: bool) -> None:
    if is_stable and not is_exact(keys.dtype):  # only the signs of zeros can show it
        _sort_with_positions(keys, np.empty(len(keys), _Position))
    else:
        sort_row(keys)


@routine(np.sort)
def sort(default: Any, a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    found, axis = along(a.copy(), axis)
    each_row(_sort_in_place, axis, found, found, _is_stable(a, kind, stable))
    return found


@routine(np.ndarray.sort)
def sort_itself(
    default: Any, a: Target, axis: int = -1, kind: str | None = None, *, stable: bool | None = None
) -> None:
    axis = axis_of(a, axis)
    if is_short(a.size, _MOST_IN_REGISTERS):
        a[...] = sort(default, a, axis, kind, stable=stable)
    else:
        each_row(_sort_in_place, axis, a, a, _is_stable(a, kind, stable))


def _argsort_row(row: Any, positions: Any) -> None:
    _sort_with_positions(row.copy(), positions)


@routine(np.argsort)
def argsort(
    default: Any, a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Any:
    _is_stable(a, kind, stable)
    a, axis = along(a, axis)
    found = np.empty(a.shape, _Position)
    each_row(_argsort_row, axis, a, found)
    return found.astype(np.int64)


# Searching


def _place(value: Any, table: Any, dtype: Any, is_right: bool) -> Any:
    """How many of the table's entries come before `value`. The steps are as many for every value."""
    value, low, length = value.astype(dtype), 0, len(table)
    for _ in span(0, length.bit_length(), is_short(length, _MOST_IN_REGISTERS)):
        half = length >> 1
        entry = table[low + half].astype(dtype)
        is_passed = ~precedes(value, entry) if is_right else precedes(entry, value)
        low, length = low + (length - half if is_passed else 0), half
    return np.int64(low)


@routine(np.searchsorted)
def searchsorted(default: Any, a: Array, v: Array, side: str = "left") -> Any:
    require(a.ndim == 1, f"np.searchsorted searches a vector, not a {a.ndim}-D array", "Give it one row")
    require(side in ("left", "right"), f"np.searchsorted has no side {side!r}", "Use 'left' or 'right'")
    require_ordered(a)
    require_ordered(v)
    return each_element(_place, v, np.int64, a, promoted(default, a.dtype, v.dtype), side == "right")


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any, real: Any) -> Any:
    x, last = real(x), len(xp) - 1
    j = max(int(_place(x, xp, real, True)) - 1, 0)
    k = min(j + 1, last)
    x0, x1, y0, y1 = real(xp[j]), real(xp[k]), real(fp[j]), real(fp[k])
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y != y:  # an infinite end spoils the line from it, but not that from the other end
        y = slope * (x - x1) + y1
        y = y0 if (y != y) & (y0 == y1) else y
    y = y0 if j == last else surrogate(y0, y) if x == x0 else y
    y = (y0 if left is None else real(left[()])) if x < x0 else y
    y = (y0 if right is None else real(right[()])) if x > x1 else y
    return x if (x != x) & (last > 0) else y


@routine(np.interp)
def interp(default: Any, x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Any:
    real = default
    for a in (x, xp, fp, left, right):
        if a is not None:
            require(a.dtype.kind != "c", "in a kernel, np.interp takes real numbers", "Take .real and .imag in turn")
            real = np.float64 if a.dtype == np.float64 else real
    for end in (left, right):
        require(end is None or end.ndim == 0, "np.interp needs numbers for `left` and `right`", "Give it one for each")
    fits = xp.ndim == 1 and xp.shape == fp.shape and len(xp) > 0
    problem = f"np.interp needs two vectors of one length, at least 1, not the shapes {xp.shape} and {fp.shape}"
    require(fits, problem, "Give it a value for each point")
    return each_element(_interpolated, x, real, xp, fp, left, right, real)


def _diagonals(m: Any) -> Any:
    """The number of each element's diagonal. A vector stands for a square matrix of equal rows."""
    require(m.ndim > 0, "a triangle needs an array, not a number", "Give it a matrix")
    return np.arange(m.shape[-1]) - np.arange(m.shape[-2:][0])[:, None]


@routine(np.triu)
def triu(default: Any, m: Array, k: Number = 0) -> Any:
    return np.where(_diagonals(m) >= k, m, m.dtype.type(0))


@routine(np.tril)
def tril(default: Any, m: Array, k: Number = 0) -> Any:
    return np.where(_diagonals(m) <= k, m, m.dtype.type(0))
