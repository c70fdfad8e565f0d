"""An example of a plug-in: an accelerator with memory of its own, which the host reaches only by copying.

So that it runs anywhere, the memory is NumPy's and the compiler is that of manycore's CPU device. A real back end calls
its driver at the same places.
"""

import ctypes
import time

import numpy as np

import manycore as mc
from manycore import hal
from manycore.backends.cpu import executable

MEMORY = 2**30
ALIGNMENT = 64


def driver():
    """The entry point's module must have this function."""
    return Driver()


class Driver(hal.Driver):
    def adapters(self):
        limits = hal.Limits(
            memory=MEMORY,
            allocation=MEMORY,
            shared_memory=64 * 2**10,
            alignment=ALIGNMENT,
            group_items=1024,
            group_shape=(1024, 1024, 1024),
            group_counts=(1, 1, 1),  # they bind native programs, and it takes none
            compute_units=1,
        )
        features = frozenset({"ieee", "float64", "int64", "float16", "atomics64"})
        return [hal.Adapter("Example accelerator", "accelerator", "Annex", limits, features, software=True)]

    def open(self, adapter):
        return Device()


class Device(hal.Device):
    @property
    def fingerprint(self):
        return f"annex 0.1.0, {executable.fingerprint()}"

    def allocate(self, size, kind):
        try:
            store = np.empty(size + ALIGNMENT, np.uint8)
        except MemoryError as error:
            raise mc.OutOfMemoryError(f"the annex can't allocate {size:,} bytes") from error
        return hal.Memory(store[-store.ctypes.data % ALIGNMENT :], size, kind)

    def release(self, memory):
        memory.handle = None

    def free_memory(self):
        return None

    def compile(self, source):
        return executable.compile_program(source)

    def load(self, binary, source):
        return Module(binary, source)

    def queue(self, default=False, native=None):
        if native is not None:
            raise mc.DeviceError("the annex has no streams of its own to borrow")
        return Queue()

    def close(self):
        pass


class Module(hal.Module, hal.Kernel):
    """A module that is compiled from IR has one kernel, so one object is both."""

    def __init__(self, binary, program):
        self.code = executable.Executable(binary)
        self.address_words = [buffer.word for buffer in program.buffers if buffer.space == "global"]

    def kernel(self, name=None):
        return self

    def unload(self):
        self.code = None


def address(memory, offset=0):
    return memory.handle.ctypes.data + offset


class Queue(hal.Queue):
    """It does its work at once. One that works beside the caller returns sooner, and has fences that wait."""

    def __init__(self):
        self._reports = []

    def write(self, target, offset, host_address, size):
        ctypes.memmove(address(target, offset), host_address, size)

    def read(self, host_address, source, offset, size):
        ctypes.memmove(host_address, address(source, offset), size)

    def copy(self, target, target_offset, source, source_offset, size):
        ctypes.memmove(address(target, target_offset), address(source, source_offset), size)

    def launch(self, kernel, words, memories, group):
        # The device declares no pointers, so each array's address is an offset into its memory.
        block = np.frombuffer(words, np.int64).copy()
        for word, memory in zip(kernel.address_words, memories, strict=True):
            if memory is not None:
                block[word] += address(memory)
        reports = executable.Reports()
        kernel.code.run(block.tobytes(), reports)
        found = [hal.Report(kernel, *fields) for _, *fields in reports.take()]
        self._reports += found
        if found and self.notify:
            self.notify()

    def launch_native(self, kernel, arguments, grid, group):
        raise mc.DeviceError("the annex runs no native programs")

    def record(self, timed=False):
        return Fence()

    def wait(self, fence):
        pass

    def reports(self):
        taken = self._reports[:]
        del self._reports[: len(taken)]
        return taken

    def close(self):
        pass


class Fence(hal.Fence):
    def __init__(self):
        self.time = time.perf_counter()

    def done(self):
        return True

    def wait(self):
        pass

    def seconds_since(self, earlier):
        return self.time - earlier.time
