"""Vulkan's flavour."""

import random

import numpy as np
import pytest

import manycore as mc
from manycore.backends.common.spirv.binary import SpirvModule
from manycore.backends.common.spirv.shaders import Shaders

SAXPY = """
layout(local_size_x = 4, local_size_y = 2) in;
layout(binding = 5) buffer Y { float y[]; };
layout(binding = 0) uniform A { int a; };
layout(binding = 2) readonly buffer X { float x[]; };
void main() {
    uint i = gl_GlobalInvocationID.y * 8 + gl_GlobalInvocationID.x;
    y[i] += a * x[i];
}
"""


@pytest.mark.parametrize("environment", ["vulkan1.0", "vulkan1.2", "vulkan1.3"])
def test_bindings_are_the_arguments_in_order(shader_device, from_glsl, environment):
    saxpy = mc.Program(from_glsl(SAXPY, environment), "spirv").kernel("main")
    x, y = np.arange(16, dtype=np.float32), np.ones(16, np.float32)
    x.flags.writeable = False
    saxpy(-3, x, y, grid=(2, 8), group=(2, 4))
    assert y.tolist() == (1 - 3 * x).tolist()
    with pytest.raises(mc.LaunchError, match=r"requires the group \(1, 2, 4\)"):
        saxpy(-3, x, y, grid=8, group=8)
    with pytest.raises(mc.LaunchError, match=r"`A` of kernel main: it is declared as int32"):
        saxpy(0.5, x, y, grid=(2, 8), group=(2, 4))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("layout(push_constant) uniform P { int n; }; void main() { int m = n; }", "`P` must be a storage or uniform"),
        ("layout(set = 1, binding = 0) buffer B { int n; }; void main() { n = 1; }", "descriptor set 0"),
        ("layout(binding = 0, r32f) uniform image2D picture; void main() {}", "`picture` must be a storage"),
        ("layout(binding = 0) buffer B { int n[]; }; void main() { n[0] = n.length(); }", "Pass the length"),
        ("layout(std140, binding = 0) buffer B { int n[]; }; void main() { n[1] = 1; }", "16 bytes apart"),
    ],
)
def test_what_a_launch_cant_pass_is_refused(shader_device, from_glsl, source, message):
    with pytest.raises(mc.CompileError, match=message):
        mc.Program(from_glsl(source), "spirv").build()


def test_a_kernel_is_sent_to_its_own_devices(shader_device, from_opencl_c):
    with pytest.raises(mc.CompileError, match=r"OpenCL's kind of kernels\. Choose an opencl or level_zero"):
        mc.Program(from_opencl_c("kernel void k() {}"), "spirv").build()


def test_an_invalid_module_carries_the_log(shader_device, from_glsl):
    module, load = SpirvModule(from_glsl(SAXPY)), 61
    broken = module.assemble(pair for pair in module.instructions if pair[0] != load)
    with pytest.raises(mc.CompileError, match=r"(?s)build the shader.*invalid id"):
        mc.Program(broken, "spirv").build()


def test_the_reader_raises_only_our_errors(from_glsl):
    module, chance, refused = from_glsl(SAXPY, "vulkan1.3"), random.Random(0), 0
    for _ in range(2000):
        damaged = bytearray(module)
        damaged[4 * chance.randrange(len(damaged) // 4) + chance.choice([0, 0, 0, 2])] = chance.randrange(64)
        try:
            Shaders(bytes(damaged)).simplified()
        except mc.CompileError:
            refused += 1
    assert 0 < refused < 2000
