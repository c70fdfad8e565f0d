"""Work on whole arrays of any shape, as loops.

Each operation fills a new scratch buffer, as NumPy would. `passes.fusion` then removes the buffers that the meaning
doesn't need, and `passes.scratch` gives the others their sizes.

A place in such a buffer has an offset and then an index for each axis, since either pass needs one of the two.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend.arrays import shapes
from manycore.compiler.frontend.arrays.shapes import Lengths
from manycore.compiler.frontend.core import control, conversions, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.sweep_notes import Indices, Reading, Scope, Sweep
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import ArrayView, Coordinates, Number, Symbolic, Tuple, i64
from manycore.compiler.signature import MAX_EXTENT

Element = Callable[[Indices], Symbolic]
Reader = Callable[[Indices], Number]
Step = Callable[[Indices, Sequence[Number]], Sequence[Symbolic]]


def repeat(
    context: Tracing,
    count: ir.Value,
    initial: Sequence[Number],
    step: Callable[[ir.Value, Sequence[Number]], Sequence[Symbolic]],
) -> list[Number]:
    """A counted loop. `step` takes the counter and the numbers that the loop carries, and gives the next ones."""

    def fresh() -> list[Number]:
        return [Number(number.kind, context.fresh(number.value.type)) for number in initial]

    carried, counter = fresh(), context.fresh(ir.I64)
    counter.limit = min(magnitude(count), MAX_EXTENT)
    values = tuple(number.value for number in initial), tuple(number.value for number in carried)
    loop = ir.Loop(*values, count, counter, position=context.position)
    with context.inside(loop.body, nests=False):
        pairs = zip(step(counter, carried), carried, strict=True)
        loop.body.exit = ir.Exit(loop, tuple(conversions.cast(context, new, old.kind).value for new, old in pairs))
    results = fresh()
    loop.results = tuple(number.value for number in results)
    context.append(loop)
    return results


def over(context: Tracing, shape: Lengths, initial: Sequence[Number], step: Step) -> list[Number]:
    """`repeat` for each index of a shape, in C order."""

    def from_axis(outer: Indices, carried: Sequence[Number]) -> Sequence[Symbolic]:
        if len(outer) == len(shape):
            return step(outer, carried)
        return repeat(context, shape[len(outer)], carried, lambda k, inner: from_axis((*outer, k), inner))

    return [conversions.materialize(context, each) for each in from_axis((), initial)]


def for_each(context: Tracing, shape: Lengths, action: Callable[[Indices], object]) -> None:
    def step(indices: Indices, _: Sequence[Number]) -> Sequence[Symbolic]:
        action(indices)
        return ()

    over(context, shape, (), step)


def at(context: Tracing, view: ArrayView, indices: Indices) -> ArrayView:
    """The part of a view at these positions on its first axes."""
    origin = view.origin
    for stride, index in zip(view.strides, indices, strict=False):
        origin = context.moved(origin, stride, index)
    return replace(view, origin=origin, shape=view.shape[len(indices) :], strides=view.strides[len(indices) :])


def stretcher(context: Tracing, own: Lengths, shape: Lengths) -> Callable[[Indices], Indices]:
    """Turns indices into `shape` into those of a shape that broadcasts to it."""

    def of_axis(length: ir.Value, wanted: ir.Value) -> Callable[[ir.Value], ir.Value]:
        if length == i64(1):
            return lambda _: i64(0)
        if isinstance(length, ir.Const) or context.sweeps.are_equal(length, wanted):
            return lambda k: k
        is_single, last = shapes.is_likely_single(context, length), context.add(length, i64(-1))
        is_usual = context.op("likely", context.op("eq", length, i64(1) if is_single else wanted))
        # Where the guess stays open, `min` still lets the vectoriser take the index for a run.
        return lambda k: context.op("select", is_usual, i64(0) if is_single else k, context.op("min", k, last))

    axes = list(map(of_axis, own, shape[len(shape) - len(own) :]))
    return lambda indices: tuple(axis(k) for axis, k in zip(axes, indices[len(indices) - len(own) :], strict=True))


def reader(context: Tracing, view: ArrayView, shape: Lengths | None = None, is_repeated: bool = False) -> Reader:
    """Reads the elements of `view`, broadcast to `shape`. The caller reads all of them, and none out of range."""
    shape = view.shape if shape is None else shape
    stretch = stretcher(context, view.shape, shape)
    is_repeated |= sum(n != i64(1) for n in view.shape) < sum(n != i64(1) for n in shape)
    reading = Reading(view, _scope(context), is_repeated)

    def read(indices: Indices) -> Number:
        nodes, start = context.region.nodes, len(context.region.nodes)
        number = memory.load(context, at(context, view, stretch(indices)))
        loads = (op for node in nodes[start:] for op in ir.operations(node) if op.code == "load")
        context.sweeps.loads.update(dict.fromkeys(loads, (reading, indices)))
        return number

    return read


def _scope(context: Tracing) -> Scope:
    return context.loop, context.nesting


def steps_in_c_order(context: Tracing, shape: Lengths, unit: int) -> list[ir.Value]:
    steps: list[ir.Value] = [i64(unit)]
    for length in shape[:0:-1]:
        steps.append(context.multiply(steps[-1], length))
    return steps[::-1][: len(shape)]


def new_buffer(context: Tracing, kind: NumberType, ndim: int) -> ir.Buffer:
    """Scratch memory. Only one with axes can be fused."""
    buffer = ir.Buffer("an array", kind.stored, "local", kind.stored.size, ndim=ndim, is_temporary=True)
    buffer.is_complex, buffer.born_in = kind.is_complex, context.loop.position
    context.captures.number_buffer(buffer)
    context.sweeps.shapes[buffer] = []
    return buffer


def laid_out(context: Tracing, buffer: ir.Buffer, kind: NumberType, shape: Lengths, steps: Lengths) -> ArrayView:
    """All of a scratch buffer."""

    def stride(axis: int) -> Coordinates:
        return i64(0), steps[axis], *(i64(int(other == axis)) for other in range(buffer.ndim))

    origin, strides = (i64(0),) * (2 + buffer.ndim), tuple(map(stride, range(len(shape))))
    return ArrayView(kind, (buffer,), context.captures.number_buffer(buffer), origin, shape, strides)


def unfilled(context: Tracing, kind: NumberType, shape: Lengths) -> ArrayView:
    """A new array that stays in memory. Each element must be stored before it is read."""
    buffer = new_buffer(context, kind, 0)
    context.sweeps.shapes[buffer].append(shape)
    context.effect("new", attribute=buffer)
    return laid_out(context, buffer, kind, shape, tuple(steps_in_c_order(context, shape, 1 + kind.is_complex)))


def define(context: Tracing, shape: Lengths, element: Element) -> Symbolic:
    """A new array, or a number where there is no axis. If `element` gives tuples, it is a tuple of arrays."""
    if not shape:
        return element(())
    widths: list[int] = []

    def column(number: int) -> ArrayView:
        def item(indices: Indices) -> Symbolic:
            found = element(indices)
            if not isinstance(found, Tuple):
                return found
            widths.append(len(found.items))
            return found.items[number]

        return new_array(context, shape, item)

    first = column(0)
    return Tuple((first, *map(column, range(1, widths[0])))) if widths else first


def new_array(context: Tracing, shape: Lengths, element: Element) -> ArrayView:
    """A new array with at least one axis."""
    shapes.check_axes(len(shape), "the result")
    region, start = context.region, len(context.region.nodes)

    def allocate(kind: NumberType) -> ArrayView:
        ahead, buffer = ir.Region(), new_buffer(context, kind, len(shape))
        with context.inside(ahead, nests=False):
            steps = tuple(steps_in_c_order(context, shape, 1 + kind.is_complex))
            context.effect("new", attribute=buffer)
        region.nodes[start:start] = ahead.nodes
        context.sweeps.shapes[buffer].append(shape)
        return laid_out(context, buffer, kind, shape, steps)

    sweep = _sweep(context, shape, element, allocate, None)
    sweep.is_definition = True
    return sweep.view


def _sweep(
    context: Tracing, shape: Lengths, element: Element, target: Callable[[NumberType], ArrayView], mask: Reader | None
) -> Sweep:
    found: list[tuple[ArrayView, Indices, ir.Region, set[ir.Node]]] = []

    def step(indices: Indices) -> None:
        value = operands.number(context, element(indices), "an array's element")
        condition = mask and operands.truth(context, mask(indices))
        view = target(context.kind(value).strong)
        number, start = conversions.coerce(context, value, view.kind), len(context.region.nodes)
        store = partial(memory.store, context, at(context, view, indices), number)
        if condition:
            control.branch(context, condition, store, control.nothing)
        else:
            store()
        found.append((view, indices, context.region, set(context.region.nodes[start:])))

    for_each(context, shape, step)
    if not found:
        raise Refusal("each element of this array would be a fault", "Correct the operation")
    (view, counters, body, tail), loop = found[0], context.region.nodes[-1]
    assert isinstance(loop, ir.Loop)
    sweep = context.sweeps.sweeps[loop] = Sweep(view, counters, loop, body, tail, _scope(context), False)
    return sweep


def copy(context: Tracing, view: ArrayView, kind: NumberType | None = None) -> ArrayView:
    read = reader(context, view)
    return new_array(context, view.shape, lambda indices: conversions.cast(context, read(indices), kind or view.kind))


def concatenate(context: Tracing, views: Sequence[ArrayView], axis: int, kind: NumberType) -> ArrayView:
    """Joins arrays whose other axes are known to agree."""
    starts = [i64(0), *itertools.accumulate((view.shape[axis] for view in views), context.add)]
    readers = [reader(context, view) for view in views]

    def element(indices: Indices) -> Symbolic:
        def is_in(number: int) -> Symbolic:
            return Number(scalars.BOOL, context.op("lt", indices[axis], starts[number + 1]))

        def read(number: int) -> Symbolic:
            position = context.op("sub", indices[axis], starts[number])
            return conversions.cast(context, readers[number]((*indices[:axis], position, *indices[axis + 1 :])), kind)

        cases = [(partial(is_in, number), partial(read, number)) for number in range(len(views) - 1)]
        return control.first_of(context, cases, partial(read, len(cases)), None)

    return new_array(context, (*views[0].shape[:axis], starts[-1], *views[0].shape[axis + 1 :]), element)


def elementwise(context: Tracing, user: str, step: Callable[..., Symbolic | None], *symbolics: Symbolic) -> Symbolic:
    """`step` of the elements of the arrays among `symbolics`, broadcast."""
    views = {n: each for n, each in enumerate(symbolics) if isinstance(each, ArrayView) and each.shape}
    shape = shapes.broadcast(context, user, *(view.shape for view in views.values()))
    readers = {n: reader(context, view, shape) for n, view in views.items()}
    given = [memory.load(context, t) if isinstance(t, ArrayView) and not t.shape else t for t in symbolics]

    def element(indices: Indices) -> Symbolic:
        outer, context.fitted = context.fitted, []
        try:
            found = step(*(readers[n](indices) if n in readers else each for n, each in enumerate(given)))
            ints.update(((n.value, kind), n) for at, n, kind in context.fitted if at is context.region and n in given)
        finally:
            context.fitted = outer
        assert found is not None
        return found

    ints: dict[tuple[ir.Value, NumberType], Number] = {}
    result = define(context, shape, element)
    for (_, kind), number in ints.items():  # a Python int must fit its type even if there is no element
        conversions.coerce(context, number, kind)
    return result


def fitted(context: Tracing, view: ArrayView, shape: Lengths, user: str) -> ArrayView:
    """`view`, checked to broadcast to `shape`, and without the leading axes that `shape` lacks."""
    extra = max(len(view.shape) - len(shape), 0)
    shapes.check_fit(context, user, view.shape, shape)
    return at(context, view, (i64(0),) * extra)


def stretched(
    context: Tracing, view: ArrayView, shape: Lengths, user: str, kind: NumberType | None = None
) -> ArrayView:
    """A copy of `view`, broadcast to `shape`."""
    view = fitted(context, view, shape, user)
    number = None if view.shape else memory.load(context, view)
    read = (lambda _: number) if number else reader(context, view, shape)
    return new_array(context, shape, lambda indices: conversions.cast(context, read(indices), kind or view.kind))


def store(context: Tracing, place: ArrayView, element: Element, mask: Reader | None = None) -> Sweep:
    """Sets each element of `place`. `element` must not read what that changes, except through a new array."""
    return _sweep(context, place.shape, element, lambda _: place, mask)


def assign(context: Tracing, place: ArrayView, symbolic: Symbolic, user: str, mask: ArrayView | None = None) -> None:
    """`place[...] = symbolic`, for an array or a number. All is read before any is stored."""
    chosen = reader(context, copy(context, mask, scalars.BOOL_)) if mask else None
    if isinstance(symbolic, ArrayView):
        symbolic = fitted(context, symbolic, place.shape, user)
    if isinstance(symbolic, ArrayView) and symbolic.shape:
        # A constant length has been checked to be the place's own, and makes the better count.
        pairs = zip(place.shape, (*place.shape[: -len(symbolic.shape)], *symbolic.shape), strict=True)
        counts = tuple(given if isinstance(given, ir.Const) and given != i64(1) else own for own, given in pairs)
        read = reader(context, copy(context, symbolic, place.kind), place.shape)
        _sweep(context, counts, read, lambda _: place, chosen)
    else:
        number = conversions.coerce(context, operands.number(context, symbolic, user), place.kind)
        store(context, place, lambda _: number, chosen)
