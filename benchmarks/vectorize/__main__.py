"""Races `mc.vectorize` against Numba's parallel `vectorize` and `guvectorize`, and against numexpr."""

import argparse
import statistics
import sys
import timeit
from contextlib import ExitStack

import numpy as np

import manycore as mc
from benchmarks.processes import OPENMP_RUNNERS, Child, Failure, python_for
from benchmarks.vectorize.functions import ENTRIES
from benchmarks.vectorize.sides import MAKERS

TURNS, TURN_SECONDS = 3, 0.12
MEAN_TARGET, LEAST_TARGET, TINY_TARGET = 2, 0.9, 3


def start(side: str) -> Child:
    variables = {"OMP_PROC_BIND": "true"} if side in OPENMP_RUNNERS else {}
    return Child(f"vectorize-{side}", [python_for(side), "-m", "benchmarks.vectorize.sides", side], **variables)


def race(children: dict[str, Child], name: str) -> dict[str, float]:
    """Each side's best turn, in seconds."""
    sides = [side for side, child in children.items() if child.ask("prepare", name)]
    turns = [{side: children[side].ask("measure", TURN_SECONDS) for side in sides} for _ in range(TURNS)]
    return {side: min(turn[side] for turn in turns) for side in sides}


def add(a, b):
    return a + b


def tiny_calls() -> list[float]:
    """The seconds for one call on 16 float32: ours, and then NumPy's."""
    x = np.ones(16, np.float32)
    with mc.device("cpu"):
        timers = [timeit.Timer("add(x, x)", globals={"add": each, "x": x}) for each in (mc.vectorize(add), np.add)]
        turns = [[timer.timeit(1000) / 1000 for timer in timers] for _ in range(30)]
    return [min(column) for column in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.vectorize", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(ENTRIES)} (all)")
    names = parser.parse_args().names or list(ENTRIES)
    if unknown := set(names) - set(ENTRIES):
        sys.exit(f"There is no function called {', '.join(sorted(unknown))}.")
    if not python_for("numba").exists():
        sys.exit("The peers are missing. Run benchmarks/install_peers.sh.")
    ours, numpys = tiny_calls()
    print(f"A tiny call: {1e6 * ours:.2f} µs, {ours / numpys:.2f} times np.add's (target: at most {TINY_TARGET})\n")
    print(f"{'ms':14}{''.join(f'{side:>10}' for side in MAKERS)}{'speed-up over the better':>27}")
    gains = []
    with ExitStack() as stack:
        children = {side: stack.enter_context(start(side)) for side in MAKERS}
        for name in names:
            try:
                times = race(children, name)
            except Failure as failure:
                sys.exit(f"{name}: {failure}")
            gains.append(min(seconds for side, seconds in times.items() if side != "manycore") / times["manycore"])
            cells = (f"{1e3 * times[side]:10.3f}" if side in times else f"{'-':>10}" for side in MAKERS)
            print(f"{name:14}{''.join(cells)}{gains[-1]:27.2f}", flush=True)
    mean = statistics.geometric_mean(gains)
    print(f"\nGeometric mean {mean:.2f} (target {MEAN_TARGET}), least {min(gains):.2f} (target {LEAST_TARGET})")


if __name__ == "__main__":
    main()
