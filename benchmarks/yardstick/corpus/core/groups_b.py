"""Groups with shared memory and barriers: tiles with halos, merges, aggregation and small solvers."""

import math

import numpy as np
from inputs import uniform, workload, zeros

import manycore as mc

NODES = 8
CLOUD = 1024
TEAM = 128
TILE = 16
BATCH = TILE * TILE
ROWS = 32
COLUMNS = 16


def _spectral_laplacian_inputs():
    n = 800
    shape = (n, NODES, NODES, NODES)
    arguments = [uniform(1, shape, -1, 1, np.float64), uniform(2, (NODES, NODES), -1, 1, np.float64)]
    arguments += [uniform(3, (n, 3, NODES, NODES, NODES), 0.5, 1.5, np.float64), zeros(shape, np.float64)]
    return arguments, {"grid": (n * NODES, NODES, NODES), "group": (NODES, NODES, NODES)}


@workload(_spectral_laplacian_inputs)
def spectral_laplacian(u, derivative, metric, out):
    """The spectral-element Laplacian by tensor contractions, an element to each group."""
    d = mc.shared((NODES, NODES), np.float64)
    field = mc.shared((NODES, NODES, NODES), np.float64)
    flux = mc.shared((3, NODES, NODES, NODES), np.float64)
    e = mc.group_id(0)
    k, j, i = mc.local_id(0), mc.local_id(1), mc.local_id(2)
    if k == 0:
        d[j, i] = derivative[j, i]
    field[k, j, i] = u[e, k, j, i]
    mc.barrier()
    ur = us = ut = np.float64(0)
    for m in range(NODES):
        ur += d[i, m] * field[k, j, m]
        us += d[j, m] * field[k, m, i]
        ut += d[k, m] * field[m, j, i]
    flux[0, k, j, i] = metric[e, 0, k, j, i] * ur
    flux[1, k, j, i] = metric[e, 1, k, j, i] * us
    flux[2, k, j, i] = metric[e, 2, k, j, i] * ut
    mc.barrier()
    total = np.float64(0)
    for m in range(NODES):
        total += d[m, i] * flux[0, k, j, m] + d[m, j] * flux[1, k, m, i] + d[m, k] * flux[2, m, j, i]
    out[e, k, j, i] = total


def _farthest_points_inputs():
    n = 48
    return [uniform(1, (n, CLOUD, 3), -1, 1), zeros((n, 64), np.int32)], {"grid": n * TEAM, "group": TEAM}


@workload(_farthest_points_inputs, strays=0.02)
def farthest_points(clouds, chosen):
    """Farthest point sampling of each cloud, with an arg-max reduction for each sample."""
    gap = mc.shared(CLOUD, np.float32)
    best = mc.shared(TEAM, np.float32)
    best_index = mc.shared(TEAM, np.int32)
    b = mc.group_id(0)
    t = mc.local_id(0)
    for p in range(t, CLOUD, TEAM):
        gap[p] = 1e30
    last = 0
    for sample in range(chosen.shape[1]):
        if t == 0:
            chosen[b, sample] = last
        x, y, z = clouds[b, last, 0], clouds[b, last, 1], clouds[b, last, 2]
        farthest = np.float32(-1)
        which = 0
        for p in range(t, CLOUD, TEAM):
            d = (clouds[b, p, 0] - x) ** 2 + (clouds[b, p, 1] - y) ** 2 + (clouds[b, p, 2] - z) ** 2
            d = min(d, gap[p])
            gap[p] = d
            if d > farthest:
                farthest = d
                which = p
        best[t] = farthest
        best_index[t] = which
        mc.barrier()
        half = TEAM // 2
        while half > 0:
            if t < half and best[t + half] > best[t]:
                best[t] = best[t + half]
                best_index[t] = best_index[t + half]
            mc.barrier()
            half //= 2
        last = int(best_index[0])
        mc.barrier()


