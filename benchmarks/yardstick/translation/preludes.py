"""What each language lacks, in the language itself."""

ALWAYS = {
    "c": "#include <tgmath.h>\n#include <stdbool.h>\n#undef I\n"
    "#define min(a, b) ({ __auto_type l = (a); __auto_type r = (b); r < l ? r : l; })\n"
    "#define max(a, b) ({ __auto_type l = (a); __auto_type r = (b); r > l ? r : l; })\n"
    "#define abs(a) __builtin_abs(a)\n",
    "ispc": "#define fabs abs\n#define fmod(a, b) ((a) - (b) * floor((a) / (b)))\n"
    "#define tanh(a) (1 - 2 / (exp(2 * (a)) + 1))\n",
    "opencl": "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "static void add_float(volatile generic float *p, float v) { int old, was = as_int(*p);\n"
    "  do { old = was; } while (!atomic_compare_exchange_strong_explicit((volatile generic atomic_int *)p, &was,\n"
    "    as_int(as_float(old) + v), memory_order_relaxed, memory_order_relaxed)); }\n",
    "cuda": "",
}

# Macros, for the kernels that call them.
MACROS = {
    "c": {"rsqrt": "(a) (1 / sqrt(a))", "popcount": "(a) __builtin_popcountll(a)"},
    "ispc": {
        "cbrt": "(a) (((a) < 0 ? -1 : 1) * exp(log(abs(a)) / 3))",
        "copysign": "(a, b) ((b) < 0 ? -abs(a) : abs(a))",
        "cosh": "(a) ((exp(a) + exp(-(a))) / 2)",
        "exp2": "(a) exp((a) * 0.69314718f)",
        "expm1": "(a) (exp(a) - 1)",
        "fma": "(a, b, c) ((a) * (b) + (c))",
        "hypot": "(a, b) sqrt((a) * (a) + (b) * (b))",
        "log10": "(a) (log(a) * 0.43429448f)",
        "log1p": "(a) log(1 + (a))",
        "log2": "(a) (log(a) * 1.44269504f)",
        "popcount": "(a) popcnt((int64)(a))",
        "rint": "(a) round(a)",
        "sinh": "(a) ((exp(a) - exp(-(a))) / 2)",
    },
    "opencl": {},
    "cuda": {"popcount": "(a) (sizeof(a) > 4 ? __popcll(a) : __popc(a))"},
}

# OpenCL's own atomics are for 32-bit integers.
ATOMIC = """static void {name}(volatile generic {type} *p, {type} v) {{ {bits} was = *(volatile generic {bits} *)p;
  union {{ {type} number; {bits} bits; }} next;
  do {{ next.bits = was; {update}; }} while (!atomic_compare_exchange_strong_explicit(
    (volatile generic atomic_{bits} *)p, &was, next.bits, memory_order_relaxed, memory_order_relaxed)); }}
"""

# CUDA has no atomic minimum or maximum of floats.
CUDA_ATOMIC = """static __device__ void {name}({type} *p, {type} v) {{
  union {{ {type} number; unsigned {bits} bits; }} next;
  unsigned {bits} old, was = *(unsigned {bits} *)p;
  do {{ next.bits = old = was; {update}; was = atomicCAS((unsigned {bits} *)p, old, next.bits); }}
  while (was != old); }}
"""

# OpenCL's collectives, by shuffles within a warp where the group is whole warps. ITEMS is the group's size.
CUDA_COLLECTIVES = """#define RANK(i, j, k) (((k) * blockDim.y + (j)) * blockDim.x + (i))
#define OWN RANK(threadIdx.x, threadIdx.y, threadIdx.z)
#define WARP (ITEMS % 32 ? 1 : 32)
#define REDUCTION(name, of_both) template <class T> static __device__ T work_group_##name(T a) { \\
  __shared__ T parts[ITEMS / WARP]; \\
  for (int n = WARP / 2; n; n /= 2) { T b = __shfl_xor_sync(~0u, a, n); a = of_both; } \\
  if (OWN % WARP == 0) parts[OWN / WARP] = a; \\
  __syncthreads(); a = parts[0]; \\
  for (int n = 1; n < ITEMS / WARP; n++) { T b = parts[n]; a = of_both; } \\
  __syncthreads(); return a; }
REDUCTION(reduce_add, a + b) REDUCTION(reduce_min, min(a, b)) REDUCTION(reduce_max, max(a, b))
#define work_group_any __syncthreads_or
#define work_group_all __syncthreads_and
template <class T> static __device__ T work_group_scan_inclusive_add(T a) {
  __shared__ T parts[ITEMS / WARP];
  for (int n = 1; n < WARP; n *= 2) { T b = __shfl_up_sync(~0u, a, n); if (OWN % WARP >= n) a += b; }
  if (OWN % WARP == WARP - 1) parts[OWN / WARP] = a;
  __syncthreads();
  for (int n = 0; n < ITEMS / WARP - 1; n++) if (n < OWN / WARP) a += parts[n];
  __syncthreads(); return a; }
template <class T> static __device__ T work_group_broadcast(T a, int x, int y = 0, int z = 0) {
  __shared__ T sent;
  if (OWN == RANK(x, y, z)) sent = a;
  __syncthreads(); a = sent; __syncthreads(); return a; }
"""
