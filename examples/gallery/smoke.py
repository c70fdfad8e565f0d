"""Finds the gust that blows stripes of smoke into words, by gradient descent through a simulation of the air.

Saves an animation of the gust that it found.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from tqdm import trange

import manycore as mc
import manycore.numpy as xp

STEPS = 30
SWEEPS = 6  # of the pressure solver
NIGHT, SMOKE = (8, 8, 18), (255, 235, 200)


# The edges wrap round, so an index may run from -n to n - 1. A wind is in cells a step, as (down, right).
@mc.kernel(fastmath=True, float32=True)
def advect(wind, old, new):
    """Each cell takes the value from where its air has come."""
    y, x, n = mc.global_id(0), mc.global_id(1), len(old)
    down, right = -wind[0, y, x], -wind[1, y, x]
    rows, columns = np.floor(down), np.floor(right)
    top, left, a, b = (y + int(rows)) % n, (x + int(columns)) % n, down - rows, right - columns
    upper = (1 - b) * old[top, left] + b * old[top, left + 1 - n]
    lower = (1 - b) * old[top + 1 - n, left] + b * old[top + 1 - n, left + 1 - n]
    new[y, x] = (1 - a) * upper + a * lower


@mc.kernel(fastmath=True, float32=True)
def diverge(wind, outflow):
    y, x, n = mc.global_id(0), mc.global_id(1), len(outflow)
    outflow[y, x] = wind[0, (y + 1) % n, x] - wind[0, y, x] + wind[1, y, (x + 1) % n] - wind[1, y, x]


@mc.kernel(fastmath=True, float32=True)
def relax(outflow, old, new):
    y, x, n = mc.global_id(0), mc.global_id(1), len(old)
    around = old[(y - 1) % n, x] + old[(y + 1) % n, x] + old[y, (x - 1) % n] + old[y, (x + 1) % n]
    new[y, x] = (around - outflow[y, x]) / 4


@mc.kernel(fastmath=True, float32=True)
def push(pressure, wind):
    y, x, n = mc.global_id(0), mc.global_id(1), len(pressure)
    wind[0, y, x] -= pressure[y, x] - pressure[(y - 1) % n, x]
    wind[1, y, x] -= pressure[y, x] - pressure[y, (x - 1) % n]


def step(wind, smoke):
    grid = smoke.shape
    new_wind, new_smoke, outflow = xp.empty_like(wind), xp.empty_like(smoke), xp.empty_like(smoke)
    for axis in range(2):
        advect(wind, wind[axis], new_wind[axis], grid=grid)
    diverge(new_wind, outflow, grid=grid)
    pressure, spare = xp.zeros_like(smoke), xp.empty_like(smoke)
    for _ in range(SWEEPS):
        relax(outflow, pressure, spare, grid=grid)
        pressure, spare = spare, pressure
    push(pressure, new_wind, grid=grid)
    advect(new_wind, smoke, new_smoke, grid=grid)
    return new_wind, new_smoke


def error(wind, smoke, target, steps=STEPS):
    for _ in range(steps):
        wind, smoke = step(wind, smoke)
    return ((smoke - target) ** 2).mean()


def learn(smoke, target, iterations):
    """The wind to start with, by Adam."""
    wind, mean, square = (mc.zeros((2, *smoke.shape), np.float32) for _ in range(3))
    for done in (progress := trange(iterations, desc=str(smoke.device), unit="iteration")):
        loss, slope = mc.value_and_grad(error)(wind, smoke, target)
        mean += 0.1 * (slope - mean)
        square += 0.1 * (slope**2 - square)
        wind -= 0.06 * (1 - done / iterations) * mean / (xp.sqrt(square) + 1e-9)
        progress.set_postfix(loss=float(loss), refresh=False)
    return wind


def lettering(text, size):
    """Ones on zeros."""
    page = Image.new("L", (40 * len(text), 40 * len(text)))
    ImageDraw.Draw(page).multiline_text((8, 8), text, fill=255, align="center", spacing=0)
    words = ImageOps.expand(page.crop(page.getbbox()), border=3)
    words = ImageOps.pad(words, (size, size)).filter(ImageFilter.GaussianBlur(size / 64))
    return np.clip(np.asarray(words, np.float32) / 50 - 1, 0, 1)


def stripes(size, share):
    """Their mean is about `share`."""
    period = size / 6
    inside = share * period / 2 - abs(np.arange(size) % period - period / 2)
    return np.tile(np.clip(inside + 0.5, 0, 1).astype(np.float32), (size, 1))


def picture(smoke):
    grey = Image.fromarray((255 * smoke.numpy().clip(0, 1)).astype(np.uint8))
    return ImageOps.colorize(grey.resize((320, 320), Image.Resampling.BICUBIC), NIGHT, SMOKE)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("words", nargs="*", default=["many", "core"], help="one for each line")
    parser.add_argument("--device", help="such as cpu, cuda or vulkan:0; the best one if left out")
    parser.add_argument("--size", type=int, default=128, help="in cells")
    parser.add_argument("--iterations", type=int, default=120, help="of gradient descent")
    parser.add_argument("--output", default="smoke.webp", help="a .webp, .gif or .png file")
    options = parser.parse_args(arguments)
    if options.size < 16 or options.iterations < 1:
        parser.error("--size must be at least 16, and --iterations at least 1")
    if not options.output.endswith((".webp", ".gif", ".png")):
        parser.error("--output must end in .webp, .gif or .png")
    if not "".join(options.words).strip():
        parser.error("there are no words")

    target = lettering("\n".join(options.words), options.size)
    with mc.device(options.device or mc.current_device()):
        smoke = mc.asarray(stripes(options.size, target.mean()))
        wind, frames = learn(smoke, mc.asarray(target), options.iterations), [picture(smoke)]
        for _ in range(STEPS):
            wind, smoke = step(wind, smoke)
            frames.append(picture(smoke))
    durations = [600, *[60] * (STEPS - 1), 2000]
    frames[0].save(options.output, save_all=True, append_images=frames[1:], duration=durations, loop=0)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
