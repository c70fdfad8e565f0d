"""What HIP does differently from CUDA."""

import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from tests.mocks.drivers import MockDriver


@mc.kernel
def double(x):
    x[mc.global_id(0)] *= 2


@pytest.fixture
def hip():
    from rocm.bindings import hip

    return hip


def test_the_threads_own_device_stays_current(hip):
    def run(own):
        hip.hipSetDevice(own)
        for device in mc.devices(backend="hip"):
            x = mc.asarray([1, 2, 3], device=device)
            for stream in (None, None, mc.Stream(device)):
                double(x, grid=3, stream=stream)
            assert x.numpy().tolist() == [8, 16, 24]
        return hip.hipGetDevice()[1]

    ordinals = list(range(mc.device_count("hip")))
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, ordinals)) == ordinals


def test_no_error_of_ours_is_left_for_another_library(hip):
    mock_driver = MockDriver("hip")
    mc.empty_cache()
    with mock_driver.failing("hipMalloc", hip.hipError_t.hipErrorOutOfMemory):
        mc.empty(5 << 20, np.uint8)
    assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)
    with mock_driver.failing("hipEventQuery", hip.hipError_t.hipErrorNotReady):
        assert not mc.Stream().record().done
    assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)


@pytest.fixture
def foreign_stream(hip):
    _, stream = hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking)
    yield stream
    mc.synchronize()
    assert hip.hipStreamDestroy(stream) == (hip.hipError_t.hipSuccess,)


def test_work_runs_on_a_borrowed_stream_which_stays_its_owners(foreign_stream, hip):
    stream = mc.Stream.from_native(foreign_stream)
    x = mc.asarray(np.array([4], np.uint8))
    mc.synchronize()
    hip.hipMemsetAsync(x.ptr, 21, 1, foreign_stream)
    double(x, grid=1, stream=stream)
    assert stream.native == int(foreign_stream)
    assert x.numpy().tolist() == [42]
    del stream


def test_a_stream_of_another_device_is_refused(foreign_stream):
    if mc.device_count("hip") < 2:
        pytest.skip("needs two HIP devices")
    with pytest.raises(mc.DeviceError, match="not one of hip:1"):
        mc.Stream.from_native(int(foreign_stream), device="hip:1")


@pytest.mark.parametrize("handle", [0, 1, 2])
def test_the_default_streams_are_the_null_stream(gpu, handle):
    assert mc.Stream.from_native(handle).native == gpu.default_stream.native == 0


def test_streams_are_not_shared_with_a_second_runtime(foreign_stream, tmp_path):
    (other := tmp_path / "libamdhip64.so").write_bytes(b"\0")
    with (
        other.open("rb") as file,
        mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_READ),
        pytest.raises(mc.DeviceError, match="several HIP runtimes"),
    ):
        mc.Stream.from_native(foreign_stream)


def test_a_native_grid_of_more_than_32_bits_is_refused():
    source = 'extern "C" __global__ void nothing() {}'
    with pytest.raises(mc.LaunchError, match="hip:0 allows 4,294,967,295"):
        mc.Program(source, "hip").kernel("nothing")(grid=2**32, group=1024)


class Borrowed:
    """An array that shows nothing but DLPack."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **keywords):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **keywords)


def test_dlpack_names_a_rocm_device_and_its_streams():
    for device in mc.devices(backend="hip"):
        x, stream = mc.asarray([1, 2], device=device), mc.Stream(device)
        guest = Borrowed(x)
        assert x.__dlpack_device__() == (10, device.native)
        assert not hasattr(x, "__cuda_array_interface__")
        shared = mc.from_dlpack(guest)
        assert (shared.device, shared.ptr) == (device, x.ptr)
        double(guest, grid=2, stream=stream)
        assert guest.streams == [0, stream.native]  # 1 and 2 mean nothing to ROCm
        assert shared.numpy().tolist() == [2, 4]
