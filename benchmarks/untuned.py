"""Kernels that the compiler is not tuned on. Whoever tunes it should neither read nor profile these.

Once a change is made for the sake of one of them, move that one to a tuned set and write a new one here.
"""

import math

import numpy as np

import manycore as mc
from benchmarks.workloads import BLOCK, TILE, Workload, uniform, zeros

EAST = (0, 1, 0, -1, 0, 1, -1, -1, 1)
NORTH = (0, 0, 1, 0, -1, 1, 1, -1, -1)
SHARES = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)
LIGHT = (0.48, 0.6, -0.64)
PATCH = 64
POINTS = 2 * BLOCK


def lattice_boltzmann(omega, f, out):
    """One step of streaming and collision on a D2Q9 lattice. `f` has a border of ghost cells."""
    row, col = mc.global_id(0) + 1, mc.global_id(1) + 1
    arriving = mc.local(9, np.float32)
    density = ux = uy = 0.0
    for k in range(9):
        arriving[k] = f[k, row - NORTH[k], col - EAST[k]]
        density += arriving[k]
        ux += arriving[k] * EAST[k]
        uy += arriving[k] * NORTH[k]
    ux, uy = ux / density, uy / density
    for k in range(9):
        along = 3 * (EAST[k] * ux + NORTH[k] * uy)
        settled = SHARES[k] * density * (1 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy))
        out[k, row, col] = arriving[k] + omega * (settled - arriving[k])


def growth(prey, hunters, births):
    return prey * (births - 0.4 * hunters), hunters * (0.1 * prey - 0.4)


def runge_kutta(steps, dt, births, initial, out):
    """An ensemble of predator and prey systems."""
    i = mc.global_id(0)
    x, y = initial[0, i], initial[1, i]
    for _ in range(steps):
        x1, y1 = growth(x, y, births[i])
        x2, y2 = growth(x + 0.5 * dt * x1, y + 0.5 * dt * y1, births[i])
        x3, y3 = growth(x + 0.5 * dt * x2, y + 0.5 * dt * y2, births[i])
        x4, y4 = growth(x + dt * x3, y + dt * y3, births[i])
        x = x + dt / 6 * (x1 + 2 * x2 + 2 * x3 + x4)
        y = y + dt / 6 * (y1 + 2 * y2 + 2 * y3 + y4)
    out[0, i], out[1, i] = x, y


def distance_to(sphere, origin, ray):
    """How far the ray goes before it meets the sphere. Negative if it never does."""
    x, y, z = sphere[0] - origin[0], sphere[1] - origin[1], sphere[2] - origin[2]
    along = x * ray[0] + y * ray[1] + z * ray[2]
    x, y, z = x - along * ray[0], y - along * ray[1], z - along * ray[2]
    inside = sphere[3] * sphere[3] - (x * x + y * y + z * z)
    if inside < 0:
        return -1.0
    return along - math.sqrt(inside)


def trace_spheres(spheres, out):
    row, col = mc.global_id(0), mc.global_id(1)
    u, v = np.float32(col) / out.shape[1] - 0.5, 0.5 - np.float32(row) / out.shape[0]
    scale = 1 / math.sqrt(u * u + v * v + 1)
    ray = (u * scale, v * scale, scale)
    hit, depth = -1, np.float32(1e30)
    for s in range(len(spheres)):
        distance = distance_to(spheres[s], (0, 0, 0), ray)
        if 0 < distance < depth:
            hit, depth = s, distance
    if hit < 0:
        out[row, col] = 0.1
        return
    point = (depth * ray[0], depth * ray[1], depth * ray[2])
    ball = spheres[hit]
    lit = (point[0] - ball[0]) * LIGHT[0] + (point[1] - ball[1]) * LIGHT[1] + (point[2] - ball[2]) * LIGHT[2]
    for s in range(len(spheres)):
        if s != hit and distance_to(spheres[s], point, LIGHT) > 0:
            lit = 0.0
            break
    out[row, col] = 0.3 + 0.7 * max(lit / ball[3], 0.0)


def rgb_to_hsv(image, out):
    row, col = mc.global_id(0), mc.global_id(1)
    red = np.float32(image[row, col, 0])
    green = np.float32(image[row, col, 1])
    blue = np.float32(image[row, col, 2])
    value = max(red, green, blue)
    chroma = value - min(red, green, blue)
    if chroma == 0:
        hue = 0.0
    elif value == red:
        hue = (green - blue) / chroma
    elif value == green:
        hue = 2 + (blue - red) / chroma
    else:
        hue = 4 + (red - green) / chroma
    out[row, col, 0] = (hue + 6 if hue < 0 else hue) / 6
    out[row, col, 1] = chroma / value if value > 0 else 0.0
    out[row, col, 2] = value / 255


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


