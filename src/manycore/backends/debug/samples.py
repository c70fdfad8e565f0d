"""What is known of a value before a kernel runs, and how such values join where paths meet.

A compile-time constant stands for itself, and a tuple holds what is known of its items. Anything else is a `Sample`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manycore.backends.debug import numbers
from manycore.backends.debug.numbers import Arithmetic
from manycore.backends.debug.views import View


@dataclass(frozen=True, eq=False)
class Sample:
    """Some value of the right type: a one, or an array with one element. None if the type isn't known."""

    value: Any


@dataclass(frozen=True, eq=False)
class Series:
    """An iterable whose length isn't known."""

    element: Any


UNKNOWN = Sample(None)


@dataclass(eq=False)
class Meeting:
    """The conversions of one value at one place where paths meet, by position inside tuples and by arriving type."""

    conversions: dict[tuple[tuple[int, ...], type], type] = field(default_factory=dict)
    is_read: bool = False

    def convert(self, value: Any, path: tuple[int, ...] = ()) -> Any:
        if isinstance(value, tuple):
            return like(value, (self.convert(item, (*path, number)) for number, item in enumerate(value)))
        kind = self.conversions.get((path, type(value)))
        return value if kind is None else numbers.meet(value, kind)

    def join(self, values: Sequence[Any], arithmetic: Arithmetic, path: tuple[int, ...] = ()) -> Any:
        """What is known after `values` meet here."""
        first = values[0]
        if all(value is first for value in values):
            return first
        if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
            columns = enumerate(zip(*values, strict=True))
            return like(first, (self.join(column, arithmetic, (*path, number)) for number, column in columns))
        plain = [concrete(value) for value in values]
        if not all(map(numbers.is_number, plain)):
            return first if all(type(value) is type(plain[0]) for value in plain) else UNKNOWN
        kinds = dict.fromkeys(map(type, plain))
        promoted = arithmetic.promote(*kinds)
        for kind in kinds:
            if kind is not promoted:
                self.conversions[path, kind] = promoted
        return Sample(promoted(1))


def like(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the same class as `original`."""
    return tuple.__new__(type(original), items)


def sample(value: Any) -> Any:
    """Forgets all of a run-time value but its type."""
    if isinstance(value, tuple):
        return like(value, map(sample, value))
    if isinstance(value, View | np.ndarray):
        return Sample(np.ones((1,) * value.ndim, value.dtype))
    return Sample(type(value)(1)) if numbers.is_number(value) else value


def concrete(value: Any) -> Any:
    if isinstance(value, tuple):
        return like(value, map(concrete, value))
    return value.value if isinstance(value, Sample) else value


def is_constant(value: Any) -> bool:
    return all(map(is_constant, value)) if isinstance(value, tuple) else not isinstance(value, Sample | Series)


def type_of(value: Any) -> Any:
    return tuple(map(type_of, value)) if isinstance(value, tuple) else (type(concrete(value)), is_constant(value))
