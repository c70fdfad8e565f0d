"""Positions, local and shared arrays, collectives and atomics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Literal

from manycore import lang
from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import indexing, shapes, vectors
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, heap, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Symbolic, Tuple, i64, integer
from manycore.compiler.signature import GRID_WORD
from manycore.errors import LaunchError


def _position(context: Tracing, name: str, axis: int) -> Symbolic:
    """Gives a work-item's id, or a size of its launch, along one of the IR's three axes."""
    if name.endswith("_id"):
        return integer(context.op(name, attribute=axis))
    size = context.group[axis]
    if name == "group_size":
        return Static(size)
    grid = context.captures.extent(GRID_WORD + axis)
    if name == "grid_size":
        return integer(grid)
    return integer(context.op("floordiv", context.op("add", grid, i64(size - 1)), i64(size)))


def _need_grid(context: Tracing, name: str) -> None:
    if not context.rank:
        raise Refusal(
            f"a vectorized function has no grid or group, so it can't use mc.{name}",
            "Pass positions as an argument, such as `np.arange(n)`, or write an @mc.kernel",
        )


def _register_position(name: str) -> None:
    @handles(getattr(lang, name))
    def handler(context: Tracing, axis: Symbolic) -> Symbolic:
        axis, rank = operands.whole(context, axis, f"mc.{name}"), context.rank
        _need_grid(context, name)
        if isinstance(axis, Number):
            context.require("le", axis.value, f"mc.{name} has no axis ", axis)
            items = [_position(context, name, number) for number in range(3 - rank, 3)]
            return indexing.choose(context, items, axis, f" is no axis of a grid that has {rank}")
        number = operands.constant(axis, "an axis")
        if not 0 <= number < 3:
            raise Refusal(f"mc.{name} has no axis {number}", "A grid's axes are 0, 1 and 2")
        if number >= rank:
            assert context.position is not None
            axes = "1 axis" if rank == 1 else f"{rank} axes"
            raise LaunchError(
                f"the kernel asks for mc.{name}({number}), and the grid has only {axes}. "
                f"Launch it with a grid of {number + 1} numbers\n{context.position.traceback()}"
            )
        return _position(context, name, 3 - rank + number)


for _name in ("global_id", "local_id", "group_id", "grid_size", "group_size", "num_groups"):
    _register_position(_name)


def _new_array(context: Tracing, space: Literal["local", "shared"], shape: Symbolic, dtype: Symbolic) -> ArrayView:
    kind, shape = operands.element_kind(dtype, f"mc.{space}"), heap.frozen(context, shape)
    lengths = [
        operands.constant(operands.whole(context, symbolic, "a shape"), f"the shape for mc.{space}")
        for symbolic in (shape.items if isinstance(shape, Tuple) else [shape])
    ]
    if any(not 0 <= length < 2**47 for length in lengths):
        raise Refusal(f"mc.{space} can't have the shape {tuple(lengths)}", "Give each axis a length of at least 0")
    limits.check_memory(space, math.prod(lengths) * kind.dtype.itemsize)
    length = max(1, (1 + kind.is_complex) * math.prod(lengths))
    buffer = ir.Buffer(f"mc.{space}", kind.stored, space, kind.stored.size, length=length)
    return context.captures.own_view(buffer, kind, lengths)


@handles(lang.local)
def _local(context: Tracing, shape: Symbolic, dtype: Symbolic) -> Symbolic:
    view = _new_array(context, "local", shape, dtype)
    view.buffers[0].born_in = context.loop.position
    context.effect("clear", attribute=view.buffers[0])
    return view


@handles(lang.shared)
def _shared(context: Tracing, shape: Symbolic, dtype: Symbolic) -> Symbolic:
    _need_grid(context, "shared")
    return _new_array(context, "shared", shape, dtype)


@handles(lang.barrier)
def _barrier(context: Tracing) -> None:
    _need_grid(context, "barrier")
    context.effect("barrier")


def _collective(function: object) -> Callable[[Callable[..., Symbolic]], Callable[..., Symbolic]]:
    """Registers a handler whose `value` may be an array, for each element in turn."""

    def register(handler: Callable[..., Symbolic]) -> Callable[..., Symbolic]:
        @handles(function)
        @wraps(handler)
        def each(context: Tracing, value: Symbolic, *others: Symbolic, **keywords: Symbolic) -> Symbolic:
            _need_grid(context, getattr(function, "__name__", ""))

            def step(element: Symbolic) -> Symbolic:
                return handler(context, element, *others, **keywords)

            return vectors.elementwise(context, "a collective", step, value) if vectors.is_array(value) else step(value)

        return handler

    return register


def _register_sum(name: str) -> None:
    @_collective(getattr(lang, name))
    def handler(context: Tracing, value: Symbolic) -> Symbolic:
        number = conversions.materialize(context, operands.number(context, value, f"mc.{name}"))
        if number.kind.is_bool:
            number = conversions.cast(context, number, scalars.INT if number.kind.weak else scalars.INT64)
        if number.kind is scalars.INT and magnitude(number.value) * math.prod(context.group) > ir.I64.highest:
            share = context.op("mul_fits", number.value, i64(math.prod(context.group)))
            context.check(share, f"mc.{name} of Python ints as large as ", number, " could outgrow 64 bits")
        return Number(number.kind, context.op(name, number.value))


def _register_extreme(name: str, of_bools: str) -> None:
    @_collective(getattr(lang, name))
    def handler(context: Tracing, value: Symbolic) -> Symbolic:
        number = conversions.materialize(context, operands.real(context, value, f"mc.{name}"))
        with context.exactly():
            return Number(number.kind, context.op(of_bools if number.kind.is_bool else name, number.value))


def _register_vote(name: str) -> None:
    @handles(getattr(lang, name))
    def handler(context: Tracing, value: Symbolic) -> Symbolic:
        _need_grid(context, name)
        vote = conversions.materialize(context, operands.truth(context, value))
        return Number(scalars.BOOL, context.op(name, vote.value))


_register_sum("group_sum")
_register_sum("group_scan")
_register_extreme("group_min", "group_all")
_register_extreme("group_max", "group_any")
_register_vote("group_any")
_register_vote("group_all")


@_collective(lang.group_broadcast)
def _broadcast(context: Tracing, value: Symbolic, local_index: Symbolic) -> Symbolic:
    number = conversions.materialize(context, operands.number(context, value, "mc.group_broadcast"))
    indices, sizes = [local_index], [math.prod(context.group)]
    if isinstance(local_index, Tuple):
        indices, sizes = list(local_index.items), list(context.group[3 - context.rank :])
        if len(indices) != len(sizes):
            raise Refusal(
                f"mc.group_broadcast has {len(indices)} indices, and the group has {len(sizes)} axes",
                "Give one for each axis, or one number that counts in C order",
            )
    item: ir.Value = i64(0)
    for index, size in zip(indices, sizes, strict=True):
        whole = conversions.materialize(context, operands.whole(context, index, "mc.group_broadcast's index"))
        if not (isinstance(whole.value, ir.Const) and 0 <= whole.value.number < size):
            is_within = context.op(
                "and", context.op("le", i64(0), whole.value), context.op("lt", whole.value, i64(size))
            )
            context.check(is_within, "index ", whole, f" is out of range for mc.group_broadcast among {size} items")
        item = context.add(context.multiply(item, i64(size)), whole.value)
    carried = conversions.cast(context, number, scalars.INT32) if number.kind.is_bool else number
    return conversions.cast(
        context, Number(carried.kind, context.op("group_broadcast", carried.value, item)), number.kind
    )


def _atomic(context: Tracing, name: str, array: Symbolic, index: Symbolic, *given: Symbolic) -> Symbolic | None:
    user = f"mc.{name}"
    if not isinstance(array, ArrayView):
        raise Refusal(f"{user} needs an array first, not {array.describe()}", f"Write {user}(array, index, value)")
    kind = array.kind
    if kind.is_complex or (kind.dtype.itemsize < 4 and not kind.is_float):
        raise Refusal(f"{user} can't work on {kind}", "Atomics take arrays of floats, and of 32- and 64-bit integers")
    if kind.is_float and name in ("atomic_and", "atomic_or", "atomic_xor"):
        raise Refusal(f"{user} can't work on {kind}", "It takes arrays of 32- and 64-bit integers")
    for buffer in array.buffers:
        if buffer.space == "local":
            raise Refusal(f"{user} needs a global or shared array", "No other item sees an mc.local: assign to it")
        if buffer.unit != buffer.type.size:
            raise Refusal(f"{user} needs aligned elements, and those of `{buffer.name}` aren't", "Pass a copy of it")
    place = indexing.locate(context, array, index, context.first_argument or array.buffers[0].name)
    if not place.shape:
        return _atomic_on_element(context, name, place, *given)
    columns = []
    for symbolic in given:
        if vectors.is_array_like(symbolic):
            place, column = vectors.fitted(context, place, vectors.read(context, symbolic, user).items, user)
        else:
            place = shapes.fixed(context, place, user)
            column = [operands.real(context, symbolic, user)] * math.prod(shapes.of(place))  # type: ignore[list-item]
        columns.append(column)
    elements = (replace(place, origin=origin, shape=(), strides=()) for origin in vectors.places(context, place))
    olds = [_atomic_on_element(context, name, *row) for row in zip(elements, *columns, strict=True)]
    return vectors.make(context, vectors.Elements(kind, vectors.arranged(olds, shapes.of(place))))


def _atomic_on_element(context: Tracing, name: str, place: ArrayView, *given: Symbolic) -> Symbolic | None:
    user, kind = f"mc.{name}", place.kind
    symbolics = [operands.real(context, symbolic, user) for symbolic in given]
    if kind.is_integer and any(context.kind(symbolic).is_float for symbolic in symbolics):
        raise Refusal(f"{user} can't put a float in an array of {kind}", "Convert it with int(...)")
    values = [conversions.coerce(context, symbolic, kind).value for symbolic in symbolics]

    def update(buffer: ir.Buffer) -> Number:
        offset = memory.offset_of(context, buffer, place.origin)
        return Number(kind, context.op(name, offset, *values, attribute=buffer))

    with context.exactly():
        return memory.in_buffer(context, place, update)


def _register_atomic(name: str) -> None:
    @handles(getattr(lang, name))
    def handler(context: Tracing, array: Symbolic, index: Symbolic, value: Symbolic) -> Symbolic | None:
        return _atomic(context, name, array, index, value)


for _name in ("add", "min", "max", "and", "or", "xor", "exchange"):
    _register_atomic(f"atomic_{_name}")


@handles(lang.atomic_cas)
def _atomic_cas(
    context: Tracing, array: Symbolic, index: Symbolic, expected: Symbolic, value: Symbolic
) -> Symbolic | None:
    return _atomic(context, "atomic_cas", array, index, expected, value)
