"""Commands in the graphs that other libraries capture from their streams, as PyTorch does.

Such a graph is replayed without our knowledge, on any stream and any number of times. So it has a page for faults to
itself, whose slots are used round and round.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from manycore import hal
from manycore._native.cudalike import completed_faults
from manycore.backends.common.cudalike.context import CudalikeContext
from manycore.backends.common.cudalike.modules import CompiledKernel
from manycore.backends.common.cudalike.nodes import SERIAL_BYTES, FixedCopy, Reporting, fix
from manycore.compiler.targets.gpu import reports
from manycore.errors import DeviceError, LaunchError

_SLOT_BYTES = 8 * reports.SLOT_WORDS


def refuse(what: str) -> LaunchError:
    return LaunchError(
        f"{what} is impossible while another library is capturing the stream in a graph. "
        "Do it before the capture, or after a replay"
    )


class LateFence(hal.Fence):
    """Stands for the earlier work of a stream that is being captured, where an event would join the graph instead."""

    def __init__(self, is_captured: Callable[[], bool], record: Callable[[], hal.Fence]) -> None:
        self._is_captured, self._record = is_captured, record
        self._fence: hal.Fence | None = None

    def placed(self) -> hal.Fence:
        if self._fence is None:
            if self._is_captured():
                raise refuse("waiting for a stream")
            self._fence = self._record()
        return self._fence

    def done(self) -> bool:
        return (self._fence is not None or not self._is_captured()) and self.placed().done()

    def wait(self) -> None:
        self.placed().wait()

    def seconds_since(self, earlier: hal.Fence) -> float:
        raise refuse("timing")


class StreamCapture(hal.Capture):
    def __init__(self, context: CudalikeContext, stream: int, number: int) -> None:
        self._context, self._number = context, number
        self._first = self._last = stream  # on which it was found, and which has its latest command
        self.streams = {stream}  # on which it has been found
        self._is_open = True
        self._owned = ExitStack()
        self._next: Reporting | None = None
        self._read = 0  # of the faults so far
        self._kernels: dict[int, hal.Kernel] = {}
        self._lock = threading.RLock()
        self.closed = False
        self._flag = context.watch_graph(stream)

    def is_open(self) -> bool:
        if self._is_open:
            is_captured, number = self._context.capture_of(self._first)
            self._is_open = is_captured and number in (None, self._number)
        return self._is_open

    def hides(self, stream: int) -> bool:
        return self._context.hides_events and stream in self.streams and self.is_open()

    def add(self, command: hal.Command, queues: Sequence[Any]) -> None:
        fixed = fix(self._context, command)
        if fixed is None:
            assert isinstance(command, hal.LaunchCommand) and isinstance(command.kernel, CompiledKernel)
            why = "prints" if command.kernel.prints else "has so vast a grid"
            raise LaunchError(
                f"a kernel that {why} can't be captured in another library's graph. `mc.capture` takes it"
            )
        context = self._context
        with self._lock:
            for queue in queues:
                self._move_to(queue.native)
            if isinstance(fixed, FixedCopy):
                context.copy(self._last, fixed.target, fixed.source, fixed.size)
            else:
                reporting = None
                if fixed.faults:
                    assert fixed.number is not None and isinstance(command, hal.LaunchCommand)
                    self._kernels[fixed.number], reporting = command.kernel, self._take_serial()
                for node in fixed.nodes(reporting):
                    queues[-1].launch_node(node)
            for queue in queues:
                self._move_to(queue.native)

    def _move_to(self, stream: int) -> None:
        """Orders a branch of the graph after the last one, since the commands share their page and temporary arrays."""
        if stream != self._last:
            event = self._context.create_event(timed=False)
            self._owned.callback(self._context.destroy_event, event)
            self._context.record_event(event, self._last)
            self._context.wait_in_stream(stream, event)
            self._last = stream

    def _take_serial(self) -> Reporting:
        last = self._next or self._open_page()
        self._next = last._replace(serial=last.serial + 1)
        return last

    def _open_page(self) -> Reporting:
        context = self._context
        counters = context.allocate(reports.HEADER_BYTES, "device")
        self._owned.callback(context.release, counters, "device")
        page = context.allocate(reports.QUIET_BYTES, "pinned")
        self._owned.callback(context.release, page, "pinned")
        ctypes.memset(page, 0, reports.HEADER_BYTES)
        aside = context.create_stream()  # the count of faults is cleared once, and not at each replay
        try:
            context.clear(aside, counters, reports.HEADER_BYTES)
            context.synchronize_stream(aside)
        finally:
            context.destroy_stream(aside)
        context.clear(self._last, counters, SERIAL_BYTES)
        return Reporting(counters, page, 1)

    def has_faults(self) -> bool:
        with self._lock:
            return self._count() != self._read

    def _count(self) -> int:
        self._context.fork_guard.check()  # a child does not inherit the page
        return completed_faults(self._next.page) if self._next else self._read

    def take_faults(self) -> list[hal.Report]:
        """Those since the last call, or as many of the latest as the page still has."""
        with self._lock:
            end = self._count()
            if not self._next or end == self._read:
                return []
            slots = ctypes.string_at(self._next.page + reports.HEADER_BYTES, reports.FAULT_SLOTS * _SLOT_BYTES)
            # A replay may have gone on to overwrite the oldest, and be in the middle of one more.
            whole = reports.FAULT_SLOTS - 1 - (self._count() - end) % 2**32
            if whole <= 0:
                return []
            first = end - min((end - self._read) % 2**32, whole)
            starts = [number % reports.FAULT_SLOTS * _SLOT_BYTES for number in range(first, end)]
            records = [reports.fault_in(slots[start : start + _SLOT_BYTES]) for start in starts]
            self._read = end
            return [hal.Report(self._kernels[each.kernel], each.site, each.item, each.values, True) for each in records]

    def is_needed(self) -> bool:
        return self._flag is None or not ctypes.c_int.from_address(self._flag).value or self.has_faults()

    def close(self) -> None:
        with self._lock:
            self.closed, self._is_open, self._next = True, False, None
            self._owned.close()


class Captures:
    """Those of one device, by the driver's numbers."""

    def __init__(self, context: CudalikeContext) -> None:
        self._context = context
        self._known: Mapping[int, StreamCapture] = {}  # replaced, never changed
        self._lock = threading.RLock()

    def of(self, stream: int) -> StreamCapture | None:
        is_captured, number = self._context.capture_of(stream)
        if not is_captured:
            return None
        if number is None:
            raise DeviceError("an earlier error has spoilt the other library's capture of this stream. End it first")
        with self._lock:
            if number not in self._known:
                others = {key: each for key, each in self._known.items() if not each.closed}
                self._known = {**others, number: StreamCapture(self._context, stream, number)}
            self._known[number].streams.add(stream)
            return self._known[number]

    def hide(self, stream: int) -> bool:
        """It doesn't ask the stream, which its owner may have destroyed."""
        return bool(self._known) and any(each.hides(stream) for each in self._known.values())

    def has_faults(self) -> bool:
        return bool(self._known) and any(each.has_faults() for each in self._known.values())

    def take_faults(self) -> list[hal.Report]:
        return [report for each in self._known.values() for report in each.take_faults()]
