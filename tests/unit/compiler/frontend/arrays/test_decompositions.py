"""np.linalg's decompositions: their residuals on hard matrices, NumPy's conventions, and the debug device's bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manycore as mc
from tests.unit.compiler.support import load

EXTENDED = pytest.mark.extended


def noise(rng, shape, dtype):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else 0)


def hard_matrices(rows, columns, dtype, hermitian=False):
    rng, info, rank = np.random.default_rng(rows), np.finfo(dtype), min(rows, columns)
    left, right = (np.linalg.qr(noise(rng, (n, rank), dtype))[0] for n in (rows, columns))
    steps = np.arange(rank)
    spectra = [steps * 0 + 1, steps == 0, steps != 1, (-1.0) ** steps, 1 + steps * 4.0 * info.eps, 1e-4**steps]
    found = [left * spectrum @ (left if hermitian else right).conj().T for spectrum in spectra]
    plain, graded = noise(rng, (rows, columns), dtype), 1e-5 ** np.arange(rows)[:, None]
    found += [
        plain * scale for scale in (1, 0, float(info.max) / 64, float(info.tiny), graded, graded[::-1], graded < 1)
    ]
    found += [np.eye(rows, columns), 0 - np.eye(rows, columns)[::-1], np.ones((rows, columns)), np.triu(plain, 1)]
    found = np.array(found)
    return (
        np.tril(found, -1) + np.tril(found, -1).conj().mT + found.real * np.eye(rows) if hermitian else found
    ).astype(dtype)


def results(folder, expression, a, is_fixed=True):
    """What `expression` of each matrix `m` gives on the CPU. The debug device must give the same."""
    model = eval(expression, {"np": np, "m": np.eye(*a.shape[1:], dtype=a.dtype)})
    parts = model if isinstance(model, tuple) else (model,)
    kernel = load(
        folder,
        f"""
        @mc.kernel
        def kernel(a: mc.Array[None, {(None, *a.shape[1:]) if is_fixed else 3}], outs):
            m = a[mc.global_id(0)]
            found = {expression}
            for out, part in zip(outs, {"found" if isinstance(model, tuple) else "(found,)"}, strict=True):
                assert part.dtype == out.dtype and part.shape == out.shape[1:]
                out[mc.global_id(0)] = part
        """,
    ).kernel
    found, debugged = (tuple(np.ones((len(a), *part.shape), part.dtype) for part in parts) for _ in range(2))
    kernel(a, found, grid=len(a), device="cpu")
    kernel(a, debugged, grid=len(a), device="debug")
    for one, other in zip(found, debugged, strict=True):
        assert_array_equal(one, other)
    return found


def assert_near(found, wanted, a):
    """Within a few roundings of each matrix's largest entry."""
    bound = 4 * max(a.shape[1:]) * np.finfo(a.dtype).eps * abs(a).max((1, 2)).astype(float)
    assert (abs(found - wanted).reshape(len(a), -1).max(1) <= bound).all()


def assert_orthonormal(*bases):
    for basis in bases:
        assert_near(basis.conj().mT @ basis, np.eye(basis.shape[2]), np.ones_like(basis))


def wide(a):
    return a.astype(complex)


CASES = [
    ("f4", 3, 3, True),
    pytest.param("c16", 2, 2, True, marks=EXTENDED),
    pytest.param("f8", 3, 2, False, marks=EXTENDED),
    pytest.param("c8", 5, 7, False, marks=EXTENDED),
    pytest.param("f4", 9, 9, True, marks=EXTENDED),
    pytest.param("f8", 1, 1, True, marks=EXTENDED),
    pytest.param("f8", 4, 2, True, marks=EXTENDED),
    pytest.param("f4", 6, 6, True, marks=EXTENDED),
    pytest.param("c8", 3, 5, True, marks=EXTENDED),
]
cases = pytest.mark.parametrize(("dtype", "rows", "columns", "is_fixed"), CASES)


@cases
def test_qr(tmp_path, dtype, rows, columns, is_fixed):
    a = hard_matrices(rows, columns, dtype)
    q, r = results(tmp_path, "np.linalg.qr(m)", a, is_fixed)
    assert_near(wide(q) @ r, a, a)
    assert_orthonormal(q)
    assert_array_equal(np.tril(r, -1), 0)
    unique = [6, 7, 13, 14]  # where rounding doesn't choose the signs
    assert_allclose(r[unique], np.linalg.qr(a[unique]).R, atol=100 * np.finfo(dtype).eps)


