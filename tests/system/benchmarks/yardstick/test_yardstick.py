"""The yardstick's translations mean what the kernels do, and its verdicts can fail."""

from pathlib import Path

import pytest

from benchmarks.yardstick import __main__ as command
from benchmarks.yardstick import loading
from benchmarks.yardstick.launches import Setup
from benchmarks.yardstick.rivals import Lineup

SUBSET = Path(__file__).parent / "subset" / "kernels.py"


@pytest.fixture(autouse=True)
def own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("YARDSTICK_BUILD", str(tmp_path))


@pytest.mark.parametrize("name", ["views", "vectors", "functions"])
def test_the_translation_to_c_agrees(name):
    setup = Setup(loading.load([SUBSET])[name])
    lineup, wanted = Lineup(setup), setup.result(setup.ours(fastmath=False))
    assert setup.gives(lineup.build(next(each for each in lineup.entrants() if each.peer == "gcc")), wanted)
    assert not setup.gives(lambda: None, wanted)


def test_a_kernel_with_groups_races_opencl_alone():
    entrants = list(Lineup(Setup(loading.load([SUBSET])["collectives"])).entrants())
    assert {each.peer for each in entrants} == {"intel"}
    assert "barrier" in entrants[0].unit.source or "work_group" in entrants[0].unit.source


def test_folders_select_their_kernels():
    assert len(command.parse_options(["core"]).files) == 48
    assert len(command.parse_options([]).files) > 100


def test_the_summary_is_over_each_kernels_fastest_peer():
    table = {"a": {"manycore": 1, "gcc": 8, "ispc": 9}, "b": {"manycore": 2, "gcc": 3, "intel": 1}}
    assert (
        command.summary(table, named=False)
        == "Settled: 2.00 times the fastest peer's speed, 1 below 0.8, at worst 0.50"
    )
