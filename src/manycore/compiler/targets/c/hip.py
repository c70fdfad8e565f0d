"""HIP C++, in Clang's built-ins and AMD's device library. hiprtc's header would take longer to parse than the rest."""

from manycore.compiler.ir import F32, F64, U16, U32, U64, Type
from manycore.compiler.targets.c.dialect import LIBRARY_FUNCTIONS, TYPE_NAMES, Dialect, atomics_table

_INLINE = "static inline __attribute__((device, always_inline))"

# A newer Clang assumes that atomics never reach pinned or unified memory, where its choice may silently do nothing.
_PRELUDE = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
#if __has_extension(clang_atomic_attributes)
#define ANY_MEMORY [[clang::atomic(fine_grained_memory, remote_memory)]]
#else
#define ANY_MEMORY
#endif"""

_BARRIER = """\
#define mc_barrier() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \\
                      __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))"""

_SHUFFLE = """\
template <class T> {inline} T {name}(T value, int step) {{
    int lane = __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
    i32 words[sizeof(T) / 4];
    __builtin_memcpy(words, &value, sizeof value);
    for (i32 &word : words) word = __builtin_amdgcn_ds_bpermute(4 * ({source}), word);
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}}"""

# The empty `asm` keeps the compiler from merging the conversion with the operation before it: each must round.
_PACK_HALF = f"""\
{_INLINE} u16 mc_pack_half(f32 value) {{
    asm("" : "+v"(value));
    return __builtin_bit_cast(u16, (_Float16)value);
}}"""

_ATOMIC = """\
template <class T> {inline} T mc_atomic_{name}(T *place, T value) {{
    ANY_MEMORY {{ return __hip_atomic_{builtin}(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }}
}}"""

_COMPARE_AND_SWAP = f"""\
template <class T> {_INLINE} T mc_atomic_cas(T *place, T seen, T value) {{
    __hip_atomic_compare_exchange_strong(
        place, &seen, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    return seen;
}}"""

_ATOMIC_BUILTINS = {name: f"fetch_{name}" for name in ("add", "min", "max", "and", "or", "xor")}
_ATOMIC_BUILTINS["exchange"] = "exchange"
_EXACT = {name: name for name in ("copysign", "sqrt", "floor", "ceil", "trunc", "rint", "fma")}
_EXACT |= {"abs": "fabs", "muladd": "fma"}
_OPERANDS = {"fma": 3, **dict.fromkeys(("copysign", "pow", "hypot", "atan2", "fmod", "remainder", "nextafter"), 2)}


def _library() -> dict[str, str]:
    declarations = {}
    for name in LIBRARY_FUNCTIONS.values():
        for type in (TYPE_NAMES[F32], TYPE_NAMES[F64]):
            head = f"{type} mc_{name}_{type}({', '.join([type] * _OPERANDS.get(name, 1))})"
            declarations[f"mc_{name}_{type}"] = f'__attribute__((device, const)) {head} asm("__ocml_{name}_{type}");'
    return declarations


def _functions() -> dict[tuple[str, Type], str]:
    table = {}
    for code, name in (_EXACT | LIBRARY_FUNCTIONS).items():
        operands = ", ".join(f"{{{n}}}" for n in range(_OPERANDS.get(name, 1)))
        for type, suffix in ((F32, "f"), (F64, "")):
            function = f"__builtin_{name}{suffix}" if code in _EXACT else f"mc_{name}_{TYPE_NAMES[type]}"
            table[code, type] = f"{function}({operands})"
    return table


def _dialect(wave: int) -> Dialect:
    return Dialect(
        options=(
            *("--hiprtc-no-builtin-header", "-nogpuinc", "-std=c++17", "-ffp-contract=off"),
            *("-fno-gpu-flush-denormals-to-zero", "-fhip-fp32-correctly-rounded-divide-sqrt"),
        ),
        prelude=_PRELUDE,
        helpers={
            "mc_barrier": _BARRIER,
            "mc_shuffle_xor": _SHUFFLE.format(inline=_INLINE, name="mc_shuffle_xor", source="lane ^ step"),
            "mc_shuffle_up": _SHUFFLE.format(inline=_INLINE, name="mc_shuffle_up", source="lane - step"),
            "mc_pack_half": _PACK_HALF,
            "mc_atomic_cas": _COMPARE_AND_SWAP,
            **{
                f"mc_atomic_{name}": _ATOMIC.format(inline=_INLINE, name=name, builtin=builtin)
                for name, builtin in _ATOMIC_BUILTINS.items()
            },
            **_library(),
        },
        kernel='extern "C" __attribute__((global)) void',
        fixed_group="__attribute__((amdgpu_flat_work_group_size(1, {items})))",
        binds_buffers=False,
        publish='__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); *completed = {0}',
        inline=_INLINE,
        cold="static __attribute__((device, noinline))",
        restrict="__restrict__",
        pointers={"global": "", "shared": "", "local": ""},
        shared="static __attribute__((shared))",
        positions={
            "global_id": "((u64)__builtin_amdgcn_workgroup_id_{letter}() * __builtin_amdgcn_workgroup_size_{letter}()"
            " + __builtin_amdgcn_workitem_id_{letter}())",
            "local_id": "__builtin_amdgcn_workitem_id_{letter}()",
            "group_id": "__builtin_amdgcn_workgroup_id_{letter}()",
        },
        barrier="mc_barrier()",
        group_instructions={"shuffle_xor": "mc_shuffle_xor({0}, {1})", "shuffle_up": "mc_shuffle_up({0}, {1})"},
        warp=wave,
        long_suffix="LL",
        float_suffix="f",
        operations={
            **_functions(),
            ("popcount", U32): "__builtin_popcount({0})",
            ("popcount", U64): "__builtin_popcountll({0})",
            ("unpack_half", U16): "(f32)__builtin_bit_cast(_Float16, (u16){0})",
            ("pack_half", F32): "mc_pack_half({0})",
        },
        relaxed={
            ("div", F32): "{0} * __builtin_amdgcn_rcpf({1})",
            ("sqrt", F32): "__builtin_amdgcn_sqrtf({0})",
            ("rsqrt", F32): "__builtin_amdgcn_rsqf({0})",
        },
        fuses=False,
        relax_kernel="",
        to_bits={F32: "__builtin_bit_cast(u32, (f32)({0}))", F64: "__builtin_bit_cast(u64, (f64)({0}))"},
        from_bits={F32: "__builtin_bit_cast(f32, (u32)({0}))", F64: "__builtin_bit_cast(f64, (u64)({0}))"},
        atomics=atomics_table(lambda kind, bits: f"mc_atomic_{kind}")
        | {("atomic_add", real): ("mc_atomic_add", real) for real in (F32, F64)},
    )


# By the number of work-items in a wave.
HIP = {wave: _dialect(wave) for wave in (32, 64)}
