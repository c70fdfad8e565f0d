"""Broadcasts shapes, and finds their lengths at compile time, as work on a small array needs.

A length is a constant, or else it may be assumed: of a constant slice, by an annotation, or as that of a global array.
An assumed length is looked up only when it is needed, and is checked there.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core.captures import Width
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.tracer import Message
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Symbolic, Tuple, i64, is_none
from manycore.compiler.signature import MAX_EXTENT

Shape = tuple[int, ...]
Lengths = tuple[ir.Value, ...]  # a shape that may be known only at run time


def known(context: Tracing, length: ir.Value) -> int | None:
    return context.captures.known_length(length)


def is_width(context: Tracing, length: ir.Value) -> bool:
    return isinstance(context.captures.assumed_length(length), Width)


def of(view: ArrayView) -> Shape:
    """The shape of a view that `fixed` gave."""
    return numbers(view.shape)


def numbers(shape: Lengths) -> Shape:
    return tuple([length.number for length in shape])  # type: ignore[attr-defined]


def is_constant(shape: Lengths) -> bool:
    return all(isinstance(length, ir.Const) for length in shape)


def size(context: Tracing, shape: Lengths) -> ir.Value:
    one: ir.Value = i64(1)
    return reduce(context.multiply, shape, one)


def is_few(shape: Sequence[int | None]) -> bool:
    """Whether an array of this shape is computed on element by element, rather than in loops."""
    return None not in shape and math.prod(length or 1 for length in shape) <= limits.MAX_SMALL_ELEMENTS


def known_shape(context: Tracing, symbolic: Symbolic) -> tuple[int | None, ...]:
    """That of `np.array(symbolic)`, as far as it is known at compile time."""
    if isinstance(symbolic, Tuple):
        return len(symbolic.items), *(known_shape(context, symbolic.items[0]) if symbolic.items else ())
    return tuple(known(context, length) for length in symbolic.shape) if isinstance(symbolic, ArrayView) else ()


def is_small(context: Tracing, *symbolics: Symbolic) -> bool:
    """Whether they are computed on element by element when they are broadcast."""
    found = [known_shape(context, symbolic) for symbolic in symbolics]
    return all(map(is_few, found)) and is_few(longest(*found))


def longest(*given: Sequence[int | None]) -> list[int]:
    """The greatest known length on each axis, counted from the last."""
    columns = itertools.zip_longest(*(shape[::-1] for shape in given))
    return [max(length or 1 for length in column) for column in columns][::-1]


def fills_small(context: Tracing, place: ArrayView, symbolic: Symbolic) -> bool:
    """Likewise for an assignment, where a small array gives its lengths to the place that it is stored in."""
    given = known_shape(context, symbolic)
    wanted = ((1,) * len(place.shape) + given)[len(given) :]
    pairs = zip(known_shape(context, place), wanted, strict=True)
    return is_few(given) and is_few([own if own is not None or other == 1 else other for own, other in pairs])


def shown(shape: Lengths) -> str:
    return "".join(part if isinstance(part, str) else "?" for part in message(shape))


def message(shape: Lengths) -> Message:
    parts: list[str | Number] = ["("]
    for number, length in enumerate(shape):
        parts += [
            ", " * bool(number),
            str(length.number) if isinstance(length, ir.Const) else Number(scalars.INT, length),
        ]
    return [*parts, ",)" if len(shape) == 1 else ")"]


def require(context: Tracing, a: ir.Value, b: ir.Value, ones: Sequence[ir.Value], problem: Message, hint: str) -> None:
    """Checks that two lengths are equal, or else that one of `ones` is 1."""
    if i64(1) in ones or context.sweeps.are_equal(a, b):
        return
    if is_constant((a, b)) or _must_fit(context, a, b) or _must_fit(context, b, a):
        raise Refusal("".join(part if isinstance(part, str) else "?" for part in problem), hint)
    if context.checked:
        singles = [length for length in ones if not isinstance(length, ir.Const)]
        tests = [context.op("eq", a, b), *(context.op("eq", length, i64(1)) for length in singles)]
        usual = next((n for n, length in enumerate(singles, 1) if is_likely_single(context, length)), 0)
        tests[usual] = context.op("likely", tests[usual])
        context.check(reduce(partial(context.op, "or"), tests), *problem)


def _must_fit(context: Tracing, length: ir.Value, other: ir.Value) -> bool:
    """Whether a window that may be cut short meets a vector, so that it isn't worth a second trace."""
    return not context.captures.trusts_widths and is_width(context, length) and (known(context, other) or 0) > 1


def is_likely_single(context: Tracing, length: ir.Value) -> bool:
    """Whether it is that of a slice like `a[k : k + 1]`, which is written in order to broadcast."""
    return known(context, length) == 1


def require_equal(context: Tracing, first: Lengths, second: Lengths, problem: Message, hint: str) -> None:
    for a, b in zip(first, second, strict=True) if len(first) == len(second) else [(i64(0), i64(1))]:
        require(context, a, b, (), problem, hint)


def note_part(context: Tracing, length: ir.Value, whole: ir.Value) -> None:
    """Notes that a length that is found at run time is at most `whole`."""
    length.limit = min(magnitude(whole), MAX_EXTENT)
    context.sweeps.slices[length] = whole, None, None


