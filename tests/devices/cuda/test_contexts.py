import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc
from tests.mocks.drivers import MockDriver


@mc.kernel
def double(x):
    x[mc.global_id(0)] *= 2


def work(device):
    x = mc.asarray([1, 2, 3], device=device)
    for _ in range(2):
        double(x, grid=3, stream=mc.Stream(device))
        double(x, grid=3)
    assert x.numpy().tolist() == [16, 32, 48]


def in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def cu():
    from cuda.bindings import driver

    return driver


def test_a_thread_without_a_context_is_left_without(gpu, cu):
    def context_after_work():
        work(gpu)
        return int(cu.cuCtxGetCurrent()[1])

    assert in_new_thread(context_after_work) == 0


def test_the_threads_own_context_stays_current(gpu, cu):
    def run():
        _, primary = cu.cuDevicePrimaryCtxRetain(0)
        cu.cuCtxPushCurrent(primary)
        for device in mc.devices(backend="cuda"):
            work(device)
        assert int(cu.cuCtxPopCurrent()[1]) == int(primary)
        assert int(cu.cuCtxGetCurrent()[1]) == 0
        cu.cuDevicePrimaryCtxRelease(0)

    work(gpu)
    in_new_thread(run)


@pytest.fixture
def foreign_stream(gpu, cu):
    work(gpu)
    cu.cuCtxPushCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
    _, stream = cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
    yield stream
    mc.synchronize()
    assert cu.cuStreamDestroy(stream) == (cu.CUresult.CUDA_SUCCESS,)
    cu.cuCtxPopCurrent()
    cu.cuDevicePrimaryCtxRelease(0)


def test_work_runs_on_a_borrowed_stream_which_stays_its_owners(foreign_stream, cu):
    stream = mc.Stream.from_native(int(foreign_stream))
    x = mc.asarray(np.array([4], np.uint8))
    mc.synchronize()
    cu.cuMemsetD8Async(x.ptr, 21, 1, foreign_stream)
    double(x, grid=1, stream=stream)
    assert stream.native == int(foreign_stream)
    assert x.numpy().tolist() == [42]
    del stream


def test_a_stream_of_another_device_is_refused(foreign_stream):
    if mc.device_count("cuda") < 2:
        pytest.skip("needs two CUDA devices")
    with pytest.raises(mc.DeviceError, match="not of the primary context of cuda:1"):
        mc.Stream.from_native(int(foreign_stream), device="cuda:1")


@pytest.mark.parametrize("handle", [0, 1, 2])
def test_the_default_streams_are_the_legacy_stream(gpu, handle):
    assert mc.Stream.from_native(handle).native == gpu.default_stream.native == 1


def test_an_array_keeps_the_streams_that_its_interface_has_named():
    mock_driver = MockDriver("cuda")

    def streams_destroyed():
        with mock_driver.counting() as calls:
            gc.collect()
            mc.synchronize()
        return calls.get("cuStreamDestroy", 0)

    x = mc.asarray([1, 2, 3])
    streams_destroyed()
    for _ in range(2):
        with mc.Stream():
            assert x.__cuda_array_interface__["stream"] == mc.current_stream().native
        assert streams_destroyed() == 0
    del x
    assert streams_destroyed() == 2


def test_an_array_with_only_the_interface_is_used_on_the_device_that_holds_it():
    if mc.device_count("cuda") < 2:
        pytest.skip("needs two CUDA devices")

    def foreign(array):
        return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)

    x = mc.asarray([1, 2, 3], device="cuda:1")
    assert mc.from_dlpack(foreign(x[1:])).device is x.device
    double(foreign(x[1:]), grid=2)
    assert x.numpy().tolist() == [1, 4, 6]
    assert mc.from_dlpack(foreign(x[:0])).shape == (0,)
