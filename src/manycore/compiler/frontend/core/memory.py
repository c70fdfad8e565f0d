"""Reads and writes the element at a view's origin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from manycore.compiler import ir
from manycore.compiler.frontend.core import control, conversions
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Coordinates, Number, Symbolic, Tuple, i64

Access = Callable[[ir.Buffer], Symbolic | None]


def in_buffer(context: Tracing, view: ArrayView, access: Access) -> Symbolic | None:
    """Runs `access` on the buffer that `view` lies in."""
    *others, last = view.buffers
    if not others:
        return access(last)

    def is_chosen(buffer: ir.Buffer) -> Symbolic:
        return Number(scalars.BOOL, context.op("eq", view.selector, context.captures.number_buffer(buffer)))

    if len(others) == 1:
        return control.branch(context, is_chosen(others[0]), partial(access, others[0]), partial(access, last))
    cases = [(partial(is_chosen, buffer), partial(access, buffer)) for buffer in others]
    return control.first_of(context, cases, partial(access, last), None)


def load(context: Tracing, view: ArrayView) -> Number:
    return load_each(context, view, [view.origin])[0]


def load_each(context: Tracing, view: ArrayView, places: Sequence[Coordinates]) -> list[Number]:
    kind = view.kind
    if known := _untouched(context, view, places):
        return known
    stored, count = scalars.kind_of(kind.stored.dtype), 1 + kind.is_complex

    def read(buffer: ir.Buffer) -> Tuple:
        offsets = (at for place in places for at in _offsets(context, kind, buffer, place))
        return Tuple(tuple(Number(stored, context.op("load", at, attribute=buffer)) for at in offsets))

    found = in_buffer(context, view, read)
    assert isinstance(found, Tuple)
    parts = [conversions.materialize(context, item).value for item in found.items]
    return [context.from_stored(kind, *parts[n : n + count]) for n in range(0, len(parts), count)]


def _untouched(context: Tracing, view: ArrayView, places: Sequence[Coordinates]) -> list[Number]:
    """The elements, if they need no loads. In a loop begun since they were made, a later store could come first."""
    loop, kind, numbers = context.untouched.get(view.buffers[0], (None, None, ()))
    if loop is not context.loop or kind is not view.kind or len(view.buffers) > 1:
        return []
    indices = [at.number >> view.kind.is_complex if isinstance(at, ir.Const) else -1 for _, at, *_ in places]
    return [numbers[index] for index in indices] if all(0 <= index < len(numbers) for index in indices) else []


def store(context: Tracing, view: ArrayView, symbolic: Symbolic) -> None:
    store_each(context, view, [view.origin], [symbolic])


def store_each(context: Tracing, view: ArrayView, places: Sequence[Coordinates], symbolics: Sequence[Symbolic]) -> None:
    stored = [context.to_stored(conversions.coerce(context, symbolic, view.kind)) for symbolic in symbolics]

    def write(buffer: ir.Buffer) -> None:
        context.untouched.pop(buffer, None)
        for place, parts in zip(places, stored, strict=True):
            for at, part in zip(_offsets(context, view.kind, buffer, place), parts, strict=True):
                context.effect("store", at, part, attribute=buffer)

    in_buffer(context, view, write)


def offset_of(context: Tracing, buffer: ir.Buffer, place: Coordinates) -> ir.Value:
    """What an operation on `buffer` takes to reach `place`."""
    part, *indices = place
    if buffer.space != "global":
        offset = context.add(indices[0], part)
        if not buffer.ndim:
            return offset
        return context.op("element", offset, part, *indices[1 : 1 + buffer.ndim], attribute=buffer)  # see `sweeps`
    return context.op("element", *indices[: buffer.ndim], *[part] * buffer.is_complex, attribute=buffer)


def _offsets(context: Tracing, kind: scalars.NumberType, buffer: ir.Buffer, place: Coordinates) -> list[ir.Value]:
    """Those of the parts of one number."""
    places = [place, (i64(1), *place[1:])] if kind.is_complex else [place]
    return [offset_of(context, buffer, each) for each in places]
