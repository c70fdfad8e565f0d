"""Reverse mode: a tape notes the work on tracked values while it runs, and goes back over it."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from manycore._native.launch import may_overlap_itself
from manycore.autodiff.calls import Derivative, Pull
from manycore.autodiff.layers import Derivation, Differentiator, before_write
from manycore.autodiff.places import Place
from manycore.autodiff.routines import Repeater
from manycore.autodiff.saving import Keeper
from manycore.autodiff.shadows import Sweep
from manycore.autodiff.surroundings import Surroundings
from manycore.autodiff.watches import Track
from manycore.errors import GradientError
from manycore.runtime import recording
from manycore.runtime.adjoints.reverse import reverse_launch
from manycore.runtime.devices.device import Device
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.views import View, without_repeats
from manycore.runtime.streams.state import StreamState


class Saved(Protocol):
    def get(self, sweep: Sweep) -> Any: ...


class Record:
    """A launch's adjoint, which later launches may share. Once it has run it holds none of the launch's arrays."""

    __slots__ = ("adjoint", "launch", "repeater", "tracked")

    def __init__(self, launch: CompiledLaunch, tracked: list[bool]) -> None:
        own = copy.copy(launch)
        self.launch: CompiledLaunch | None = own  # until it has run
        self.adjoint, self.repeater, self.tracked = reverse_launch(own, tracked), Repeater(), tracked

    def run(self, launch: CompiledLaunch, state: StreamState) -> Run:
        if (own := self.launch) is None:
            return Run(self, self.adjoint.run_alike(launch, state))
        journal = self.adjoint.run_forward(state)
        own.freeze()
        own.arrays, self.launch = [], None
        return Run(self, journal)


class Run(NamedTuple):
    record: Record
    journal: Sequence[View]

    def get(self, sweep: Sweep) -> Run:
        return self


class Store(Protocol):
    """Provides for the way back: by saving, or in a checkpoint by doing the work again."""

    def keep(self, array: Any, device: Device) -> Saved: ...

    def run(self, record: Record, launch: CompiledLaunch, state: StreamState) -> Saved:
        """Runs a launch that writes a journal."""


class _Saver(Keeper):
    def run(self, record: Record, launch: CompiledLaunch, state: StreamState) -> Saved:
        return record.run(launch, state)


class Entry(Protocol):
    @property
    def outputs(self) -> Sequence[Place]:
        """What it wrote. If no adjoint has reached any of that, it is passed over."""

    def go_back(self, sweep: Sweep, number: int) -> None: ...


class _Launch(NamedTuple):
    outputs: list[Place]
    run: Saved
    device: Device
    saved: list[Saved | None]
    places: list[Place | None]

    def go_back(self, sweep: Sweep, number: int) -> None:
        arrays = [None if each is None else each.get(sweep) for each in self.saved]
        adjoints = [None if place is None else sweep.adjoint(place) for place in self.places]
        (record, journal), state, count = self.run.get(sweep), self.device._current_state(), len(arrays)
        arrays += journal

        def work() -> None:
            record.adjoint.run_backward(state, arrays[:count], adjoints, arrays[count:])

        record.repeater.run(work, state, arrays, adjoints)


class _Copy(NamedTuple):
    outputs: tuple[Place]
    source: Place | None  # None for untracked values

    def go_back(self, sweep: Sweep, number: int) -> None:
        (target,), source = self.outputs, self.source
        adjoint = sweep.adjoint(target)
        if source is not None and source.extent is target.extent:
            taken = adjoint.copy()
            adjoint.fill(0)
            sweep.add(source, taken)
            return
        if source is not None:
            sweep.add(source, adjoint)
        if target.extent.birth != number:
            adjoint.fill(0)


class _Call(NamedTuple):
    outputs: list[Place]
    inputs: list[Place]
    saved: list[Saved]
    pull: Pull
    is_selective: bool

    def go_back(self, sweep: Sweep, number: int) -> None:
        reached = [*map(sweep.used if self.is_selective else sweep.reaches, self.outputs)]
        found = self.pull([each.get(sweep) for each in self.saved], [*map(sweep.adjoint, self.outputs)], reached)
        for place, cotangent in zip(self.inputs, found, strict=True):
            if cotangent is not None:
                sweep.add(place, cotangent)


class Tape(Differentiator):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.queued: dict[
            StreamState, int
        ] = {}  # the streams with launches that may yet fault, and their errors before
        self.selective: list[Track] = []  # of the results whose rules ask which elements were used
        self.surroundings: list[Surroundings] = []
        self._saver = _Saver(is_open=True)
        self.store: Store = self._saver

    def __exit__(self, kind: object = None, *_: object) -> None:
        self._saver.close()
        super().__exit__(kind)

    def new_track(self, array: View) -> Track:
        track = super().new_track(array)
        track.birth = len(self.entries)
        return track

    def start_from(self, array: View) -> Place:
        place = self.track(array)
        place.extent.birth = -1
        return place

    def source(self, array: View) -> Place:
        """The place of a tracked array whose adjoint is added to as a whole."""
        place = self.place_of(array)
        if not array._is_dense and may_overlap_itself(without_repeats(place.outline())):
            raise GradientError("the elements of this tracked array overlap. Copy it with a kernel, or by indexing")
        return place

    def launched(self, launch: CompiledLaunch, derivation: Derivation, state: StreamState) -> None:
        arrays, written, device, store = launch.arrays, launch.written, state.device, self.store
        record: Record = derivation.record or Record(launch, derivation.tracked)
        needs = record.adjoint.needs
        saved = [store.keep(array, device) if needs[n] else None for n, array in enumerate(arrays)]
        if True in needs:
            for array in itertools.compress(arrays, written):
                before_write(array)
        found = store.run(record, launch, state) if record.adjoint.has_journal else record.run(launch, state)
        if record.launch is None and record.adjoint.is_reusable:
            derivation.record = record
        places = self.places(written, arrays, derivation.after, device)
        outputs = [place for place in itertools.compress(places, written) if place]
        self.entries.append(_Launch(outputs, found, device, saved, places))
        if not state.immediate:
            self.queued.setdefault(state, state.delivered)

    def copied(self, target: View, source: View) -> None:
        origin = self.source(source)
        self.entries.append(_Copy((self.track(target),), origin))

    def overwritten(self, target: Place) -> None:
        self.entries.append(_Copy((target,), None))

    def derived(self, derivative: Derivative, inputs: Sequence[View], results: Sequence[View]) -> None:
        sources, device = [*map(self.source, inputs)], inputs[0].device
        saved = [
            self.store.keep(array, array.device if isinstance(array, View) else device)
            for array in derivative.residuals
        ]
        outputs = [*map(self.track, results)]
        self.entries.append(_Call(outputs, sources, saved, derivative.pull, derivative.is_selective))
        self.selective += [place.extent for place in outputs if derivative.is_selective]
        self.surroundings += filter(None, [derivative.surroundings])


class Pullback:
    """The way back from a function's outputs to its inputs. Complex adjoints are as in `calls`."""

    def __init__(self, tape: Tape, inputs: list[Place], outputs: list[Place | None]) -> None:
        self._entries, self._inputs, self._outputs = tape.entries, inputs, outputs
        self._unchecked, self._selective, self._surroundings = tape.queued, tape.selective, tape.surroundings

    def __call__(self, cotangents: Sequence[Any], is_last: bool = False) -> list[Any]:
        """The last call frees each entry once it has gone back over it."""
        if recording.current() is None:
            for state, before in self._unchecked.items():  # the way back checks no index, so no launch may have faulted
                state.synchronize()
                if state.delivered != before:
                    raise GradientError("there is no gradient, since a launch on the function's stream has failed")
            self._unchecked = {}
        for each in self._surroundings:
            each.verify()
        try:
            return self._go_back(cotangents, self._entries if is_last else self._entries[:])
        finally:
            for each in () if is_last else self._surroundings:  # what the rules themselves change is their affair
                each.note()

    def _go_back(self, cotangents: Sequence[Any], entries: list[Entry]) -> list[Any]:
        sweep = Sweep()
        sweep.uses = {track: [] for track in self._selective}
        for place, cotangent in zip(self._outputs, cotangents, strict=True):
            if place is not None and cotangent is not None:
                sweep.add(place, cotangent)
        while entries:
            entry = entries.pop()
            if not entry.outputs or any(map(sweep.reaches, entry.outputs)):
                entry.go_back(sweep, len(entries))
            for place in entry.outputs:
                if place.extent.birth == len(entries):
                    sweep.shadows.pop(place.extent, None)
        return [*map(sweep.adjoint, self._inputs)]


def pull_back(function: Callable[[], list[Any]], inputs: Sequence[View]) -> tuple[list[Any], Pullback]:
    """Runs a function that uses `inputs`, each of which has a block to itself, and gives a list of outputs."""
    with Tape() as tape:
        places = [*map(tape.start_from, inputs)]
        outputs = function()
        return outputs, Pullback(tape, places, [tape.source(each) if tape.tracks(each) else None for each in outputs])
