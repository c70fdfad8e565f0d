"""Drivers are at their weakest where barriers meet control flow. The CPU device, which has no driver, is the judge."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import manycore as mc

writer = runpy.run_path(str(Path(__file__).with_name("barrier_kernels.py")))
GROUP = writer["GROUP"]


@pytest.mark.parametrize("seed", [0, 3, 5, 9])
def test_random_nests_of_barriers_agree_with_the_cpu(opencl, seed, tmp_path):
    path = tmp_path / "nest.py"
    path.write_text(writer["source"](seed, checked=bool(seed)))
    kernel = mc.kernel(runpy.run_path(str(path))["kernel"])

    def outcome(device, index):
        out = np.zeros(2 * GROUP, np.int64)
        try:
            kernel(np.array([1, 0, 2]), index, 3, out, grid=out.size, group=GROUP, device=device)
        except mc.KernelError as error:
            return str(error).splitlines()[0]
        return out.tolist()

    index = np.arange(GROUP) % 3
    assert outcome(opencl, index) == outcome("cpu", index)
    index[5] = 10**9
    assert outcome(opencl, index) == outcome("cpu", index)
