"""Whichever call of the driver fails, the user gets an `mc.Error`, nothing leaks, and the device stays usable."""

import itertools

import numpy as np
import pytest

import manycore as mc

UNKNOWN, OUT_OF_MEMORY = 999, 2
CALLS = """
    cuMemAlloc cuMemHostAlloc cuMemAllocManaged cuMemcpyAsync cuMemsetD8Async cuStreamCreate cuStreamSynchronize
    cuStreamWaitEvent cuEventRecord cuEventSynchronize cuEventElapsedTime cuModuleLoadData cuModuleGetFunction
    cuFuncGetAttribute cuFuncGetParamInfo cuLaunchKernel cuCtxGetCurrent
"""
INCREMENT = 'extern "C" __global__ void increment(long long *x) { x[threadIdx.x] += 1; }'


@mc.kernel
def gather(indices, x, out):
    i = mc.global_id(0)
    out[i] = x[indices[i]]


def job(device):
    """Uses each call in `CALLS`, in a context of its own."""
    context = mc.Context([device])
    try:
        first, second = mc.Stream(context=context), mc.Stream(context=context)
        with first:
            start = first.record()
            indices, x = mc.asarray([1, 0], memory="pinned"), mc.asarray([5, 7], memory="unified")
            out = mc.empty(2, np.int64)
            gather(indices, x, out, grid=2)
        with second:
            mc.Program(INCREMENT, "cuda").kernel("increment")(out, grid=2, group=2)
            assert second.record().elapsed(start) >= 0
            assert out.numpy().tolist() == [8, 6]
    finally:
        context.close()


@pytest.mark.parametrize("name", CALLS.split())
def test_each_failing_call_is_an_error_and_leaks_nothing(gpu, stand_in, name):
    job(gpu)
    live = stand_in.live()
    for after in itertools.count():
        mc.cache.clear()  # a cached binary that fails to load is rebuilt, which would hide the failure
        calls = stand_in.calls(name)
        try:
            with stand_in.failing(name, UNKNOWN, after):
                job(gpu)
        except mc.DeviceError as error:
            assert "CUDA_ERROR_UNKNOWN" in str(error)
        else:
            assert stand_in.calls(name) - calls <= after, "the failure was hidden"
            break
        assert stand_in.live() == live
    assert after > 0, f"the job never calls {name}"


def test_a_full_device_is_tried_again_after_the_pool_is_emptied(stand_in):
    mc.empty_cache()
    mc.empty(1 << 20, np.uint8)
    freed = stand_in.calls("cuMemFree")
    with stand_in.failing("cuMemAlloc", OUT_OF_MEMORY):
        assert mc.zeros(3 << 20, np.uint8).numpy().sum() == 0
    assert stand_in.calls("cuMemFree") > freed


def test_more_than_is_free_is_out_of_memory(gpu, stand_in):
    kept = mc.empty(gpu.limits.memory // 2 + 1, np.uint8)
    with pytest.raises(mc.OutOfMemoryError):
        mc.empty(kept.shape, np.uint8)
