"""Races the workloads on a device against hand-written kernels on the same driver."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import manycore as mc
from benchmarks import timing
from benchmarks.catalogue import SETS, WORKLOADS, Launch, reference

Call = Callable[[], object]
# Gives each hand-written variant of a launch, with a label, once it has matched the expected result.
Variants = Callable[[Launch, np.ndarray], Iterator[tuple[str, Call]]]

KERNELS = [*SETS["main"].workloads, *SETS["groups"].workloads]
ROUNDS = 7


def race(calls: dict[str, Call], seconds: float) -> dict[str, float]:
    """Median times. The calls take turns, so that a busy spell falls on all of them."""
    times: dict[str, list[float]] = {label: [] for label in calls}
    for _, (label, call) in itertools.product(range(ROUNDS), calls.items()):
        times[label] += timing.samples(call, seconds / ROUNDS)
    return {label: statistics.median(samples) for label, samples in times.items()}


def ours(device: mc.Device, launch: Launch, expected: np.ndarray, fastmath: bool, times: int = 1) -> Call:
    workload = WORKLOADS[launch.name]
    kernel = mc.kernel(fastmath=fastmath)(workload.kernel)
    arguments = [mc.asarray(a, device=device) if isinstance(a, np.ndarray) else a for a in launch.arguments]
    launch_once = partial(kernel, *arguments, **launch.geometry)

    def run() -> None:
        for _ in range(times):
            launch_once()
        mc.synchronize(device)

    run()
    if not workload.agrees(arguments[-1].numpy(), expected):
        raise SystemExit(f"{launch.name} gave a wrong result on {device}")
    return run


def time_kernels(device: mc.Device, hand_written: Variants, names: list[str], seconds: float, target: float) -> None:
    print(f"{'ms, checks on':16}{'fastmath':>10}{'default':>10}{'by hand':>10}{'ratio':>8}  best variant by hand")
    ratios = []
    for name in names:
        launch, expected = Launch.of(name), reference(name)
        variants = dict(hand_written(launch, expected))
        best = min(variants, key=lambda label: min(timing.samples(variants[label], seconds / 20)))
        calls = {"fast": ours(device, launch, expected, True), "default": ours(device, launch, expected, False)}
        times = race(calls | {"hand": variants[best]}, seconds)
        ratios.append(times["fast"] / times["hand"])
        figures = "".join(f"{1e3 * taken:10.2f}" for taken in times.values())
        print(f"{name:16}{figures}{ratios[-1]:8.2f}  {best}", flush=True)
    print(f"{'geometric mean':46}{statistics.geometric_mean(ratios):8.2f}  (target: at most {target})")
