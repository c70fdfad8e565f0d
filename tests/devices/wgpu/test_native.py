"""Programs written in WGSL, and the WGSL that `inspect` gives."""

import numpy as np
import pytest

import manycore as mc

SAXPY = """
const WIDTH = 4u;
/* @group(0) @binding(7) var<uniform> /* nested */ absent: f32; */
@group(0) @binding(2) var<storage, read_write> y: array<f32>;  // @compute fn nor_this() /*
@binding(0) @group(0) var<uniform> a: f32;
@group(0) @binding(1) var<storage> x: array<f32>;

@compute @workgroup_size(max(WIDTH, 1u) * 2, 2)
fn saxpy(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * 16u + id.x;
    y[i] += a * x[i];
}
"""
SHAPE = {"grid": (4, 16), "group": (2, 8)}


@pytest.fixture
def saxpy(vulkan):
    return mc.Program(SAXPY, "wgsl").kernel("saxpy")


@pytest.mark.parametrize("place", [np.array, mc.asarray])
def test_arguments_follow_the_bindings(saxpy, place):
    x, y = place(np.arange(80, dtype=np.float32)), place(np.ones(80, np.float32))
    for _ in range(2):
        saxpy(2, x[16:], y[:64], **SHAPE)
    assert (y if place is np.array else y.numpy()).tolist() == [4.0 * n + 65 for n in range(64)] + [1.0] * 16


def test_a_file_as_windows_saves_it(vulkan, tmp_path):
    path = tmp_path / "añadir.wgsl"
    path.write_bytes(b"\xef\xbb\xbf" + SAXPY.replace("\n", "\r\n").encode())
    y = np.zeros(64, np.float32)
    mc.Program.from_file(path).kernel("saxpy")(3.0, np.ones_like(y), y, **SHAPE)
    assert y.tolist() == [3.0] * 64


def test_structs_and_atomics(vulkan):
    source = """
    struct Step { times: u32, plus: u32 }
    @group(0) @binding(0) var<uniform> step: Step;
    @group(0) @binding(1) var<storage, read_write> total: array<atomic<u32>, 2>;
    @compute @workgroup_size(8) fn add(@builtin(global_invocation_id) id: vec3<u32>) {
        atomicAdd(&total[1], id.x * step.times + step.plus);
    }"""
    total = np.zeros(2, np.uint32)
    mc.Program(source, "wgsl").kernel("add")(np.array((2, 5), "u4,u4")[()], total, grid=16, group=8)
    assert total.tolist() == [0, 2 * 120 + 5 * 16]


def test_a_launch_that_wgpu_refuses_costs_no_other_work(vulkan):
    source = """@group(0) @binding(0) var<storage, read_write> big: array<u32, 100000>;
    @compute @workgroup_size(1) fn touch() { big[0] = 1u; }"""
    touch, small = mc.Program(source, "wgsl").kernel("touch"), mc.full(4, 9, np.uint32)
    with pytest.raises(mc.LaunchError, match="400000"):
        touch(small, grid=1, group=1)
    assert small.numpy().tolist() == [9] * 4


def test_wrong_launches_are_refused(saxpy):
    x, y = mc.zeros(128, np.float32), mc.zeros(128, np.float32)
    for arguments, shape, says in [
        ((1.0, x, y), {"grid": (4, 16), "group": (4, 4)}, "workgroup_size"),
        ((1.0, x[1:], y), SHAPE, "starts 4 bytes"),
        ((1.0, y[64:], y[:64]), SHAPE, "parts of one array"),
        ((1.0, x.view(np.int32), y), SHAPE, "declared to hold float32"),
    ]:
        with pytest.raises(mc.LaunchError, match=says):
            saxpy(*arguments, **shape)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("a * x[i]", "a * z[i]", "no definition in scope"),
        ("16u", "arrayLength(&x)", "Pass the length"),
        ("@group(0) @binding(1)", "@group(1) @binding(1)", "`x` must be"),
    ],
)
def test_wrong_programs_are_refused(vulkan, old, new, says):
    with pytest.raises(mc.CompileError, match=says):
        mc.Program(SAXPY.replace(old, new), "wgsl").build(vulkan)


@mc.kernel
def double(x):
    x[mc.global_id(0)] *= 2


@pytest.mark.parametrize("target", ["vulkan", "metal", "d3d12"])
def test_inspect_needs_no_device(target):
    assert "@compute @workgroup_size" in double.inspect(np.zeros(4, np.float32), grid=4, target=target).source
    with pytest.raises(mc.CompileError, match="one target"):
        double.inspect(np.zeros(4, np.float32), grid=4, target=f"{target}:0")


def test_inspect_gives_a_shader_that_builds(vulkan):
    source = double.inspect(np.zeros(4, np.int8), grid=4, target="vulkan").source
    device = vulkan.native.request_device_sync(required_features=["shader-int64"])
    assert device.create_compute_pipeline(layout="auto", compute={"module": device.create_shader_module(code=source)})
