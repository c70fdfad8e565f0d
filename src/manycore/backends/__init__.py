"""The back ends. Each is a package with `driver() -> hal.Driver`, and `inspect(program, target)` if it compiles."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    single: bool = False  # it has one device, whose spec has no number


HOST = "cpu"  # runs launches that have only host arrays

# Where two of them offer a GPU, the earlier one is the better.
BUILT_IN = {
    "cpu": Entry("manycore.backends.cpu", single=True),
    "debug": Entry("manycore.interpreter", single=True),
    "cuda": Entry("manycore.backends.cuda"),
    "hip": Entry("manycore.backends.hip"),
    "level_zero": Entry("manycore.backends.level_zero"),
    "metal": Entry("manycore.backends.wgpu.metal"),
    "opencl": Entry("manycore.backends.opencl"),
    "vulkan": Entry("manycore.backends.wgpu.vulkan"),
    "d3d12": Entry("manycore.backends.wgpu.d3d12"),
}
