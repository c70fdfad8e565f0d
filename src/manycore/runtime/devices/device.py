"""Devices and platforms: what discovery finds."""

from __future__ import annotations

from threading import get_ident
from typing import Any, ClassVar, NamedTuple

from manycore import hal
from manycore._native import launch as native
from manycore.errors import DeviceError
from manycore.features import FEATURES
from manycore.runtime import discovery, selection
from manycore.runtime.devices.contexts import Context
from manycore.runtime.devices.workspace import Workspace
from manycore.runtime.locks import exclusive
from manycore.runtime.streams.state import StreamState
from manycore.runtime.streams.stream import Stream, stream_of


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes."""

    free: int  # as the driver tells it; where it doesn't, all that manycore hasn't taken
    total: int
    used: int  # by manycore's arrays
    cached: int  # in manycore's pools, for later arrays


class Device:
    """A device. `mc.device(spec)` gives it, and inside `with` it is the current one."""

    __module__ = "manycore"
    _last_thread: ClassVar[int | None] = None  # the one that is ending Python

    def __init__(self, spec: str, platform: Platform, driver: hal.Driver, adapter: hal.Adapter) -> None:
        self.name = adapter.name
        self.kind = adapter.kind
        self.backend = platform.backend
        self.platform = platform
        self.limits = adapter.limits
        self.features = adapter.features
        self.languages = adapter.languages
        self.software = adapter.software
        self.native = adapter.native
        self._spec = spec
        self._driver = driver
        self._adapter = adapter
        self._opened: hal.Device | None = None
        self._workspaces: list[Workspace] = []
        self._forked = False
        self._has_failed = False  # a wait or a copy has raised its driver's error, as every later one may
        native.named_devices[self] = self

    def has(self, feature: str) -> bool:
        if not isinstance(feature, str) or feature not in FEATURES:
            raise DeviceError(f"there is no feature {feature!r}. The features are {', '.join(FEATURES)}")
        return feature in self.features

    def memory_info(self) -> MemoryInfo:
        free = self._workspace().driver.free_memory()
        pools = [workspace.pool for workspace in self._workspaces]
        cached = sum(pool.cached() for pool in pools)
        total, reserved = self.limits.memory, sum(pool.reserved for pool in pools)
        return MemoryInfo(max(total - reserved, 0) if free is None else free, total, reserved - cached, cached)

    @property
    def default_stream(self) -> Stream:
        return stream_of(self._default_state())

    def _workspace(self) -> Workspace:
        return self.platform.default_context._workspace(self)

    def _default_state(self) -> StreamState:
        state: StreamState | None = native.default_states.get(self)
        if state is None:
            with exclusive(self):
                state = native.default_states.get(self)
                if state is None:
                    workspace = self._workspace()
                    state = native.default_states[self] = workspace.add_state(workspace.driver.queue(default=True))
        return state

    def _current_state(self) -> StreamState:
        state: StreamState | None = native.current_state(self)
        return state or self._default_state()

    def _check_process(self) -> None:
        if self._last_thread and self._last_thread != get_ident():
            raise SystemExit  # which ends a daemon thread quietly
        if self._forked:
            raise DeviceError(
                f"{self} can't be used after a fork, since its driver was loaded in the parent process. "
                'Start processes with the "spawn" or "forkserver" method of multiprocessing'
            )

    def __enter__(self) -> Device:
        selection.push(self)
        return self

    def __exit__(self, *exception: object) -> None:
        selection.pop()

    def __str__(self) -> str:
        return self._spec

    def __repr__(self) -> str:
        return f"<Device {self._spec}: {self.name}>"


class Platform:
    """The devices of one driver."""

    __module__ = "manycore"

    def __init__(self, name: str, backend: str, handle: Any) -> None:
        self.name = name
        self.backend = backend
        self.native = handle
        self._devices: list[Device] = []
        self._context: Context | None = None

    def devices(self, kind: str = "all") -> list[Device]:
        """The kind "default" gives the platform's best device."""
        discovery.check_kind(kind)
        if kind == "default":
            return sorted(self._devices, key=discovery.merit, reverse=True)[:1]
        return [device for device in self._devices if kind in ("all", device.kind)]

    def has(self, feature: str) -> bool:
        """Whether every device has it."""
        return all(device.has(feature) for device in self._devices)

    @property
    def default_context(self) -> Context:
        """The context of work that names none. If it is closed, a new one takes its place."""
        with exclusive(self):
            if self._context is None or self._context.closed:
                self._context = Context(self._devices)
            return self._context

    @staticmethod
    def from_native(handle: Any) -> Platform:
        for platform in discovery.platforms():
            if type(platform.native) is type(handle) and platform.native == handle:
                return platform
        raise DeviceError(f"{handle!r} is not the native handle of any of {discovery.platforms()}")

    def __repr__(self) -> str:
        return f"<Platform {self.name} ({self.backend})>"
