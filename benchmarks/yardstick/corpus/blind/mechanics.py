"""Particles, spins, photons and rigid bodies."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

GRAVITY = 9.81


def _sph_momentum_inputs():
    side = 24
    n = side**3
    cells = np.indices((side, side, side)).reshape(3, n).T
    pos = np.ascontiguousarray(cells + uniform(1, (n, 3), -0.3, 0.3), np.float32)
    offsets = np.array([o for o in np.indices((3, 3, 3)).reshape(3, -1).T - 1 if o.any()])
    neighbours, counts = zeros((n, 26), np.int32), zeros(n, np.int32)
    for offset in offsets:
        other = cells + offset
        inside = np.flatnonzero(((other >= 0) & (other < side)).all(axis=1))
        neighbours[inside, counts[inside]] = other[inside] @ (side * side, side, 1)
        counts[inside] += 1
    vel, density = uniform(2, (n, 3), -1, 1), uniform(3, n, 0.98, 1.06)
    return [pos, vel, density, neighbours, counts, 1.6, 20.0, 0.1, zeros((n, 3))], {"grid": n}


@workload(_sph_momentum_inputs)
def sph_momentum(
    pos: mc.Array[np.float32, (None, 3)],
    vel: mc.Array[np.float32, (None, 3)],
    density,
    neighbours,
    counts,
    h,
    sound,
    alpha,
    accel: mc.Array[np.float32, (None, 3)],
):
    """Each fluid particle's acceleration from pressure and Monaghan's artificial viscosity."""
    i = mc.global_id(0)
    x = pos[i]
    v = vel[i]
    own = sound * sound * (density[i] - 1.0) / density[i] ** 2
    spiky = -45.0 / (math.pi * h**6)
    total = np.zeros(3, np.float32)
    for j in neighbours[i, : counts[i]]:
        d = x - pos[j]
        r = np.linalg.norm(d)
        if r >= h:
            continue
        term = own + sound * sound * (density[j] - 1.0) / density[j] ** 2
        approach = np.dot(v - vel[j], d)
        if approach < 0:
            mu = h * approach / (r * r + 0.01 * h * h)
            term -= 2.0 * alpha * sound * mu / (density[i] + density[j])
        total -= term * spiky * (h - r) ** 2 / r * d
    total[2] -= GRAVITY
    accel[i] = total


def _mix(x):
    x ^= x >> np.uint32(16)
    x *= np.uint32(0x7FEB352D)
    x ^= x >> np.uint32(15)
    x *= np.uint32(0x846CA68B)
    return x ^ (x >> np.uint32(16))


def _ising_half_sweep_inputs():
    rows, half = 1200, 600
    black = integers(4, (rows, half), 0, 2, np.int8) * np.int8(2) - np.int8(1)
    white = integers(5, (rows, half), 0, 2, np.int8) * np.int8(2) - np.int8(1)
    return [black, white, 0.44, 2024, zeros((rows, half), np.int8)], {"grid": (rows, half)}


@workload(_ising_half_sweep_inputs, strays=0.0001)
def ising_half_sweep(black, white, beta, seed, out):
    """One Metropolis update of the black squares of a periodic Ising lattice."""
    i, j = mc.global_id(0), mc.global_id(1)
    rows, cols = black.shape
    beside = (j + 1) % cols if i % 2 else (j + cols - 1) % cols
    field = int(white[(i + rows - 1) % rows, j]) + int(white[(i + 1) % rows, j])
    field += int(white[i, j]) + int(white[i, beside])
    spin = int(black[i, j])
    cost = 2 * spin * field
    draw = np.float32(_mix(np.uint32(i * cols + j) ^ _mix(np.uint32(seed))) >> np.uint32(8)) / 16777216.0
    if cost <= 0 or draw < math.exp(-beta * np.float32(cost)):
        spin = -spin
    out[i, j] = spin


def _next_uniform(state):
    state = state * np.uint32(1664525) + np.uint32(1013904223)
    return state, (np.float64(state >> np.uint32(8)) + 0.5) / 16777216.0


def _photon_slab_inputs():
    return [20000, 0.4, 9.0, 0.8, 2.0, zeros(200, np.float64), zeros(2, np.int32)], {"grid": 1024}


@workload(_photon_slab_inputs)
def photon_slab(photons, absorption, scattering, g, thickness, absorbed, escaped):
    """Monte Carlo transport of light through tissue, with Henyey-Greenstein scattering."""
    extinction = absorption + scattering
    for p in range(mc.global_id(0), photons, mc.grid_size(0)):
        state = _mix(np.uint32(p + 1))
        z, mu, weight = 0.0, 1.0, 1.0
        while weight > 0.01:
            state, u = _next_uniform(state)
            z -= mu * math.log(u) / extinction
            if z < 0.0 or z >= thickness:
                mc.atomic_add(escaped, 0 if z < 0.0 else 1, 1)
                break
            lost = weight * absorption / extinction
            mc.atomic_add(absorbed, int(z / thickness * len(absorbed)), lost)
            weight -= lost
            state, u = _next_uniform(state)
            t = (1.0 - g * g) / (1.0 - g + 2.0 * g * u)
            turn = (1.0 + g * g - t * t) / (2.0 * g)
            state, u = _next_uniform(state)
            mu = mu * turn + math.sqrt(max(0.0, (1.0 - mu * mu) * (1.0 - turn * turn))) * math.cos(2.0 * math.pi * u)


def _rotation(q):
    w, x, y, z = q
    return np.array(
        (
            (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        ),
        np.float32,
    )


def _tumbling_bodies_inputs():
    n = 15000
    q = uniform(6, (n, 4), -1, 1)
    q /= np.linalg.norm(q, axis=1, keepdims=True)
    return [q, uniform(7, (n, 3), -2, 2), uniform(8, (n, 3), 1, 2), 0.01, 12, zeros((n, 4))], {"grid": n}


@workload(_tumbling_bodies_inputs)
def tumbling_bodies(
    attitude: mc.Array[np.float32, (None, 4)],
    momentum: mc.Array[np.float32, (None, 3)],
    inertia: mc.Array[np.float32, (None, 3)],
    dt,
    substeps,
    out: mc.Array[np.float32, (None, 4)],
):
    """The attitude of spinning tops under gravity's torque, after some substeps."""
    i = mc.global_id(0)
    q = attitude[i].copy()
    spin = momentum[i].copy()
    weight = np.array((0, 0, -GRAVITY), np.float32)
    for _ in range(substeps):
        r = _rotation(q)
        spin += dt * np.cross(r[:, 2], weight)
        omega = r @ ((r.T @ spin) / inertia[i])
        turn = q[0] * omega + np.cross(omega, q[1:4])
        q += 0.5 * dt * np.array((-np.dot(omega, q[1:4]), turn[0], turn[1], turn[2]), np.float32)
        q /= np.linalg.norm(q)
    out[i] = q
