"""The workloads in numba-cuda, with `fastmath` and float32 throughout."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from numba import cuda, float32, int32

from benchmarks.catalogue import Launch
from benchmarks.gpu import shapes
from benchmarks.gpu.driver import Gpu, Variants
from benchmarks.workloads import BLOCK, TILE

kernel = cuda.jit(fastmath=True)


@kernel
def triad(a, x, y, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = x[i] + a * y[i]


@kernel
def mandelbrot(limit, out):
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        cx = float32(col) * (float32(3) / float32(out.shape[1])) - float32(2)
        cy = float32(row) * (float32(3) / float32(out.shape[0])) - float32(1.5)
        x = y = float32(0)
        n = int32(0)
        while n < limit and x * x + y * y <= float32(4):
            x, y = x * x - y * y + cx, float32(2) * x * y + cy
            n = int32(n + 1)
        out[row, col] = n


@cuda.jit(device=True, fastmath=True)
def normal_cdf(d):
    k = float32(1) / (float32(1) + float32(0.2316419) * abs(d))
    high = float32(1.781477937) + k * (float32(-1.821255978) + k * float32(1.330274429))
    poly = k * (float32(0.31938153) + k * (float32(-0.356563782) + k * high))
    tail = float32(0.3989422804) * math.exp(float32(-0.5) * d * d) * poly
    return float32(1) - tail if d > 0 else tail


@kernel
def black_scholes(rate, vol, spot, strike, years, out):
    i = cuda.grid(1)
    if i < len(out):
        s, k, t = spot[i], strike[i], years[i]
        spread = vol * math.sqrt(t)
        d1 = (math.log(s / k) + (rate + float32(0.5) * vol * vol) * t) / spread
        out[i] = s * normal_cdf(d1) - k * math.exp(-rate * t) * normal_cdf(d1 - spread)


@kernel
def nbody(x, y, z, mass, out):
    i = cuda.grid(1)
    if i < len(x):
        ax = ay = az = float32(0)
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + float32(0.01))
            pull = mass[j] * inverse * inverse * inverse
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        out[0, i], out[1, i], out[2, i] = ax, ay, az


@kernel
def stencil(u, out):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = float32(0.2) * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@kernel
def matmul(a, b, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total


@kernel
def tiled_matmul(a, b, out):
    j, i = cuda.grid(2)
    row, col = cuda.threadIdx.y, cuda.threadIdx.x
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[row, col] = a[i, start + col]
        b_tile[row, col] = b[start + row, j]
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[row, k] * b_tile[k, col]
        cuda.syncthreads()
    out[i, j] = total


@kernel
def block_sum(x, out):
    me = cuda.threadIdx.x
    partial_sums = cuda.shared.array(BLOCK, float32)
    partial_sums[me] = x[cuda.grid(1)]
    cuda.syncthreads()
    half = BLOCK // 2
    while half > 0:
        if me < half:
            partial_sums[me] += partial_sums[me + half]
        cuda.syncthreads()
        half //= 2
    if me == 0:
        out[cuda.blockIdx.x] = partial_sums[0]


_KERNELS = {
    each.py_func.__name__: each
    for each in (triad, mandelbrot, black_scholes, nbody, stencil, matmul, tiled_matmul, block_sum)
}


def variants(gpu: Gpu, launch: Launch, arguments: list[Any]) -> Variants:
    if launch.name not in _KERNELS:
        return
    cuda.select_device(gpu.ordinal)
    warnings.filterwarnings("ignore", "(?s).*low occupancy")
    values = [_native(value) for value in arguments]
    for blocks, block in shapes.candidates(launch):
        yield f"block {block}", partial(_KERNELS[launch.name][blocks, block], *values)


def _native(value: Any) -> Any:
    if isinstance(value, float):
        return np.float32(value)
    if isinstance(value, int):
        return np.int32(value)
    # Without a stream to wait for at each launch.
    return cuda.from_cuda_array_interface(value.__cuda_array_interface__ | {"stream": None}, owner=value)
