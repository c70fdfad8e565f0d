"""Kernels that the compiler is not tuned on. Whoever tunes it should neither read nor profile these.

Once a change is made for the sake of one of them, move that one to a tuned set and write a new one here.
"""

import itertools
import math

import numpy as np

import manycore as mc
from benchmarks.pictures import photograph
from benchmarks.workloads import BLOCK, TILE, Workload, uniform, zeros

CUTOFF = 2.5
RUN = 32  # weights that share a scale
HEAD = 64


def lennard_jones(box, position, counts, neighbours, out):
    """The force on each atom in a periodic box, from its list of neighbours."""
    i = mc.global_id(0)
    fx = fy = fz = 0.0
    for k in range(counts[i]):
        j = neighbours[i, k]
        dx, dy, dz = position[i, 0] - position[j, 0], position[i, 1] - position[j, 1], position[i, 2] - position[j, 2]
        dx -= box * np.rint(dx / box)
        dy -= box * np.rint(dy / box)
        dz -= box * np.rint(dz / box)
        squared = dx * dx + dy * dy + dz * dz
        if squared < CUTOFF**2:
            inverse = 1 / squared
            sixth = inverse * inverse * inverse
            push = 48 * sixth * (sixth - 0.5) * inverse
            fx += push * dx
            fy += push * dy
            fz += push * dz
    out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz


def kepler_orbits(mean_anomaly, eccentricity, out):
    """Where each body is on its ellipse, by Newton's method."""
    i = mc.global_id(0)
    mean, e = mean_anomaly[i], eccentricity[i]
    angle = mean + e * math.sin(mean)
    for _ in range(20):
        step = (angle - e * math.sin(angle) - mean) / (1 - e * math.cos(angle))
        angle -= step
        if abs(step) < 1e-4:
            break
    out[0, i] = math.cos(angle) - e
    out[1, i] = math.sqrt(1 - e * e) * math.sin(angle)


def middle(a, b, c):
    return max(min(a, b), min(max(a, b), c))


def ordered(image, row, col):
    a, b, c = image[row, col], image[row, col + 1], image[row, col + 2]
    return min(a, b, c), middle(a, b, c), max(a, b, c)


def median_filter(image, out):
    """The median of each 3 by 3 window."""
    row, col = mc.global_id(0), mc.global_id(1)
    a, b, c = ordered(image, row, col), ordered(image, row + 1, col), ordered(image, row + 2, col)
    out[row, col] = middle(max(a[0], b[0], c[0]), middle(a[1], b[1], c[1]), min(a[2], b[2], c[2]))


def back_projection(cos, sin, sinogram, out):
    """A slice of a tomogram from parallel beams. The detector is wider than the slice's diagonal."""
    row, col = mc.global_id(0), mc.global_id(1)
    views, bins = sinogram.shape
    y, x = np.float32(row) - 0.5 * out.shape[0], np.float32(col) - 0.5 * out.shape[1]
    total = 0.0
    for view in range(views):
        place = x * cos[view] + y * sin[view] + 0.5 * bins
        left = int(place)
        total += sinogram[view, left] + (place - left) * (sinogram[view, left + 1] - sinogram[view, left])
    out[row, col] = total * (math.pi / views)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def lstm_cell(gates, bias, cell, out):
    """The new cell and hidden state, once the matrix products are done."""
    sample, unit = mc.global_id(0), mc.global_id(1)
    admit = sigmoid(gates[sample, 0, unit] + bias[0, unit])
    keep = sigmoid(gates[sample, 1, unit] + bias[1, unit])
    candidate = math.tanh(gates[sample, 2, unit] + bias[2, unit])
    emit = sigmoid(gates[sample, 3, unit] + bias[3, unit])
    state = keep * cell[sample, unit] + admit * candidate
    out[0, sample, unit] = state
    out[1, sample, unit] = emit * math.tanh(state)


def quantised_linear(weights, scales, x, out):
    """A layer whose weights are int8, with a scale for each run of them."""
    row = mc.global_id(0)
    total = 0.0
    for run in range(scales.shape[1]):
        part = 0.0
        for k in range(run * RUN, (run + 1) * RUN):
            part += weights[row, k] * x[k]
        total += scales[row, run] * part
    out[row] = total


def tridiagonal_solve(lower, diagonal, upper, rhs, out):
    """One system for each group, by parallel cyclic reduction."""
    system, me = mc.group_id(0), mc.local_id(0)
    lowers, uppers, sides = mc.shared(BLOCK, np.float32), mc.shared(BLOCK, np.float32), mc.shared(BLOCK, np.float32)
    scale = 1 / diagonal[system, me]
    a, c, d = lower[system, me] * scale, upper[system, me] * scale, rhs[system, me] * scale
    reach = 1
    while reach < BLOCK:
        lowers[me], uppers[me], sides[me] = a, c, d
        mc.barrier()
        before, after = max(me - reach, 0), min(me + reach, BLOCK - 1)
        scale = 1 / (1 - a * uppers[before] - c * lowers[after])
        d = scale * (d - a * sides[before] - c * sides[after])
        a, c = -scale * a * lowers[before], -scale * c * uppers[after]
        mc.barrier()
        reach *= 2
    out[system, me] = d


