"""The comparison operators, with `is` and `in`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.frontend.builtins.registry import Handler
from manycore.compiler.frontend.core import changing, conversions, heap, identity, operands, subclasses
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import List
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import (
    FALSE,
    TRUE,
    UNCHANGING,
    ArrayView,
    Number,
    Range,
    Static,
    Symbolic,
    Tuple,
    i64,
    integer,
    is_derived,
    is_number,
)

_CODES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "lt", ">=": "le"}
_PYTHON: dict[str, Callable[[Any, Any], Any]] = {code: getattr(operator, code) for code in _CODES.values()}


@changing.folds
def compare(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic:
    context.step()
    if symbol in ("is not", "not in"):
        return operands.negate(context, compare(context, symbol.replace("not", "").strip(), a, b))
    if symbol == "is":
        return _is(context, a, b)
    if symbol == "in":
        return _contains(context, b, a)
    if symbol in (">", ">="):
        a, b = b, a
    code = _CODES[symbol]
    if pair := _as_tuples(context, a, b):
        if code != "ne":
            return _settled(context, _of_tuples(context, code, *pair))
        operands.plain_tuple(pair[0], "__ne__")
        return operands.negate(context, _settled(context, _of_tuples(context, "eq", *pair)))
    if not any(isinstance(symbolic, ArrayView) for symbolic in (a, b)) and not (is_number(a) and is_number(b)):
        return _of_objects(symbol, a, b)
    return _of_numbers(context, code, *(operands.number(context, symbolic, f"`{symbol}`") for symbolic in (a, b)))


def _is(context: Tracing, a: Symbolic, b: Symbolic) -> Symbolic:
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Static) and isinstance(other, Composite) and isinstance(one.value, other.cls):
            break
        if isinstance(one, Static) and (not is_number(one) or isinstance(one.value, bool)):
            if isinstance(other, Number) and other.kind is scalars.BOOL and isinstance(one.value, bool):
                return compare(context, "==", one, other)
            return Static(isinstance(other, Static) and one.value is other.value)
    raise Refusal(f"`is` can't compare {a.describe()} with {b.describe()}", "Use == for numbers; `is` suits None")


def _contains(context: Tracing, container: Symbolic, symbolic: Symbolic) -> Symbolic:
    if isinstance(container, Range):
        index = operands.whole(context, symbolic, "`in` on a range")
        return context.expand(integers.in_range, index, container.start, container.stop, container.step)
    if isinstance(container, Static) and isinstance(container.value, str):
        part = operands.constant(symbolic, "what is looked for in a string")
        if isinstance(part, str):
            return Static(part in container.value)
    if isinstance(container, List):
        container = Tuple(heap.items(context, container))
    if not isinstance(container, Tuple):
        raise Refusal(
            f"`in` needs a list, a tuple, a range or an array, not {container.describe()}", "Use `==` for a number"
        )
    found = _Answer(FALSE, FALSE)
    for item in operands.plain_tuple(container, "__contains__"):
        found = _combined(context, "or", found, _of_items(context, "eq", item, symbolic))
    return _settled(context, found)


def _of_objects(symbol: str, a: Symbolic, b: Symbolic) -> Symbolic:
    code = _CODES[symbol]
    for symbolic in (a, b):
        if isinstance(symbolic, Tuple):
            operands.plain_tuple(symbolic, "__eq__", "__ne__")
        elif not is_number(symbolic) and not (isinstance(symbolic, Static) and _compares_steadily(symbolic.value)):
            raise Refusal(f"`{symbol}` can't compare {symbolic.describe()}", "Compare numbers, strings or dtypes")
    if isinstance(a, Static) and isinstance(b, Static):
        try:
            return Static(bool(_PYTHON[code](a.value, b.value)))
        except TypeError:
            pass
    elif code in ("eq", "ne") and not any(
        isinstance(symbolic, Tuple) for symbolic in (a, b) if is_number(a) or is_number(b)
    ):
        return Static(code == "ne")
    raise Refusal(f"`{symbol}` can't compare {a.describe()} with {b.describe()}", "Compare numbers with numbers")


def _compares_steadily(value: object) -> bool:
    return isinstance(value, UNCHANGING) or type(value).__eq__ is object.__eq__ or callable(value)


# Tuples and lists


class _Answer(NamedTuple):
    """Python bools for the two ends: that no NaNs of unknown identity are one object, and that all of them are."""

    surely: Symbolic
    perhaps: Symbolic


def _combined(context: Tracing, code: str, a: _Answer, b: _Answer) -> _Answer:
    surely = operands.combine(context, code, a.surely, b.surely)
    is_sure = a.surely is a.perhaps and b.surely is b.perhaps
    return _Answer(surely, surely if is_sure else operands.combine(context, code, a.perhaps, b.perhaps))


def _settled(context: Tracing, answer: _Answer) -> Symbolic:
    """Faults if the two ends differ, with `checked=False` too."""
    if answer.surely is answer.perhaps:
        return answer.surely
    agree = operands.combine(context, "or", answer.surely, operands.negate(context, answer.perhaps))
    problem = "this depends on whether two NaNs are one object, which a kernel can't tell here"
    hint = "Compare the items themselves, or test them with math.isnan first"
    if isinstance(agree, Number):
        context.effect("check", agree.value, attribute=context.site([f"{problem}. {hint}"]))
    elif not operands.constant(agree, ""):
        raise Refusal(problem, hint)
    return answer.surely


def _as_tuples(context: Tracing, a: Symbolic, b: Symbolic) -> tuple[Tuple, Tuple] | None:
    if isinstance(a, List) and isinstance(b, List):
        left = Tuple(heap.items(context, a))
        return left, left if (a.cells, a.selector) == (b.cells, b.selector) else Tuple(heap.items(context, b))
    return (a, b) if isinstance(a, Tuple) and isinstance(b, Tuple) else None


def _of_tuples(context: Tracing, code: str, a: Tuple, b: Tuple) -> _Answer:
    specials = ("__eq__",) if code == "eq" else ("__lt__", "__le__", "__gt__", "__ge__")
    left, right = operands.plain_tuple(a, *specials), operands.plain_tuple(b, *specials)
    by_length = Static(_PYTHON[code](len(left), len(right)))
    result = _Answer(by_length, by_length)
    for x, y in reversed(list(zip(left, right, strict=False))):
        result = _combined(context, "and", _of_items(context, "eq", x, y), result)
        if code != "eq":
            result = _combined(context, "or", _of_items(context, "lt", x, y), result)
    return result


def _of_items(context: Tracing, code: str, x: Symbolic, y: Symbolic) -> _Answer:
    """`x < y`, or `x is y or x == y`."""
    context.step()
    if pair := _as_tuples(context, x, y):
        return _of_tuples(context, code, *pair)
    holds = operands.truth(context, compare(context, "==" if code == "eq" else "<", x, y))
    if are_views := isinstance(x, ArrayView) and isinstance(y, ArrayView):
        x, y = operands.number(context, x, ""), operands.number(context, y, "")
    if code != "eq" or not (identity.may_be_nan(context, x) and identity.may_be_nan(context, y)):
        return _Answer(holds, holds)
    is_same = None if are_views else identity.is_same(context, x, y)
    if is_same is not None or context.relaxed:
        return _Answer(TRUE, TRUE) if is_same else _Answer(holds, holds)
    are_nan = (operands.truth(context, compare(context, "!=", each, each)) for each in (x, y))
    return _Answer(holds, operands.combine(context, "or", holds, operands.combine(context, "and", *are_nan)))


def _searched(context: Tracing, sequence: Tuple | List) -> Sequence[Symbolic]:
    return sequence.items if isinstance(sequence, Tuple) else heap.items(context, sequence)


def _count(context: Tracing, sequence: Tuple | List, value: Symbolic, /) -> Symbolic:
    count: ir.Value = i64(0)
    for item in _searched(context, sequence):
        is_equal = _settled(context, _of_items(context, "eq", item, value))
        count = context.add(count, conversions.cast(context, is_equal, scalars.INT).value)
    return integer(count)


def _index(context: Tracing, sequence: Tuple | List, value: Symbolic, /) -> Symbolic:
    found, position = _Answer(FALSE, FALSE), cast(ir.Value, i64(0))
    for item in _searched(context, sequence):
        found = _combined(context, "or", found, _of_items(context, "eq", item, value))
        is_later = operands.negate(context, _settled(context, found))
        position = context.add(position, conversions.cast(context, is_later, scalars.INT).value)
    if (is_found := conversions.materialize(context, found.surely).value) != ir.Const(ir.BOOL, True):
        missing = context.site([f"ValueError: the item is not in {sequence.describe()}"])
        context.effect("check", is_found, attribute=missing)
    return integer(position)


SEARCHES: dict[str, Handler] = {"count": _count, "index": _index}  # methods of tuples and lists


# Numbers


def _of_numbers(context: Tracing, code: str, a: Symbolic, b: Symbolic) -> Symbolic:
    left, right = context.kind(a), context.kind(b)
    result = scalars.BOOL if left.weak and right.weak else scalars.BOOL_
    if (left.is_complex or right.is_complex) and code in ("lt", "le"):
        raise Refusal("complex numbers have no order", "Compare abs(...), .real or .imag")
    is_exact = result.weak or (left.is_integral and right.is_integral)
    if is_derived(a) or is_derived(b):
        a, b = (
            (subclasses.plain(context, symbolic) for symbolic in (a, b))
            if is_exact
            else subclasses.as_operands(context, [a, b])
        )
        return _of_numbers(context, code, a, b)
    if isinstance(a, Static) and isinstance(b, Static):
        if not is_exact:
            a, b = (conversions.convert(context, symbolic, context.promote(left, right)) for symbolic in (a, b))
        x, y = operands.constant(a, ""), operands.constant(b, "")
        if left.is_integral and right.is_integral:
            x, y = int(x), int(y)
        return Static(result.python_type(_PYTHON[code](x, y)))
    if left.is_integral and right.is_integral:
        holds = _of_integers(context, code, a, b)
    elif result.weak and {left.rank, right.rank} == {1, 2}:
        holds = _of_int_and_float(context, code, a, b)
    else:
        holds = _in_kind(context, code, a, b, context.promote(left, right))
    return Number(result, holds)


def _in_kind(context: Tracing, code: str, a: Symbolic, b: Symbolic, kind: NumberType) -> ir.Value:
    if kind.is_bool and code in ("lt", "le"):
        kind = scalars.UINT8
    return context.op(code, conversions.cast(context, a, kind).value, conversions.cast(context, b, kind).value)


def _of_integers(context: Tracing, code: str, a: Symbolic, b: Symbolic) -> ir.Value:
    left, right = context.kind(a), context.kind(b)
    for fixed, kind in ((a, right), (b, left)):
        if isinstance(fixed, Static) and kind.is_integer:
            value = int(fixed.value)
            if kind is scalars.INT and not context.ints_wrap:  # the other side may be wide
                value = max(-conversions.WIDEST_CONSTANT, min(conversions.WIDEST_CONSTANT, value))
            elif not kind.holds(value):  # so every value of the other side compares with it as 0 does
                return ir.Const(ir.BOOL, _PYTHON[code](value, 0) if fixed is a else _PYTHON[code](0, value))
            x, y = (Static(value) if symbolic is fixed else symbolic for symbolic in (a, b))
            return _in_kind(context, code, x, y, kind)
    if left.is_bool != right.is_bool and any(isinstance(symbolic, Static) for symbolic in (a, b)):
        x, y = (conversions.convert(context, symbolic, scalars.INT) for symbolic in (a, b))
        return _of_integers(context, code, x, y)
    if scalars.UINT64 not in (left, right) or not (left.type.is_signed or right.type.is_signed):
        return _in_kind(context, code, a, b, context.promote(left.strong, right.strong))
    signed = conversions.materialize(context, a if left.type.is_signed else b).value
    is_negative = context.op("lt", signed, ir.Const(signed.type, 0))
    if_negative = _PYTHON[code](-1, 0) if left.type.is_signed else _PYTHON[code](0, -1)
    return context.op(
        "select", is_negative, ir.Const(ir.BOOL, if_negative), _in_kind(context, code, a, b, scalars.UINT64)
    )


def _of_int_and_float(context: Tracing, code: str, a: Symbolic, b: Symbolic) -> ir.Value:
    """Python compares its int and its float exactly, without rounding the int."""
    int_first = context.kind(a).is_integer
    whole, fraction = (a, b) if int_first else (b, a)
    kind = context.kind(fraction)
    if isinstance(fraction, Static):
        value = fraction.value
        if not math.isfinite(value) or (code in ("eq", "ne") and not value.is_integer()):
            return ir.Const(ir.BOOL, _PYTHON[code](0, value) if int_first else _PYTHON[code](value, 0))
        bound = Static(math.ceil(value) if (code == "lt") == int_first else math.floor(value))
        return _of_integers(context, code, *((whole, bound) if int_first else (bound, whole)))
    if isinstance(whole, Static):
        nearest = operands.constant(conversions.convert(context, whole, kind), "")
        if nearest != whole.value and code in ("eq", "ne"):
            return ir.Const(ir.BOOL, code == "ne")
        if nearest != whole.value:  # no float lies between the two
            code = "le" if (whole.value < nearest) == int_first else "lt"
        return _in_kind(context, code, a, b, kind)
    assert isinstance(whole, Number) and isinstance(fraction, Number)
    if context.relaxed or magnitude(whole.value) <= 2 ** (np.finfo(kind.dtype).nmant + 1):
        return _in_kind(context, code, a, b, kind)
    difference = context.expand(integers.excess, whole, Number(kind.strong, fraction.value))
    zero = Static(0.0)
    left, right = (difference, zero) if int_first else (zero, difference)
    return _in_kind(context, code, left, right, kind)
