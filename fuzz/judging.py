"""Decides whether a target did what the oracle does."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

from fuzz.running import BIG, Outcome, Request, Result, has_setting
from fuzz.targets import Target
from manycore.conformance import comparison

# The errors that the language asks for, and that the generator can't always foresee.
FAIR_REFUSALS = re.compile(
    r"\A(the value has no single type: )?the Python int -?\d+ doesn't fit|\A`\S+` needs all of -?\d+,"
    r"|guard the access|also known by another name|whether two NaNs are one object|an array with no axes in Python"
    r"|that is kept in another place too"
    r"|\Athe types in these loops take over"  # a stated limit, which a few of the deepest nests pass
)
_COOPERATION = re.compile(r"mc\.(barrier|shared|group_(sum|scan|min|max|any|all|broadcast))")
_UNEVEN_BARRIER = re.compile(r"not every work-item of the group reaches|this work-item ended while others")
_EXCESS = re.compile(r"\Aa Python int has outgrown|can't become a Python int|would be rounded where it meets")
_UNKNOWN_IDENTITY = "whether two NaNs are one object"  # which the oracle knows, since it has the objects
_LARGE_SUMMAND = re.compile(r"\Amc\.group_(?:sum|scan) of Python ints as large as (-?\d+)")
_ORACLE_GAVE_UP = "bits that the debug device keeps"
_ROUGH_ULPS = 6


@dataclass(frozen=True)
class Verdict:
    status: Literal["agreed", "faulted alike", "refused", "unsuited", "differed"]
    symptom: str = ""  # what a shrunk case must still show
    detail: str = ""
    seconds: float = 0


class Judge:
    def __init__(self) -> None:
        self.oracle, self.reference = Target("oracle", "oracle"), Target("reference", "reference")
        self._latest: tuple[str, Outcome] | None = None

    def expected(self, source: str) -> Outcome:
        if self._latest is None or self._latest[0] != source:
            self._latest = source, self.oracle.run(Request(source))
        return self._latest[1]

    def oracle_seconds(self, source: str) -> float:
        return self.expected(source).seconds

    def verdict(self, source: str, target: Target) -> Verdict:
        expected = self.expected(source)
        if expected.failure:
            return Verdict("differed", "the oracle failed", expected.failure)
        if expected.refusal and not FAIR_REFUSALS.search(expected.refusal):  # it asks the front end for types
            return Verdict("differed", re.sub(r"\d+", "N", expected.refusal.splitlines()[0]), expected.refusal)
        # Without checks, a launch that faults means nothing.
        is_checked = not has_setting(source, "UNCHECKED")
        results, seconds = expected.results, 0.0
        if results and target.device == "cpu" and has_setting(source, "BIG_LAUNCH"):
            plain = self.reference.run(Request(source, (BIG,)))
            if plain.failure:
                return Verdict("differed", "the reference failed", plain.failure)
            results, seconds = results | _comparable(plain, is_checked), plain.seconds
        launches = tuple(
            number
            for number, result in results.items()
            if _ORACLE_GAVE_UP not in result.fault and (is_checked or not (result.fault or result.has_excess))
        )
        actual = target.run(Request(source, launches))
        seconds += actual.seconds
        if actual.is_unsuited:
            return Verdict("unsuited", seconds=seconds)
        if not launches or FAIR_REFUSALS.search(actual.refusal):
            return Verdict("refused", detail=actual.refusal, seconds=seconds)
        if error := actual.failure or actual.refusal:
            return Verdict("differed", re.sub(r"\d+", "N", error.splitlines()[0]), error, seconds)
        for number in launches:
            right, found = results[number], actual.results[number]
            if _is_excused(right, found):
                right = replace(right, fault=found.fault)
            if difference := _in_results(right, found) or self._in_fault(source, number, found):
                where = "the big launch" if number == BIG else f"launch {number}"
                return Verdict("differed", difference[0], f"in {where}, {difference[1]}", seconds)
        return Verdict("faulted alike" if actual.results[launches[0]].fault else "agreed", seconds=seconds)

    def _in_fault(self, source: str, launch: int, found: Result) -> tuple[str, str] | None:
        """Any item may be the first to fault. The one that is named must do so, on that line and after those stores."""
        if not found.fault or _COOPERATION.search(source):
            return None
        named = re.search(r"work-item \(?(\d+(?:, \d+)*)", found.fault)
        if named is None:
            return "wrong fault", f"no work-item is named:\n{found.fault}"
        item = tuple(map(int, named[1].split(", ")))
        alone = self.oracle.run(Request(source, (launch,), item)).results[launch]
        if _is_excused(alone, found) or _ORACLE_GAVE_UP in alone.fault:
            return None
        if _lines(alone.fault) != _lines(found.fault):
            return "wrong fault", f"it reports\n{found.fault}\nbut that item alone gives\n{alone.fault or 'no fault'}"
        for name, right in alone.arrays.items():
            wrong = alone.changed[name] & comparison.differences(found.arrays[name], right, _ulps(name))
            if wrong.any() and not name.startswith("tally"):
                return "lost store", f"{comparison.describe(name, found.arrays[name], right, wrong)}:\n{found.fault}"
        return None

    def close(self) -> None:
        self.oracle.close()
        self.reference.close()


def _comparable(plain: Outcome, is_checked: bool) -> dict[int, Result]:
    """The reference is a device too, so it can't tell where another device may fault on an integer."""
    return {
        number: replace(result, has_excess=is_checked)
        for number, result in plain.results.items()
        if not (_EXCESS.search(result.fault) or _LARGE_SUMMAND.match(result.fault) or _UNKNOWN_IDENTITY in result.fault)
    }


def _is_excused(right: Result, found: Result) -> bool:
    """A device may fault on an integer that it can't hold, but only if there really is one."""
    if summand := _LARGE_SUMMAND.match(found.fault):
        return abs(int(summand[1])) >= 2**63 // 1024  # no group is larger
    return _UNKNOWN_IDENTITY in found.fault or (right.has_excess and bool(_EXCESS.search(found.fault)))


def _in_results(right: Result, found: Result) -> tuple[str, str] | None:
    if _UNEVEN_BARRIER.match(right.fault):
        return "uneven barrier", f"the compiler should have refused:\n{right.fault}"
    if right.fault and not found.fault:
        return "missed fault", f"there should be a fault:\n{right.fault}"
    if found.fault and not right.fault:
        return "false fault", f"there should be no fault:\n{found.fault}"
    for name, memory in right.surroundings.items():
        if found.surroundings[name] != memory:
            return "stray store", f"the memory around {name} has changed"
    if right.fault:
        return None
    for name, array in right.arrays.items():
        if (wrong := comparison.differences(found.arrays[name], array, _ulps(name))).any():
            return "wrong value", comparison.describe(name, found.arrays[name], array, wrong)
    if found.printed != right.printed:
        return "wrong print", f"it printed {found.printed}, and not {right.printed}"
    return None


def _ulps(name: str) -> int:
    return _ROUGH_ULPS if name.startswith("rough") else 0


def _lines(fault: str) -> list[str]:
    return re.findall(r'File "case.py", line (\d+)', fault)