def tiled_sobel(image, out):
    """The strength of edges, from a tile with a halo."""
    y, x = mc.local_id(0), mc.local_id(1)
    rows, cols = image.shape
    top, left = mc.group_id(0) * TILE - 1, mc.group_id(1) * TILE - 1
    tile = mc.shared((TILE + 2, TILE + 2), np.float32)
    for i in range(y, TILE + 2, TILE):
        for j in range(x, TILE + 2, TILE):
            tile[i, j] = image[min(max(top + i, 0), rows - 1), min(max(left + j, 0), cols - 1)]
    mc.barrier()
    falling, rising = tile[y + 2, x + 2] - tile[y, x], tile[y, x + 2] - tile[y + 2, x]
    across = falling + rising + 2 * (tile[y + 1, x + 2] - tile[y + 1, x])
    down = falling - rising + 2 * (tile[y + 2, x + 1] - tile[y, x + 1])
    out[mc.global_id(0), mc.global_id(1)] = math.sqrt(across * across + down * down)


def attention(queries, keys, values, out):
    """One query for each group, with a running softmax. An item scores one key of a batch, then sums one feature."""
    row, me = mc.group_id(0), mc.local_id(0)
    query, weights = mc.shared(HEAD, np.float32), mc.shared(HEAD, np.float32)
    query[me] = queries[row, me] / math.sqrt(HEAD)
    mc.barrier()
    top, total, mixed = np.float32(-1e30), 0.0, 0.0
    for first in range(0, len(keys), HEAD):
        score = np.float32(0)
        for k in range(HEAD):
            score += query[k] * keys[first + me, k]
        new_top = max(top, mc.group_max(score))
        fade, weight = math.exp(top - new_top), math.exp(score - new_top)
        weights[me] = weight
        mc.barrier()
        top, total, mixed = new_top, total * fade + mc.group_sum(weight), mixed * fade
        for k in range(HEAD):
            mixed += weights[k] * values[first + k, me]
        mc.barrier()
    out[row, me] = mixed / total


def nearest_image(offsets, box):
    return offsets - box * np.rint(offsets / box)


def crystal(side):
    """A shaken cubic lattice. Each list reaches a little past the cutoff, so that it lasts for several steps."""
    spacing, shape = 1.1, (side,) * 3
    box, sites = spacing * side, np.indices(shape).reshape(3, -1).T
    position = np.float32((sites + 0.5) * spacing) + uniform(1, sites.shape, -0.1, 0.1)
    steps = [step for step in itertools.product(range(-2, 3), repeat=3) if any(step)]
    nearby = np.stack([np.ravel_multi_index((sites + step).T, shape, mode="wrap") for step in steps], 1)
    listed = np.linalg.norm(nearest_image(position[:, None] - position[nearby], box), axis=-1) < CUTOFF + 0.3
    counts = listed.sum(1, np.int32)
    neighbours = np.take_along_axis(nearby, np.argsort(~listed, stable=True), 1)[:, : counts.max()]
    return [box, position, counts, neighbours.astype(np.int32), zeros(side**3, 3)]


