"""The benchmark of gradients, on small inputs. Nothing here depends on a time."""

import numpy as np
import pytest

import manycore as mc
from benchmarks.gradients import __main__ as command
from benchmarks.gradients import costs, problems, sides


@pytest.fixture(autouse=True)
def cpu():
    with mc.device("cpu"):
        yield


def test_a_program_agrees_with_pytorch(torch):
    inputs = problems.springs(small=True)
    ours, theirs = (sides.answer_of(sides.programs_of(side).springs(*inputs)) for side in ("manycore", "torch"))
    assert sides.agree(ours, theirs) and not sides.agree([ours[0], *(1.1 * each for each in ours[1:])], theirs)


def test_the_backward_kernel_by_hand_agrees(torch):
    derived, by_hand = (call()[0].numpy() for call in costs.derived_and_by_hand(small=True))
    np.testing.assert_allclose(derived, by_hand, atol=1e-4)


def test_the_command_prints_its_figures(capsys, monkeypatch):
    monkeypatch.setattr(command, "STEPS", 9)
    assert set(costs.KERNELS) <= costs.specimens().keys()
    assert command.main(["--parts", "memory"]) == 0
    assert "memory with checkpoints" in capsys.readouterr().out
