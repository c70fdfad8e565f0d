"""The programs with only their import changed, and conjugate gradients on a small grid."""

import functools
import inspect
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import manycore as mc
import manycore.numpy as xp
from benchmarks.namespace import programs, sides
from benchmarks.namespace.clock import Clock
from benchmarks.report import table


def load(module: str) -> dict[str, Callable[..., Any]]:
    """The programs, with `module` imported in place of NumPy."""
    names: dict[str, Any] = {}
    exec(inspect.getsource(programs).replace("import numpy as np", f"import {module} as np"), names)
    return {name: value for name, value in names.items() if inspect.isfunction(value) and name[0] != "_"}


def _best(sides: dict[str, Callable[[], Any]], clock: Clock) -> list[float]:
    races = [
        clock._replace(rounds=1).race({side: {0: call} for side, call in sides.items()}) for _ in range(clock.rounds)
    ]
    return [min(race[side][0] for race in races) for side in sides]


def report_programs(patterns: list[str], clock: Clock) -> list[str]:
    ours, rows, speeds, failures = load("manycore.numpy"), [], [], []
    for name, numpys in load("numpy").items():
        if patterns and name not in patterns:
            continue
        if not sides.agree(name, ours[name](), numpys()):
            failures.append(f"the program {name} differs from NumPy")
        mine, theirs = _best({"manycore": ours[name], "NumPy": numpys}, clock)
        speeds.append(theirs / mine)
        rows.append([name, f"{mine * 1e3:.1f}", f"{theirs * 1e3:.1f}", f"{speeds[-1]:.2f}"])
    if speeds:
        rows.append(["Geometric mean", "", "", f"{statistics.geometric_mean(speeds):.2f}"])
        print(
            "### Programs\n\n" + table(["Program", "manycore, ms", "NumPy, ms", "Speed"], rows, range(1, 4)), end="\n\n"
        )
    return failures


class Gradients:
    """Textbook conjugate gradients for Poisson's equation. The state changes in place, so a graph can repeat a step."""

    def __init__(self, library: Any, side: int = 48) -> None:
        self.library = library
        self.source = library.asarray(np.pad(np.random.default_rng(0).random((side - 2, side - 2)), 1))
        self.x, self.r, self.p, self.ap = (library.zeros((side, side)) for _ in range(4))
        self.rr = library.zeros(())

    def step(self) -> None:
        x, r, p, ap, total = self.x, self.r, self.p, self.ap, self.library.sum
        ap[1:-1, 1:-1] = 4 * p[1:-1, 1:-1] - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
        alpha = self.rr / total(p * ap)
        x += alpha * p
        r -= alpha * ap
        rr = total(r * r)
        p[...] = r + rr / self.rr * p
        self.rr[...] = rr

    def solve(self, steps: int = 100, graph: Any = None) -> Any:
        self.x[...], self.r[...], self.p[...] = 0, self.source, self.source
        self.rr[...] = self.library.sum(self.r * self.r)
        if graph is None:
            for _ in range(steps):
                self.step()
        else:
            graph.replay(times=steps)
        return self.x


def report_gradients(clock: Clock) -> list[str]:
    ours = Gradients(xp)
    with mc.capture() as graph:
        ours.step()
    ways = {"NumPy": Gradients(np).solve, "manycore": ours.solve}
    ways["manycore, under a graph"] = functools.partial(ours.solve, graph=graph)
    failures = [f"{way} differs from NumPy" for way in ways if not sides.agree("", ways[way](), ways["NumPy"]())]
    times = _best(ways, clock)
    rows = [[way, f"{each * 1e3:.2f}", f"{each / times[0]:.2f}"] for way, each in zip(ways, times, strict=True)]
    print("### 100 steps of conjugate gradients, 48 by 48\n")
    print(table(["", "ms", "Times NumPy's time"], rows, range(1, 3)), end="\n\n")
    return failures
