"""The CPU's kernels, and the queues that run them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from manycore import hal
from manycore.backends.cpu import executable
from manycore.backends.cpu.queues import HostQueue, Worker, address_in
from manycore.backends.cpu.tuning.watched import Watched
from manycore.errors import DeviceError, Error

if TYPE_CHECKING:
    from manycore.backends.cpu.c_programs import CKernel
    from manycore.compiler.ir import Program

_T = TypeVar("_T")
_TASK_COMMANDS = 1024  # about so many of a submission make one task of a worker

# By the id of their executable, which is all that a report names.
_kernels: weakref.WeakValueDictionary[int, CpuKernel] = weakref.WeakValueDictionary()


class CpuKernel(hal.Kernel):
    def __init__(self, binary: bytes) -> None:
        self.executable = Watched(binary)
        self.entry = self.executable.entry
        _kernels[id(self.executable)] = self

    @property
    def tuned(self) -> list[str]:
        tuner = self.executable.tuner
        return [winner.schedule for winner in tuner.winners] if tuner else []


class CpuModule(hal.Module):
    def __init__(self, binary: bytes) -> None:
        self._kernel = CpuKernel(binary)

    def kernel(self, name: str | None = None) -> hal.Kernel:
        return self._kernel

    def tune(self, program: Program, shelf: hal.Shelf) -> None:
        self._kernel.executable.tune(program, shelf)

    def unload(self) -> None:
        del self._kernel


def _taken(reports: executable.Reports, thread: int | None = None) -> list[hal.Report]:
    return [hal.Report(_kernels[id(taken[0])], *taken[1:], thread) for taken in reports.take()]


def _emptied(items: list[_T]) -> list[_T]:
    taken = items[:]
    del items[: len(taken)]  # a worker may have added more
    return taken


def _run_native(
    kernel: hal.Kernel, arguments: Sequence[bytes | tuple[hal.Memory, int]], grid: hal.Triple, group: hal.Triple
) -> Callable[[], None]:
    c_kernel: CKernel = kernel  # type: ignore[assignment]
    values = [value if isinstance(value, bytes) else address_in(*value) for value in arguments]
    if (library := c_kernel.library()) is None:
        raise DeviceError("the kernel's program was unloaded by another thread during the launch")
    return partial(_run_in, library, c_kernel.address, c_kernel.pack(values, grid, group), grid)


def _run_in(library: object, address: int, words: bytes, grid: hal.Triple) -> None:
    """The reference to `library` keeps the code loaded."""
    executable.run_native(address, words, grid)


class _OwnReports(threading.local):
    def __init__(self) -> None:
        self.reports = executable.Reports()


class DirectQueue(HostQueue):
    """The default queue. Threads launch on it side by side, and each hears only of its own faults."""

    def __init__(self) -> None:
        self._own = _OwnReports()

    @property
    def entry_handle(self) -> int:  # type: ignore[override]
        return self._own.reports.handle

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        assert isinstance(kernel, CpuKernel)
        kernel.executable.run(words, self._own.reports)

    def launch_native(
        self,
        kernel: hal.Kernel,
        arguments: Sequence[bytes | tuple[hal.Memory, int]],
        grid: hal.Triple,
        group: hal.Triple,
    ) -> None:
        _run_native(kernel, arguments, grid, group)()

    def reports(self) -> list[hal.Report]:
        return _taken(self._own.reports)


class ThreadQueue(HostQueue):
    """Works beside the caller."""

    immediate = False

    def __init__(self) -> None:
        self._worker = self.native = Worker(self._announce)
        self._direct = DirectQueue()  # which the worker uses
        self._known: list[hal.Report] = []

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        self.record().wait()
        super().write(target, offset, host_address, size)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        self.record().wait()
        super().read(host_address, source, offset, size)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        self._worker.put(partial(super().copy, target, target_offset, source, source_offset, size))

    def launch(
        self, kernel: hal.Kernel, words: bytes, memories: Sequence[hal.Memory | None], group: hal.Triple | None
    ) -> None:
        assert isinstance(kernel, CpuKernel)
        self._worker.put(partial(self._run, kernel, words, threading.get_ident()))

    def _run(self, kernel: CpuKernel, words: bytes, thread: int) -> None:
        self._direct.launch(kernel, words, (), None)
        self._collect(thread, True)

    def submit(self, commands: hal.CommandList, times: int, check: hal.Check) -> None:
        collect, share = partial(self._collect, threading.get_ident()), -(-_TASK_COMMANDS // len(commands.commands))
        for done in range(0, times, share):
            if done:
                check(False)
            self._worker.put(partial(self._direct.submit, commands, min(share, times - done), collect))

    def _collect(self, thread: int, has_reports: bool) -> None:
        if self._worker.is_cut_short and not has_reports:
            raise DeviceError("queued work was stopped, since the process is ending")
        if reports := _taken(self._direct._own.reports, thread):
            self._known += reports
            self._announce()

    def _announce(self) -> None:
        if self.notify:
            self.notify()

    def launch_native(
        self,
        kernel: hal.Kernel,
        arguments: Sequence[bytes | tuple[hal.Memory, int]],
        grid: hal.Triple,
        group: hal.Triple,
    ) -> None:
        self._worker.put(_run_native(kernel, arguments, grid, group))

    def record(self, timed: bool = False) -> hal.Fence:
        return self._worker.milestone()

    def wait(self, fence: hal.Fence) -> None:
        self._worker.put(fence.wait)

    def reports(self) -> list[hal.Report]:
        return _emptied(self._known)

    def failures(self) -> list[Error]:
        return _emptied(self._worker.failures)

    def close(self) -> None:
        self._worker.stop()
