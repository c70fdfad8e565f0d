"""Measurements of manycore beside NumPy, each made in a fresh process. Times are seconds, and sizes are bytes."""

import ctypes
import re
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import manycore as mc
from benchmarks import timing, worker
from benchmarks.catalogue import Launch
from benchmarks.workloads import triad, uniform

ROUNDS = 7
BINS = {"bins": 256, "range": (0.0, 1.0)}


def add(a, b, c):
    i = mc.global_id(0)
    c[i] = a[i] + b[i]


def per_statement(statements: dict[str, str], names: dict[str, object]) -> dict[str, float]:
    """The median time of each short statement, with no call of ours wrapped around it."""
    timers = {label: timeit.Timer(statement, globals={"np": np, **names}) for label, statement in statements.items()}
    count = 20_000
    rounds = [{label: timer.timeit(count) / count for label, timer in timers.items()} for _ in range(ROUNDS)]
    return {label: statistics.median(times[label] for times in rounds) for label in timers}


def memory(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text()).group(1))


def peak_growth(call: Callable[[], object]) -> int:
    """How far resident memory rises during the call, even if it falls again."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    before = memory("VmRSS")
    call()
    return max(memory("VmHWM") - before, 0)


def require(right: bool) -> None:
    if not right:
        raise ValueError("the result differs from the reference")


def primitive(library: Any, name: str, x: np.ndarray) -> Callable[[], Any]:
    """A call of `name` from `mc.ops` or from NumPy."""
    function = getattr(library, name)
    if name == "histogram":
        return lambda: function(x, **BINS)[0]
    if name == "compress":
        return partial(function, x > 0.5, x)
    return partial(function, x)


def check_primitive(name: str, x: np.ndarray, result: Any) -> None:
    result = np.asarray(result)
    if name in ("sum", "cumsum"):
        require(np.allclose(result, getattr(np, name)(x, dtype=np.float64), rtol=1e-4, atol=0))
    elif name == "argsort":  # equal keys may come in any order
        require(np.array_equal(x[result], np.sort(x)) and bool((np.bincount(result) == 1).all()))
    else:
        require(np.array_equal(result, primitive(np, name, x)()))


class Probes:
    def launch(self) -> dict[str, float]:
        a, b, c = uniform(1, 8), uniform(2, 8), np.zeros(8, np.float32)
        kernel = mc.kernel(add)
        kernel(a, b, c, grid=8)
        require(np.array_equal(c, a + b))
        names = {"kernel": kernel, "a": a, "b": b, "c": c, "add": np.add}
        return per_statement({"manycore": "kernel(a, b, c, grid=8)", "numpy": "add(a, b, out=c)"}, names)

    def allocation(self) -> dict[str, float]:
        require(mc.empty(1024, np.float32).shape == (1024,))
        statements = {"manycore": "mc.empty(1024, np.float32)", "numpy": "np.empty(1024, np.float32)"}
        return per_statement(statements, {"mc": mc})

    def copies(self) -> dict[str, int]:
        """The most that a launch adds to resident memory, on contiguous, strided and reversed arguments."""
        kernel = mc.kernel(triad)
        a, *arrays = Launch.of("triad").arguments
        growths = []
        for step in (1, 2, -1):
            x, y, out = views = [array[::step] for array in arrays]
            kernel(a, *(view[:100_000] for view in views), grid=100_000)  # the compiler's memory is not at issue
            out.fill(0)
            growths.append(peak_growth(partial(kernel, a, x, y, out, grid=out.size)))
            require(np.array_equal(out, x + a * y))
        return {"growth": max(growths), "argument": arrays[0].nbytes}

    def leak(self) -> dict[str, int]:
        """What a million launches add to resident memory. Each gets new array objects, so a kept reference shows."""
        kernel = mc.kernel(add)
        a, b, c = uniform(1, 8), uniform(2, 8), np.zeros(8, np.float32)

        def launch(count: int) -> None:
            for _ in range(count):
                kernel(a[:], b[:], c[:], grid=8)

        launch(10_000)
        growth = peak_growth(partial(launch, 1_000_000))
        require(np.array_equal(c, a + b))
        return {"growth": growth}

    def against_sum(self, name: str) -> dict[str, float]:
        x = uniform(1, 2**25)
        calls = {"manycore": primitive(mc.ops, name, x), "numpy": partial(np.sum, x)}
        check_primitive(name, x, calls["manycore"]())
        rounds = [{label: timing.median(call, 0.05) for label, call in calls.items()} for _ in range(ROUNDS)]
        return {label: statistics.median(times[label] for times in rounds) for label in calls}

    def cost(self, name: str, size: int) -> dict[str, float]:
        """A primitive's time, and its memory: the input, and the most that one call adds."""
        x = uniform(1, size)
        primitive(mc.ops, name, x[:100_000])()  # the compiler's memory is not at issue
        call = primitive(mc.ops, name, x)
        growth = peak_growth(call)
        seconds = timing.median(call, 0.2)
        check_primitive(name, x, call())
        return {"seconds": seconds, "memory": x.nbytes + growth}


if __name__ == "__main__":
    worker.serve(Probes())
