from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from manycore.backends.level_zero.transfers import STAGE_BYTES


@pytest.fixture(autouse=True)
def stream(gpu):
    with mc.Context([gpu]) as context, mc.Stream(context=context) as stream:
        yield stream


@mc.kernel
def add(x, n):
    x[mc.global_id(0)] += n


@pytest.mark.parametrize("size", [1, STAGE_BYTES, 2 * STAGE_BYTES, 3 * STAGE_BYTES + 1])
def test_copies_pass_through_the_stages_in_order(size):
    numbers = np.random.default_rng(size).integers(0, 256, size + 5, np.uint8)
    numbers.flags.writeable = False
    on_device = mc.asarray(numbers)
    assert np.array_equal(on_device.numpy(), numbers) and np.array_equal(on_device[5:].numpy(), numbers[5:])


def test_a_vast_grid_runs_in_pieces(monkeypatch):
    monkeypatch.setattr("manycore.backends.common.pieces.MOST_ITEMS", 256)
    x = mc.asarray(np.arange(5001))
    add(x, 2, grid=x.size)
    assert x.numpy().tolist() == list(range(2, 5003))


def test_threads_share_a_kernel_and_a_stream(stream):
    def count(step):
        with stream:
            x = mc.asarray(np.zeros(100, np.int64))
            for _ in range(100):
                add(x, step, grid=100)
            return set(x.numpy().tolist())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, range(8))) == [{100 * step} for step in range(8)]


def test_time_runs_forwards_across_the_wrap_of_the_clock(stream):
    x, start = mc.zeros(10**6, np.int64), stream.record()
    add(x, 1, grid=x.size)
    assert 0 < stream.record().elapsed(start) < 60


def test_too_many_arguments_are_refused_with_the_limit():
    @mc.kernel
    def first(arrays):
        arrays[0][0] = 1

    with pytest.raises(mc.CompileError, match=r"take \d+ bytes, and .* allows 2048"):
        first(tuple(mc.zeros(1, np.int64) for _ in range(64)), grid=1)


def test_opencl_c_takes_headers_options_and_views_at_any_offset(tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "value.h").write_bytes(b"\xef\xbb\xbf#define VALUE 40\r\n")
    (folder / "k.cl").write_text(
        '#include "value.h"\n#include "more.h"\n'
        "kernel void k(global short *out, short n) { out[get_global_id(0)] = VALUE + MORE + EXTRA + n; } // é"
    )
    program = mc.Program.from_file(folder / "k.cl", options=["-DEXTRA=1"], includes={"more.h": "#define MORE 2"})
    out = mc.zeros(4, np.int16)
    program.kernel("k")(out[1:], -1, grid=2, group=1)
    assert out.numpy().tolist() == [0, 42, 42, 0]
    with pytest.raises(mc.LaunchError, match="declared as int16, and is out of that range"):
        program.kernel("k")(out, 40000, grid=2, group=1)
    with pytest.raises(mc.LaunchError, match="counts to 4,294,967,295"):
        program.kernel("k")(out, 0, grid=2**32, group=256)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("kernel void k(global int *out) { *out = missing_name; }", r"1:41: error: .*missing_name"),
        ("int helper(void) { return 1; }", "no kernel 'k'. It has: none"),
    ],
)
def test_bad_opencl_c_names_the_cause(source, message):
    with pytest.raises(mc.CompileError, match=message):
        mc.Program(source, "opencl").kernel("k")(np.zeros(1, np.int32), grid=1, group=1)
