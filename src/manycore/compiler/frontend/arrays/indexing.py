"""Subscripts of arrays and tuples."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend.arrays import records, selections, shapes
from manycore.compiler.frontend.core import changing, control, conversions, identity, memory, operands, subclasses
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.tracer import Message
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Changing,
    Coordinates,
    Number,
    Records,
    Slice,
    Static,
    Symbolic,
    Tuple,
    i64,
    integer,
    is_ellipsis,
    is_none,
    is_number,
)
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.signature import MAX_EXTENT

_MAX_SHOWN_AXES = 32


def subscript(context: Tracing, base: Symbolic, index: Symbolic, name: str) -> Symbolic:
    """`base[index]`. `name` is what the user called `base`."""
    if isinstance(base, Composite):
        return base.subscript(context, index, name)
    if isinstance(base, ArrayView):
        if base.shape and isinstance(index, ArrayView) and index.shape and index.kind.is_bool:
            return selections.compress(context, base, index)
        if chosen := picked(context, base, index, name):
            return selections.gather(context, chosen)
        view = locate(context, base, index, name)
        is_element = not view.shape and not any(is_ellipsis(item) for item in _items(index))
        return identity.made(context, memory.load(context, view)) if is_element else view
    if isinstance(base, Records):
        is_field = records.is_field_key(base, index)
        return records.field(context, base, index, name) if is_field else place(context, base, index, name)
    if isinstance(base, Tuple):
        if own := operands.special(context, "__getitem__", base, index):
            return own
        return _of_tuple(context, operands.plain_tuple(base, "__getitem__"), index, name)
    if isinstance(base, Static) and isinstance(base.value, str):
        found = _of_tuple(context, [Static(letter) for letter in base.value], index, name)
        return Static("".join(operands.constant(found, "an index into a string")))
    raise Refusal(f"`{name}` is {base.describe()}, which can't be indexed", "Only arrays, tuples and lists can")


def place(context: Tracing, base: Symbolic, index: Symbolic, name: str) -> ArrayView | Records | Composite:
    """The element or the part that a store is aimed at."""
    if isinstance(base, Composite):
        return base.place(context, index, name)
    if isinstance(base, Records):
        if records.is_field_key(base, index):
            return records.place_of_field(base, index, name)
        return records.part(base, _locator(context, index, name), not any(map(is_ellipsis, _items(index))))
    if not isinstance(base, ArrayView):
        hint = "Use a list, or np.array(...)" if isinstance(base, Tuple) else "Only arrays and lists can"
        raise Refusal(f"`{name}` is {base.describe()}, whose items can't be assigned", hint)
    return locate(context, base, index, name)


def picked(context: Tracing, base: ArrayView, index: Symbolic, name: str) -> selections.Picked | None:
    """What an index means if it has arrays of integers."""
    items = _items(index)
    arrays = {n: item for n, item in enumerate(items) if isinstance(item, ArrayView) and item.shape}
    if not arrays or not base.shape or not all(array.kind.is_integer for array in arrays.values()):
        return None
    spare = len(base.shape) - sum(not is_none(item) and not is_ellipsis(item) for item in items)
    axes = [0, *itertools.accumulate(spare if is_ellipsis(item) else int(not is_none(item)) for item in items)]
    found: dict[int, Any] = {axes[n]: i64(0) for n in arrays}
    model = locate(context, base, index, name, found)
    fixed = {axis: each for axis, each in found.items() if axis not in (axes[n] for n in arrays)}

    def part(*positions: Symbolic) -> ArrayView:
        given = dict(enumerate(items)) | dict(zip(arrays, positions, strict=True))
        return locate(context, base, Tuple(tuple(given.values())), name, dict(fixed))

    # The arrays' axes take their place, unless a slice parts two of the arrays and numbers.
    first, *others = (n for n, item in enumerate(items) if isinstance(item, ArrayView) or is_number(item))
    are_together = others == list(range(first + 1, first + 1 + len(others)))
    axis = axes[first] + sum(map(is_none, items[:first])) if are_together else 0
    return selections.Picked(list(arrays.values()), part, model, axis)


def _locator(context: Tracing, index: Symbolic, name: str) -> Callable[[ArrayView], ArrayView]:
    """`locate` for views of one shape, which share the checks of the index."""
    found: dict[int, Any] = {}
    return lambda view: locate(context, view, index, name, found)


def locate(
    context: Tracing, view: ArrayView, index: Symbolic, name: str, found: dict[int, Any] | None = None
) -> ArrayView:
    """`found` keeps what the index comes to on each axis."""
    found = {} if found is None else found
    items = list(_items(index))
    used = sum(not is_none(item) and not is_ellipsis(item) for item in items)
    if used > len(view.shape):
        raise Refusal(f"`{name}` is {view.describe()}, and has {used} indices here", "Give at most one for each axis")
    ellipses = sum(is_ellipsis(item) for item in items)
    if ellipses > 1:
        raise Refusal("an index can have only one `...`", "Write `:` for the other axes")
    origin, axis = view.origin, 0
    axes: list[tuple[ir.Value, Coordinates]] = []  # lengths and strides
    for item in items if ellipses else [*items, Static(...)]:
        if is_none(item):
            axes.append((i64(1), (i64(0),) * len(origin)))
        elif is_ellipsis(item):
            stop = axis + len(view.shape) - used
            axes += zip(view.shape[axis:stop], view.strides[axis:stop], strict=True)
            axis = stop
        else:
            stride = view.strides[axis]
            if isinstance(item, Slice):
                first, length, step = found[axis] = found.get(axis) or _slice(context, item, view.shape[axis])
                axes.append((length, context.scaled(stride, step)))
            else:
                first = found.get(axis) or _position(context, item, view.shape[axis], _out_of_range(view, axis, name))
                found[axis] = first
            origin = context.moved(origin, stride, first)
            axis += 1
    return replace(view, origin=origin, shape=tuple(pair[0] for pair in axes), strides=tuple(pair[1] for pair in axes))


def row(context: Tracing, array: ArrayView | Records, position: Symbolic) -> Symbolic:
    """`array[position]`, for a Python int that is known to be in range and not negative."""

    def of(view: ArrayView) -> ArrayView:
        origin = context.moved(view.origin, view.strides[0], conversions.materialize(context, position).value)
        return replace(view, origin=origin, shape=view.shape[1:], strides=view.strides[1:])

    if isinstance(array, Records):
        return records.part(array, of, True)
    part = of(array)
    return part if part.shape else identity.made(context, memory.load(context, part))


def _items(index: Symbolic) -> Sequence[Symbolic]:
    return index.items if isinstance(index, Tuple) else (index,)


def _out_of_range(view: ArrayView, axis: int, name: str) -> Message:
    """What a fault says after "index 7"."""
    message: list[str | Number] = [f" is out of range for axis {axis} of `{name}`"]
    if len(view.shape) > _MAX_SHOWN_AXES:
        return message
    return [*message, ", shape ", *shapes.message(view.shape)]


def _position(context: Tracing, index: Symbolic, length: ir.Value, message: Message) -> ir.Value:
    """The checked position from the start of an axis."""
    if isinstance(index, Tuple) or (isinstance(index, ArrayView) and index.shape):
        raise Refusal(
            f"{index.describe()} can't be an index here",
            "For the element at a vector of integers, write a[tuple(v)]. A mask must be the only index",
        )
    if is_number(index) and context.kind(index).is_bool:
        raise Refusal("a bool can't index an array: NumPy would take it for a mask", "Convert it with int(...)")
    index = operands.number(context, index, "an index")
    whole = operands.whole(context, index, "an index")
    if isinstance(whole, Static):
        if not scalars.INT.holds(whole.value):
            site, values = context.report([f"index {whole.value}", *message])
            context.fault(site, *values)
        if isinstance(length, ir.Const) and -length.number <= whole.value < length.number:
            return i64(whole.value % length.number)
    value = conversions.materialize(context, whole).value
    if isinstance(index, Number) and index.kind is scalars.UINT64:
        if not context.checked:
            return value
        context.check(context.op("le", index.value, ir.Const(ir.U64, ir.I64.highest)), "index ", index, *message)
    if not context.checked:
        return context.op("index", value, length)
    site, values = context.report(["index ", Number(scalars.INT, value), *message])
    return context.op("index", value, length, *values[1:], attribute=site)


def _slice(context: Tracing, given: Slice, length: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The first position, the length and the step of a slice."""
    bounds: Iterable[Symbolic] = given.start, given.stop, given.step
    if isinstance(length, ir.Const):  # so that the slice's is a constant too
        bounds = (changing.settled(context, symbolic) for symbolic in bounds)
    start, stop, step = (clamped(context, symbolic, "a slice") for symbolic in bounds)
    if is_none(start) and is_none(stop) and is_none(step):
        return i64(0), length, i64(1)
    step = Static(1) if is_none(step) else step
    step_value = conversions.materialize(context, step).value
    context.require("ne", step_value, "a slice's step can't be zero")
    top, is_listed = length, step_value == i64(1) and _is_loaded(start) and _is_loaded(stop)
    # A slice seldom reaches past its axis, unless it is the last one of a loop.
    if isinstance(stop, Number) and context.loop is context.outside_loops and not is_listed:
        top = context.op("select", context.op("likely", context.op("le", stop.value, length)), stop.value, length)
    found = context.expand(integers.slice_bounds, integer(length), start, stop, step, integer(top))
    assert isinstance(found, Tuple)
    first, count = (conversions.materialize(context, symbolic).value for symbolic in found.items)
    if is_listed:  # as in a sparse matrix
        low, high = (conversions.materialize(context, end).value for end in (start, stop))
        ends = itertools.pairwise(context.op("cast", each, type=ir.U64) for each in (low, high, length))
        is_inside = context.op("and", *(context.op("likely", context.op("le", *pair)) for pair in ends))
        first = context.op("select", is_inside, low, first)
        count = context.op("select", is_inside, context.op("sub", high, low), count)
    if count is not length and not isinstance(count, ir.Const):
        count.limit = min(MAX_EXTENT, magnitude(length))
        context.captures.assume(count, shapes.of_slice(context, length, start, stop, step))
        _note_slice(context, first, count, length, start, stop, step_value)
        if shapes.is_width(context, count):
            width = int(context.captures.assumed_length(count) or 0)
            if shapes.is_few([width]) and not shapes.is_width(context, length):  # w[-2:2] grows as w is cut
                shapes.note_part(context, count, i64(width))  # so that its scratch arrays suit any launch
            if isinstance(start, Number) and isinstance(stop, Number) and (number_of(step_value) or 0) > 0:
                context.window_ends[count] = start.value, stop.value, length
    return first, count, step_value


