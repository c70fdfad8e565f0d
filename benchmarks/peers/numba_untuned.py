"""The untuned set for Numba, in the manner of numba_kernels.py."""

import math

import numpy as np
from numba import float32, int32, njit, prange, uint32, uint64

from benchmarks.untuned import CUTOFF, RUN

ZERO, HALF, ONE, TWO = np.float32([0, 0.5, 1, 2])


def lennard_jones(box, position, counts, neighbours, out):
    atoms, per_box = position.reshape(-1), ONE / box  # so that the stride of 3 is a constant
    for i in prange(len(out)):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        fx = fy = fz = ZERO
        for k in range(counts[i]):
            j = uint64(3) * uint32(neighbours[i, k])
            dx, dy, dz = x - atoms[j], y - atoms[j + uint64(1)], z - atoms[j + uint64(2)]
            dx -= box * np.rint(dx * per_box)
            dy -= box * np.rint(dy * per_box)
            dz -= box * np.rint(dz * per_box)
            squared = dx * dx + dy * dy + dz * dz
            inverse = ONE / squared
            sixth = inverse * inverse * inverse
            push = float32(48) * sixth * (sixth - HALF) * inverse if squared < float32(CUTOFF * CUTOFF) else ZERO
            fx += push * dx
            fy += push * dy
            fz += push * dz
        out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz


def kepler_orbits(mean_anomaly, eccentricity, out):
    for i in prange(len(mean_anomaly)):
        mean, e = mean_anomaly[i], eccentricity[i]
        angle = mean + e * math.sin(mean)
        for _ in range(20):
            step = (angle - e * math.sin(angle) - mean) / (ONE - e * math.cos(angle))
            angle -= step
            if abs(step) < float32(1e-4):
                break
        out[0, i] = math.cos(angle) - e
        out[1, i] = math.sqrt(ONE - e * e) * math.sin(angle)


@njit(inline="always")
def middle(a, b, c):
    return max(min(a, b), min(max(a, b), c))


@njit(inline="always")
def ordered(image, row, col):
    a, b, c = image[row, uint64(col)], image[row, uint64(col + 1)], image[row, uint64(col + 2)]
    return min(a, b, c), middle(a, b, c), max(a, b, c)


def median_filter(image, out):
    for row in prange(len(out)):
        top, centre, bottom = uint64(row), uint64(row + 1), uint64(row + 2)
        for col in range(out.shape[1]):
            a, b, c = ordered(image, top, col), ordered(image, centre, col), ordered(image, bottom, col)
            out[row, col] = middle(max(a[0], b[0], c[0]), middle(a[1], b[1], c[1]), min(a[2], b[2], c[2]))


def back_projection(cos, sin, sinogram, out):
    rows, cols = out.shape
    views, bins = sinogram.shape
    for row in prange(rows):
        y = float32(row) - HALF * float32(rows)
        for col in range(cols):
            x = float32(col) - HALF * float32(cols)
            total = ZERO
            for view in range(views):
                place = x * cos[view] + y * sin[view] + HALF * float32(bins)
                left = int32(place)
                near, far = sinogram[view, uint32(left)], sinogram[view, uint32(left + 1)]
                total += near + (place - float32(left)) * (far - near)
            out[row, col] = total * float32(math.pi / views)


@njit(inline="always")
def sigmoid(x):
    return ONE / (ONE + math.exp(-x))


@njit(inline="always")
def tanh(x):
    return TWO * sigmoid(TWO * x) - ONE  # the C library's own is slower


def lstm_cell(gates, bias, cell, out):
    for sample in prange(len(cell)):
        for unit in range(cell.shape[1]):
            admit = sigmoid(gates[sample, 0, unit] + bias[0, unit])
            keep = sigmoid(gates[sample, 1, unit] + bias[1, unit])
            candidate = tanh(gates[sample, 2, unit] + bias[2, unit])
            emit = sigmoid(gates[sample, 3, unit] + bias[3, unit])
            state = keep * cell[sample, unit] + admit * candidate
            out[0, sample, unit] = state
            out[1, sample, unit] = emit * tanh(state)


def quantised_linear(weights, scales, x, out):
    for row in prange(len(out)):
        total = ZERO
        for run in range(scales.shape[1]):
            part = ZERO
            for k in range(RUN):
                col = uint64(run * RUN + k)
                part += float32(weights[row, col]) * x[col]
            total += scales[row, run] * part
        out[row] = total
