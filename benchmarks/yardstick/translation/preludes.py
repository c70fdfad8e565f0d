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
}

# OpenCL's own atomics are for 32-bit integers.
ATOMIC = """static void {name}(volatile generic {type} *p, {type} v) {{ {bits} was = *(volatile generic {bits} *)p;
  union {{ {type} number; {bits} bits; }} next;
  do {{ next.bits = was; {update}; }} while (!atomic_compare_exchange_strong_explicit(
    (volatile generic atomic_{bits} *)p, &was, next.bits, memory_order_relaxed, memory_order_relaxed)); }}
"""
