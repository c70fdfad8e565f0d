"""Every function of floats in `manycore.numpy` and `mc.ops`, against finite differences.

A case is an expression. Its free names are in OPERANDS, and those that hold floats are differentiated.
"""

import ast
import re

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from manycore.autodiff import trees

_random = np.random.default_rng(0)


def normal(*shape):
    return _random.normal(size=shape)


OPERANDS = {
    "x": normal(3, 4),
    "y": normal(3, 4),
    "u": _random.uniform(0.1, 0.9, (3, 4)),
    "v": normal(4),
    "w": normal(4),
    "s": normal(),
    "t": normal(2, 3, 4),
    "z": normal(3, 4) + 1j * normal(3, 4),
    "m": normal(2, 4, 4) + 3 * np.eye(4),
    "c": normal(4, 4) + 1j * normal(4, 4) + 4 * np.eye(4),
    "image": normal(2, 4, 6, 5),
    "filters": normal(6, 2, 2, 3),
    "i": np.array([2, 0, 2, 1]),
    "mask": normal(3, 4) > 0,
    "words": _random.integers(0, 2**31, (3, 1), np.int32),
}

UNARY = """abs acos asin asinh atan atanh cbrt ceil conj cos cosh deg2rad exp exp2 expm1 fabs floor log log1p log2 log10
    negative positive rad2deg reciprocal rint sign sin sinh sqrt square tan tanh trunc"""
BINARY = """add atan2 copysign divide floor_divide fmax fmin fmod hypot logaddexp maximum minimum multiply pow remainder
    subtract"""
COMPLEX = "abs acos acosh angle asin asinh atan atanh conj cos cosh exp log real imag sign sin sinh sqrt tan tanh"
REDUCTIONS = "sum prod mean var std min max ptp median cumsum cumprod"

# Those that have rules of their own. Their tangents and second derivatives are checked too.
RULED = """
sum(x); sum(t, (0, 2), keepdims=True); sum(x, 1, where=mask, initial=2); sum(z, 0); sum(s); sum(x, 0, out=v)
max(x); min(t, 1); max(x, 1, where=mask, initial=0.3); cumsum(x); cumsum(t, 1); cumsum(z, -1)
sort(x); sort(t, 1); sort(x, None); ops.top_k(t, 2, 1); ops.top_k(v, 3, largest=False); x[mask]
compress(mask[0], x, 1); compress(mask[1], x); ops.rearrange(x.T); ops.rearrange(v, out=x)
histogram(x, 3, (-1, 1), weights=y)[0]
x @ y.T; v @ w; x @ v; v @ x.T; t @ x.T; x @ m; v @ m; m @ v; m[:1] @ m; z @ c; x @ c; t[:, None] @ m
ops.gemm(x, m[0], v, alpha=2, beta=3); ops.gemm(x, m[0], beta=0.5, out=y); ops.gemm(z, c, z, alpha=1j, beta=2 - 1j)
ops.conv(image, filters, image[0, 0, :, 0]); ops.conv(image, filters, stride=(3, 2), padding=(3, 1), dilation=(2, 1))
ops.conv(image, filters, padding="same"); ops.conv(t, x[None], stride=2)
ops.softmax(x); ops.softmax(t, 1); ops.causal_softmax(t); ops.rms_norm(t, v); ops.layer_norm(t, v, w)
ops.layer_norm(x); ops.rope(t, i[:2], x[:, :2], y[:, :2]); ops.rope(t, i[:2], x[:, :2], y[:, :2], "halves")
ops.attention(t, m[:1], m[1:], causal=False, scale=0.3, mask=x)
ops.attention(t, m, m, mask=mask); ops.attention(t[:, None], m[:, None], m[:, None], lengths=i[:2])
ops.topk_router(x, v, 2, 1.5, groups=2, top_groups=2); ops.topk_router(x, None, 2, groups=1, normalize=False)
ops.dequantize_awq(words[:2], t[:, :2].reshape(1, 16)[:, :8], words[2:])
fft.fft(z); fft.ifft(z, 6, 0, "ortho"); fft.fft(x, 3, norm="forward"); fft.rfft(x); fft.rfft(x, axis=0); fft.rfft(x, 6)
fft.irfft(z); fft.irfft(z, 5); fft.irfft(z, 8); fft.hfft(z); fft.ihfft(x)
linalg.solve(m, v); linalg.solve(m, x.T); linalg.solve(c, z.T); linalg.inv(m); linalg.inv(c); linalg.det(m)
linalg.det(c); linalg.det(z[:2, :2]); linalg.det(z[:, :3]); linalg.slogdet(m); linalg.slogdet(c)
linalg.cholesky(m + 3 * eye(4)); linalg.cholesky(c + 4 * eye(4), upper=True); linalg.pinv(x); linalg.pinv(z.T)
linalg.eigh(m); linalg.eigh(m, "U"); linalg.eigvalsh(m); linalg.qr(m); linalg.qr(x); linalg.qr(z.T); linalg.qr(z)
linalg.qr(x.T, "r"); linalg.svd(m); linalg.svd(x, False); linalg.svd(x.T, False); linalg.svdvals(x)
linalg.lstsq(x.T, v); linalg.lstsq(x, y)
"""