def broadcast(context: Tracing, user: str, *given: Lengths) -> Lengths:
    """The shape that these broadcast to. It is a fault if there is none."""

    def of_two(first: Lengths, second: Lengths) -> Lengths:
        problem = [f"{user} can't broadcast the shapes ", *message(first), " and ", *message(second)]
        pairs = itertools.zip_longest(first[::-1], second[::-1], fillvalue=i64(1))
        return tuple(_common_length(context, a, b, problem) for a, b in pairs)[::-1]

    return reduce(of_two, given)


def _common_length(context: Tracing, a: ir.Value, b: ir.Value, problem: Message) -> ir.Value:
    require(context, a, b, (a, b), problem, "Make their last lengths agree, or be 1")
    if b == i64(1) or context.sweeps.are_equal(a, b) or (isinstance(a, ir.Const) and a != i64(1)):
        return a
    if a == i64(1) or isinstance(b, ir.Const):
        return b
    stretched = context.op("select", context.op("eq", a, i64(1)), b, a)
    if single := next((length for length in (a, b) if is_likely_single(context, length)), None):
        is_usual, usual = context.op("eq", single, i64(1)), b if single is a else a
    else:
        is_usual, usual = context.op("eq", a, b), a
    common = context.op("select", context.op("likely", is_usual), usual, stretched)
    common.limit = max(magnitude(a), magnitude(b))
    context.captures.assume(common, cache(partial(_known_of_both, context, a, b)))
    return common


def _known_of_both(context: Tracing, a: ir.Value, b: ir.Value) -> int | None:
    first = context.captures.assumed_length(a)
    return first if first is not None and first == context.captures.assumed_length(b) else None


def check_fit(context: Tracing, user: str, given: Lengths, shape: Lengths) -> None:
    """Checks that an array of the shape `given` can be stored in one of `shape`."""
    problem = [f"{user} can't put the shape ", *message(given), " in the shape ", *message(shape)]
    for length, wanted in zip(given, ((i64(1),) * len(given) + shape)[len(shape) :], strict=True):
        require(context, length, wanted, [length], problem, "Make the shapes agree")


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
    is_window = is_width(context, length)
    if not isinstance(length, ir.Const) and (context.checked or is_window):
        holds, given = context.op("eq", length, i64(number)), Number(scalars.INT, length)
        hint = [f". If a shorter slice will do, write it as a[k : min(k + {number}, len(a))]"] * is_window
        context.check(holds, f"{user} needs an axis of length {number}, and it has the length ", given, *hint)
        context.window_tests += [holds] * (is_window and context.captures.trusts_widths)
    return number


def check_size(shape: Shape, user: str) -> None:
    check_axes(len(shape), user)
    if math.prod(length or 1 for length in shape) > limits.MAX_ARRAY_ELEMENTS:
        raise Refusal(
            f"{user} needs each element of an array of shape {shape}, and takes at most {limits.MAX_ARRAY_ELEMENTS}",
            "Loop over its rows or elements",
        )


def check_axes(count: int, user: str) -> None:
    if count > limits.MAX_ARRAY_AXES:
        problem = f"{user} has {count} axes, and a kernel computes on at most {limits.MAX_ARRAY_AXES} axes at once"
        raise Refusal(problem, "Loop over its rows or elements")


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
            if (whole := context.captures.assumed_length(length)) is not None:
                return type(whole)(len(range(whole)[start.value : stop.value : step.value]))  # a window's part is one
            forwards = step.value > 0
            first = (0 if forwards else -1) if start.value is None else start.value
            last = (0 if forwards else -1) if stop.value is None else stop.value
            if (first < 0) != (forwards if stop.value is None else last < 0):
                return None
            return _constant_width(context, length, range(first, last, step.value))
        if is_none(start) or is_none(stop):
            return None
        span: Counter[Hashable] = Counter()
        for symbolic, sign in ((stop, 1), (start, -1)):
            _gather(span, symbolic.value if isinstance(symbolic, Number) else i64(symbolic.value), sign)  # type: ignore[attr-defined]
        distance = span.pop(None, 0)
        if any(span.values()) or abs(distance) > 2**47 or distance * step.value < 0:  # a[k + 3 : k] may be a[1:-2]
            return None
        width = len(range(0, distance, step.value))
        return width and Width(width)

    return find


def _constant_width(context: Tracing, length: ir.Value, positions: range) -> int:
    """A slice of an argument's axis is a window only in a program for launches that cut it short."""
    if not positions or not is_few([len(positions)]) or length not in context.captures.axes:
        return len(positions) and Width(len(positions))
    assert length.op
    needed = min(max(end + 1 if end >= 0 else -end for end in (positions[0], positions[-1])), MAX_EXTENT)
    word, words = length.op.attribute.length_word, context.sweeps.words  # type: ignore[union-attr]
    is_cut = words is not None and words[word] < needed
    context.sweeps.assume_range(word, *((0, needed - 1) if is_cut else (needed, ir.I64.highest)))
    return Width(len(positions)) if is_cut else len(positions)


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
