"""Kernels with atomic additions stand for adjoints here, so that each form of index can be tried on its own."""

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import ir
from manycore.runtime import recording
from manycore.runtime.launch import commands
from manycore.runtime.launch.derivatives.accumulation import accumulating
from manycore.runtime.launch.derivatives.derived import DerivedLaunch


def shifted(x, out):
    i = mc.global_id(0)
    if 0 < i < len(x) - 1:
        mc.atomic_add(out, i + 1, x[i])


def interleaved(x, out):
    i = mc.global_id(0)
    for k in range(2):
        mc.atomic_add(out, 2 * i + k, x[i])


def flattened(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    mc.atomic_add(out, i * x.shape[1] + j, x[i, j])


def overflowing_rows(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    mc.atomic_add(out, i * (x.shape[1] - 1) + j, x[i, j])


def unravelled(x, out):
    n = mc.global_id(0)
    mc.atomic_add(out, (n // out.shape[1], n % out.shape[1]), x[n])


def halved(x, out):
    i = mc.global_id(0)
    mc.atomic_add(out, i // 2, x[i])


def strided(x, out):
    for i in range(mc.global_id(0), len(x), mc.grid_size(0)):
        mc.atomic_add(out, i, x[i])


def around_twice(x, out):
    i = mc.global_id(0)
    mc.atomic_add(out, i - len(out), x[i])


def stencil(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    if i == 3:
        return
    v = x[i, j]
    mc.atomic_add(out, (i - 1, j), v)
    mc.atomic_add(out, (min(i + 1, len(x) - 1), (j + len(x) - 1) % len(x)), 2 * v)
    if v > 2:
        mc.atomic_add(out, (i, (j + 1) % x.shape[1]), v * v)
    else:
        mc.atomic_add(out, (i, max(j - 2, 0)), x[j, i])


def window(x, out):
    i = mc.global_id(0)
    for k in range(len(x) // 100):
        if k == 2:
            continue
        if i + k < len(out):
            mc.atomic_add(out, i + k, x[i] * x[k])


def broken_window(x, out):
    i = mc.global_id(0)
    for k in range(5):
        if x[k] > x[i] or i + k >= len(out):
            break
        mc.atomic_add(out, i + k, x[i])


def growing_window(x, out):
    i = mc.global_id(0)
    weight = x[i]
    for k in range(3):
        weight *= 2
        mc.atomic_add(out, i - k, weight)


def pairs(x, out):
    i = mc.global_id(0)
    for k in range(i):
        for c in range(2):
            mc.atomic_add(out, (k, c), x[i, c] - x[k, c])
        mc.atomic_add(out, (k, 2), x[i, 2])


def weights(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    for k in range(len(out) - 1):
        mc.atomic_add(out, k, x[i, j] * k)
    mc.atomic_add(out, -1, x[i, j])
    if i < 0:
        mc.atomic_add(out, 10**9, x[i, j])


def rewritten(x, out):
    i = mc.global_id(0)
    if x[i] > 2:
        x[i] += 1
    mc.atomic_add(out, i, x[i])
    mc.atomic_add(out, i - 1, x[i])


def taken(x, out):
    i = mc.global_id(0)
    for c in range(x.shape[1]):
        v = mc.atomic_exchange(x, (i, c), 0)
        mc.atomic_add(out, (i, c), v)
        mc.atomic_add(out, (i - 1, c), -2 * v)


def both(x, out, other):
    i, j = mc.global_id(0), mc.global_id(1)
    mc.atomic_add(out, (i, j), x[i, j])
    mc.atomic_add(other, (i, j), 2 * x[i, j])


def check(device, kernel, shape, out_shape, grid, views=lambda out: [out]):
    """Compares the launches with the kernel. Gives the number of gathers, and that of the atomics that are left."""
    rng, kernel = np.random.default_rng(0), mc.kernel(kernel)
    x, out = (rng.integers(0, 6, each).astype(np.float32) for each in (shape, out_shape))
    ours = [mc.asarray(each, device=device).copy() for each in (x, out)]
    kernel(x, *views(out), grid=grid)
    with mc.capture():
        kernel(ours[0], *views(ours[1]), grid=grid)
        (launch,) = recording.current().commands
    adjoint = DerivedLaunch(launch, launch.program, (), "")
    *gathers, remainder = accumulating(adjoint, range(len(adjoint.arrays)))
    for command in (*gathers, remainder):
        commands.issue(command, mc.device(device)._current_state())
    np.testing.assert_array_equal(ours[0].numpy(), x)
    np.testing.assert_array_equal(ours[1].numpy(), out)
    return len(gathers), sum(op.code in ir.opcodes.ATOMICS for op in ir.operations(remainder.program.body))


@pytest.mark.parametrize(
    ("kernel", "shape", "out_shape", "grid", "gathers", "atomics"),
    [
        (shifted, 3000, 3000, 3072, 0, 0),
        (interleaved, 3000, 6000, 3000, 0, 0),
        (flattened, (60, 50), 3000, (60, 50), 0, 0),
        (overflowing_rows, (60, 50), 3000, (60, 50), 0, 1),
        (unravelled, 3000, (60, 50), 3000, 0, 0),
        (halved, 3000, 1500, 3000, 0, 1),
        (halved, 1, 1, 1, 0, 0),
        (strided, 3000, 3000, 128, 0, 0),
        (around_twice, 3000, 3000, 3000, 0, 0),
        (around_twice, 6000, 3000, 6000, 1, 1),
        (stencil, (50, 50), (50, 50), (50, 50), 1, 4),
        (stencil, (9, 9), (9, 9), (9, 9), 0, 4),
        (window, 700, 650, 600, 1, 0),
        (window, 700, 65_000, 600, 0, 1),
        (broken_window, 700, 700, 700, 0, 1),
        (growing_window, 700, 700, 700, 0, 1),
        (pairs, (100, 3), (100, 3), 100, 2, 0),
        (weights, (70, 90), 4, (70, 90), 2, 0),
        (rewritten, 3000, 3000, 3000, 0, 2),
        (taken, (100, 30), (100, 30), 100, 1, 0),
    ],
)
def test_the_launches_add_what_the_atomics_would(kernel, shape, out_shape, grid, gathers, atomics):
    assert check("cpu", kernel, shape, out_shape, grid) == (gathers, atomics)


def broadcast(array, shape):
    return (
        array._with(array._layout._replace(shape=shape, strides=(0, 4)))
        if isinstance(array, mc.Array)
        else (np.lib.stride_tricks.as_strided(array, shape, (0, 4)))
    )


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        (lambda out: [out[:64], out[:64]], (0, 0)),
        (lambda out: [out[1:65], out[:64]], (2, 0)),
        (lambda out: [out[:64], broadcast(out[-1], (64, 64))], (1, 0)),
    ],
    ids=["equal", "shifted", "broadcast"],
)
def test_shadows_may_share_memory(views, expected):
    assert check("cpu", both, (64, 64), (66, 64), (64, 64), views) == expected
