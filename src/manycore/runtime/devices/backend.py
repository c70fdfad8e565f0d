"""`Backend`: loads a driver, and makes the objects for its platforms and devices."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

from manycore import hal
from manycore.backends import BUILT_IN, HOST
from manycore.errors import DeviceError, Error
from manycore.runtime import discovery
from manycore.runtime.devices.device import Device, Platform
from manycore.runtime.locks import exclusive
from manycore.runtime.logs import logger


class Backend:
    """A back end, with the reason and a hint if it has no devices here."""

    __module__ = "manycore"

    def __init__(self, name: str, load: Callable[[], Any], single: bool = False) -> None:
        self.name = name
        self._load = load  # gives its module, or for a plug-in perhaps the function `driver` itself
        self._single = single
        self._driver: hal.Driver | None = None
        self._searched = False
        self._reason: str | None = None
        self._devices: list[Device] = []  # every one that was ever found, by its number
        self._platforms: list[Platform] = []
        self._forked = False

    @property
    def available(self) -> bool:
        return bool(self._present())

    @property
    def reason(self) -> str | None:
        self._present()
        return self._reason

    def _present(self, refresh: bool = False) -> list[Device]:
        if refresh or not self._searched:
            with exclusive(self):
                if (refresh or not self._searched) and not self._forked:
                    self._reason = None
                    self._adopt(self._adapters())
                    self._searched = True
        return [device for device in self._devices if device in device.platform._devices]

    def _adapters(self) -> list[hal.Adapter]:
        if not _is_wanted(self.name):
            self._reason = f"MANYCORE_BACKENDS leaves it out. Add {self.name} there, or unset it"
            return []
        try:
            if self._driver is None:
                loaded = self._load()
                self._driver = getattr(loaded, "driver", loaded)()
            adapters = list(self._driver.adapters())
        except Exception as error:  # a broken driver must cost only itself
            self._reason = str(error) if isinstance(error, Error) else f"it failed to start: {error!r}"
            logger().debug("the back end %s is unavailable", self.name, exc_info=True)
            return []
        if not adapters:
            self._reason = "its driver found no device. Check that the device and the vendor's driver are installed"
        return adapters

    def _adopt(self, adapters: list[hal.Adapter]) -> None:
        """Makes objects for what is new, and keeps those that were handed out."""
        unclaimed, present = list(self._devices), []
        for adapter in adapters:
            platform = self._platform_of(adapter)
            known = [device for device in unclaimed if device.platform is platform and device.name == adapter.name]
            if known:
                unclaimed.remove(known[0])
            else:
                assert self._driver is not None
                spec = self.name if self._single else f"{self.name}:{len(self._devices)}"
                self._devices.append(Device(spec, platform, self._driver, adapter))
            present.append(known[0] if known else self._devices[-1])
        for platform in self._platforms:
            platform._devices = [device for device in present if device.platform is platform]
            if platform._context is not None:
                platform._context._extend(platform._devices)

    def _platform_of(self, adapter: hal.Adapter) -> Platform:
        handle = self._driver if adapter.platform_native is None else adapter.platform_native
        for platform in self._platforms:
            if (platform.name, platform.native) == (adapter.platform, handle):
                return platform
        self._platforms.append(Platform(adapter.platform, self.name, handle))
        return self._platforms[-1]

    def __repr__(self) -> str:
        return f"<Backend {self.name}: {self.reason or 'available'}>"


def _is_wanted(name: str) -> bool:
    wanted = [word.strip() for word in os.environ.get("MANYCORE_BACKENDS", "").split(",") if word.strip()]
    for word in wanted:
        try:
            discovery.find_backend(word)
        except DeviceError as error:
            raise DeviceError(f"MANYCORE_BACKENDS is wrong: {error}") from None
    return not wanted or name in wanted or name == HOST


def _built_in() -> list[Backend]:
    return [
        Backend(name, functools.partial(importlib.import_module, entry.module), entry.single)
        for name, entry in BUILT_IN.items()
    ]


def _plug_ins() -> list[Backend]:
    from importlib.metadata import entry_points

    return [Backend(point.name, point.load) for point in entry_points(group="manycore.backends")]


discovery.register(_built_in(), _plug_ins)
