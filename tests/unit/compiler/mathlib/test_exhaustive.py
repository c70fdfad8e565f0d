"""The sweep of every float32, on a few of its chunks."""

import math

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.mathlib import FUNCTIONS
from tests.unit.compiler.mathlib import accuracy, exhaustive


def chunk_of(x):
    return int(np.float32(abs(x)).view(np.uint32)) & -exhaustive.CHUNK


def test_the_chunks_hold_every_size():
    assert len(exhaustive.chunks()) * exhaustive.CHUNK == 2**31


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if FUNCTIONS[name] == 1])
def test_its_reference_agrees_with_the_c_library(name, torch):
    starts = [chunk_of(x) for x in (0, 1e-39, 1e-12, 0.25, 1, 2.5, 35, 88.7, 103.9, 300, 2**22, 2**23, 3.4e38, np.inf)]
    for fast, (error, x) in enumerate(exhaustive.worst(name, starts)):
        assert error <= accuracy.bound(name, fast), x
        if not (fast and name in accuracy.LOOSE_EDGES):
            operands = (np.array([x]),)
            results = np.empty(1, np.float32)
            exhaustive.kernel_of(name, bool(fast))(results, *operands, grid=1, device="cpu")
            assert accuracy.Reference(name, operands).errors(results) == pytest.approx([error], abs=1e-3)


@pytest.mark.parametrize(
    ("x", "result", "error"),
    [
        (-1e-30, np.nextafter(np.nextafter(np.float32(-1e-30), -1), -1), 2),
        (2.0**-140, 0, 512),
        (-0.0, 0, math.inf),
        (3, math.nan, math.inf),
        (50, 1 + 2.0**-23, math.inf),
        (-math.inf, 1, math.inf),
    ],
)
def test_it_finds_one_planted_result(monkeypatch, torch, x, result, error):
    @mc.kernel
    def planted(out, operands, bits, wrong):
        i = mc.global_id(0)
        out[i] = wrong if mc.bitcast(operands[i], np.uint32) == bits else np.float32(math.tanh(float(operands[i])))

    def run(out, operands, **options):
        planted(out, operands, np.float32(x).view(np.uint32), np.float32(result), **options)

    monkeypatch.setattr(exhaustive, "kernel_of", lambda *_: run)
    assert exhaustive.worst("tanh", [chunk_of(x)]) == [(pytest.approx(error), np.float32(x))] * 2
