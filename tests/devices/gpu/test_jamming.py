"""Large grids of light kernels run several work-items to a thread. A launch with a `group` is the reference."""

import numpy as np
import pytest

import manycore as mc


def accumulates(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] += x[i, j] * x[i, 0] + j


def has_a_border(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] += x[i - 1, j] + x[i, j - 1] + x[i, j + 1]
    else:
        out[i, j] -= 1


def nests_branches(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total = x[i, 0]
    if j % 300 != 7:
        if x[i, j] > 2:
            total += x[0, j]
            out[i, j] += 1
        if i % 2:
            total *= x[1, j]
    out[i, j] += total


def returns_early(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    if x[i, j] == 0:
        return
    out[i, j] += x[0, j]


def loops(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total, weight = np.int32(0), np.int32(1)
    if j > 200:
        for k in range(i % 5):
            total += x[k, j] * weight + x[k, 0]
            weight *= 3
    out[i, j] += total + weight


def counts(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    mc.atomic_add(out, (i, 0), 1)
    mc.atomic_add(out, (0, j), x[i, j])


@pytest.mark.parametrize("function", [accumulates, has_a_border, nests_branches, returns_early, loops, counts])
def test_each_item_gives_what_it_gives_alone(gpu, function):
    from manycore.backends.common.cudalike import modules

    kernel = mc.kernel(function)
    for width in (modules.JAM_WIDTH + extra for extra in (0, 1, 31, 32, 33, 96, 97, 127)):
        rows = modules.JAM_ITEMS_PER_MULTIPROCESSOR * gpu.limits.compute_units // width + 3
        x = np.random.default_rng(width).integers(0, 200, (rows, width), np.int32)
        jammed, alone = (mc.zeros((rows + 1, width + 128), np.int32) for _ in range(2))
        kernel(x, jammed, grid=x.shape)
        kernel(x, alone, grid=x.shape, group=(1, 32))
        assert alone.numpy().any()
        assert np.array_equal(jammed.numpy(), alone.numpy())
    assert "mc_jammed" in kernel.inspect(x, x.copy(), grid=x.shape, target=gpu.backend).source


def scales(x, y, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] += x[i, j] * y[j] + x[i, 0]


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_only_aligned_rows_take_wide_accesses(gpu, dtype):
    from manycore.backends.common.cudalike import modules

    kernel, width = mc.kernel(scales), modules.JAM_WIDTH + 37
    rows = modules.JAM_ITEMS_PER_MULTIPROCESSOR * gpu.limits.compute_units // width + 3
    x = np.random.default_rng(0).integers(0, 9, (rows, width + 2)).astype(dtype)
    for first in (0, 1):
        on_device, out = mc.asarray(x), mc.ones(x.shape, dtype)
        views = on_device[:, first:], on_device[0], out[:, first:]
        kernel(*views, grid=(rows, width))
        expected = np.ones_like(x)
        expected[:, first : first + width] += x[:, first : first + width] * x[0, :width] + x[:, first, None]
        assert np.array_equal(out.numpy(), expected)
    assert "assume_aligned" in kernel.inspect(*views, grid=(rows, width), target=gpu.backend).source
