import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc

cl = pytest.importorskip("pyopencl")


@mc.kernel
def add(value, out):
    out[mc.global_id(0)] += value


def test_without_a_driver_the_reason_gives_a_hint(tmp_path):
    code = "import manycore as mc; print(*[(b.available, b.reason) for b in mc.backends() if b.name == 'opencl'])"
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "MANYCORE_BACKENDS": "cpu,opencl"}
    output = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True).stdout
    assert output.startswith("(False,") and "pocl-opencl-icd" in output


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("manycore.backends.common.pieces.MOST_ITEMS", 16)


def test_a_split_grid_keeps_every_position(opencl, small_pieces):
    @mc.kernel
    def locate(out):
        z, y, x = mc.global_id(0), mc.global_id(1), mc.global_id(2)
        out[z, y, x] += mc.group_id(0) * 10**4 + mc.group_id(1) * 100 + mc.group_id(2) + mc.group_sum(x) * 10**6

    out = np.zeros((3, 6, 20), np.int64)
    locate(out, grid=out.shape, group=(1, 2, 2), stream=mc.Stream(opencl))
    z, y, x = np.indices(out.shape)
    assert (out == z * 10**4 + y // 2 * 100 + x // 2 + (x // 2 * 8 + 2) * 10**6).all()


@pytest.mark.parametrize(
    ("grid", "group"), [((9, 70, 131), (2, 4, 16)), ((1, 300, 1000), None), ((1, 1, 70_001), None)]
)
def test_a_ragged_grid_reaches_each_item_once_and_no_other(opencl, grid, group):
    @mc.kernel
    def count(out):
        out[mc.global_id(0), mc.global_id(1), mc.global_id(2)] += 1

    out = np.zeros(np.add(grid, (1, 4, 1024)), np.int8)
    count(out, grid=grid, group=group)
    assert (out[tuple(map(slice, grid))] == 1).all() and out.sum() == np.prod(grid)


def test_a_repeated_launch_still_tests_its_arguments(opencl):
    @mc.kernel
    def bump(x, out):
        out[0] = x[0] + 1
        out[1] = x[0] + x[3]

    x, out = mc.asarray(np.arange(4)), mc.zeros(4, np.int64)
    for _ in range(3):
        bump(x, out, grid=1)
    bump(x, x, grid=1)
    assert (out.numpy()[1], x.numpy()[1]) == (3, 4)
    with pytest.raises(mc.KernelError):
        bump(x[:3], out, grid=1)
        mc.synchronize()


def test_handing_on_a_loops_variables_survives_the_drivers_vectoriser(opencl):
    @mc.kernel
    def fibonacci(whole, real):
        i = mc.global_id(0)
        a, b, x, y = 0, 1, np.float32(0), np.float32(1)
        for _ in range(i):
            a, b, x, y = b, a + b, y, x + y
        whole[i], real[i] = a, x

    whole, real = np.zeros(8, np.int64), np.zeros(8, np.float32)
    fibonacci(whole, real, grid=8)
    assert whole.tolist() == real.tolist() == [0, 1, 1, 2, 3, 5, 8, 13]


def test_a_fault_stops_the_later_pieces(opencl, small_pieces):
    @mc.kernel
    def mark(out):
        assert mc.global_id(0) != 20
        out[mc.global_id(0)] = 1

    out = mc.zeros(99, np.int32)
    with pytest.raises(mc.KernelError), mc.Stream(opencl) as stream:
        mark(out, grid=99, group=4)
        stream.synchronize()
    assert out.numpy()[:16].all() and not out.numpy()[32:].any()


def test_a_vast_grid_ends_at_its_first_fault(opencl, monkeypatch):
    monkeypatch.setattr("manycore.backends.common.pieces.MOST_ITEMS", 4096)
    with pytest.raises(mc.KernelError):
        add(1, np.zeros(3, np.int64), grid=2**46, stream=mc.Stream(opencl))


def test_threads_share_a_kernel_without_mixing_arguments(opencl):
    def work(value):
        with mc.Stream(opencl):
            out = mc.zeros(64, np.int64, device=opencl)
            for _ in range(200):
                add(value, out, grid=64)
            return set(out.numpy().tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{200 * value} for value in range(4)]


def test_arrays_of_different_types_may_share_memory(opencl):
    @mc.kernel
    def pun(floats, shorts, out):
        floats[0] = 1.0
        shorts[1] = 0x4000
        out[0] = floats[0]

    floats, out = mc.zeros(1, np.float32), mc.zeros(1, np.float32)
    pun(floats, floats.view(np.int16), out, grid=1)
    assert out.numpy()[0] == 2.0


@pytest.mark.parametrize("kind", ["pinned", "unified"])
def test_the_host_sees_shared_memory_in_place(opencl, kind):
    if not opencl.has(f"{kind}_memory"):
        pytest.skip("the driver has no fine-grained shared virtual memory")
    array = mc.zeros(100, np.int64, memory=kind)
    view = np.asarray(array)
    view[:] = np.arange(100)
    add(5, array, grid=100)
    assert view.tolist() == list(range(5, 105))


def test_too_large_an_allocation_is_refused_at_once(opencl):
    with pytest.raises(mc.OutOfMemoryError):
        mc.empty(opencl.limits.allocation + 1, np.uint8)
    assert mc.full(3, 2).numpy().tolist() == [2, 2, 2]


def test_a_stream_borrows_only_an_ordered_queue_of_its_context(opencl):
    context = opencl.default_stream.native.context
    queue = cl.CommandQueue(context)
    out = mc.zeros(4, np.int64)
    add(2, out, grid=4, stream=mc.Stream.from_native(queue, device=opencl))
    assert out.numpy().tolist() == [2] * 4
    unordered = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    for wrong in (unordered, cl.CommandQueue(cl.Context([opencl.native])), 1234):
        with pytest.raises(mc.DeviceError):
            mc.Stream.from_native(wrong, device=opencl)


def test_large_local_arrays_dont_overflow_the_drivers_stack(opencl):
    @mc.kernel
    def own(index, out):
        i = mc.global_id(0)
        table = mc.local(60_000, np.float32)
        table[index[i]] = 2
        out[i] = table[index[i]] + table[index[i] + 1]

    out = np.zeros(1024, np.float32)
    own(np.arange(1024), out, grid=1024)
    assert (out == 2).all()


def test_limits_are_named_in_errors(opencl):
    @mc.kernel
    def hoard(length: mc.Const[int], out):
        tile = mc.shared(length, np.uint8)
        tile[out[0]] = 1
        mc.barrier()
        out[0] = tile[out[0]]

    limits, out = opencl.limits, np.zeros(1, np.int64)
    with pytest.raises(mc.Error, match=str(limits.shared_memory)):
        hoard(limits.shared_memory + 64, out, grid=1, group=1)
    with pytest.raises(mc.LaunchError, match=str(limits.group_items)):
        hoard(8, out, grid=2 * limits.group_items, group=2 * limits.group_items)


@mc.kernel
def collatz(out):
    i, j = mc.global_id(0), mc.global_id(1)
    n, steps, other = i + j + 1, 0, 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps, other = other, steps + 1
    out[i, j] += steps + other


@pytest.mark.parametrize("grid", [(4, 1024), (300, 3), (70, 1001)])
def test_uneven_loops_agree_on_wide_vectors_and_at_the_edges(opencl, grid):
    out, right = np.zeros(grid, np.int64), np.zeros(grid, np.int64)
    collatz(right, grid=grid, device="cpu")
    collatz(out, grid=grid)
    assert np.array_equal(out, right)
