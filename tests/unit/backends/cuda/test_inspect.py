import numpy as np
import pytest

import manycore as mc

pytest.importorskip("cuda.bindings")


@mc.kernel
def scale(a, x):
    x[mc.global_id(0)] *= a


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_a_cubin_is_made_without_a_device(architecture):
    result = scale.inspect(2.0, np.zeros(4, np.float32), grid=4, target=f"cuda:sm_{architecture}")
    assert "__global__" in result.source
    assert result.binary.startswith(b"\x7fELF")
    assert f"sm_{architecture}".encode() in result.binary


@pytest.mark.parametrize("target", ["cuda:sm_35", "cuda:sm_", "cuda:sm_90 -G", "cuda:gfx942"])
def test_an_unknown_target_lists_the_known_ones(target):
    with pytest.raises(mc.CompileError, match=r"cuda:sm_75, .*cuda:sm_90"):
        scale.inspect(2.0, np.zeros(4, np.float32), grid=4, target=target)
