"""Statistics, running sums, sorting, searching, `out=` and `dtype=`, against NumPy itself."""

import copy
import re
import warnings

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import assert_same, load, run_in_python, translate

EXPRESSIONS = {
    "variances": """
        v.var(); np.std(m); m.var(0); np.std(m, axis=-1, ddof=1, keepdims=True); m.var((0, 1), keepdims=True)
        v.var(ddof=99); np.var(v, None, np.float64); v.std(ddof=i); v.var(ddof=0.5); np.nanvar(v)
        np.nanstd(m, 1, ddof=3)""",
    "without NaN": """
        np.nansum(v); np.nansum(m, 0, np.float64); np.nanprod(m, 1); np.nanmean(m, axis=0, keepdims=True); np.nanmean(v)
        np.nanmin(m, 0); np.nanmax(v); np.nanargmin(v); np.nanargmax(m, 1); np.nancumsum(v); np.nancumprod(m, 0)""",
    "medians": """
        np.median(v); np.median(m); np.median(m, 0); np.median(m, axis=-1, keepdims=True); np.median(v, keepdims=True)
        np.median(v[:0]); np.nanmedian(v); np.nanmedian(m, 0)""",
    "running": """
        v.cumsum(); np.cumsum(m); m.cumsum(0); np.cumprod(m, -1); v.cumsum(dtype=float); (v > 0).cumsum()
        np.diff(v); np.diff(m, 2); np.diff(m, axis=0); np.diff(v > 0); np.diff(v, prepend=0); np.diff(v[:1], 2)
        np.diff(m, append=m[:, :2]); np.flip(v); np.flip(m); np.flip(m, -1); np.flipud(m); np.fliplr(m)
        v[:0].cumsum(); m.swapaxes(0, 1); np.moveaxis(m[None], 0, -1); np.triu(m, i); np.tril(v[:3], k=-1)""",
    "sorting": """
        np.sort(v) + 0; np.sort(m, 0, kind="stable"); np.sort(m, None, stable=True); np.sort(v > 0); np.sort(v[:1])
        v.argsort(kind="stable"); np.argsort(m, axis=0, stable=True); sorted_in_place(m.copy())""",
    "searching": """
        np.sort(v).searchsorted(m); np.searchsorted(np.sort(v), v[2], "right"); np.searchsorted([1, 3, 3], v)
        np.searchsorted(v[:0], 0.5); np.interp(v, (0, 2, 3), m[0, :3]); np.interp(m, [1], [5], -1, 7)
        np.interp(0.3, np.arange(len(v)), v)""",
    "outputs": """
        m.sum(0, np.float64); np.sum(v > 0, dtype=np.int8); v.prod(dtype=float); np.mean(m, 1, dtype=np.float32)
        np.add(v, 0.1, dtype=np.float64); np.add(v, v[::-1], v.copy()); np.less(m[0], 2, out=(np.zeros(m.shape),))
        np.max(m, 0, np.zeros_like(m[0])); m.sum(1, out=np.zeros(3, m.dtype)); v.cumsum(out=v.copy()); m.min(out=None)
        np.cumprod(a=m, axis=0, out=m.copy()); np.nancumsum(m, out=m.flatten()); (v > 0).cumsum(out=np.arange(len(v)))
        np.matmul(m[:, :1], m[:1], out=m.copy()) + 0; v.clip(1, 2, out=v.copy()); np.sqrt(v[0], dtype=np.float64)""",
    "histograms": """
        np.histogram(finite(v))[0]; np.histogram(finite(m), 7)[1]; np.histogram(v, 3 + i, (-1, 0.9))[0]
        np.histogram(v, 7, [-1, 0.9])[1]; np.histogram(v[:0].astype(np.float32))[1]; np.histogram(finite(v[:1]), 2)[1]
        np.histogram(m, (-1, 0, 0, 0.9))[0]; np.histogram(v, np.arange(-3, 4), density=True)[0]
        np.histogram(finite(v), 4, weights=finite(v)[::-1])[0]; np.histogram(v, 3, (np.float32(-2), 2.1))[1]""",
    "contiguous arrays and scaling": """
        np.ascontiguousarray(m.T); np.ascontiguousarray(v[::2], float); np.ascontiguousarray(v[0]); np.dot(v, 2.0) + 0
        np.ascontiguousarray(v[0, ...]); np.dot(3, m) + 0; np.dot(v[0], v[1]) + 0; m.dot(v[3, ...] * 0 + 1) + 0""",
    "own functions": "mc.rand(3, np.arange(len(v)) + i); mc.randn((1, 2), i); mc.randbits4(i, np.arange(2))[1]",
}
SOURCE = """
def sorted_in_place(a):
    a[:, 1:].sort(kind="stable")
    return a

def finite(a):
    return np.where(np.isfinite(a), a, 0)

def keep(out, value):
    value = np.asarray(value)
    out[0], out[1], out[2] = value.itemsize, value.dtype.kind == "f", value.ndim
    for k in range(value.ndim):
        out[3 + k] = value.shape[k]
    out[6 : 6 + value.size] = value.flatten()

def kernel(vs: mc.Array[None, {}], ms: mc.Array[None, {}], out):
    i = mc.global_id(0)
    v, m = vs[i], ms[i]
"""
EXTENDED = pytest.mark.extended


