"""The contract between the runtime and a back end.

A back end only talks to its driver. Validation, pooling, ordering, staging, caching and the delivery of errors happen
once, in the runtime, which passes down nothing that it has not checked. Any method may be called from any thread, and
fails with one of `manycore.errors`, leaving nothing behind.
"""

from __future__ import annotations

import functools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from manycore._native.launch import pack_steps, repeat
from manycore.errors import DeviceError, Error

if TYPE_CHECKING:
    import numpy as np

    from manycore.compiler.ir import Program
    from manycore.compiler.signature import Options

MemoryKind = Literal["device", "pinned", "unified"]
Triple = tuple[int, int, int]  # padded with leading ones; the last axis is the native x


@dataclass(frozen=True)
class Limits:
    memory: int  # in bytes, like the next three
    allocation: int
    shared_memory: int
    alignment: int  # of every allocation
    group_items: int
    group_shape: Triple
    group_counts: Triple  # binds native programs only: a back end splits a kernel's larger grid itself
    compute_units: int


@dataclass(frozen=True)
class Adapter:
    """A device that has been found, and not opened."""

    name: str
    kind: Literal["cpu", "gpu", "accelerator"]
    platform: str
    limits: Limits
    features: frozenset[str]  # from `manycore.features`
    languages: frozenset[str] = frozenset()  # of the native programs that it builds
    software: bool = False  # never the default device
    dlpack: tuple[int, int] | None = None  # DLPack's device type and number, if its memory can be exported
    native: Any = None
    platform_native: Any = None
    # It runs kernels as Python, through `Queue.interpret`, and compiles nothing. It has the feature "host_memory".
    interprets: bool = False
    # Of a GPU. The runtime reaches each vendor's GPUs through the first back end that has any, and prefers a card.
    vendor: int | None = None  # the PCI vendor ID
    integrated: bool = False  # it is part of the processor, and uses the host's memory
    knows_memory: bool = True  # else `limits.memory` is a stand-in, and the device may have far more


@dataclass(eq=False)
class Memory:
    """One allocation. The address of its byte n, in an argument block, is `(pointer or 0) + n`."""

    handle: Any
    size: int
    kind: MemoryKind
    pointer: int | None = None  # on the device, where it has pointers
    host_pointer: int | None = None  # where the host can reach it


class Span(NamedTuple):
    """The bytes of an array that a native kernel takes."""

    memory: Memory
    offset: int
    size: int


@dataclass(frozen=True)
class Source:
    """A native program."""

    text: str | bytes
    language: str
    options: tuple[str, ...] = ()
    includes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Parameter:
    """A parameter of a native kernel. What the back end can't read from the program is None."""

    name: str | None
    is_array: bool | None
    dtype: np.dtype[Any] | None  # of the scalar, or of the array's elements
    size: int | None = None  # of a scalar, in bytes
    constant: bool = False
    any_sign: bool = False  # the program doesn't tell whether the integers of `dtype` are signed


@dataclass(frozen=True)
class Report:
    """A fault or a print, from the site of that index in the program's `sites`."""

    kernel: Kernel
    site: int
    item: Triple
    values: Sequence[int]
    is_fault: bool
    thread: int | None = None  # `threading.get_ident()` in the launch. Without it, a fault goes to any thread


@dataclass(frozen=True)
class Call:
    """A launch as Python values, for a device that interprets. The front end has accepted it."""

    function: Callable[..., object]
    options: Options
    arguments: tuple[object, ...]  # one for each parameter, in the code's order. Every array is a NumPy view
    grid: tuple[int, ...]  # with the launch's own number of axes; never empty
    group: tuple[int, ...]  # likewise: the launch's, or the one that manycore picked
    program: Program
    device: str  # its spec, for messages


class Kernel:
    """Loaded code, valid until its module is unloaded."""

    parameters: Sequence[Parameter] | None = None  # of a native kernel, where they can be read
    takes_spans = False  # `launch_native` gets each array as a `Span`, which has its size too
    # A capsule that holds the `mc_entry` of native/include/entry.h, to launch without passing through Python.
    entry: object | None = None
    owner: Any = None  # the runtime's own record of this kernel

    @property
    def tuned(self) -> list[str]:
        """What each tuning has settled on, in words, the latest first. An empty one is the first compile."""
        return []


class LaunchCommand(NamedTuple):
    """The arguments of `Queue.launch`. Likewise the next two."""

    kernel: Kernel
    words: bytes
    memories: Sequence[Memory | None]
    group: Triple | None


