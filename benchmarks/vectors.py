"""Times kernels written with vectors against the same in scalars: `python -m benchmarks.vectors`."""

import argparse
import math
import statistics
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import manycore as mc
from benchmarks.timing import seconds
from manycore.compiler import frontend
from manycore.compiler.signature import Options, Signature, describe

TARGET = 1.05
CELLS = 64

Rows = mc.Array[np.float32, (None, 3)]
Matrices = mc.Array[np.float32, (None, 3, 3)]


def bounce(x: Rows, v: Rows, dt, out: Rows):
    i = mc.global_id(0)
    position, velocity = x[i].copy(), v[i].copy()
    for _ in range(20):
        velocity -= dt * np.linalg.norm(velocity) * velocity
        velocity[1] -= dt * 9.8
        position = position + dt * velocity
        if position[1] < 0:
            velocity = velocity * np.array((0.9, -0.5, 0.9))
    out[i] = position


def bounce_in_scalars(x, v, dt, out):
    i = mc.global_id(0)
    px, py, pz, vx, vy, vz = x[i, 0], x[i, 1], x[i, 2], v[i, 0], v[i, 1], v[i, 2]
    for _ in range(20):
        drag = dt * math.sqrt(vx * vx + vy * vy + vz * vz)
        vx, vy, vz = vx - drag * vx, vy - drag * vy - dt * 9.8, vz - drag * vz
        px, py, pz = px + dt * vx, py + dt * vy, pz + dt * vz
        if py < 0:
            vx, vy, vz = vx * 0.9, vy * -0.5, vz * 0.9
    out[i, 0], out[i, 1], out[i, 2] = px, py, pz


def gravity(x: Rows, out: Rows):
    i = mc.global_id(0)
    total = np.zeros(3)
    for other in x:
        gap = other - x[i]
        inverse = mc.rsqrt(gap @ gap + 0.01)
        total += gap * (inverse * inverse * inverse)
    out[i] = total


def gravity_in_scalars(x, out):
    i = mc.global_id(0)
    px, py, pz = x[i, 0], x[i, 1], x[i, 2]
    fx = fy = fz = 0.0
    for j in range(len(x)):
        dx, dy, dz = x[j, 0] - px, x[j, 1] - py, x[j, 2] - pz
        inverse = mc.rsqrt(dx * dx + dy * dy + dz * dz + 0.01)
        cube = inverse * inverse * inverse
        fx, fy, fz = fx + dx * cube, fy + dy * cube, fz + dz * cube
    out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz


def mirrors(directions: Rows, centres: Rows, out: Rows):
    i = mc.global_id(0)
    origin, direction = np.zeros(3), directions[i] / np.linalg.norm(directions[i])
    for _ in range(4):
        nearest, centre = np.float32(1e9), np.zeros(3)
        for candidate in centres:
            offset = candidate - origin
            along = offset @ direction
            square = along * along - offset @ offset + 0.25
            if square > 0 and 0.001 < (distance := along - math.sqrt(square)) < nearest:
                nearest, centre = distance, candidate
        if nearest == 1e9:
            break
        origin = origin + nearest * direction
        normal = (origin - centre) * 2
        direction = direction - 2 * (direction @ normal) * normal
    out[i] = direction