@cases
def test_eigh(tmp_path, dtype, rows, columns, is_fixed):
    a = hard_matrices(rows, rows, dtype, hermitian=True)
    w, v = results(tmp_path, "np.linalg.eigh(m)", np.where(np.tri(rows), a, np.nan), is_fixed)
    assert_near(wide(v) * w[:, None] @ v.conj().mT, a, a)
    assert_near(w, np.linalg.eigvalsh(wide(a)), a)
    assert_orthonormal(v)


@cases
def test_svd(tmp_path, dtype, rows, columns, is_fixed):
    a, rank = hard_matrices(rows, columns, dtype), min(rows, columns)
    u, s, vh = results(tmp_path, "np.linalg.svd(m)", a, is_fixed)
    assert_near(wide(u[..., :rank]) * s[:, None] @ vh[:, :rank], a, a)
    assert_near(s, np.linalg.svdvals(wide(a)), a)
    assert_orthonormal(u, vh)
    assert (np.diff(s) <= 0).all()


@EXTENDED
@cases
def test_cholesky_and_elimination(tmp_path, dtype, rows, columns, is_fixed):
    root = noise(np.random.default_rng(0), (3, rows, 3 * rows), dtype)
    a = (root @ root.conj().mT * np.array([1, 100, 1e-4])[:, None, None]).astype(dtype)
    found = results(
        tmp_path, "np.linalg.cholesky(m), np.linalg.inv(m[::-1]), np.asarray(np.linalg.det(m))", a, is_fixed
    )
    wanted = np.linalg.cholesky(a), np.linalg.inv(a[:, ::-1]), np.linalg.det(a)
    for one, other in zip(found, wanted, strict=True):
        assert_near(one, other, 4 * other.reshape(3, -1, rows if other.ndim > 1 else 1).repeat(rows, 1))


@EXTENDED
@pytest.mark.parametrize(
    "expression",
    [
        "np.linalg.cholesky(m[:2] + 9 * np.eye(2), upper=True), np.linalg.eigvalsh(m[:2], 'U')",
        "np.linalg.qr(m, 'r'), np.linalg.qr(m, mode='complete').Q, np.linalg.qr(m.T).R, np.linalg.qr(m[:0]).R",
        "(u := np.linalg.svd(m, False).U) @ u.conj().T, (v := np.linalg.svd(m.T, full_matrices=False).Vh).T @ v.conj()",
        "np.linalg.svd(m[:2], compute_uv=False, hermitian=True), np.linalg.eigh([[2, 1], [1, 2]]).eigenvalues",
    ],
)
def test_options(tmp_path, expression):
    a = noise(np.random.default_rng(0), (1, 3, 2), complex)
    for found, wanted in zip(results(tmp_path, expression, a), eval(expression, {"np": np, "m": a[0]}), strict=True):
        assert_allclose(found[0], wanted, atol=1e-14)


def test_values_far_apart_are_kept(tmp_path):
    a = np.diag([1e20, 1e-20]).astype(np.float32)[None]
    w, s = results(tmp_path, "np.linalg.eigvalsh(m), np.linalg.svdvals(m)", a)
    assert_allclose([w[0], s[0, ::-1]], [[1e-20, 1e20]] * 2, 1e-7)


@EXTENDED
def test_numbers_that_are_not_finite(tmp_path):
    a = np.array([[[1, 2], [np.inf, 3]], [[np.nan, 0], [0, 3]]])
    assert all(np.isnan(part).all() for part in results(tmp_path, "np.linalg.eigh(m)", a))
    assert all(np.isnan(part).all() for part in results(tmp_path, "np.linalg.svd(m)", a[:1]))
    assert np.isnan(results(tmp_path, "np.linalg.cholesky(m)", a[1:])[0][0, 1]).all()
    with pytest.raises(mc.KernelError, match="a matrix with a NaN has no singular value decomposition"):
        results(tmp_path, "np.linalg.svd(m)", a)
