"""The suite itself: it can fail, its oracle is CPython, and it says what it needs."""

import dataclasses
import math

import numpy as np
import pytest

import manycore as mc
from manycore import conformance, lang
from manycore.cli import check
from manycore.conformance import comparison, known, oracle, values
from manycore.conformance.catalogue import Case
from manycore.conformance.trial import Trial
from manycore.features import FEATURES
from manycore.interpreter.device import DebugQueue

CASES = [case for case in conformance.cases() if not case.huge]


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)


def test_cases_declare_the_features_of_their_arrays():
    for case in CASES:
        assert case.needs <= FEATURES.keys()
        for launch in conformance.launches(case):
            for name, array in launch.arrays.items():
                assert values.features_of(array.dtype) <= case.needs, (case.name, name)


@pytest.mark.extended
def test_cases_compile_with_only_the_features_that_they_declare(monkeypatch):
    debug = mc.device("debug")
    monkeypatch.setattr(DebugQueue, "interpret", lambda queue, call: None)
    refused = []
    for case in (case for case in CASES if not {"float64", "float16", "int64"} <= case.needs):
        monkeypatch.setattr(debug, "features", case.needs | {"host_memory", "pointers"})
        for launch in conformance.launches(case):
            # A new kernel, since a used one remembers that it compiled for this device.
            kernel = mc.kernel(**dataclasses.asdict(launch.options))(launch.function)
            try:
                kernel(*launch.arguments, grid=launch.grid, group=launch.group, device=debug)
            except mc.CompileError as error:
                refused.append(f"{case.name}: {error}")
                break
    assert not refused, "\n".join(refused)


def test_known_failures_name_real_cases():
    assert {failure.case for failure in known.KNOWN_FAILURES} <= {case.name for case in conformance.cases()}


class PlainItem:
    def __init__(self, position):
        self.position = position

    def global_id(self, axis):
        return self.position[axis]

    def local(self, shape, dtype):
        return np.zeros(shape, dtype)


# These meet none of a kernel's departures, so unaltered Python must give the same.
PLAIN = ["statements.branches", "statements.nested", "statements.while", "statements.iterables", "indexing.slices"]
PLAIN += ["expressions.evaluation_order", "expressions.tuples", "stencils.partial_rows", "operators.integers[uint32]"]


@pytest.mark.parametrize("case", conformance.cases(PLAIN), ids=lambda case: case.name)
def test_the_oracle_agrees_with_unaltered_python(case):
    for launch in conformance.launches(case):
        arrays = list(launch.arrays.values())
        with oracle.undone(arrays):
            oracle.run(launch)
            expected = [array.copy() for array in arrays]
        with oracle.undone(arrays), np.errstate(all="ignore"):
            for position in np.ndindex(launch.grid):
                token = lang.work_item.set(PlainItem(position))
                launch.function(*launch.arguments)
                lang.work_item.reset(token)
            for array, right in zip(arrays, expected, strict=True):
                np.testing.assert_array_equal(array, right)


@pytest.mark.parametrize(
    ("actual", "expected", "ulps", "differ"),
    [
        (0.0, -0.0, 0, True),
        (0.0, -0.0, 5, True),
        (math.nan, -math.nan, 0, False),
        (math.nan, 1.0, 5, True),
        (math.inf, 3e38, 5, True),
        (3e38, math.inf, 5, True),
        (1 + 2**-23, 1.0, 0, True),
        (1 + 3 * 2**-23, 1.0, 3, False),
        (1 + 4 * 2**-23, 1.0, 3, True),
        (2**-149, 0.0, 0, True),
        (2**-149, 0.0, 1, False),
    ],
)
def test_floats_are_compared_by_bits_or_ulps(actual, expected, ulps, differ):
    assert comparison.differences(np.float32([actual]), np.float32([expected]), ulps)[0] == differ


def square(x, out):
    i = mc.global_id(0)
    out[i] = x[i] * x[i]


def squares(trial):
    trial.agrees(square, np.arange(9, dtype=np.int32), np.zeros(18, np.int32)[::2], grid=9)


SQUARES = Case("squares", squares, frozenset(), huge=False)


@pytest.fixture
def spoil(monkeypatch):
    """Makes the device add one to an element of the output's memory."""

    def install(element):
        start = Trial._start

        def start_and_spoil(trial, launch):
            start(trial, launch)
            launch.arguments[-1].base[element] += 1

        monkeypatch.setattr(Trial, "_start", start_and_spoil)

    return install


def test_a_wrong_value_fails_and_shows_its_line(spoil):
    spoil(6)
    outcome = conformance.run(SQUARES, "debug")
    assert outcome.status == "failed"
    assert "out[3] is 10, but should be 9" in outcome.detail
    assert "out[i] = x[i] * x[i]" in outcome.detail and "i=3" in outcome.detail


def test_a_stray_write_fails(spoil):
    spoil(7)
    assert "No work-item should write it" in conformance.run(SQUARES, "debug").detail


def test_a_known_failure_is_excused_until_it_passes(spoil, monkeypatch):
    monkeypatch.setattr(known, "KNOWN_FAILURES", [known.KnownFailure("squares", "debug", "", "a bug")])
    assert conformance.run(SQUARES, "debug").status == "failed"
    spoil(0)
    assert conformance.run(SQUARES, "debug") == conformance.Outcome("known", "a bug")


def test_a_missing_feature_skips(monkeypatch):
    monkeypatch.setattr(mc.device("debug"), "features", frozenset())
    outcome = conformance.run(Case("wide", squares, frozenset({"float64"}), huge=False), "debug")
    assert outcome == conformance.Outcome("skipped", "needs float64")


def test_check_shows_progress_and_selects_by_name(capsys):
    assert check.run("debug", ["pitfalls.truth", "right_side_comes"]) == 0
    output = capsys.readouterr().out
    assert "[1/2] pitfalls.truth passed" in output and "2 passed, 0 failed" in output


def test_check_fails_when_a_case_does(spoil, monkeypatch, capsys):
    monkeypatch.setattr(conformance, "cases", lambda patterns: [SQUARES])
    spoil(0)
    assert check.run("debug") == 1
    assert "Failed: squares" in capsys.readouterr().out


def test_check_refuses_to_pass_on_no_cases(capsys):
    assert check.run("debug", ["no such case"]) == 2
    assert "--list" in capsys.readouterr().err
    assert check.run("debug", ["2_to_the_31"]) == 2
    assert "--huge" in capsys.readouterr().err