def _blend_splats_inputs():
    h, w, n = 160, 192, 6000
    centres = uniform(1, (n, 2), 0, [w, h])
    conics = uniform(2, (n, 4), [0.05, -0.03, 0.05, 0.1], [0.3, 0.03, 0.3, 0.9])
    y, x = np.indices((h // TILE, w // TILE)).reshape(2, -1, 1) * TILE + TILE / 2
    tiles, members = np.nonzero((abs(centres[:, 0] - x) < 18) & (abs(centres[:, 1] - y) < 18))
    starts = np.searchsorted(tiles, np.arange(len(x) + 1)).astype(np.int32)
    arguments = [starts, members.astype(np.int32), centres, conics, uniform(3, (n, 3)), zeros((h, w, 3))]
    return arguments, {"grid": (h, w), "group": (TILE, TILE)}


@workload(_blend_splats_inputs, strays=0.002)
def blend_splats(starts, members, centres, conics, colours, image):
    """Gaussian splatting: each tile fetches its splats in batches, and blends front to back."""
    ids = mc.shared(BATCH, np.int32)
    centre = mc.shared((BATCH, 2), np.float32)
    conic = mc.shared((BATCH, 4), np.float32)
    y, x = mc.global_id(0), mc.global_id(1)
    t = mc.local_id(0) * TILE + mc.local_id(1)
    tile = mc.group_id(0) * mc.num_groups(1) + mc.group_id(1)
    end = int(starts[tile + 1])
    r = g = b = np.float32(0)
    clear = np.float32(1)
    for first in range(int(starts[tile]), end, BATCH):
        mc.barrier()
        if first + t < end:
            splat = members[first + t]
            ids[t] = splat
            for c in range(2):
                centre[t, c] = centres[splat, c]
            for c in range(4):
                conic[t, c] = conics[splat, c]
        mc.barrier()
        for k in range(min(BATCH, end - first)):
            if clear < 0.001:
                break
            dx, dy = centre[k, 0] - np.float32(x), centre[k, 1] - np.float32(y)
            power = -0.5 * (conic[k, 0] * dx * dx + conic[k, 2] * dy * dy) - conic[k, 1] * dx * dy
            if power < -6:
                continue
            alpha = min(conic[k, 3] * math.exp(power), 0.99)
            r += colours[ids[k], 0] * alpha * clear
            g += colours[ids[k], 1] * alpha * clear
            b += colours[ids[k], 2] * alpha * clear
            clear *= 1 - alpha
    image[y, x, 0] = r
    image[y, x, 1] = g
    image[y, x, 2] = b


def _gram_schmidt_inputs():
    n = 600
    arguments = [uniform(1, (n, ROWS, COLUMNS), -1, 1, np.float64), zeros((n, ROWS, COLUMNS), np.float64)]
    return [*arguments, zeros((n, COLUMNS, COLUMNS), np.float64)], {"grid": n * ROWS, "group": ROWS}


@workload(_gram_schmidt_inputs)
def gram_schmidt(a, q, r):
    """QR by modified Gram-Schmidt: items take columns for the products, then rows for the update."""
    work = mc.shared((ROWS, COLUMNS), np.float64)
    dots = mc.shared(COLUMNS, np.float64)
    b = mc.group_id(0)
    t = mc.local_id(0)
    for j in range(COLUMNS):
        work[t, j] = a[b, t, j]
    mc.barrier()
    for k in range(COLUMNS):
        if k <= t < COLUMNS:
            total = np.float64(0)
            for i in range(ROWS):
                total += work[i, k] * work[i, t]
            dots[t] = total
        mc.barrier()
        norm = math.sqrt(dots[k])
        if k <= t < COLUMNS:
            r[b, k, t] = dots[t] / norm
        unit = work[t, k] / norm
        q[b, t, k] = unit
        for j in range(k + 1, COLUMNS):
            work[t, j] -= unit * dots[j] / norm
        mc.barrier()
