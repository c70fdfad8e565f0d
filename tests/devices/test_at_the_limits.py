"""Kernels that take all that the manual's limits allow a device."""

import numpy as np
import pytest

import manycore as mc

LOCAL_BYTES = {"cpu": 256 * 1024, "cuda": 256 * 1024, "hip": 120 * 1024}
LEAST_LOCAL_BYTES = 64 * 1024


@pytest.fixture(autouse=True)
def _compiled(device):
    if device.backend == "debug":
        pytest.skip("it would take minutes")


@mc.kernel
def keep(x, out, length: mc.Const[int]):
    i, j = mc.global_id(0), mc.global_id(1)
    first, second = mc.local(length // 4, x.dtype), mc.local(length - length // 4, x.dtype)
    for k in range(3):
        first[-1 - k - j], second[j + k], second[-1 - i] = x[j] + k, x[j + k], x[i]
    out[i, j] = first[-2 - j] + second[j + 1] + second[-1 - i] + second[j + 3] + first[i]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
def test_local_arrays(device, dtype):
    length = LOCAL_BYTES.get(device.backend, LEAST_LOCAL_BYTES) // np.dtype(dtype).itemsize
    rows, columns = (7, 333) if device.backend == "vulkan" else (2, 33)  # there, more than one piece
    x, out = np.random.default_rng(0).integers(-99, 99, columns + 2).astype(dtype), np.zeros((rows, columns), dtype)
    keep(x, out, length, grid=out.shape, device=device)
    assert out.tolist() == (x[:-2] + 1 + x[1:-1] + x[:rows, None]).tolist()


@mc.kernel
def reverse(x, out, length: mc.Const[int]):
    me, size = mc.local_id(0), mc.group_size(0)
    cells, own = mc.shared(length, np.int32), mc.local(600, np.int32)
    for k in range(me, length, size):
        own[k % 600] = x[k]
        cells[k] = own[k % 600]
    mc.barrier()
    for k in range(me, length, size):
        out[k] = cells[length - 1 - k]


def test_the_largest_group_with_all_shared_memory(device):
    size, length = min(device.limits.group_items, 1024), (device.limits.shared_memory - 16) // 4  # checks take those
    x = np.arange(length, dtype=np.int32)
    out = np.zeros_like(x)
    reverse(x, out, length, grid=size, group=size, device=device)
    assert np.array_equal(out, x[::-1])
