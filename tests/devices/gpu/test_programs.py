import numpy as np
import pytest

import manycore as mc

SAXPY = """
#include "real.h"
namespace maths {
__global__ void saxpy(char step, real a, const real *x, real *y, long long n) {
    long long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += SCALE * a * x[i] + step;
}
}
"""
PLACES = """
extern "C" __global__ void __launch_bounds__(64) places(int *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[y * gridDim.x * blockDim.x + x] = 100 * y + x;
}
"""


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_scalars_take_the_types_that_headers_and_macros_give(gpu, name, dtype):
    program = mc.Program(SAXPY, gpu.backend, options=["-DSCALE=2"], includes={"real.h": f"typedef {name} real;"})
    x, y = np.arange(100, dtype=dtype), mc.zeros(100, dtype)
    program.kernel("maths::saxpy")(1, 1.5, x, y, 100, grid=128, group=64)
    assert np.array_equal(y.numpy(), 3 * x + 1)


def test_the_last_axis_is_x(gpu):
    out = mc.zeros((4, 6), np.int32)
    mc.Program(PLACES, gpu.backend).kernel("places")(out, grid=(4, 6), group=(2, 3))
    assert np.array_equal(out.numpy(), np.add.outer(100 * np.arange(4), np.arange(6)))


def test_a_group_beyond_the_launch_bounds_is_refused(gpu):
    with pytest.raises(mc.LaunchError, match="allow 64"):
        mc.Program(PLACES, gpu.backend).kernel("places")(mc.zeros(128, np.int32), grid=128, group=128)


def test_a_file_as_people_save_it(gpu, tmp_path):
    name = {"cuda": "saxpy.cu", "hip": "saxpy.hip"}[gpu.backend]
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "real.h").write_bytes(b"typedef float real;\r\n#define SCALE 1\r\n")
    (folder / name).write_bytes(f"\ufeff// café\n{SAXPY}".replace("\n", "\r\n").encode())
    y = mc.zeros(2, np.float32)
    saxpy = mc.Program.from_file(folder / name).kernel("maths::saxpy")
    saxpy(0, 2.0, np.float32([1, 2]), y, 2, grid=2, group=2)
    assert y.numpy().tolist() == [2, 4]


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("__global__ void f() { missing(); }", "f", "identifier .missing."),
        ("__global__ void f() {}", "g", "no kernel named 'g'. Its kernels: f"),
    ],
)
def test_a_program_that_cannot_run_says_why(gpu, source, name, message):
    with pytest.raises(mc.CompileError, match=message):
        mc.Program(source, gpu.backend).kernel(name)(grid=1, group=1)


def test_dynamic_shared_memory_is_refused_rather_than_overrun(gpu):
    source = "extern __shared__ int room[]; __global__ void f(int *out) { *out = ((volatile int *)room)[0]; }"
    # On the host, an `extern` array must be defined somewhere.
    source = f"#if __CUDA_ARCH__ || __HIP__\n{source}\n#else\nvoid f(int *) {{}}\n#endif"
    with pytest.raises(mc.CompileError, match="extern __shared__"):
        mc.Program(source, gpu.backend).kernel("f")(mc.zeros(1, np.int32), grid=1, group=1)
