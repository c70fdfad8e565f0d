"""Kernels of simulation and scientific computing."""

import math

import numpy as np

import manycore as mc
from benchmarks.pictures import pixels
from benchmarks.workloads import Workload, uniform, zeros

EAST = (0, 1, 0, -1, 0, 1, -1, -1, 1)
NORTH = (0, 0, 1, 0, -1, 1, 1, -1, -1)
SHARES = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)


def life(cells, out):
    row, col = mc.global_id(0), mc.global_id(1)
    rows, cols = cells.shape
    up, down = (row - 1) % rows, (row + 1) % rows
    left, right = (col - 1) % cols, (col + 1) % cols
    above = cells[up, left] + cells[up, col] + cells[up, right]
    below = cells[down, left] + cells[down, col] + cells[down, right]
    neighbours = above + cells[row, left] + cells[row, right] + below
    out[row, col] = neighbours == 3 or (neighbours == 2 and cells[row, col] == 1)


def sparse_matvec(starts, columns, values, x, out):
    row = mc.global_id(0)
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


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


def sparse_matrix(n):
    """Rows of 4 to 40 entries near the diagonal, as a mesh gives."""
    rng = np.random.default_rng(1)
    lengths = rng.integers(4, 41, n)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    columns = (np.repeat(np.arange(n), lengths) + rng.integers(-2000, 2000, starts[-1])) % n
    return [starts.astype(np.int32), columns.astype(np.int32), uniform(2, len(columns)), uniform(3, n), zeros(n)]


def places(n):
    return [uniform(seed, n, -1.2, 1.2) for seed in range(4)]


def walk_seeds(n):
    return np.random.default_rng(1).integers(1, 2**32, n, np.uint32)


def lattice(n):
    f = uniform(1, (9, n + 2, n + 2), 0.9, 1.1) * np.float32(SHARES)[:, None, None]
    return [1.2, f, np.zeros_like(f)]


def life_reference(cells, out):
    neighbours = sum(np.roll(cells, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)) - cells
    return ((neighbours == 3) | ((neighbours == 2) & (cells == 1))).astype(np.uint8)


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


WORKLOADS = {
    "life": Workload(life, 4000, lambda n: (pixels(n, 2), {"grid": (n, n)}), life_reference),
    "sparse_matvec": Workload(
        sparse_matvec,
        2**18,
        lambda n: (sparse_matrix(n), {"grid": n}),
        lambda starts, columns, values, x, out: np.add.reduceat(values.astype(np.float64) * x[columns], starts[:-1]),
    ),
    "haversine": Workload(haversine, 2**21, lambda n: ([*places(n), zeros(n)], {"grid": n}), haversine_reference),
    "random_walk": Workload(
        random_walk,
        2**16,
        lambda n: ([1000, walk_seeds(n), zeros(n, dtype=np.int32)], {"grid": n}),
        random_walk_reference,
    ),
    "lattice_boltzmann": Workload(lattice_boltzmann, 1024, lambda n: (lattice(n), {"grid": (n, n)}), lattice_reference),
    "runge_kutta": Workload(
        runge_kutta,
        2**16,
        lambda n: ([200, 0.05, uniform(1, n, 0.8, 1.4), uniform(2, (2, n), 2, 6), zeros(2, n)], {"grid": n}),
        runge_kutta_reference,
    ),
}
