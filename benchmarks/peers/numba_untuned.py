"""The untuned set for Numba, in the manner of numba_kernels.py."""

import math

from numba import float32, int32, prange, uint32, uint64


def sparse_matvec(starts, columns, values, x, out):
    for row in prange(len(out)):
        total = float32(0)
        for k in range(uint64(starts[row]), uint64(starts[row + 1])):
            total += values[k] * x[uint32(columns[k])]
        out[row] = total


def fir_filter(signal, taps, out):
    for i in prange(len(out)):
        total = float32(0)
        for k in range(len(taps)):
            total += taps[k] * signal[uint64(i) + uint64(k)]
        out[i] = total


def rotate_image(cos, sin, image, out):
    rows, cols = image.shape
    middle_row, middle_col, one = float32(0.5 * rows), float32(0.5 * cols), float32(1)
    for row in prange(rows):
        for col in range(cols):
            dy, dx = float32(row) - middle_row, float32(col) - middle_col
            y = cos * dy - sin * dx + middle_row
            x = sin * dy + cos * dx + middle_col
            value = float32(0)
            if float32(0) <= y < float32(rows - 1) and float32(0) <= x < float32(cols - 1):
                top, left = uint32(y), uint32(x)
                bottom, right = top + uint32(1), left + uint32(1)
                down, across = y - float32(top), x - float32(left)
                upper = image[top, left] * (one - across) + image[top, right] * across
                lower = image[bottom, left] * (one - across) + image[bottom, right] * across
                value = upper * (one - down) + lower * down
            out[row, col] = value


def haversine(lat1, lon1, lat2, lon2, out):
    for i in prange(len(out)):
        north = math.sin(float32(0.5) * (lat2[i] - lat1[i]))
        east = math.sin(float32(0.5) * (lon2[i] - lon1[i]))
        chord = north * north + math.cos(lat1[i]) * math.cos(lat2[i]) * east * east
        out[i] = float32(12742) * math.asin(math.sqrt(chord))


def random_walk(steps, seeds, out):
    for i in prange(len(out)):
        state = seeds[i]
        position = furthest = int32(0)
        for _ in range(steps):
            state = uint32(state ^ (state << uint32(13)))
            state = uint32(state ^ (state >> uint32(17)))
            state = uint32(state ^ (state << uint32(5)))
            position = int32(position + (1 if state & 1 else -1))
            furthest = max(furthest, abs(position))
        out[i] = furthest
