"""A global that keeps changing becomes a hidden argument, and still gives what a constant would."""

import math

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import frontend
from tests.unit.compiler.support import load

INTS = [5, 6, 7, 3, 2, 0, -1, 20_000_000, 2**62 + 1, 2**70, np.int32(9), np.int32(2), 1.5, 4]
FLOATS = [1.1, 1.2, 1.3, 3.0, 0.5, 3.00000001, 0.0, -2.5, 1e300, math.inf, math.nan, np.float32(0.7), 2]


def outcome(kernel, device):
    out, x = np.zeros(2), np.linspace(1.1, 9.7, 2)
    try:
        kernel(out, x, x.astype(np.float32), 3, grid=1, device=device)
    except mc.Error:
        return "an error"
    return out.tobytes()


def define(tmp_path, body):
    return load(tmp_path, f"def kernel(out, x, single, i):\n {body}")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("values", "body"),
    [
        (INTS, "out[0] = 1 / N**3"),
        (INTS, "out[0] = 2 ** -min(N, 99) + divmod(N * N, 7)[1] + (N << 70).bit_length()"),
        (INTS, "out[0] = np.uint64(i) % (2**64 - N) + math.prod((N, N, N, 0.5))"),
        (INTS, "out[0] = (single[0] if N > 2 else x[0]) / 3"),
        (INTS, "out[0] = (single[0], x[0])[N % 2] / 3 + (1, 2**62, 0.5)[N % 3] ** 2"),
        (INTS, "t = x[0]\n for _ in range(min(N, 9)): t = single[1]\n out[0] = t / 3"),
        (INTS, "t = N if i > 1 else 20_000_000\n out[0] = t**3"),
        (INTS, "best = N\n if i > 1: best = single[0]\n out[0] = best"),
        (INTS, "for j, k in np.ndindex(N % 4, 2): out[k] += 2 ** (j - 1)"),
        (INTS, "v = np.ones(8)[: N % 8]\n out[0] = len(v) ** 40 + round(i, N)"),
        (INTS, "out[0] = sum(tuple(range(N % 8))) + len(tuple(range(N % 3)))"),
        (INTS, "out[0] = single[1] ** N\n out[1] = math.pow(single[0], N)"),
        ([140, 150, 160, -3, 7, 11], "out[0] = single[0] ** N\n out[1] = np.float16(single[0]) ** N"),
        (FLOATS, "out[0] = x[1] ** N\n out[1] = np.power(single[1], N)"),
        (FLOATS, "out[0] = abs((x[1] + 1j) ** N)\n out[1] = (np.array((x[0], 2.0)) ** N)[0]"),
        (FLOATS, "out[0] = math.sin(N) + math.lgamma(N) + 1 / N\n out[1] = np.tan(np.float32(N))"),
        (FLOATS, "out[0] = math.exp(np.array((N, 1.0))[0]) * single[0]\n out[1] = int(N) + (N + 1j).real"),
    ],
)
def test_a_result_never_depends_on_earlier_values(tmp_path, values, body):
    module = define(tmp_path, body)
    swept, found = mc.kernel(module.kernel), []
    for module.N in values:
        found.append(outcome(swept, "cpu"))
        assert found[-1] == outcome(mc.kernel(module.kernel), "cpu"), module.N
    assert found.count("an error") < len(values) / 2


@pytest.mark.parametrize("options", [{"checked": False}, {"float32": True}], ids=str)
def test_with_options_on_each_device(tmp_path, device, options):
    module = define(tmp_path, "out[0] = np.int8(i) + N\n out[1] = single[0] * (1 / (N * 1000.1) ** 3)")
    swept = mc.kernel(module.kernel, **options)
    for module.N in (1, 2, 3, 4, 300):
        assert outcome(swept, device) == outcome(mc.kernel(module.kernel, **options), device)


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = x[0] * X + N * i",
        "out[0] = x[0] ** X * (1 - 0.9**N) / math.sqrt(X) * np.float32(X)",
        "for k in range(N): out[0] += X * k",
        "if N > 2 and X < 100: out[0] = (0.5, 0.25, 0.125)[N % 3] * X",
        "out[0] = mc.rand(N, 0) + mc.local(W, float)[0] + x[N % 2]",
        "t = N\n if i: t = N + 1\n out[0] = t + min(i, N)",
    ],
)
def test_it_stops_being_compiled(tmp_path, monkeypatch, body):
    module = define(tmp_path, body)
    kernel, module.W = mc.kernel(module.kernel), 3
    for module.N in range(3, 12):
        module.X = 1 + module.N / 101
        if module.N == 6:
            monkeypatch.setattr(frontend, "translate", None)
        assert outcome(kernel, "cpu") != "an error"
