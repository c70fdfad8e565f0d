"""Queues over host memory: one that works at once, and the thread behind those that work beside the caller."""

from __future__ import annotations

import ctypes
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable

from manycore import hal
from manycore.errors import DeviceError

# A caller that gets this far ahead of a worker waits for it, which bounds the memory that queued work takes.
MAX_PENDING = 4096


def address_in(memory: hal.Memory, offset: int) -> int:
    return (memory.host_pointer or 0) + offset


class Moment(hal.Fence):
    """A fence that is done from the start."""

    def __init__(self) -> None:
        self.time = time.perf_counter()

    def done(self) -> bool:
        return True

    def wait(self) -> None:
        return None

    def seconds_since(self, earlier: hal.Fence) -> float:
        assert isinstance(earlier, Moment)
        return self.time - earlier.time


class HostQueue(hal.Queue):
    """The copies and fences of a queue that works at once, in the caller."""

    immediate = True

    def write(self, target: hal.Memory, offset: int, host_address: int, size: int) -> None:
        ctypes.memmove(address_in(target, offset), host_address, size)

    def read(self, host_address: int, source: hal.Memory, offset: int, size: int) -> None:
        ctypes.memmove(host_address, address_in(source, offset), size)

    def copy(self, target: hal.Memory, target_offset: int, source: hal.Memory, source_offset: int, size: int) -> None:
        ctypes.memmove(address_in(target, target_offset), address_in(source, source_offset), size)

    def record(self, timed: bool = False) -> hal.Fence:
        return Moment()

    def wait(self, fence: hal.Fence) -> None:
        fence.wait()

    def close(self) -> None:
        return None


class Milestone(Moment):
    """A fence that a worker reaches."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.reached = threading.Event()

    def reach(self) -> None:
        self.time = time.perf_counter()
        self.reached.set()

    def done(self) -> bool:
        if not self.reached.is_set():
            return False
        if self.worker.failures:
            failure = self.worker.failures.pop(0)
            raise DeviceError(f"queued work failed: {failure!r}") from failure
        return True

    def wait(self) -> None:
        while not self.done():
            self.reached.wait()


class Worker:
    """Runs tasks in order, on a thread that starts with the first of them."""

    def __init__(self) -> None:
        self.failures: list[Exception] = []
        self._forget_thread()
        _workers.add(self)

    def _forget_thread(self) -> None:
        self._tasks: queue.Queue[Callable[[], object] | None] = queue.Queue(MAX_PENDING)
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def put(self, task: Callable[[], object]) -> None:
        if self._thread is None:
            self._start()
        self._tasks.put(task)

    def _start(self) -> None:
        with self._starting:
            if self._thread is None:
                # A daemon, since the runtime waits for every queue at exit, after Python has joined other threads.
                thread = threading.Thread(target=self._work, name="manycore-stream", daemon=True)
                thread.start()
                self._thread = thread

    def _work(self) -> None:
        while (task := self._tasks.get()) is not None:
            try:
                task()
            except Exception as failure:
                self.failures.append(failure)
            self._tasks.task_done()

    def milestone(self) -> Milestone:
        milestone = Milestone(self)
        if self._tasks.unfinished_tasks:
            self.put(milestone.reach)
        else:
            milestone.reach()
        return milestone

    def stop(self) -> None:
        if self._thread is not None:
            self._tasks.put(None)
            self._thread.join()
            self._forget_thread()


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()


def drain_workers() -> None:
    for milestone in [worker.milestone() for worker in list(_workers)]:
        milestone.reached.wait()


def _forget_threads() -> None:
    for worker in _workers:
        worker._forget_thread()


# A child has no workers, so it must find their work done.
os.register_at_fork(before=drain_workers, after_in_child=_forget_threads)
