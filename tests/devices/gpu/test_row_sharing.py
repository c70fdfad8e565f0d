"""A work-item that walks along a long row gets a warp. A launch with a `group` is the reference."""

import numpy as np
import pytest

import manycore as mc
from manycore.conformance.values import noise


def normalises(x, out):
    i = mc.global_id(0)
    row = x[i] - x[i].mean()
    out[i] = row / np.sqrt((row * row).mean() + 1e-5) * x[0]


def reduces(x, out):
    i = mc.global_id(0)
    out[i, 0], out[i, 1], out[i, 2] = x[i] @ x[0], x[i].argmax(), (x[i] > 0).sum()
    out[i, 3] = (x[i, ::-1] > 0.5).any()
    out[i] += x[i].max()


def shifts(x, out):
    i = mc.global_id(0)
    out[i] = x[i]
    for _ in range(i % 3):
        out[i, 1:] += out[i, :-1]
        out[i, 0] = out[i, -1]


def multiplies(x, out):
    i = mc.global_id(0)
    out[i] = x[i, : len(x)] @ x


def takes_turns(x, out):
    i = mc.global_id(0)
    a, b, c, d = x[i, 0], x[i, 1], x[i, 2], x[i, 3]
    for k in range(x.shape[1] & -4):
        a, b, c, d = b, c, d, a * 0.5 + x[i, k] * k
    out[i, 0], out[i, 1], out[i, 2], out[i, 3] = a, b, c, d


def accumulates(x, out):
    i, total = mc.global_id(0), np.float32(0)
    for k in range(x.shape[1]):
        total += x[i, k]
        out[i, k] = total


@pytest.mark.parametrize("function", [normalises, reduces, shifts, multiplies, takes_turns, accumulates])
def test_each_item_gives_the_bits_that_it_gives_alone(gpu, function):
    kernel = mc.kernel(function)
    for width in (129, 160, 255):
        x = noise(np.float32, (5, width))
        shared, alone = (mc.zeros((6, width), np.float32) for _ in range(2))
        kernel(x, shared, grid=5)
        kernel(x, alone, grid=5, group=32)
        assert alone.numpy().any()
        assert np.array_equal(shared.numpy(), alone.numpy())
    source = kernel.inspect(x, x.copy(), grid=5, target=gpu.backend).source
    assert ("mc_rows" in source) == (function is not accumulates)