def mirrors_in_scalars(directions, centres, out):
    i = mc.global_id(0)
    dx, dy, dz = directions[i, 0], directions[i, 1], directions[i, 2]
    length = math.sqrt(dx * dx + dy * dy + dz * dz)
    dx, dy, dz = dx / length, dy / length, dz / length
    ox = oy = oz = 0.0
    for _ in range(4):
        nearest, cx, cy, cz = np.float32(1e9), 0.0, 0.0, 0.0
        for k in range(len(centres)):
            x, y, z = centres[k, 0] - ox, centres[k, 1] - oy, centres[k, 2] - oz
            along = x * dx + y * dy + z * dz
            square = along * along - (x * x + y * y + z * z) + 0.25
            if square > 0 and 0.001 < (distance := along - math.sqrt(square)) < nearest:
                nearest, cx, cy, cz = distance, centres[k, 0], centres[k, 1], centres[k, 2]
        if nearest == 1e9:
            break
        ox, oy, oz = ox + nearest * dx, oy + nearest * dy, oz + nearest * dz
        nx, ny, nz = (ox - cx) * 2, (oy - cy) * 2, (oz - cz) * 2
        twice = 2 * (dx * nx + dy * ny + dz * nz)
        dx, dy, dz = dx - twice * nx, dy - twice * ny, dz - twice * nz
    out[i, 0], out[i, 1], out[i, 2] = dx, dy, dz


def gather(x: mc.Array[np.float32, (None, 2)], grid: mc.Array[np.float32, (None, None, 2)], out):
    """A material point's velocity and its gradient, from the nine nodes around it."""
    p = mc.global_id(0)
    base = (x[p] * CELLS).astype(np.int32)
    f = x[p] * CELLS - base + 0.5
    w = np.array((0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2))
    total, gradient = np.zeros(2), np.zeros((2, 2))
    for i in range(3):
        for j in range(3):
            share = w[i, 0] * w[j, 1] * grid[base[0] + i, base[1] + j]
            total += share
            gradient += np.outer(share, (i, j) - f)
    out[p, 0], out[p, 1:] = total, gradient


def gather_in_scalars(x, grid, out):
    p = mc.global_id(0)
    row, column = np.int32(x[p, 0] * CELLS), np.int32(x[p, 1] * CELLS)
    f, g = x[p, 0] * CELLS - row + 0.5, x[p, 1] * CELLS - column + 0.5
    wf = 0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2
    wg = 0.5 * (1.5 - g) ** 2, 0.75 - (g - 1) ** 2, 0.5 * (g - 0.5) ** 2
    u = v = a = b = c = d = 0.0
    for i in range(3):
        for j in range(3):
            weight = wf[i] * wg[j]
            s, t = weight * grid[row + i, column + j, 0], weight * grid[row + i, column + j, 1]
            u, v = u + s, v + t
            a, b, c, d = a + s * (i - f), b + s * (j - g), c + t * (i - f), d + t * (j - g)
    out[p, 0, 0], out[p, 0, 1], out[p, 1, 0], out[p, 1, 1], out[p, 2, 0], out[p, 2, 1] = u, v, a, b, c, d


def rotation(m: Matrices, out: Matrices):
    """The polar decomposition's rotation, by Newton's method."""
    i = mc.global_id(0)
    r = m[i].copy()
    for _ in range(12):
        first = np.cross(r[1], r[2])
        s = 1 / (r[0] @ first)
        r = 0.5 * np.array((r[0] + first * s, r[1] + np.cross(r[2], r[0]) * s, r[2] + np.cross(r[0], r[1]) * s))
    out[i] = r


def rotation_in_scalars(m, out):
    p = mc.global_id(0)
    a, b, c, d, e, f = m[p, 0, 0], m[p, 0, 1], m[p, 0, 2], m[p, 1, 0], m[p, 1, 1], m[p, 1, 2]
    g, h, i = m[p, 2, 0], m[p, 2, 1], m[p, 2, 2]
    for _ in range(12):
        first, second, third = e * i - f * h, f * g - d * i, d * h - e * g
        s = 1 / (a * first + b * second + c * third)
        a, b, c, d, e, f, g, h, i = (
            *(0.5 * (a + first * s), 0.5 * (b + second * s), 0.5 * (c + third * s)),
            *(0.5 * (d + (c * h - b * i) * s), 0.5 * (e + (a * i - c * g) * s), 0.5 * (f + (b * g - a * h) * s)),
            *(0.5 * (g + (b * f - c * e) * s), 0.5 * (h + (c * d - a * f) * s), 0.5 * (i + (a * e - b * d) * s)),
        )
    out[p, 0, 0], out[p, 0, 1], out[p, 0, 2], out[p, 1, 0], out[p, 1, 1], out[p, 1, 2] = a, b, c, d, e, f
    out[p, 2, 0], out[p, 2, 1], out[p, 2, 2] = g, h, i


