"""What is known of a value before a kernel runs, and how such values join where paths meet.

A compile-time constant stands for itself, and a tuple holds what is known of its items. Anything else is a `Sample`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manycore.interpreter import numbers
from manycore.interpreter.numbers import Arithmetic
from manycore.interpreter.records import Records
from manycore.interpreter.views import View, made
from manycore.lang.subclasses import is_derived


@dataclass(frozen=True, eq=False)
class Sample:
    """Some value of the right type: a one, or an array of ones. None if the type isn't known."""

    value: Any
    loose: frozenset[int] = frozenset()  # an array's axes whose lengths are no constants, counted from the end


@dataclass(frozen=True, eq=False)
class Series:
    """An iterable whose length isn't known."""

    element: Any


UNKNOWN = Sample(None)


@dataclass(eq=False)
class Meeting:
    """The conversions of one value at one place where paths meet, by position inside tuples and by arriving type."""

    conversions: dict[tuple[tuple[int, ...], Any], type] = field(default_factory=dict)
    is_read: bool = False

    def convert(self, value: Any, path: tuple[int, ...] = ()) -> Any:
        if isinstance(value, tuple):
            return like(value, (self.convert(item, (*path, number)) for number, item in enumerate(value)))
        if isinstance(value, View):
            wider = self.conversions.get((path, str(value.dtype)))
            is_kept = wider is None or any(type(numbers.merged(x, wider)) is not wider for x in np.asarray(value).flat)
            return value if is_kept else made(np.array(value, wider))
        kind = self.conversions.get((path, type(value)))
        return value if kind is None else numbers.merged(value, kind)

    def join(self, values: Sequence[Any], arithmetic: Arithmetic, path: tuple[int, ...] = ()) -> Any:
        """What is known after `values` meet here."""
        first = values[0]
        if all(value is first for value in values):
            return first
        if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
            columns = enumerate(zip(*values, strict=True))
            return like(first, (self.join(column, arithmetic, (*path, number)) for number, column in columns))
        plain = [concrete(value) for value in values]
        if all(isinstance(value, np.ndarray) and not value.dtype.names for value in plain):
            promoted = arithmetic.promote(*dict.fromkeys(value.dtype.type for value in plain))
            self.conversions.update({(path, str(one.dtype)): promoted for one in plain if one.dtype != promoted})
            shapes = ([None if n in one.loose else one.value.shape[n] for n in axes_of(one.value)] for one in values)
            axes = zip(axes_of(plain[0]), *shapes, strict=False)
            loose = frozenset(axis for axis, *lengths in axes if None in lengths or len(set(lengths)) > 1)
            return ones(max(value.shape for value in plain), promoted, loose)
        if not all(map(numbers.is_number, plain)):
            return first if all(type(value) is type(plain[0]) for value in plain) else UNKNOWN
        kinds = dict.fromkeys(map(type, plain))
        promoted = arithmetic.promote(*kinds)
        for kind in kinds:
            if kind is not promoted:
                self.conversions[path, kind] = promoted
        derived = [value for value in plain if is_derived(value) and isinstance(value, promoted)]
        return Sample(derived[0] if derived else promoted(1))


def like(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the same class as `original`."""
    return tuple.__new__(type(original), items)


def sample(value: Any) -> Any:
    """Forgets all of a run-time value but its type."""
    if isinstance(value, tuple):
        return like(value, map(sample, value))
    if isinstance(value, View | np.ndarray | Records):
        return ones(value.shape, value.dtype)
    if isinstance(value, np.void) and value.dtype.names:
        return Sample(value)
    if is_derived(value):
        return Sample(value)
    return Sample(type(value)(1)) if numbers.is_number(value) else value


def ones(shape: Sequence[int], dtype: Any, loose: frozenset[int] = frozenset()) -> Sample:
    return Sample(np.broadcast_to(np.ones((), dtype), [length or 1 for length in shape]), loose)


def axes_of(array: Any) -> range:
    return range(-len(array.shape), 0)


def given(value: Any, lengths: Sequence[int | None] | None = None) -> Any:
    """The sample of an argument. Of an array's lengths, only the annotated ones are constants."""
    if isinstance(value, tuple):
        return like(value, map(given, value))
    if not isinstance(value, View | Records):
        return sample(value)
    return ones(value.shape, value.dtype, frozenset(n for n in axes_of(value) if not lengths or lengths[n] is None))


def part(array: Sample, key: Sequence[Any]) -> Any:
    """`array[key]`. A slice with a run-time bound has one element, which broadcasts."""
    index: list[Any] = []
    is_loose: list[bool] = []
    axes = iter(axes_of(array.value))
    for item in key:
        if item is ...:
            count = array.value.ndim - sum(other is not None and other is not ... for other in key)
            is_loose += [next(axes) in array.loose for _ in range(count)]
        elif item is None:
            is_loose.append(False)
        elif type(concrete(item)) is slice:
            is_loose.append(next(axes) in array.loose or not is_constant(item))
            item = item if is_constant(item) else slice(1)
        else:
            item = 0
            next(axes)
        index.append(item)
    is_loose += [axis in array.loose for axis in axes]
    loose = frozenset(axis - len(is_loose) for axis, flag in enumerate(is_loose) if flag)
    return Sample(sample(array.value[tuple(index)]).value, loose)


def concrete(value: Any) -> Any:
    if isinstance(value, tuple):
        return like(value, map(concrete, value))
    return value.value if isinstance(value, Sample) else value


def is_constant(value: Any) -> bool:
    return all(map(is_constant, value)) if isinstance(value, tuple) else not isinstance(value, Sample | Series)


def type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(type_of, value))
    plain = concrete(value)
    return str(plain.dtype) if isinstance(plain, np.ndarray) else type(plain), is_constant(value)
