"""Whichever call of the driver fails, the user gets an `mc.Error` or the right result, and nothing leaks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc

UNKNOWN, OUT_OF_MEMORY = 999, 2
INCREMENT = 'extern "C" __global__ void increment(long long *x) { x[threadIdx.x] += 1; }'
# Nothing can be done when one of these fails, so the work goes on. All but the last three give something back.
MAY_FAIL_QUIETLY = ("Free", "Destroy", "Unload", "Release", "CtxPop", "CtxPush", "GetDevice", "SetDevice")
# The job must reach these, or the sweep shows little.
ESSENTIAL = {
    "cuda": """cuMemAlloc cuMemHostAlloc cuMemAllocManaged cuMemcpyAsync cuMemsetD8Async cuStreamCreate
        cuStreamSynchronize cuStreamWaitEvent cuEventCreate cuEventRecord cuEventQuery cuEventElapsedTime
        cuModuleLoadData cuFuncGetParamInfo cuLaunchKernel cuDevicePrimaryCtxRetain cuMemFree cuModuleUnload""",
    "hip": """hipMalloc hipHostMalloc hipMallocManaged hipMemcpyAsync hipMemsetAsync
        hipStreamCreateWithFlags hipStreamSynchronize hipStreamWaitEvent hipEventCreateWithFlags hipEventRecord
        hipEventQuery hipEventElapsedTime hipModuleLoadData hipModuleLaunchKernel hipFree hipModuleUnload""",
}


@mc.kernel
def gather(indices, x, out):
    i = mc.global_id(0)
    out[i] = x[indices[i]]


@mc.kernel
def tell(x):
    print(x[0])


def job(device):
    """Opens the device anew, and uses all that it offers."""
    with mc.Context([device]) as context:
        errors = []
        first, second = mc.Stream(context=context, on_error=errors.append), mc.Stream(context=context)
        with first:
            start = first.record()
            indices, x = mc.asarray([1, 0, 2], memory="pinned"), mc.asarray([5, 7], memory="unified")
            out, spoilt = mc.empty(2, np.int64), mc.empty(3, np.int64)
            gather(indices, x, out, grid=2)
            gather(indices, x, spoilt, grid=3)
        with second:
            mc.Program(INCREMENT, device.backend).kernel("increment")(out, grid=2, group=2)
            end = second.record()
            assert end.done in (False, True)
            tell(out.copy(), grid=1)
            assert end.elapsed(start) >= 0
            assert out.numpy().tolist() == [8, 6]
    for error in errors:
        if not isinstance(error, mc.KernelError):
            raise error
    assert len(errors) == 1


def error_of_job(device):
    """In a new thread, which has not made the device current."""
    mc.cache.clear()  # a cached binary that fails to load is rebuilt, which would hide the failure
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(job, device).exception(timeout=300)
    if error and not isinstance(error, mc.DeviceError):
        raise error
    return error and str(error)


def test_each_call_fails_in_turn(gpu, mock_driver, capsys):
    device = mc.devices(backend=gpu.backend)[-1]
    if device._workspaces:
        pytest.fail("run this before anything else opens the last device, as each job must open it")
    job(device)
    live = mock_driver.live()
    with mock_driver.counting() as calls:
        assert not error_of_job(device)
    assert set(ESSENTIAL[gpu.backend].split()) <= calls.keys()
    for name, count in calls.items():
        if "CaptureMode" in name:  # which only swaps a value of the thread's
            continue
        for after in range(min(count, 8) if "EventQuery" in name else count):  # a wait repeats its query
            capsys.readouterr()
            with mock_driver.counting() as made, mock_driver.failing(name, UNKNOWN, after):
                error = error_of_job(device)
            if error:
                assert "unknown" in error.lower(), (name, after)
            else:
                assert capsys.readouterr().out == "8\n", (name, after)
                is_excused = any(part in name for part in MAY_FAIL_QUIETLY)
                assert is_excused or made.get(name, 0) <= after, f"the failure of {name} number {after} was hidden"
            assert mock_driver.library.mock_live() <= live or mock_driver.live() <= live, (name, after)


def test_the_calls_that_concern_the_whole_device(gpu, mock_driver):
    names = {"cuda": ("cuMemGetInfo", "cuCtxSynchronize"), "hip": ("hipMemGetInfo", "hipDeviceSynchronize")}
    for name, action in zip(names[gpu.backend], (gpu.memory_info, gpu._workspace().driver.synchronize), strict=True):
        with mock_driver.failing(name, UNKNOWN), pytest.raises(mc.DeviceError, match=name):
            action()
        action()


def test_a_full_device_is_tried_again_after_the_pool_is_emptied(gpu, mock_driver):
    allocate, free = {"cuda": ("cuMemAlloc", "cuMemFree"), "hip": ("hipMalloc", "hipFree")}[gpu.backend]
    mc.empty_cache()
    mc.empty(1 << 20, np.uint8)
    with mock_driver.counting() as calls, mock_driver.failing(allocate, OUT_OF_MEMORY):
        assert mc.zeros(3 << 20, np.uint8).numpy().sum() == 0
    assert free in calls


def test_more_than_is_free_is_out_of_memory(gpu, mock_driver):
    kept = mc.empty(gpu.limits.memory // 2 + 1, np.uint8)
    with pytest.raises(mc.OutOfMemoryError):
        mc.empty(kept.shape, np.uint8)
