"""The main kernels for Warp, on its CPU device."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import warp as wp

from benchmarks.catalogue import Launch, Variant
from benchmarks.places import BUILD

wp.config.kernel_cache_dir = str(BUILD / "warp")
wp.set_module_options({"fast_math": True, "enable_backward": False, "optimization_level": 3})

Vector = wp.array(dtype=float)
Matrix = wp.array2d(dtype=float)
Counts = wp.array2d(dtype=int)


@wp.kernel
def triad(a: float, x: Vector, y: Vector, out: Vector):
    i = wp.tid()
    out[i] = x[i] + a * y[i]


@wp.kernel
def mandelbrot(limit: int, out: Counts):
    row, col = wp.tid()
    cx = float(col) * (3.0 / float(out.shape[1])) - 2.0
    cy = float(row) * (3.0 / float(out.shape[0])) - 1.5
    # Warp takes a bare literal for a constant, which a loop may not change.
    x = wp.float32(0.0)
    y = wp.float32(0.0)
    n = wp.int32(0)
    while n < limit and x * x + y * y <= 4.0:
        next_x = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = next_x
        n += 1
    out[row, col] = n


@wp.func
def normal_cdf(d: float):
    k = 1.0 / (1.0 + 0.2316419 * wp.abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * wp.exp(-0.5 * d * d) * poly
    return wp.where(d > 0.0, 1.0 - tail, tail)


@wp.kernel
def black_scholes(rate: float, vol: float, spot: Vector, strike: Vector, years: Vector, out: Vector):
    i = wp.tid()
    spread = vol * wp.sqrt(years[i])
    d1 = (wp.log(spot[i] / strike[i]) + (rate + 0.5 * vol * vol) * years[i]) / spread
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * wp.exp(-rate * years[i]) * normal_cdf(d1 - spread)


@wp.kernel
def nbody(x: Vector, y: Vector, z: Vector, mass: Vector, out: Matrix):
    i = wp.tid()
    ax = wp.float32(0.0)
    ay = wp.float32(0.0)
    az = wp.float32(0.0)
    for j in range(x.shape[0]):
        dx = x[j] - x[i]
        dy = y[j] - y[i]
        dz = z[j] - z[i]
        inverse = 1.0 / wp.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
        pull = mass[j] * inverse * inverse * inverse
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    out[0, i] = ax
    out[1, i] = ay
    out[2, i] = az


@wp.kernel
def stencil(u: Matrix, out: Matrix):
    i, j = wp.tid()
    if i > 0 and i < u.shape[0] - 1 and j > 0 and j < u.shape[1] - 1:
        out[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@wp.kernel
def matmul(a: Matrix, b: Matrix, out: Matrix):
    i, j = wp.tid()
    total = wp.float32(0.0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


KERNELS = {kernel.key: kernel for kernel in (triad, mandelbrot, black_scholes, nbody, stencil, matmul)}


def version() -> str:
    return wp.__version__


def variants(launch: Launch) -> Iterator[Variant]:
    inputs = [wp.array(a, device="cpu", copy=False) if isinstance(a, np.ndarray) else a for a in launch.arguments]
    yield Variant("fast_math=True", partial(wp.launch, KERNELS[launch.name], launch.axes("grid"), inputs, device="cpu"))
