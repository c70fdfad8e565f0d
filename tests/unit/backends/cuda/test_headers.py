"""The headers that the `cuda` extra brings for native programs."""

import pytest

SOURCE = """
#include <cooperative_groups.h>
#include <cuda/std/type_traits>
#include <mma.h>
using namespace nvcuda;
extern "C" __global__ void square(const half *x, float *out) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
    wmma::fill_fragment(c, 0.0f);
    wmma::load_matrix_sync(a, x, 16);
    wmma::load_matrix_sync(b, x, 16);
    wmma::mma_sync(c, a, b, c);
    cooperative_groups::this_thread_block().sync();
    wmma::store_matrix_sync(out, c, 16, wmma::mem_row_major);
}
"""


def test_a_program_may_use_tensor_cores_and_cooperative_groups():
    pytest.importorskip("cuda.bindings")
    from manycore.backends.cuda import nvrtc

    output = nvrtc.run(SOURCE, [*nvrtc.toolkit_options(), "--gpu-architecture=sm_90"], {})
    assert "wmma.mma.sync" in output.ptx and output.cubin
