"""Kernels that were written blind, with hand-written peers. The compiler has since been tuned on them."""

import math

import numpy as np

import manycore as mc
from benchmarks.pictures import photograph
from benchmarks.workloads import BLOCK, TILE, Workload, uniform, zeros

GRAVITY = 9.81
WINDOW, SHIFTS = 5, 24
SECTIONS = 4
STEPS = BLOCK - 1
READ = 128
MATCH, MISMATCH, GAP = 2, -3, 4

Matrix = mc.Array[np.float32, (4, 4)]


def flux(before, after):
    """Rusanov's flux through a face. Each side has a depth, a momentum through the face and one along it."""
    (h1, p1, q1), (h2, p2, q2) = before, after
    u1, u2 = p1 / h1, p2 / h2
    speed = max(abs(u1) + math.sqrt(GRAVITY * h1), abs(u2) + math.sqrt(GRAVITY * h2))
    mass = p1 + p2 - speed * (h2 - h1)
    through = p1 * u1 + p2 * u2 + 0.5 * GRAVITY * (h1 * h1 + h2 * h2) - speed * (p2 - p1)
    along = q1 * u1 + q2 * u2 - speed * (q2 - q1)
    return 0.5 * mass, 0.5 * through, 0.5 * along


def shallow_water(dt_over_dx, h, hu, hv, out):
    """One finite-volume step. The inputs have a border of ghost cells."""
    i, j = mc.global_id(0) + 1, mc.global_id(1) + 1
    west = flux((h[i, j - 1], hu[i, j - 1], hv[i, j - 1]), (h[i, j], hu[i, j], hv[i, j]))
    east = flux((h[i, j], hu[i, j], hv[i, j]), (h[i, j + 1], hu[i, j + 1], hv[i, j + 1]))
    south = flux((h[i - 1, j], hv[i - 1, j], hu[i - 1, j]), (h[i, j], hv[i, j], hu[i, j]))
    north = flux((h[i, j], hv[i, j], hu[i, j]), (h[i + 1, j], hv[i + 1, j], hu[i + 1, j]))
    out[0, i - 1, j - 1] = h[i, j] - dt_over_dx * (east[0] - west[0] + north[0] - south[0])
    out[1, i - 1, j - 1] = hu[i, j] - dt_over_dx * (east[1] - west[1] + north[2] - south[2])
    out[2, i - 1, j - 1] = hv[i, j] - dt_over_dx * (east[2] - west[2] + north[1] - south[1])


def kalman_tracks(motion: Matrix, drift: Matrix, sightings, variances, out):
    """The last position and velocity of each target in a plane, from noisy sightings of its position."""
    track = mc.global_id(0)
    state = np.zeros(4, np.float32)
    covariance = 10 * np.eye(4, dtype=np.float32)
    for step in range(len(sightings)):
        state = motion @ state
        covariance = motion @ covariance @ motion.T + drift
        noise = variances[step, track] * np.eye(2, dtype=np.float32)
        gain = covariance[:, :2] @ np.linalg.inv(covariance[:2, :2] + noise)
        state += gain @ (sightings[step, track, :2] - state[:2])
        covariance -= gain @ covariance[:2]
    out[track] = state


def embedding_bag(table, starts, ids, weights, out):
    """The weighted sum of the table's rows for each bag of ids."""
    bag, feature = mc.global_id(0), mc.global_id(1)
    total = 0.0
    for k in range(starts[bag], starts[bag + 1]):
        total += weights[k] * table[ids[k], feature]
    out[bag, feature] = total


def stereo_disparity(left, right, out):
    """The shift at which each window of one picture differs least from the other picture."""
    row, col = mc.global_id(0), mc.global_id(1)
    best, least = 0, 256 * WINDOW**2
    for shift in range(SHIFTS):
        cost = 0
        for dy in range(WINDOW):
            for dx in range(WINDOW):
                cost += abs(int(left[row + dy, col + dx]) - int(right[row + dy, col + dx + shift]))
        if cost < least:
            best, least = shift, cost
    out[row, col] = best


