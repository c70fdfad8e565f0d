"""The process that runs the five programs with one library: see `worker.serve`."""

import importlib
import os
import sys
import time

import numpy as np

from benchmarks import timing
from benchmarks.gradients.problems import PROGRAMS
from benchmarks.worker import serve

SIDES = ("manycore", "warp", "taichi", "quadrants", "torch", "torch.compile", "jax")
TOLERANCE = 0.01  # of a gradient's norm


def programs_of(side: str):
    if side in ("taichi", "quadrants"):
        module = importlib.import_module("benchmarks.gradients.with_taichi")
        return module.Programs(importlib.import_module(side), len(os.sched_getaffinity(0)))
    module = importlib.import_module(f"benchmarks.gradients.with_{side.partition('.')[0]}")
    if side.startswith("torch"):
        return module.Programs(module.torch.compile if side == "torch.compile" else lambda step: step)
    return module


def answer_of(call) -> list[np.ndarray]:
    loss, gradients = call()
    return [np.array(np.asarray(each)) for each in (loss, *gradients)]


def agree(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(np.linalg.norm(a.ravel() - b.ravel()) < TOLERANCE * np.linalg.norm(b) for a, b in pairs)


def least_seconds(call, budget: float) -> float:
    """By the wall clock, or in CPU time if the process has one core, which other work then disturbs less."""
    clock = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
    times: list[float] = []
    while sum(times) <= budget:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


class Side:
    def __init__(self, name: str) -> None:
        self.name = name

    def prepare(self, program: str, path: str) -> None:
        """Saves the answer of a second call, since a first one could leave state behind."""
        self.call = getattr(programs_of(self.name), program)(*PROGRAMS[program](small=False))
        self.call()
        np.savez(path, *answer_of(self.call))

    def measure(self, budget: float) -> float:
        return least_seconds(self.call, budget)


if __name__ == "__main__":
    timing.keep_freed_memory()
    serve(Side(sys.argv[1]))
