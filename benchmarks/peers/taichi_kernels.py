"""The main kernels for Taichi, and for Quadrants, which is a fork of it with the same language.

Only the rows of a grid are parallel, which leaves LLVM a plain inner loop to vectorise.
"""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks.catalogue import Launch, Variant


def define(ti: ModuleType, vector: object, matrix: object, counts: object) -> dict[str, Callable[..., None]]:
    """The kernels by name, given the annotations for 1-D and 2-D float32 arrays and for 2-D int32 ones."""

    @ti.kernel
    def triad(a: ti.f32, x: vector, y: vector, out: vector):
        for i in range(out.shape[0]):
            out[i] = x[i] + a * y[i]

    @ti.kernel
    def mandelbrot(limit: ti.i32, out: counts):
        ti.loop_config(block_dim=8)
        for row in range(out.shape[0]):
            for col in range(out.shape[1]):
                cx = col * (3.0 / out.shape[1]) - 2.0
                cy = row * (3.0 / out.shape[0]) - 1.5
                x, y, n = 0.0, 0.0, 0
                while n < limit and x * x + y * y <= 4.0:
                    x, y = x * x - y * y + cx, 2.0 * x * y + cy
                    n += 1
                out[row, col] = n

    @ti.func
    def normal_cdf(d):
        k = 1.0 / (1.0 + 0.2316419 * abs(d))
        poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
        tail = 0.3989422804 * ti.exp(-0.5 * d * d) * poly
        return ti.select(d > 0, 1.0 - tail, tail)

    @ti.kernel
    def black_scholes(rate: ti.f32, vol: ti.f32, spot: vector, strike: vector, years: vector, out: vector):
        for i in range(out.shape[0]):
            spread = vol * ti.sqrt(years[i])
            d1 = (ti.log(spot[i] / strike[i]) + (rate + 0.5 * vol * vol) * years[i]) / spread
            out[i] = spot[i] * normal_cdf(d1) - strike[i] * ti.exp(-rate * years[i]) * normal_cdf(d1 - spread)

    @ti.kernel
    def nbody(x: vector, y: vector, z: vector, mass: vector, out: matrix):
        for i in range(x.shape[0]):
            ax, ay, az = 0.0, 0.0, 0.0
            for j in range(x.shape[0]):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                inverse = ti.rsqrt(dx * dx + dy * dy + dz * dz + 0.01)
                pull = mass[j] * inverse * inverse * inverse
                ax += dx * pull
                ay += dy * pull
                az += dz * pull
            out[0, i], out[1, i], out[2, i] = ax, ay, az

    @ti.kernel
    def stencil(u: matrix, out: matrix):
        ti.loop_config(block_dim=8)
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                out[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    @ti.kernel
    def matmul(a: matrix, b: matrix, out: matrix):
        ti.loop_config(block_dim=8)
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                out[i, j] = total

    return {kernel.__name__: kernel for kernel in (triad, mandelbrot, black_scholes, nbody, stencil, matmul)}


def variants(ti: ModuleType, launch: Launch) -> Iterator[Variant]:
    """On the NumPy arrays in place, and on fields, whose shapes are constants to the compiler."""
    ti.init(arch=ti.cpu, fast_math=True, offline_cache=False)  # also frees the last kernel's fields

    def ready(kernel: Callable[..., None], arguments: list[object]) -> Callable[[], None]:
        kernel(*arguments)
        return partial(kernel, *arguments)

    def field(array: np.ndarray) -> object:
        copy = ti.field(ti.f32 if array.dtype == np.float32 else ti.i32, array.shape)
        copy.from_numpy(array)
        return copy

    fields = [field(a) if isinstance(a, np.ndarray) else a for a in launch.arguments]
    on_fields = define(ti, ti.template(), ti.template(), ti.template())[launch.name]
    yield Variant("fields", ready(on_fields, fields), lambda: np.copyto(launch.output, fields[-1].to_numpy()))

    array = ti.types.ndarray
    on_arrays = define(ti, array(ti.f32, 1), array(ti.f32, 2), array(ti.i32, 2))[launch.name]
    yield Variant("NumPy arrays", ready(on_arrays, launch.arguments))
