"""Inputs, and NumPy's results for them in float64."""

import ml_dtypes
import numpy as np

import manycore as mc
from tests.unit.ops import references

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return _rng.standard_normal(shape).astype(dtype)


def exact(array):
    return None if array is None else np.array(on_host(array), np.float64)


def on_host(array):
    return array.numpy() if isinstance(array, mc.Array) else array


def assert_close(result, expected, dtype):
    """One rounding to the result's type, and the errors of sums in float32 at least."""
    result, expected = on_host(result), np.asarray(expected)
    assert (result.dtype, result.shape) == (dtype, expected.shape)
    of_sums = np.finfo(np.float64 if dtype == np.float64 else np.float32).eps * 30 * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(result.astype(np.float64), expected, float(ml_dtypes.finfo(dtype).eps) * 0.51, of_sums)


def check_gemm(a, b, c=None, alpha=1, beta=None, **keywords):
    expected = alpha * exact(a) @ exact(b) + (0 if c is None else (1 if beta is None else beta) * exact(c))
    result = mc.ops.gemm(a, b, c, alpha=alpha, beta=beta, **keywords)
    assert_close(result, expected, np.promote_types(a.dtype, b.dtype))
    return result


def check_conv(x, w, bias=None, **options):
    expected = references.conv(exact(x), exact(w), exact(bias), **options)
    assert_close(mc.ops.conv(x, w, bias, **options), expected, x.dtype)


def attention_of(q, k, v, **options):
    return references.attention(exact(q), exact(k), exact(v), **options)


def check_attention(q, k, v, **options):
    assert_close(mc.ops.attention(q, k, v, **options), attention_of(q, k, v, **options), q.dtype)
