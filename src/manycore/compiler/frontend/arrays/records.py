"""Structured arrays and their records. Each field is a view of its own, whose first axes are those of the array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from manycore import dtypes
from manycore.compiler.frontend.arrays import shapes, vectors
from manycore.compiler.frontend.core import memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.composites import Composite, unpacked
from manycore.compiler.frontend.types.symbolic import ArrayView, Records, Static, Symbolic, Tuple, is_ellipsis
from manycore.lang.packed import ticks_of


def views(symbolic: Symbolic) -> Iterator[ArrayView]:
    if isinstance(symbolic, Records):
        for field in symbolic.fields:
            yield from views(field)
    elif isinstance(symbolic, ArrayView):
        yield symbolic


def outline(records: Records) -> ArrayView:
    """A view with the shape of `records`."""
    return _leading(next(views(records)), records.ndim)


def _leading(view: ArrayView, ndim: int) -> ArrayView:
    return replace(view, shape=view.shape[:ndim], strides=view.strides[:ndim])


def part(records: Records, select: Callable[[ArrayView], ArrayView], may_be_element: bool) -> Records:
    """Does to the array's own axes what `select` does to those of a view."""
    old = new = records.ndim

    def of(symbolic: Symbolic) -> Symbolic:
        nonlocal new
        if isinstance(symbolic, Records):
            fields = tuple(map(of, symbolic.fields))
            ndim = symbolic.ndim + new - old
            return Records(symbolic.dtype, fields, ndim, may_be_element and not ndim)
        if not isinstance(symbolic, ArrayView):
            return symbolic
        chosen = select(_leading(symbolic, old))
        new = len(chosen.shape)
        return replace(
            chosen, shape=chosen.shape + symbolic.shape[old:], strides=chosen.strides + symbolic.strides[old:]
        )

    found = of(records)
    assert isinstance(found, Records)
    return found


def is_field_key(records: Records, key: Symbolic) -> bool:
    is_name = isinstance(key, Static) and isinstance(key.value, str)
    return is_name or (records.is_element and not isinstance(key, Tuple) and not is_ellipsis(key))


def place_of_field(records: Records, key: Symbolic, name: str) -> ArrayView | Records | Composite:
    """Selects a field. `key` is a field's name, or for one record its number."""
    names = records.dtype.names or ()
    wanted = operands.constant(key, "a record's field")
    if type(wanted) is int and -len(names) <= wanted < len(names):
        wanted = names[wanted]
    if wanted not in names:
        raise Refusal(f"`{name}` has no field {wanted!r}", f"Its fields are {', '.join(map(repr, names))}")
    found = records.fields[names.index(wanted)]
    if not isinstance(found, ArrayView | Records):
        raise Refusal(
            f"the field {wanted!r} has the type {records.dtype[wanted]}, which kernels lack", "Use the others"
        )
    dtype = records.dtype[wanted].base
    return unpacked(ticks_of(dtype), (found,)) if dtypes.is_time(dtype) else found


def field(context: Tracing, records: Records, key: Symbolic, name: str) -> Symbolic:
    found = place_of_field(records, key, name)
    if records.is_element and isinstance(found, Composite):
        return found.load(context)
    return (
        memory.load(context, found)
        if records.is_element and isinstance(found, ArrayView) and not found.shape
        else found
    )


def items(context: Tracing, record: Records) -> tuple[Symbolic, ...]:
    return tuple(field(context, record, Static(number), "the record") for number in range(len(record.fields)))


def copy(context: Tracing, records: Records) -> Records:
    """The same records, in the work-item's own memory."""
    copies: list[Symbolic] = []
    for number in range(len(records.fields)):
        found: Symbolic = place_of_field(records, Static(number), "the record")
        found = found.items[0] if isinstance(found, Composite) else found
        if isinstance(found, Records):
            copies.append(copy(context, found))
        else:
            copies.append(vectors.make(context, vectors.read(context, found, "copy()")))
    return replace(records, fields=tuple(copies))


def assign(context: Tracing, place: Records, symbolic: Symbolic) -> None:
    """Field by field, in their order. Another array of records is read whole before any of it is stored."""
    if isinstance(symbolic, Records):
        if symbolic.ndim > place.ndim:
            raise Refusal(f"{symbolic.describe()} can't be put in {place.describe()}", "Index it first")
        held = copy(context, symbolic)
        sources: list[Symbolic] = [place_of_field(held, Static(n), "the record") for n in range(len(held.fields))]
    elif isinstance(symbolic, Tuple):
        sources = list(symbolic.items)
    else:
        sources = [operands.number(context, symbolic, "a record")] * len(place.fields)
    if len(sources) != len(place.fields):
        raise Refusal(f"{len(sources)} values can't fill {len(place.fields)} fields", "Give one for each field")
    if place.ndim:
        shapes.fixed(context, outline(place), "this assignment")
    for number, source in enumerate(sources):
        target = place_of_field(place, Static(number), "the record")
        if isinstance(symbolic, Records) and symbolic.dtype[number].shape != place.dtype[number].shape:
            raise Refusal("these records' fields differ in shape", "Assign the fields one by one")
        if isinstance(target, Records):
            assign(context, target, source)
        elif isinstance(target, Composite):
            target.store(context, source)
        else:
            vectors.assign(context, target, source)
