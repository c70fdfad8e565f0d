"""Reads and writes the element at a view's offset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from manycore.compiler import ir
from manycore.compiler.frontend.core import control, conversions
from manycore.compiler.frontend.core.context import Context
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import Number, Symbolic, Tuple, View, i64

Access = Callable[[ir.Buffer], Symbolic | None]


def in_buffer(context: Context, view: View, access: Access) -> Symbolic | None:
    """Runs `access` on the buffer that `view` lies in."""
    *others, last = view.buffers
    if not others:
        return access(last)

    def is_chosen(buffer: ir.Buffer) -> Symbolic:
        return Number(scalars.BOOL, (context.op("eq", view.selector, context.captures.number_buffer(buffer)),))

    if len(others) == 1:
        return control.branch(context, is_chosen(others[0]), partial(access, others[0]), partial(access, last))
    cases = [(partial(is_chosen, buffer), partial(access, buffer)) for buffer in others]
    return control.first_of(context, cases, partial(access, last), None)


def load(context: Context, view: View) -> Number:
    return load_each(context, view, [view.offset])[0]


def load_each(context: Context, view: View, offsets: Sequence[ir.Value]) -> list[Number]:
    kind = view.kind
    if known := _untouched(context, view, offsets):
        return known
    stored = kind if kind.is_complex else scalars.kind_of(kind.stored.dtype)

    def read(buffer: ir.Buffer) -> Tuple:
        parts = ([context.op("load", at, attribute=buffer) for at in _parts(context, kind, buffer, o)] for o in offsets)
        return Tuple(tuple(Number(stored, tuple(values)) for values in parts))

    found = in_buffer(context, view, read)
    assert isinstance(found, Tuple)
    numbers = [conversions.materialize(context, item) for item in found.items]
    return numbers if kind.is_complex else [context.from_stored(kind, each.value) for each in numbers]


def _untouched(context: Context, view: View, offsets: Sequence[ir.Value]) -> list[Number]:
    """The elements, if they need no loads. In a loop begun since they were made, a later store could come first."""
    loop, kind, numbers = context.untouched.get(view.buffers[0], (None, None, ()))
    if loop is not context.loop or kind is not view.kind or len(view.buffers) > 1:
        return []
    places = [offset.number >> view.kind.is_complex if isinstance(offset, ir.Const) else -1 for offset in offsets]
    return [numbers[place] for place in places] if all(0 <= place < len(numbers) for place in places) else []


def store(context: Context, view: View, term: Symbolic) -> None:
    store_each(context, view, [view.offset], [term])


def store_each(context: Context, view: View, offsets: Sequence[ir.Value], terms: Sequence[Symbolic]) -> None:
    stored = [conversions.to_stored(context, conversions.coerce(context, term, view.kind)) for term in terms]

    def write(buffer: ir.Buffer) -> None:
        context.untouched.pop(buffer, None)
        for offset, parts in zip(offsets, stored, strict=True):
            for at, part in zip(_parts(context, view.kind, buffer, offset), parts, strict=True):
                context.effect("store", at, part, attribute=buffer)

    in_buffer(context, view, write)


def _parts(context: Context, kind: scalars.NumberType, buffer: ir.Buffer, offset: ir.Value) -> list[ir.Value]:
    return [offset, add(context, offset, i64(buffer.type.size // buffer.unit))] if kind.is_complex else [offset]


def add(context: Context, a: ir.Value, b: ir.Value) -> ir.Value:
    if isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return i64(a.number + b.number)
    return b if _is(a, 0) else a if _is(b, 0) else context.op("add", a, b)


def multiply(context: Context, a: ir.Value, b: ir.Value) -> ir.Value:
    if isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return i64(a.number * b.number)
    return b if _is(a, 1) or _is(b, 0) else a if _is(b, 1) or _is(a, 0) else context.op("mul", a, b)


def _is(value: ir.Value, number: int) -> bool:
    return isinstance(value, ir.Const) and value.number == number
