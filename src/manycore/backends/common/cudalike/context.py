"""What CUDA and HIP both offer on one device, under different names."""

from __future__ import annotations

import ctypes
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from manycore import forks, hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike.signatures import KernelSignature
from manycore.errors import DeviceError, Error

_log = logging.getLogger("manycore")

# A wait that outlasts the spin sleeps between its queries, for a small share of the time that it has taken.
_SPIN_SECONDS, _LATENESS, _LONGEST_SLEEP = 0.02, 0.005, 0.001


def can_be_interrupted() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class ForkGuard:
    """Refuses calls in a forked child, since neither driver survives `fork`."""

    def __init__(self, vendor: str) -> None:
        self.started = False
        self.forked = False
        self.message = (
            f"{vendor} can't be used in a process that was forked after {vendor} had started. "
            'Start the process with multiprocessing\'s "spawn" or "forkserver" method, or use the "cpu" device in it'
        )
        forks.register(after_in_child=self._note_fork)

    def check(self) -> None:
        if self.forked:
            raise DeviceError(self.message)

    def call(self, check: Callable[[int, str], None], function: Callable[..., Any], *arguments: object) -> Any:
        """Calls the driver, and gives nothing, one result, or a list of several. `check` raises for a status."""
        self.check()
        status, *results = function(*arguments)
        if status:
            check(status, function.__name__)
        return results[0] if len(results) == 1 else results

    def _note_fork(self) -> None:
        self.forked = self.started


class DriverFunctions(NamedTuple):
    """The fields of `gpu_driver` in native/cudalike/driver.h. The functions are addresses."""

    home: int
    launch: int
    is_capturing: int
    exchange_mode: int
    get_context: int = 0
    push_context: int = 0
    pop_context: int = 0
    get_device: int = 0
    set_device: int = 0


class KernelNode(NamedTuple):
    """One call of the driver's launch. The last axis of `blocks` and `block` is x."""

    function: int
    parameters: bytes
    blocks: hal.Triple
    block: hal.Triple
    shared: int = 0  # bytes of dynamic shared memory

    @contextmanager
    def extra(self, end: int) -> Iterator[int]:
        """The address of the list that passes the parameters as one buffer. `end` is the driver's mark for its end."""
        data = ctypes.create_string_buffer(self.parameters, len(self.parameters))
        size = ctypes.c_size_t(len(self.parameters))
        marks = (ctypes.c_void_p * 5)(1, ctypes.addressof(data), 2, ctypes.addressof(size), end)
        yield ctypes.addressof(marks) if self.parameters else 0


