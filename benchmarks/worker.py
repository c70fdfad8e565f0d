"""The process that holds one runner. It answers a line of JSON for each line that it reads.

A runner is a module with `version() -> str` and `variants(launch) -> Iterator[Variant]`. One that offers a choice
compiles each variant before it yields it.
"""

import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import catalogue, timing

MODULES = {
    "manycore": "benchmarks.ours",
    "ieee": "benchmarks.ours",
    "unchecked": "benchmarks.ours",
    "numba": "benchmarks.peers.numba_runner",
    "opencl": "benchmarks.peers.opencl_runner",
    "ispc": "benchmarks.peers.ispc_runner",
    "taichi": "benchmarks.peers.taichi_runner",
    "quadrants": "benchmarks.peers.quadrants_runner",
    "warp": "benchmarks.peers.warp_runner",
}
TRIAL_SECONDS = 0.02
SETTLING_SECONDS = 3  # of launches, in which manycore tunes a kernel
FINALISTS = 2  # a short trial can put close variants in the wrong order
CLOSE = 1.25
COMPILE_SIZE = 32


class Worker:
    def __init__(self, runner: str) -> None:
        self.runner = runner
        self.finalists: dict[str, Callable[[], object]] = {}

    def _variants(self, launch: catalogue.Launch) -> Iterator[catalogue.Variant]:
        module = importlib.import_module(MODULES[self.runner])
        return module.variants(launch, self.runner) if self.runner in catalogue.OURS else module.variants(launch)

    def version(self) -> str:
        return importlib.import_module(MODULES[self.runner]).version()

    def prepare(self, name: str) -> dict[str, Any]:
        """Tries every variant, and keeps the fastest ones that give the right result."""
        self.release()
        launch, expected = catalogue.Launch.of(name), catalogue.reference(name)
        variants = {variant.label: variant for variant in self._variants(launch)}
        for variant in variants.values() if self.runner in catalogue.OURS else ():
            variant.run()
            timing.samples(variant.run, SETTLING_SECONDS)
        trials = {label: min(timing.samples(variant.run, TRIAL_SECONDS)) for label, variant in variants.items()}
        wrong = []
        for label in sorted(trials, key=trials.__getitem__):
            if len(self.finalists) == FINALISTS or any(trials[label] > CLOSE * trials[f] for f in self.finalists):
                break
            launch.output.fill(0)
            variants[label].run()
            variants[label].fetch()
            if catalogue.WORKLOADS[name].agrees(launch.output, expected):
                self.finalists[label] = variants[label].run
            else:
                wrong.append(label)
        if not self.finalists:
            raise ValueError("the result differs from the reference")
        return {"trials": trials, "wrong": wrong}

    def measure(self, budget: float) -> dict[str, float]:
        return {label: timing.median(call, budget) for label, call in self.finalists.items()}

    def release(self) -> None:
        self.finalists = {}

    def compile(self, name: str) -> float:
        """How much longer a kernel's first launch takes than its second, on a small input."""
        launch = catalogue.Launch.of(name, COMPILE_SIZE)
        start = time.perf_counter()
        call = next(self._variants(launch)).run
        call()
        first, second = time.perf_counter() - start, timing.seconds(call)
        workload = catalogue.WORKLOADS[name]
        if not workload.agrees(launch.output, workload.reference(*launch.arguments)):
            raise ValueError("the result differs from the reference")
        return first - second


def serve(target: object) -> None:
    # Some peers greet on standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            answer = {"value": getattr(target, method)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(Worker(sys.argv[1]))
