"""Arithmetic on Python floats that is the same for every work-item is done on the host, to the same bits."""

import math

import numpy as np
import pytest

import manycore as mc


def mixes(a, b, n, narrow, wide):
    i = mc.global_id(0)
    step = (a - b) / narrow.shape[0]
    if i % 2:
        step = -math.sqrt(b * b + n)
    narrow[i] = narrow[i] * (3.0 / n + a) + (a * b)
    total = a / 3
    for _ in range(i):
        total += step
    wide[i] = total + wide[i] * (a + 0.1)


def is_long(a, b, n, narrow, wide):
    for _ in (0,) * 40:
        a, b = a * 0.99 + b / n, a - b
        narrow[mc.global_id(0)] += a
    wide[mc.global_id(0)] = b


@pytest.mark.parametrize("function", [mixes, is_long])
@pytest.mark.parametrize(
    ("a", "b", "n"),
    [(0.1, 0.7, 3), (1e-41, 1e-160, 2**62 + 1), (1e300, -1e300, 7), (-0.0, 0.0, 0), (math.nan, 1.0, -5)],
)
def test_the_results_are_the_cpus(gpu, function, a, b, n):
    results = []
    for device in (gpu, "cpu"):
        narrow, wide = np.arange(5, dtype=np.float32), np.arange(5.0)
        mc.kernel(function)(a, b, n, narrow, wide, grid=5, device=device)
        results.append(repr([narrow.tolist(), wide.tolist()]))
    assert results[0] == results[1]


def test_a_float32_kernel_with_python_floats_has_no_float64_left(gpu):
    @mc.kernel
    def ramp(low, high, out):
        i = mc.global_id(0)
        out[i] = low + np.float32(i) * ((high - low) / len(out))

    source = ramp.inspect(0.0, 1.0, np.zeros(4, np.float32), grid=4, target=gpu.backend).source
    assert "f64" not in source.partition('extern "C"')[2]
