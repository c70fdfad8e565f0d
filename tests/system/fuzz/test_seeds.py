"""A fixed stretch of random kernels, and every case that has ever differed, against the oracle."""

from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from fuzz import campaign, running, targets
from fuzz.generator import generate
from fuzz.judging import Judge

CASES = sorted(Path(__file__).with_name("cases").glob("*.py"))
BATCH = 50


@pytest.fixture(scope="module")
def judge():
    with closing(Judge()) as judge:
        yield judge


@pytest.fixture(scope="module")
def everywhere():
    with ExitStack() as stack:
        yield [stack.enter_context(closing(target)) for target in targets.available()]


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_random_kernels_agree(first, judge, everywhere):
    refused = 0
    for seed in range(first, first + BATCH):
        *_, (target, verdict) = campaign.verdicts(seed, generate(seed), judge, everywhere, rotates=True)
        assert verdict.status != "differed", f"python -m fuzz {seed} --targets {target.name}\n{verdict.detail}"
        refused += verdict.status in ("refused", "unsuited")
    assert refused < BATCH // 10


def test_each_device_agrees_on_the_same_kernels(device, judge):
    """A rotation gives slow drivers few kernels. On `debug`, this also shows that the kernels have no races."""
    with closing(targets.Target(str(device), str(device))) as target:
        for seed in range(300, 340 if device.backend == "debug" else 310):
            verdict = judge.verdict(generate(seed), target)
            assert verdict.status != "differed", f"seed {seed}: {verdict.detail}"


def test_each_device_agrees_on_long_and_deep_kernels(device, judge):
    with closing(targets.Target(str(device), str(device))) as target:
        verdicts = {seed: judge.verdict(generate(seed, large=True), target) for seed in range(4)}
    assert {seed: verdict.detail for seed, verdict in verdicts.items() if verdict.status == "differed"} == {}
    assert "agreed" in {verdict.status for verdict in verdicts.values()}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_kept_case_agrees_everywhere(path, judge, everywhere):
    verdicts = {target.name: judge.verdict(path.read_text(), target) for target in everywhere}
    assert {name: verdict.detail for name, verdict in verdicts.items() if verdict.status == "differed"} == {}
    assert verdicts["cpu"].status in ("agreed", "faulted alike")


def test_a_collective_that_compiles_is_reached_by_every_item():
    """The `debug` device has the front end's opinion, and then runs the Python."""
    sources = [source for seed in range(300) if "mc.group_any(n)" in (source := generate(seed, strays=True))]
    accepted = 0
    for source in sources:
        outcome = running.run(running.Request(source, launches=(1,)), "debug")
        if not outcome.refusal:
            accepted += 1
            assert "work-item of the group" not in outcome.results[1].fault, source
            assert "wait at a barrier" not in outcome.results[1].fault, source
    assert 20 < accepted < len(sources) - 20
