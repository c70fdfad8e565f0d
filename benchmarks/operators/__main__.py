"""Races the operators against PyTorch eager on the CPU, with the same number of threads."""

import argparse
import itertools
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch

import manycore as mc
from benchmarks.operators.case import Case, cases, check
from benchmarks.timing import keep_freed_memory

_PAUSE = 0.03  # seconds, in which the last side's threads stop spinning
_TURN = 0.02
_BATCH = 0.001


def turn(call: Callable[[], Any]) -> list[float]:
    """Seconds for a call, from each of some batches."""
    time.sleep(_PAUSE)
    timer = timeit.Timer(call)
    count = max(1, int(_BATCH / min(timer.repeat(2, 1))))
    times = [timer.timeit(count)]
    while sum(times) < _TURN:
        times.append(timer.timeit(count))
    return [each / count for each in times]


def race(case: Case, rounds: int) -> tuple[float, float]:
    check(case)
    turns = [(turn(case.ours), turn(case.theirs)) for _ in range(rounds)]
    ours, theirs = (statistics.median(itertools.chain(*side)) for side in zip(*turns, strict=True))
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.operators", description=__doc__)
    parser.add_argument("operators", nargs="*", help="only these")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side on each case (5)")
    options = parser.parse_args()
    keep_freed_memory()
    mc.set_device("cpu")
    torch.set_num_threads(mc.settings.num_threads)
    torch.set_grad_enabled(False)

    print(f"PyTorch {torch.__version__}, {mc.settings.num_threads} threads on each side\n")
    print("| Operator | Case | manycore, µs | PyTorch, µs | Times as fast |\n|---|---|---|---|---|")
    ratios: dict[str, list[float]] = {}
    for case in cases():
        if case.operator in (options.operators or [case.operator]):
            ours, theirs = race(case, max(1, options.rounds))
            ratios.setdefault(case.operator, []).append(theirs / ours)
            cells = f"{ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.2f}"
            print(f"| {case.operator} | {case.label} | {cells} |", flush=True)
    if not ratios:
        parser.error(f"no case is for {' or '.join(options.operators)}")
    mean = statistics.geometric_mean(map(statistics.geometric_mean, ratios.values()))
    print(f"\nGeometric mean over {len(ratios)} operators: {mean:.2f} (target 1.5)")
    print(f"Lowest case: {min(map(min, ratios.values())):.2f} (target 0.7)")


if __name__ == "__main__":
    main()
