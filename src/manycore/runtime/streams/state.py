"""The state behind a stream: the order of its work, what it waits for, and the errors that it has yet to raise.

Each piece of work gets a ticket, its number on the stream, and each block of memory remembers the tickets that use it.
A fence is recorded only when the host or another stream has to wait. The authors of a stream or a block are the threads
whose work went into it, one bit each. They decide which thread is given an error.
"""

from __future__ import annotations

import functools
import operator
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import get_ident, main_thread
from typing import TYPE_CHECKING, NamedTuple

from manycore import hal
from manycore._native import launch as native
from manycore.errors import DeviceError, Error, kernel_error
from manycore.runtime import callers, recording
from manycore.runtime.locks import exclusive, new_lock

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.memory.host import HostArray
    from manycore.runtime.memory.views import View
    from manycore.runtime.streams.stream import Stream

Handler = Callable[[Error], object]

_MAX_FENCES = 64
_MAX_NOTES = 3
_EVERYONE = -1  # as a mask of authors


class PendingError(NamedTuple):
    error: Error
    thread: int | None  # that queued the work, if that is known


class StreamState(native.StreamStateBase):
    queue: hal.Queue
    device: Device

    def __init__(self, workspace: Workspace, queue: hal.Queue, on_error: Handler | None) -> None:
        self.workspace = self.home = workspace
        self.device = workspace.device
        self.queue = queue
        self.on_error = on_error
        self.immediate, self.probe = queue.immediate, queue.probe
        self._is_on_host = self.device.has("host_memory")
        self.takes_host = queue.immediate and self._is_on_host
        self.runs_on_host = self.takes_host and not workspace.interprets
        self.bins = {} if workspace.interprets else workspace.pool.bins
        self.waited = {}
        if self.device._adapter.dlpack is not None and not self.device.has("host_memory"):
            self.handle = int(queue.native) or 1  # the native path's number for a null stream, which is HIP's default
        self._lock, self._closing = new_lock(), new_lock()
        self.closed = False
        self.lender: object = None  # the handle that a borrowed queue was made from
        self._last_mark: tuple[int, hal.Fence] | None = None
        self.given_up: int | None = None  # the last ticket when Ctrl-C ended a wait
        self.errors: list[PendingError] = []
        self.delivered = 0  # the number of errors so far
        self._claimants: list[int] = []  # threads whose errors go to no other
        self._held_prints: dict[int, list[str]] = {}  # by the thread that queued the work
        self._fences: deque[tuple[int, hal.Fence]] = deque(maxlen=_MAX_FENCES)
        self.held = deque()
        self._stream: Callable[[], Stream | None] = lambda: None
        queue.notify = self._on_report

    def has_stream(self) -> bool:
        return not self.closed and (self._stream() is not None or native.default_states.get(self.device) is self)

    def attach(self, fresh: Stream) -> Stream:
        """Gives the state's public `Stream`, which is `fresh` unless it has one already."""
        with self._lock:
            if (stream := self._stream()) is None:
                stream, fresh._state, self._stream = fresh, self, weakref.ref(fresh)
            return stream

    def abandon(self) -> None:
        """Marks it for closing, once its `Stream` is gone. The work goes on, and `Workspace.sweep` closes it later."""
        if self.lender is not None:
            with suppress(Error):  # the handle may be destroyed from now on, so this is the last use of it
                self.issued += self.is_captured()  # so that no sweep closes it during the capture
                self._last_mark = self.record()
            self.is_shared = self.is_captured()
        self.workspace.abandoned.add(self)

    def call(self, function: Callable[..., object], *args: object) -> None:
        """Makes a launch or a wait. On the host, where it may never end, closing a context doesn't wait for it."""
        if self._is_on_host:
            callers.aside(function, *args)
        else:
            function(*args)

    def note_failure(self, error: BaseException) -> None:
        """Records that a device's failure has been raised, so that it isn't reported again at exit."""
        if isinstance(error, DeviceError) and not self.closed:
            self.device._has_failed = True

    # Waiting

    def fence(self, ticket: int) -> tuple[int, hal.Fence]:
        """A fence that comes after a ticket, and the last ticket that it covers."""
        for covered, fence in tuple(self._fences):
            if covered >= ticket:
                return covered, fence
        with self._lock:  # another thread may be closing the stream
            self.workspace.check_open()
            return self._last_mark or self.record()

    def record(self, timed: bool = False) -> tuple[int, hal.Fence]:
        with self._lock:
            self.check_open()
            mark = self.issued, self.queue.record(timed)
            if not self.immediate:
                self._fences.append(mark)
            return mark

    def await_mark(self, ticket: int, fence: hal.Fence) -> None:
        try:
            self.call(fence.wait)
        except KeyboardInterrupt:
            self.given_up = self.issued
            raise
        self.reach(ticket)

    def reach(self, ticket: int) -> None:
        """Takes note that the work up to a ticket is done."""
        with self._lock:
            if not self.immediate and not self.closed:
                self._collect()
            self.completed = max(self.completed, ticket)
            while self._fences and self._fences[0][0] <= self.completed:
                self._fences.popleft()
            while self.held and self.held[0][0] <= self.completed:
                self.held.popleft()

    def poll(self, ticket: int) -> bool:
        if ticket > self.completed:
            covered, fence = self.fence(ticket)
            if not fence.done():
                return False
            self.reach(covered)
        return True

    def finish(self, ticket: int) -> None:
        """Waits on the host for a ticket, and leaves any error for later."""
        if ticket > self.completed:
            self._await(lambda: self.fence(ticket))

    def drain(self) -> None:
        """Waits for all that is in the queue, what other libraries put there too."""
        self.check_open()
        if not self.immediate:
            self._await(lambda: self._last_mark or self.record())

    def _await(self, mark: Callable[[], tuple[int, hal.Fence]]) -> None:
        try:
            self.await_mark(*mark())
        except DeviceError as error:
            self.note_failure(error)
            raise

    def drain_if_open(self) -> None:
        with self._closing:
            if not self.closed:
                self.drain()

    def synchronize(self, *views: View) -> None:
        self.drain()
        self.deliver(*(view._block for view in views))

    def follow(self, other: StreamState, ticket: int, fence: hal.Fence) -> None:
        """Holds later work until a fence of another stream, which covers that ticket, is done."""
        if self.immediate or other.device is not self.device:
            other.await_mark(ticket, fence)
            return
        self.queue.wait(fence)
        with self._lock:
            self.waited = {state: last for state, last in self.waited.items() if last > state.completed}
            self.waited[other] = max(ticket, self.waited.get(other, 0))

    def order(self, reads: tuple[View, ...], writes: tuple[View, ...]) -> None:
        """Holds later work until all earlier work that conflicts with these reads and writes is done."""
        for views, is_write in ((reads, False), (writes, True)):
            for view in views:
                view._block.check_open()
                recording.guard(view, is_write, "another library, or the host")
                for other, ticket in self.hazards(view, is_write):
                    if not recording.is_foreign():  # whose recorder orders the work
                        self.follow(other, *other.fence(ticket))
                if self.immediate and not is_write:
                    for other, _ in view._block.uses(view._low, view._high, False):
                        other.deliver(view._block)

    def settle(self, views: tuple[View, ...], explicit: bool) -> None:
        """Ends a piece of work. If the host can see its arrays, it is complete on return unless a stream was named."""
        exposed = [view._block for view in views if view._block.exposed]
        if exposed and not self.immediate and recording.current() is None:
            if explicit:
                with exclusive("in flight"):
                    native.in_flight.extend({block for block in exposed if block not in native.in_flight})
            else:
                self.synchronize(*views)

    def release_held(self) -> None:
        with self._lock:
            oldest = self.held[0][0] if self.held else 0
        self.poll(oldest)

    # Errors

    def _on_report(self) -> None:
        if not self.immediate:
            self.attention = True

    def _collect(self) -> None:
        """Shows prints and keeps faults. The caller has the lock."""
        self.attention = bool(self.errors)
        errors, output = self._read_reports()
        self.errors += [*errors, *(PendingError(failure, None) for failure in self.queue.failures())]
        self.attention |= bool(self.errors)
        _show(output)

    def _read_reports(self) -> tuple[list[PendingError], str]:
        errors = []
        prints: list[str] = []
        for report in self.queue.reports():
            program = report.kernel.owner.program
            site = program.sites[report.site]
            text = site.render(report.values)
            if report.is_fault:
                item = tuple(report.item[3 - program.rank :])
                shown = item[0] if program.rank == 1 else item
                where = f"  in kernel {program.name}, work-item {shown}, on {self.device}"
                error = kernel_error(f"{text}\n{where}\n{site.position.traceback()}")
                errors.append(PendingError(error, report.thread))
            else:
                self._held_prints.get(report.thread or get_ident(), prints).append(text)
        return errors, "".join(prints)

    @contextmanager
    def holding_prints(self) -> Iterator[list[str]]:
        """Gathers the prints of this thread's work that is waited for inside, and shows those that are left then."""
        held = self._held_prints[get_ident()] = []
        try:
            yield held
        finally:
            _show("".join(self._held_prints.pop(get_ident())))

    def reported(self) -> None:
        """Shows or raises the queue's reports, now if it runs work at once, and else before the next launch."""
        if not self.immediate:
            self.attention = True
            return
        errors, output = self._read_reports()
        _show(output)
        if errors:
            raise errors[0].error

    def fail(self, error: Error) -> None:
        if self.immediate:
            raise error
        with self._lock:
            self.errors.append(PendingError(error, get_ident()))
            self.attention = True

    def deliver(self, *read: native.BlockBase) -> None:
        """Delivers the errors of this thread's work, and of the threads whose work went into blocks that it reads."""
        if self.attention and self._raise_or_handle(functools.reduce(operator.or_, (each.authors for each in read), 0)):
            self.workspace.admit()  # nothing waits for a handler before it closes the context

    def deliver_after_wait(self, for_others: bool = False) -> None:
        """Delivers errors after a wait: to a worker thread that has queued work its own, and to any other all."""
        own = native.thread_bits.get(get_ident(), 0) & self.authors
        self.authors &= ~own
        if self.attention:
            self._raise_or_handle(_EVERYONE if for_others or not own or get_ident() == main_thread().ident else 0)

    def _raise_or_handle(self, authors: int) -> bool:
        """Raises the first error with the others as its notes, or tells whether a handler has taken any."""
        handler, is_handled = self.on_error or self.workspace.context.on_error, False
        while errors := self._take_errors(_EVERYONE, 1) if handler else self._take_errors(authors, sys.maxsize):
            if handler:
                callers.aside(handler, errors[0])
                is_handled = True
                continue
            for later in errors[1 : 1 + _MAX_NOTES]:
                errors[0].add_note(f"Later work on the stream failed too: {later}")
            if len(errors) > 1 + _MAX_NOTES:
                errors[0].add_note(f"So did {len(errors) - 1 - _MAX_NOTES} more launches")
            raise errors[0]
        return is_handled

    def _take_errors(self, authors: int, count: int) -> list[Error]:
        with self._lock:
            if not self.closed:
                self._collect()
            due = {thread for thread in {pending.thread for pending in self.errors} if self._is_due(thread, authors)}
            taken = [pending.error for pending in self.errors if pending.thread in due][:count]
            gone = set(map(id, taken))
            self.delivered += len(taken)
            self.errors = [pending for pending in self.errors if id(pending.error) not in gone]
            if taken and not self.errors:
                self.attention = False
                if not self.closed:
                    self._collect()  # what came in meanwhile must raise the flag again
            return taken

    def _is_due(self, thread: int | None, authors: int) -> bool:
        """Whether the caller gets that thread's errors."""
        if thread is None or thread == get_ident():
            return True
        if thread in self._claimants:
            return False
        return bool(native.thread_bits.get(thread, _EVERYONE) & authors) or thread not in native.stacks(0)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keeps this thread's errors from other threads during the block, for a call that raises its own."""
        me = get_ident()
        self._claimants.append(me)
        try:
            yield
        finally:
            self._claimants.remove(me)

    def check_open(self) -> None:
        self.workspace.check_open()
        if self.closed:
            raise DeviceError(f"this stream on {self.device} is closed")

    def prepare(self) -> None:
        """Raises whatever must stop new work: a closed stream or context, or an earlier error."""
        self.workspace.admit()
        self.check_open()
        self.deliver()

    def close(self) -> None:
        """Waits for the work and frees the queue. Errors stay to be delivered."""
        with self._closing:
            if self.closed:
                return
            try:
                mark = self._last_mark or self.record()
                self.await_mark(*mark)
                self._last_mark = mark
                for profile in tuple(native.profiles):
                    profile._resolve(self)
            except Error as error:
                self.errors.append(PendingError(error, None))
                self.attention = True
            with self._lock:
                self.disable()
                self.closed = True
                self.reach(self.issued)
            self.queue.close()
            self.queue.notify = None

    def forget_parent(self) -> None:
        """Drops, in a forked child, the work and errors that belong to the parent."""
        if self.device._forked:
            self.disable()
        elif not self.closed:
            self.queue.reports()
            self.errors, self.attention = [], False
            self._claimants = [thread for thread in self._claimants if thread == get_ident()]
            self._fences.clear()
            self.completed = self.issued

    def disable(self) -> None:
        """Keeps the native paths away from the stream."""
        self.home, self.bins, self.waited, self.probe = None, {}, {}, 0


