"""The benchmarks' own logic. Nothing here needs a peer or depends on a time."""

import json
import math

import numpy as np
import pytest

import manycore as mc
from benchmarks import __main__ as command
from benchmarks import catalogue, report, worker
from benchmarks.catalogue import SETS, Launch, Variant
from benchmarks.processes import Child, Failure
from benchmarks.targets import Figure, race_figures
from benchmarks.vectorize import functions, sides

SMALL = {"block_sum": 1024, "block_scan": 1024, "bitonic_sort": 1024, "lennard_jones": 8}


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("name", catalogue.WORKLOADS)
def test_kernel_agrees_with_its_reference(name, fastmath):
    workload, launch = catalogue.WORKLOADS[name], Launch.of(name, SMALL.get(name, 48))
    expected = workload.reference(*launch.arguments)
    assert not workload.agrees(launch.output, expected)
    mc.kernel(fastmath=fastmath)(workload.kernel)(*launch.arguments, **launch.geometry, device="cpu")
    assert workload.agrees(launch.output, expected)


@pytest.fixture
def prepare(monkeypatch, tmp_path):
    """Prepares a small triad with the given variants, each a function of its arguments."""
    launch = Launch.of("triad", 64)
    monkeypatch.setattr(catalogue, "BUILD", tmp_path)
    monkeypatch.setattr(Launch, "of", lambda name: launch)
    monkeypatch.setattr(worker, "TRIAL_SECONDS", 0)

    def prepare(**functions):
        runner = worker.Worker("ispc")
        variants = [Variant(label, lambda f=f: f(*launch.arguments)) for label, f in functions.items()]
        monkeypatch.setattr(runner, "_variants", lambda launch: variants)
        runner.prepare("triad")
        return list(runner.finalists)

    return prepare


def test_a_variant_gets_no_credit_for_the_output_of_another(prepare):
    assert prepare(right=lambda a, x, y, out: np.add(x, a * y, out), idle=lambda *_: None) == ["right"]


def test_a_runner_with_no_right_variant_fails(prepare):
    with pytest.raises(ValueError, match="differs from the reference"):
        prepare(wrong=lambda a, x, y, out: np.add(x, y, out))


def test_a_child_reports_an_error_and_then_its_death():
    with Child.for_runner("unchecked") as child:
        with pytest.raises(Failure, match="KeyError: 'absent'"):
            child.ask("prepare", "absent")
        assert child.ask("measure", 0) == {}
        child.process.kill()
        with pytest.raises(Failure, match="ended with status -9"):
            child.ask("measure", 0)


def races(speed_ups):
    def entries(ratio):
        seconds = {"manycore": 1, "ieee": 2, "unchecked": 1, "numba": 50, "opencl": ratio, "ispc": 40, "warp": 0.1}
        return {runner: {"seconds": value} for runner, value in seconds.items()}

    return dict(zip(SETS["main"].workloads, map(entries, speed_ups), strict=True))


def test_figures_come_from_the_fastest_rival():
    figures = list(race_figures(races([16, 0.5, 1, 1, 1, 1])))
    assert [figure.value for figure in figures] == pytest.approx([math.sqrt(2), 0.5**0.2, 0.5, 2, 1])
    assert [figure.verdict for figure in figures] == ["met", "MISSED", "MISSED", "MISSED", "met"]


def test_a_failed_rival_withholds_the_verdict():
    results = races([2] * 6)
    results["nbody"]["opencl"] = {"error": "no driver"}
    assert [figure.verdict for figure in race_figures(results)][:3] == ["partial"] * 3
    assert "- nbody, Intel OpenCL: no driver" in report.markdown("", results, [])


def test_an_unmeasured_figure_is_a_failure():
    assert Figure("launch", None, at_most=3).verdict == "FAILED"


@pytest.mark.parametrize(
    ("arguments", "sets"),
    [
        ([], list(SETS)),
        (["--runners", "manycore"], list(SETS)),
        (["--sets", "untuned"], ["untuned"]),
        (["--costs", "launch"], []),
    ],
)
def test_the_options_choose_the_sets(arguments, sets):
    chosen = command.parse_options(arguments).entrants
    assert [name for name, kernels in SETS.items() if chosen.keys() & kernels.workloads.keys()] == sets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "matmull"], "'matmull' is not one of triad"),
        (["--only", "block_sum", "--runners", "ispc"], "none of those runners"),
        (["--device", "metal:0"], "cpu, cuda:N, opencl:N or vulkan:N"),
        (["--rounds", "0"], "1 or more"),
    ],
)
def test_bad_options_are_named(arguments, message, capsys):
    with pytest.raises(SystemExit):
        command.parse_options(arguments)
    assert message in capsys.readouterr().err


def test_a_race_saves_what_it_prints(tmp_path, capsys):
    assert command.main(["--only", "blur", "--runners", "manycore", "--rounds", "1", "--output", str(tmp_path)]) == 0
    entry = json.loads((tmp_path / "results.json").read_text())["races"]["blur"]["manycore"]
    text = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert report.milliseconds(entry) in text
    assert text in capsys.readouterr().out


@pytest.mark.parametrize("name", list(functions.ENTRIES))
def test_a_vectorized_function_agrees_with_cpython(name):
    entry = functions.ENTRIES[name]
    arguments = entry.arguments(shrink=64)
    result = sides.by_manycore(entry)(*arguments, device="cpu")
    assert sides.agrees(entry, arguments, result) and not sides.agrees(entry, arguments, result + 1)