def _is_loaded(symbolic: Symbolic) -> bool:
    if not isinstance(symbolic, Number):
        return False
    return bool(made_by(next(iter(made_by(symbolic.value, "cast")), symbolic.value), "load"))


def _note_slice(
    context: Tracing,
    first: ir.Value,
    count: ir.Value,
    length: ir.Value,
    start: Symbolic,
    stop: Symbolic,
    step: ir.Value,
) -> None:
    """Names a slice's position and length after its bounds, so that equal ones are known to be."""
    notes = context.sweeps
    low, high = (None if is_none(end) else conversions.materialize(context, end).value for end in (start, stop))
    axis, *ends = (each and notes.name(each) for each in (length, low, high, step))
    if first.op is None and not isinstance(first, ir.Const):
        notes.names.setdefault(first, ("start", axis, ends[0], ends[2]))
    skipped, dropped = number_of(low or i64(0)), number_of(high) if high else 0
    if step == i64(1) and skipped is not None and dropped is not None and skipped >= 0 and dropped < (high is None):
        ends = [skipped - dropped]  # x[1:-1] is as long as x[2:]
    notes.names[count] = "length", axis, *ends
    notes.slices[count] = (length, low, high) if (number_of(step) or 0) > 0 else (length, None, None)


def clamped(context: Tracing, symbolic: Symbolic, user: str) -> Symbolic:
    """Gives an integer as a Python int that is held within 64 bits. None stays None."""
    if is_none(symbolic):
        return symbolic
    highest = ir.I64.highest
    if isinstance(symbolic, Number) and symbolic.kind is scalars.UINT64:
        symbolic = Number(symbolic.kind, context.op("min", symbolic.value, ir.Const(ir.U64, highest)))
    symbolic = operands.whole(context, symbolic, user)
    return Static(max(-highest, min(highest, symbolic.value))) if isinstance(symbolic, Static) else symbolic