def transform(x: Rows, m: mc.Array[np.float32, (3, 4)], out: Rows):
    i = mc.global_id(0)
    out[i] = m[:, :3] @ x[i] + m[:, 3]


def transform_in_scalars(x, m, out):
    i = mc.global_id(0)
    a, b, c = x[i, 0], x[i, 1], x[i, 2]
    out[i, 0], out[i, 1], out[i, 2] = (
        m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3],
        m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3],
        m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3],
    )


class Pair(NamedTuple):
    vectors: Callable[..., None]
    scalars: Callable[..., None]
    arguments: tuple[Any, ...]  # the last is the output, with a row for each work-item


def pairs(count: int) -> list[Pair]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    few, places = math.isqrt(count * 100), random.random((count, 2), np.float32) * 0.99
    return [
        Pair(transform, transform_in_scalars, (normal(count, 3), normal(3, 4), normal(count, 3))),
        Pair(bounce, bounce_in_scalars, (normal(count, 3), normal(count, 3), 0.01, normal(count, 3))),
        Pair(gravity, gravity_in_scalars, (normal(few, 3), normal(few, 3))),
        Pair(mirrors, mirrors_in_scalars, (normal(count, 3), normal(16, 3) * 1.5, normal(count, 3))),
        Pair(gather, gather_in_scalars, (places, normal(CELLS + 2, CELLS + 2, 2), normal(count, 3, 2))),
        Pair(rotation, rotation_in_scalars, (normal(count, 3, 3) / 4 + np.eye(3, dtype="f4"), normal(count, 3, 3))),
    ]


def launches(pair: Pair) -> list[Callable[[], None]]:
    """Of the kernel with vectors and of that in scalars, which must give equal results."""
    out, found, results = pair.arguments[-1], [], []
    for function in (pair.vectors, pair.scalars):
        kernel = mc.kernel(function, float32=True)
        found.append(lambda kernel=kernel: kernel(*pair.arguments, grid=len(out), device="cpu"))
        out[...] = np.nan
        found[-1]()
        results.append(out.copy())
    if not np.array_equal(*results):
        sys.exit(f"{pair.vectors.__name__} gives other results in scalars")
    return found


def in_turns(calls: list[Callable[[], object]], budget: float) -> tuple[float, float]:
    """The median time of the first call, and the median of its ratio to the second's."""
    turns: list[tuple[float, float]] = []
    end = perf_counter() + budget
    while len(turns) < 3 or perf_counter() < end:
        first, second, third, fourth = (seconds(calls[n]) for n in (0, 1, 1, 0))
        turns.append((first + fourth, second + third))
    return statistics.median(a for a, _ in turns) / 2, statistics.median(a / b for a, b in turns)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.vectors", description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each pair of kernels (2)")
    parser.add_argument("--count", type=int, default=200_000, help="work-items (200,000)")
    options = parser.parse_args(arguments)
    print(
        f"| Kernel | Time | Against scalars (at most {TARGET}) | Front end | Against scalars |\n|---|---|---|---|---|"
    )
    for pair in pairs(options.count):
        time, ratio = in_turns(launches(pair), options.seconds)
        signature = Signature(tuple(map(describe, pair.arguments)), 1)
        translations = [lambda f=f, s=signature: frontend.translate(f, s, Options(float32=True)) for f in pair[:2]]
        translating, translating_ratio = in_turns(translations, options.seconds / 10)
        print(
            f"| {pair.vectors.__name__} | {time * 1e3:.2f} ms | {ratio:.2f}{'' if ratio <= TARGET else ', missed'} "
            f"| {translating * 1e3:.1f} ms | {translating_ratio:.2f} |"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
