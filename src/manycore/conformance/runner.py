"""Runs one case."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import Literal

import manycore as mc
from manycore.conformance import known
from manycore.conformance.catalogue import Case
from manycore.conformance.comparison import Mismatch
from manycore.conformance.trial import Launch, Rehearsal, Trial, Unsuited


@dataclass(frozen=True)
class Outcome:
    status: Literal["passed", "failed", "skipped", "known"]
    detail: str = ""


def run(case: Case, device: mc.Device | str) -> Outcome:
    device = mc.device(device)
    if missing := sorted(feature for feature in case.needs if not device.has(feature)):
        return Outcome("skipped", f"needs {', '.join(missing)}")
    excuse = known.reason(case.name, device)
    try:
        case.body(Trial(device))
    except Unsuited as reason:
        return Outcome("skipped", str(reason))
    except Exception as error:
        if excuse:
            return Outcome("known", excuse)
        if isinstance(error, Mismatch):
            return Outcome("failed", str(error))
        # An error of manycore's own says where it comes from. Any other is a bug, which needs its traceback.
        return Outcome("failed", traceback.format_exc(limit=0 if isinstance(error, mc.Error) else None).rstrip())
    if excuse:
        return Outcome("failed", f"it passes, but is listed as a known failure: {excuse}")
    return Outcome("passed")


def launches(case: Case) -> list[Launch]:
    """The launches of `case` that compile, found without running any. One kernel may be among them many times."""
    rehearsal = Rehearsal()
    case.body(rehearsal)
    return rehearsal.launches
