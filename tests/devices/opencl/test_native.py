import numpy as np
import pytest

import manycore as mc

SCALE = """
#include "lib/factor.h"
kernel void scale(global const float *x, global float *out, short shift, ulong big) {
    size_t i = get_global_id(0);
    out[i] = x[i] * FACTOR + shift + (big >> 40) + EXTRA;
}
"""
FILL = "kernel void fill(global int *out, int value) { out[get_global_id(0)] = value; }"


def kernel(source, name):
    return mc.Program(source, "opencl").kernel(name)


@pytest.mark.parametrize("factor", [2, 3])
def test_headers_options_and_scalar_widths(opencl, factor):
    includes = {"lib/factor.h": '#include "inner.h"\r\n', "lib/inner.h": f"\ufeff#define FACTOR {factor}\n"}
    scale = mc.Program(SCALE, "opencl", options=["-DEXTRA=100"], includes=includes).kernel("scale")
    x, out = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    scale(x, out, -5, 2**41, grid=8, group=4)
    assert out.tolist() == (x * factor + 97).tolist()


def test_a_file_finds_the_headers_beside_it(opencl, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE 42\n")
    source = '\ufeff#include "value.h"\r\nkernel void k(global int *out) { *out = VALUE; } // é\r\n'
    (folder / "k.cl").write_bytes(source.encode())
    out = np.zeros(1, np.int32)
    mc.Program.from_file(folder / "k.cl").kernel("k")(out, grid=1, group=1)
    assert out[0] == 42


def test_the_last_axis_is_x(opencl):
    source = "kernel void k(global int *out) { out[get_global_id(1) * 4 + get_global_id(0)] = get_local_size(0); }"
    out = np.zeros((3, 4), np.int32)
    kernel(source, "k")(out, grid=(3, 4), group=(1, 2))
    assert (out == 2).all()


def test_a_view_must_start_on_the_devices_alignment(opencl):
    fill, step = kernel(FILL, "fill"), opencl.limits.alignment // 4
    out = mc.zeros(2 * step, np.int32)
    fill(out[step:], 7, grid=step, group=1)
    with pytest.raises(mc.LaunchError, match=rf"`out` of fill starts 4 bytes .* multiple of {4 * step}"):
        fill(out[1:], 9, grid=1, group=1)
    assert out.numpy().tolist() == [0] * step + [7] * step


ADD = """
kernel void add(global const int *a, global const int *b, global int *out) {
    size_t i = get_global_id(0);
    out[i] = a[i] + b[i];
}
"""


@pytest.mark.parametrize("starts", [(0, 2, 4), (4, 2, 0), (0, 1, 4), (2, 4, 2), (0, 0, 0)], ids=str)
def test_views_of_one_array_get_buffers_that_opencl_defines(opencl, starts, monkeypatch):
    from manycore.backends.opencl import sub_buffers

    bind, bound = sub_buffers.bind, []
    monkeypatch.setattr(sub_buffers, "bind", lambda *args: bound.append(bind(*args)) or bound[-1])
    add, step = kernel(ADD, "add"), opencl.limits.alignment // 4
    right = np.arange(6 * step, dtype=np.int32)
    array, parts = mc.asarray(right.copy()), [slice(start * step, (start + 2) * step) for start in starts]
    for _ in range(2):  # the second launch takes the shortcut
        add(*(array[part] for part in parts), grid=2 * step, group=1)
        right[parts[2]] = right[parts[0]] + right[parts[1]]
        *reads, out = bound.pop()
        for read in reads:
            assert read == out or read.offset + read.size <= out.offset or out.offset + out.size <= read.offset
    assert np.array_equal(array.numpy(), right)


@pytest.mark.parametrize("place", [mc.asarray, np.asarray])
@pytest.mark.parametrize(("read", "written"), [(0, 1), (1, 0)])
def test_a_written_view_may_not_overlap_another(opencl, place, read, written):
    add, step = kernel(ADD, "add"), opencl.limits.alignment // 4
    array, other = place(np.ones(3 * step, np.int32)), mc.zeros(2 * step, np.int32)
    add(other, other, other, grid=2 * step, group=1)
    with pytest.raises(mc.LaunchError, match=r"(`b` and `out`|`out` and `b`) of add are views of one array"):
        add(other, array[read * step :], array[written * step :], grid=2 * step, group=1)
    assert (mc.asarray(array).numpy() == 1).all()


def test_an_empty_view_overlaps_nothing(opencl):
    k = kernel("kernel void k(global int *unused, global int *out) { *out = 7; }", "k")
    array = mc.zeros(opencl.limits.alignment // 4 + 1, np.int32)
    k(array[:0], array[-1:], grid=1, group=1)
    assert array.numpy()[-1] == 7


def test_a_host_view_may_start_anywhere(opencl):
    out = np.zeros(5, np.int32)
    kernel(FILL, "fill")(out[1:], 7, grid=3, group=1)
    assert out.tolist() == [0, 7, 7, 7, 0]


def test_a_typedef_needs_a_numpy_scalar(opencl):
    k = kernel("typedef float real; kernel void k(global real *out, real value) { *out = value; }", "k")
    out = np.zeros(1, np.float32)
    with pytest.raises(mc.LaunchError):
        k(out, 1.5, grid=1, group=1)
    k(out, np.float32(1.5), grid=1, group=1)
    assert out[0] == 1.5


@pytest.mark.parametrize(
    ("source", "name", "error", "message"),
    [
        ("kernel void k(global int *out) { *out = missing_name; }", "k", mc.CompileError, "missing_name"),
        ('#include "absent.h"', "k", mc.CompileError, "absent.h"),
        (" ", "k", mc.CompileError, "empty"),
        ("int helper(void) { return 1; }", "k", mc.CompileError, "no kernel 'k'"),
        (FILL, "k", mc.CompileError, "no kernel 'k'. It has: fill"),
        ("kernel void k(local int *tile) {}", "k", mc.LaunchError, "`tile` of k points to local memory"),
        ("kernel void k(read_only image2d_t picture) {}", "k", mc.LaunchError, "`picture` of k is a image2d_t"),
        (
            "kernel __attribute__((reqd_work_group_size(4, 1, 1))) void k(global int *out) {}",
            "k",
            mc.LaunchError,
            r"requires the group \(1, 1, 4\)",
        ),
    ],
)
def test_bad_programs_name_the_cause_and_leave_the_device_usable(opencl, source, name, error, message):
    out = np.zeros(1, np.int32)
    with pytest.raises(error, match=message):
        kernel(source, name)(out, grid=1, group=1)
    kernel(FILL, "fill")(out, 3, grid=1, group=1)
    assert out[0] == 3


def test_a_header_name_stays_inside_the_program(opencl):
    with pytest.raises(mc.CompileError, match="relative path"):
        program = mc.Program(FILL, "opencl", includes={"../up.h": ""})
        program.kernel("fill")(np.zeros(1, np.int32), 1, grid=1, group=1)
