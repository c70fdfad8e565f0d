"""These tests run on CUDA and HIP devices. Without one they are skipped here, and run on the mock drivers instead."""

import ctypes
from contextlib import contextmanager

import numpy as np
import pytest

import manycore as mc
from tests.mocks import drivers

# It gives up after a while, so that a failing test can't hang the device.
GATE = """
extern "C" __global__ void gate(const volatile int *open) {
    for (long long tries = 0; !*open && tries < PATIENCE; tries++) {}
}
"""


@pytest.fixture(autouse=True, params=["cuda", "hip"])
def gpu(request):
    if not mc.device_count(request.param):
        pytest.skip(f"needs a {request.param} device")
    with mc.device(request.param) as device:
        yield device


@pytest.fixture
def hardware(gpu):
    if drivers.is_active(gpu.backend):
        pytest.skip("needs a real GPU")


@pytest.fixture
def torch(gpu, hardware):
    torch = pytest.importorskip("torch")
    if not (torch.cuda.is_available() and getattr(torch.version, gpu.backend)):
        pytest.skip(f"needs PyTorch with {gpu.backend}")
    return torch


@pytest.fixture
def mock_driver(gpu):
    return drivers.MockDriver(gpu.backend)


@pytest.fixture
def held(gpu):
    """Inside `with held(stream):` the stream runs nothing. Load kernels before: loading may wait for the device."""
    patience = 5 * 10**10 if drivers.is_active(gpu.backend) else 10**7
    gate = mc.Program(GATE, gpu.backend, options=[f"-DPATIENCE={patience}"]).kernel("gate")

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
