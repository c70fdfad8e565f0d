"""Code as users write it. A type checker must accept all of it, except the lines that end in `# wrong`."""

import math
from typing import Literal, NamedTuple, assert_type

import numpy as np

import manycore as mc

Rows = mc.Array[np.float32, tuple[int, Literal[3]]]


class Bounds(NamedTuple):
    low: float
    high: float


def clamp(value: float, bounds: Bounds) -> float:
    return min(max(value, bounds.low), bounds.high)


@mc.kernel
def lengths(points: Rows, out: mc.Array[np.float32, Literal[1]], bounds: Bounds) -> None:
    i = mc.global_id(0)
    total = 0.0
    for axis in range(points.shape[1]):
        total += points[i, axis] ** 2
    out[i] = clamp(math.sqrt(total), bounds)


@mc.kernel(fastmath=True, checked=False)
def count(x: mc.Array[np.float32], hits: mc.Array, size: mc.Const[int], name: mc.Const) -> None:
    assert_type(size, int)
    tile = mc.shared(size, np.float32)
    i = mc.global_id(0)
    tile[mc.local_id(0)] = x[i] / 2 + mc.rand(7, i)
    mc.barrier()
    if x[i] > 0:
        mc.atomic_add(hits, 0, 1)


def main() -> float:
    points = mc.Generator(1, device="cpu").random((64, 3), np.float32)
    out, hits = mc.zeros(64, np.float32, device="cpu"), np.zeros(1, np.int32)
    assert_type(points, mc.Array)
    assert_type(count, mc.Kernel)
    lengths(points, out, Bounds(0.5, 1.0), grid=len(out))
    with mc.device("cpu"), mc.Stream() as stream:
        count(out, hits, 8, "all", grid=(64,), group=8, stream=stream)
    mc.seed(3)
    assert_type(mc.default_generator("cpu"), mc.Generator)
    assert_type(mc.backends(), list[mc.Backend])
    assert hits[0] == 64 and not mc.settings.deterministic
    return float(mc.ops.max(mc.ops.gemm(points.T, points)) + mc.ops.sum(out[::2] * 2, axis=0))


def late(program: mc.Program) -> None:
    mc.cache.clear()
    print(mc.info())


def mistakes(x: mc.Array) -> None:
    lengths(x, x)  # wrong
    lengths(x, x, grid=2.5)  # wrong
    mc.kernel(fastmaths=True)  # wrong
    mc.global_id("x")  # wrong
    mc.ops.sum(x, axes=0)  # wrong
    mc.ops.summ(x)  # wrong
    mc.zeroes(3)  # wrong
    mc.Generator(1).randomm(3)  # wrong
    mc.settings.determinism = True  # wrong
