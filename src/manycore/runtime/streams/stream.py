"""Streams and events."""

from __future__ import annotations

import weakref
from threading import get_ident
from typing import TYPE_CHECKING, Any

from manycore import hal
from manycore.errors import DeviceError
from manycore.runtime import discovery, recording, selection
from manycore.runtime.streams.state import Handler, StreamState, check_handler

if TYPE_CHECKING:
    from manycore.runtime.devices.contexts import Context
    from manycore.runtime.devices.device import Device


class Event:
    """A point in a stream. `Stream.record` makes one."""

    __module__ = "manycore"

    def __init__(self, state: StreamState, ticket: int, fence: hal.Fence) -> None:
        self._state = state
        self._ticket = ticket
        self._fence = fence
        self._thread = get_ident()

    @property
    def done(self) -> bool:
        self._state.workspace.check_open()
        if not self._fence.done():
            return False
        self._state.reach(self._ticket)
        return True

    def synchronize(self) -> None:
        """Waits for the event, and raises a pending error of its stream."""
        self._state.workspace.check_open()
        self._state.await_mark(self._ticket, self._fence)
        self._state.deliver_after_wait(for_others=self._thread != get_ident())

    def elapsed(self, since: Event) -> float:
        """The seconds from an earlier event of the same device to this one, by its clock. It waits for both."""
        if not isinstance(since, Event) or since._state.device is not self._state.device:
            raise DeviceError(f"the time since {since!r} can't be told: it must be an event on {self._state.device}")
        since.synchronize()
        self.synchronize()
        return self._fence.seconds_since(since._fence)

    def __repr__(self) -> str:
        return f"<Event on {self._state.device}>"


class Stream:
    """Runs work in order, beside the caller. Inside `with` it is current, and so is its device.

    `on_error` is given each error of the stream's work, by the thread that next waits for the stream or uses it.
    """

    __module__ = "manycore"
    _state: StreamState

    def __init__(
        self, device: str | Device | None = None, context: Context | None = None, on_error: Handler | None = None
    ) -> None:
        self._open(device, context, on_error, None)

    def _open(
        self, device: str | Device | None, context: Context | None, on_error: Handler | None, handle: Any
    ) -> None:
        check_handler(on_error)
        workspace = discovery.workspace_in(context, device)
        state = workspace.add_state(workspace.driver.queue(native=handle), on_error)
        state.attach(self)
        state.lender = handle
        if handle is not None:
            state.is_shared = state.queue.share()
        weakref.finalize(self, state.abandon).atexit = False
        if not state.is_captured():
            workspace.sweep()

    @classmethod
    def from_native(cls, handle: Any, device: str | Device | None = None) -> Stream:
        """The stream of a driver's own handle, which is only borrowed.

        Without `device`, it must be of the current device or of one that is open.
        """
        if handle is None:
            raise DeviceError("None is not the handle of a stream")
        if device is None:
            opened = [each for each in discovery.found_devices() if each._workspaces and not each._forked]
            candidates = list(dict.fromkeys([discovery.current_device(), *opened]))
        else:
            candidates = [discovery.device(device)]
        for state in [state for each in candidates for workspace in each._workspaces for state in workspace.states]:
            own = _handle_of(state)
            if state.has_stream() and type(own) is type(handle) and own == handle:
                return stream_of(state)
        stream, refusals = cls.__new__(cls), []
        for candidate in candidates:
            try:
                stream._open(candidate, None, None, handle)
                return stream
            except DeviceError as error:
                refusals.append(f"{candidate}: {error}")
        raise DeviceError("; ".join(refusals))

    @property
    def device(self) -> Device:
        return self._state.device

    @property
    def context(self) -> Context:
        return self._state.workspace.context

    @property
    def native(self) -> Any:
        self._state.check_open()
        self._state.is_shared = self._state.queue.share()
        return _handle_of(self._state)

    def synchronize(self) -> None:
        """Waits for the work so far, and raises its error unless a handler takes it."""
        self._state.drain()
        self._state.deliver_after_wait()

    def record(self) -> Event:
        return Event(self._state, *self._state.record(timed=True))

    def wait(self, event: Event) -> None:
        """Holds later work until the event is done. For an event of another device, the caller waits."""
        if not isinstance(event, Event):
            raise DeviceError(f"a stream waits for an Event, not for {event!r}. `stream.record()` makes one")
        self._state.check_open()
        event._state.workspace.check_open()
        if event._state is not self._state:
            self._state.follow(event._state, event._ticket, event._fence)

    def __enter__(self) -> Stream:
        self._state.check_open()
        selection.push(self.device, self)
        return self

    def __exit__(self, *exception: object) -> None:
        selection.pop()

    def __repr__(self) -> str:
        return f"<Stream on {self.device}>"


def _handle_of(state: StreamState) -> Any:
    return state.queue if state.queue.native is None else state.queue.native


def stream_of(state: StreamState) -> Stream:
    return state.attach(Stream.__new__(Stream))


def state_of(stream: object) -> StreamState:
    if not isinstance(stream, Stream):
        raise DeviceError(f"`stream` must be an mc.Stream, not {stream!r}. `mc.Stream.from_native` wraps a handle")
    if stream._state.is_captured():
        recording.meet(stream._state.workspace, stream._state.handle)
    return stream._state


def current_stream(device: str | Device | None = None) -> Stream:
    """The stream that work on a device goes to, in this thread or task, unless it names another."""
    return stream_of(discovery.resolve(device)._current_state())


def synchronize(device: str | Device | None = None) -> None:
    """Waits for every stream of a device, or of every open device, and then raises a pending error of one of them."""
    if device is not None:
        discovery.device(device)._check_process()
    devices = discovery.found_devices() if device is None else [discovery.device(device)]
    workspaces = [workspace for each in devices if not each._forked for workspace in each._workspaces]
    states = [state for workspace in workspaces for state in workspace.states]
    for state in states:
        state.drain_if_open()
    for state in states:
        state.deliver_after_wait()
    for workspace in workspaces:
        workspace.sweep()
