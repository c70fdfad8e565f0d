"""Finds back ends and their devices, one back end at a time and only when it is asked for."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from manycore import hal
from manycore._native.launch import named_devices
from manycore.backends import BUILT_IN, HOST
from manycore.errors import DeviceError, Error
from manycore.runtime import selection
from manycore.runtime.devices.device import Device, Platform, check_kind, is_real_gpu, merit
from manycore.runtime.locks import exclusive
from manycore.runtime.logs import logger

# Keys of `named_devices`, as the native launch path knows them.
_FOR_HOST_ARRAYS, _DEFAULT = None, ...


class Backend:
    """A back end, with the reason and its cure if it has no devices here."""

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


_known = {
    name: Backend(name, functools.partial(importlib.import_module, entry.module), entry.single)
    for name, entry in BUILT_IN.items()
}


@functools.cache
def _add_plug_ins() -> None:
    from importlib.metadata import entry_points

    for point in entry_points(group="manycore.backends"):
        _known.setdefault(point.name, Backend(point.name, point.load))


def every_backend() -> Iterator[Backend]:
    """Plug-ins come last, since looking for them is slow."""
    yield from (_known[name] for name in BUILT_IN)
    _add_plug_ins()
    yield from [backend for name, backend in _known.items() if name not in BUILT_IN]


def find_backend(name: object) -> Backend:
    for backend in every_backend():
        if backend.name == name:
            return backend
    raise DeviceError(f"there is no back end {name!r}. The back ends are {', '.join(_known)}")


def _is_wanted(name: str) -> bool:
    wanted = [word.strip() for word in os.environ.get("MANYCORE_BACKENDS", "").split(",") if word.strip()]
    for word in wanted:
        try:
            find_backend(word)
        except DeviceError as error:
            raise DeviceError(f"MANYCORE_BACKENDS is wrong: {error}") from None
    return not wanted or name in wanted or name == HOST


def found_devices() -> list[Device]:
    """Those that have been found so far. It loads no driver."""
    return [device for backend in list(_known.values()) for device in backend._devices]


def mark_forked() -> None:
    """Drivers that were loaded before a fork don't work after it, unless they only use the host."""
    for backend in _known.values():
        for device in backend._devices:
            if not device.has("host_memory"):
                device._forked = backend._forked = True


def backends() -> list[Backend]:
    """Every back end, available or not."""
    return list(every_backend())


def platforms(refresh: bool = False) -> list[Platform]:
    """The platforms that have devices. `refresh` looks again, and keeps the objects that were handed out."""
    return list(dict.fromkeys(device.platform for backend in every_backend() for device in backend._present(refresh)))


def devices(kind: str = "all", backend: str | None = None) -> list[Device]:
    """The kinds are "all", "cpu", "gpu", "accelerator" and "default". Listing devices opens none."""
    check_kind(kind)
    if kind == "default" and backend is None:
        return [default_device()]
    sources = every_backend() if backend is None else [find_backend(backend)]
    found = [device for source in sources for device in source._present()]
    if kind == "default":
        return sorted(found, key=merit, reverse=True)[:1]
    return [device for device in found if kind in ("all", device.kind)]


def device_count(backend: str) -> int:
    return len(find_backend(backend)._present())


def _best_gpu() -> Device | None:
    """Back ends come best first, so a vendor's GPUs in a later one are the same GPUs by a worse way.

    A card ends the search, and later drivers stay unloaded. An integrated GPU wins only if no back end has a card.
    """
    integrated = None
    reached: set[int | None] = set()
    for backend in every_backend():
        gpus = [device for device in backend._present() if is_real_gpu(device)]
        best = max((gpu for gpu in gpus if gpu._adapter.vendor not in reached), key=merit, default=None)
        if best is not None and not best._adapter.integrated:
            return best
        integrated = integrated or best
        reached |= {gpu._adapter.vendor for gpu in gpus} - {None}
    return integrated


def _no_device(spec: object, why: str) -> DeviceError:
    existing = ", ".join(f"{device} ({device.name})" for device in devices())
    return DeviceError(f"there is no device {spec!r}: {why.rstrip('.')}. The devices are {existing}")


def _parse(spec: str) -> Device:
    if spec == "gpu":
        if best := _best_gpu():
            return best
        raise _no_device(spec, "no GPU was found, and `manycore info` tells why")
    name, colon, number = spec.partition(":")
    backend = next((backend for backend in every_backend() if backend.name == name), None)
    if backend is None or (colon and not (number.isascii() and number.isdigit() and len(number) < 10)):
        raise _no_device(spec, 'a spec is "gpu", or a back end with an optional number, as in "opencl:1"')
    present = backend._present()
    if not present:
        raise _no_device(spec, backend.reason or "")
    if not colon:
        return present[0]
    if int(number) >= len(backend._devices) or backend._devices[int(number)] not in present:
        raise _no_device(spec, f"{name} has {len(present)} device{'s' * (len(present) > 1)}, numbered from 0")
    return backend._devices[int(number)]


def device(spec: str | Device) -> Device:
    """The device that a spec such as "cpu", "gpu", "cuda", "opencl:1" or "debug" names. Always the same object."""
    if isinstance(spec, Device):
        return spec
    if not isinstance(spec, str):
        raise _no_device(spec, "it is neither a spec nor a Device")
    found: Device = named_devices.get(spec) or named_devices.setdefault(spec, _parse(spec))
    return found


def host_device() -> Device:
    return device(HOST)


def _implied_device(key: object, otherwise: Callable[[], Device]) -> Device:
    if key not in named_devices:
        spec = os.environ.get("MANYCORE_DEVICE", "").strip()
        try:
            named_devices[key] = device(spec) if spec else otherwise()
        except DeviceError as error:
            raise DeviceError(f"MANYCORE_DEVICE is wrong: {error}" if spec else str(error)) from None
    found: Device = named_devices[key]
    return found


def default_device() -> Device:
    return _implied_device(_DEFAULT, lambda: _best_gpu() or host_device())


def device_for_host_arrays() -> Device:
    return selection.chosen_device() or _implied_device(_FOR_HOST_ARRAYS, host_device)


def current_device() -> Device:
    """The one that was chosen in this thread or task, else MANYCORE_DEVICE, else the best real GPU, else the CPU."""
    return selection.chosen_device() or default_device()


def resolve(spec: str | Device | None) -> Device:
    return current_device() if spec is None else device(spec)


def set_device(spec: str | Device | None) -> None:
    """Makes a device current in this thread or task, until a `with` block around the call ends. None undoes it."""
    selection.choose(None if spec is None else device(spec))


def select_device(score: Callable[[Device], float]) -> Device:
    """The device with the highest score; of equals, the first. A negative score rejects a device."""
    scores = {device: score(device) for device in devices()}
    accepted = [device for device, points in scores.items() if points >= 0]
    if not accepted:
        raise DeviceError(f"the score rejects every device: {', '.join(map(str, scores))}")
    return max(accepted, key=scores.__getitem__)
