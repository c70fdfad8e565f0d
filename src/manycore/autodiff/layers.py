"""Layers: the watchers that stand between a function and its stream while it is differentiated.

Each transformation pushes one. It is handed all of the thread's work, and passes that on, with the work that it adds,
to the layer that was there before. So an outer transformation differentiates an inner one.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from threading import get_ident
from typing import Any, NoReturn, Self

from manycore.autodiff import calls
from manycore.autodiff.calls import Call, Derivative
from manycore.autodiff.places import Place, fields, is_float
from manycore.autodiff.watches import HINT, Track, Watch, is_private, watch_of, watched
from manycore.errors import CompileError, GradientError
from manycore.numpy.functions import Function
from manycore.runtime import creation, recording
from manycore.runtime.copies import transfer
from manycore.runtime.devices.device import Device
from manycore.runtime.launch import commands
from manycore.runtime.launch.commands import Command
from manycore.runtime.launch.derivatives.flows import flow
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState

_MOST_DERIVATIONS = 4096  # for each plan. A number that changes at each step makes a new one


class Layer:
    """See `recording.Watcher`. It takes the thread's work inside `with`."""

    def __init__(self) -> None:
        self.thread, self.capture = get_ident(), recording.current()
        self.outer: Any = recording.watcher() or self.capture
        self.sees_allocations = True
        self._extents: weakref.WeakSet[Any] = weakref.WeakSet()
        self._wholes: set[Watch] = set()  # of other libraries' memory

    def __enter__(self) -> Self:
        self._redirection = recording.Redirection(self)
        self._redirection.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._redirection.__exit__()
        del self._redirection
        self.forget_all()

    def passing_on(self) -> recording.Redirection:
        return recording.Redirection(self.outer)

    def is_passing_on(self) -> bool:
        return self.thread == get_ident() and self not in stack()

    def extent_of(self, array: Any) -> Any:
        watch = array._block.watch if isinstance(array, View) else None
        if watch is not None and watch.parts is not None:
            watch = watch_of(array)
        return None if watch is None else watch.extents.get(self)

    def adopt(self, extent: Any) -> None:
        watch = extent.watch()
        watch.extents[self] = extent
        if (whole := watch.block.watch) is not watch:
            whole.extents[self] = None
            self._wholes.add(whole)
        whole.publish()
        self._extents.add(extent)

    def forget(self, extent: Any) -> None:
        if (watch := extent.watch()) is not None and watch.extents.get(self) is extent:
            del watch.extents[self]
            watch.publish()

    def forget_all(self) -> None:
        for extent in [*self._extents]:
            self.forget(extent)
        while self._wholes:
            del (whole := self._wholes.pop()).extents[self]
            whole.publish()

    def bypassed(self, extent: Any, view: View, writes: bool, what: str) -> None:
        """Called before a use of the extent's memory that the layer is not handed."""
        raise NotImplementedError

    def in_steps(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Makes a call that has no rule, so that the layer is handed the work that it is made of."""
        by_trace = self.capture is None and calls.is_elementwise(function)
        return (function._run_in_steps if by_trace else function._dispatch)(*args, **keywords)

    def allocated(self, array: View) -> None:
        if self.outer is not self.capture:
            self.outer.allocated(array)


def stack() -> Iterator[Layer]:
    """This thread's layers, the innermost first."""
    layer: Any = recording.watcher()
    while isinstance(layer, Layer):
        yield layer
        layer = layer.outer


def before_write(array: Any) -> None:
    if (watch := watch_of(array)) is not None:
        watch.save(array)


class Derivation:
    """What is derived from a launch for one choice of tracked arrays. Launches with the same `outline` share it."""

    __slots__ = ("after", "forward", "record", "tracked")

    def __init__(self, launch: CompiledLaunch, tracked: list[bool]) -> None:
        self.tracked, self.after = tracked, flow(launch, tracked).tracked_after
        self.record: Any = None  # for reverse mode
        self.forward: Any = None

    @classmethod
    def of(cls, launch: CompiledLaunch, tracked: list[bool]) -> Derivation:
        if launch.outline is None:
            return cls(launch, tracked)
        known, key = launch._plan.derivations, (launch.outline, *tracked)
        if (found := known.get(key)) is None:
            if len(known) >= _MOST_DERIVATIONS:
                known.clear()
            found = known[key] = cls(launch, tracked)
        return found


class Differentiator(Layer):
    """Follows tracked values through memory, and refuses what would lose them. Its subclasses take the derivatives."""

    def __init__(self) -> None:
        super().__init__()
        self.sees_allocations = self.capture is not None or (self.outer is not None and self.outer.sees_allocations)
        self._failure: BaseException | None = None

    def __exit__(self, kind: object = None, *_: object) -> None:
        super().__exit__()
        failure, self._failure = self._failure, None
        if kind is None and failure is not None:
            raise GradientError("the function went on after work on tracked values had failed") from failure

    # What a subclass does with work that involves tracked values. It is called while the layer is passing on.

    def launched(self, launch: CompiledLaunch, derivation: Derivation, state: StreamState) -> None:
        """Runs a launch that writes tracked values."""
        raise NotImplementedError

    def copied(self, target: View, source: View) -> None:
        """Follows a copy of tracked floats."""
        raise NotImplementedError

    def overwritten(self, target: Place) -> None:
        """Follows the overwriting of tracked floats by untracked ones."""
        raise NotImplementedError

    def derived(self, derivative: Derivative, inputs: Sequence[View], results: Sequence[View]) -> None:
        """Follows a call that has computed new arrays of floats from tracked ones."""
        raise NotImplementedError

    # Tracking

    def tracks(self, array: Any) -> bool:
        track: Track | None = self.extent_of(array)
        if track is None or track.holds(array):
            return track is not None
        return any([*map(track.covers, fields(array))]) if array.dtype.names else track.covers(array)

    def place_of(self, array: View) -> Place:
        track: Track = self.extent_of(array)
        return track.place(array)

    def track(self, array: View) -> Place:
        """Notes that the array's floats may be tracked from now on."""
        track: Track | None = self.extent_of(array)
        if track is None:
            self.adopt(track := self.new_track(array))
        for field in () if track.holds(array) else fields(array):
            if is_float(field.dtype):
                track.include(field)
        return track.place(array)

    def places(self, written: bytes, arrays: Sequence[Any], after: Sequence[bool], device: Device) -> list[Any]:
        """Tracks what a launch leaves tracked, and gives those arrays' places, with None for the others."""
        found: list[Place | None] = []
        for array, is_written, is_tracked in zip(arrays, written, after, strict=True):
            if not is_tracked:
                found.append(None)
            elif (track := self.extent_of(array)) and (track.holds(array) or (array.size and not is_written)):
                found.append(track.place(array))
            elif array.size:
                found.append(self.track(array))
            else:
                found.append(
                    self.track(creation.empty(array.shape, array.dtype, device=device))._replace(strides=array.strides)
                )
        return found

    def new_track(self, array: View) -> Track:
        return Track(array, watched(array))

    def bypassed(self, extent: Track, view: View, writes: bool, what: str) -> None:
        if not extent.meets(view):
            return
        if self.thread != get_ident():
            raise GradientError(f"a value that is tracked for a gradient is used by another thread. {HINT}")
        raise GradientError(f"a value that is tracked for a gradient would escape to {what}. {HINT}")

    # The thread's work

    def issue(self, command: Command, state: StreamState, explicit: bool) -> None:
        arrays = command.arrays
        tracked = [*map(self.tracks, arrays)]
        derivation, writes_tracked = None, False
        if True in tracked:
            if not isinstance(command, CompiledLaunch):
                raise GradientError(f"`{command.name}` is no Python kernel, so it has no derivative. {HINT}")
            derivation = Derivation.of(command, tracked)
        for n, is_written in enumerate(command.written):
            if is_written:
                if derivation and derivation.after[n]:
                    writes_tracked = True
                    if not is_private(arrays[n]) and arrays[n].size:
                        _refuse_target(arrays[n], f"kernel {command.name}")
                before_write(arrays[n])
        with self.passing_on():
            if not writes_tracked:
                return commands.issue(command, state, explicit)
            assert derivation and isinstance(command, CompiledLaunch)
            try:
                self.launched(command, derivation, state)
            except BaseException as error:
                if not isinstance(error, CompileError):  # after which nothing has run
                    self._failure = error
                raise

    def copy(self, target: View, source: View | HostArray, named: StreamState | None) -> None:
        if isinstance(source, View) and source._block is target._block and source._layout == target._layout:
            return  # as in `a[1:] += b`
        is_tracked, was_tracked = self.tracks(source), self.tracks(target)
        if is_tracked and not is_private(target):
            _refuse_target(target, "a copy")
        before_write(target)
        with self.passing_on():
            transfer._copy(target, source, named)
            if is_tracked:
                for to, origin in zip(fields(target), fields(source), strict=True):
                    if self.tracks(origin):
                        self.copied(to, origin)
                    elif self.tracks(to):
                        self._overwrite(to)
            elif was_tracked:
                self._overwrite(target)

    def fill(self, target: View, number: HostArray, named: StreamState | None) -> None:
        was_tracked = self.tracks(target)
        before_write(target)
        with self.passing_on():
            transfer.fill_with(target, number, named)
            if was_tracked:
                self._overwrite(target)

    def _overwrite(self, target: View) -> None:
        track: Track = self.extent_of(target)
        if target._is_dense and target._low <= track.low and track.high <= target._high:
            self.forget(track)
            return
        for field in fields(target):
            if is_float(field.dtype):
                self.overwritten(track.place(field))

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        values = [*args, *keywords.values()]
        if _uses_only_its_arguments(function) and all(map(self._is_untracked, values)):
            with self.passing_on():
                return function(*args, **keywords)
        call = calls.bind(function, args, keywords)
        if call is None:
            return self.in_steps(function, args, keywords)
        results = self._apply(call)
        return results if call.out is None else call.store(results)

    def _is_untracked(self, value: Any) -> bool:
        if isinstance(value, View):
            return self.extent_of(value) is None
        return all(map(self._is_untracked, value)) if type(value) in (tuple, list) else calls.is_plain(value)

    def _apply(self, call: Call) -> Any:
        names = [name for name, value in call.arguments.items() if self.tracks(value)]
        call.check(names)
        with self.passing_on():
            found = call.run()
            results = [each for each in calls.listed(found) if isinstance(each, View) and is_float(each.dtype)]
            if results and (names := [name for name in names if name in call.rule.partials]):
                self.derived(call.derivative(names, found), [call.arguments[name] for name in names], results)
        return found


def _refuse_target(array: Any, writer: str) -> NoReturn:
    place = "memory that another library can see" if isinstance(array, View) else "a host array"
    raise GradientError(f"{writer} writes a tracked value to {place}. Use an array that only manycore has")


def _uses_only_its_arguments(function: Any) -> bool:
    """Users' own functions may reach tracked arrays through globals."""
    return isinstance(function, Function) or getattr(function, "registered", None) == ()
