"""NumPy's datetime64 and timedelta64. NumPy itself picks the units of each operation, at compile time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.compiler.frontend.arrays import indexing, iteration, vectors
from manycore.compiler.frontend.builtins import arithmetic, attributes
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import ticks
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Iteration,
    Method,
    Static,
    Symbolic,
    is_number,
)

DType = np.dtype[Any]

_MONTHS = {"Y": Fraction(12), "M": Fraction(1)}
_DAYS = {"W": Fraction(7), "D": Fraction(1), "h": Fraction(1, 24), "m": Fraction(1, 1440)}
_DAYS |= {unit: Fraction(1, 86400 * 1000**n) for n, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))}

_UFUNCS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal},
}
_MIRRORED: dict[np.ufunc, np.ufunc] = {np.greater: np.less, np.greater_equal: np.less_equal}
# By the ufunc, and the kind of its second operand where that is a number.
_LOOPS: dict[tuple[np.ufunc, str], Callable[..., object]] = {
    **{
        (getattr(np, name), ""): getattr(ticks, name) for name in ("add", "subtract", "minimum", "maximum", "remainder")
    },
    **{(getattr(np, name), ""): getattr(ticks, name) for name in ("equal", "not_equal", "less", "less_equal")},
    (np.multiply, "i"): ticks.times_integer,
    (np.multiply, "f"): ticks.times_float,
    (np.divide, ""): ticks.ratio,
    (np.floor_divide, ""): ticks.floor_ratio,
    **{(ufunc, "i"): ticks.over_integer for ufunc in (np.divide, np.floor_divide)},
    **{(ufunc, "f"): ticks.over_float for ufunc in (np.divide, np.floor_divide)},
}


@dataclass(eq=False)
class Times(Composite):
    """One time, or an array of them. Its `form` is its dtype, and its one item the int64 count or their view."""

    form: DType

    hint = "Work on the counts, which are `.astype(np.int64)`"

    @classmethod
    def unpack(cls, packing: Any, items: tuple[Symbolic, ...], fetch: Any) -> Composite:
        return _times(packing.dtype, items[0])

    def describe(self) -> str:
        counts = self.items[0]
        return f"a {len(counts.shape)}-D {self.form} array" if isinstance(counts, ArrayView) else f"a {self.form}"

    def count(self, context: Tracing) -> Symbolic:
        counts = self.items[0]
        if isinstance(counts, ArrayView) and counts.shape:
            raise self.refusal("compute on the whole of")
        return memory.load(context, counts) if isinstance(counts, ArrayView) else counts

    def load(self, context: Tracing) -> Symbolic:
        return self if vectors.is_array(self.items[0]) else _times(self.form, self.count(context))

    def _view(self, action: str) -> ArrayView:
        if not isinstance(view := self.items[0], ArrayView):
            raise self.refusal(action)
        return view

    def attribute(self, context: Tracing, name: str, owner: str) -> Symbolic:
        if name == "dtype":
            return Static(self.form)
        if name in ("shape", "size", "ndim"):
            return attributes.attribute(context, self.items[0], name, owner)
        if name == "astype":
            return Method(_astype, self, built_in=True)
        return super().attribute(context, name, owner)

    def special(self, context: Tracing, name: str, *others: Symbolic) -> Symbolic | None:
        name = name.strip("_")
        if name in _UFUNCS:
            return _apply(context, _UFUNCS[name], self, *others)
        if name[0] == "r" and name[1:] in _UFUNCS:
            return _apply(context, _UFUNCS[name[1:]], others[0], self)
        if name[0] == "i" and name[1:] in _UFUNCS and self.cls is np.ndarray:
            self.store(context, _apply(context, _UFUNCS[name[1:]], self, *others))
            return self
        if self.form.kind == "m" and name == "bool":
            return operands.truth(context, self.count(context))
        if self.form.kind == "m" and name in ("neg", "pos", "abs"):
            return _each(context, partial(_signed, context, name), self)
        return None

    def passed_to(self, context: Tracing, function: object, arguments: Sequence[Symbolic]) -> Symbolic | None:
        if len(arguments) == 1 and function is len:
            return context.call(context, Static(len), [self._view("take len() of")], {})
        if len(arguments) == 1 and function is np.isnat:
            return _apply(context, np.not_equal, self, self)
        if len(arguments) == 1 and function is np.absolute:
            return self.special(context, "__abs__")
        if len(arguments) == 2 and function in (*_UFUNCS.values(), np.minimum, np.maximum):
            return _apply(context, function, *arguments)
        if len(arguments) > 1 and function in (min, max):
            return reduce(partial(_extreme, context, np.less if function is min else np.greater), arguments)
        return None

    def subscript(self, context: Tracing, index: Symbolic, name: str) -> Symbolic:
        return _times(self.form, indexing.subscript(context, self._view("index"), index, name))

    def place(self, context: Tracing, index: Symbolic, name: str) -> Composite:
        view = indexing.locate(context, self._view("assign to the items of"), index, name)
        return replace(self, items=(view,))

    def store(self, context: Tracing, symbolic: Symbolic) -> None:
        if not isinstance(symbolic, Times) or symbolic.form.kind != self.form.kind:
            raise Refusal(
                f"{symbolic.describe()} can't be stored in an array of {self.form}",
                f"Make a time of it, as with np.{self.form.type.__name__}(count, unit)",
            )
        counts = _each(context, lambda time: _converted(context, time, self.form), symbolic)
        vectors.assign(context, self._view("assign to"), counts)

    def iterate(self, context: Tracing) -> Iteration:
        counts = iteration.iterate(context, self._view("iterate over"))
        return replace(counts, item=lambda number: _times(self.form, counts.item(number)))


def _times(dtype: DType, counts: Symbolic) -> Times:
    return Times(np.ndarray if isinstance(counts, ArrayView) else dtype.type, dtype, (counts,))


def _each(context: Tracing, step: Callable[..., Symbolic], *given: Symbolic) -> Symbolic:
    """`step` of single times and numbers, broadcast over the arrays among `given`."""
    counts = [one.items[0] if isinstance(one, Times) else one for one in given]
    forms: list[DType] = []

    def on_counts(*numbers: Symbolic) -> Symbolic:
        pairs = zip(given, numbers, strict=True)
        found = step(*(_times(one.form, number) if isinstance(one, Times) else number for one, number in pairs))
        if isinstance(found, Times):
            forms.append(found.form)
            return found.count(context)
        return found

    if not any(map(vectors.is_array, counts)):
        return step(*given)
    found = vectors.elementwise(context, "this operation", on_counts, *counts)
    return _times(forms[0], found) if forms else found


def _signed(context: Tracing, name: str, span: Times) -> Times:
    count = conversions.materialize(context, span.count(context))  # NaT wraps around to itself
    if name == "abs":
        return _times(span.form, arithmetic.absolute(context, count))
    return _times(span.form, arithmetic.unary(context, "-", count) if name == "neg" else count)


def _apply(context: Tracing, ufunc: np.ufunc, a: Symbolic, b: Symbolic) -> Symbolic:
    return _each(context, partial(_apply_once, context, ufunc), a, b)


def _apply_once(context: Tracing, ufunc: np.ufunc, a: Symbolic, b: Symbolic) -> Symbolic:
    problem = f"np.{ufunc.__name__} can't take {a.describe()} and {b.describe()}"
    if ufunc in _MIRRORED or (ufunc is np.multiply and not isinstance(a, Times)):
        ufunc, a, b = _MIRRORED.get(ufunc, ufunc), b, a
    try:
        if not all(isinstance(each, Times) or is_number(each) for each in (a, b)):
            raise TypeError
        given = [each.form if isinstance(each, Times) else context.kind(each).dtype for each in (a, b)]
        first, second, result = ufunc.resolve_dtypes((*given, None))
        loop = _LOOPS[ufunc, "" if dtypes.is_time(second) else second.kind]
    except (TypeError, KeyError, OverflowError):
        raise Refusal(problem, "Use a datetime64 or a timedelta64 whose unit fits the other's") from None
    found = context.expand(loop, _converted(context, a, first), _converted(context, b, second))
    return _times(result, found) if dtypes.is_time(result) else found


def _extreme(context: Tracing, beats: np.ufunc, a: Symbolic, b: Symbolic) -> Symbolic:
    if not (isinstance(a, Times) and isinstance(b, Times) and a.form == b.form):
        raise Refusal(
            f"the result would be {a.describe()} or {b.describe()}", "Use np.minimum or np.maximum, or one unit"
        )
    x, y = (conversions.materialize(context, each.count(context)) for each in (a, b))
    wins = conversions.materialize(context, _apply(context, beats, b, a))
    return _times(a.form, operands.select(context, wins.value, y, x))


def _converted(context: Tracing, symbolic: Symbolic, dtype: DType) -> Symbolic:
    """The count that a time or an integer has in the unit of `dtype`, or a number as that type."""
    if not isinstance(symbolic, Times):
        return conversions.coerce(context, symbolic, scalars.INT64 if dtypes.is_time(dtype) else scalars.kind_of(dtype))
    count = symbolic.count(context)
    (old, old_size), (new, new_size) = np.datetime_data(symbolic.form), np.datetime_data(dtype)
    if old == "generic" or (old, old_size) == (new, new_size):
        return count
    if new == "generic" or ((old in _MONTHS) != (new in _MONTHS) and "m" in (symbolic.form.kind, dtype.kind)):
        raise Refusal(f"{symbolic.describe()} has no exact length as {dtype}", "Use units that fit each other")

    def rescaled(count: Symbolic, factor: Fraction) -> Symbolic:
        if max(factor.as_integer_ratio()) >= 2**56:  # as in NumPy
            raise Refusal(f"the units of {symbolic.form} and {dtype} are too far apart", "Convert it in two steps")
        return count if factor == 1 else context.expand(ticks.rescaled, count, *map(Static, factor.as_integer_ratio()))

    source, target = (_MONTHS | _DAYS)[old] * old_size, (_MONTHS | _DAYS)[new] * new_size
    if (old in _MONTHS) == (new in _MONTHS):
        return rescaled(count, source / target)
    calendar = ticks.days_of_months if old in _MONTHS else ticks.months_of_days
    return rescaled(context.expand(calendar, rescaled(count, source)), 1 / target)


def _astype(context: Tracing, time: Times, dtype: Symbolic) -> Symbolic:
    given = operands.constant(dtype, "the dtype for astype()")
    try:
        wanted = np.dtype(given)
    except TypeError:
        wanted = np.dtype(object)
    if wanted.kind != time.form.kind:
        kind = operands.element_kind(dtype, f"astype() of {time.form}")
        return _each(context, lambda one: conversions.cast(context, one.count(context), kind), time)
    wanted = time.form if np.datetime_data(wanted)[0] == "generic" else wanted
    return _each(context, lambda one: _times(wanted, _converted(context, one, wanted)), time)


def _constructor(cls: Any) -> Callable[..., Symbolic]:
    def construct(context: Tracing, value: Symbolic, unit: Symbolic | None = None, /) -> Symbolic:
        if isinstance(value, Static):
            sample = value.value
        elif isinstance(value, Times):
            sample = np.zeros((), value.form)[()]
        else:
            value = operands.number(context, value, f"{cls.__name__}()")
            sample = context.kind(value).python_type(0)
        try:
            if isinstance(sample, str) and sample.lower() in ("now", "today"):
                raise ValueError("it would be the time of the compile")
            made = cls(sample, *([operands.constant(unit, "a unit")] if unit else []))
        except (TypeError, ValueError, OverflowError) as error:
            hint = "Give a Python int and a unit, or pass the time as an argument"
            raise Refusal(f"{cls.__name__}(): {error}", hint) from None
        if isinstance(value, Static):
            return context.captures.lift(context, made, cls.__name__)
        return _times(made.dtype, _converted(context, value, made.dtype))

    return construct


for _cls in (np.datetime64, np.timedelta64):
    handles(_cls)(_constructor(_cls))
