"""Runs kernels.cu."""

from ctypes import c_float, c_int, c_void_p
from typing import Any

from benchmarks.catalogue import Launch
from benchmarks.gpu import shapes
from benchmarks.gpu.driver import Gpu, Variants

_WIDE = ("triad", "black_scholes")
# The sizes that a kernel takes after its arguments, where they are not the grid's.
_SIZES = {
    "matmul": lambda a, b, out: (*out.shape, a.shape[1]),
    "tiled_matmul": lambda a, b, out: (*out.shape, a.shape[1]),
    "softmax": lambda x, out: x.shape,
    "kmeans": lambda points, centres, out: (len(points), *centres.shape),
}


def variants(gpu: Gpu, launch: Launch, arguments: list[Any]) -> Variants:
    name, grid = launch.name, launch.axes("grid")
    values = [_native(value) for value in arguments]
    sizes = _SIZES[name](*launch.arguments) if name in _SIZES else grid
    for blocks, block in shapes.candidates(launch):
        yield f"block {block}", gpu.launcher(name, blocks, block, *values, *map(c_int, sizes))
    if name in _WIDE and grid[0] % 4 == 0:
        fours = grid[0] // 4
        for blocks, block in shapes.candidates(launch, [fours]):
            yield f"float4, block {block}", gpu.launcher(f"{name}_wide", blocks, block, *values, c_int(fours))


def _native(value: Any) -> Any:
    if isinstance(value, float):
        return c_float(value)
    return c_int(value) if isinstance(value, int) else c_void_p(value.ptr)