class NativeLaunchCommand(NamedTuple):
    kernel: Kernel
    arguments: Sequence[bytes | tuple[Memory, int]]
    grid: Triple
    group: Triple


class CopyCommand(NamedTuple):
    target: Memory
    target_offset: int
    source: Memory
    source_offset: int
    size: int


Command = LaunchCommand | NativeLaunchCommand | CopyCommand
Check = Callable[[bool], None]


class CommandList:
    """Commands for one queue, which may get them many times. Their memory and code stay valid while it does."""

    def __init__(self, commands: Iterable[Command]) -> None:
        self.commands = tuple(commands)
        self.prepared: Any = None  # where the queue keeps what it has worked out from them


class Shelf(NamedTuple):
    """A place in the disk cache that belongs to one kernel on one device."""

    fetch: Callable[[], bytes | None]
    store: Callable[[bytes], None]


class Module(ABC):
    @abstractmethod
    def kernel(self, name: str | None = None) -> Kernel:
        """A native program's kernel by name, or the one kernel of a module that was compiled from IR."""

    def kernel_with_shared_memory(self, name: str, size: int) -> Kernel:
        """A native program's kernel, whose launches give each group so many bytes of dynamic shared memory."""
        raise DeviceError("`shared_memory` is only for CUDA, HIP and PTX programs. Declare the array's size instead")

    def tune(self, program: Program, shelf: Shelf) -> None:
        """Allows the kernel to replace its code by faster code for the same program, which is at the high level."""
        return None

    @abstractmethod
    def unload(self) -> None:
        """Frees the code. No launch of it is pending."""


class Fence(ABC):
    """A point in a queue."""

    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def seconds_since(self, earlier: Fence) -> float:
        """By the device's clock. Both fences are timed and done."""


class Capture(ABC):
    """A graph that another library is capturing from its streams, or has captured."""

    @abstractmethod
    def is_open(self) -> bool:
        """Whether it is still being captured."""

    @abstractmethod
    def hides(self, stream: Any) -> bool:
        """Whether it keeps the host from waiting even for the earlier fences of this `Queue.native`."""

    @abstractmethod
    def add(self, command: Command, queues: Sequence[Queue]) -> None:
        """Adds a command after the earlier ones, and in the order of each of these queues, which are in the capture.

        Its faults are among the `reports` of whichever queue of the device is asked first.
        """

    @abstractmethod
    def is_needed(self) -> bool:
        """Whether it may yet run, or has faults to report. Its memory and code stay valid for so long."""

    @abstractmethod
    def close(self) -> None: ...


