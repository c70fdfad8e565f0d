"""The sweep leaves out no function, and notices a wrong result. Nothing here depends on a time."""

import numpy as np
import pytest

import manycore.numpy as xp
from benchmarks.namespace import __main__ as command
from benchmarks.namespace import calls, growth, sides, whole
from benchmarks.namespace.clock import Clock

QUICKLY = ["--rounds", "1", "--no-torch", "--sizes", "tiny", "--parts"]


def test_each_function_is_timed():
    def is_function(value):
        return callable(value) and not isinstance(value, type)

    offered = {name: getattr(xp, name) for name in xp.__all__}
    offered |= {
        f"{part}.{name}": getattr(getattr(xp, part), name)
        for part in ("fft", "linalg")
        for name in getattr(xp, part).__all__
    }
    timed = [offered[name] for name in {call.name for call in calls.CALLS} | calls.UNTIMED if name in offered]
    assert [name for name, value in offered.items() if is_function(value) and value not in timed] == []


def test_the_sweep_prints_means_and_the_worst_calls(capsys):
    command.main(["negative", "sum", *QUICKLY, "sweep"])
    printed = capsys.readouterr().out
    assert "| reductions " in printed and "| xp.negative(x) " in printed


def test_a_wrong_result_fails_the_sweep(monkeypatch):
    monkeypatch.setattr(xp, "negative", xp.positive)
    with pytest.raises(SystemExit, match=r"negative.* differs from NumPy"):
        command.main(["negative", *QUICKLY, "sweep"])


@pytest.mark.extended
def test_the_other_parts_run(capsys):
    command.main(["negative", *QUICKLY, "gradients", "first"])
    growth.report(calls.chosen(["negative"]), Clock(rounds=1), 1, size=100)
    printed = capsys.readouterr().out
    assert "under a graph" in printed and "| warm " in printed and "| Most " in printed


@pytest.mark.extended
@pytest.mark.parametrize("name", whole.load("numpy"))
def test_a_program_gives_what_numpy_does(name):
    found, wanted = (whole.load(module)[name](20, 3) for module in ("manycore.numpy", "numpy"))
    assert not isinstance(found, np.ndarray) and sides.agree(name, found, wanted)
