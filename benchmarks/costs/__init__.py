"""The figures that are not races: launching, compiling, starting, allocating, memory and the primitives."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.catalogue import SETS
from benchmarks.costs import kernel_size, overheads, random_numbers
from benchmarks.gallery import race as gallery
from benchmarks.places import ROOT
from benchmarks.processes import Child, Failure, environment, python_for
from benchmarks.targets import Figure

MIB = 2**20
COMPILE_ROUNDS = 3
START_ROUNDS = 7
WARM_UP_KERNEL = "life"
TIMES_NUMPY_SUM = {"sum": 1, "cumsum": 3, "histogram": 4}

# The smaller of two sizes. Where time allows it is past the last-level cache, so that both are read from memory.
PRIMITIVE_SIZES = dict.fromkeys(("sum", "min", "max", "argmax", "cumsum", "histogram", "compress"), 2**24)
PRIMITIVE_SIZES |= dict.fromkeys(("sort", "argsort"), 2**20)

IMPORT = "import time, numpy; start = time.perf_counter(); import manycore; print(time.perf_counter() - start)"

Measured = tuple[float, str]  # a value, and what it came from


def figure(title: str, at_most: float, measure: Callable[[], Measured]) -> Figure:
    try:
        value, detail = measure()
    except Failure as failure:
        return Figure(title, None, at_most=at_most, detail=str(failure))
    return Figure(title, value, at_most=at_most, detail=detail)


def probe(method: str, *arguments: object) -> Any:
    with Child("-".join([method, *map(str, arguments)]), [sys.executable, "-m", "benchmarks.costs.probes"]) as child:
        return child.ask(method, *arguments)


def ratio(ours: float, theirs: float) -> Measured:
    scale, unit = (1e6, "µs") if ours < 1e-4 else (1e3, "ms")
    return ours / theirs, f"{ours * scale:.2f} against {theirs * scale:.2f} {unit}"


def against_numpy(method: str, *arguments: object) -> Measured:
    seconds = probe(method, *arguments)
    return ratio(seconds["manycore"], seconds["numpy"])


def first_line(runner: str, arguments: list[str], **variables: str) -> tuple[float, str]:
    """Starts Python, and gives the time until it prints a line, with that line."""
    command = [python_for(runner), *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=environment(**variables)) as child:
        line = child.stdout.readline()
        seconds = time.perf_counter() - start
    if child.returncode:
        raise Failure(f"`python {' '.join(arguments)}` ended with status {child.returncode}")
    return seconds, line.strip()


def launch() -> Iterator[Figure]:
    yield figure("A tiny launch: time over np.add's", 3, partial(against_numpy, "launch"))


def allocation() -> Iterator[Figure]:
    yield figure("A pooled allocation and release: time over np.empty's", 10, partial(against_numpy, "allocation"))


def importing() -> Iterator[Figure]:
    def measure() -> Measured:
        lines = [first_line("manycore", ["-c", IMPORT])[1] for _ in range(START_ROUNDS)]
        return 1e3 * statistics.median(map(float, lines)), ""

    yield figure("import manycore: ms beyond import numpy", 50, measure)


def compile_times(runner: str) -> dict[str, float]:
    with Child.for_runner(runner) as child:
        child.ask("compile", WARM_UP_KERNEL)
        return {name: child.ask("compile", name) for name in SETS["main"].workloads}


def compiling() -> Iterator[Figure]:
    try:
        rounds = [(compile_times("manycore"), compile_times("numba")) for _ in range(COMPILE_ROUNDS)]
    except Failure as failure:
        yield Figure("Compiling: time over Numba's", None, at_most=0.25, detail=str(failure))
        return
    for name in SETS["main"].workloads:
        ours, theirs = (statistics.median(times[name] for times in side) for side in zip(*rounds, strict=True))
        yield figure(f"Compiling {name}: time over Numba's", 0.25, partial(ratio, ours, theirs))


def starting() -> Iterator[Figure]:
    def first_result(runner: str, cache: str) -> float:
        arguments = ["-m", f"benchmarks.startup.with_{runner}"]
        seconds, line = first_line(runner, arguments, MANYCORE_CACHE_DIR=cache, NUMBA_CACHE_DIR=cache)
        if line != "4.0":
            raise Failure(f"{runner} printed {line!r}, which is wrong")
        return seconds

    def measure() -> Measured:
        with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
            rounds = [(first_result("manycore", ours), first_result("numba", theirs)) for _ in range(1 + START_ROUNDS)]
        return ratio(*map(statistics.median, zip(*rounds[1:], strict=True)))  # the first round fills the caches

    yield figure("A new process to its first result, cache warm: time over Numba's", 0.7, measure)


def memory() -> Iterator[Figure]:
    def copies() -> Measured:
        found = probe("copies")
        return found["growth"] / MIB, f"each argument is {found['argument'] // MIB} MiB"

    yield figure("No copy of an argument: MiB gained in a launch", 4, copies)
    yield figure("Flat over a million launches: MiB gained", 1, lambda: (probe("leak")["growth"] / MIB, ""))


def primitives() -> Iterator[Figure]:
    for name, most in TIMES_NUMPY_SUM.items():
        title = f"mc.ops.{name} of 2**25 float32: time over np.sum's"
        yield figure(title, most, partial(against_numpy, "against_sum", name))


def scaling() -> Iterator[Figure]:
    for name, size in PRIMITIVE_SIZES.items():
        title = f"mc.ops.{name} at ten times the size"
        try:
            small, large = probe("cost", name, size), probe("cost", name, 10 * size)
        except Failure as failure:
            yield Figure(title, None, detail=str(failure))
            continue
        yield figure(f"{title}: time", 15, partial(ratio, large["seconds"], small["seconds"]))
        detail = f"{large['memory'] / MIB:.0f} against {small['memory'] / MIB:.0f} MiB"
        yield Figure(f"{title}: memory", large["memory"] / small["memory"], at_most=11, detail=detail)


COSTS: dict[str, Callable[[], Iterator[Figure]]] = {
    "launch": launch,
    "operators": overheads.operators,
    "graphs": overheads.graphs,
    "compile": compiling,
    "size": kernel_size.figures,
    "start": starting,
    "memory": memory,
    "import": importing,
    "allocation": allocation,
    "primitives": primitives,
    "scaling": scaling,
    "random": random_numbers.figures,
    "gallery": gallery.figures,
}