def projections(n):
    angles = np.linspace(0, np.pi, 180, endpoint=False, dtype=np.float32)
    return [np.cos(angles), np.sin(angles), uniform(1, (180, 3 * n // 2)), zeros(n, n)]


def recurrent_layer(n):
    return [uniform(1, (n, 4, 1024), -4, 4), uniform(2, (4, 1024), -1, 1), uniform(3, (n, 1024), -2, 2)]


def quantised_layer(n):
    weights = np.random.default_rng(1).integers(-127, 128, (n, 4096), np.int8)
    return [weights, uniform(2, (n, 4096 // RUN), 0.001, 0.002), uniform(3, 4096, -1, 1), zeros(n)]


def diffusion_systems(n):
    """An implicit step of diffusion along insulated rods."""
    coupling = np.pad(uniform(1, (n, BLOCK - 1), 10, 40), ((0, 0), (1, 1)))
    lower, upper = -coupling[:, :-1], -coupling[:, 1:]
    return [lower, 1 - lower - upper, upper, uniform(2, (n, BLOCK)), zeros(n, BLOCK)]


def tokens(n):
    return [uniform(1, (n, HEAD), -2, 2), uniform(2, (512, HEAD), -2, 2), uniform(3, (512, HEAD)), zeros(n, HEAD)]


def lennard_jones_reference(box, position, counts, neighbours, out):
    offsets = nearest_image(position[:, None].astype(np.float64) - position[neighbours], box)
    distance = np.linalg.norm(offsets, axis=-1)
    acts = (np.arange(neighbours.shape[1]) < counts[:, None]) & (distance < CUTOFF)
    return np.einsum("ik,ikd->id", acts * (48 * distance**-14 - 24 * distance**-8), offsets)


def kepler_reference(mean_anomaly, eccentricity, out):
    mean, e = np.array([mean_anomaly, eccentricity], np.float64)
    angle = np.pi * np.sign(mean)
    for _ in range(10):
        angle -= (angle - e * np.sin(angle) - mean) / (1 - e * np.cos(angle))
    return np.array([np.cos(angle) - e, np.sqrt(1 - e * e) * np.sin(angle)])


def median_reference(image, out):
    return np.sort(np.lib.stride_tricks.sliding_window_view(image, (3, 3)).reshape(*out.shape, 9))[..., 4]


def back_projection_reference(cos, sin, sinogram, out):
    y, x = np.indices(out.shape) - 0.5 * np.reshape(out.shape, (2, 1, 1))
    bins = np.arange(sinogram.shape[1]) - 0.5 * sinogram.shape[1]
    smears = (np.interp(x * c + y * s, bins, view) for c, s, view in zip(cos, sin, sinogram, strict=True))
    return sum(smears) * np.pi / len(sinogram)


def lstm_reference(gates, bias, cell, out):
    admit, keep, candidate, emit = np.moveaxis(gates.astype(np.float64) + bias, 1, 0)
    state = cell / (1 + np.exp(-keep)) + np.tanh(candidate) / (1 + np.exp(-admit))
    return np.array([state, np.tanh(state) / (1 + np.exp(-emit))])


def tridiagonal_reference(lower, diagonal, upper, rhs, out):
    a, b, c, d = np.array([lower.T, diagonal.T, upper.T, rhs.T], np.float64)
    for i in range(1, len(b)):
        b[i] -= a[i] / b[i - 1] * c[i - 1]
        d[i] -= a[i] / b[i - 1] * d[i - 1]
    for i in reversed(range(len(b) - 1)):
        d[i] -= c[i] / b[i + 1] * d[i + 1]
    return (d / b).T


def sobel_reference(image, out):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    stencil = np.outer([1.0, 2.0, 1.0], [-1, 0, 1])
    return np.hypot(*(np.einsum("ijyx,yx->ij", windows, weights) for weights in (stencil, stencil.T)))


def attention_reference(queries, keys, values, out):
    weights = np.exp(queries.astype(np.float64) @ keys.T / math.sqrt(HEAD))
    return weights @ values / weights.sum(1, keepdims=True)


WORKLOADS = {
    "lennard_jones": Workload(
        lennard_jones, 32, lambda n: (crystal(n), {"grid": n**3}), lennard_jones_reference, strays=1e-3
    ),
    "kepler_orbits": Workload(
        kepler_orbits,
        2**20,
        lambda n: ([uniform(1, n, -math.pi, math.pi), uniform(2, n, 0, 0.8), zeros(2, n)], {"grid": n}),
        kepler_reference,
    ),
    "median_filter": Workload(
        median_filter,
        2048,
        lambda n: ([photograph(n + 2), zeros(n, n, dtype=np.uint8)], {"grid": (n, n)}),
        median_reference,
    ),
    "back_projection": Workload(
        back_projection, 256, lambda n: (projections(n), {"grid": (n, n)}), back_projection_reference
    ),
    "lstm_cell": Workload(
        lstm_cell, 512, lambda n: ([*recurrent_layer(n), zeros(2, n, 1024)], {"grid": (n, 1024)}), lstm_reference
    ),
    "quantised_linear": Workload(
        quantised_linear,
        4096,
        lambda n: (quantised_layer(n), {"grid": n}),
        lambda weights, scales, x, out: (weights * scales.astype(np.float64).repeat(RUN, 1)) @ x,
    ),
}

GROUP_WORKLOADS = {
    "tridiagonal_solve": Workload(
        tridiagonal_solve,
        4096,
        lambda n: (diffusion_systems(n), {"grid": n * BLOCK, "group": BLOCK}),
        tridiagonal_reference,
    ),
    "tiled_sobel": Workload(
        tiled_sobel,
        2048,
        lambda n: ([np.float32(photograph(n)) / 255, zeros(n, n)], {"grid": (n, n), "group": (TILE, TILE)}),
        sobel_reference,
    ),
    "attention": Workload(
        attention, 512, lambda n: (tokens(n), {"grid": n * HEAD, "group": HEAD}), attention_reference
    ),
}
