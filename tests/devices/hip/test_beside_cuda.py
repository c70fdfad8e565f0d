import numpy as np
import pytest

import manycore as mc


@mc.kernel
def gather(indices, x, out):
    i = mc.global_id(0)
    out[i] = x[indices[i]] + 1


@pytest.fixture(autouse=True)
def cuda():
    if not mc.device_count("cuda"):
        pytest.skip("needs a CUDA device too")


def test_an_array_goes_to_and_fro():
    x, order = mc.asarray(np.arange(1000), device="cpu"), np.arange(1000)[::-1].copy()
    for device in ("cuda", "hip") * 3:
        out = mc.empty(1000, x.dtype, device=device)
        gather(mc.asarray(order, device=device), x.to(device), out, grid=1000)
        x = out
    assert x.device.backend == "hip"
    assert np.array_equal(x.numpy(), np.arange(1000) + 6)


def test_a_fault_stays_with_its_own_device():
    for device, index in (("cuda", 0), ("hip", 5)):
        with mc.device(device):
            gather(mc.asarray([index]), mc.zeros(2), mc.zeros(1), grid=1)
    mc.synchronize("cuda")
    with pytest.raises(mc.KernelError, match="on hip:0"):
        mc.synchronize("hip")


def test_one_vendors_memory_never_reaches_the_others_kernel():
    with pytest.raises(mc.Error, match=r"(?s)cuda:0.*hip:0|hip:0.*cuda:0"):
        gather(mc.zeros(1, int, device="cuda"), mc.zeros(1, device="hip"), mc.zeros(1, device="hip"), grid=1)
