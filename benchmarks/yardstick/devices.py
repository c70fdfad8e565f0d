"""Races the yardstick through a GPU back end: manycore's time with checks on, over the unchecked translation's."""

import argparse
import math
import sys
import time
from contextlib import suppress
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import manycore as mc
from benchmarks.yardstick import loading, sizes
from benchmarks.yardstick.inputs import Specimen
from benchmarks.yardstick.launches import Run, Setup, milliseconds
from benchmarks.yardstick.rivals import Lineup, Rejected
from benchmarks.yardstick.translation.unit import Unit
from benchmarks.yardstick.translation.values import Untranslatable

CUDA_OPTIONS = ["--use_fast_math", "-DINDEX=int"]
ITEMS = 4 * sizes.H100_THREADS  # in several waves, so that the last one's idle multiprocessors count for little
# By the grid's rank. The translation keeps its fastest.
_BLOCKS = {1: [(64,), (128,), (256,)], 2: [(8, 32), (16, 16), (1, 128)], 3: [(1, 8, 32), (2, 4, 32), (1, 1, 128)]}
_BATCH_SECONDS, _LONGEST_BATCH = 0.005, 256


class Mismatch(Exception):
    """The translation gives another result, so there is nothing to time."""


class RaceResult(NamedTuple):
    items: int
    ours: float  # milliseconds
    theirs: float


class Resident:
    """A setup's arguments on a device."""

    def __init__(self, setup: Setup, device: mc.Device) -> None:
        self.setup, self.device = setup, device
        self.starts = [each for each in setup.start if isinstance(each, np.ndarray)]
        self.arrays = {id(start): mc.asarray(start.copy(), device=device) for start in self.starts}
        arguments = [self.arrays.get(id(each), each) for each in setup.start]
        self.ours = partial(mc.kernel(fastmath=True)(setup.workload.kernel), *arguments, **setup.geometry)

    def result(self, run: Run) -> list[np.ndarray]:
        for start in self.starts:
            mc.copy(self.arrays[id(start)], start)
        run()
        return [array.numpy().copy() for array in self.arrays.values()]

    def finished(self, run: Run, times: int = 1) -> None:
        for _ in range(times):
            run()
        mc.synchronize(self.device)

    def queued_milliseconds(self, run: Run) -> float:
        """The time of one launch among so many that the wait for the last is small."""
        times = 1
        while True:
            start = time.perf_counter()
            self.finished(run, times)
            if (taken := time.perf_counter() - start) > _BATCH_SECONDS or times >= _LONGEST_BATCH:
                return 1e3 * taken / times
            times *= 4


def race_on_cuda(resident: Resident, rounds: int) -> list[float]:
    setup = resident.setup
    unit = Unit("cuda", setup.workload.kernel, setup.start, setup.grid, setup.group)
    values = list(unit.flat(lambda start: resident.arrays[id(start)]))
    kernel, rivals = mc.Program(unit.source, "cuda", CUDA_OPTIONS).kernel("run"), []
    for block in [setup.group] if setup.group else _BLOCKS[len(setup.grid)]:
        grid = tuple(-(-extent // size) * size for extent, size in zip(setup.grid, block, strict=True))
        rivals.append(partial(kernel, *values, grid=grid, group=block))
    wanted = resident.result(resident.ours)  # first, since only this one notices an array that is too short
    if not setup.agree(resident.result(rivals[0]), wanted):
        raise Mismatch
    runs = resident.ours, *rivals
    ours, *theirs = np.min([[*map(resident.queued_milliseconds, runs)] for _ in range(rounds)], axis=0)
    return [ours, min(theirs)]


def race_on_intel(resident: Resident, rounds: int) -> list[float]:
    """The translation has 32-bit indices, and the runtime chooses its vectors and groups."""
    lineup = Lineup(resident.setup)
    theirs = lineup.build(next(lineup.entrants()))
    if not resident.setup.gives(theirs, resident.result(resident.ours)):
        raise Mismatch
    runs = partial(resident.finished, resident.ours), theirs
    return [*np.min([[milliseconds(run, 0.01) for run in runs] for _ in range(rounds)], axis=0)]


def race(workload: Specimen, device: mc.Device, rounds: int, items: int = 0) -> RaceResult:
    if items:
        with suppress(mc.KernelError):  # another size should have grown too
            return race(sizes.enlarged(workload, items), device, rounds)
    resident = Resident(Setup(workload), device)
    times = (race_on_cuda if _is_cuda(device) else race_on_intel)(resident, rounds)
    return RaceResult(math.prod(resident.setup.grid), *times)


def summary(results: dict[str, RaceResult], title: str) -> str:
    ratios = {name: result.ours / result.theirs for name, result in results.items()}
    worst = max(ratios, key=ratios.get)
    return f"{title}: {geometric_mean(ratios.values()):.2f} over {len(ratios)}, at worst {ratios[worst]:.2f} ({worst})"


def _is_cuda(device: mc.Device) -> bool:
    return str(device).startswith("cuda")


def _device(name: str) -> mc.Device:
    if name != "intel":
        return mc.device(name)
    for device in mc.devices("cpu", backend="opencl"):
        if "Intel" in device.platform.name:
            return device
    raise mc.DeviceError("Intel's OpenCL runtime is missing. Run `make drivers`, and then `. .drivers/env.sh`")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.yardstick.devices", description=__doc__)
    parser.add_argument("device", help='a CUDA device, or "intel" for Intel\'s OpenCL runtime')
    loading.add_choice(parser)
    parser.add_argument("--items", type=int, default=ITEMS, help=f"on CUDA, enlarge each grid to this ({ITEMS})")
    parser.add_argument("--rounds", type=int, default=3, help="of timing (3)")
    options = parser.parse_args(arguments)
    if options.device != "intel" and not options.device.startswith("cuda"):
        parser.error(f"{options.device} is neither a CUDA device nor intel")
    workloads, device, results = loading.chosen(parser, options), _device(options.device), {}
    print(f"{device.name}\n{'ms':26}{'items':>10}{'manycore':>10}{'unchecked':>10}{'ratio':>8}")
    for name, workload in workloads.items():
        try:
            items, ours, theirs = results[name] = race(
                workload, device, options.rounds, options.items * _is_cuda(device)
            )
            print(f"{name:26}{items:10}{ours:10.3f}{theirs:10.3f}{ours / theirs:8.2f}", flush=True)
        except (Mismatch, Rejected, Untranslatable, mc.Error) as error:
            print(f"{name:26} {type(error).__name__} {str(error)[:300]}", flush=True)
    print(f"{len(results)} of {len(workloads)} kernels gave the right result")
    full = {name: result for name, result in results.items() if result.items >= sizes.H100_THREADS}
    for title, part in {"Geometric mean": results, "Of the grids that fill an H100": _is_cuda(device) and full}.items():
        if part:
            print(summary(part, title))
    return int(len(results) < len(workloads))


if __name__ == "__main__":
    sys.exit(main())