def samples(shape, dtype, rng):
    found = (rng.integers(-9, 10, shape) * (1 if np.dtype(dtype).kind in "iu" else 0.3)).astype(dtype)
    if found.dtype.kind == "f":
        found[1, ..., 1], found[2, ..., 0], found[2, ..., 2], found[3, ..., 1::2] = np.nan, -0.0, 0, np.inf
    return found


@EXTENDED
@pytest.mark.parametrize("topic", EXPRESSIONS)
@pytest.mark.parametrize(
    ("dtype", "length", "is_fixed"),
    [("f4", 9, True), ("f4", 43, False), ("i2", 6, True), ("i1", 8, False), ("f2", 5, True)],
)
def test_results_are_numpys(tmp_path, topic, dtype, length, is_fixed):
    if topic == "histograms" and dtype == "f2":
        dtype = "f8"
    expressions = [each.strip() for each in re.split("[;\n]", EXPRESSIONS[topic].strip())]
    source = SOURCE.format(*(((None, length), (None, 3, 4)) if is_fixed else (2, 3)))
    source += "".join(f"    keep(out[{number}, i], {each})\n" for number, each in enumerate(expressions))
    kernel, rng = load(tmp_path, source).kernel, np.random.default_rng(0)
    arguments = samples((4, length), dtype, rng), samples((4, 3, 4), dtype, rng), np.zeros((len(expressions), 4, 60))
    expected = copy.deepcopy(arguments)
    with warnings.catch_warnings(action="ignore"):
        run_in_python(kernel, *expected, grid=4)
    for device in ("cpu", "debug"):
        arguments[2][:] = 0
        mc.kernel(kernel)(*arguments, grid=4, device=device)
        for expression, found, wanted in zip(expressions, arguments[2], expected[2], strict=True):
            try:
                assert_same(found, wanted)
            except AssertionError as error:
                raise AssertionError(f"{expression} on {device}") from error


@EXTENDED
@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_error_functions_and_rsqrt_take_arrays(tmp_path, device):
    special = pytest.importorskip("scipy.special")
    source = """
    from scipy import special

    @mc.kernel(float32=True)
    def kernel(x: mc.Array[None, (3,)], out):
        out[:] = math.erf(x), special.erf(x), special.erfc(x), mc.rsqrt(x)
        assert mc.rsqrt(np.arange(3)).dtype == np.float32 and np.median(np.arange(3)).dtype == np.float32
    """
    x, out = np.array([0.1, 1, 3], np.float32), np.zeros((4, 3))
    load(tmp_path, source).kernel(x, out, grid=1, device=device)
    np.testing.assert_allclose(out, [special.erf(x), special.erf(x), special.erfc(x), mc.rsqrt(x)], 1e-6)


