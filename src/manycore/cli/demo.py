"""`manycore demo`: traces light around a black hole, with a kernel and again with NumPy.

Lengths are in Schwarzschild radii. The hole is at the origin, and a glowing disc lies in the plane y = 0.
The helpers are plain Python, so both versions share them: the kernel passes numbers, and NumPy passes arrays.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import manycore as mc

WIDTH, HEIGHT = 1280, 720
CAMERA_DISTANCE = 26.0
CAMERA_PITCH = 0.13
CAMERA_ROLL = 0.16
FIELD_OF_VIEW = 0.98
DISC_INNER, DISC_OUTER = 2.9, 13.0
SKY_RADIUS = 30.0
STEP = 0.06  # of the distance to the hole
MOST_STEPS = 400
BATCH = 65_536  # NumPy is fastest with as many rays at a time as fit in the cache

# A device that rounds in its own way sends a few of the rays that graze the hole elsewhere.
STRAY_SHARE = 0.001

Real = Any  # a float32, or an array of them
Colour = tuple[Real, Real, Real]


class Ray(NamedTuple):
    x: Real
    y: Real
    z: Real
    vx: Real
    vy: Real
    vz: Real


def camera_ray(row: Real, col: Real, rows: int, cols: int) -> Ray:
    across = (col - 0.5 * cols) * (FIELD_OF_VIEW / cols)
    up = (0.5 * rows - row) * (FIELD_OF_VIEW / cols)
    vx, vy = across + CAMERA_ROLL * up, up - CAMERA_ROLL * across - CAMERA_PITCH
    length = np.sqrt(vx * vx + vy * vy + 1.0)
    x = 0.0 * vx  # a zero of the same type and shape
    y, z = x + CAMERA_PITCH * CAMERA_DISTANCE, x - CAMERA_DISTANCE
    return Ray(x, y, z, vx / length, vy / length, 1.0 / length)


def squared_momentum(ray: Ray) -> Real:
    """The square of the angular momentum, which a ray keeps all the way."""
    x, y, z, vx, vy, vz = ray
    a, b, c = y * vz - z * vy, z * vx - x * vz, x * vy - y * vx
    return a * a + b * b + c * c


def squared_radius(ray: Ray) -> Real:
    return ray.x * ray.x + ray.y * ray.y + ray.z * ray.z


def advance(ray: Ray, r2: Real, h2: Real) -> Ray:
    """One step along a light ray, which bends as if under an acceleration of -1.5 h² x / r⁵."""
    x, y, z, vx, vy, vz = ray
    kick = (-1.5 * STEP) * h2 / (r2 * r2)
    vx, vy, vz = vx + kick * x, vy + kick * y, vz + kick * z
    step = STEP * np.sqrt(r2)
    return Ray(x + step * vx, y + step * vy, z + step * vz, vx, vy, vz)


def ramp(value: Real) -> Real:
    return np.minimum(np.maximum(value, 0.0), 1.0)


def disc_light(before: Ray, after: Ray) -> tuple[Real, Real]:
    """The glow and the opacity of the disc, where a step crosses its plane."""
    along = before.y / (before.y - after.y)
    x, z = before.x + along * (after.x - before.x), before.z + along * (after.z - before.z)
    r = np.sqrt(x * x + z * z)
    swirl = np.arctan2(z, x) + 9.0 / np.sqrt(r)
    bands = 0.22 * np.sin(5.0 * r + 2.0 * np.sin(2.0 * swirl)) + 0.14 * np.sin(13.0 * r + 3.0 * np.sin(3.0 * swirl))
    fade = ramp((DISC_OUTER - r) * 0.16)
    opacity = ramp((r - DISC_INNER) * 1.6) * fade * fade * 0.93
    # Gas that orbits towards the viewer is brighter, by the cube of the Doppler factor.
    doppler = 1.0 / (1.0 + 0.55 * (after.vx * z - after.vz * x) / (r * np.sqrt(r)))
    return opacity * (1.0 + bands) * doppler * doppler * doppler * 34.0 / (r * r), opacity


def scramble(whole: Real) -> Real:
    """A hash of a small whole number to one below 289. float32 computes it exactly."""
    return (34.0 * whole + 1.0) * whole % 289.0


def starlight(ray: Ray) -> Real:
    """The sky is a grid of cells with a star in each, most of them too faint to see."""
    u = 50.0 * np.arctan2(ray.vx, ray.vz) + 160.0
    v = 50.0 * np.arctan2(ray.vy, np.sqrt(ray.vx * ray.vx + ray.vz * ray.vz)) + 80.0
    cell_u, cell_v = np.floor(u), np.floor(v)
    first = scramble(scramble(cell_u) + cell_v)
    second = scramble(first + cell_u)
    du, dv = u - cell_u - 0.2 - first / 480.0, v - cell_v - 0.2 - second / 480.0
    magnitude = scramble(second + cell_v) / 60.0
    return 2.0 * np.exp(np.maximum(-450.0 * (du * du + dv * dv) - magnitude, -20.0))


def develop(glow: Real, stars: Real) -> Colour:
    """Red, green and blue from 0 to 255. The glow runs from embers to white as it brightens."""
    red = 1.0 - np.exp(-2.2 * glow - 0.8 * stars - 0.012)
    green = 1.0 - np.exp(-(0.55 + 0.2 * glow) * glow - 0.9 * stars - 0.014)
    blue = 1.0 - np.exp(-(0.1 + 0.13 * glow) * glow - 1.2 * stars - 0.035)
    return 255.0 * red, 255.0 * green, 255.0 * blue


@mc.kernel
def render(image: Any) -> None:
    row, col = mc.global_id(0), mc.global_id(1)
    ray = camera_ray(np.float32(row), np.float32(col), image.shape[0], image.shape[1])
    h2, r2 = squared_momentum(ray), squared_radius(ray)
    glow, clear = np.float32(0), np.float32(1)
    for _ in range(MOST_STEPS):
        before, ray = ray, advance(ray, r2, h2)
        if (before.y > 0) != (ray.y > 0):
            light, opacity = disc_light(before, ray)
            glow += clear * light
            clear *= 1.0 - opacity
        r2 = squared_radius(ray)
        if not 1.0 < r2 < SKY_RADIUS**2:
            break
    stars = clear * starlight(ray) if r2 >= SKY_RADIUS**2 else np.float32(0)
    image[row, col, 0], image[row, col, 1], image[row, col, 2] = develop(glow, stars)


def select(rays: Ray, which: np.ndarray) -> Ray:
    return Ray(*(part[which] for part in rays))


def trace_with_numpy(rays: Ray) -> Colour:
    """The kernel's loop on whole arrays. Rays are dropped as they finish, so no step is wasted."""
    h2, r2 = squared_momentum(rays), squared_radius(rays)
    glow, clear, escaped = np.zeros_like(r2), np.ones_like(r2), np.zeros(len(r2), bool)
    last = np.empty((len(rays), len(r2)), np.float32)
    pixels = np.arange(len(r2))
    for _ in range(MOST_STEPS):
        before, rays = rays, advance(rays, r2, h2)
        crossing = np.flatnonzero((before.y > 0) != (rays.y > 0))
        if len(crossing):
            light, opacity = disc_light(select(before, crossing), select(rays, crossing))
            glow[pixels[crossing]] += clear[pixels[crossing]] * light
            clear[pixels[crossing]] *= 1.0 - opacity
        r2 = squared_radius(rays)
        going = (r2 > 1.0) & (r2 < SKY_RADIUS**2)
        if not going.all():
            leaving = np.flatnonzero(r2 >= SKY_RADIUS**2)
            escaped[pixels[leaving]] = True
            last[:, pixels[leaving]] = select(rays, leaving)
            rays, h2, r2, pixels = select(rays, going), h2[going], r2[going], pixels[going]
            if not len(pixels):
                break
    stars = np.zeros_like(glow)
    stars[escaped] = clear[escaped] * starlight(Ray(*last[:, escaped]))
    return develop(glow, stars)


