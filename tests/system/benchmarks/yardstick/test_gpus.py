"""The yardstick's race on GPU back ends, and the benchmark of its machine code."""

from pathlib import Path

import pytest

import manycore as mc
from benchmarks.yardstick import sizes
from benchmarks.yardstick.inputs import Specimen, integers, uniform, zeros
from benchmarks.yardstick.launches import Setup
from tests.mocks.drivers import Python

FOLDER = Path(__file__).parent


def row_sums(starts, columns, x, out):
    i = mc.global_id(0)
    total = x[0]
    for k in range(starts[i], starts[i + 1]):
        total += x[columns[k]]
    out[i] = total


def scale(x, out):
    i = mc.global_id(0)
    out[i] = 2 * x[i]


def sparse_inputs():
    n = 100
    return [integers(1, n + 1, 0, 64), integers(2, 64, 0, 32), uniform(3, 32), zeros(n)], {"grid": n}


@pytest.fixture
def comparison():
    pytest.importorskip("cuda.bindings")
    from benchmarks.machine_code import comparison, sass

    if not sass.disassembler():
        pytest.skip("needs nvidia-cuda-nvdisasm")
    return comparison


def test_only_the_size_that_makes_the_grid_grows():
    arguments, geometry = sizes.enlarged(Specimen(row_sums, sparse_inputs, 0), 5000).inputs()
    assert geometry == {"grid": 6400}
    assert [len(each) for each in arguments] == [6401, 64, 32, 6400]


def test_growth_stops_at_the_limit_of_memory(monkeypatch):
    monkeypatch.setattr(sizes, "MOST_BYTES", 10**6)
    square = Specimen(scale, lambda: ([zeros((20, 20)), zeros(20)], {"grid": 20}), 0)
    assert Setup(sizes.enlarged(square, 10**6)).grid == (320,)


def test_the_race_runs_on_cuda():
    options = "--folder", FOLDER / "subset", "--items", "100", "--rounds", "1"
    assert "4 of 4 kernels gave the right result" in Python("cuda")(
        "-m", "benchmarks.yardstick.devices", "cuda:0", *options
    )


def test_a_checked_gather_is_unrolled_and_near_the_unchecked_one(comparison):
    setup = Setup(Specimen(row_sums, sparse_inputs, 0))
    ours, theirs = comparison.ours(setup), comparison.theirs(setup)
    _, path = comparison.hottest(theirs.paths(), ours.paths())
    found = comparison.compare(ours, theirs)
    assert path.work["float32"] >= 4
    assert 1 < found.ratio < 2.5 and found.depth == 1 and found.ours.spills == 0 < found.ours.registers


def test_a_jammed_kernel_counts_for_each_item_and_moves_128_bits(comparison):
    setup = Setup(Specimen(scale, lambda: ([zeros(64), zeros(64)], {"grid": 64}), 0))
    (path,), (reference,) = comparison.ours(setup).paths(), comparison.theirs(setup).paths()
    assert comparison.copies(path, reference) == 4
    assert [each.opcode[:3] for each in path.instructions if ".128" in each.opcode] == ["LDG", "STG"]
