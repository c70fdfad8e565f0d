"""Times each runner's fastest right variant of each kernel, on the same device arrays."""

import importlib
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import manycore as mc
from benchmarks import workloads
from benchmarks.catalogue import WORKLOADS, Launch, reference
from benchmarks.gpu import handwritten
from benchmarks.gpu.driver import Gpu, Variants

Runner = Callable[[Gpu, Launch, list[Any]], Variants]

SETS = {"The main kernels": workloads.WORKLOADS, "Other kinds of kernel": ("softmax", "blur", "life", "kmeans")}
MODES = {"manycore": {"fastmath": True}, "IEEE": {}, "unchecked": {"fastmath": True, "checked": False}}
BASELINE = "CUDA C"
PEERS = {"numba-cuda": "numba_peer", "Triton": "triton_peer", "PyTorch": "torch_peer"}
WRONG = float("inf")
_COLUMN = 12


def run(gpu: Gpu) -> bool:
    """Whether every result of manycore's and of the baseline's was right."""
    runners = _runners()
    right = True
    for title, names in SETS.items():
        print(f"{title}: microseconds by the device's clock, and manycore's time over that of {BASELINE}")
        print(_row("", [*runners, "ratio"]) + f"  {BASELINE}'s best")
        rows = [_race(gpu, name, runners) for name in names]
        for mode in MODES:
            ratios = [times[mode] / times[BASELINE] for times in rows]
            right &= all(0 < ratio < WRONG for ratio in ratios)
            mean = f"{statistics.geometric_mean(ratios):.2f}" if right else "unknown"
            print(f"Geometric mean of {mode} over {BASELINE}: {mean}")
        print()
    return right


def _runners() -> dict[str, Runner]:
    runners: dict[str, Runner] = {mode: partial(_ours, options) for mode, options in MODES.items()}
    runners[BASELINE] = handwritten.variants
    for title, module in PEERS.items():
        try:
            runners[title] = importlib.import_module(f"benchmarks.gpu.{module}").variants
        except ImportError as error:
            print(f"{title} is left out: {error}")
    return runners


def _ours(options: dict[str, bool], gpu: Gpu, launch: Launch, arguments: list[Any]) -> Variants:
    yield "", partial(mc.kernel(**options)(WORKLOADS[launch.name].kernel), *arguments, **launch.geometry)


def _race(gpu: Gpu, name: str, runners: dict[str, Runner]) -> dict[str, float]:
    launch, expected = Launch.of(name), reference(name)
    arguments = [mc.asarray(value) if isinstance(value, np.ndarray) else value for value in launch.arguments]
    best = {}
    for title, variants in runners.items():
        try:
            timed = [(gpu.device_seconds(call), label, call) for label, call in variants(gpu, launch, arguments)]
        except Exception as error:
            if title not in PEERS:
                raise
            print(f"{title} failed on {name}: {error!r:.300}")
            continue
        for seconds, label, call in sorted(timed, key=lambda each: each[0]):
            arguments[-1].fill(0)
            call()
            gpu.wait()
            best[title] = WRONG, label
            if WORKLOADS[name].agrees(arguments[-1].numpy(), expected):
                best[title] = seconds, label
                break
    times = {title: seconds for title, (seconds, _) in best.items()}
    cells = [_microseconds(times.get(title)) for title in runners]
    print(_row(name, [*cells, f"{times['manycore'] / times[BASELINE]:.2f}"]) + f"  {best[BASELINE][1]}", flush=True)
    return times


def _microseconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return "WRONG" if seconds == WRONG else f"{1e6 * seconds:.1f}"


def _row(name: str, cells: list[str]) -> str:
    return f"{name:<14}" + "".join(f"{cell:>{_COLUMN}}" for cell in cells)
