"""`Workspace`: what one context holds on one device."""

from __future__ import annotations

import weakref
from contextlib import suppress
from threading import get_ident
from typing import TYPE_CHECKING, Any

from manycore import forks, hal
from manycore._native import launch as native
from manycore.errors import DeviceError
from manycore.runtime import callers
from manycore.runtime.locks import exclusive
from manycore.runtime.memory.pool import Pool
from manycore.runtime.streams.state import Handler, StreamState

if TYPE_CHECKING:
    from manycore.compiler import ir
    from manycore.runtime.devices.contexts import Context
    from manycore.runtime.devices.device import Device


class LoadedCode:
    """A loaded module. It is unloaded after its user, a plan or a native program's build, is gone."""

    def __init__(self, module: hal.Module, origin: object, program: ir.Program | None = None) -> None:
        self.module = module
        self.origin = weakref.ref(origin)  # the Kernel or Program
        self.program = program
        self.user: weakref.ref[Any] | None = None
        self.last_tickets: list[tuple[StreamState, int]] | None = None  # of all work that was queued when its user went


class Workspace:
    """One context's streams, programs and memory on one device."""

    def __init__(self, context: Context, device: Device) -> None:
        self.context = context
        self.device = device
        self.interprets: bool = device._adapter.interprets
        with exclusive(device):
            if device._opened is None:
                with forks.held_off():
                    device._opened = device._driver.open(device._adapter)
            self.driver: hal.Device = device._opened
            self.pool: Pool = Pool(self)
            self.states: tuple[StreamState, ...] = ()
            self.abandoned: set[StreamState] = set()  # their streams are gone
            self.codes: set[LoadedCode] = set()
            self.retired: set[LoadedCode] = set()
            self.builds: dict[str, Any] = {}  # of native programs, by their digest
            self.borrowed_queues: dict[int, hal.Queue] = {}  # other libraries' streams, by their handle
            self.captures: dict[
                hal.Capture, Any
            ] = {}  # other libraries' graphs, and the recorders that hold their needs
            self.closed = False
            self.users: set[int] = set()  # the threads whose calls `close` waits for
            device._workspaces = [*device._workspaces, self]

    def check_open(self) -> None:
        self.device._check_process()
        self.users.add(get_ident())
        if self.closed:
            self._refuse()

    def admit(self) -> None:
        """Refuses new work from the moment that the context begins to close. `check_open` still allows waits then."""
        self.device._check_process()
        self.users.add(get_ident())
        if self.context.closed:
            self._refuse()

    def _refuse(self) -> None:
        raise DeviceError(f"the context on {self.device} is closed, and its streams and arrays with it")

    def add_state(self, queue: hal.Queue, on_error: Handler | None = None) -> StreamState:
        state = StreamState(self, queue, on_error)
        with exclusive((self, "states")):
            self.states = (*self.states, state)
        return state

    def borrow_queue(self, handle: int) -> hal.Queue:
        with exclusive((self, "states")):
            if handle not in self.borrowed_queues:
                self.borrowed_queues[handle] = self.driver.queue(native=handle)
            return self.borrowed_queues[handle]

    def keep(self, code: LoadedCode, user: object) -> None:
        code.user = weakref.ref(user, lambda _: self.retired.add(code))
        self.codes.add(code)

    def is_captured(self) -> bool:
        """Whether another library is known to be capturing on the device, which forbids a wait for all of it."""
        if (found := native.captured_stream()) and found[0].device is self.device:
            return True
        return any(capture.is_open() for each in self.device._workspaces for capture in tuple(each.captures))

    def sweep(self) -> None:
        """Frees the graphs, streams and code that have been dropped, as far as their work is done. It doesn't wait."""
        if self.is_captured():
            return
        with exclusive(self):
            for capture in tuple(self.captures):
                if not capture.is_needed():
                    self.captures.pop(capture).release()
            # Each leaves its list only once it is freed, so that an error on the way loses none.
            for state in tuple(self.abandoned):
                if state.poll(state.issued):
                    state.close()
                if state.closed and not state.errors:
                    with exclusive((self, "states")):
                        self.states = tuple(other for other in self.states if other is not state)
                    self.abandoned.discard(state)
            for code in tuple(self.retired):
                if code.last_tickets is None:
                    code.last_tickets = [(state, state.issued) for state in self.states]
                if all(state.poll(ticket) for state, ticket in code.last_tickets):
                    self._unload(code)
                    self.retired.discard(code)

    def _unload(self, code: LoadedCode) -> None:
        if code in self.codes:
            self.codes.remove(code)
            code.user = None
            code.module.unload()

    def release_programs(self, origin: object) -> None:
        """Unloads the code of one Kernel or Program, or all if that is None, but for other libraries' graphs."""
        codes = [code for code in tuple(self.codes) if origin is None or origin == code.origin()]
        if captured := [recorder for each in self.device._workspaces for recorder in tuple(each.captures.values())]:
            codes = [
                code for code in codes if not any(code.user and id(code.user()) in each.users for each in captured)
            ]
        for code in codes:
            if code.user is not None and (user := code.user()) is not None:
                user.live = False
        self.builds = {digest: build for digest, build in self.builds.items() if build.live}
        self._await_users()
        for state in self.states:
            state.finish(state.issued)
        with exclusive(self):
            for code in codes:
                self._unload(code)

    def _await_users(self) -> None:
        """Waits for threads that have passed their checks, and may yet hand the driver what is about to be freed.

        On the host it doesn't, since a launch may never end. There a launch keeps its memory and its code alive.
        """
        if not self.device.has("host_memory"):
            callers.await_calls(self.users)

    def close(self) -> None:
        device = self.device
        if not device._forked:
            if not device.has("host_memory"):
                for state in self.states:
                    state.disable()
                for block in tuple(self.pool.blocks):
                    block.closed = True
            self._await_users()
            if self.captures:
                with suppress(DeviceError):  # replays may be running on any stream, and ours must get their faults
                    self.driver.synchronize()
            for state in self.states:
                state.close()
            while self.captures:
                self.captures.popitem()[1].release()
            self.release_programs(None)
            self.pool.close()
            for queue in self.borrowed_queues.values():
                queue.close()
        self.closed = True
        if not device._forked:
            self._await_users()  # waits were admitted until now
        with exclusive(device):
            if native.default_states.get(device) in self.states:
                del native.default_states[device]
            device._workspaces = [other for other in device._workspaces if other is not self]
            if not device._workspaces and not device._forked:
                device._opened = None
                self.driver.close()
