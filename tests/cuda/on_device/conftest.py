"""These tests need a CUDA device. Without one they are skipped here, and test_stand_in.py runs them on the stand-in."""

import ctypes
import gc
import os
from contextlib import contextmanager

import numpy as np
import pytest

import manycore as mc

# It gives up after a while, so that a failing test can't hang the device.
GATE = """
extern "C" __global__ void gate(const volatile int *open) {
    for (long long tries = 0; !*open && tries < PATIENCE; tries++) {}
}
"""


@pytest.fixture(autouse=True)
def gpu():
    if not mc.device_count("cuda"):
        pytest.skip("needs a CUDA device")
    with mc.device("cuda:0") as device:
        yield device


@pytest.fixture
def cu():
    from cuda.bindings import driver

    return driver


@pytest.fixture
def held():
    """Inside `with held(stream):` the stream runs nothing. Load kernels before: loading may wait for the device."""
    patience = 5 * 10**10 if "STAND_IN_LIBRARY" in os.environ else 10**7
    gate = mc.Program(GATE, "cuda", options=[f"-DPATIENCE={patience}"]).kernel("gate")

    @contextmanager
    def hold(stream):
        flag = mc.zeros(1, np.int32, memory="pinned")
        mc.synchronize()
        gate(flag, grid=1, group=1, stream=stream)
        try:
            yield
        finally:
            ctypes.c_int.from_address(flag.ptr).value = 1

    return hold


class StandIn:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def calls(self, name):
        return self.library.stand_in_calls(name.encode())

    def live(self):
        """The driver's objects that are held, once all that can be given back has been."""
        gc.collect()
        mc.synchronize()
        mc.empty_cache()
        return self.library.stand_in_live()

    @contextmanager
    def failing(self, name, result, after=0):
        self.library.stand_in_fail(name.encode(), int(result), after)
        try:
            yield
        finally:
            self.library.stand_in_fail(name.encode(), 0, 0)


@pytest.fixture
def stand_in():
    if "STAND_IN_LIBRARY" not in os.environ:
        pytest.skip("needs the stand-in driver")
    return StandIn(os.environ["STAND_IN_LIBRARY"])
