"""What a launch, an allocation and a copy cost, beside the driver's own calls."""

from collections.abc import Callable, Iterator
from ctypes import c_float, c_int, c_void_p
from functools import partial

import numpy as np
from cuda.bindings import driver as cu

import manycore as mc
from benchmarks import workloads
from benchmarks.gpu.driver import STREAM, Gpu, call

Actions = Iterator[tuple[str, Callable[[], object]]]

TINY = 8
# Fewer than fill the driver's queue, where a launch would wait for the device.
LAUNCHES = 500
COPY_BYTES = 256 << 20


def gather(indices, x, out):
    i = mc.global_id(0)
    out[i] = x[indices[i]]


def run(gpu: Gpu) -> None:
    print("The caller's time, in microseconds")
    for title, action in (*_launches(gpu), *_allocations()):
        print(f"{title:<58}{1e6 * gpu.host_seconds(action, LAUNCHES):8.2f}", flush=True)
    print(f"\n{f'Copies of {COPY_BYTES >> 20} MiB, in GB/s':<32}{'manycore':>10}{'driver':>10}{'ratio':>8}")
    _copies(gpu)


def _launches(gpu: Gpu) -> Actions:
    triad, checked = mc.kernel(workloads.triad), mc.kernel(gather)
    x, y, out = (mc.zeros(TINY, np.float32) for _ in range(3))
    indices, stream = mc.zeros(TINY, np.int32), mc.Stream()
    yield "Launch with three arrays", lambda: triad(3.0, x, y, out, grid=TINY)
    yield "Launch that keeps an index check", lambda: checked(indices, x, out, grid=TINY)
    yield "Launch on a stream of its own", lambda: triad(3.0, x, y, out, grid=TINY, stream=stream)
    values = c_float(3), *(c_void_p(array.ptr) for array in (x, y, out)), c_int(TINY)
    yield "cuLaunchKernel through cuda-bindings, arguments ready", gpu.launcher("triad", [1], [TINY], *values)
    try:
        from benchmarks.gpu.torch_peer import torch
    except ImportError:
        return
    p, q, r = (torch.zeros(TINY, device=f"cuda:{gpu.ordinal}") for _ in range(3))
    yield "Launch with three PyTorch tensors", lambda: triad(3.0, p, q, r, grid=TINY)
    yield "torch.add(x, y, alpha=3, out=out)", lambda: torch.add(p, q, alpha=3.0, out=r)


def _allocations() -> Actions:
    yield "mc.empty and release, from the pool", lambda: mc.empty(1024, np.float32)
    yield "np.empty and release", lambda: np.empty(1024, np.float32)


def _copies(gpu: Gpu) -> None:
    data = np.random.default_rng(1).integers(0, 256, COPY_BYTES, np.uint8)
    places = {
        "pageable": np.zeros_like(data),
        "pinned": mc.empty(COPY_BYTES, np.uint8, memory="pinned"),
        "device": mc.empty(COPY_BYTES, np.uint8),
    }
    device = mc.empty(COPY_BYTES, np.uint8)
    copies = {f"{name} to device": (device, place) for name, place in places.items()}
    copies |= {f"device to {name}": (place, device) for name, place in places.items()}
    for title, (target, source) in copies.items():
        mc.copy(source, data)
        target.fill(0)
        mc.copy(target, source)
        if not np.array_equal(target if isinstance(target, np.ndarray) else target.numpy(), data):
            raise RuntimeError(f"the copy from {title} is wrong")
        addresses = [array.ctypes.data if isinstance(array, np.ndarray) else array.ptr for array in (target, source)]
        ours = _rate(gpu, partial(mc.copy, target, source))
        theirs = _rate(gpu, partial(call, cu.cuMemcpyAsync, *addresses, COPY_BYTES, STREAM))
        print(f"{title:<32}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}", flush=True)


def _rate(gpu: Gpu, copy: Callable[[], object], copies: int = 4) -> float:
    def finished() -> None:
        for _ in range(copies):
            copy()
        gpu.wait()

    return copies * COPY_BYTES / gpu.host_seconds(finished, 1, rounds=5) / 1e9
