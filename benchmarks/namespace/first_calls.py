"""A function's first call, each in a process of its own, with an empty cache and then with the one that it left."""

import multiprocessing
import statistics
import tempfile
from pathlib import Path

import manycore as mc
from benchmarks.namespace import sides
from benchmarks.namespace.calls import Call
from benchmarks.namespace.clock import Clock
from benchmarks.namespace.inputs import SIZES
from benchmarks.report import table

_TARGETS = {"empty": 0.05, "warm": 0.005}


@mc.kernel
def _start_up(a):
    a[mc.global_id(0)] = 1


def _first_call(call: Call, cache: Path, clock: Clock) -> float:
    mc.settings.cache_dir = cache
    return clock.seconds(sides.prepare(call, SIZES["medium"], "array"))


def _measure(calls: list[Call], clock: Clock, results: multiprocessing.Queue) -> None:
    """Forks from a process that has opened the device and started the compiler, and has called no function."""
    forks = multiprocessing.get_context("fork")
    times: dict[str, list[float]] = {state: [] for state in _TARGETS}
    with tempfile.TemporaryDirectory() as folder:
        mc.settings.cache_dir = Path(folder, "start")
        start_up = clock.seconds(lambda: _start_up(mc.empty(16), grid=16))
        for n, call in enumerate(calls):
            for state in _TARGETS:
                with forks.Pool(1) as pool:
                    times[state].append(pool.apply(_first_call, (call, Path(folder, str(n)), clock)))
    results.put((start_up, times))


def report(calls: list[Call], clock: Clock, worst: int) -> None:
    fresh = multiprocessing.get_context("spawn")
    results = fresh.SimpleQueue()
    process = fresh.Process(target=_measure, args=(calls, clock, results))
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit("the first calls failed")
    start_up, times = results.get()
    print(f"### First calls on 10,000 elements, in ms, after a start-up of {start_up * 1e3:.0f}\n")
    rows = []
    for state, each in times.items():
        figures = (f"{1e3 * f(each):.1f}" for f in (statistics.median, statistics.geometric_mean, max))
        quick = sum(seconds <= _TARGETS[state] for seconds in each)
        rows.append([state, *figures, f"{quick} of {len(each)} within {_TARGETS[state] * 1e3:.0f}"])
    print(table(["Cache", "Median", "Mean", "Most", "Calls"], rows, range(1, 4)), end="\n\n")
    slowest = sorted(zip(*times.values(), calls, strict=True), reverse=True)[:worst]
    rows = [[call.text, f"{empty * 1e3:.1f}", f"{warm * 1e3:.1f}"] for empty, warm, call in slowest]
    print(table(["Call", "Empty", "Warm"], rows, range(1, 3)), end="\n\n", flush=True)
