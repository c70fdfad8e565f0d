"""Checks topics of the conformance suite: `conform.py run|submit TOPIC...`. Prints how much it checked."""

import math
import sys

import manycore as mc
from manycore import conformance


def run(cases):
    outcomes = {case.name: conformance.run(case, "level_zero") for case in cases}
    failures = [f"{name}: {outcome.detail}" for name, outcome in outcomes.items() if outcome.status == "failed"]
    assert not failures, "\n".join(failures)
    return sum(outcome.status == "passed" for outcome in outcomes.values())


def submit(cases):
    """Builds and launches each kernel, for a driver that computes nothing."""
    device, seen = mc.device("level_zero"), set()
    for launch in (launch for case in cases if case.needs <= device.features for launch in conformance.launches(case)):
        if (key := launch.variant) not in seen and math.prod(launch.group or ()) <= device.limits.group_items:
            seen.add(key)
            launch.kernel(*launch.arguments, grid=launch.grid, group=launch.group, device=device)
    return len(seen)


if __name__ == "__main__":
    action, *topics = sys.argv[1:]
    chosen = [
        case for case in conformance.cases() if {case.name.partition(".")[0], "all"} & {*topics} and not case.huge
    ]
    print({"run": run, "submit": submit}[action](chosen))