def patch_histograms(image, out):
    """A histogram for each patch of an image, as adaptive equalisation needs."""
    me = mc.local_id(0) * TILE + mc.local_id(1)
    counts = mc.shared(256, np.int32)
    counts[me] = 0
    mc.barrier()
    top, left = mc.group_id(0) * PATCH, mc.group_id(1) * PATCH
    for row in range(mc.local_id(0), PATCH, TILE):
        for col in range(mc.local_id(1), PATCH, TILE):
            mc.atomic_add(counts, image[top + row, left + col], 1)
    mc.barrier()
    out[mc.group_id(0), mc.group_id(1), me] = counts[me]


def layer_norm(x, gain, bias, out):
    row, me, width = mc.group_id(0), mc.local_id(0), x.shape[1]
    total = np.float32(0)
    for j in range(me, width, BLOCK):
        total += x[row, j]
    mean = mc.group_sum(total) / width
    squares = np.float32(0)
    for j in range(me, width, BLOCK):
        squares += (x[row, j] - mean) ** 2
    scale = 1 / math.sqrt(mc.group_sum(squares) / width + 1e-5)
    for j in range(me, width, BLOCK):
        out[row, j] = (x[row, j] - mean) * scale * gain[j] + bias[j]


def batched_fft(twiddles, x, out):
    """Stockham's radix-2 transform of each row."""
    row, me = mc.group_id(0), mc.local_id(0)
    data = mc.shared(POINTS, np.complex64)
    even, odd = x[row, me], x[row, me + BLOCK]
    span = 1
    while span < POINTS:
        k = me & (span - 1)
        odd *= twiddles[k * (BLOCK // span)]
        data[2 * me - k] = even + odd
        data[2 * me - k + span] = even - odd
        mc.barrier()
        even, odd = data[me], data[me + BLOCK]
        mc.barrier()
        span *= 2
    out[row, me], out[row, me + BLOCK] = even, odd


def lattice(n):
    f = uniform(1, (9, n + 2, n + 2), 0.9, 1.1) * np.float32(SHARES)[:, None, None]
    return [1.2, f, np.zeros_like(f)]


def scene():
    return np.stack([uniform(1, 32, -2, 2), uniform(2, 32, -2, 2), uniform(3, 32, 4, 7), uniform(4, 32, 0.25, 0.6)], 1)


def photograph(n, *channels):
    """Slow changes of tone under a little noise."""
    rows, cols = np.indices((n, n), dtype=np.float32)
    tones = [np.sin(rows / (50 + 23 * c) + c) * np.cos(cols / (90 - 17 * c)) for c in range(math.prod(channels))]
    noise = uniform(1, (n, n, *channels), -12, 12)
    return (128 + 110 * np.stack(tones, -1).reshape(noise.shape) + noise).astype(np.uint8)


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


def signals(n):
    twiddles = np.exp(-2j * np.pi * np.arange(BLOCK) / POINTS).astype(np.complex64)
    return [twiddles, uniform(1, (n, 2 * POINTS), -1, 1).view(np.complex64), zeros(n, POINTS, dtype=np.complex64)]


def lattice_reference(omega, f, out):
    arriving = np.array([np.roll(f[k], (NORTH[k], EAST[k]), (0, 1))[1:-1, 1:-1] for k in range(9)], np.float64)
    east, north, shares = np.reshape([EAST, NORTH, SHARES], (3, 9, 1, 1))
    density = arriving.sum(0)
    ux, uy = (arriving * east).sum(0) / density, (arriving * north).sum(0) / density
    along = east * ux + north * uy
    settled = shares * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
    return np.pad(arriving + omega * (settled - arriving), ((0, 0), (1, 1), (1, 1)))


def runge_kutta_reference(steps, dt, births, initial, out):
    def slope(state):
        return np.array(growth(*state, births))

    state = initial.astype(np.float64)
    for _ in range(steps):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + dt * k3))
    return state


