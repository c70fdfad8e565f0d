"""Writes down the steps of an operator's call, so that the next call like it can repeat them with no Python.

Calls are alike if their numbers and strings are equal, and their arrays have the same device, dtype, shape, strides,
writability, address modulo 16, and overlaps with one another. An implementation may be replayed if nothing else
decides its steps, and if it does all of its work through `Job`.

An operator may let the floats among its first arguments vary between like calls. It must then use them only as
arguments of `Job.call`, whose results it may pass on to later steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from manycore._native import replay
from manycore.runtime.internal import Array, host, layout

Recipe = tuple[Any, ...]  # how a replay makes a value, as native/replay reads it


class Recording:
    def __init__(self, arguments: list[Any]) -> None:
        self._slots = arguments  # and then what each step gave
        self._steps: list[Recipe] = []
        self.is_spoilt = False

    def add(self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], result: Any) -> None:
        if not self.is_spoilt:
            self._steps.append(self._step(function, [*args, *keywords.values()], tuple(keywords)))
            self._slots.append(result)
        if self.is_spoilt or len(self._steps) > replay.MAX_VALUES:
            self.spoil()

    def spoil(self) -> None:
        self.is_spoilt, self._slots = True, []

    def script(self, result: Any) -> Recipe | None:
        recipe = self._recipe(result)
        parts = result if isinstance(result, tuple) else (result,)
        # A number was read from the data.
        is_arrays = all(isinstance(part, Array | np.ndarray) for part in parts)
        return (tuple(self._steps), recipe) if is_arrays and not self.is_spoilt else None

    def _step(self, function: Callable[..., Any], values: Any, names: tuple[str, ...] = ()) -> Recipe:
        self.is_spoilt |= len(values) > replay.MAX_VALUES
        return function, tuple(map(self._recipe, values)), names or None

    def _recipe(self, value: Any) -> Recipe:
        if isinstance(value, Array | np.ndarray | float | np.generic):
            for slot, known in enumerate(self._slots):
                if known is value:
                    return replay.SLOT, slot
        if isinstance(value, Array | np.ndarray):
            return self._view_recipe(value)
        if isinstance(value, tuple):
            step = self._step(_pack if type(value) is tuple else type(value), value)
            if any(recipe[0] != replay.CONSTANT for recipe in step[1]):
                return replay.TUPLE, step
        self.is_spoilt |= isinstance(value, list | dict)  # it might hide an array
        return replay.CONSTANT, value

    def _view_recipe(self, array: Any) -> Recipe:
        place, (low, high), origin = _whereabouts(array)
        for slot, base in enumerate(self._slots):
            if type(base) is not type(array):
                continue
            base_place, (base_low, base_high), base_origin = _whereabouts(base)
            if origin == base_origin and base_low <= low < high <= base_high:
                if place == base_place and array.dtype == base.dtype:
                    return replay.SLOT, slot
                offsets = (address - base_place.address for address in (place.address, low, high))
                numbers = np.array([*offsets, *place.shape, *place.strides], np.intp)
                return replay.VIEW, slot, array.dtype, numbers.tobytes()
        self.is_spoilt = True  # it is a copy that no step made
        return replay.CONSTANT, None


def _pack(*values: Any) -> tuple[Any, ...]:
    return values


def _whereabouts(array: Any) -> tuple[layout.Layout, tuple[int, int], tuple[Any, ...]]:
    """Its layout, its span, and what a view inherits."""
    if isinstance(array, Array):
        return array._layout, (array._low, array._high), (array._block, array._writable, id(array._keeper))
    place = host.layout_of(array)
    return place, layout.span(place, array.itemsize), (array.flags.writeable,)


@contextmanager
def into(recording: Recording | None) -> Iterator[None]:
    """None pauses the recording, for work that is no part of the call's steps, such as timing candidates."""
    token = replay.recording.set(recording)
    try:
        yield
    finally:
        replay.recording.reset(token)


def call(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Calls `function` as one step."""
    recording = replay.recording.get()
    if recording is None:
        return function(*args, **keywords)
    token = replay.recording.set(None)
    try:
        result = function(*args, **keywords)
    finally:
        replay.recording.reset(token)
    recording.add(function, args, keywords, result)
    return result


def spoil() -> None:
    """Keeps the call in progress from being replayed."""
    if (recording := replay.recording.get()) is not None:
        recording.spoil()