def check_handler(on_error: object) -> None:
    if on_error is not None and not callable(on_error):
        raise DeviceError(f"`on_error` must be a function that takes the error, not {on_error!r}")


def _show(output: str) -> None:
    if output:
        print(output, end="")


def wait_for(view: View, writes: bool) -> None:
    """Waits on the host until it may read, or write, a view. Raises the errors of the work that it waited for."""
    recording.refuse("a view of an array for NumPy or another library")
    recording.guard(view, writes, "a view for NumPy or another library")
    view._block.check_open()
    _finish(view._block.uses(view._low, view._high, writes), view._block)


def wait_for_host(array: HostArray, writes: bool) -> None:
    """Waits likewise for a host array, which may be a view of an `Array` that was given to a stream."""
    for block in tuple(native.in_flight):
        low, high = native.span(native.host_address(array), array.shape, array.strides, array.itemsize)
        shift = block.address - block.host_address
        _finish(block.uses(low + shift, high + shift, writes), block)
        if all(state.poll(ticket) for state, ticket in block.uses()):
            with exclusive("in flight"):
                # Another thread may have launched while this one polled.
                if block in native.in_flight and all(ticket <= state.completed for state, ticket in block.uses()):
                    native.in_flight.remove(block)


def _finish(uses: Iterable[tuple[StreamState, int]], block: native.BlockBase) -> None:
    for state, ticket in uses:
        state.finish(ticket)
        state.deliver(block)
