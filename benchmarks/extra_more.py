"""More kernels for the set `extra`, and the barrier kernels of `extra_groups`."""

import math

import numpy as np

import manycore as mc
from benchmarks.workloads import Workload, uniform, zeros

BLOCK = 256
TILE = 16


def sparse_matvec(starts, columns, values, x, out):
    row = mc.global_id(0)
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


def fir_filter(signal, taps, out):
    i = mc.global_id(0)
    total = 0.0
    for k in range(len(taps)):
        total += taps[k] * signal[i + k]
    out[i] = total


def rotate_image(cos, sin, image, out):
    row, col = mc.global_id(0), mc.global_id(1)
    rows, cols = image.shape
    dy, dx = np.float32(row) - 0.5 * rows, np.float32(col) - 0.5 * cols
    y = cos * dy - sin * dx + 0.5 * rows
    x = sin * dy + cos * dx + 0.5 * cols
    if 0 <= y < rows - 1 and 0 <= x < cols - 1:
        top, left = int(y), int(x)
        down, across = y - top, x - left
        upper = image[top, left] * (1 - across) + image[top, left + 1] * across
        lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
        out[row, col] = upper * (1 - down) + lower * down
    else:
        out[row, col] = 0


def haversine(lat1, lon1, lat2, lon2, out):
    i = mc.global_id(0)
    north = math.sin(0.5 * (lat2[i] - lat1[i]))
    east = math.sin(0.5 * (lon2[i] - lon1[i]))
    chord = north * north + math.cos(lat1[i]) * math.cos(lat2[i]) * east * east
    out[i] = 12742.0 * math.asin(math.sqrt(chord))


def random_walk(steps, seeds, out):
    i = mc.global_id(0)
    state = seeds[i]
    position = furthest = np.int32(0)
    for _ in range(steps):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
        if state & 1:
            position += 1
        else:
            position -= 1
        furthest = max(furthest, abs(position))
    out[i] = furthest


def block_scan(x, out):
    me = mc.local_id(0)
    sums = mc.shared(BLOCK, np.float32)
    total = x[mc.global_id(0)]
    reach = 1
    while reach < BLOCK:
        sums[me] = total
        mc.barrier()
        if me >= reach:
            total += sums[me - reach]
        mc.barrier()
        reach *= 2
    out[mc.global_id(0)] = total


def tiled_transpose(a, out):
    row, col = mc.local_id(0), mc.local_id(1)
    tile = mc.shared((TILE, TILE + 1), np.float32)
    tile[row, col] = a[mc.global_id(0), mc.global_id(1)]
    mc.barrier()
    out[mc.group_id(1) * TILE + row, mc.group_id(0) * TILE + col] = tile[col, row]


def bitonic_sort(x, out):
    me = mc.local_id(0)
    keys = mc.shared(BLOCK, np.float32)
    mine = x[mc.global_id(0)]
    run = 2
    while run <= BLOCK:
        gap = run // 2
        while gap > 0:
            keys[me] = mine
            mc.barrier()
            other = keys[me ^ gap]
            keeps_smaller = ((me & run) == 0) == ((me & gap) == 0)
            mine = min(mine, other) if keeps_smaller else max(mine, other)
            mc.barrier()
            gap //= 2
        run *= 2
    out[mc.global_id(0)] = mine


def sparse_matrix(n):
    """Rows of 4 to 40 entries near the diagonal, as a mesh gives."""
    rng = np.random.default_rng(1)
    lengths = rng.integers(4, 41, n)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    columns = (np.repeat(np.arange(n), lengths) + rng.integers(-2000, 2000, starts[-1])) % n
    return [starts.astype(np.int32), columns.astype(np.int32), uniform(2, len(columns)), uniform(3, n), zeros(n)]


def smooth_image(n):
    rows, cols = np.indices((n, n), dtype=np.float32)
    return np.sin(rows / 97) * np.cos(cols / 61) + 2


def places(n):
    return [uniform(seed, n, -1.2, 1.2) for seed in range(4)]


def walk_seeds(n):
    return np.random.default_rng(1).integers(1, 2**32, n, np.uint32)


def rotate_reference(cos, sin, image, out):
    rows, cols = image.shape
    dy, dx = np.indices(out.shape) - 0.5 * np.reshape(image.shape, (2, 1, 1))
    y, x = cos * dy - sin * dx + 0.5 * rows, sin * dy + cos * dx + 0.5 * cols
    inside = (y >= 0) & (y < rows - 1) & (x >= 0) & (x < cols - 1)
    top, left = np.where(inside, [y, x], 0).astype(int)
    down, across = y - top, x - left
    upper = image[top, left] * (1 - across) + image[top, left + 1] * across
    lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
    return np.where(inside, upper * (1 - down) + lower * down, 0)


def haversine_reference(lat1, lon1, lat2, lon2, out):
    lat1, lon1, lat2, lon2 = np.array([lat1, lon1, lat2, lon2], np.float64)
    chord = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(chord))


def random_walk_reference(steps, seeds, out):
    state, position, furthest = seeds.copy(), np.zeros_like(out), np.zeros_like(out)
    for _ in range(steps):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
        position += np.where(state & 1, 1, -1)
        furthest = np.maximum(furthest, np.abs(position))
    return furthest


WORKLOADS = {
    "sparse_matvec": Workload(
        sparse_matvec,
        2**18,
        lambda n: (sparse_matrix(n), {"grid": n}),
        lambda starts, columns, values, x, out: np.add.reduceat(values.astype(np.float64) * x[columns], starts[:-1]),
    ),
    "fir_filter": Workload(
        fir_filter,
        2**21,
        lambda n: ([uniform(1, n + 62), uniform(2, 63), zeros(n)], {"grid": n}),
        lambda signal, taps, out: np.correlate(signal.astype(np.float64), taps),
    ),
    "rotate_image": Workload(
        rotate_image,
        2048,
        lambda n: ([math.cos(0.3), math.sin(0.3), smooth_image(n), zeros(n, n)], {"grid": (n, n)}),
        rotate_reference,
        strays=1e-5,
    ),
    "haversine": Workload(haversine, 2**21, lambda n: ([*places(n), zeros(n)], {"grid": n}), haversine_reference),
    "random_walk": Workload(
        random_walk,
        2**16,
        lambda n: ([1000, walk_seeds(n), zeros(n, dtype=np.int32)], {"grid": n}),
        random_walk_reference,
    ),
}

GROUP_WORKLOADS = {
    "block_scan": Workload(
        block_scan,
        2**23,
        lambda n: ([uniform(1, n), zeros(n)], {"grid": n, "group": BLOCK}),
        lambda x, out: x.reshape(-1, BLOCK).cumsum(1, np.float64).ravel(),
    ),
    "tiled_transpose": Workload(
        tiled_transpose,
        3200,
        lambda n: ([uniform(1, (n, n)), zeros(n, n)], {"grid": (n, n), "group": (TILE, TILE)}),
        lambda a, out: a.T.copy(),
    ),
    "bitonic_sort": Workload(
        bitonic_sort,
        2**20,
        lambda n: ([uniform(1, n), zeros(n)], {"grid": n, "group": BLOCK}),
        lambda x, out: np.sort(x.reshape(-1, BLOCK)).ravel(),
    ),
}
