import numpy as np
import pytest

import manycore as mc


def test_ptx_runs():
    from manycore.backends.cuda import nvrtc

    source = "__global__ void fill(float value, float *out, int n) { if (threadIdx.x < n) out[threadIdx.x] = value; }"
    ptx = nvrtc.run(source, ["--gpu-architecture=compute_75"], {}).ptx
    out = mc.zeros(4, np.float32)
    mc.Program(ptx, "ptx").kernel("fill")(2.5, out, 3, grid=4, group=4)
    assert out.numpy().tolist() == [2.5, 2.5, 2.5, 0]


def test_ptx_that_cannot_be_assembled_says_why():
    with pytest.raises(mc.CompileError, match=r"(?s)could not assemble.*line \d"):
        mc.Program(".version 8.0\n.target sm_75\nrubbish;", "ptx").kernel("f")(grid=1, group=1)
