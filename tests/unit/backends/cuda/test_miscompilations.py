"""The PTX has none of the forms that NVIDIA's compilers get wrong. The conformance suite holds the values on a GPU."""

import re

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.targets import c
from manycore.compiler.targets.c.nvidia import may_lose_a_negation
from manycore.conformance.topics import layouts, pitfalls

nvrtc = pytest.importorskip("manycore.backends.cuda.nvrtc")


def inspected(function, *arrays):
    return mc.kernel(function).inspect(*arrays, grid=8, target="cuda:sm_90")


def ptx(function, *arrays):
    return nvrtc.run(inspected(function, *arrays).source, [*c.CUDA.options, "--gpu-architecture=sm_90"], {}).ptx


def integers(dtype):
    return np.zeros(8, dtype), np.zeros(8, dtype), np.zeros((4, 8), np.int32)


@pytest.mark.parametrize("function", [pitfalls.negate_among_extremes, pitfalls.negate_otherwise])
def test_nothing_is_negated_in_16_bits(function):
    assert not re.search(r"(neg|abs)\.s16", ptx(function, *integers(np.int16)))


def test_only_a_negation_that_nvvm_makes_is_at_risk():
    assert not may_lose_a_negation(ptx(pitfalls.negate_among_extremes, *integers(np.int32)))
    assert may_lose_a_negation(ptx(pitfalls.negate_otherwise, *integers(np.int32)))


def test_an_old_assembler_optimises_no_kernel_that_is_at_risk(monkeypatch):
    def binary(release):
        monkeypatch.setattr(nvrtc, "release", lambda: release)
        return inspected(pitfalls.negate_otherwise, *integers(np.int32)).binary

    assert b"-O 0" in binary((13, 0)) and b"-O 0" not in binary((13, 5))


def test_a_rounded_half_leaves_in_32_bits():
    code = ptx(layouts.halve, np.zeros(8, np.float16), layouts.unaligned(np.zeros((1, 8), np.float16), 0))
    assert "cvt.rn.f16.f32" in code and not re.search(r"cvt\.rn\.f16\.f32\s+%", code)


def test_a_read_only_array_is_not_restrict_beside_loads_from_a_written_one():
    source = inspected(pitfalls.read_either_array, np.zeros(8), np.zeros((2, 8)), np.zeros(8)).source
    assert "__ldg" in source and "const u8 *__restrict__" not in source
