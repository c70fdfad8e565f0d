"""OpenCL's flavour."""

import random
import struct

import numpy as np
import pytest

import manycore as mc
from manycore.backends.common.spirv.binary import SpirvModule, SpirvOp
from manycore.backends.common.spirv.kernels import Kernels

SOURCE = """
typedef struct { char tag; long3 wide; short pair[2]; } Record;
typedef struct __attribute__((packed)) { char tag; int value; } Tight;
kernel void scale(global const float *x, global float *out, short shift, ulong big) {
    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    out[i] = 2 * x[i] + shift + (big >> 62) + get_local_size(0);
}
kernel __attribute__((reqd_work_group_size(4, 1, 1))) void fill(global uint *out, uint value) {
    out[get_global_id(0)] = value;
}
kernel void records(global int *out, Record record, Tight tight) { *out = record.pair[1] + tight.value; }
kernel void untyped(global void *out, constant int *in) { *(global int *)out = *in; }
kernel void tiled(local int *tile) {}
kernel void pictured(read_only image2d_t picture) {}
"""
RECORD = np.dtype({"names": ["pair"], "formats": ["2i2"], "offsets": [64], "itemsize": 96})
TIGHT = np.dtype([("tag", "i1"), ("value", "i4")])


@pytest.fixture(scope="module")
def bare(from_opencl_c):
    return from_opencl_c(SOURCE)


@pytest.fixture(scope="module")
def described(from_opencl_c):
    return from_opencl_c(SOURCE, "-cl-kernel-arg-info")


def swapped(module):
    return np.frombuffer(module, np.uint32).byteswap().tobytes()


def test_a_file_runs_with_the_widths_of_its_signature(kernel_device, described, tmp_path):
    path = tmp_path / "mes données.SPV"
    path.write_bytes(swapped(described))
    x, out = np.arange(12, dtype=np.float32), np.zeros(12, np.float32)
    x.flags.writeable = False
    scale = mc.Program.from_file(path).kernel("scale")
    scale(x, out, -5, 2**63, grid=(3, 4), group=(1, 2))
    assert out.tolist() == (2 * x - 5 + 2 + 2).tolist()
    with pytest.raises(mc.LaunchError, match=r"`shift` of kernel scale: it is declared as int16, and is out of that"):
        scale(x, out, 40000, 0, grid=4, group=1)


def test_integers_of_unknown_sign_take_either(kernel_device, bare):
    module = SpirvModule(bare)
    stripped = module.assemble(pair for pair in module.instructions if pair[0] not in (SpirvOp.STRING, SpirvOp.NAME))
    fill = mc.Program(stripped, "spirv").kernel("fill")
    for dtype, value in [(np.int32, -1), (np.uint32, 2**32 - 1)] * 2:
        out = mc.zeros(4, dtype)
        fill(out, value, grid=4, group=4)
        assert out.numpy().tolist() == [value] * 4
    with pytest.raises(mc.LaunchError, match=r"`1` of kernel fill.*out of that range"):
        fill(out, 2**32, grid=4, group=4)
    with pytest.raises(mc.LaunchError, match="declared to hold int32, but holds float32"):
        fill(np.zeros(4, np.float32), 1, grid=4, group=4)


def test_structures_and_untyped_pointers(kernel_device, bare):
    program, out = mc.Program(bare, "spirv"), np.zeros(1, np.int32)
    record, tight = np.array(([1, 40],), RECORD)[()], np.array((0, 2), TIGHT)[()]
    program.kernel("records")(out, record, tight, grid=1, group=1)
    assert out[0] == 42
    with pytest.raises(mc.LaunchError, match=r"`tight` .* declared with 5 bytes"):
        program.kernel("records")(out, record, np.int64(0), grid=1, group=1)
    program.kernel("untyped")(out, np.broadcast_to(np.int32(7), 1), grid=1, group=1)
    assert out[0] == 7


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("tiled", mc.LaunchError, "`tile` of tiled points to local memory"),
        ("pictured", mc.LaunchError, "`picture` of pictured is a image"),
        ("fill", mc.LaunchError, r"requires the group \(1, 1, 4\)"),
        ("absent", mc.CompileError, "no kernel 'absent'. It has: .*scale"),
    ],
)
def test_a_launch_that_cant_be_made_says_why(kernel_device, bare, name, error, message):
    with pytest.raises(error, match=message):
        mc.Program(bare, "spirv").kernel(name)(np.zeros(4, np.uint32), 1, grid=1, group=1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda module: b"", "isn't SPIR-V"),
        (lambda module: b"; SPIR-V\nOpCapability Kernel\n", "spirv-as"),
        (lambda module: module[:20], "cut short"),
        (lambda module: module[:-1], "cut short, or saved as text"),
        (lambda module: module[:-4], "cut short"),
        (lambda module: module + bytes(4), "has no length"),
        (lambda module: module[:12] + struct.pack("<I", 2**31) + module[16:], "bound on ids"),
        (lambda module: module.replace(struct.pack("<2I", 0x3000E, 2), struct.pack("<2I", 0x3000E, 1)), "64-bit"),
    ],
)
def test_damage_is_named(kernel_device, bare, damage, message):
    with pytest.raises(mc.CompileError, match=message):
        mc.Program(damage(bare), "spirv").build()


def test_damage_that_would_end_the_driver_leaves_the_process_running(kernel_device, bare):
    module = SpirvModule(bare)
    store, undefined = 62, 999_999
    broken = module.assemble(
        (code, (undefined, undefined) if code == store else words) for code, words in module.instructions
    )
    with pytest.raises(mc.CompileError, match=r"gave up on the SPIR-V module|MODULE_BUILD_FAILURE"):
        mc.Program(broken, "spirv").build()
    out = np.zeros(4, np.uint32)
    mc.Program(bare, "spirv").kernel("fill")(out, 3, grid=4, group=4)
    assert out.tolist() == [3] * 4


def test_a_shader_is_sent_to_its_own_devices(kernel_device, from_glsl):
    with pytest.raises(mc.CompileError, match=r"Vulkan's compute shaders\. Choose a vulkan"):
        mc.Program(from_glsl("void main() {}"), "spirv").build()


def test_the_reader_raises_only_our_errors(described):
    chance, refused = random.Random(0), 0
    for _ in range(500):
        damaged = bytearray(described)
        for _ in range(4):
            damaged[4 * chance.randrange(len(damaged) // 4) + chance.choice([0, 0, 0, 2])] = chance.randrange(64)
        try:
            kernels = Kernels(bytes(damaged))
            [kernels.parameters(name) for name in kernels.names if name in ("scale", "records", "untyped")]
        except mc.Error:
            refused += 1
    assert 0 < refused < 500


def test_a_module_cut_at_any_word_is_refused(bare):
    for end in range(0, len(bare), 4):
        with pytest.raises(mc.CompileError):
            Kernels(bare[:end]).parameters("scale")
