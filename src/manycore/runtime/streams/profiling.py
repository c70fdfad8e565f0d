"""Times kernels and copies by the devices' clocks, and compiles by the host's."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from manycore._native.launch import profiles
from manycore.errors import DeviceError
from manycore.runtime.locks import exclusive

if TYPE_CHECKING:
    from manycore.hal import Fence
    from manycore.runtime.devices.device import Device
    from manycore.runtime.streams.state import StreamState

_MAX_PENDING = 4096  # of one stream. Beyond it the profile waits, so that the driver's events are reused
_UNTIMED = nullcontext()


class ProfileRecord(NamedTuple):
    kind: str  # "kernel", "copy" or "compile"
    name: str
    device: str
    stream: int | None  # numbered within the profile, as they are first used; None for a compile
    start: float  # in seconds since the profile began
    seconds: float
    bytes: int = 0  # that a copy moved


class _Interval(NamedTuple):
    kind: str
    name: str
    size: int
    start: Fence
    stop: Fence


class Profile:
    """Records the work of every thread while it is entered."""

    __module__ = "manycore"

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._records: list[ProfileRecord] = []
        self._pending: dict[StreamState, list[_Interval]] = {}
        self._streams: dict[StreamState, int] = {}

    def __enter__(self) -> Profile:
        profiles.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        profiles.remove(self)
        self._resolve_all()

    def _add(self, state: StreamState, span: _Interval) -> None:
        with exclusive(self):
            self._streams.setdefault(state, len(self._streams))
            pending = self._pending.setdefault(state, [])
            pending.append(span)
        if len(pending) >= _MAX_PENDING:
            self._resolve(state)

    def _resolve(self, state: StreamState) -> None:
        with exclusive(self):
            spans = self._pending.pop(state, None)
        if not spans or state.device._forked:
            return
        # A fence that has just been waited for ties the device's clock to the host's.
        ticket, anchor = state.record(timed=True)
        anchor.wait()
        now = time.perf_counter() - self._began
        state.reach(ticket)
        for kind, name, size, start, stop in spans:
            began, seconds = max(now - anchor.seconds_since(start), 0.0), stop.seconds_since(start)
            self._records.append(
                ProfileRecord(kind, name, str(state.device), self._streams[state], began, seconds, size)
            )

    def _resolve_all(self) -> None:
        for state in list(self._pending):
            self._resolve(state)

    @property
    def records(self) -> list[ProfileRecord]:
        """The records, in the order in which they started. It waits for the work that is still pending."""
        self._resolve_all()
        return sorted(self._records, key=lambda record: record.start)

    def table(self) -> str:
        """A row for each kind, name and device, the costliest first."""
        groups: dict[tuple[str, str, str], list[ProfileRecord]] = {}
        for record in self.records:
            groups.setdefault((record.kind, record.name, record.device), []).append(record)
        totals = {key: sum(record.seconds for record in records) for key, records in groups.items()}
        rows = [("kind", "name", "device", "count", "total ms", "mean ms", "GB/s")]
        for key in sorted(groups, key=totals.__getitem__, reverse=True):
            count, total, size = len(groups[key]), totals[key], sum(record.bytes for record in groups[key])
            rate = f"{size / total / 1e9:.2f}" if size and total else ""
            rows.append((*key, str(count), f"{1000 * total:.3f}", f"{1000 * total / count:.4f}", rate))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>>>>", widths, strict=True))
        return "\n".join(layout.format(*row).rstrip() for row in rows)

    def export_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes Chrome's JSON trace format, which Perfetto opens: a process for a device, a thread for a stream."""
        import json

        records = self.records
        processes = {device: n + 1 for n, device in enumerate(dict.fromkeys(record.device for record in records))}
        events: list[dict[str, Any]] = []
        tracks = {}
        for record in records:
            track = {"pid": processes[record.device], "tid": 0 if record.stream is None else record.stream + 1}
            tracks[record.device, record.stream] = track
            times = {"ts": 1e6 * record.start, "dur": 1e6 * record.seconds}
            details = {"bytes": record.bytes} if record.bytes else {}
            events.append({"ph": "X", "name": record.name, "cat": record.kind, **track, **times, "args": details})
        for (device, stream), track in tracks.items():
            title = "compiler" if stream is None else f"stream {stream}"
            events.append({"ph": "M", "name": "process_name", **track, "args": {"name": device}})
            events.append({"ph": "M", "name": "thread_name", **track, "args": {"name": title}})
        try:
            with open(path, "w", encoding="utf-8") as file:
                json.dump({"traceEvents": events, "displayTimeUnit": "ms"}, file)
        except OSError as error:
            raise DeviceError(f"the trace can't be written: {error}") from None


def profile() -> Profile:
    """`with mc.profile() as p:` times the kernels, copies and compiles of the block."""
    return Profile()


def timed(state: StreamState, kind: str, name: str, size: int = 0) -> AbstractContextManager[None]:
    return _timed(state, kind, name, size) if profiles else _UNTIMED


@contextmanager
def _timed(state: StreamState, kind: str, name: str, size: int) -> Iterator[None]:
    start = state.queue.record(timed=True)
    yield
    span = _Interval(kind, name, size, start, state.queue.record(timed=True))
    for each in tuple(profiles):
        each._add(state, span)


def note_compile(name: str, device: Device, start: float, seconds: float) -> None:
    for each in tuple(profiles):
        each._records.append(ProfileRecord("compile", name, str(device), None, max(start - each._began, 0.0), seconds))