def trace_reference(spheres, out):
    def distances(sphere, origins, rays):
        offsets = sphere[:3] - origins
        along = (offsets * rays).sum(-1)
        inside = sphere[3] ** 2 - (offsets**2).sum(-1) + along**2
        return np.where(inside < 0, -1, along - np.sqrt(np.abs(inside)))

    spheres = spheres.astype(np.float64)
    rows, cols = np.indices(out.shape)
    rays = np.stack([cols / out.shape[1] - 0.5, 0.5 - rows / out.shape[0], np.ones(out.shape)], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    hit, depth = np.full(out.shape, -1), np.full(out.shape, 1e30)
    for s, sphere in enumerate(spheres):
        distance = distances(sphere, 0, rays)
        nearer = (distance > 0) & (distance < depth)
        hit[nearer], depth[nearer] = s, distance[nearer]
    points = depth[..., None] * rays
    lit = (points - spheres[hit, :3]) @ LIGHT / spheres[hit, 3]
    for s, sphere in enumerate(spheres):
        lit[(hit != s) & (distances(sphere, points, LIGHT) > 0)] = 0
    return np.where(hit < 0, 0.1, 0.3 + 0.7 * np.maximum(lit, 0))


def hsv_reference(image, out):
    red, green, blue = colours = np.moveaxis(image, -1, 0).astype(np.float64)
    value, chroma = colours.max(0), np.ptp(colours, axis=0)
    turn = np.select([value == red, value == green], [green - blue, 2 * chroma + blue - red], 4 * chroma + red - green)
    return np.stack([turn / np.maximum(chroma, 1) % 6 / 6, chroma / np.maximum(value, 1), value / 255], -1)


def conv_reference(x, weights, bias, out):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), weights.shape[2:], (1, 2))
    return np.maximum(np.tensordot(weights, windows, ((1, 2, 3), (0, 3, 4))) + bias[:, None, None], 0)


def forest_reference(roots, feature, value, left, right, samples, out):
    nodes = np.tile(roots, (len(samples), 1))
    while (inner := feature[nodes] >= 0).any():
        below = np.take_along_axis(samples, feature[nodes], 1) < value[nodes]
        nodes = np.where(inner, np.where(below, left[nodes], right[nodes]), nodes)
    return value[nodes].sum(1, np.float64)


def histograms_reference(image, out):
    rows, cols = np.indices(image.shape) // PATCH
    return np.bincount(np.ravel_multi_index((rows, cols, image), out.shape).ravel(), None, out.size).reshape(out.shape)


def layer_norm_reference(x, gain, bias, out):
    x = x.astype(np.float64)
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias


WORKLOADS = {
    "lattice_boltzmann": Workload(lattice_boltzmann, 1024, lambda n: (lattice(n), {"grid": (n, n)}), lattice_reference),
    "runge_kutta": Workload(
        runge_kutta,
        2**16,
        lambda n: ([200, 0.05, uniform(1, n, 0.8, 1.4), uniform(2, (2, n), 2, 6), zeros(2, n)], {"grid": n}),
        runge_kutta_reference,
    ),
    "trace_spheres": Workload(
        trace_spheres, 1024, lambda n: ([scene(), zeros(n, n)], {"grid": (n, n)}), trace_reference, strays=1e-3
    ),
    "rgb_to_hsv": Workload(
        rgb_to_hsv, 2048, lambda n: ([photograph(n, 3), zeros(n, n, 3)], {"grid": (n, n)}), hsv_reference
    ),
    "conv_layer": Workload(conv_layer, 128, lambda n: (layer(n), {"grid": (32, n, n)}), conv_reference),
    "decision_forest": Workload(decision_forest, 2**15, lambda n: (forest(n), {"grid": n}), forest_reference),
}

GROUP_WORKLOADS = {
    "patch_histograms": Workload(
        patch_histograms,
        32,
        lambda n: (
            [photograph(n * PATCH), zeros(n, n, 256, dtype=np.int32)],
            {"grid": (n * TILE, n * TILE), "group": (TILE, TILE)},
        ),
        histograms_reference,
    ),
    "layer_norm": Workload(
        layer_norm,
        4096,
        lambda n: (
            [uniform(1, (n, 1024), -2, 3), uniform(2, 1024, 0.5, 1.5), uniform(3, 1024), zeros(n, 1024)],
            {"grid": n * BLOCK, "group": BLOCK},
        ),
        layer_norm_reference,
    ),
    "batched_fft": Workload(
        batched_fft,
        2048,
        lambda n: (signals(n), {"grid": n * BLOCK, "group": BLOCK}),
        lambda twiddles, x, out: np.fft.fft(x.astype(np.complex128)),
    ),
}