def constant_slice(context: Tracing, index: Slice, user: str) -> slice:
    parts = (clamped(context, symbolic, "a slice") for symbolic in (index.start, index.stop, index.step))
    found = slice(*(operands.constant(symbolic, user) for symbolic in parts))
    if found.step == 0:
        context.fault(context.site(["a slice's step can't be zero"]))
    return found


def _of_tuple(context: Tracing, items: Sequence[Symbolic], index: Symbolic, name: str) -> Symbolic:
    if isinstance(index, Slice):
        return Tuple(tuple(items[constant_slice(context, index, "a slice of a tuple")]))
    if is_number(index) and context.kind(index) is scalars.BOOL:
        index = conversions.convert(context, index, scalars.INT)
    return choose(context, items, index, f" is out of range for `{name}`, a tuple of {len(items)}")


def _by_bits(context: Tracing, numbers: list[Number], position: ir.Value) -> Number:
    """Each bit of `position` halves the candidates. A chain of comparisons would take LLVM quadratic time."""
    bit = 1
    while len(numbers) > 1:
        is_set = context.op("ne", context.op("and", position, i64(bit)), i64(0))
        pairs = zip(numbers[::2], numbers[1::2], strict=False)
        unpaired = numbers[-1:] if len(numbers) % 2 else []
        numbers, bit = [operands.select(context, is_set, odd, even) for even, odd in pairs] + unpaired, 2 * bit
    return numbers[0]


