"""Finds the lengths of an array's axes at compile time, as work on a whole array needs.

A length is a constant, or else it may be assumed: of a constant slice, by an annotation, or as that of a global array.
An assumed length is looked up only when it is needed, and is checked there.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Symbolic, i64, is_none

Shape = tuple[int, ...]


def known(context: Tracing, length: ir.Value) -> int | None:
    return context.captures.known_length(length)


def of(view: ArrayView) -> Shape:
    """The shape of a view that `fixed` gave."""
    return tuple([length.number for length in view.shape])  # type: ignore[attr-defined]


def fixed(context: Tracing, view: ArrayView, user: str, like: Shape = ()) -> ArrayView:
    """`view` with a constant shape, within the limit. Where a length is unknown, it must be that in `like`."""
    if not all(isinstance(length, ir.Const) for length in view.shape):
        wanted = (1,) * len(view.shape) + like
        axes = range(-len(view.shape), 0)
        lengths = [length_of(context, view, axis, user, wanted[axis] if wanted[axis] != 1 else None) for axis in axes]
        view = replace(view, shape=tuple(map(i64, lengths)))
    check_size(of(view), user)
    return view


def length_of(context: Tracing, view: ArrayView, axis: int, user: str, otherwise: int | None = None) -> int:
    length = view.shape[axis]
    if otherwise is None and known(context, length) is None:
        problem = f"{user} needs the shape of {view.describe()} at compile time, and it isn't a constant"
        raise not_constant(context, [length, *view.shape], problem)
    return checked_length(context, length, user, otherwise)


def checked_length(context: Tracing, length: ir.Value, user: str, otherwise: int | None = None) -> int:
    number = known(context, length)
    number = otherwise if number is None else number
    assert number is not None
    context.captures.fix_length(length, number)
    if not isinstance(length, ir.Const) and context.checked:
        holds, given = context.op("eq", length, i64(number)), Number(scalars.INT, length)
        context.check(holds, f"{user} needs an axis of length {number}, and it has the length ", given)
    return number


def check_size(shape: Shape, user: str) -> None:
    size = math.prod(length or 1 for length in shape)
    if size > limits.MAX_ARRAY_ELEMENTS or len(shape) > limits.MAX_ARRAY_AXES:
        raise Refusal(
            f"{user} needs an array of shape {shape}, and a kernel computes on at most "
            f"{limits.MAX_ARRAY_ELEMENTS} elements and {limits.MAX_ARRAY_AXES} axes at once",
            "Loop over its rows or elements. mc.local(shape, dtype) makes a larger array",
        )


def not_constant(context: Tracing, lengths: Sequence[ir.Value], problem: str) -> Refusal:
    """Shows how to make constants of `lengths`, of which the first is to blame."""
    if lengths[0] not in context.captures.axes:
        return Refusal(problem, "Use a slice of constant length, such as a[k : k + 3], or loop over the elements")
    name, whole = context.captures.axes[lengths[0]]
    example = tuple(known(context, each) or (3 if each in lengths else None) for each in whole.shape)
    annotation = f"mc.Array[{whole.kind.cast_name}, {example}]"
    field = name.rpartition(".")[2]
    if name.isidentifier():
        hint = f"Annotate the parameter with its lengths, as in `{name}: {annotation}`"
    elif field.isidentifier():
        hint = f"Annotate the NamedTuple's field with its lengths, as in `{field}: {annotation}`"
    else:
        hint = f"Annotate it with its lengths, as in `a: {annotation} = {name}`"
    return Refusal(problem, f"{hint}, or loop over the elements")


def of_slice(
    context: Tracing, length: ir.Value, start: Symbolic, stop: Symbolic, step: Symbolic
) -> Callable[[], int | None]:
    """How to find the length of a slice, supposing that the ends of the axis don't cut it short."""

    def find() -> int | None:
        if not isinstance(step, Static) or not step.value:
            return None
        if isinstance(start, Static) and isinstance(stop, Static):
            if (whole := known(context, length)) is not None:
                return len(range(whole)[start.value : stop.value : step.value])
            forwards = step.value > 0
            first = (0 if forwards else -1) if start.value is None else start.value
            if stop.value is None:
                return len(range(first, 0 if forwards else -1, step.value)) if (first < 0) == forwards else None
            return len(range(first, stop.value, step.value)) if (first < 0) == (stop.value < 0) else None
        if is_none(start) or is_none(stop):
            return None
        span: Counter[Hashable] = Counter()
        for symbolic, sign in ((stop, 1), (start, -1)):
            _gather(span, symbolic.value if isinstance(symbolic, Number) else i64(symbolic.value), sign)  # type: ignore[attr-defined]
        distance = span.pop(None, 0)
        return None if any(span.values()) or abs(distance) > 2**47 else len(range(0, distance, step.value))

    return find


def _gather(total: Counter[Hashable], value: ir.Value, factor: int, depth: int = 6) -> None:
    """Adds `factor * value` to a sum that holds a factor for each unknown, and its constant under None."""
    code, operands = (value.op.code, value.op.operands) if value.op and depth else ("", ())
    constants = [operand for operand in operands if isinstance(operand, ir.Const)]
    if isinstance(value, ir.Const):
        total[None] += factor * value.number
    elif code in ("add", "sub"):
        _gather(total, operands[0], factor, depth - 1)
        _gather(total, operands[1], factor if code == "add" else -factor, depth - 1)
    elif code == "mul" and constants:
        _gather(total, operands[operands[0] is constants[0]], factor * constants[0].number, depth - 1)
    else:
        total[_structure(value, 4)] += factor


def _structure(value: ir.Value, depth: int) -> Hashable:
    """Equal for two values that are computed in the same way."""
    op = value.op
    if op is None or not depth or op.code not in ir.opcodes.PURE:
        return value
    return op.code, op.attribute, value.type, *(_structure(operand, depth - 1) for operand in op.operands)