class CudalikeContext(ABC):
    """One device of a driver. Each method makes it current for its own calls, and then restores the thread's own.

    Memory, streams, events, modules and functions are named by their addresses. With unified addressing, one address
    names pinned or unified memory on both the host and the device.
    """

    default_stream: int  # the one that PyTorch and CuPy use too
    widest_grid: int  # the most work-items on one axis of a native launch
    hides_events = False  # whether any use of a stream's earlier events spoils a capture of it
    fork_guard: ForkGuard
    launcher: DriverFunctions
    event_waits: tuple[int, int]  # the addresses of the functions that query an event and wait for one

    def __init__(self, name: str) -> None:
        self.name = name
        self.closed = False
        self._owed: list[tuple[Callable[..., Any], int]] = []

    def _check_open(self) -> None:
        if self.closed:
            raise DeviceError(f"the context of {self.name} is closed")

    @contextmanager
    def current(self) -> Iterator[None]:
        self._check_open()
        previous = self.enter()
        # In the usual mode, allocating or asking about an event would spoil another library's capture of any stream.
        mode = native.RELAXED
        try:
            mode = native.exchange_mode(self.launcher, mode)
            yield
        finally:
            if mode != native.RELAXED:
                native.exchange_mode(self.launcher, mode)
            self.leave(previous)

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self.current():
            return self.invoke(function, *arguments)

    def free(self, function: Callable[..., Any], handle: int) -> None:
        """Gives something back, and never raises. If the device can't be made current, the next call tries again."""
        self._owed.append((function, handle))
        self._settle()

    def close(self) -> None:
        self._settle()
        self.closed = True

    def _settle(self) -> None:
        # Another thread may take the last debt.
        with suppress(Error, IndexError), self.current():
            while self._owed:
                try:
                    self.invoke(*self._owed.pop())
                except Error as error:  # the device is broken, and nothing can be done
                    _log.debug("%s", error)

    def await_event(self, event: int) -> None:
        """The main thread polls, so that signals' handlers get their turn. The driver's own wait spins too."""
        if not can_be_interrupted():
            return self.synchronize_event(event)
        start, spin = time.monotonic(), _SPIN_SECONDS
        while True:
            self._check_open()
            self.fork_guard.check()
            status, refusals = native.await_event(self.launcher, self.event_waits, event, spin)
            if refusals:
                self.forget_error()
            if status != native.NOT_READY:
                return self.check_wait(status) if status else None
            spin = 0
            time.sleep(min((time.monotonic() - start) * _LATENESS, _LONGEST_SLEEP))

    def forget_error(self) -> None:
        """Clears the thread's last error, if the driver keeps one."""
        return

    @abstractmethod
    def check_wait(self, status: int) -> None: ...

    @abstractmethod
    def enter(self) -> Any:
        """Makes the device current, and gives what `leave` needs to undo that."""

    @abstractmethod
    def leave(self, previous: Any) -> None: ...

    @abstractmethod
    def invoke(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Calls a function of the vendor's bindings, and raises if it fails."""

    @abstractmethod
    def raise_launch_error(self, status: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def allocate(self, size: int, kind: hal.MemoryKind) -> int:
        """The host sees a running kernel's fenced writes to pinned memory."""

    @abstractmethod
    def release(self, address: int, kind: hal.MemoryKind) -> None: ...

    @abstractmethod
    def copy(self, stream: int, target: int, source: int, size: int, event: int = 0) -> None:
        """Copies in the stream's order, and then records the event, if any. It may return before the copy is done."""

    @abstractmethod
    def clear(self, stream: int, address: int, size: int) -> None: ...

    @abstractmethod
    def create_stream(self) -> int:
        """One that is not ordered with the default stream."""

    @abstractmethod
    def borrow_stream(self, stream: Any) -> int:
        """The handle of another library's stream, which must be one of this device."""

    @abstractmethod
    def destroy_stream(self, stream: int) -> None: ...

    @abstractmethod
    def synchronize_stream(self, stream: int) -> None: ...

    @abstractmethod
    def wait_in_stream(self, stream: int, event: int) -> None: ...

    @abstractmethod
    def create_event(self, timed: bool) -> int: ...

    @abstractmethod
    def destroy_event(self, event: int) -> None: ...

    @abstractmethod
    def record_event(self, event: int, stream: int) -> None: ...

    @abstractmethod
    def is_reached(self, event: int) -> bool: ...

    @abstractmethod
    def synchronize_event(self, event: int) -> None: ...

    @abstractmethod
    def milliseconds_between(self, start: int, end: int) -> float: ...

    @abstractmethod
    def load_module(self, image: bytes) -> int: ...

    @abstractmethod
    def unload_module(self, module: int) -> None: ...

    @abstractmethod
    def function(self, module: int, symbol: str) -> tuple[int, int]:
        """A kernel's handle, and the most work-items that its registers and launch bounds allow in a group."""

    @abstractmethod
    def allow_shared_memory(self, function: int, size: int) -> int:
        """Gives the most dynamic shared memory that a kernel can have, and lets it take `size` if that is within."""

    @abstractmethod
    def parameter_offsets(self, function: int, signature: KernelSignature) -> list[int]:
        """Finds each parameter's offset in the buffer that a launch passes."""

    @abstractmethod
    def create_graph(self) -> int:
        """The device must be current for this, and for the methods that add to the graph and instantiate it."""

    @abstractmethod
    def add_clear(self, graph: int, address: int, size: int) -> int:
        """Gives the new node, which is the graph's first."""

    @abstractmethod
    def add_copy(self, graph: int, after: int | None, target: int, source: int, size: int) -> int: ...

    @abstractmethod
    def add_launch(self, graph: int, after: int | None, node: KernelNode) -> int: ...

    @abstractmethod
    def instantiate(self, graph: int) -> int:
        """Gives the executable graph, which needs nothing more of `graph`."""

    @abstractmethod
    def destroy_graph(self, graph: int) -> None: ...

    @abstractmethod
    def launch_graph(self, executable: int, stream: int) -> None: ...

    @abstractmethod
    def destroy_executable(self, executable: int) -> None:
        """Its launches still run to their end."""

    @abstractmethod
    def capture_of(self, stream: int) -> tuple[bool, int | None]:
        """Whether the stream is being captured, and the capture's number unless an error has spoilt it."""

    def watch_graph(self, stream: int) -> int | None:
        """The address of an int that is set once the stream's capture can never run again, if the driver can tell."""
        return None


def address_of(place: hal.Memory, offset: int) -> int:
    return (place.pointer or 0) + offset


def stream_handle(stream: Any, vendor: str) -> int:
    """Gives a stream's handle, and refuses what can't be one, as CUDA would crash. 0, 1 and 2 are default streams."""
    handle = stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream
    if type(handle) is not int or not (0 <= handle <= 2 or (1 << 16 <= handle < 2**63 and handle % 8 == 0)):
        raise DeviceError(f"{stream!r} is no {vendor} stream: pass its address, or an object with `__cuda_stream__`")
    return handle