OTHERS = """
acosh(1 + u); nextafter(x, y); clip(x, y, 0.5); round(x, 1); nan_to_num(x); where(mask, x, v); z * z / c[:3]; z**z
x**2; u**0.5; u**-1; x**3; 2**x; add.reduce(x); multiply.outer(v, w); logaddexp.accumulate(x); add(x, y, u, where=mask)
add.at(v, i, w) or v; multiply.at(v, i, w) or v; x.__setitem__(mask, s) or x; v.__setitem__(i, w) or v
x.__setitem__(mask, y[mask]) or x; x[i]; x[i, i]; take(x, i, 1); take_along_axis(x, i[None], 0); x[:, mask[0]]
cumulative_sum(v, include_initial=True); cumulative_prod(v); prod(x * mask, 0); diff(x, 2, prepend=s); trace(x)
quantile(x, 0.3, 1); percentile(v, 40); nanquantile(v, 0.3); nanpercentile(v, 40); quantile(v, u[0]); var(z)
unique(x); unique_all(x); unique_counts(x); unique_inverse(x); unique_values(x); bincount(i, v)
sort(x, descending=True)
interp(x, cumsum(u[0]) - 1, v); x * argmax(x) * argmin(x) * argsort(x) * searchsorted(sort(v), x) * isin(x, x)
x * isclose(x, y) + x * (x > y) * all(x) * any(x) * count_nonzero(x) * isfinite(x) * signbit(x) * nanargmax(x)
astype(x, complex128); asarray(x, complex128); asarray(x, copy=True); array(x); copy(x); ascontiguousarray(x.T)
array([s, v[0], 2]); asarray([v, w]); full((2, 3), s); full_like(x, s); x.fill(s) or x; mc.full(3, s)
mc.asarray(x, complex128); linspace(s, v[0], 5); meshgrid(v, w); tril(x); triu(x); diag(v); diag(x); diagonal(x)
concat((x, y)); stack((x, y), axis=1); hstack((v, w)); vstack((x, v)); column_stack((v, w)); tile(v, (2, 2))
repeat(x, 2, 0); repeat(v, i); roll(x, 1, 1); pad(x, 1); pad(x, 2, "reflect"); pad(x, 1, "edge"); pad(x, 1, "wrap")
atleast_1d(s); atleast_2d(v); broadcast_arrays(x, v); broadcast_to(v, (2, 4)); expand_dims(v, 0); flip(x); ravel(x.T)
matrix_transpose(t); moveaxis(t, 0, 2); permute_dims(t, (1, 0, 2)); reshape(x.T, 12); split(x, 2, 1); squeeze(x[:1])
swapaxes(t, 0, 1); unstack(x); cross(x[:, :3], y[:, :3]); dot(t, m); inner(x, y); matmul(x, v); outer(v, w)
tensordot(t, x); vdot(z, x); vecdot(z, z); einsum("ij,kj,j->ik", x, y, v); einsum("bii->b", m)
fft.fft2(z); fft.ifft2(z); fft.fftn(t); fft.ifftn(z); fft.rfft2(x); fft.irfft2(z); fft.rfftn(t); fft.irfftn(z)
fft.fftshift(x); fft.ifftshift(x); linalg.eigvalsh(c); linalg.svdvals(z); linalg.eigvals(m); linalg.eigvals(c)
linalg.matrix_power(m, 3); linalg.matrix_power(m, -2); linalg.norm(x); linalg.norm(z, 1, 0); linalg.norm(v, 3)
linalg.vector_norm(x, ord=inf); linalg.matrix_norm(x, ord="nuc"); linalg.matrix_norm(x, ord=2); linalg.trace(m)
append(x, v); array_split(v, 3); average(x, 1, u); convolve(v, w); correlate(v, w, "full"); copyto(x, v) or x
corrcoef(x); cov(x, y); dstack((x, y)); fill_diagonal(x, s) or x; fliplr(x); flipud(x); gradient(x); kron(x, v)
logspace(s, v[0], 3); polyval(v, x); rot90(x); trapezoid(x, v); fromfunction(lambda row: row * s, (3,))
linalg.cond(m); linalg.multi_dot([x, m[0], v]); linalg.diagonal(m); linalg.outer(v, w)
x * linalg.matrix_rank(x)
ops.add(x, v); ops.sub(x, v); ops.mul(x, v); ops.clip(x, -0.5, v); ops.relu(x); ops.softplus(x, 2); ops.gelu(x)
ops.gelu(x, "tanh"); ops.swiglu(x, y); x * ops.random_sample(x, u[:, 0])[:, None]
"""


