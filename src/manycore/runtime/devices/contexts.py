"""Contexts, and the workspace that each has on each of its devices."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from threading import get_ident
from typing import TYPE_CHECKING, Any

from manycore import forks, hal
from manycore._native import launch as native
from manycore.errors import DeviceError
from manycore.runtime import callers, discovery
from manycore.runtime.devices.device import Device
from manycore.runtime.locks import exclusive
from manycore.runtime.memory.pool import Pool
from manycore.runtime.streams.state import Handler, StreamState

if TYPE_CHECKING:
    from manycore.compiler import ir


class Code:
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
        self.interprets = device._adapter.interprets
        with exclusive(device):
            if device._opened is None:
                with forks.held_off():
                    device._opened = device._driver.open(device._adapter)
            self.driver: hal.Device = device._opened
            self.pool = Pool(self)
            self.states: tuple[StreamState, ...] = ()
            self.abandoned: set[StreamState] = set()  # their streams are gone
            self.codes: set[Code] = set()
            self.retired: set[Code] = set()
            self.builds: dict[str, Any] = {}  # of native programs, by their digest
            self.borrowed_queues: dict[int, hal.Queue] = {}  # other libraries' streams, by their handle
            self.closed = False
            self.users: set[int] = set()  # the threads whose calls `close` waits for
            device._workspaces = [*device._workspaces, self]

    def check_open(self) -> None:
        self.device._check_process()
        self.users.add(get_ident())
        if self.closed:
            self._refuse()

    def admit(self) -> None:
        """Comes before new work, which is refused from the moment that the context begins to close."""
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

    def keep(self, code: Code, user: object) -> None:
        code.user = weakref.ref(user, lambda _: self.retired.add(code))
        self.codes.add(code)

    def sweep(self) -> None:
        """Frees the streams and the code that have been dropped, as far as their work is done. It doesn't wait."""
        with exclusive(self):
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

    def _unload(self, code: Code) -> None:
        if code in self.codes:
            self.codes.remove(code)
            code.user = None
            code.module.unload()

    def release_programs(self, origin: object) -> None:
        """Unloads the code of one Kernel or Program, or all if that is None."""
        codes = [code for code in tuple(self.codes) if origin is None or origin == code.origin()]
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
        """Other threads may be past their checks, and about to hand the driver what is to be freed.

        On the host a launch may be endless, and keeps its memory and its code alive instead.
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
            for state in self.states:
                state.close()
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


class Context:
    """Devices of one platform, with the programs, memory and streams that were made in it.

    `on_error` is given the errors of queued work on those of its streams that have no handler of their own.
    """

    __module__ = "manycore"

    def __init__(self, devices: Iterable[str | Device] | str | Device, on_error: Handler | None = None) -> None:
        check_handler(on_error)
        specs: Iterable[Any] = devices if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
        self._devices = list(dict.fromkeys(map(discovery.device, specs)))
        if not self._devices:
            raise DeviceError("a context needs at least one device")
        self.platform = self._devices[0].platform
        if any(device.platform is not self.platform for device in self._devices):
            found = ", ".join(f"{device} is of {device.platform.name}" for device in self._devices)
            raise DeviceError(f"a context's devices must be of one platform, but {found}")
        self.on_error = on_error
        self.closed = False
        self._workspaces: dict[Device, Workspace] = {}

    @property
    def devices(self) -> list[Device]:
        return list(self._devices)

    @property
    def native(self) -> Any:
        """The driver's own context of the first device, which this opens."""
        return self._workspace(self._devices[0]).driver.native

    def _extend(self, devices: list[Device]) -> None:
        self._devices = list(dict.fromkeys([*self._devices, *devices]))

    def _check_open(self) -> None:
        if self.closed:
            raise DeviceError(f"{self!r} is closed")

    def _workspace(self, device: Device) -> Workspace:
        device._check_process()
        if device not in self._devices:
            raise DeviceError(f"{device} is not one of the devices of {self!r}")
        with exclusive(device):
            self._check_open()
            if device not in self._workspaces:
                self._workspaces[device] = Workspace(self, device)
            return self._workspaces[device]

    def release_programs(self, program: object = None) -> None:
        """Unloads one `Program` or `Kernel`, or all of them, after their work. The next launch loads them again."""
        self._check_open()
        for workspace in list(self._workspaces.values()):
            workspace.check_open()
            workspace.release_programs(program)

    def close(self) -> None:
        """Waits for its work, then frees its streams, its programs, its memory and last the driver's context.

        It then raises an error that was still owed. While another library has a view of its memory, it refuses.
        """
        for workspace in list(self._workspaces.values()):
            workspace.users.discard(get_ident())  # another thread that is closing it must not wait for this one
        with exclusive(self):
            # If Ctrl-C ended an earlier call, this one finishes the job.
            workspaces = [workspace for workspace in self._workspaces.values() if not workspace.closed]
            if any(workspace.pool.has_borrowers() for workspace in workspaces):
                raise DeviceError(f"{self!r} can't close while NumPy or DLPack views of its arrays live. Delete them")
            self.closed = True
            for workspace in workspaces:
                workspace.close()
        _deliver([state for workspace in workspaces if not workspace.device._forked for state in workspace.states])

    def __enter__(self) -> Context:
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Context of {', '.join(map(str, self._devices))}>"


def _deliver(states: list[StreamState]) -> None:
    """There is no later chance, so errors beyond the first become its notes."""
    raised: list[Exception] = []
    for state in states:
        try:
            state.deliver_after_wait(for_others=True)
        except Exception as error:
            raised.append(error)
    for later in raised[1:]:
        raised[0].add_note(f"Work on another stream failed too: {later}")
    if raised:
        raise raised[0]


def check_handler(on_error: object) -> None:
    if on_error is not None and not callable(on_error):
        raise DeviceError(f"`on_error` must be a function that takes the error, not {on_error!r}")


def workspace_in(context: Context | None, spec: str | Device | None) -> Workspace:
    """With a context and no device, the device is the current one if the context has it, else its first."""
    if context is None:
        return discovery.resolve(spec)._workspace()
    if not isinstance(context, Context):
        raise DeviceError(f"`context` must be an mc.Context, not {context!r}")
    if spec is None and (len(context._devices) == 1 or discovery.current_device() not in context._devices):
        return context._workspace(context._devices[0])
    return context._workspace(discovery.resolve(spec))