def biquad_cascade(sections, recording, out):
    """A recursive filter down each channel. A section is b0, b1, b2, a1 and a2."""
    channel = mc.global_id(0)
    delays = mc.local((SECTIONS, 2), np.float32)
    for t in range(len(recording)):
        x = recording[t, channel]
        for s in range(SECTIONS):
            y = sections[s, 0] * x + delays[s, 0]
            delays[s, 0] = sections[s, 1] * x - sections[s, 3] * y + delays[s, 1]
            delays[s, 1] = sections[s, 2] * x - sections[s, 4] * y
            x = y
        out[t, channel] = x


def edge_triangles(starts, neighbours, edges, out):
    """How many triangles each edge of a graph is in, by merging the sorted neighbours of its ends."""
    edge = mc.global_id(0)
    u, v = edges[edge, 0], edges[edge, 1]
    i, j = starts[u], starts[v]
    count = 0
    while i < starts[u + 1] and j < starts[v + 1]:
        if neighbours[i] < neighbours[j]:
            i += 1
        elif neighbours[i] > neighbours[j]:
            j += 1
        else:
            count += 1
            i += 1
            j += 1
    out[edge] = count


def american_put(rate, vol, spot, strike, years, out):
    """One option for each group, rolled back through a binomial tree. An item holds one node of a level."""
    option, me = mc.group_id(0), mc.local_id(0)
    payoffs, values = mc.shared(2 * BLOCK, np.float32), mc.shared(BLOCK, np.float32)
    dt = years[option] / STEPS
    jump = vol * math.sqrt(dt)
    rises, discount = 0.5 + 0.5 * (rate - 0.5 * vol * vol) * dt / jump, 1 / (1 + rate * dt)
    for k in (2 * me, 2 * me + 1):
        payoffs[k] = max(strike[option] - spot[option] * math.exp((k - STEPS) * jump), 0.0)
    value = payoffs[2 * me]
    for level in range(STEPS - 1, -1, -1):
        values[me] = value
        mc.barrier()
        if me <= level:
            held = discount * (rises * values[me + 1] + (1 - rises) * value)
            value = max(held, payoffs[STEPS - level + 2 * me])
        mc.barrier()
    if me == 0:
        out[option] = value


def align_reads(reads, regions, out):
    """Smith and Waterman's score for one pair in each group. An item fills one row, a step behind the row above."""
    pair, me = mc.group_id(0), mc.local_id(0)
    latest = mc.shared(READ, np.int32)
    base, width = reads[pair, me], regions.shape[1]
    score = diagonal = best = np.int32(0)
    for wave in range(READ + width - 1):
        latest[me] = score
        mc.barrier()
        col = wave - me
        if 0 <= col < width:
            above = latest[me - 1] if me > 0 else 0
            paired = diagonal + (MATCH if base == regions[pair, col] else MISMATCH)
            score = max(0, paired, above - GAP, score - GAP)
            diagonal, best = above, max(best, score)
        mc.barrier()
    best = mc.group_max(best)
    if me == 0:
        out[pair] = best


def batched_cholesky(matrices, out):
    """The lower factor of one matrix for each group. An item holds one element."""
    which, row, col = mc.group_id(0), mc.local_id(0), mc.local_id(1)
    column = mc.shared(TILE, np.float32)
    mine = matrices[which, row, col]
    for k in range(TILE):
        if col == k:
            column[row] = mine
        mc.barrier()
        if col == k:
            mine /= math.sqrt(column[k])
        elif k < col <= row:
            mine -= column[row] * column[col] / column[k]
        mc.barrier()
    out[which, row, col] = mine if col <= row else 0.0


def choppy_lake(n):
    shape = (n + 2, n + 2)
    return [0.05, uniform(1, shape, 1, 2), uniform(2, shape, -1, 1), uniform(3, shape, -1, 1), zeros(3, n, n)]


def radar_log(n):
    """Targets that keep a steady course, seen 32 times."""
    dt, times = 0.5, np.arange(32, dtype=np.float32)[:, None, None]
    motion = np.kron([[1, dt], [0, 1]], np.eye(2))
    drift = np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], 0.1 * np.eye(2))
    variances = uniform(1, (32, n), 0.1, 1)
    errors = uniform(2, (32, n, 2), -1, 1) * np.sqrt(3 * variances[..., None])
    sightings = uniform(3, (n, 2), -5, 5) + dt * times * uniform(4, (n, 2), -1, 1) + errors
    return [np.float32(motion), np.float32(drift), sightings, variances, zeros(n, 4)]


