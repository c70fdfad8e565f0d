"""`manycore check`: runs the conformance suite on a device."""

from __future__ import annotations

import argparse
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Sequence

import manycore as mc


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", nargs="?", help="such as cpu, cuda:0 or debug; the default device if left out")
    parser.add_argument(
        "-k",
        dest="patterns",
        metavar="TEXT",
        action="append",
        default=[],
        help="run only the cases whose names contain TEXT; may be repeated",
    )
    parser.add_argument("--huge", action="store_true", help="add the largest cases, which need 4 GiB of memory")
    parser.add_argument("--list", action="store_true", help="show the cases and what each needs, and run none")


def run(device: str | None, patterns: Sequence[str] = (), huge: bool = False, list_only: bool = False) -> int:
    """Returns the exit status: 1 if a case failed, 2 if none was selected."""
    from manycore import conformance

    matching = conformance.cases(patterns)
    cases = [case for case in matching if huge or not case.huge]
    if not cases:
        hint = "they are huge, so add --huge" if matching else "`manycore check --list` shows the names"
        print(f"no case to run for {' or '.join(map(repr, patterns))}: {hint}", file=sys.stderr)
        return 2
    if list_only:
        for case in cases:
            print(f"{case.name}  {' '.join(sorted(case.needs))}".rstrip())
        return 0

    chosen = mc.current_device() if device is None else mc.device(device)
    print(f"Checking {chosen} ({chosen.name}, {chosen.platform.name})")
    counts: Counter[str] = Counter()
    failed = []
    start = time.perf_counter()
    for number, case in enumerate(cases, 1):
        # The name comes first, so that it is on the screen if a driver hangs or crashes.
        print(f"[{number:{len(str(len(cases)))}}/{len(cases)}] {case.name} ", end="", flush=True)
        outcome = conformance.run(case, chosen)
        counts[outcome.status] += 1
        if outcome.status == "failed":
            failed.append(case.name)
            print("FAILED", textwrap.indent(outcome.detail, "    "), sep="\n", flush=True)
        else:
            print(outcome.status + (f": {outcome.detail}" if outcome.detail else ""), flush=True)

    print(
        f"{counts['passed']} passed, {counts['failed']} failed, {counts['known']} known to fail, "
        f"{counts['skipped']} skipped, in {time.perf_counter() - start:.0f} s"
    )
    if failed:
        print("Failed:", *failed)
    return 1 if failed else 0
