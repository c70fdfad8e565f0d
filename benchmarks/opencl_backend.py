"""Measures the OpenCL back end against pyopencl and hand-written OpenCL C, on the same driver.

python -m benchmarks.opencl_backend [--device opencl:0] [--only matmul launch copies] [--seconds 1]
"""

import argparse
import itertools
import statistics
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyopencl as cl

import manycore as mc
from benchmarks.catalogue import SETS, WORKLOADS, Launch
from benchmarks.peers import native, opencl_runner
from benchmarks.peers.by_hand import KERNELS, ROUNDS, Call, race, time_kernels

QUEUED_LAUNCHES = 500
COPY_BYTES = 2**27


def hand_written(queue: cl.CommandQueue, launch: Launch, expected: np.ndarray) -> Iterator[tuple[str, Call]]:
    """Every variant of the same algorithm that gives the right result."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    arguments = [
        cl.Buffer(queue.context, flags, hostbuf=value) if isinstance(value, np.ndarray) else value
        for value in native.parameters(launch)
    ]
    output = next(value for value in reversed(arguments) if isinstance(value, cl.Buffer))
    widths = opencl_runner.WIDTHS if "cl_intel_vec_len_hint" in queue.device.extensions else {"default": ""}

    def run(kernel: cl.Kernel, group: tuple[int, ...] | None, buffers: object = arguments) -> None:
        cl.enqueue_nd_range_kernel(queue, kernel, launch.axes("grid")[::-1], group).wait()

    for index, width, maths in itertools.product(opencl_runner.INDICES, widths, opencl_runner.MATHS):
        source = f"#define INDEX {index}\n#define WIDTH {widths[width]}\n" + native.source("opencl", "cl", launch.name)
        kernel = cl.Kernel(cl.Program(queue.context, source).build(opencl_runner.MATHS[maths]), launch.name)
        kernel.set_args(*arguments)
        for group in opencl_runner.groups(launch):
            if group and np.prod(group) > queue.device.max_work_group_size:
                continue
            result = launch.output.copy()
            cl.enqueue_copy(queue, output, result)
            run(kernel, group)
            cl.enqueue_copy(queue, result, output)
            if WORKLOADS[launch.name].agrees(result, expected):
                yield f"{index}, width {width}, {maths}, group {group or 'default'}", partial(run, kernel, group)


def time_launches(device: mc.Device, queue: cl.CommandQueue) -> None:
    """The time to queue a tiny kernel, without the time to run it."""
    launch = Launch.of("triad", 64)
    kernel = mc.kernel(WORKLOADS["triad"].kernel)
    scale, *arrays = launch.arguments
    x, y, out = (mc.asarray(array, device=device) for array in arrays)
    source = """kernel void triad(float a, global const float *x, global const float *y, global float *out) {
        size_t i = get_global_id(0);
        out[i] = x[i] + a * y[i];
    }"""
    program = cl.Program(queue.context, source).build()
    theirs, typed = cl.Kernel(program, "triad"), cl.Kernel(program, "triad")
    typed.set_scalar_arg_dtypes([np.float32, None, None, None])
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
    calls = {
        "manycore": (partial(kernel, scale, x, y, out, grid=64), partial(mc.synchronize, device)),
        "pyopencl": (partial(theirs, queue, (64,), None, np.float32(scale), *buffers), queue.finish),
        "pyopencl with declared types": (partial(typed, queue, (64,), None, scale, *buffers), queue.finish),
    }
    times: dict[str, list[float]] = {label: [] for label in calls}
    for _, (label, (call, finish)) in itertools.product(range(5 * ROUNDS), calls.items()):
        start = time.perf_counter()
        for _ in range(QUEUED_LAUNCHES):
            call()
        times[label].append((time.perf_counter() - start) / QUEUED_LAUNCHES)
        finish()
    print(
        "queuing a launch: " + ", ".join(f"{label} {1e6 * statistics.median(times[label]):.1f} µs" for label in calls)
    )


def time_copies(device: mc.Device, queue: cl.CommandQueue, seconds: float) -> None:
    size = min(COPY_BYTES, device.limits.allocation // 8)
    host = np.ones(size, np.uint8)
    array, other = (mc.asarray(host, device=device) for _ in range(2))
    buffer, second = (cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host) for _ in range(2))

    def our_copy(target: object, source: object) -> None:
        mc.copy(target, source)
        mc.synchronize(device)

    def their_copy(target: object, source: object) -> None:
        cl.enqueue_copy(queue, target, source).wait()

    directions = {
        "to the device": ((array, host), (buffer, host)),
        "from the device": ((host, array), (host, buffer)),
        "within the device": ((other, array), (second, buffer)),
    }
    for label, (mine, theirs) in directions.items():
        times = race({"ours": partial(our_copy, *mine), "driver": partial(their_copy, *theirs)}, seconds)
        share = times["driver"] / times["ours"]
        print(f"copying {label}: {size / times['ours'] / 1e9:.1f} GB/s, {share:.2f} of the driver's rate")


def main(device: str, only: Sequence[str] = (), seconds: float = 1.0) -> None:
    chosen = only or [*KERNELS, "launch", "copies"]
    warnings.simplefilter("ignore", cl.CompilerWarning)
    target = mc.device(device)
    print(f"\n{target}: {target.name}, on {target.platform.name}")
    context = cl.Context([target.native])  # Intel's queues don't keep their context alive
    queue = cl.CommandQueue(context)
    if names := [name for name in chosen if name in WORKLOADS]:
        time_kernels(target, partial(hand_written, queue), names, seconds, 1.25)
    if "launch" in chosen:
        time_launches(target, queue)
    if "copies" in chosen:
        time_copies(target, queue, seconds)


if __name__ == "__main__":
    names = [name for kernels in SETS.values() for name in kernels.workloads]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="default: every OpenCL device")
    parser.add_argument("--only", nargs="+", choices=[*names, "launch", "copies"], default=())
    parser.add_argument("--seconds", type=float, default=1.0, help="to spend timing each contender")
    options = parser.parse_args()
    for spec in options.device or map(str, mc.devices(backend="opencl")):
        main(spec, options.only, options.seconds)
