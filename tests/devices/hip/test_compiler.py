"""What hiprtc makes of our source. No mock driver runs that, so these tests read the instructions."""

import ctypes
import math
import re
import struct

import numpy as np
import pytest

import manycore as mc

X = np.zeros(64, np.float32)
both_waves = pytest.mark.parametrize("architecture", ["gfx942", "gfx1100"])


def sections(code):
    table, count = struct.unpack_from("<40xQ12xH", code)
    for index in range(count):
        kind, flags, start, size = struct.unpack_from("<4xIQ8xQQ", code, table + 64 * index)
        yield kind, flags, code[start : start + size]


def instructions(code, architecture):
    """Their names, from ROCm's own disassembler."""
    from manycore.backends.hip import libraries

    (text,) = (content for _, flags, content in sections(code) if flags & 4)
    word, pointer, lines = ctypes.c_uint64, ctypes.c_void_p, []

    @ctypes.CFUNCTYPE(word, word, pointer, word, pointer)
    def read(start, target, size, _):
        part = text[start : start + size]
        ctypes.memmove(target, part, len(part))
        return len(part)

    show = ctypes.CFUNCTYPE(None, ctypes.c_char_p, pointer)(lambda line, _: lines.append(line.decode()))
    annotate = ctypes.CFUNCTYPE(None, word, pointer)(lambda *_: None)
    comgr, info, size, at = libraries.load("amd_comgr"), word(), word(), 0
    name = f"amdgcn-amd-amdhsa--{architecture}".encode()
    assert not comgr.amd_comgr_create_disassembly_info(name, read, show, annotate, ctypes.byref(info))
    while at < len(text):
        at += 4 if comgr.amd_comgr_disassemble_instruction(info, word(at), None, ctypes.byref(size)) else size.value
    comgr.amd_comgr_destroy_disassembly_info(info)
    return " ".join(line.split()[0] for line in lines)


def inspect(function, architecture, x=X, **options):
    return mc.kernel(**options)(function).inspect(x, grid=64, group=64, target=f"hip:{architecture}")


def multiplies_and_adds(x):
    x[0] = x[1] * x[2] + x[3]


@both_waves
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_only_fastmath_fuses(architecture, dtype):
    strict = instructions(inspect(multiplies_and_adds, architecture, X.astype(dtype)).binary, architecture)
    assert "v_mul_f" in strict and "fma" not in strict and "v_mad_f" not in strict
    if dtype is not np.float16:
        relaxed = inspect(multiplies_and_adds, architecture, X.astype(dtype), fastmath=True)
        assert "fma" in instructions(relaxed.binary, architecture)


@both_waves
def test_only_fastmath_approximates_a_quotient_or_a_root(architecture):
    def divides(x):
        x[0] = x[1] / x[2]

    def takes_a_root(x):
        x[0] = math.sqrt(x[1])

    for function, correction in ((divides, "v_div_fixup_f32"), (takes_a_root, "v_fma")):
        strict, relaxed = (inspect(function, architecture, fastmath=mode).binary for mode in (False, True))
        assert correction in instructions(strict, architecture)
        assert correction not in instructions(relaxed, architecture)


@both_waves
def test_kernels_round_to_nearest_and_keep_denormals(architecture):
    code = inspect(multiplies_and_adds, architecture).binary
    (descriptors,) = (content for kind, flags, content in sections(code) if (kind, flags) == (1, 2))
    (settings,) = struct.unpack_from("<48xI", descriptors)
    assert (settings >> 12 & 0xF, settings >> 16 & 0xF) == (0, 0xF)


@pytest.mark.parametrize(
    ("architecture", "wave"), [("gfx90a:xnack+", 64), ("gfx942", 64), ("gfx1030", 32), ("gfx1100", 32), ("gfx1201", 32)]
)
def test_collectives_span_the_wave_that_the_code_has(architecture, wave):
    from manycore.backends.hip import code_objects

    def sums(x):
        x[mc.global_id(0)] = mc.group_sum(x[mc.global_id(0)])

    result = inspect(sums, architecture)
    assert {kernel[".wavefront_size"] for kernel in code_objects.kernels(result.binary)} == {wave}
    steps = {int(step) for step in re.findall(r"= mc_shuffle_xor\(\w+, (\d+)\)", result.source)}
    assert steps == {step for step in (32, 16, 8, 4, 2, 1) if step < wave}


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx1100"])
def test_a_float_add_that_would_do_nothing_on_pinned_memory_is_avoided(architecture):
    def adds(x):
        mc.atomic_add(x, mc.global_id(0), 1)

    found = instructions(inspect(adds, architecture).binary, architecture)
    assert "global_atomic_cmpswap" in found and "atomic_add_f32" not in found


@both_waves
def test_the_stated_limits_of_memory_compile(architecture):
    def hoards(x):
        own, common = mc.local(120 * 256, np.float32), mc.shared(64 * 256 - 2, np.float32)
        own[int(x[0])] = common[int(x[1])] = x[2]
        mc.barrier()
        x[3] = own[int(x[4])] + common[int(x[5])]

    assert inspect(hoards, architecture).binary


@pytest.mark.parametrize("target", ["gfx9999", "gfx1999", "", "gfx942 -O0", "gfx1100:xnack+", "sm_90", "gfx803"])
def test_an_unknown_target_lists_the_known_ones(target):
    with pytest.raises(mc.CompileError, match=r"hip:gfx942, .*hip:gfx1100"):
        inspect(multiplies_and_adds, target)


@pytest.mark.parametrize(
    ("option", "message"),
    [("--offload-arch=gfx9999", "no target"), ("-mllvm", "whole process"), ("-fgpu-rdc", "no code")],
)
def test_an_option_that_would_crash_hiprtc_is_refused(option, message):
    with pytest.raises(mc.Error, match=message):
        mc.Program("__global__ void f() {}", "hip", options=[option]).kernel("f")(grid=1, group=1)


def test_dynamic_shared_memory_is_found_in_a_program_that_only_builds_optimised():
    from manycore import hal
    from manycore.backends.common.cudalike import signatures
    from manycore.backends.hip import programs

    source = "extern __shared__ int room[]; __global__ void f(int *x) { *x = room[0]; static_assert(__OPTIMIZE__); }"
    ((kernel,), _) = signatures.unpack(programs.build(hal.Source(source, "hip"), "gfx942"))
    assert kernel.dynamic_shared


def test_a_program_may_include_hips_own_headers():
    from manycore import hal
    from manycore.backends.common.cudalike import signatures
    from manycore.backends.hip import programs

    source = """
    #include <hip/hip_runtime.h>
    #include <hip/hip_fp16.h>
    struct Pair { double a; char b; };
    __global__ void f(bool a, const __half *b, Pair c, hip_bfloat16 *d) {}
    """
    ((kernel,), _) = signatures.unpack(programs.build(hal.Source(source, "hip"), "gfx942"))
    assert [(each.offset, each.size, each.dtype, each.constant) for each in kernel.declared] == [
        (0, 1, "bool", False),
        (8, 8, "float16", True),
        (16, 16, None, False),
        (32, 8, "bfloat16", False),
    ]