def baskets(n):
    """Bags of 1 to 60 ids, of which a few are far more popular than the rest."""
    rng, rows = np.random.default_rng(1), 50_000
    starts = np.concatenate([[0], rng.integers(1, 61, n).cumsum()])
    ids = rng.permutation(rows)[np.int32(rows ** rng.random(starts[-1])) - 1]
    return [uniform(2, (rows, 64), -1, 1), np.int32(starts), np.int32(ids), uniform(3, len(ids)), zeros(n, 64)]


def stereo_pair(n):
    """The two views of a rolling surface."""
    side = n + WINDOW - 1
    right = photograph(side + SHIFTS - 1)[:side]
    rows, cols = np.indices((side, side))
    shifts = np.int32(0.5 * SHIFTS + (0.5 * SHIFTS - 1) * np.sin(rows / 70) * np.cos(cols / 45))
    left = right[rows, cols + shifts] + np.uint8(uniform(2, (side, side), 0, 4))
    return [left, right, zeros(n, n, dtype=np.uint8)]


def notches():
    """Takes out a hum and its harmonics."""
    cosines, radius, ones = np.cos(0.3 * np.arange(1, SECTIONS + 1)), 0.95, np.ones(SECTIONS)
    return np.float32(np.column_stack([ones, -2 * cosines, ones, -2 * radius * cosines, radius**2 * ones]))


def friendships(n):
    """A graph whose nodes link mostly to those nearby, some far more often than others."""
    rng = np.random.default_rng(1)
    u = np.repeat(np.arange(n), np.minimum(5 + rng.pareto(2, n) * 8, 200).astype(int))
    v = (u + rng.geometric(1 / 40, len(u))) % n
    u, v = np.divmod(np.unique(np.concatenate([u * n + v, v * n + u])[np.tile(u != v, 2)]), n)
    edges = np.column_stack([u, v])[u < v]
    edges = edges[: len(edges) - len(edges) % BLOCK]  # so that every peer can choose its groups
    arrays = [np.searchsorted(u, np.arange(n + 1)), v, edges, zeros(len(edges))]
    return [array.astype(np.int32) for array in arrays], {"grid": len(edges)}


def options(n):
    return [0.04, 0.3, uniform(1, n, 80, 120), uniform(2, n, 80, 120), uniform(3, n, 0.25, 2), zeros(n)]


def sequenced_reads(n):
    """Each read is a part of its region, with some bases changed and some left out."""
    rng = np.random.default_rng(1)
    regions = rng.integers(0, 4, (n, 200), np.uint8)
    places = rng.integers(0, 40, (n, 1)) + (1 + (rng.random((n, READ)) < 0.03)).cumsum(1)
    reads = np.take_along_axis(regions, places, 1) ^ (rng.random((n, READ)) < 0.08)
    return [reads, regions, zeros(n, dtype=np.int32)]


def covariances(n):
    samples = uniform(1, (n, TILE, 3 * TILE), -1, 1)
    return [samples @ samples.transpose(0, 2, 1), zeros(n, TILE, TILE)]


def shallow_water_reference(dt_over_dx, h, hu, hv, out):
    state = np.array([h, hu, hv], np.float64)
    change = np.zeros_like(state)
    for axis, momentum in ((2, 1), (1, 2)):
        velocity = state[momentum] / state[0]
        carried = state * velocity
        carried[momentum] += GRAVITY * state[0] ** 2 / 2
        speed = (np.abs(velocity) + np.sqrt(GRAVITY * state[0]))[None]
        jumps = np.maximum(speed, np.roll(speed, -1, axis)) * (np.roll(state, -1, axis) - state)
        faces = (carried + np.roll(carried, -1, axis) - jumps) / 2
        change += faces - np.roll(faces, 1, axis)
    return (state - dt_over_dx * change)[:, 1:-1, 1:-1]


def kalman_reference(motion, drift, sightings, variances, out):
    """In the information form, which needs no gain."""
    state, covariance, sees = np.zeros((len(out), 4, 1)), 10 * np.eye(4), np.eye(2, 4)
    for seen, variance in zip(sightings[..., None], variances[..., None, None], strict=True):
        information = np.linalg.inv(motion @ covariance @ motion.T + drift)
        covariance = np.linalg.inv(information + sees.T @ sees / variance)
        state = covariance @ (information @ (motion @ state) + sees.T @ seen / variance)
    return state[..., 0]