def render_with_numpy(image: np.ndarray) -> None:
    rows, cols, _ = image.shape
    row, col = np.indices((rows, cols), np.float32).reshape(2, -1)
    pixels = image.reshape(-1, 3)
    for start in range(0, len(pixels), BATCH):
        batch = slice(start, start + BATCH)
        pixels[batch] = np.stack(trace_with_numpy(camera_ray(row[batch], col[batch], rows, cols)), axis=1)


def share_that_agrees(image: np.ndarray, other: np.ndarray) -> float:
    """The share of pixels whose colours are all within one level."""
    return float((np.abs(image.astype(np.int16) - other).max(axis=2) <= 1).mean())


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run(output: Path) -> None:
    image, expected = np.zeros((2, HEIGHT, WIDTH, 3), np.uint8)
    device = mc.current_device()
    print(f"Tracing {WIDTH * HEIGHT:,} rays of light around a black hole on {device} ({device.name})", flush=True)

    first, *later = (seconds(lambda: render(image, grid=(HEIGHT, WIDTH), device=device)) for _ in range(4))
    ours = float(np.median(later))
    print(f"  manycore {1e3 * ours:8.1f} ms   ({1e3 * first:.0f} ms the first time, to compile or load it)", flush=True)
    try:
        Image.fromarray(image).save(output, format="PNG")
    except OSError as error:
        raise mc.Error(f"cannot save the picture as {output}: {error.strerror or error}") from error

    theirs = seconds(lambda: render_with_numpy(expected))
    print(f"  NumPy    {1e3 * theirs:8.1f} ms   (the same steps in float32, on one core)")
    agreement = share_that_agrees(image, expected)
    if agreement < 1 - STRAY_SHARE:
        raise mc.Error(f"only {agreement:.2%} of the pixels agree with NumPy's; run `manycore check {device}`")
    print(f"The kernel ran at {theirs / ours:.1f} times NumPy's speed, and {agreement:.2%} of the pixels agree.")
    print(f"Saved {output}")
