"""The device without its optional features, as an Apple GPU is without float64. It needs a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

WORKLOADS = """
import numpy as np
import manycore as mc
from benchmarks.workloads import WORKLOADS

assert not mc.device("vulkan").has("float64")
for name, workload in WORKLOADS.items():
    for fastmath in (False, True):
        arguments, geometry = workload.launch(64 if name in ("mandelbrot", "stencil") or "matmul" in name else 512)
        expected = workload.reference(*arguments)
        mc.kernel(fastmath=fastmath)(workload.kernel)(*arguments, **geometry, device="vulkan")
        assert workload.agrees(arguments[-1], expected), name
try:
    mc.kernel(WORKLOADS["triad"].kernel)(2.0, *np.ones((3, 8)), grid=8, device="vulkan")
except mc.CompileError as error:
    print(error)
"""

# The suite's own conversions need float64, so they are skipped where 64-bit integers are pairs of words.
CONVERSIONS = """
import numpy as np
import manycore as mc

@mc.kernel
def convert(whole, real, to_real, to_whole):
    i = mc.global_id(0)
    to_real[i], to_whole[i] = whole[i], real[i]

random = np.random.default_rng(0)
for dtype in (np.int64, np.uint64):
    whole = random.integers(0, 2**64, 4000, np.uint64).view(dtype) >> random.integers(0, 64, 4000).astype(dtype)
    whole[:3] = 2**40 + 2**16, 2**40 + 2**16 + 1, 2**40 + 3 * 2**16
    real = whole.astype(np.float32) * np.float32(0.3)
    to_real, to_whole = np.zeros_like(real), np.zeros_like(whole)
    convert(whole, real, to_real, to_whole, grid=whole.size, device="vulkan")
    print(np.array_equal(to_real, whole.astype(np.float32)), np.array_equal(to_whole, real.astype(dtype)))
"""


def python(*words):
    environment = os.environ | {"MANYCORE_WGPU_BASELINE": "1"}
    root = Path(__file__).parents[3]
    result = subprocess.run([sys.executable, *words], env=environment, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_suite_passes(vulkan):
    assert re.search(r"^\d{3} passed, 0 failed", python("-m", "manycore", "check", "vulkan"), re.M)


def test_the_workloads_run_and_float64_is_refused(vulkan):
    assert "float64, which the device lacks" in python("-c", WORKLOADS)


def test_64_bit_integers_convert_to_and_from_float32(vulkan, tmp_path):
    (tmp_path / "convert.py").write_text(CONVERSIONS)
    assert python(tmp_path / "convert.py").split() == ["True"] * 4
