"""OpenCL C 1.2."""

from dataclasses import replace

from manycore.compiler.ir import F32, F64, I32, U16, U32, U64
from manycore.compiler.targets.c.dialect import TYPE_NAMES, Dialect, atomics_table
from manycore.compiler.targets.c.nvidia import for_nvidia

_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
typedef float f32;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#if defined(cl_khr_int64_base_atomics) && defined(cl_khr_int64_extended_atomics)
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif"""

_RELAX = """\
#pragma OPENCL FP_CONTRACT ON
#if __clang_major__ >= 13
#pragma clang fp contract(fast) reassociate(on)
#endif"""

LANES = "__attribute__((intel_reqd_sub_group_size({0})))"  # on a CPU, the work-items in a vector
NO_LANES = "__attribute__((vec_type_hint(float4)))"  # which turns Intel's vectoriser off

_MULADD = """\
static inline {T} mc_muladd_{T}({T} a, {T} b, {T} c) {{
    #pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}}"""

_HELPERS = {
    "mc_muladd_f32": _MULADD.format(T="f32"),
    "mc_muladd_f64": _MULADD.format(T="f64"),
    "mc_unpack_half": """\
static inline f32 mc_unpack_half(u16 bits) {
    return vload_half(0, (const half *)&bits);
}""",
    "mc_pack_half": """\
static inline u16 mc_pack_half(f32 value) {
    u16 bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}""",
}
_ATOMICS = {"exchange": "xchg", "cas": "cmpxchg"}

OPENCL = Dialect(
    options=("-cl-std=CL1.2",),
    prelude=_PRELUDE,
    helpers=_HELPERS,
    kernel="kernel void",
    fixed_group="__attribute__((reqd_work_group_size({x}, {y}, {z})))",
    binds_buffers=True,
    publish=None,
    inline="static inline",
    cold="static",
    restrict="restrict",
    pointers={"global": "global ", "shared": "local ", "local": ""},
    shared="local",
    positions={name: f"get_{name}({{axis}})" for name in ("global_id", "local_id", "group_id")},
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    group_instructions={},
    warp=0,
    long_suffix="L",
    float_suffix="",
    operations={
        **{("muladd", type): f"mc_muladd_{TYPE_NAMES[type]}({{0}}, {{1}}, {{2}})" for type in (F32, F64)},
        **{("popcount", type): "popcount({0})" for type in (U32, U64)},
        ("unpack_half", U16): "mc_unpack_half({0})",
        ("pack_half", F32): "mc_pack_half({0})",
    },
    relaxed={},
    fuses=False,
    relax_kernel=_RELAX,
    to_bits={F32: "as_uint({0})", F64: "as_ulong({0})"},
    from_bits={F32: "as_float({0})", F64: "as_double({0})"},
    atomics=atomics_table(lambda kind, bits: f"{'atomic' if bits == 32 else 'atom'}_{_ATOMICS.get(kind, kind)}"),
)
# NVIDIA's driver compiles and assembles in one step, and may make negations. So `min` and `max` hide their operands.
_ZERO = "(int)((u64)origin2 >> 63)"
_EXTREMES = {
    (code, type): f"{code}({{0}} ^ {_ZERO}, {{1}} ^ {_ZERO})" for code in ("min", "max") for type in (I32, U32)
}
NVIDIA_OPENCL = for_nvidia(replace(OPENCL, operations={**OPENCL.operations, **_EXTREMES}), read_only_load="{0}")
