"""`Context`: owns the streams, programs and memory that are made in it."""

from __future__ import annotations

from collections.abc import Iterable
from threading import get_ident
from typing import TYPE_CHECKING, Any

from manycore.errors import DeviceError
from manycore.runtime import discovery
from manycore.runtime.devices.workspace import Workspace
from manycore.runtime.locks import exclusive
from manycore.runtime.streams.state import Handler, StreamState, check_handler

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device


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

    def _workspace_for(self, spec: str | Device | None) -> Workspace:
        """Finds a device's workspace. The default is the current device if the context has it, else its first."""
        if spec is None and (len(self._devices) == 1 or discovery.current_device() not in self._devices):
            return self._workspace(self._devices[0])
        return self._workspace(discovery.resolve(spec))

    def release_programs(self, program: object = None) -> None:
        """Unloads one `Program` or `Kernel`, or all of them, after their work. The next launch loads them again."""
        self._check_open()
        for workspace in list(self._workspaces.values()):
            workspace.check_open()
            workspace.release_programs(program)

    def close(self) -> None:
        """Waits for its work, then frees its streams, its programs, its memory and last the driver's context.

        It then raises an error that was still pending. While another library has a view of its memory, it refuses.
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
    """Raises the first pending error of closed streams, with the others as its notes."""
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
