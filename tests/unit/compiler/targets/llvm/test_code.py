"""The shape of the CPU's code: what must stay vectorised, and what the fast version must have dropped."""

import re

import numpy as np
import pytest

import manycore as mc
from benchmarks import workloads
from benchmarks.extra import imaging, learning, simulation
from manycore.compiler.targets.llvm import machine

MATRIX, BYTES = np.zeros((64, 64), np.float32), np.zeros((64, 64), np.uint8)


def fast_version(function, *arguments, grid, group=None, target="cpu:avx2"):
    source = mc.kernel(function).inspect(*arguments, grid=grid, group=group, target=target).source
    return re.search(r"define void @manycore_fast.*?\n}", source, re.DOTALL)[0]


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_the_fast_version_has_no_checks_and_no_gathers(name):
    workload = workloads.WORKLOADS[name]
    arguments, geometry = workload.launch(256)
    code = fast_version(workload.kernel, *arguments, **geometry)
    assert "<8 x " in code
    assert all("@heed" in line for line in code.splitlines() if " cold" in line), "a long loop may only poll"
    assert "gather" not in code


@pytest.mark.parametrize(
    ("target", "lanes"), [("cpu:sse4", 4), ("cpu:aarch64", 4), ("cpu:avx2", 8), ("cpu:avx512", 16)]
)
def test_vectors_are_as_wide_as_the_registers(target, lanes):
    code = fast_version(workloads.stencil, MATRIX, MATRIX, grid=(64, 64), target=target)
    assert set(re.findall(r"<(\d+) x float>", code)) == {str(lanes)}


@pytest.mark.parametrize("function", [imaging.blur, simulation.life])
def test_clamps_and_wraps_leave_plain_loads(function):
    code = fast_version(function, BYTES, BYTES, grid=(64, 64))
    assert not re.search(r"[su]rem |llvm\.sm(in|ax)\.v|gather", code)


def test_rows_that_items_walk_are_transposed():
    code = fast_version(learning.softmax, MATRIX, MATRIX, grid=64)
    assert "@read_8_rows_of_32" in code
    assert "@write_8_rows_of_32" in code


def test_an_index_from_memory_keeps_its_check():
    def look_up(table, keys, out):
        out[mc.global_id(0)] = table[keys[mc.global_id(0)]]

    arguments = (MATRIX[0], np.zeros(64, np.int32), MATRIX[1])
    assert "call void @manycore_general" in fast_version(look_up, *arguments, grid=64)
    notes = mc.kernel(look_up).inspect(*arguments, grid=64, target="cpu:avx512").notes
    assert any("gathers from `table`" in note for note in notes)


@pytest.mark.parametrize(("dtype", "wraps"), [(np.int32, True), (np.uint32, False), (np.uint64, False)])
def test_an_unchecked_index_counts_from_the_end_only_if_it_is_signed(dtype, wraps):
    @mc.kernel(checked=False)
    def look_up(table, keys, out):
        out[mc.global_id(0)] = table[keys[mc.global_id(0)]]

    table, keys, out = np.arange(64.0), np.arange(63, -1, -1).astype(dtype), np.zeros(64)
    assert (" ashr " in look_up.inspect(table, keys, out, grid=64, target="cpu:avx2").source) == wraps
    look_up(table, keys, out, grid=64)
    np.testing.assert_array_equal(out, table[::-1])


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(mc.CompileError, match="cpu:aarch64"):
        fast_version(workloads.stencil, MATRIX, MATRIX, grid=(64, 64), target="cpu:z80")


def test_invalid_llvm_code_is_an_error_and_no_abort():
    source = "define i32 @f() {\n  %a = add i32 %b, 1\n  %b = add i32 1, 1\n  ret i32 %a\n}"
    with pytest.raises(mc.CompileError, match="does not dominate"):
        machine.assemble(source, machine.host())