class Queue(ABC):
    """Runs work in order, beside the caller. The runtime keeps memory and code alive until their work is done."""

    native: Any = None
    # What `Kernel.entry` takes to name this queue, as an address. None if launches must go through `launch`.
    # It may differ from thread to thread.
    entry_handle: int | None = None
    probe: int = 0  # the address of an `mc_probe`, if other libraries can capture the device's streams in graphs
    immediate: bool = False  # all work is done, in the caller, by the time its method returns
    # Set by the runtime. A queue that learns of reports may call it, from any thread, so that the next launch asks.
    notify: Callable[[], None] | None = None

    @abstractmethod
    def write(self, target: Memory, offset: int, host_address: int, size: int) -> None:
        """Copies from the host, and returns once the host's bytes may change."""

    @abstractmethod
    def read(self, host_address: int, source: Memory, offset: int, size: int) -> None:
        """Copies to the host, and returns once the bytes are there."""

    @abstractmethod
    def copy(self, target: Memory, target_offset: int, source: Memory, source_offset: int, size: int) -> None:
        """Copies within the device. The ranges don't overlap."""

    @abstractmethod
    def launch(self, kernel: Kernel, words: bytes, memories: Sequence[Memory | None], group: Triple | None) -> None:
        """Runs a kernel that was compiled from IR, over a grid that is not empty.

        `words` is the argument block of `compiler.signature`. `memories` has one entry for each global buffer: None
        for an empty array, and for memory that the back end did not allocate. Unless the program is cooperative,
        `group` is only a hint.
        """

    @abstractmethod
    def launch_native(
        self, kernel: Kernel, arguments: Sequence[bytes | tuple[Memory, int]], grid: Triple, group: Triple
    ) -> None:
        """Runs a native kernel. An argument is a scalar's bytes, or memory with an offset."""

    def submit(self, commands: CommandList, times: int, check: Check) -> None:
        """Runs the commands in order, so many times over. By default it is a loop over the methods above.

        An immediate queue calls `check(True)` after each launch that may have reported. Every queue calls
        `check(False)` about once in a thousand commands, holding no lock. What `check` raises ends the submission.
        """
        handle = self.entry_handle
        if commands.prepared is None:
            commands.prepared = pack_steps(tuple(self._step(each, handle) for each in commands.commands))
        repeat(commands.prepared, times, handle or 0, check, self.immediate)

    def _step(self, command: Command, handle: int | None) -> object:
        """The command as native/launch/repeat.c takes it."""
        if isinstance(command, CopyCommand):
            return functools.partial(self.copy, *command)
        if isinstance(command, NativeLaunchCommand):
            return functools.partial(self.launch_native, *command)
        if handle is None or command.kernel.entry is None:
            return functools.partial(self.launch, *command)
        return command.kernel.entry, command.words, command.group and struct.pack("3q", *command.group)

    def share(self) -> bool:
        """Called once another library has `native`. Tells whether that could capture it."""
        return False

    def capture(self) -> Capture | None:
        """The capture that a shared queue is in, as the same object for as long as that lasts."""
        return None

    def interpret(self, call: Call) -> None:
        """Runs a kernel as Python, at once, if the adapter interprets. A fault is raised as a `KernelError`."""
        raise DeviceError("this device doesn't interpret kernels")

    @abstractmethod
    def record(self, timed: bool = False) -> Fence: ...

    @abstractmethod
    def wait(self, fence: Fence) -> None:
        """Holds later work until a fence of the same device is done."""

    @abstractmethod
    def reports(self) -> list[Report]:
        """Takes the prints and faults that are known, oldest first, without waiting for any work.

        Those of all work before a done fence are known. A launch reports at most one fault. A fault ends only its own
        launch: later launches run.
        """

    def failures(self) -> list[Error]:
        """Takes the errors of queued work that could not run, which are known and delivered as faults are."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Frees the queue. It is idle."""


class Device(ABC):
    """An opened adapter."""

    native: Any = None  # the driver's context

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """All that decides a binary, beyond its source: the target's features, the compiler's and driver's versions."""

    def source_fingerprint(self, source: Source) -> str:
        """What else decides the binary of this native program, such as the version of a separate compiler."""
        return ""

    def synchronize(self) -> None:
        """Waits for other libraries' work on the device too. Needed only where they can borrow its memory."""
        return None

    def halt(self) -> None:
        """Python is ending: stops the work that is left, if the device can. The thread that calls may launch again."""
        return None

    def reuse(self, memory: Memory) -> None:
        """Tells a device that interprets that `memory` goes to a new array, so that its bytes are unset."""
        return None

    def touch(self, view: np.ndarray[Any, Any]) -> None:
        """Tells a device that interprets that the host has set these elements of its memory, or now may."""
        return None

    @abstractmethod
    def allocate(self, size: int, kind: MemoryKind) -> Memory:
        """At least one byte, of a kind that the features declare. Raises `OutOfMemoryError` when there is no room."""

    @abstractmethod
    def release(self, memory: Memory) -> None: ...

    @abstractmethod
    def free_memory(self) -> int | None:
        """The device's free memory in bytes, or None if the driver doesn't tell."""

    @abstractmethod
    def compile(self, source: Program | Source) -> bytes:
        """A binary for `load` and the disk cache. Raises `CompileError`, with the compiler's log."""

    @abstractmethod
    def load(self, binary: bytes, source: Program | Source) -> Module: ...

    @abstractmethod
    def queue(self, default: bool = False, native: Any = None) -> Queue:
        """A new queue, the device's default one, or one that borrows the driver's own handle `native`."""

    @abstractmethod
    def close(self) -> None:
        """Frees the driver's context. Its memory, modules and queues are gone already."""


class Driver(ABC):
    """A back end. Making one loads nothing."""

    @abstractmethod
    def adapters(self) -> list[Adapter]:
        """Raises `DeviceError`, with the reason and what to do, if the back end can't be used."""

    @abstractmethod
    def open(self, adapter: Adapter) -> Device: ...

    def locate(self, address: int) -> tuple[int, int] | None:
        """The DLPack device whose own memory holds an address, if the driver can tell."""
        return None
