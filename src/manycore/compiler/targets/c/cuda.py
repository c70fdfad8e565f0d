"""CUDA C++, as NVRTC takes it: without any header."""

from manycore.compiler.ir import F32, F64, U16, U32, U64
from manycore.compiler.targets.c.dialect import Dialect, atomics_table
from manycore.compiler.targets.c.nvidia import for_nvidia

_PRELUDE = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;"""

_APPROXIMATION = """\
static __device__ __forceinline__ f32 mc_quick_{name}(f32 value) {{
#ifdef __CUDA_ARCH__
    asm("{instruction}.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return {name}f(value);
#endif
}}"""

# A float16 never leaves its `asm` in a 16-bit register: CUDA 13.0's ptxas converts its value when a byte is stored.
_HELPERS = {
    "mc_unpack_half": """\
static __device__ __forceinline__ f32 mc_unpack_half(u16 bits) {
#ifdef __CUDA_ARCH__
    f32 value;
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low; }" : "=f"(value) : "r"((u32)bits));
#else
    _Float16 value;
    memcpy(&value, &bits, 2);
#endif
    return value;
}""",
    "mc_pack_half": """\
static __device__ __forceinline__ u16 mc_pack_half(f32 value) {
#ifdef __CUDA_ARCH__
    u32 bits;
    asm("{ .reg .b16 low; cvt.rn.f16.f32 low, %1; mov.b32 %0, {low, 0}; }" : "=r"(bits) : "f"(value));
#else
    u16 bits;
    _Float16 rounded = value;
    memcpy(&bits, &rounded, 2);
#endif
    return bits;
}""",
    # The pair's lower half is 0, which leaves the float32 of the upper one.
    "mc_round_bfloat": """\
static __device__ __forceinline__ f32 mc_round_bfloat(f32 value) {
    u32 bits = __float_as_uint(value);
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(value), "f"(0.0f));
#else
    bits = (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
#endif
    return __uint_as_float(bits);
}""",
    # NVIDIA bounds `__logf` by 3 ULP, but between 0.5 and 2 by 2**-21.41, which is 12.1 ULP of a result of 0.25.
    # Nearer to 1, a polynomial takes over.
    "mc_quick_log": """\
static __device__ __forceinline__ f32 mc_quick_log(f32 value) {
    f32 x = value - 1.0f, sum = fmaf(-0.148170754f, x, 0.162670314f);
    sum = fmaf(fmaf(fmaf(sum, x, -0.165006667f), x, 0.199001715f), x, -0.250043035f);
    sum = fmaf(fmaf(sum, x, 0.33334741f), x, -0.499999732f);
#ifdef __CUDA_ARCH__
    f32 far = __logf(value);
#else
    f32 far = logf(value);
#endif
    return fabsf(x) < 0.29f ? fmaf(sum * x, x, x) : far;
}""",
    # `__expf` loses a ULP for each unit of its operand. Putting back what the product rounds off leaves under 8.
    # Rounding towards zero keeps that product finite, and `fmaxf` drops the NaN that an infinity makes.
    "mc_quick_exp": """\
static __device__ __forceinline__ f32 mc_quick_exp(f32 value) {
    f32 power = __fmul_rz(value, 1.44269502f), rest = fmaf(power, -0.693147182f, value);
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
#else
    power = exp2f(power);
#endif
    return power * fmaxf(1.0f + rest, 0.5f);
}""",
    "mc_quick_div": """\
static __device__ __forceinline__ f32 mc_quick_div(f32 value, f32 divisor) {
#ifdef __CUDA_ARCH__
    asm("div.approx.ftz.f32 %0, %0, %1;" : "+f"(value) : "f"(divisor));
    return value;
#else
    return value / divisor;
#endif
}""",
    **{
        f"mc_quick_{name}": _APPROXIMATION.format(name=name, instruction=instruction)
        for name, instruction in {"sqrt": "sqrt", "rsqrt": "rsqrt", "exp2": "ex2"}.items()
    },
    "mc_atomic_add_f32": """\
// The hardware's add flushes denormals. That can change the sum only if the value itself is tiny.
static __device__ __forceinline__ f32 mc_atomic_add_f32(f32 *place, f32 value) {
    if (!(fabsf(value) < 1e-30f)) return atomicAdd(place, value);
    u32 seen = *(volatile u32 *)place, expected;
    do {
        expected = seen;
        u32 wanted = __float_as_uint(__fadd_rn(__uint_as_float(expected), value));
        if (wanted != expected) seen = atomicCAS((u32 *)place, expected, wanted);
    } while (seen != expected);
    return __uint_as_float(seen);
}""",
}

_OPERATORS = {"add": "+", "sub": "-", "mul": "*"}
_ATOMICS = {"exchange": "Exch", "cas": "CAS"}

_PLAIN = Dialect(
    options=("--std=c++17", "--fmad=true", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"),
    prelude=_PRELUDE,
    helpers=_HELPERS,
    kernel='extern "C" __global__ void',
    fixed_group="__launch_bounds__({items})",
    binds_buffers=False,
    publish="__threadfence_system(); *completed = {0}",
    inline="static __device__ __forceinline__",
    cold="static __device__ __noinline__",
    restrict="__restrict__",
    pointers={"global": "", "shared": "", "local": ""},
    shared="__shared__",
    positions={
        "global_id": "((u64)blockIdx.{letter} * blockDim.{letter} + threadIdx.{letter})",
        "local_id": "threadIdx.{letter}",
        "group_id": "blockIdx.{letter}",
    },
    barrier="__syncthreads()",
    group_instructions={
        "barrier_all": "__syncthreads_and({0})",
        "shuffle_xor": "__shfl_xor_sync(0xffffffff, {0}, {1})",
        "shuffle_up": "__shfl_up_sync(0xffffffff, {0}, {1})",
    },
    warp=32,
    long_suffix="LL",
    float_suffix="f",
    operations={
        # The compiler fuses the operators, and never these.
        **{(code, F32): f"__f{code}_rn({{0}}, {{1}})" for code in _OPERATORS},
        **{(code, F64): f"__d{code}_rn({{0}}, {{1}})" for code in _OPERATORS},
        ("muladd", F32): "fmaf({0}, {1}, {2})",
        ("muladd", F64): "fma({0}, {1}, {2})",
        ("popcount", U32): "__popc({0})",
        ("popcount", U64): "__popcll({0})",
        ("unpack_half", U16): "mc_unpack_half({0})",
        ("pack_half", F32): "mc_pack_half({0})",
        ("round_bfloat", F32): "mc_round_bfloat({0})",
    },
    relaxed={
        **{(code, type): f"{{0}} {sign} {{1}}" for code, sign in _OPERATORS.items() for type in (F32, F64)},
        ("div", F32): "mc_quick_div({0}, {1})",
        **{(name, F32): f"mc_quick_{name}({{0}})" for name in ("sqrt", "rsqrt", "exp", "exp2", "log")},
    },
    fuses=True,
    relax_kernel="",
    to_bits={F32: "__float_as_uint({0})", F64: "(u64)__double_as_longlong({0})"},
    from_bits={F32: "__uint_as_float({0})", F64: "__longlong_as_double({0})"},
    atomics=atomics_table(lambda kind, bits: f"atomic{_ATOMICS.get(kind, kind.title())}")
    | {("atomic_add", F32): ("mc_atomic_add_f32", F32), ("atomic_add", F64): ("atomicAdd", F64)},
)
CUDA = for_nvidia(_PLAIN, read_only_load="__ldg(&{0})")
