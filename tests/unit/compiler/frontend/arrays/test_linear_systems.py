"""np.linalg.solve, inv and det against exact arithmetic, over the whole range of each type."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manycore as mc

DEVICES = ["cpu", "debug"]


@mc.kernel
def everything(a, b, n: mc.Const[int], x, inverse, determinant):
    i = mc.global_id(0)
    x[i, :n] = np.linalg.solve(a[i, :n, :n], b[i, :n])
    inverse[i, :n, :n] = np.linalg.inv(a[i, :n, :n])
    determinant[i] = np.linalg.det(a[i, :n, :n])


def run(a, b, device):
    found = np.empty_like(b), np.empty_like(a), np.empty(len(a), a.dtype)
    everything(a, b, a.shape[1], *found, grid=len(a), device=device)
    return found


def exactly(a, b):
    with mpmath.workprec(10_000):
        matrix = mpmath.matrix(a.tolist())
        inverse = matrix**-1
        results = (inverse * mpmath.matrix(b.tolist())).T.tolist()[0], inverse.tolist(), mpmath.det(matrix)
        return [np.array(result, complex) for result in results]


def noise(rng, shape, dtype):
    signs = np.exp(2j * np.pi * rng.random(shape)) if np.dtype(dtype).kind == "c" else rng.choice([-1, 1], shape)
    return signs * rng.uniform(0.5, 1, shape)


@pytest.mark.extended
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "n"), [("f4", 1), ("f4", 2), ("f4", 4), ("f8", 3), ("c8", 3), ("c16", 2)])
def test_scales_cost_no_accuracy(device, dtype, n):
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    top, ones = info.maxexp - 1, np.ones(n)
    spread = 2.0 ** (np.resize([1, -1], n) * (top - 8))
    scales = [(2.0**e * ones, ones) for e in (0, top // 3, -top // 3, top - 1, 3 - top, -5 - top)]
    scales += [(spread, ones), (spread[::-1], ones), (ones, spread), (ones, spread[::-1])]
    # A dominant entry in each row and column, off the diagonal, so that a pivot of the wrong row shows.
    cores = [np.roll(np.eye(n), 1, 0) + noise(rng, (n, n), dtype) / 4 for _ in scales]
    a = np.array([rows[:, None] * core * columns for core, (rows, columns) in zip(cores, scales, strict=True)], dtype)
    b = np.array([rows * (1 + noise(rng, n, dtype) / 8) for rows, _ in scales], dtype)
    for number, found in enumerate(zip(*run(a, b, device), strict=True)):
        for result, wanted in zip(found, exactly(a[number], b[number]), strict=True):
            fits = abs(wanted) < info.max
            assert np.isinf(result[~fits]).all()
            assert_allclose(result[fits], wanted[fits], 1000 * info.eps, 2 * info.smallest_subnormal)


@pytest.mark.parametrize("device", DEVICES)
def test_an_ill_conditioned_system_has_a_small_residual(device):
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    a = q @ np.diag([1, 1e-8, 2e-8, 3e-8]) @ q.T
    x, inverse, determinant = run(a[None], a.sum(1)[None], device)
    assert_allclose(x, 1, 1e-7)
    assert_allclose(a @ x[0], a.sum(1), atol=1e-15)
    assert_allclose(a @ inverse[0], np.eye(4), atol=1e-7)
    assert_allclose(determinant, 6e-24, 1e-7)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_singular_matrices(device, dtype):
    @mc.kernel
    def determinants(a, out):
        out[mc.global_id(0)] = np.linalg.det(a[mc.global_id(0), :3, :3])

    a = noise(np.random.default_rng(0), (4, 3, 3), dtype).astype(dtype)
    a[0, 2], a[1, :, 0], a[2, 1], a[3] = a[0, 0], 0, 0, 0
    out = np.ones(4, dtype)
    determinants(a, out, grid=4, device=device)
    assert_array_equal(out, 0)
    for matrix in a:
        with pytest.raises(mc.KernelError, match="singular"):
            run(matrix[None], matrix[:1], device)


@pytest.mark.parametrize("device", DEVICES)
def test_nan_is_no_fault(device):
    a = np.array([[[1, 2], [np.nan, 3]], [[0, 2], [np.nan, 3]]], np.float32)
    x, inverse, determinant = run(a, np.ones((2, 2), np.float32), device)
    assert np.isnan([*x[:, 0], *inverse[:, 0, 0], *determinant]).all()


@pytest.mark.parametrize("device", DEVICES)
def test_a_stack_of_right_hand_sides(device):
    @mc.kernel
    def solve(a, b, x):
        x[:] = np.linalg.solve(a[:2, :2], b[:3, :2, :4])

    a, b, x = np.array([[0, 2], [3, 1]]), np.arange(24, dtype=np.float32).reshape(3, 2, 4), np.empty((3, 2, 4))
    solve(a, b, x, grid=1, device=device)
    assert_allclose(x, np.linalg.solve(a, b), 1e-15)
