"""Reads and writes the element at a view's offset."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from manycore.compiler import ir
from manycore.compiler.frontend import control, conversions, kinds
from manycore.compiler.frontend.context import Context
from manycore.compiler.frontend.terms import Number, Term, View, i64

Access = Callable[[ir.Buffer], Term | None]


def in_buffer(context: Context, view: View, access: Access) -> Term | None:
    """Runs `access` on the buffer that `view` lies in."""
    *others, last = view.buffers
    if not others:
        return access(last)

    def is_chosen(buffer: ir.Buffer) -> Term:
        return Number(kinds.BOOL, (context.op("eq", view.selector, context.outside.number_buffer(buffer)),))

    if len(others) == 1:
        return control.branch(context, is_chosen(others[0]), partial(access, others[0]), partial(access, last))
    cases = [(partial(is_chosen, buffer), partial(access, buffer)) for buffer in others]
    return control.first_of(context, cases, partial(access, last), None)


def load(context: Context, view: View) -> Number:
    kind = view.kind

    def read(buffer: ir.Buffer) -> Number:
        parts = tuple(context.op("load", offset, detail=buffer) for offset in _offsets(context, view, buffer))
        return Number(kind if kind.is_complex else kinds.kind_of(kind.stored.dtype), parts)

    stored = in_buffer(context, view, read)
    assert isinstance(stored, Number)
    return stored if kind.is_complex else conversions.from_stored(context, kind, stored.value)


def store(context: Context, view: View, term: Term) -> None:
    parts = conversions.to_stored(context, conversions.cast(context, term, view.kind))

    def write(buffer: ir.Buffer) -> None:
        for offset, part in zip(_offsets(context, view, buffer), parts, strict=True):
            context.effect("store", offset, part, detail=buffer)

    in_buffer(context, view, write)


def _offsets(context: Context, view: View, buffer: ir.Buffer) -> list[ir.Value]:
    if not view.kind.is_complex:
        return [view.offset]
    return [view.offset, add(context, view.offset, i64(buffer.type.size // buffer.unit))]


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