def embedding_reference(table, starts, ids, weights, out):
    bags = np.split(np.arange(len(ids)), starts[1:-1])
    return np.array([weights[bag].astype(np.float64) @ table[ids[bag]] for bag in bags])


def stereo_reference(left, right, out):
    view = np.lib.stride_tricks.sliding_window_view
    differences = np.abs(view(right, SHIFTS, 1) - np.int16(left)[..., None])
    return view(view(differences, WINDOW, 0).sum(-1), WINDOW, 1).sum(-1).argmin(-1)


def biquad_reference(sections, recording, out):
    """By the filter's frequency response, with room for its ringing to die away."""
    length = len(recording) + 1000
    forward, back = np.float64(sections[:, :3]), np.insert(np.float64(sections[:, 3:]), 0, 1, 1)
    response = (np.fft.rfft(forward, length) / np.fft.rfft(back, length)).prod(0)
    return np.fft.irfft(np.fft.rfft(np.float64(recording.T), length) * response, length).T[: len(recording)]


def triangles_reference(starts, neighbours, edges, out):
    friends = [set(row.tolist()) for row in np.split(neighbours, starts[1:-1])]
    return np.array([len(friends[u] & friends[v]) for u, v in edges.tolist()])


def american_reference(rate, vol, spot, strike, years, out):
    spot, strike, dt = np.array([spot, strike, years / STEPS], np.float64)[..., None]
    rises = (1 + (rate / vol - vol / 2) * np.sqrt(dt)) / 2
    values = np.zeros((len(out), STEPS + 2))
    for level in reversed(range(STEPS + 1)):
        prices = spot * np.exp(vol * np.sqrt(dt) * np.arange(-level, level + 1, 2))
        values = np.maximum(strike - prices, (rises * values[:, 1:] + (1 - rises) * values[:, :-1]) / (1 + rate * dt))
    return values[:, 0]


def alignment_reference(reads, regions, out):
    """Row by row. The gaps along a row are a running maximum."""
    slope = GAP * np.arange(regions.shape[1] + 1)
    row, best = np.zeros((len(reads), len(slope)), int), 0
    for bases in reads.T:
        paired = row[:, :-1] + np.where(regions == bases[:, None], MATCH, MISMATCH)
        row[:, 1:] = np.maximum(paired, row[:, 1:] - GAP).clip(0)
        row = np.maximum.accumulate(row + slope, 1) - slope
        best = np.maximum(best, row.max(1))
    return best


WORKLOADS = {
    "shallow_water": Workload(
        shallow_water, 1024, lambda n: (choppy_lake(n), {"grid": (n, n)}), shallow_water_reference
    ),
    "kalman_tracks": Workload(kalman_tracks, 2**15, lambda n: (radar_log(n), {"grid": n}), kalman_reference),
    "embedding_bag": Workload(embedding_bag, 2**14, lambda n: (baskets(n), {"grid": (n, 64)}), embedding_reference),
    "stereo_disparity": Workload(stereo_disparity, 512, lambda n: (stereo_pair(n), {"grid": (n, n)}), stereo_reference),
    "biquad_cascade": Workload(
        biquad_cascade,
        512,
        lambda n: ([notches(), uniform(1, (4000, n), -1, 1), zeros(4000, n)], {"grid": n}),
        biquad_reference,
    ),
    "edge_triangles": Workload(edge_triangles, 2**13, friendships, triangles_reference),
}

GROUP_WORKLOADS = {
    "american_put": Workload(
        american_put, 1024, lambda n: (options(n), {"grid": n * BLOCK, "group": BLOCK}), american_reference
    ),
    "align_reads": Workload(
        align_reads, 512, lambda n: (sequenced_reads(n), {"grid": n * READ, "group": READ}), alignment_reference
    ),
    "batched_cholesky": Workload(
        batched_cholesky,
        4096,
        lambda n: (covariances(n), {"grid": (n * TILE, TILE), "group": (TILE, TILE)}),
        lambda matrices, out: np.linalg.cholesky(matrices.astype(np.float64)),
    ),
}