def _item(context: Tracing, table: Tuple, index: Symbolic) -> Symbolic:
    if isinstance(index, Changing):  # no fold could find it
        raise changing.NeedsConstants
    return choose(context, table.items, index, "")


def choose(context: Tracing, items: Sequence[Symbolic], index: Symbolic, out_of_range: str) -> Symbolic:
    """`items[index]`. Where `index` isn't a constant, the items merge as paths do."""
    if isinstance(index, Changing) and not context.in_prelude:
        if all(isinstance(item, Static | Changing) and is_number(item) for item in items):
            return changing.call(context, _item, Tuple(tuple(items)), index)  # type: ignore[no-any-return]
        index = changing.settled(context, index)
    return item_at(context, items, among(context, len(items), index, out_of_range))


def among(context: Tracing, count: int, index: Symbolic, out_of_range: str) -> ir.Value:
    """The checked position that `index` has among `count` items."""
    position = _position(context, index, i64(count), [out_of_range])
    if not isinstance(position, ir.Const) and (isinstance(index, Static) or not count):
        context.fault(context.site([f"an index{out_of_range}"]))
    return position


def item_at(context: Tracing, items: Sequence[Symbolic], position: ir.Value) -> Symbolic:
    if isinstance(position, ir.Const):
        return items[position.number]  # type: ignore[no-any-return]

    def is_at(number: int) -> Symbolic:
        return Number(scalars.BOOL, context.op("eq", position, i64(number)))

    if all(is_number(item) for item in items) and len({context.kind(item) for item in items}) == 1:
        found = _by_bits(context, [conversions.materialize(context, item) for item in items], position)
        return replace(found, classes=classes) if (classes := subclasses.joined(context, items)) else found
    cases = [(partial(is_at, number), partial(items.__getitem__, number)) for number in range(len(items) - 1)]
    node = context.notes.node
    return control.first_of(context, cases, lambda: items[-1], None, (node, "end") if node else None)
