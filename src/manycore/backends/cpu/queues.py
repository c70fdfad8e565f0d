"""Queues over host memory: one that works at once, and the thread behind those that work beside the caller."""

from __future__ import annotations

import ctypes
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

from manycore import forks, hal
from manycore.errors import DeviceError, Error

# A caller that gets this far ahead of a worker waits for it, which bounds the memory that queued work takes.
MAX_PENDING = 4096
_POLL_SECONDS = 0.1  # on Windows, Ctrl-C doesn't end the wait for a lock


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
    """A fence that a worker reaches, by calling it."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.is_reached = False
        self._gate = threading.Lock()
        self._gate.acquire()

    def __call__(self) -> None:
        self.time = time.perf_counter()
        self.is_reached = True
        self._gate.release()

    def done(self) -> bool:
        if not self.is_reached:
            return False
        if self.worker.is_cut_short:
            raise DeviceError("queued work was stopped, since the process is ending")
        return True

    def arrive(self) -> None:
        while not self.is_reached:
            if self._gate.acquire(timeout=_POLL_SECONDS):
                self._gate.release()

    def wait(self) -> None:
        self.arrive()
        self.done()


class Worker:
    """Runs tasks in order, on a thread that starts with the first of them.

    Ctrl-C may strike a caller between any two steps. `queue.Queue` and `threading.Event` would then be left locked.
    """

    def __init__(self, on_failure: Callable[[], None]) -> None:
        self._on_failure = on_failure
        self.is_cut_short = self._is_stopped = False
        self._reset()

    def _reset(self) -> None:
        self.failures: list[Error] = []
        self._tasks: deque[Callable[[], object]] = deque()  # the first may be running
        self._wakeups: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._turn = threading.Lock()  # callers that race, or are interrupted, may start a second thread
        self._threads: list[threading.Thread] = []

    def put(self, task: Callable[[], object]) -> None:
        while len(self._tasks) >= MAX_PENDING:
            self._wake()
            time.sleep(0.001)
        self._append(task)

    def _append(self, task: Callable[[], object]) -> None:
        if not self._threads and not self._is_stopped:
            self._start()
        self._tasks.append(task)
        self._wake()

    def _wake(self) -> None:
        if self._is_stopped:
            self._run_tasks()
        elif self._wakeups.empty():
            self._wakeups.put(True)

    def _start(self) -> None:
        if sys.is_finalizing():  # no thread would run
            self._is_stopped = True
            return
        _workers.add(self)
        # A daemon, since the runtime waits for every queue at exit, after Python has joined other threads.
        thread = threading.Thread(target=self._work, name="manycore-stream", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            raise DeviceError(f"a stream on the CPU needs a thread: {error}") from None
        self._threads.append(thread)

    def _work(self) -> None:
        while self._wakeups.get():
            self._run_tasks()
        self._wakeups.put(False)

    def _run_tasks(self) -> None:
        with self._turn:
            while self._tasks:
                try:
                    if not self.is_cut_short or isinstance(self._tasks[0], Milestone):
                        self._tasks[0]()
                except (Exception, SystemExit) as failure:
                    wrapped = DeviceError(f"queued work failed: {failure!r}")
                    self.failures.append(failure if isinstance(failure, Error) else wrapped)
                    self._on_failure()
                finally:
                    self._tasks.popleft()

    def milestone(self) -> Milestone:
        milestone = Milestone(self)
        if self._tasks:
            self._append(milestone)
        else:
            milestone()
        return milestone

    def stop(self) -> None:
        """Finishes the tasks and ends the thread. Later tasks run in their callers."""
        self._is_stopped = True
        self._wakeups.put(False)
        for thread in self._threads:
            thread.join()
        self._run_tasks()
        _workers.discard(self)


_workers: set[Worker] = set()  # those with a thread


def drain_workers() -> None:
    for milestone in [worker.milestone() for worker in tuple(_workers)]:
        milestone.arrive()


def halt_workers(halt_launches: Callable[[], bool]) -> None:
    """Drops queued work and ends the workers. `halt_launches` tells whether any launch has yet to end."""
    workers = tuple(_workers)
    for worker in workers:
        worker.is_cut_short = not all(isinstance(task, Milestone) for task in tuple(worker._tasks))
    while halt_launches():
        time.sleep(0.001)
    for worker in workers:
        worker.stop()


def _forget_threads() -> None:
    while _workers:
        worker = _workers.pop()
        for task in worker._tasks:  # what other threads queued during the fork
            if isinstance(task, Milestone):
                task.time, task.is_reached = time.perf_counter(), True
        worker._reset()


# A child has no workers, so it must find their work done.
forks.drain_first(drain_workers)
forks.register(after_in_child=_forget_threads)
