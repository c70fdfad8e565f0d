"""What OpenCL allows a driver to do, and the software drivers don't."""

import ctypes

import numpy as np
import pytest

import manycore as mc

cl = pytest.importorskip("pyopencl")


@mc.kernel
def count(x):
    x[mc.global_id(0)] += 1


def test_launches_are_flushed_without_a_wait(opencl):
    from manycore.backends.opencl import queue

    flushed, stream, x = [], mc.Stream(), mc.zeros(2**16, np.int32)
    flush = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(lambda address: flushed.append(address) or 0)
    queue.opencl.bind(*queue.ENTRY_POINTS[:2], ctypes.cast(flush, ctypes.c_void_p).value)
    try:
        for _ in range(3):
            count(x, grid=x.size, stream=stream)
        assert flushed == [stream.native.int_ptr] * 3
        for _ in range(128):
            count(x, grid=1, stream=stream)
        assert flushed == [stream.native.int_ptr] * 5
    finally:
        queue.opencl.bind(*queue.ENTRY_POINTS)
    assert x[:2].numpy().tolist() == [131, 3]


@pytest.mark.parametrize("is_nvidia", [True, False])
def test_only_nvidias_limit_of_256_for_a_kernel_is_doubted(opencl, monkeypatch, is_nvidia):
    from manycore.backends.opencl import modules

    real, limit = cl.Kernel.get_work_group_info, cl.kernel_work_group_info.WORK_GROUP_SIZE
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *args: 256 if args[1] == limit else real(*args))
    monkeypatch.setattr(modules, "_NVIDIA", opencl.native.vendor_id if is_nvidia else None)
    source = f"kernel void size(global int *x) {{ *x = get_local_size(0); }} // {is_nvidia}"
    size, x = mc.Program(source, "opencl").kernel("size"), mc.zeros(512, np.int32)
    if not is_nvidia:
        with pytest.raises(mc.LaunchError, match="allows size 256 work-items"):
            size(x, grid=512, group=512)
        return

    @mc.kernel
    def number(x):
        x[mc.global_id(0)] += mc.local_id(0)

    size(x, grid=512, group=512)
    number(x, grid=512, group=512)
    assert x.numpy().tolist() == [512, *range(1, 512)]
