"""Sparse matrices, graphs and meshes: gathers, ragged rows, and scatters with atomics."""

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _graph(seed, n, degree):
    """CSR offsets and neighbours, with skewed degrees and mostly nearby neighbours."""
    rng = np.random.default_rng(seed)
    counts = np.clip(rng.lognormal(np.log(degree) - 0.3, 0.8, n), 1, 400).astype(np.int64)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    rows = np.repeat(np.arange(n), counts)
    near = (rows + rng.integers(-500, 501, len(rows))) % n
    cols = np.where(rng.random(len(rows)) < 0.8, near, rng.integers(0, n, len(rows)))
    return offsets.astype(np.int32), (np.sort(rows * n + cols) % n).astype(np.int32)


def _ell_residual_inputs():
    n, width = 150000, 20
    cols = (np.arange(n) + integers(1, (width, n), -300, 300)) % n
    cols[np.arange(width)[:, None] >= integers(2, n, 12, width + 1)] = -1
    values = uniform(3, (width, n), -1, 1, np.float64)
    vectors = [uniform(4, n, dtype=np.float64), uniform(5, n, dtype=np.float64), zeros(n, np.float64)]
    return [cols.astype(np.int32), values, *vectors], {"grid": n}


@workload(_ell_residual_inputs)
def ell_residual(cols, values, x, b, residual):
    """b - A x, for a matrix in column-major ELLPACK form, padded with -1."""
    row = mc.global_id(0)
    total = b[row]
    for k in range(cols.shape[0]):
        col = cols[k, row]
        if col >= 0:
            total -= values[k, row] * x[col]
    residual[row] = total


def _graph_convolution_inputs():
    n, width = 12000, 64
    offsets, neighbours = _graph(7, n, 16)
    scale = (1 / np.sqrt(np.diff(offsets) + 1)).astype(np.float32)
    return [offsets, neighbours, scale, uniform(8, (n, width), -1, 1), zeros((n, width))], {"grid": (n, width)}


@workload(_graph_convolution_inputs)
def graph_convolution(offsets, neighbours, scale, features, out):
    """A normalised adjacency matrix times a dense matrix of features (SpMM)."""
    v = mc.global_id(0)
    f = mc.global_id(1)
    total = scale[v] * features[v, f]
    for e in range(offsets[v], offsets[v + 1]):
        u = neighbours[e]
        total += scale[u] * features[u, f]
    out[v, f] = scale[v] * total


def _rating_errors_inputs():
    users, items, rank, n = 6000, 3700, 40, 300000
    arguments = [np.sort(integers(1, n, 0, users)), integers(2, n, 0, items), uniform(3, n, 1, 5)]
    return [*arguments, uniform(4, (users, rank), 0, 0.5), uniform(5, (items, rank), 0, 0.5), zeros(n)], {"grid": n}


@workload(_rating_errors_inputs)
def rating_errors(rows, cols, ratings, p, q, errors):
    """The error of a low-rank factorisation at each stored entry of a COO matrix (SDDMM)."""
    e = mc.global_id(0)
    user = rows[e]
    item = cols[e]
    predicted = np.float32(0)
    for k in range(p.shape[1]):
        predicted += p[user, k] * q[item, k]
    errors[e] = ratings[e] - predicted


def _colour_vertices_inputs():
    n = 250000
    colours = np.where(uniform(2, n) < 0.8, integers(3, n, 0, 8), -1).astype(np.int32)
    priority = np.random.default_rng(4).permutation(n).astype(np.int32)
    colours[priority > 0.7 * n] = -1
    return [*_graph(9, n, 14), priority, colours, zeros(n, np.int32)], {"grid": n}


@workload(_colour_vertices_inputs)
def colour_vertices(offsets, neighbours, priority, colours, updated):
    """A Jones-Plassmann round: local maxima of priority take the lowest free colour."""
    v = mc.global_id(0)
    updated[v] = colours[v]
    if colours[v] >= 0:
        return
    taken = np.uint64(0)
    for e in range(offsets[v], offsets[v + 1]):
        u = neighbours[e]
        if u == v:
            continue
        if colours[u] >= 0:
            taken |= np.uint64(1) << np.uint64(colours[u])
        elif priority[u] > priority[v]:
            return
    colour = 0
    while (taken & np.uint64(1)) != 0:
        taken >>= np.uint64(1)
        colour += 1
    updated[v] = colour
