"""What holds of denormals on every device, even one whose arithmetic takes them for zero."""

import math

import numpy as np
import pytest

import manycore as mc


@pytest.fixture(params=[np.float32, np.float64])
def x(request, device):
    if request.param is np.float64 and not device.has("float64"):
        pytest.skip("no float64")
    about = np.finfo(request.param)
    least = about.smallest_subnormal
    sizes = np.array([0, least, 3 * least, about.tiny - least, about.tiny, 1, np.inf, np.nan], request.param)
    return np.concatenate([sizes, -sizes])


def comparisons(a, b):
    return a < b, a <= b, a == b, a != b, a > 0, a == 0, bool(a), a < 1, abs(a) > b, -a >= b


def choices(a, b):
    return min(a, b), max(a, b), np.floor(a), np.ceil(a), np.sign(a), a * 2.0**60, np.frexp(a)[0], np.frexp(a)[1]


def functions(a, b):
    return np.log(a), np.log2(a), np.log10(a), np.cbrt(a), np.power(abs(a), 0.25), np.sqrt(a), a / b, np.arctan2(a, b)


@mc.kernel
def tabulate(function, x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    for k, result in enumerate(function(x[i], x[j])):
        out[i, j, k] = result


@pytest.mark.parametrize("function", [comparisons, choices, functions])
def test_they_are_not_zero(device, x, function):
    with np.errstate(all="ignore"):
        expected = np.array([[function(a, b) for b in x] for a in x], x.dtype)
    out = np.zeros_like(expected)
    tabulate(function, x, out, grid=(x.size, x.size), device=device)
    about, is_rough = np.finfo(x.dtype), function is functions
    np.testing.assert_allclose(out, expected, rtol=16 * about.eps * is_rough, atol=about.tiny * is_rough)


@mc.kernel
def convert(x, out):
    out[mc.global_id(0)] = x[mc.global_id(0)]


def test_conversions_keep_them(device):
    if not device.has("float64"):
        pytest.skip("no float64")
    wide = np.array([0, 0.5, 0.51, 1, 1.5, 2.5, 77.3, 2**23 - 1, 2**23 - 0.5, 2**23, math.inf]) * 2.0**-149
    wide = np.concatenate([wide, -wide])
    for source, dtype in [(wide, np.float32), (wide.astype(np.float32), np.float64)]:
        out = np.zeros(source.size, dtype)
        convert(source, out, grid=out.size, device=device)
        assert out.tobytes() == source.astype(dtype).tobytes()


@mc.kernel
def extremes(x, out):
    a = x[mc.global_id(0)]
    mc.atomic_min(out, 0, a)
    mc.atomic_max(out, 1, a)
    least, most = mc.group_min(a), mc.group_max(a)
    if mc.local_id(0) == 0:
        out[2], out[3] = least, most


def test_atomics_and_collectives_find_their_extremes(device):
    least = np.finfo(np.float32).smallest_subnormal
    x, out = np.float32([0, 2, -1, 5, -4, 1, 0, 3]) * least, np.zeros(4, np.float32)
    extremes(x, out, grid=8, group=8, device=device)
    assert out.tolist() == [x.min(), x.max()] * 2
