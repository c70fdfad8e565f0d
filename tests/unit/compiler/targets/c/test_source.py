"""What the emitter writes, in each dialect. tests/devices/opencl runs it."""

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import frontend, runner
from manycore.compiler.signature import Options, Signature, describe
from manycore.compiler.targets import c

pytestmark = pytest.mark.parametrize("dialect", [c.OPENCL, c.CUDA, c.HIP[64]], ids=["opencl", "cuda", "hip"])
X = np.zeros(8, np.float32)


def emit(dialect, function, *arguments, group=None, **options):
    signature = Signature(tuple(map(describe, arguments)), 1, group)
    program = runner.lower(frontend.translate(function, signature, Options(**options)).program)
    return c.emit(program, c.CTarget("the toy", 1000, 256, (64, 256, 128), private_memory=500, dialect=dialect))


def kernels(source):
    fast, _, general = source[source.index("mc_fast") :].partition("mc_general")
    return fast, general


def block(grid, disjoint, *lengths):
    return np.array([1, 1, grid, disjoint, *(word for length in lengths for word in (0, length, 1))]).tobytes()


def copy(x, out):
    out[mc.global_id(0)] = x[mc.global_id(0)]


def test_the_fast_entry_is_chosen_only_where_it_is_right(dialect):
    source, plan = emit(dialect, copy, X, X)
    fast, general = kernels(source)
    assert "restrict" in fast and "mc_fault" not in fast and not plan.fast.reports
    assert "restrict" not in general and "mc_fault" in general and plan.general.faults
    assert plan.choose(block(8, 1, 8, 8)) == plan.fast
    assert plan.choose(block(8, 0, 8, 8)) == plan.general
    assert plan.choose(block(8, 1, 7, 8)) == plan.general


def test_what_crosses_a_barrier_is_never_restrict(dialect):
    def exchange(x, out):
        out[mc.local_id(0)] = x[0]
        mc.barrier()
        out[mc.local_id(0) + 4] = out[0]

    fast, _ = kernels(emit(dialect, exchange, X, X, group=(4,))[0])
    restricted = ["restrict" in line for line in fast.splitlines() if "u8 *" in line and "memory" in line]
    assert restricted == ["__ldg" not in fast, False]


def test_the_users_words_stay_out_of_the_source(dialect):
    def sécret_name(sécret_array):
        sécret_tile = mc.shared(4, np.float32)
        sécret_tile[0] = sécret_array[0]  # sécret comment */
        print(f"sécret */ {sécret_tile[0]}")
        assert sécret_tile[0] > 0, "sécret\n#error"

    source, plan = emit(dialect, sécret_name, X, group=(1,))
    assert plan.general.prints and "cret" not in source and source.isascii()


def test_only_fastmath_may_fuse(dialect):
    def scale(x):
        x[0] = x[1] * x[2] + x[3]

    strict, relaxed = (kernels(emit(dialect, scale, X, fastmath=mode)[0])[0] for mode in (False, True))
    if dialect is c.CUDA:
        assert "__fmul_rn" in strict and "__fmul_rn" not in relaxed
    else:
        fused = "mc_muladd" if dialect is c.OPENCL else "__builtin_fmaf"
        assert fused in relaxed and fused not in strict


def test_only_fastmath_may_reorder_a_sum(dialect):
    def total(x, out):
        result = np.float32(0)
        for value in x:
            result += value
        out[0] = result

    strict, relaxed = (kernels(emit(dialect, total, X, X, fastmath=mode)[0])[0] for mode in (False, True))
    if dialect is c.CUDA:
        assert "__fadd_rn" in strict and "__fadd_rn" not in relaxed
    else:
        assert ("reassociate" in relaxed) == (dialect is c.OPENCL) and "reassociate" not in strict


def test_limits_are_named(dialect):
    def shares(x):
        tile = mc.shared(250, np.float32)
        tile[mc.local_id(0)] = mc.group_sum(x[0])
        x[1] = tile[0]

    def hoards(x):
        own = mc.local(300, np.float32)
        own[int(x[0])] = 1
        x[1] = own[int(x[1])]

    with pytest.raises(mc.CompileError, match=r"shared memory, \d+ of them for its collectives.* the toy has 1000"):
        emit(dialect, shares, X, group=(32,))
    with pytest.raises(mc.LaunchError, match="512 work-items, and the toy allows 256"):
        emit(dialect, shares, X, group=(512,))
    with pytest.raises(mc.LaunchError, match=r"the toy allows \(128,\)"):
        emit(dialect, shares, X, group=(256,))
    with pytest.raises(mc.CompileError, match=r"1200 bytes of local arrays .* allows 500"):
        emit(dialect, hoards, X)


def test_a_loop_over_whole_tiles_needs_no_check(dialect):
    def tiles(x, out):
        for start in range(0, len(x), 4):
            out[mc.global_id(0)] += x[start + 3]

    _, plan = emit(dialect, tiles, X, X)
    assert not plan.fast.faults
    assert plan.choose(block(8, 1, 8, 8)) == plan.fast
    assert plan.choose(block(8, 1, 9, 8)) == plan.general
