"""Subscripts and methods of lists, whose lengths never change."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import indexing, iteration
from manycore.compiler.frontend.core import changing, conversions, heap
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.objects import List
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Method,
    Number,
    Slice,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_number,
)

_RESIZING = ("append", "extend", "insert", "pop", "remove", "clear")


class Place(NamedTuple):
    """An item of a list, by its checked position, or the items of a slice."""

    reference: List
    at: ir.Value | slice


def subscript(context: Tracing, base: Symbolic, index: Symbolic, name: str) -> Symbolic:
    """`base[index]`, where either may be a list. `name` is what the user called `base`."""
    if isinstance(base, List):
        return read(context, place(context, base, index, name))
    return indexing.subscript(context, base, as_index(context, base, index), name)


def as_index(context: Tracing, base: Symbolic, index: Symbolic) -> Symbolic:
    """To an array, a list in an index is an array."""
    if not context.cells or not isinstance(base, ArrayView):
        return index
    if isinstance(index, Tuple) and any(isinstance(item, List) for item in index.items):
        return Tuple(tuple(as_index(context, base, item) for item in index.items))
    if not isinstance(index, List):
        return index
    return context.call(context, Static(np.array), [index, *[Static(np.int64)] * (not index.length)], {})


def place(context: Tracing, reference: List, index: Symbolic, name: str) -> Place:
    if isinstance(index, Slice):
        return Place(reference, indexing.constant_slice(context, index, "a slice of a list"))
    if is_number(index) and context.kind(index) is scalars.BOOL:
        index = conversions.convert(context, index, scalars.INT)
    out_of_range = f" is out of range for `{name}`, {reference.describe()}"
    return Place(reference, indexing.among(context, reference.length, changing.settled(context, index), out_of_range))


def read(context: Tracing, place: Place) -> Symbolic:
    reference, at = place
    if isinstance(at, slice):
        return heap.new_list(context, heap.items(context, reference, at))
    if isinstance(at, ir.Const):
        return heap.items(context, reference, slice(at.number, at.number + 1))[0]
    items = heap.items(context, reference)
    rows = [item for item in items if isinstance(item, List) and item.length == getattr(items[0], "length", None)]
    if len(rows) < len(items):
        return indexing.item_at(context, items, at)
    selector = indexing.item_at(context, [Number(scalars.INT64, row.selector) for row in rows], at)
    cells = tuple(sorted({cell for row in rows for cell in row.cells}))
    return List(cells, conversions.materialize(context, selector).value, rows[0].length) if cells[1:] else rows[0]


def write(context: Tracing, place: Place, symbolic: Symbolic) -> None:
    reference, at = place
    if isinstance(at, slice):
        positions, given = range(reference.length)[at], iteration.items_of(context, symbolic, "a slice of a list")
        if len(given) != len(positions):
            raise resized(f"putting {len(given)} items in the place of {len(positions)}")
        heap.update(context, reference, {n: (None, item) for n, item in zip(positions, given, strict=True)})
    elif isinstance(at, ir.Const):
        heap.update(context, reference, {at.number: (None, symbolic)})
    elif (count := reference.length * len(reference.cells)) > limits.MAX_LIST_CHOICES:
        raise Refusal(
            f"this could set any of {count:,} items of lists, and the most is {limits.MAX_LIST_CHOICES}",
            "Use an array, such as mc.local(shape, dtype)",
        )
    else:
        changes = {n: (context.op("eq", at, i64(n)), symbolic) for n in range(reference.length)}
        heap.update(context, reference, dict(changes))


def resized(how: str) -> Refusal:
    return Refusal(
        f"{how} would change the length of a list, which a kernel can't",
        "Make it at its full length, as with [0] * 8 or a comprehension, and assign its items",
    )


def method(reference: List, name: str) -> Symbolic | None:
    if name == "sort":
        raise Refusal("a list can't be sorted in a kernel", "Use np.sort(...), which takes a list and gives an array")
    if name in _RESIZING:
        raise resized(f".{name}()")
    return Method({"copy": _copy, "reverse": _reverse}[name], reference, True) if name in ("copy", "reverse") else None


def _copy(context: Tracing, reference: List, /) -> Symbolic:
    return heap.new_list(context, heap.items(context, reference))


def _reverse(context: Tracing, reference: List, /) -> None:
    write(context, Place(reference, slice(None, None, -1)), reference)
