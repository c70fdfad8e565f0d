"""Remembers what was derived from a launch, so that a simulation's next step derives nothing.

Two launches are alike if they differ only in where their arrays are, and their arrays overlap in the same way.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from manycore.autodiff.layers import Layer
from manycore.autodiff.places import Extent, Place, bounds_of
from manycore.autodiff.watches import watched
from manycore.runtime.copies import transfer
from manycore.runtime.launch import commands
from manycore.runtime.launch.commands import Command
from manycore.runtime.launch.derivatives.derived import DerivedLaunch, Issuer
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState


class Routine(NamedTuple):
    """Launches, on given arrays and on scratch memory, that can be issued again for other arrays."""

    scratch: list[Extent]
    # With each launch, for each array: the number of a given one or of the scratch, and a `Place` in that or None.
    launches: list[tuple[Issuer, list[tuple[int, Any]]]]

    def run(self, state: StreamState, given: list[Any]) -> None:
        given += map(Extent.new_memory, self.scratch)
        for issue, sources in self.launches:
            issue([given[n] if place is None else place.within(given[n]) for n, place in sources], state)


class _Scratch(Extent):
    __slots__ = ("number", "watch")

    def __init__(self, array: View, number: int) -> None:
        super().__init__(*bounds_of(array))
        self.watch, self.number = weakref.ref(watched(array)), number


class _Noter(Layer):
    """Makes a routine of what passes, unless that is more than launches or shows the host a result."""

    def __init__(self, given: Sequence[Any], first_shadow: int) -> None:
        super().__init__()
        self._given, self._first_shadow = given, first_shadow
        self.routine: Routine | None = Routine([], [])

    def allocated(self, array: View) -> None:
        if self.routine is not None:
            self.adopt(extent := _Scratch(array, len(self._given) + len(self.routine.scratch)))
            self.routine.scratch.append(extent)
        super().allocated(array)

    def _source(self, array: Any) -> tuple[int, Any] | None:
        for number, each in enumerate(self._given):
            if each is array:
                return number, None
        if (extent := self.extent_of(array)) is not None:
            return extent.number, extent.place(array)
        for number, each in [*enumerate(self._given)][self._first_shadow :]:  # only shadows overlap as they did
            if each is not None and isinstance(array, View) and each._block is array._block:
                return number, Place(None, array.dtype, array._address - each._address, array.shape, array.strides)
        return None

    def issue(self, command: Command, state: StreamState, explicit: bool) -> None:
        sources = [source for array in command.arrays if (source := self._source(array))]
        with self.passing_on():
            commands.issue(command, state, explicit)
        if self.routine is not None and isinstance(command, DerivedLaunch) and len(sources) == len(command.arrays):
            self.routine.launches.append((command.issuer(state), sources))
        else:
            self.routine = None

    def bypassed(self, extent: Any, view: View, writes: bool, what: str) -> None:
        self.routine = None

    def copy(self, target: View, source: View | HostArray, named: StreamState | None) -> None:
        self.routine = None
        with self.passing_on():
            transfer._copy(target, source, named)

    def fill(self, target: View, number: HostArray, named: StreamState | None) -> None:
        self.routine = None
        with self.passing_on():
            transfer.fill_with(target, number, named)

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.routine = None
        with self.passing_on():
            return function(*args, **keywords)


class Repeater:
    """Does some work for launches that are alike: by its routine, once there is one."""

    __slots__ = ("_calls", "_routine")

    def __init__(self) -> None:
        self._calls = 0
        self._routine: Routine | None = None

    def run(self, work: Callable[[], None], state: StreamState, arrays: list[Any], shadows: list[Any]) -> None:
        """`work` uses no arrays but those in these lists, and new ones."""
        if self._routine is not None:
            return self._routine.run(state, arrays + shadows)
        self._calls += 1
        if self._calls != 2:  # a launch that comes only once isn't worth noting
            return work()
        for each in (arrays, shadows):  # so that each is told by its identity
            each[:] = [None if array is None else array._with(array._layout) for array in each]
        with _Noter(arrays + shadows, len(arrays)) as noter:
            work()
        self._routine = noter.routine
