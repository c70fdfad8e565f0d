"""Decides whether a target's derivatives of a case are right."""

from __future__ import annotations

import re

from fuzz.judging import FAIR_REFUSALS, Judge, Verdict
from fuzz.running import Request
from fuzz.targets import Target


class GradientJudge(Judge):
    def verdict(self, source: str, target: Target) -> Verdict:
        """A case whose results depend on no tracked float counts as unsuited."""
        found = target.run(Request(source, gradients=True))
        if found.is_unsuited:
            return Verdict("unsuited", seconds=found.seconds)
        if "in the derivative of kernel" in found.refusal or FAIR_REFUSALS.search(found.refusal):
            return Verdict("refused", detail=found.refusal, seconds=found.seconds)
        if error := found.failure or found.refusal:
            return Verdict("differed", re.sub(r"\d+", "N", error.splitlines()[0]), error, found.seconds)
        return Verdict("faulted alike" if found.results else "agreed", seconds=found.seconds)

    def oracle_seconds(self, source: str) -> float:
        return 0
