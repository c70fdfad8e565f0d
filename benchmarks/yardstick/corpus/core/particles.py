"""Particles in (n, 3) arrays: pushes, deposition, cell lists and neighbour lists."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _sorted_by_cell(points, side):
    """The points in order of their unit cell, and where each cell starts."""
    cell = points.astype(np.int64) @ np.array([side * side, side, 1])
    order = np.argsort(cell, kind="stable")
    return points[order], np.searchsorted(cell[order], np.arange(side**3 + 1)).astype(np.int32)


def _boris_push_inputs():
    n = 300000
    arrays = [uniform(seed, (n, 3), -1, 1, np.float64) for seed in range(4)]
    return [*arrays, 0.01, 0.05], {"grid": n}


@workload(_boris_push_inputs)
def boris_push(position, momentum, e, b, half_kick, dt):
    """The relativistic Boris push of charged particles, in place."""
    i = mc.global_id(0)
    ex, ey, ez = half_kick * e[i, 0], half_kick * e[i, 1], half_kick * e[i, 2]
    ux, uy, uz = momentum[i, 0] + ex, momentum[i, 1] + ey, momentum[i, 2] + ez
    turn = half_kick / math.sqrt(1 + ux * ux + uy * uy + uz * uz)
    tx, ty, tz = turn * b[i, 0], turn * b[i, 1], turn * b[i, 2]
    s = 2 / (1 + tx * tx + ty * ty + tz * tz)
    px = ux + uy * tz - uz * ty
    py = uy + uz * tx - ux * tz
    pz = uz + ux * ty - uy * tx
    ux += s * (py * tz - pz * ty) + ex
    uy += s * (pz * tx - px * tz) + ey
    uz += s * (px * ty - py * tx) + ez
    step = dt / math.sqrt(1 + ux * ux + uy * uy + uz * uz)
    momentum[i, 0] = ux
    momentum[i, 1] = uy
    momentum[i, 2] = uz
    position[i, 0] += step * ux
    position[i, 1] += step * uy
    position[i, 2] += step * uz


def _cloud_in_cell_inputs():
    n, side = 100000, 48
    points, _ = _sorted_by_cell(uniform(1, (n, 3), 0, side - 0.001), side)
    return [points, uniform(2, n, 0.5, 1.5), zeros((side, side, side))], {"grid": n}


@workload(_cloud_in_cell_inputs)
def cloud_in_cell(position, mass, density):
    """Deposits each particle's mass on the eight nearest nodes of a periodic mesh."""
    p = mc.global_id(0)
    nx, ny, nz = density.shape
    i, j, k = int(position[p, 0]), int(position[p, 1]), int(position[p, 2])
    fx = position[p, 0] - np.float32(i)
    fy = position[p, 1] - np.float32(j)
    fz = position[p, 2] - np.float32(k)
    for a in range(2):
        wx = fx if a == 1 else 1 - fx
        for b in range(2):
            wy = fy if b == 1 else 1 - fy
            for c in range(2):
                wz = fz if c == 1 else 1 - fz
                mc.atomic_add(density, ((i + a) % nx, (j + b) % ny, (k + c) % nz), mass[p] * wx * wy * wz)


def _granular_contacts_inputs():
    side = 36
    n = side**3
    lattice = np.indices((side, side, side)).reshape(3, n).T
    steps = np.indices((3, 3, 3)).reshape(3, 27).T - 1
    around = lattice[:, None] + steps[steps.any(axis=1)]
    listed = ((around >= 0) & (around < side)).all(axis=2) & (uniform(5, (n, 26)) < 0.75)
    ids = np.where(listed, around @ np.array([side * side, side, 1]), 0)
    neighbours = np.take_along_axis(ids, np.argsort(~listed, axis=1, kind="stable"), axis=1).astype(np.int32)
    position = np.ascontiguousarray(lattice + uniform(1, (n, 3), -0.2, 0.2), np.float32)
    arguments = [position, uniform(2, (n, 3), -1, 1), uniform(3, n, 0.5, 0.7), np.ascontiguousarray(neighbours)]
    return [*arguments, listed.sum(axis=1).astype(np.int32), zeros((n, 3)), 100.0, 2.0, 0.4], {"grid": n}


@workload(_granular_contacts_inputs)
def granular_contacts(position, velocity, radius, neighbours, counts, force, stiffness, damping, friction):
    """Hertzian contact forces with damping and Coulomb friction, over a neighbour list."""
    i = mc.global_id(0)
    fx = fy = fz = np.float32(0)
    for k in range(counts[i]):
        j = neighbours[i, k]
        dx = position[i, 0] - position[j, 0]
        dy = position[i, 1] - position[j, 1]
        dz = position[i, 2] - position[j, 2]
        distance = math.sqrt(dx * dx + dy * dy + dz * dz)
        overlap = radius[i] + radius[j] - distance
        if overlap <= 0:
            continue
        nx, ny, nz = dx / distance, dy / distance, dz / distance
        vx = velocity[i, 0] - velocity[j, 0]
        vy = velocity[i, 1] - velocity[j, 1]
        vz = velocity[i, 2] - velocity[j, 2]
        approach = vx * nx + vy * ny + vz * nz
        normal = max(math.sqrt(overlap) * (stiffness * overlap - damping * approach), 0.0)
        tx, ty, tz = vx - approach * nx, vy - approach * ny, vz - approach * nz
        slip = math.sqrt(tx * tx + ty * ty + tz * tz) + 1e-6
        drag = min(damping * slip, friction * normal) / slip
        fx += normal * nx - drag * tx
        fy += normal * ny - drag * ty
        fz += normal * nz - drag * tz
    force[i, 0] = fx
    force[i, 1] = fy
    force[i, 2] = fz


def _torsion_energy_inputs():
    atoms, n = 40000, 100000
    position = np.cumsum(uniform(1, (atoms, 3), -1, 1, np.float64), axis=0)
    quads = np.sort(integers(2, n, 0, atoms - 10))[:, None] + np.cumsum(integers(3, (n, 4), 1, 3), axis=1)
    terms = [uniform(5, (30, 3), 0, 3, np.float64), uniform(6, (30, 3), 0, math.pi, np.float64)]
    return [position, quads.astype(np.int32), integers(4, n, 0, 30), *terms, zeros(n, np.float64)], {"grid": n}


@workload(_torsion_energy_inputs)
def torsion_energy(position, quads, kinds, barrier, phase, energy):
    """The dihedral angle of four bonded atoms, and its energy as a cosine series."""
    t = mc.global_id(0)
    i, j, k, m = quads[t, 0], quads[t, 1], quads[t, 2], quads[t, 3]
    ax, ay, az = position[j, 0] - position[i, 0], position[j, 1] - position[i, 1], position[j, 2] - position[i, 2]
    bx, by, bz = position[k, 0] - position[j, 0], position[k, 1] - position[j, 1], position[k, 2] - position[j, 2]
    cx, cy, cz = position[m, 0] - position[k, 0], position[m, 1] - position[k, 1], position[m, 2] - position[k, 2]
    ux, uy, uz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    vx, vy, vz = by * cz - bz * cy, bz * cx - bx * cz, bx * cy - by * cx
    length = math.sqrt(bx * bx + by * by + bz * bz)
    angle = math.atan2(length * (ax * vx + ay * vy + az * vz), ux * vx + uy * vy + uz * vz)
    kind = kinds[t]
    total = np.float64(0)
    for term in range(barrier.shape[1]):
        total += barrier[kind, term] * (1 + math.cos((term + 1) * angle - phase[kind, term]))
    energy[t] = total
