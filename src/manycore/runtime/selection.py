"""The device and the streams that the user has made current, in this thread or asyncio task."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from manycore._native.launch import selection as _variable

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.streams.state import StreamState
    from manycore.runtime.streams.stream import Stream


class _Selection(NamedTuple):
    """Never changed, since tasks share it. The native launch path reads the first two fields."""

    device: Device | None
    states: dict[Device, StreamState]
    outer: _Selection | None = None
    stream: Stream | None = None  # keeps its stream open


_NOTHING = _Selection(None, {})


def _now() -> _Selection:
    current: _Selection = _variable.get(_NOTHING)
    return current


def chosen_device() -> Device | None:
    return _now().device


def choose(device: Device | None) -> None:
    _variable.set(_now()._replace(device=device))


def push(device: Device, stream: Stream | None = None) -> None:
    outer = _now()
    states = outer.states if stream is None else {**outer.states, device: stream._state}
    _variable.set(_Selection(device, states, outer, stream))


def pop() -> None:
    _variable.set(_now().outer or _NOTHING)