def _split(text):
    return re.split(r"; |\n", text.strip())


CASES = [
    *(f"{name}(u)" for name in UNARY.split()),
    *(f"{name}(u, v)" for name in BINARY.split()),
    *(f"{name}(z)" for name in COMPLEX.split()),
    *(f"{name}(x, 1)" for name in REDUCTIONS.split()),
    *(f"nan{name}(where(mask | (u > 0.5), x, nan), 1)" for name in REDUCTIONS.split() if name != "ptp"),
    *_split(OTHERS),
]
NAMES = {name: getattr(xp, name) for name in (*xp.__all__, "fft", "linalg")} | {"ops": mc.ops, "mc": mc}


@pytest.fixture(autouse=True)
def quickly_on_the_cpu():
    """Hundreds of kernels are compiled here. The passes' own tests verify their output."""
    with mc.device("cpu"), mc.settings.override(verify_ir=False):
        yield


def inner(first, second):
    """As JAX pairs a tangent with a cotangent."""
    return sum(np.sum(one * other).real for one, other in zip(first, second, strict=True))


def check(case, has_rule):
    used = sorted({node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)} & {*OPERANDS})
    names = [name for name in used if np.asarray(OPERANDS[name]).dtype.kind in "fc"]
    random = np.random.default_rng(1)

    def function(*values):
        given = {name: mc.asarray(OPERANDS[name]) for name in used} | dict(zip(names, values, strict=True))
        found = trees.leaves(eval(case, NAMES | given))
        return [each for each in found if isinstance(each, mc.Array) and each.dtype.kind in "fc"]

    def like(array):
        parts = random.normal(size=(2, *array.shape))
        return np.asarray(parts[0] + 1j * parts[1] if array.dtype.kind == "c" else parts[0], array.dtype)

    def difference(function):
        ahead, behind = (
            function(*(mc.asarray(x + step * way) for x, way in zip(primals, direction, strict=True)))
            for step in (1e-6, -1e-6)
        )
        return [(np.asarray(one) - np.asarray(other)) / 2e-6 for one, other in zip(ahead, behind, strict=True)]

    def assert_close(found, expected):
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6 * max(1, np.abs(other).max(initial=0)))

    primals = [np.asarray(OPERANDS[name]) for name in names]
    direction = [*map(like, primals)]
    expected = difference(function)
    results, pullback = mc.vjp(function, *primals)
    weights = [*map(like, results)]
    assert expected and np.isfinite(inner(expected, weights))
    assert_close([inner(pullback(weights), direction)], [inner(expected, weights)])

    def with_slopes(*values):
        results, pullback = mc.vjp(function, *values)
        return [*results, *pullback(weights)]

    if has_rule:
        assert_close(mc.jvp(with_slopes, primals, direction)[1], difference(with_slopes))


@pytest.mark.extended
@pytest.mark.parametrize("case", CASES)
def test_through_kernels(case):
    check(case, has_rule=False)


@pytest.mark.extended
@pytest.mark.parametrize("case", _split(RULED))
def test_by_rules(case):
    check(case, has_rule=True)


def test_each_function_of_floats_has_a_case():
    exact = """allclose arange argwhere array_equal asnumpy bitwise_and bitwise_invert bitwise_left_shift bitwise_or
        bitwise_right_shift bitwise_xor broadcast_shapes can_cast empty empty_like equal fftfreq finfo flatnonzero
        from_dlpack greater greater_equal identity iinfo implementations indices iscomplexobj isdtype isinf isnan
        isscalar issubdtype ix_ less less_equal logical_and logical_not logical_or logical_xor nanargmin ndim nonzero
        not_equal ones ones_like promote_types register result_type rfftfreq shape size tril_indices triu_indices
        unravel_index unregister zeros zeros_like"""
    words = {*re.findall(r"\w+", " ".join([*CASES, RULED, exact, "eig"]))}
    for module in (xp, xp.linalg, xp.fft, mc.ops):
        functions = {name: getattr(module, name) for name in module.__all__}
        covered = [function for name, function in functions.items() if name in words]
        is_missing = {
            name: callable(f) and not isinstance(f, type) and f not in covered for name, f in functions.items()
        }
        assert [name for name in functions if is_missing[name]] == []


