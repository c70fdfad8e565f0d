"""Fixtures for the runtime's tests, chiefly `lazy`: a mock back end that puts all work off until it is waited for.

A missing wait or a lifetime that is too short then gives a wrong result every time, not just under bad luck.
"""

import ctypes
import os
import subprocess
import sys
import textwrap
from collections import deque

import pytest

import manycore as mc
from manycore import hal
from manycore._native import launch as native
from manycore.backends.cpu import memory
from manycore.backends.cpu.device import CpuDevice
from manycore.backends.cpu.launching import DirectQueue
from manycore.backends.cpu.queues import Moment
from manycore.runtime import discovery
from manycore.runtime.memory import imports

LAZY_MEMORY = 2**20


class LazyFence(Moment):
    def __init__(self, queue):
        super().__init__()
        self.queue, self.position = queue, queue.finished + len(queue.tasks)

    def done(self):
        return self.queue.finished >= self.position

    def wait(self):
        while not self.done():
            self.queue.tasks.popleft()()
            self.queue.finished += 1


class LazyQueue(DirectQueue):
    immediate = False
    entry_handle = None

    def __init__(self, device, handle):
        super().__init__()
        self.device, self.native, self.tasks, self.finished = device, handle, deque(), 0

    def write(self, *details):
        LazyFence(self).wait()
        self.device.log.append(("write", details[-1]))
        ctypes.memmove(details[0].pointer + details[1], *details[2:])

    def read(self, host_address, source, offset, size):
        LazyFence(self).wait()
        ctypes.memmove(host_address, source.pointer + offset, size)

    def copy(self, target, target_offset, source, source_offset, size):
        to, origin = target.pointer + target_offset, source.pointer + source_offset
        assert abs(to - origin) >= size
        self.tasks.append(lambda: ctypes.memmove(to, origin, size))

    def launch(self, kernel, words, memories, group):
        self.device.launches.append(words)

        def run():
            assert all(each is None or each.handle is not None for each in memories), "memory was released too early"
            DirectQueue.launch(self, kernel, words, memories, group)

        self.tasks.append(run)

    def record(self, timed=False):
        self.device.log.append(("record",))
        return LazyFence(self)

    def wait(self, fence):
        self.tasks.append(fence.wait)

    def close(self):
        self.device.log.append(("close queue",))


class LazyDevice(CpuDevice):
    def __init__(self, log):
        self.log, self.launches, self.used, self.queues = log, [], 0, {}

    def allocate(self, size, kind):
        if self.used + size > LAZY_MEMORY:
            raise mc.OutOfMemoryError("the mock driver is full")
        self.used += size
        self.log.append(("allocate", size))
        allocation = memory.allocate(size, kind)
        allocation.host_pointer = None if kind == "device" else allocation.pointer
        return allocation

    def release(self, allocation):
        self.used -= allocation.size
        self.log.append(("release",))
        memory.release(allocation)

    def load(self, binary, source):
        module = super().load(binary, source)
        self.log.append(("load",))
        module.unload = lambda: self.log.append(("unload",))
        return module

    def queue(self, default=False, native=None):
        handle = 1 if default or native == 0 else native or 100 + len(self.queues)
        if handle not in self.queues:
            self.queues[handle] = LazyQueue(self, handle)
        return self.queues[handle]

    def synchronize(self):
        for queue in self.queues.values():
            LazyFence(queue).wait()

    def close(self):
        self.log.append(("close device",))


class LazyDriver(hal.Driver):
    def __init__(self):
        self.log, self.count = [], 2

    def adapters(self):
        limits = hal.Limits(64 * LAZY_MEMORY, LAZY_MEMORY, 1024, 64, 256, (64, 256, 256), (99, 99, 99), 1)
        features = frozenset({"ieee", "float64", "int64", "float16", "pointers", "pinned_memory"})
        return [
            hal.Adapter(f"Lazy {n}", "accelerator", "Lazy", limits, features, dlpack=(2, 70 + n), platform_native=7)
            for n in range(self.count)
        ]

    def open(self, adapter):
        self.log.append(("open",))
        return LazyDevice(self.log)


@pytest.fixture
def lazy(monkeypatch):
    """The first of two devices. `lazy.log` lists what their driver was asked to do."""
    driver = LazyDriver()
    if wanted := os.environ.get("MANYCORE_BACKENDS"):
        monkeypatch.setenv("MANYCORE_BACKENDS", f"{wanted},lazy")
    monkeypatch.setitem(discovery._known, "lazy", mc.Backend("lazy", lambda: lambda: driver))
    device = mc.device("lazy")
    device.log = driver.log
    yield device
    for key, named in list(native.named_devices.items()):
        if named.backend == "lazy":
            del native.named_devices[key]
            native.default_states.pop(named, None)
    native.in_flight.clear()
    imports.device_at.cache_clear()


@pytest.fixture
def compiling_device(device):
    if device.backend == "debug":
        pytest.skip("the debug device compiles nothing")
    return device


@pytest.fixture
def fresh_cache(tmp_path):
    with mc.settings.override(cache_dir=tmp_path / "cache"):
        yield tmp_path / "cache"


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process, with `np` and `mc` imported, and with more environment variables."""

    def run(script, check=True, **environment):
        path = tmp_path / "script.py"
        path.write_text("import numpy as np\nimport manycore as mc\n" + textwrap.dedent(script))
        command = [sys.executable, "-B", path]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def slow_launches(monkeypatch):
    """Lists the launches that the native path left to Python."""
    seen, launch = [], mc.Kernel._launch
    monkeypatch.setattr(mc.Kernel, "_launch", lambda *args, **keywords: seen.append(1) or launch(*args, **keywords))
    return seen
