"""Hand-written OpenCL C on Intel's CPU runtime, over index types, vector widths, maths and group sizes."""

import itertools
import warnings
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pyopencl as cl

from benchmarks.catalogue import Launch, Variant
from benchmarks.peers import native
from benchmarks.places import BUILD, INTEL_OPENCL

INDICES = ("size_t", "int")
WIDTHS = {  # work-items in a vector
    "default": "",
    "1": "__attribute__((intel_vec_len_hint(1)))",
    "16": "__attribute__((intel_reqd_sub_group_size(16)))",
    "32": "__attribute__((intel_reqd_sub_group_size(32)))",
    "64": "__attribute__((intel_reqd_sub_group_size(64)))",
}
MATHS = {  # the first is faster, but on some CPUs its exp and sin are too coarse to pass the check
    "relaxed": ["-cl-fast-relaxed-math"],
    "finite": ["-cl-mad-enable", "-cl-no-signed-zeros", "-cl-finite-math-only", "-cl-denorms-are-zero"],
}


@cache
def context() -> cl.Context:
    if not INTEL_OPENCL.exists():
        raise FileNotFoundError("Intel's OpenCL runtime is not installed: run benchmarks/install_peers.sh")
    warnings.simplefilter("ignore", cl.CompilerWarning)  # this runtime writes a log for every build
    platform = next(platform for platform in cl.get_platforms() if "Intel" in platform.name)
    return cl.Context(platform.get_devices(cl.device_type.CPU))


@cache
def queue() -> cl.CommandQueue:
    return cl.CommandQueue(context())


def version() -> str:
    return ".".join(queue().device.driver_version.split(".")[:3])


@cache
def build(source: str, index: str, width: str, maths: str) -> cl.Program:
    definitions = f"#define INDEX {index}\n#define WIDTH {WIDTHS[width]}\n"
    return cl.Program(context(), definitions + source).build(MATHS[maths], cache_dir=str(BUILD / "opencl"))


def groups(launch: Launch) -> list[tuple[int, ...] | None]:
    """Group sizes to try, with the fastest axis first. None leaves the choice to the runtime."""
    if "group" in launch.geometry:
        return [launch.axes("group")[::-1]]
    grid = launch.axes("grid")[::-1]
    shapes = [(256,), (4096,)] if len(grid) == 1 else [(grid[0], 1), (64, 16), (256, 4)]
    shapes = [shape + (1,) * (len(grid) - len(shape)) for shape in shapes]
    return [None, *(shape for shape in shapes if not np.mod(grid, shape).any())]


def run(kernel: cl.Kernel, grid: tuple[int, ...], group: tuple[int, ...] | None, buffers: object) -> None:
    """`buffers` only keeps the kernel's arguments alive."""
    cl.enqueue_nd_range_kernel(queue(), kernel, grid, group).wait()


def variants(launch: Launch) -> Iterator[Variant]:
    # On a CPU, an aligned host array is the buffer: nothing is copied in or out.
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    parameters = native.parameters(launch)
    arguments = [cl.Buffer(context(), flags, hostbuf=p) if isinstance(p, np.ndarray) else p for p in parameters]
    source = native.source("opencl", "cl", launch.name)
    for index, width, maths in itertools.product(INDICES, WIDTHS, MATHS):
        program = build(source, index, width, maths)
        # A kernel may have other forms, named after it.
        forms = [name for name in program.kernel_names.split(";") if f"{name}_".startswith(f"{launch.name}_")]
        for form, group in itertools.product(forms, groups(launch)):
            kernel = cl.Kernel(program, form)
            kernel.set_args(*arguments)
            label = f"{form}, {index} indices, width {width}, {maths} maths, group {group or 'default'}"
            yield Variant(label, partial(run, kernel, launch.axes("grid")[::-1], group, arguments))
