"""Kernels of machine learning."""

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


def conv_layer(x, weights, bias, out):
    channel, row, col = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    total = bias[channel]
    for source in range(weights.shape[1]):
        for dy in range(weights.shape[2]):
            for dx in range(weights.shape[3]):
                total += weights[channel, source, dy, dx] * x[source, row + dy, col + dx]
    out[channel, row, col] = max(total, 0.0)


def decision_forest(roots, feature, value, left, right, samples, out):
    """A node's `value` is its threshold, or its score if it is a leaf, which has no feature."""
    i = mc.global_id(0)
    score = 0.0
    for tree in range(len(roots)):
        node = roots[tree]
        while feature[node] >= 0:
            node = left[node] if samples[i, feature[node]] < value[node] else right[node]
        score += value[node]
    out[i] = score


def layer(n):
    x, weights = uniform(1, (16, n + 2, n + 2)), uniform(2, (32, 16, 3, 3), -0.2, 0.2)
    return [x, weights, uniform(3, 32), zeros(32, n, n)]


def forest(n):
    """Fifty trees over 16 features, with leaves from 3 to 8 levels down."""
    rng = np.random.default_rng(1)
    nodes = []

    def grow(depth):
        if depth == 8 or (depth >= 3 and rng.random() < 0.2):
            nodes.append((-1, 0, 0))
        else:
            nodes.append((rng.integers(16), grow(depth + 1), grow(depth + 1)))
        return len(nodes) - 1

    roots = np.int32([grow(0) for _ in range(50)])
    feature, left, right = np.int32(nodes).T
    return [roots, feature, uniform(2, len(nodes), 0.2, 0.8), left, right, uniform(3, (n, 16)), zeros(n)]


def softmax_reference(x, out):
    weights = np.exp(x - x.max(1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(1, keepdims=True)


def kmeans_reference(points, centres, out):
    return np.argmin([((points - centre) ** 2).sum(1) for centre in centres.astype(np.float64)], axis=0)


def conv_reference(x, weights, bias, out):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), weights.shape[2:], (1, 2))
    return np.maximum(np.tensordot(weights, windows, ((1, 2, 3), (0, 3, 4))) + bias[:, None, None], 0)


def forest_reference(roots, feature, value, left, right, samples, out):
    nodes = np.tile(roots, (len(samples), 1))
    while (inner := feature[nodes] >= 0).any():
        below = np.take_along_axis(samples, feature[nodes], 1) < value[nodes]
        nodes = np.where(inner, np.where(below, left[nodes], right[nodes]), nodes)
    return value[nodes].sum(1, np.float64)


WORKLOADS = {
    "softmax": Workload(
        softmax,
        4096,
        lambda n: ([uniform(1, (n, 1000), -5, 5), zeros(n, 1000)], {"grid": n}),
        softmax_reference,
    ),
    "kmeans": Workload(
        kmeans,
        2**18,
        lambda n: ([uniform(1, (n, 8)), uniform(2, (32, 8)), zeros(n, dtype=np.int32)], {"grid": n}),
        kmeans_reference,
        strays=1e-4,
    ),
    "conv_layer": Workload(conv_layer, 128, lambda n: (layer(n), {"grid": (32, n, n)}), conv_reference),
    "decision_forest": Workload(decision_forest, 2**15, lambda n: (forest(n), {"grid": n}), forest_reference),
}