@pytest.mark.extended
def test_what_a_matrix_does_not_decide_is_refused():
    x, c = OPERANDS["x"], OPERANDS["c"]
    for loss, matrix in [
        (lambda a: xp.linalg.eig(a)[1].real.sum(), c),
        (lambda a: xp.linalg.eigh(a)[1].real.sum(), c),
        (lambda a: xp.linalg.svd(a)[2].sum(), x),
        (lambda a: xp.linalg.qr(a, "complete")[0].sum(), x.T),
    ]:
        with pytest.raises(mc.LaunchError, match="arbitrary"):
            mc.grad(loss)(matrix)
    np.testing.assert_allclose(mc.grad(lambda a: xp.linalg.eig(a)[0].real.sum())(c), np.eye(4), atol=1e-12)


def with_values(values, height=None):
    """A matrix whose repeated values differ by rounding."""
    turn = np.linalg.qr(OPERANDS["m"][0])[0]
    return ((turn * values) @ turn.T)[:, :height]


DEGENERATE = {
    "one eigenvector": (lambda a: xp.linalg.eigh(a)[1][:, 0] ** 2, with_values([1, 3, 3, 3])),
    "exactly equal": (lambda a: xp.linalg.eigh(a)[1][:2, -1].sum() ** 2, np.diag([3.0, 1, 1, 1])),
    "one of a stack": (lambda a: xp.linalg.eigh(a)[1][1, 0] ** 2, np.array([np.eye(2), [[1, 2], [2, 4]]])),
    "left vector": (lambda a: xp.linalg.svd(a, False)[0][:, 0] ** 2, with_values([3, 0, 0, 0], 3)),
    "right vector": (lambda a: xp.linalg.svd(a, False)[2][0] ** 2, with_values([3, 1, 1, 0], 3).T),
    "first column of Q": (lambda a: xp.linalg.qr(a)[0][:, 0], np.outer(OPERANDS["v"], [1, 0, 2])),
    "first row of R": (lambda a: xp.linalg.qr(a, "r")[0], np.outer([1, 2, 3], [1.0, 0, 0, 2])),
    "determinants": (xp.linalg.det, np.array([OPERANDS["m"][0] * k for k in ([1, 0, 1, 1], [0, 0, 1, 1], 1)])),
    "complex determinant": (lambda a: xp.linalg.det(a).imag, OPERANDS["c"] * [1, 1, 0, 1]),
}


@pytest.mark.extended
@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_matrix_has_the_derivatives_that_exist(name):
    function, matrix = DEGENERATE[name]
    way = np.random.default_rng(2).normal(size=matrix.shape) * (1 + 2j if matrix.dtype.kind == "c" else 1)
    ahead, behind = (np.asarray(function(mc.asarray(matrix + step * way))) for step in (1e-6, -1e-6))
    expected = (ahead - behind) / 2e-6
    weights = np.arange(1.0, 1 + expected.size).reshape(expected.shape)
    (found,) = mc.vjp(function, matrix)[1](weights)
    np.testing.assert_allclose(inner([found], [way]), inner([expected], [weights]), rtol=1e-6)
    if "of Q" not in name and "of R" not in name:
        np.testing.assert_allclose(mc.jvp(function, (matrix,), (way,))[1], expected, atol=1e-6)


@pytest.mark.extended
@pytest.mark.parametrize("matrix", [np.eye(4), with_values([1, 3, 3, 4])], ids=["equal", "equal but for rounding"])
def test_a_result_of_the_vectors_of_repeated_values_gets_no_finite_gradient(matrix):
    def by_eigh(a):
        values, vectors = xp.linalg.eigh(a)
        return ((vectors * xp.log(values)) @ vectors.T).sum()

    def by_svd(a):
        u, values, vh = xp.linalg.svd(a)
        return ((u * xp.log(values)) @ vh).sum()

    assert np.isnan([mc.grad(loss)(matrix)[1, 0] for loss in (by_eigh, by_svd)]).all()


@pytest.mark.extended
def test_rules_on_each_device(device):
    def loss(x, y):
        return xp.cumsum(x @ y.T, 0)[1, 2]

    def slopes(device):
        return mc.grad(loss, (0, 1))(*(mc.asarray(OPERANDS[name], np.float32, device=device) for name in "xy"))

    np.testing.assert_allclose([*map(np.asarray, slopes(device))], [*map(np.asarray, slopes("cpu"))], atol=1e-5)
