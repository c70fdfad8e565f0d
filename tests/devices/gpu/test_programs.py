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


# On the host, which runs the mock driver's kernels, an `extern` array must be defined somewhere.
DYNAMIC = """
#if __CUDA_ARCH__ || __HIP__
extern __shared__ int room[];
#else
static int room[1 << 16];
#endif
__global__ void f(int *out, int last) {
    ((volatile int *)room)[last] = *out + 1;
    *out = ((volatile int *)room)[last];
}
"""


@pytest.mark.parametrize(
    ("size", "error", "message"),
    [
        (0, mc.CompileError, "extern __shared__.*shared_memory="),
        (-1, mc.CompileError, "number of bytes"),
        (2**32 + 4, mc.LaunchError, "bytes of dynamic shared memory"),
    ],
)
def test_dynamic_shared_memory_needs_a_size_that_fits(gpu, size, error, message):
    with pytest.raises(error, match=message):
        mc.Program(DYNAMIC, gpu.backend).kernel("f", shared_memory=size)(mc.zeros(1, np.int32), 0, grid=1, group=1)


def test_dynamic_shared_memory_goes_past_48_kib(gpu):
    program, out = mc.Program(DYNAMIC, gpu.backend), mc.zeros(1, np.int32)
    for size in (4, 2**16, 50_000):
        program.kernel("f", shared_memory=size)(out, size // 4 - 1, grid=1, group=1)
    assert out.numpy() == 3


def test_launches_and_graphs_pass_the_size_of_shared_memory(gpu, mock_driver):
    f, out = mc.Program(DYNAMIC, gpu.backend).kernel("f", shared_memory=2**16), mc.zeros(1, np.int32)
    with mock_driver.counting() as calls:
        f(out, 0, grid=1, group=1)
    assert calls["bytes of shared memory"] == 2**16
    with mc.capture() as graph:
        for _ in range(8):
            f(out, 0, grid=1, group=1)
    with mock_driver.counting() as calls:
        for _ in range(4):
            graph.replay()
    launches = sum(count for name, count in calls.items() if name.endswith(("LaunchKernel", "AddKernelNode")))
    assert calls["bytes of shared memory"] == launches * 2**16
    assert any(name.endswith("AddKernelNode") for name in calls)
