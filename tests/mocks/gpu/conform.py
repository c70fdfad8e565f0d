"""Checks one topic of the conformance suite: `conform.py run|jam TOPIC DEVICE [TARGET...]`.

It runs the cases on the device and compiles their kernels for each target. It prints how many cases passed.
"""

import sys

from manycore import conformance


def compile_all(cases, *targets):
    seen = set()
    for launch in (launch for case in cases for launch in conformance.launches(case)):
        if (key := launch.variant) not in seen:
            seen.add(key)
            for target in targets:
                assert launch.inspect(target).binary.startswith(b"\x7fELF"), launch.function
    return len(seen)


def run_all(cases, device):
    outcomes = {case.name: conformance.run(case, device) for case in cases if not case.huge}
    failures = [f"{name}: {outcome.detail}" for name, outcome in outcomes.items() if outcome.status == "failed"]
    assert not failures, "\n".join(failures)
    return sum(outcome.status == "passed" for outcome in outcomes.values())


def run_jammed(cases, device):
    """The suite's grids are too small to get several work-items to a thread by themselves, or its rows a warp."""
    from manycore.backends.common.cudalike import modules

    modules.JAM_WIDTH = modules.JAM_ITEMS_PER_MULTIPROCESSOR = modules.SHARED_ROW = 0
    return run_all(cases, device)


if __name__ == "__main__":
    action, topic, device, *targets = sys.argv[1:]
    chosen = [case for case in conformance.cases() if topic in (case.name.partition(".")[0], "all")]
    passed = {"run": run_all, "jam": run_jammed}[action](chosen, device)
    if targets:
        assert compile_all(chosen, *targets) > 0 or topic == "refusals"
    print(passed)
