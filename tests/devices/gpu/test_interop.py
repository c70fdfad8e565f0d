"""With the real PyTorch, CuPy and JAX. Each side is slow, so that unordered work gives a wrong result."""

import os
from contextlib import nullcontext

import numpy as np
import pytest

import manycore as mc

pytestmark = pytest.mark.usefixtures("hardware")

N = 1 << 16
ROUNDS = 3_000_000
CYCLES = 30_000_000


@mc.kernel
def slow_double(rounds, x, out):
    i = mc.global_id(0)
    value = x[i]
    state = np.uint32(i + 1)
    for _ in range(rounds):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
    out[i] = value * 2 if state else value  # a xorshift never reaches 0


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX with a GPU")
    return jax


@pytest.fixture(params=["our default", "our own"])
def stream(request):
    return mc.Stream() if request.param == "our own" else None


@pytest.fixture(params=["their default", "their own"])
def on_side_stream(request):
    return request.param == "their own"


def test_launches_are_ordered_with_torchs_current_stream(torch, stream, on_side_stream):
    with torch.cuda.stream(torch.cuda.Stream()) if on_side_stream else nullcontext():
        x, out = torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")
        for value in range(1, 5):  # the later rounds take the warm path
            torch.cuda._sleep(CYCLES)
            x.fill_(value)
            slow_double(ROUNDS // 4, x, out, grid=N, stream=stream)
            assert (out + 1).cpu().unique().tolist() == [2 * value + 1]


def test_launches_are_ordered_with_cupys_current_stream(cupy, stream, on_side_stream):
    sleep = cupy.RawKernel(
        'extern "C" __global__ void f(long long n) { for (auto t = clock64(); clock64() - t < n;); }', "f"
    )
    with cupy.cuda.Stream(non_blocking=True) if on_side_stream else nullcontext():
        x, out = cupy.zeros(N, np.float32), cupy.zeros(N, np.float32)
        for value in range(1, 5):
            sleep((1,), (1,), (np.int64(CYCLES),))
            x.fill(value)
            slow_double(ROUNDS // 4, x, out, grid=N, stream=stream)
            assert set((out + 1).get()) == {2 * value + 1}


def test_jax_arrays_are_read_once_they_are_ready(jax, stream):
    jnp = jax.numpy
    slow = jax.jit(lambda m, v: jnp.full(N, v) + 0 * jnp.linalg.matrix_power(m, 63).sum())
    matrix, out = jnp.eye(4096), mc.zeros(N, np.float32)
    for value in range(1, 5):
        slow_double(1, slow(matrix, np.float32(value)), out, grid=N, stream=stream)
        assert set(out.numpy()) == {2 * value}


@pytest.mark.parametrize("library", ["torch", "cupy", "cupy's interface", "jax"])
def test_an_exported_array_is_shared_and_ready(request, library, stream):
    module = request.getfixturevalue(library.partition("'")[0])
    if library == "torch":
        side, borrow, address = module.cuda.stream(module.cuda.Stream()), module.from_dlpack, lambda a: a.data_ptr()
    elif library == "jax":
        side, borrow, address = nullcontext(), module.numpy.from_dlpack, lambda a: a.unsafe_buffer_pointer()
    else:
        borrow = module.from_dlpack if library == "cupy" else module.asarray
        side, address = module.cuda.Stream(non_blocking=True), lambda a: a.data.ptr
    with side:
        for value in range(1, 4):
            x, out = mc.full(N, value, np.float32), mc.zeros(N, np.float32)
            slow_double(ROUNDS // 4, x, out, grid=N, stream=stream)
            borrowed = borrow(out)
            assert float((borrowed + 1).min()) == 2 * value + 1
            assert address(borrowed) == out.ptr


def test_an_imported_tensor_is_shared_and_ready(torch, stream):
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 4):
            tensor = torch.zeros(N, device="cuda")
            torch.cuda._sleep(CYCLES)
            tensor.fill_(value)
            x, out = mc.from_dlpack(tensor), mc.empty(N, np.float32)
            slow_double(1, x, out, grid=N, stream=stream)
            assert x.ptr == tensor.data_ptr()
            assert set(out.numpy()) == {2 * value}


def test_a_tensor_that_is_dropped_is_not_reused_under_the_launch(torch):
    @mc.kernel
    def copy(x, out):
        out[mc.global_id(0)] = x[mc.global_id(0)]

    stream, busy, out = mc.Stream(), mc.zeros(N, np.float32), mc.zeros(N, np.float32)
    for value in range(1, 4):
        slow_double(ROUNDS // 4, busy, busy, grid=N, stream=stream)
        copy(torch.full((N,), float(value), device="cuda"), out, grid=N, stream=stream)
        torch.full((N,), -1.0, device="cuda")
        assert set(out.numpy()) == {value}


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float64", "int8", "complex64"])
def test_strided_tensors_of_each_type_are_used_in_place(torch, name):
    x = torch.arange(24, device="cuda").to(getattr(torch, name)).reshape(4, 6)
    out = torch.zeros_like(x)
    slow_double(0, x[:, 1], out[2, 1:5], grid=4)
    assert out[2].cpu().tolist() == [0, 2, 14, 26, 38, 0]


def test_a_tensor_that_requires_grad_is_taken_only_where_none_is_recorded(torch):
    x, out = torch.ones(3, device="cuda", requires_grad=True), torch.zeros(3, device="cuda")
    with pytest.raises(mc.LaunchError, match="requires a gradient"):
        slow_double(0, x, out, grid=3)
    with torch.no_grad():
        slow_double(0, x, out, grid=3)
    assert out.tolist() == [2, 2, 2]


def test_streams_are_borrowed_both_ways(torch, cupy):
    for theirs, handle in ((s := torch.cuda.Stream(), s.cuda_stream), (c := cupy.cuda.Stream(), c.ptr)):
        assert mc.Stream.from_native(theirs).native == mc.Stream.from_native(handle).native == handle
    ours = mc.Stream()
    x = mc.full(N, 1, np.float32)
    tensor = torch.from_dlpack(x)
    slow_double(ROUNDS // 4, x, x, grid=N, stream=ours)
    with torch.cuda.stream(torch.cuda.ExternalStream(ours.native)):
        assert tensor.sum().item() == 2 * N


def test_a_native_program_uses_the_toolkits_half_type(gpu, torch):
    source = """
    #ifndef __HIP__
    #include <cuda_fp16.h>
    #endif
    __global__ void halve(__half *x) { x[threadIdx.x] = x[threadIdx.x] * __float2half(0.5f); }
    """
    x = torch.arange(4, device="cuda", dtype=torch.float16)
    mc.Program(source, gpu.backend).kernel("halve")(x, grid=4, group=4)
    assert x.tolist() == [0, 0.5, 1, 1.5]


def slow_square(x):
    out = mc.empty_like(x)
    slow_double(ROUNDS, x, out, grid=len(x))
    return out * x


def test_a_jax_op_runs_on_xlas_stream(jax):
    both = jax.value_and_grad(lambda x: mc.jax_op(slow_square)(3 * x).mean())
    for function in (both, jax.jit(both)):
        value, gradient = function(jax.numpy.ones(N))
        assert value == 18 and (gradient == 36 / N).all()


def test_a_torch_op_runs_on_pytorchs_stream(torch):
    operation = mc.torch_op(slow_square)
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        for function in (operation, torch.compile(operation, fullgraph=True, backend="aot_eager")):
            with torch.cuda.stream(stream):
                x = torch.ones(N, device="cuda", requires_grad=True)
                torch.cuda._sleep(CYCLES)
                result = function(3 * x)
                result.sum().backward()
                assert (result == 18).all() and (x.grad == 36).all()
