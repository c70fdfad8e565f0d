"""What small operators and graphs cost, as ratios of times that are taken in turn: `--costs operators,graphs`."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import manycore as mc
from benchmarks.targets import Figure
from benchmarks.timing import seconds

ROUNDS = 30
CALLS = 1000
LENGTHS = range(2, 31)  # 16 on average
REPLAY_SHARES = {"cpu": 1 / 2, "opencl": 1 / 3, "vulkan": 1 / 3}


def figure(title: str, at_most: float, ours: Callable[[], object], theirs: Callable[[], object]) -> Figure:
    """Each of the two makes `CALLS` calls or launches."""
    own, other = (min(times) for times in zip(*((seconds(ours), seconds(theirs)) for _ in range(ROUNDS)), strict=True))
    detail = f"{own / CALLS * 1e6:.2f} against {other / CALLS * 1e6:.2f} µs each"
    return Figure(title, own / other, at_most=at_most, detail=detail)


def calls(function: Callable[..., object], operands: int, place: Callable[[Any], Any], lengths: Any) -> Any:
    made = [tuple(place(np.ones(length, np.float32)) for _ in range(operands)) for length in lengths]
    arguments = list(itertools.islice(itertools.cycle(made), CALLS))

    def run() -> None:
        for each in arguments:
            function(*each)

    return run


def operators() -> Iterator[Figure]:
    places = {"mc.Arrays": partial(mc.asarray, device="cpu"), "NumPy arrays": np.asarray}
    if importlib.util.find_spec("torch"):
        places["tensors"] = importlib.import_module("torch").from_numpy
    cases = itertools.product((("sum", 1), ("add", 2)), places, (("16 elements", [16]), ("a new length", LENGTHS)))
    for (name, operands), kind, (size, lengths) in cases:
        ours = calls(getattr(mc.ops, name), operands, places[kind], lengths)
        theirs = calls(getattr(np, name), operands, np.asarray, lengths)
        yield figure(f"mc.ops.{name} of {size}, on {kind}: time over NumPy's", 3, ours, theirs)


@mc.kernel
def shift(x, amount):
    x[mc.global_id(0)] += amount


@mc.kernel
def halve(x, out):
    out[mc.global_id(0)] = 0.5 * x[mc.global_id(0)]


def one_kernel(x: mc.Array, y: mc.Array) -> None:
    for _ in range(CALLS):
        shift(x, 1.0, grid=64)


def two_kernels(x: mc.Array, y: mc.Array) -> None:
    for _ in range(CALLS // 2):
        shift(x, 1.0, grid=64)
        halve(x, y, grid=64)


def finished(work: Callable[[], object], device: mc.Device) -> None:
    work()
    mc.synchronize(device)


def graphs() -> Iterator[Figure]:
    devices = [device for device in mc.devices() if device.backend in REPLAY_SHARES]
    for device, launches in itertools.product(devices, (one_kernel, two_kernels)):
        loop = partial(launches, *(mc.zeros(64, np.float32, device=device) for _ in range(2)))
        with mc.capture() as graph:
            loop()
        title = f"Replaying 1,000 launches of {launches.__name__.replace('_', ' ')} on {device}: time over the loop's"
        ours, theirs = partial(finished, graph.replay, device), partial(finished, loop, device)
        yield figure(title, REPLAY_SHARES[device.backend], ours, theirs)
