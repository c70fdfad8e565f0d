import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from manycore.numpy.linalg import stacks
from tests.unit.numpy.oracle import agree, to_device
from tests.unit.ops.samples import on_few_devices

extended = pytest.mark.extended
LinAlgError = np.linalg.LinAlgError


def matrices(*shape, dtype=np.float64):
    """They are far from singular."""
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    return (
        real + (1j * imaginary if np.dtype(dtype).kind == "c" else 0) + (4 + shape[-1]) * np.eye(*shape[-2:])
    ).astype(dtype)


def assert_close(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    tolerance = 0 if found.dtype.kind == "i" else 40 * np.finfo(found.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, 0, tolerance)


def check(name, *arguments, device="cpu", **keywords):
    expected = getattr(np.linalg, name)(*arguments, **keywords)
    for _ in range(2):  # the second call is a trace's
        found = getattr(xp.linalg, name)(*to_device(arguments, device), **keywords)
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for mine, theirs in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
            assert mine.device is mc.device(device)
            has_free_signs = name in ("eigh", "svd")
            assert_close(*((abs(mine), abs(theirs)) if has_free_signs else (mine, theirs)))


def check_factorizations(order, dtype, device):
    a, tall = matrices(2, 1, order, order, dtype=dtype), matrices(2, order + 1, order, dtype=dtype)
    for name in ("det", "slogdet", "inv"):
        check(name, a[..., ::-1], device=device)
    check("solve", a, matrices(3, order, 2, dtype=dtype), device=device)
    check("solve", a, tall[0, 0], device=device)
    check("cholesky", a, upper=True, device=device)
    check("eigh", a, device=device)
    check("qr", tall, "complete", device=device)
    check("svd", tall, False, device=device)
    return a, tall


@pytest.mark.parametrize(("order", "dtype"), [(20, np.float32), (3, np.complex128), (0, np.int8)])
def test_by_lapack(order, dtype):
    check_factorizations(order, dtype, "cpu")


@extended
@on_few_devices
def test_by_kernels(device, monkeypatch):
    monkeypatch.setattr(stacks, "LEAST_ON_CPU", 0)
    monkeypatch.setattr(stacks, "by_lapack", None)
    a = matrices(2, 2, 2, dtype=np.float32)
    for name in ("slogdet", "inv"):
        check(name, a, device=device)
    with pytest.raises(LinAlgError, match="the matrix is singular") as caught:
        np.linalg.inv(mc.ones((2, 2), np.float32, device=device))
    assert isinstance(caught.value, mc.KernelError)


@extended
def test_kernels_stay_in_bounds():
    order, dtype = 2, np.complex64
    a, tall = check_factorizations(order, dtype, "debug")
    check("eigvalsh", a, "u", device="debug")
    check("qr", tall.mT, "r", device="debug")
    check("svdvals", tall.mT, device="debug")
    agree(lambda xp, a: tuple(xp.linalg.slogdet(a)), np.ones((order, order), dtype), device="debug")
    with pytest.raises(LinAlgError, match="not positive definite"):
        np.linalg.cholesky(mc.asarray(-a, device="debug"))


@extended
def test_a_graph_takes_small_matrices():
    a = mc.asarray(np.eye(2), device="cpu")
    with mc.capture("cpu") as graph:
        determinant = xp.linalg.det(a)
        with pytest.raises(mc.LaunchError, match="LAPACK"):
            xp.linalg.eigvals(a)
    a *= 3
    graph.replay()
    assert determinant.item() == 9


@extended
def test_powers_ranks_and_pseudo_inverses():
    a = matrices(2, 3, 3, dtype=np.complex64)
    for n in (-3, 0, 1, 6):
        check("matrix_power", a, n)
    wide = np.concatenate([a[:, :2], a[:, :1]], 1).repeat(2, 2)
    for x in (wide, wide.mT, wide * 0):
        check("pinv", x, rtol=None)
        check("matrix_rank", x)
    check("pinv", wide[:, :0])
    check("pinv", a, rtol=np.array([0.1, 0.9]))
    check("matrix_rank", a, rtol=0.9)
    check("matrix_rank", a, 7)
    check("matrix_rank", a[0, 0])


def test_eigenvalues_and_least_squares():
    a = matrices(4, 4, dtype=np.float32)
    values, vectors = xp.linalg.eig(a + a.T)
    assert_close((a + a.T) @ vectors, vectors * values)
    assert_close(xp.linalg.eigvals(a + a.T), values)
    assert values.dtype == np.complex64 and np.linalg.eigvals(mc.asarray(a + a.T)).dtype == np.float32
    assert_close(xp.linalg.lstsq(mc.asarray(a[:, :2]), a[0])[0], np.linalg.lstsq(a[:, :2], a[0])[0])


@extended
@pytest.mark.parametrize("dtype", [np.int8, np.complex64])
def test_norms(dtype):
    x = matrices(2, 3, 4, dtype=dtype)
    for ord in (None, 0, 1, 2, -1, -2, 3, np.inf, -np.inf, "fro", "nuc"):
        for axis in (None, 1, (2, 0)):
            agree(lambda xp, *args: xp.linalg.norm(*args), x, ord, axis, axis != 1, ulps=8)
    for axis in (None, -1, (0, 1), (2, 1), ()):
        agree(lambda xp, x, axis: xp.linalg.vector_norm(x, axis=axis, keepdims=True), x, axis, ulps=8)
    agree(lambda xp, x: [xp.linalg.matrix_norm(x, ord=ord) for ord in ("fro", 1, 2)], x[..., :0])


def test_errors():
    for name in ("inv", "det", "cholesky", "eigh", "qr", "svd", "slogdet", "eig", "matrix_norm"):
        agree(lambda xp, name, x: getattr(xp.linalg, name)(x), name, np.ones(3))
    for x in (np.ones((2, 2)), np.ones((2, 3)), np.eye(2, dtype=np.float16)):
        agree(lambda xp, x: xp.linalg.inv(x), x)
    agree(lambda xp, a, b: xp.linalg.solve(a, b), np.eye(2), np.ones(3))
    agree(lambda xp, a: xp.linalg.matrix_power(a, 0.5), np.eye(2))
    agree(lambda xp, a: xp.linalg.outer(a, a), np.eye(2))
    with pytest.raises(xp.linalg.LinAlgError, match="Singular"):
        xp.linalg.solve(xp.ones((20, 20)), xp.ones(20))


@extended
def test_cond_and_multi_dot():
    a = matrices(2, 3, 3)
    for p in (None, -2, 1, "fro"):
        check("cond", a, p)
    assert xp.linalg.cond(xp.zeros((2, 2))) == xp.linalg.cond(xp.ones((2, 2)), 1) == np.inf
    chain = [np.arange(m * n).reshape(m, n) for m, n in ((3, 9), (9, 2), (2, 7), (7, 1), (1, 4))]
    for arrays in (chain, chain[:2], [chain[0][0], *chain[1:4], chain[4][:, 0]], chain[:1], chain[::2]):
        agree(lambda xp, arrays: xp.linalg.multi_dot(arrays), arrays)
