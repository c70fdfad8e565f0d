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
def test_scalars_take_the_types_that_headers_and_macros_give(name, dtype):
    program = mc.Program(SAXPY, "cuda", options=["-DSCALE=2"], includes={"real.h": f"typedef {name} real;"})
    x, y = np.arange(100, dtype=dtype), mc.zeros(100, dtype)
    program.kernel("maths::saxpy")(1, 1.5, x, y, 100, grid=128, group=64)
    assert np.array_equal(y.numpy(), 3 * x + 1)


def test_the_last_axis_is_x():
    out = mc.zeros((4, 6), np.int32)
    mc.Program(PLACES, "cuda").kernel("places")(out, grid=(4, 6), group=(2, 3))
    assert np.array_equal(out.numpy(), np.add.outer(100 * np.arange(4), np.arange(6)))


def test_a_group_beyond_the_launch_bounds_is_refused():
    with pytest.raises(mc.LaunchError, match="allow 64"):
        mc.Program(PLACES, "cuda").kernel("places")(mc.zeros(128, np.int32), grid=128, group=128)


def test_a_file_as_people_save_it(tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "real.h").write_bytes(b"typedef float real;\r\n#define SCALE 1\r\n")
    (folder / "saxpy.cu").write_bytes(f"\ufeff// café\n{SAXPY}".replace("\n", "\r\n").encode())
    y = mc.zeros(2, np.float32)
    saxpy = mc.Program.from_file(folder / "saxpy.cu").kernel("maths::saxpy")
    saxpy(0, 2.0, np.float32([1, 2]), y, 2, grid=2, group=2)
    assert y.numpy().tolist() == [2, 4]


def test_ptx_runs():
    from manycore.backends.cuda import nvrtc

    source = "__global__ void fill(float value, float *out, int n) { if (threadIdx.x < n) out[threadIdx.x] = value; }"
    ptx = nvrtc.run(source, ["--gpu-architecture=compute_75"], {}).ptx
    out = mc.zeros(4, np.float32)
    mc.Program(ptx, "ptx").kernel("fill")(2.5, out, 3, grid=4, group=4)
    assert out.numpy().tolist() == [2.5, 2.5, 2.5, 0]


@pytest.mark.parametrize(
    ("source", "language", "name", "message"),
    [
        ("__global__ void f() { missing(); }", "cuda", "f", 'identifier "missing" is undefined'),
        ("__global__ void f() {}", "cuda", "g", "no kernel named 'g'. Its kernels: f"),
        (".version 8.0\n.target sm_75\nrubbish;", "ptx", "f", r"(?s)could not assemble.*line \d"),
    ],
)
def test_a_program_that_cannot_run_says_why(source, language, name, message):
    with pytest.raises(mc.CompileError, match=message):
        mc.Program(source, language).kernel(name)(grid=1, group=1, device="cuda")


def test_dynamic_shared_memory_is_refused_rather_than_overrun():
    source = "extern __shared__ int room[]; __global__ void f(int *out) { *out = ((volatile int *)room)[0]; }"
    # On the host, an `extern` array must be defined somewhere.
    source = f"#ifdef __CUDA_ARCH__\n{source}\n#else\nvoid f(int *) {{}}\n#endif"
    with pytest.raises(mc.CompileError, match="extern __shared__"):
        mc.Program(source, "cuda").kernel("f")(mc.zeros(1, np.int32), grid=1, group=1)
