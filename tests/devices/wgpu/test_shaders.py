"""What is asked of wgpu when it builds a kernel."""

import numpy as np
import pytest

import manycore as mc


@pytest.fixture
def shaders(vulkan, monkeypatch):
    """The text of each shader that is built without loop counters."""
    from manycore.backends.wgpu import pipelines

    texts, real = [], pipelines._without_loop_counters
    monkeypatch.setattr(pipelines, "_without_loop_counters", lambda *args: texts.append(args[1]) or real(*args))
    return texts


def test_kernels_have_no_loop_counters_and_keep_wgpus_bounds_checks(shaders):
    @mc.kernel(checked=False)
    def stray(x, step):
        for n in range(x[0]):
            x[1 + n * step] += 1

    x = mc.asarray(np.array([3, 0], np.int32))
    stray(x, 2**27, grid=1)
    assert x.numpy().tolist() == [3, 1]
    assert len(shaders) == 1


def test_a_shader_that_wgpu_refuses_is_a_compile_error(vulkan):
    from manycore.backends.wgpu.pipelines import ComputePipeline

    with pytest.raises(mc.CompileError, match="missing"):
        ComputePipeline(vulkan._workspace().driver.native, "fn main() { missing(); }", {}, bounds_loops=False)


@pytest.mark.parametrize("shares", [False, True])
def test_floats_are_added_by_the_hardware_unless_their_binding_has_other_uses(vulkan, shaders, shares):
    if "shader-float32-atomic" not in vulkan._workspace().driver.native.features:
        pytest.skip("needs float atomics")

    @mc.kernel
    def total(x, sums, before):
        i = mc.global_id(0)
        before[i] = mc.atomic_add(sums, 1, x[i])

    whole, before = mc.full(1002, 0.5, np.float32), mc.empty(1000, np.float32)
    total(whole[2:] if shares else whole[2:].copy(), whole[:2], before, grid=1000)
    assert whole[:2].numpy().tolist() == [0.5, 500.5]
    assert np.array_equal(np.sort(before.numpy()), np.arange(1, 1001) / 2)
    assert ("atomic<f32>" in shaders[-1], "atomicCompareExchangeWeak" in shaders[-1]) == (not shares, shares)
