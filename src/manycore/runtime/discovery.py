"""Finds the device that a spec or the current selection names. A back end is loaded only when it is asked for.

Streams, memory and contexts all take specs, so this module stands below them, and imports none of their classes.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from manycore._native.launch import named_devices
from manycore.backends import BUILT_IN, HOST
from manycore.errors import DeviceError
from manycore.runtime import selection

if TYPE_CHECKING:
    from manycore.runtime.devices.backend import Backend
    from manycore.runtime.devices.contexts import Context
    from manycore.runtime.devices.device import Device, Platform
    from manycore.runtime.devices.workspace import Workspace

KINDS = ("all", "cpu", "gpu", "accelerator", "default")
# Keys of `named_devices`, as the native launch path knows them.
_FOR_HOST_ARRAYS, _DEFAULT = None, ...


_known: dict[str, Backend] = {}  # by name, the best first
_find_plug_ins: Callable[[], None]


def register(built_in: Iterable[Backend], find_plug_ins: Callable[[], Iterable[Backend]]) -> None:
    """Called once, by `devices.backend`, which makes the objects that this module only looks through."""
    global _find_plug_ins

    def add(backends: Iterable[Backend]) -> None:
        for backend in backends:
            _known.setdefault(backend.name, backend)

    add(built_in)
    _find_plug_ins = functools.cache(lambda: add(find_plug_ins()))


def every_backend() -> Iterator[Backend]:
    """Plug-ins come last, since looking for them is slow."""
    yield from (_known[name] for name in BUILT_IN)
    _find_plug_ins()
    yield from [backend for name, backend in _known.items() if name not in BUILT_IN]


def find_backend(name: object) -> Backend:
    for backend in every_backend():
        if backend.name == name:
            return backend
    raise DeviceError(f"there is no back end {name!r}. The back ends are {', '.join(_known)}")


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


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise DeviceError(f"there is no kind of device {kind!r}. The kinds are {', '.join(KINDS)}")


def is_real_gpu(device: Device) -> bool:
    return device.kind == "gpu" and not device.software


def merit(device: Device) -> tuple[int, ...]:
    """Higher for the better of one back end's devices."""
    is_card = not device._adapter.integrated
    return is_real_gpu(device), not device.software, is_card, device.limits.compute_units, device.limits.memory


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
    try:
        found: Device = named_devices[spec]  # a device is its own key
        if found is spec or isinstance(spec, str):
            return found
    except (KeyError, TypeError):
        pass
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(spec, torch.device):
        if spec.type != "cuda":
            return device(spec.type)
        number = torch.cuda.current_device() if spec.index is None else spec.index
        return device(f"{'hip' if torch.version.hip else 'cuda'}:{number}")
    if not isinstance(spec, str):
        raise _no_device(spec, "it is neither a spec nor a Device")
    found = named_devices[spec] = _parse(spec)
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


def workspace_in(context: Context | None, spec: str | Device | None) -> Workspace:
    """The workspace that a call's `context` and `device` arguments name."""
    if context is None:
        return resolve(spec)._workspace()
    if not hasattr(context, "_workspace_for"):
        raise DeviceError(f"`context` must be an mc.Context, not {context!r}")
    return context._workspace_for(spec)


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
