import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc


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


def run_script(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(f"import os\nimport numpy as np\nimport manycore as mc\n{text}")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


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


@pytest.mark.parametrize("handle", [-1, 3, 12345, 2**64, 1.5, "stream", True])
def test_what_cannot_be_a_stream_never_reaches_the_driver(handle):
    with pytest.raises(mc.DeviceError, match="no CUDA stream"):
        mc.Stream.from_native(handle)


@pytest.mark.parametrize("handle", [0, 1, 2])
def test_the_default_streams_are_the_legacy_stream(gpu, handle):
    assert mc.Stream.from_native(handle).native == gpu.default_stream.native == 1


@pytest.mark.parametrize("memory", ["pinned", "unified"])
def test_the_host_and_kernels_share_memory(memory):
    x = mc.zeros(4, np.int32, memory=memory)
    view = np.asarray(x)
    view[:] = [1, 2, 3, 4]
    double(x, grid=4)
    assert view.tolist() == [2, 4, 6, 8]
    assert view.ctypes.data == x.ptr


FORK = """
@mc.kernel
def check(x, at):
    x[at[0]] += 1

x, at, stream = mc.zeros(2, device="cuda"), mc.zeros(1, int, device="cuda"), mc.Stream("cuda")
for _ in range(2):
    check(x, at, grid=1)
mc.synchronize()
if os.fork() == 0:
    for action in (lambda: check(x, at, grid=1), x.numpy, stream.record, lambda: mc.zeros(99999, device="cuda")):
        try:
            action()
        except mc.DeviceError as error:
            print("fork" in str(error), flush=True)
    host = np.zeros(2)
    check(host, np.ones(1, int), grid=1, device="cpu")
    print(host, flush=True)
    raise SystemExit
print(os.wait()[1], x.numpy())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_a_clear_error_and_the_parent_goes_on(tmp_path):
    assert run_script(tmp_path, FORK) == "True\n" * 4 + "[0. 1.]\n0 [2. 0.]\n"


BREAK = """
trap = mc.Program('extern "C" __global__ void fail() { __trap(); }', "cuda").kernel("fail")
x = mc.zeros(2, device="cuda")
trap(grid=1, group=1, device="cuda")
try:
    mc.synchronize("cuda")
except mc.DeviceError as error:
    print(error)
print(mc.zeros(2, device="cpu").numpy())
"""


def test_a_broken_context_is_an_error_that_says_so(tmp_path):
    output = run_script(tmp_path, BREAK)
    assert "no way back but a new process" in output
    assert output.endswith("[0. 0.]\n")
