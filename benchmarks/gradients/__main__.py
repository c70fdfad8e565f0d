"""Measures what gradients cost on the CPU."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import manycore as mc
from benchmarks.gradients import costs
from benchmarks.gradients.problems import PROGRAMS
from benchmarks.gradients.sides import SIDES, agree
from benchmarks.places import PEERS_PYTHON
from benchmarks.processes import Child, Failure
from benchmarks.report import figure_table
from benchmarks.targets import Figure

TURNS, TURN_SECONDS = 3, 0.3
STEPS = 100


def kernels(options: argparse.Namespace) -> Iterator[Figure]:
    specimens, ratios = costs.specimens(), []
    for name in options.kernels:
        title = f"{name}: value and gradient over the value"
        try:
            forward, both = costs.race(*costs.forward_and_both(specimens[name]))
        except (Failure, mc.Error) as error:
            yield Figure(title, None, at_most=8, detail=str(error).partition("\n")[0])
            continue
        ratios.append(both / forward)
        yield Figure(title, ratios[-1], at_most=8, detail=f"{1e3 * both:.2f} ms; {1e3 * forward:.2f}")
    if ratios:
        mean, is_partial = statistics.geometric_mean(ratios), len(ratios) < len(costs.KERNELS)
        yield Figure("value and gradient over the value, geometric mean", mean, at_most=3.5, partial=is_partial)


def start(side: str) -> Child:
    python = PEERS_PYTHON if side in ("warp", "taichi", "quadrants") else sys.executable
    return Child(f"gradients-{side}", [python, "-m", "benchmarks.gradients.sides", side], TI_SKIP_VERSION_CHECK="ON")


def race(children: dict[str, Child], program: str, folder: Path) -> dict[str, float]:
    """Each side's least seconds. The first side is ours."""
    answers = {}
    for side, child in children.items():
        child.ask("prepare", program, str(path := folder / "answer.npz"))
        with np.load(path) as saved:
            answers[side] = list(saved.values())
        if not agree(answers[side], answers["manycore"]):
            raise Failure(f"the loss or the gradient of {side} differs from ours")
    turns = [[child.ask("measure", TURN_SECONDS) for child in children.values()] for _ in range(TURNS)]
    return dict(zip(children, np.min(turns, axis=0).tolist(), strict=True))


def programs(options: argparse.Namespace) -> Iterator[Figure]:
    gains = []
    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        children = {side: stack.enter_context(start(side)) for side in ("manycore", *options.peers)}
        for program in options.programs:
            title = f"{program}: speed-up over the fastest peer"
            try:
                times = race(children, program, Path(folder))
            except Failure as failure:
                yield Figure(title, None, at_least=1, detail=str(failure))
                continue
            gains.append(min(times[side] for side in options.peers) / times["manycore"])
            detail = ", ".join(f"{side} {1e3 * seconds:.1f}" for side, seconds in times.items())
            yield Figure(title, gains[-1], at_least=1, detail=f"ms: {detail}")
    if gains:
        is_partial = len(gains) < len(PROGRAMS) or len(options.peers) < len(SIDES) - 1
        yield Figure("speed-up, geometric mean", statistics.geometric_mean(gains), at_least=3, partial=is_partial)


def backward(options: argparse.Namespace) -> Iterator[Figure]:
    ours, theirs = costs.race(*costs.derived_and_by_hand())
    detail = f"{1e3 * ours:.2f} ms; {1e3 * theirs:.2f}"
    yield Figure("splatting's backward pass over one written by hand", ours / theirs, at_most=1.5, detail=detail)


def memory(options: argparse.Namespace) -> Iterator[Figure]:
    few, many = costs.peak_states(STEPS), costs.peak_states(10 * STEPS)
    title = f"memory with checkpoints, for {10 * STEPS} steps over {STEPS}"
    yield Figure(title, many / few, at_most=round(10**0.5, 2), detail=f"{many:.0f} states; {few:.0f}")


def call(options: argparse.Namespace) -> Iterator[Figure]:
    ours, bare = costs.tiny_calls()
    detail = f"{1e6 * ours:.1f} µs; {1e6 * bare:.1f}"
    yield Figure("a tiny torch_op call over a bare custom_op", ours / bare, at_most=1.5, detail=detail)


PARTS = {part.__name__: part for part in (kernels, programs, backward, memory, call)}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--kernels", nargs="+", default=costs.KERNELS, help="any of the yardstick's")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--peers", nargs="+", choices=SIDES[1:], default=SIDES[1:])
    parser.add_argument("--core", type=int, help="runs on this core alone, and measures CPU time")
    options = parser.parse_args(arguments)
    if "kernels" in options.parts and (unknown := set(options.kernels) - costs.specimens().keys()):
        parser.error(f"the yardstick has no kernel called {', '.join(sorted(unknown))}")
    if "programs" in options.parts and {"warp", "taichi", "quadrants"} & {*options.peers} and not PEERS_PYTHON.exists():
        parser.error("the peers are missing. Run benchmarks/install_peers.sh")
    if options.core is not None:
        os.sched_setaffinity(0, {options.core})
    figures = []
    with mc.device("cpu"):
        for figure in (figure for name in options.parts for figure in PARTS[name](options)):
            print(f"{figure.title}: {figure.detail}", file=sys.stderr)
            figures.append(figure)
    print(figure_table(figures))
    return int(any(figure.value is None for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
