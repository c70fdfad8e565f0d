"""What WGSL and wgpu lack, and the back end makes up for or refuses."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import manycore as mc

pytestmark = pytest.mark.usefixtures("vulkan")


def test_copies_of_any_bytes_leave_their_neighbours():
    expected = np.arange(64, dtype=np.uint8)
    array, other = mc.asarray(expected), mc.asarray(expected + 100)
    for to, origin, size in itertools.product(range(4), range(32, 36), (1, 3, 4, 9)):
        place, source = slice(to, to + size), slice(origin, origin + size)
        for ours, theirs in [(array, expected), (other, np.arange(100, 164)), (255 - expected, 255 - expected)]:
            mc.copy(array[place], ours[source])
            expected[place] = theirs[source]
            assert array.numpy().tolist() == expected.tolist()
        assert array[place].numpy().tolist() == expected[place].tolist()


def test_a_large_copy_at_an_odd_offset():
    host = np.random.default_rng(0).integers(0, 256, 2**24 + 11, np.uint8)
    array = mc.zeros(host.size + 3, np.uint8)
    array[1:-2] = host
    assert np.array_equal(array[1:].numpy(), np.append(host, [0, 0]))


@mc.kernel
def accumulate(arrays):
    i = mc.global_id(0)
    total = np.int32(0)
    for array in arrays:
        total += array[i]
        array[i] = total


def test_more_arrays_than_bindings(vulkan):
    count = min(60, vulkan.native.limits["max-storage-buffers-per-shader-stage"] + 3)
    host = np.arange(count * 6, dtype=np.int32).reshape(count, 6)
    arrays = [mc.asarray(row) for row in host]
    accumulate(tuple(array[1:] for array in arrays), grid=5)
    host[:, 1:] = host[:, 1:].cumsum(0)
    assert [array.numpy().tolist() for array in arrays] == host.tolist()


def test_arrays_that_fit_no_bindings_are_refused_with_the_limits(vulkan):
    from dataclasses import replace

    from manycore.backends.wgpu.launching import WgpuLauncher

    class Buffer:
        size = 600

    launcher = WgpuLauncher(None, None, replace(vulkan.limits, allocation=1000), 8, False)
    with pytest.raises(mc.LaunchError, match=r"8 separate arrays.*7 bindings of 1,000 bytes"):
        launcher._homes([Buffer() for _ in range(8)], 7)


@mc.kernel
def write_then_read(a, b, out):
    i = mc.global_id(0)
    a[i] = 7
    out[i] = b[i]


def test_one_kernel_with_arrays_apart_and_together():
    a, b, out = (mc.zeros(9, np.int32) for _ in range(3))
    for source, expected in [(b, 0), (a, 7), (b, 0)]:
        write_then_read(a, source, out, grid=9)
        assert out.numpy().tolist() == [expected] * 9


def test_an_array_past_the_binding_limit_is_refused_with_the_limit(vulkan):
    with pytest.raises(mc.OutOfMemoryError, match=f"{vulkan.limits.allocation:,}"):
        mc.empty(vulkan.limits.allocation + 1, np.uint8)


@mc.kernel
def mark_groups(out, count):
    mc.barrier()
    if mc.local_id(0) == 0:
        out[mc.group_id(0)] += mc.global_id(0)
    assert mc.group_id(0) < count


def test_more_groups_than_one_dispatch_takes():
    out = mc.zeros(140_000, np.int32)
    mark_groups(out, out.size, grid=3 * out.size, group=3)
    assert np.array_equal(out.numpy(), 3 * np.arange(out.size))
    with pytest.raises(mc.KernelError, match=r"work-item 41999[789]"):
        mark_groups(out, out.size - 1, grid=3 * out.size, group=3)
        mc.synchronize()


@mc.kernel
def scramble(rounds, out):
    value = np.uint32(1)
    for _ in range(rounds):
        value = value * np.uint32(747796405) + np.uint32(1)
    out[0] = value


def test_a_long_loop_runs_to_its_end():
    on_device, on_host = np.zeros(1, np.uint32), np.zeros(1, np.uint32)
    scramble(200_000, on_device, grid=1)
    scramble(200_000, on_host, grid=1, device="cpu")
    assert on_device == on_host


def test_a_driver_that_cuts_loops_short_is_refused(vulkan, monkeypatch):
    from manycore.backends.wgpu import device, discovery

    monkeypatch.setattr(device, "_LONG_LOOP", device._LONG_LOOP.replace("n < cells[0]", "n < 65535u"))
    adapter = discovery.adapters("Vulkan")[0]
    if not adapter.software:
        pytest.skip("only software drivers are tried")
    with pytest.raises(mc.DeviceError, match="ends loops after 65,535 iterations"):
        device.WgpuDevice(adapter)


@mc.kernel
def classify(x, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = a != a, math.isinf(a), not a < 1, math.isfinite(a)
    out[4, i] = (a + 2.0**60) - 2.0**60 == 0


@mc.kernel
def fused(a, b, c, out):
    i = mc.global_id(0)
    out[i] = mc.fma(a[i], b[i], c[i])


@mc.kernel
def round_each_way(x, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = np.rint(a), np.trunc(a), np.floor(a), np.ceil(a)
    out[4, i], out[5, i] = a - a, a * (i < 0)


@mc.kernel
def transcend(x, out):
    i = mc.global_id(0)
    out[0, i], out[1, i], out[2, i] = math.exp(x[i]), math.log(x[i]), math.sin(x[i])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
class TestFloats:
    @pytest.fixture(autouse=True)
    def _needs(self, vulkan, dtype):
        if dtype is np.float64 and not vulkan.has("float64"):
            pytest.skip("no float64")

    def test_nan_and_the_order_of_rounding_are_kept(self, dtype):
        x, out = np.array([np.nan, np.inf, -np.inf, 0.5, 3], dtype), np.zeros((5, 5), bool)
        classify(x, out, grid=5)
        expected = [x != x, np.isinf(x), ~(x < 1), np.isfinite(x), (x + 2.0**60) - 2.0**60 == 0]
        assert out.tolist() == np.array(expected).tolist()

    def test_ties_zeros_and_infinities(self, dtype):
        x, out = np.array([7.5, 8.5, -2.5, -0.25, -0.0, 2.0**52 + 1, np.inf], dtype), np.zeros((6, 7), dtype)
        round_each_way(x, out, grid=7)
        with np.errstate(invalid="ignore"):
            expected = np.array([np.rint(x), np.trunc(x), np.floor(x), np.ceil(x), x - x, x * 0])
        assert str(out.tolist()) == str(expected.tolist())

    def test_functions_are_accurate(self, dtype):
        x, out = np.geomspace(1e-3, 80, 500, dtype=dtype), np.zeros((3, 500), dtype)
        transcend(x, out, grid=500)
        wide = x.astype(np.longdouble)
        np.testing.assert_array_max_ulp(out, np.array([np.exp(wide), np.log(wide), np.sin(wide)], dtype), 3)

    def test_fma_rounds_once(self, dtype):
        a, b, c = np.random.default_rng(1).normal(size=(3, 600)).astype(dtype)
        c[::2] = -(a * b)[::2]
        out = np.zeros_like(a)
        fused(a, b, c, out, grid=a.size)
        exact = [
            Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(*(v.tolist() for v in (a, b, c)), strict=True)
        ]
        assert out.tolist() == [dtype(float(number)) for number in exact]


@mc.kernel
def poke(out, at):
    out[at] += 1


def test_each_fault_of_a_batch_reaches_its_own_stream():
    errors = {"first": [], "second": []}
    streams = {name: mc.Stream(on_error=found.append) for name, found in errors.items()}
    arrays = {name: mc.zeros(3, np.int32) for name in errors}
    for n in range(300):
        poke(arrays["first"], 10 + n, grid=1, stream=streams["first"])
        poke(arrays["second"], 1, grid=1, stream=streams["second"])
    for stream in streams.values():
        stream.synchronize()
    assert [str(error).split()[1] for error in errors["first"]] == [str(10 + n) for n in range(300)]
    assert not errors["second"]
    assert arrays["second"].numpy().tolist() == [0, 300, 0]


def test_64_bit_atomics_are_refused():
    @mc.kernel
    def count(out):
        mc.atomic_add(out, 0, 1)

    with pytest.raises(mc.CompileError, match="lacks atomics on 64-bit"):
        count(np.zeros(1, np.int64), grid=4)


def test_narrow_shared_arrays_count_at_their_real_size(vulkan):
    length = vulkan.limits.shared_memory // 2

    @mc.kernel
    def stash(out):
        cells = mc.shared(length, np.uint8)
        cells[mc.local_id(0)] = 1
        mc.barrier()
        out[0] = cells[0]

    with pytest.raises(mc.CompileError, match="at least 4 bytes"):
        stash(np.zeros(1, np.uint8), grid=4, group=4)


def test_the_pool_does_not_take_the_largest_buffer_for_the_devices_memory(vulkan, monkeypatch):
    from manycore.runtime.memory import pool

    monkeypatch.setattr(pool, "SPARE_BYTES", 0)
    with mc.Context([vulkan]) as context, mc.Stream(context=context):
        own = context._workspace(vulkan).pool
        mc.empty(2**20, np.uint8)
        monkeypatch.setattr(own, "reserved", own.reserved + vulkan.limits.memory)  # as if so much were in use
        mc.empty(2**21, np.uint8)
        assert own.cached() == 3 * 2**20
