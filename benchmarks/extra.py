"""Kernels of other kinds than those of workloads.py, so that tuning stays general."""

import math

import numpy as np

import manycore as mc
from benchmarks.workloads import Workload, uniform, zeros


def softmax(x, out):
    row = mc.global_id(0)
    top = x[row, 0]
    for j in range(1, x.shape[1]):
        top = max(top, x[row, j])
    total = 0.0
    for j in range(x.shape[1]):
        weight = math.exp(x[row, j] - top)
        out[row, j] = weight
        total += weight
    for j in range(x.shape[1]):
        out[row, j] /= total


def blur(image, out):
    row, col = mc.global_id(0), mc.global_id(1)
    rows, cols = image.shape
    total = np.int32(0)
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            total += image[min(max(row + dy, 0), rows - 1), min(max(col + dx, 0), cols - 1)]
    out[row, col] = (total + 12) // 25


def life(cells, out):
    row, col = mc.global_id(0), mc.global_id(1)
    rows, cols = cells.shape
    up, down = (row - 1) % rows, (row + 1) % rows
    left, right = (col - 1) % cols, (col + 1) % cols
    above = cells[up, left] + cells[up, col] + cells[up, right]
    below = cells[down, left] + cells[down, col] + cells[down, right]
    neighbours = above + cells[row, left] + cells[row, right] + below
    out[row, col] = neighbours == 3 or (neighbours == 2 and cells[row, col] == 1)


def kmeans(points, centres, out):
    i = mc.global_id(0)
    nearest, least = 0, np.float32(np.inf)
    for c in range(len(centres)):
        distance = 0.0
        for axis in range(points.shape[1]):
            offset = points[i, axis] - centres[c, axis]
            distance += offset * offset
        if distance < least:
            nearest, least = c, distance
    out[i] = nearest


def softmax_reference(x, out):
    weights = np.exp(x - x.max(1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(1, keepdims=True)


def blur_reference(image, out):
    rows, cols = image.shape
    padded = np.pad(image.astype(np.int32), 2, mode="edge")
    return (sum(padded[y : y + rows, x : x + cols] for y in range(5) for x in range(5)) + 12) // 25


def life_reference(cells, out):
    neighbours = sum(np.roll(cells, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)) - cells
    return ((neighbours == 3) | ((neighbours == 2) & (cells == 1))).astype(np.uint8)


def kmeans_reference(points, centres, out):
    return np.argmin([((points - centre) ** 2).sum(1) for centre in centres.astype(np.float64)], axis=0)


def pixels(n, levels):
    return [np.random.default_rng(1).integers(0, levels, (n, n), np.uint8), zeros(n, n, dtype=np.uint8)]


WORKLOADS = {
    "softmax": Workload(
        softmax,
        4096,
        lambda n: ([uniform(1, (n, 1000), -5, 5), zeros(n, 1000)], {"grid": n}),
        softmax_reference,
    ),
    "blur": Workload(blur, 2000, lambda n: (pixels(n, 256), {"grid": (n, n)}), blur_reference),
    "life": Workload(life, 4000, lambda n: (pixels(n, 2), {"grid": (n, n)}), life_reference),
    "kmeans": Workload(
        kmeans,
        2**18,
        lambda n: ([uniform(1, (n, 8)), uniform(2, (32, 8)), zeros(n, dtype=np.int32)], {"grid": n}),
        kmeans_reference,
        strays=1e-4,
    ),
}