def with_statement(folder, statement):
    source = f"def kernel(v: mc.Array[None, (3,)], m: mc.Array[None, (2, 3)], n):\n    {statement}"
    return load(folder, source).kernel, np.full(3, np.nan, np.float32), np.zeros((2, 3), np.float32), 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("np.linalg.qr(v)", "takes one matrix, not a 1-D array"),
        ("np.linalg.eigh(m)", "needs a square matrix, not the shape (2, 3)"),
        ("np.linalg.svd(m.astype(np.float16))", "can't take float16"),
        ("np.linalg.solve(m[:, :2], v)", "can't take the shapes (2, 2) and (3,)"),
        ("np.linalg.qr(m, 'raw')", "has no mode 'raw'"),
        ("np.linalg.eigh(m[:, :2], 'X')", "`UPLO` can't be 'X'"),
        ("np.linalg.svd(m, n)", "`full_matrices` must be known at compile time"),
        ("m.cumsum(2)", "an array of 2 axes has no axis 2"),
        ("np.median(m, (0, 1))", "`axis` must be one integer"),
        ("v.var(dtype=int)", "`dtype` must be a float type here"),
        ("v.mean(dtype=int)", "`dtype` must be a float type here"),
        ("v.cumsum(dtype=int)", "`dtype=int64` would drop a part of each float32"),
        ("np.sort(v * 1j)", "complex numbers have no order"),
        ("v.sort(kind='bubble')", "a sort can't have kind='bubble'"),
        ("np.diff(v, 0)", "np.diff can't have n=0"),
        ("np.diff(v, 10**9)", "Give it from 1 to 32"),
        ("np.diff(m, prepend=v)", "can't join the shapes (2, 3) and (3,)"),
        ("np.searchsorted(m, 1)", "searches a vector, not a 2-D array"),
        ("np.searchsorted(v, 1, 'up')", "has no side 'up'"),
        ("np.interp(1, v, v[:2])", "two vectors of one length, at least 1, not the shapes (3,) and (2,)"),
        ("np.interp(1, v, v * 1j)", "np.interp takes real numbers"),
        ("np.interp(1, v, v, v)", "needs numbers for `left` and `right`"),
        ("np.interp(1, v, v, period=2)", "it takes (x, xp, fp, left, right)"),
        ("np.histogram(v, 0)", "needs at least one bin"),
        ("np.histogram(v, 2, 1)", "needs two numbers as its `range`"),
        ("np.histogram(v, v, weights=v)", "`bins` a count"),
        ("np.histogram(v, weights=m)", "`weights` has the shape (2, 3)"),
        ("np.histogram(v.astype(np.float16))", "can't take float16"),
        ("np.ascontiguousarray(m.T)[0, 0] = 1", "made contiguous"),
        ("v.cumsum(out=m[0, :2])", "`out` has the shape (2,), and the result (3,)"),
        ("np.flip(v, 1)", "np.flip fails here (axis 1 is out of bounds"),
        ("np.add(v, 1, out=n)", "`out` must be an array, not an int"),
        ("np.add(v, 1j, out=v)", "np.add gives complex64, and `out` holds float32"),
        ("m.sum(0, out=np.zeros(3))", "np.sum gives float32, and `out` holds float64"),
        ("m.sum(out=v)", "`out` has the shape (3,), and the result ()"),
        ("np.add(v, 1, dtype=int)", "np.add can't give int64 for float32 and int"),
    ],
)
def test_refusals(tmp_path, statement, message):
    with pytest.raises(mc.CompileError, match=re.escape(message)) as raised:
        translate(*with_statement(tmp_path, statement))
    assert statement in str(raised.value)


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_nothing_but_nan_has_no_position(tmp_path, device):
    kernel, *arguments = with_statement(tmp_path, "m[0, 0] = np.nanargmin(v)")
    with pytest.raises(mc.KernelError, match=r"(?s)nothing but NaN.*np\.nanargmin\(v\)"):
        mc.kernel(kernel)(*arguments, grid=1, device=device)


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_a_histogram_needs_a_finite_range(tmp_path, device):
    kernel, *arguments = with_statement(tmp_path, "m[0] = np.histogram(v, 3)[0]")
    with pytest.raises(mc.KernelError, match="needs a finite range"):
        mc.kernel(kernel)(*arguments, grid=1, device=device)


def summary(v, n, out):
    out[0], out[1] = np.diff(v[:65]).sum(), np.nanmax(v[n:])
    np.cumsum(v, out=v[::-1])


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_slices_that_are_cut_short_empty_or_overlapping(device):
    v, out = np.array([1, 4, 9]), np.zeros(2)
    mc.kernel(summary)(v, 1, out, grid=1, device=device)
    assert (out.tolist(), v.tolist()) == ([8, 9], [14, 5, 1])
    with pytest.raises(mc.KernelError, match="an empty array has no least or greatest element"):
        mc.kernel(summary)(v, 3, out, grid=1, device=device)
