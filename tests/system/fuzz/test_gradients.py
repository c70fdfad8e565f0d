"""The gradient fuzzer: a few random kernels, each case that has ever differed, and faults that it must notice."""

from contextlib import closing
from pathlib import Path

import pytest

from fuzz.generator import generate
from fuzz.gradients.judging import GradientJudge
from fuzz.targets import Target
from tests.system.fuzz.test_planted_bugs import planted

CASES = sorted(Path(__file__).with_name("gradients").glob("*.py"))
BUGS = {
    "forward mode differs from differences": (
        "ir/opcodes",
        'derivative=("d * b", "d * a"))',
        'derivative=("d * b", "d"))',
    ),
    "reverse mode differs from forward mode": (
        "passes/autodiff/linearisation",
        "if formula and is_wanted else None",
        'if formula and is_wanted and formula != "d * a" else None',
    ),
}


@pytest.fixture(scope="module")
def judge():
    return GradientJudge()


@pytest.fixture(scope="module")
def cpu():
    with closing(Target("cpu", "cpu")) as target:
        yield target


def test_random_kernels_have_right_gradients(judge, cpu):
    verdicts = {seed: judge.verdict(generate(seed, small=True, smooth=True), cpu) for seed in range(6)}
    assert {seed: verdict.detail for seed, verdict in verdicts.items() if verdict.status == "differed"} == {}
    assert [verdict.status for verdict in verdicts.values()].count("agreed") >= 4


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_kept_case_has_right_gradients(path, judge, cpu):
    verdict = judge.verdict(path.read_text(), cpu)
    assert verdict.status == "agreed", verdict.detail


@pytest.mark.parametrize("symptom", BUGS)
def test_catches(symptom, judge, tmp_path):
    with planted(tmp_path, *BUGS[symptom]) as target:
        assert any(
            judge.verdict(generate(seed, small=True, smooth=True), target).symptom == symptom for seed in range(12)
        )
