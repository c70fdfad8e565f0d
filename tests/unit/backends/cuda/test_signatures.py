import numpy as np
import pytest

pytest.importorskip("cuda.bindings")

from manycore.backends.cuda import nvrtc, signatures


def read(source):
    options = [*nvrtc.toolkit_options(), "--gpu-architecture=compute_75"]
    ptx = nvrtc.run(source, options, {}).ptx
    return {kernel.name: kernel.parameters() for kernel in signatures.from_cuda(ptx, source, options, {})}


def brief(parameters):
    return [(each.is_array, each.dtype and each.dtype.name, each.size, each.constant) for each in parameters]


def test_the_compiler_tells_each_parameters_type():
    kernels = read("""
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        #define INPUT(T) const T *__restrict__
        struct Pair { double a; char b; };
        using index = unsigned long;
        extern "C" __global__ void scalars(bool a, signed char b, unsigned short c, int d, index e, const double f,
                                           __half g, Pair h) {}
        namespace a::b { static __global__ void arrays(INPUT(float) a, float *const b, const void *c, Pair *d,
                                                       __nv_bfloat16 *e, const volatile int f[], const int **g) {} }
        __global__ void nothing(/* int *a, */) {}
    """)
    scalars = ["bool", "int8", "uint16", "int32", "uint64", "float64", "float16"]
    assert brief(kernels["scalars"]) == [
        *((False, name, np.dtype(name).itemsize, False) for name in scalars),
        (False, None, 16, False),
    ]
    assert brief(kernels["a::b::arrays"]) == [
        (True, "float32", None, True),
        (True, "float32", None, False),
        (True, None, None, True),
        (True, None, None, False),
        (True, "bfloat16", None, False),
        (True, "int32", None, True),
        (True, None, None, False),
    ]
    assert kernels["nothing"] == []


def test_overloads_and_templates_do_not_hide_the_other_kernels():
    kernels = read("""
        __global__ void twice(int *) {}
        __global__ void twice(float *) {}
        template <class T> __global__ void generic(T value) {}
        template __global__ void generic<float>(float);
        __global__ void plain(int n) {}
    """)
    assert brief(kernels["plain"]) == [(False, "int32", 4, False)]
    assert [each.size for each in kernels["_Z7genericIfEvT_"]] == [4]


def test_ptx_gives_sizes_and_what_types_it_has():
    (kernel,) = signatures.from_ptx("""
        .file 1 "a//b.cu"
        // .entry decoy(.param .u32 a)
        .visible .entry real(
            .param .u64 a, /* an address, or not */
            .param .u64 .ptr .global .align 16 b,
            .param .s16 c, .param .f64 d, .param .b32 e, .param .align 8 .b8 f[24])
        { ret; }
    """)
    assert kernel.name == "real"
    assert brief(kernel.parameters()) == [
        (None, "uint64", 8, False),
        (True, None, None, False),
        (False, "int16", 2, False),
        (False, "float64", 8, False),
        (False, None, 4, False),
        (False, None, 24, False),
    ]
