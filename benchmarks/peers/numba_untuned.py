"""The untuned set for Numba, in the manner of numba_kernels.py."""

import math

import numpy as np
from numba import float32, int32, njit, prange, uint32, uint64

from benchmarks import untuned

EAST, NORTH = np.int64(untuned.EAST), np.int64(untuned.NORTH)
SHARES = np.float32(untuned.SHARES)
LIGHT = tuple(np.float32(untuned.LIGHT))
ZERO, HALF, ONE, TWO = np.float32([0, 0.5, 1, 2])


def lattice_boltzmann(omega, f, out):
    # Numba has no private arrays, so the second loop reads `f` again.
    for row in prange(1, f.shape[1] - 1):
        for col in range(1, f.shape[2] - 1):
            density = ux = uy = ZERO
            for k in range(9):
                arriving = f[k, uint64(row - NORTH[k]), uint64(col - EAST[k])]
                density += arriving
                ux += arriving * float32(EAST[k])
                uy += arriving * float32(NORTH[k])
            ux, uy = ux / density, uy / density
            at_rest = ONE - float32(1.5) * (ux * ux + uy * uy)
            for k in range(9):
                arriving = f[k, uint64(row - NORTH[k]), uint64(col - EAST[k])]
                along = float32(3) * (float32(EAST[k]) * ux + float32(NORTH[k]) * uy)
                settled = SHARES[k] * density * (at_rest + along + HALF * along * along)
                out[k, uint64(row), uint64(col)] = arriving + omega * (settled - arriving)


@njit(inline="always")
def growth(prey, hunters, births):
    return prey * (births - float32(0.4) * hunters), hunters * (float32(0.1) * prey - float32(0.4))


def runge_kutta(steps, dt, births, initial, out):
    half, sixth = HALF * dt, dt / float32(6)
    for i in prange(len(births)):
        x, y, rate = initial[0, i], initial[1, i], births[i]
        for _ in range(steps):
            x1, y1 = growth(x, y, rate)
            x2, y2 = growth(x + half * x1, y + half * y1, rate)
            x3, y3 = growth(x + half * x2, y + half * y2, rate)
            x4, y4 = growth(x + dt * x3, y + dt * y3, rate)
            x = x + sixth * (x1 + TWO * x2 + TWO * x3 + x4)
            y = y + sixth * (y1 + TWO * y2 + TWO * y3 + y4)
        out[0, i], out[1, i] = x, y


@njit(inline="always")
def distance_to(spheres, s, origin, ray):
    x, y, z = spheres[s, 0] - origin[0], spheres[s, 1] - origin[1], spheres[s, 2] - origin[2]
    along = x * ray[0] + y * ray[1] + z * ray[2]
    x, y, z = x - along * ray[0], y - along * ray[1], z - along * ray[2]
    inside = spheres[s, 3] * spheres[s, 3] - (x * x + y * y + z * z)
    return -ONE if inside < ZERO else along - math.sqrt(inside)


def trace_spheres(spheres, out):
    rows, cols = out.shape
    for row in prange(rows):
        for col in range(cols):
            u, v = float32(col) / float32(cols) - HALF, HALF - float32(row) / float32(rows)
            scale = ONE / math.sqrt(u * u + v * v + ONE)
            ray = (u * scale, v * scale, scale)
            hit, depth = -1, float32(1e30)
            for s in range(len(spheres)):
                distance = distance_to(spheres, s, (ZERO, ZERO, ZERO), ray)
                if ZERO < distance < depth:
                    hit, depth = s, distance
            shade = float32(0.1)
            if hit >= 0:
                point = (depth * ray[0], depth * ray[1], depth * ray[2])
                x, y, z = point[0] - spheres[hit, 0], point[1] - spheres[hit, 1], point[2] - spheres[hit, 2]
                lit = x * LIGHT[0] + y * LIGHT[1] + z * LIGHT[2]
                for s in range(len(spheres)):
                    if s != hit and distance_to(spheres, s, point, LIGHT) > ZERO:
                        lit = ZERO
                        break
                shade = float32(0.3) + float32(0.7) * max(lit / spheres[hit, 3], ZERO)
            out[row, col] = shade


def rgb_to_hsv(image, out):
    colours, hsv = image.reshape(-1), out.reshape(-1)  # so that the stride of 3 is a constant
    for pixel in prange(len(hsv) // 3):
        first = uint64(3) * uint64(pixel)
        second, third = first + uint64(1), first + uint64(2)
        red, green, blue = float32(colours[first]), float32(colours[second]), float32(colours[third])
        value = max(red, green, blue)
        chroma = value - min(red, green, blue)
        if chroma == ZERO:
            hue = ZERO
        elif value == red:
            hue = (green - blue) / chroma
        elif value == green:
            hue = TWO + (blue - red) / chroma
        else:
            hue = float32(4) + (red - green) / chroma
        hsv[first] = (hue + float32(6) if hue < ZERO else hue) / float32(6)
        hsv[second] = chroma / value if value > ZERO else ZERO
        hsv[third] = value / float32(255)


def conv_layer(x, weights, bias, out):
    for channel in prange(len(out)):
        for row in range(out.shape[1]):
            for col in range(out.shape[2]):
                total = bias[channel]
                for source in range(weights.shape[1]):
                    for dy in range(weights.shape[2]):
                        for dx in range(weights.shape[3]):
                            total += weights[channel, source, dy, dx] * x[source, uint64(row + dy), uint64(col + dx)]
                out[channel, row, col] = max(total, ZERO)


def decision_forest(roots, feature, value, left, right, samples, out):
    for i in prange(len(out)):
        score = ZERO
        for tree in range(len(roots)):
            node = uint32(roots[tree])
            while feature[node] >= int32(0):
                below, above = uint32(left[node]), uint32(right[node])
                node = below if samples[i, uint32(feature[node])] < value[node] else above
            score += value[node]
        out[i] = score
