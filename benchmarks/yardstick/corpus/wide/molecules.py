"""Molecules: pair statistics, surfaces and orbitals."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _radial_distribution_inputs():
    n = 1501
    return [uniform(1, (n, 3), 0, 20), np.float32(20), np.float32(8), zeros(160, np.int32)], {"grid": n}


def _wrap(d, box):
    return d - box * math.floor(d / box + 0.5)


@workload(_radial_distribution_inputs, strays=0.1)
def radial_distribution(position, box, cutoff, counts):
    """A histogram of the distances between pairs of atoms in a periodic box."""
    i = mc.global_id(0)
    for j in range(i + 1, len(position)):
        dx = _wrap(position[j, 0] - position[i, 0], box)
        dy = _wrap(position[j, 1] - position[i, 1], box)
        dz = _wrap(position[j, 2] - position[i, 2], box)
        r2 = dx * dx + dy * dy + dz * dz
        if r2 < cutoff * cutoff:
            mc.atomic_add(counts, min(int(math.sqrt(r2) / cutoff * len(counts)), len(counts) - 1), 1)


def _accessible_surface_inputs():
    n = 601
    atoms = np.column_stack([uniform(1, (n, 3), 0, 32), uniform(2, n, 2.6, 3.2)])
    near = np.argsort(((atoms[:, None, :3] - atoms[:, :3]) ** 2).sum(2), axis=1)[:, 1:31].astype(np.int32)
    probes = uniform(3, (96, 3), -1, 1)
    return [atoms, near, probes / np.linalg.norm(probes, axis=1, keepdims=True), zeros(n)], {"grid": n}


@workload(_accessible_surface_inputs, strays=0.01)
def accessible_surface(atoms, near, probes, area):
    """Shrake and Rupley's area: the share of each atom's test points that no neighbour buries."""
    i = mc.global_id(0)
    radius, exposed = atoms[i, 3], 0
    for p in range(len(probes)):
        x = atoms[i, 0] + radius * probes[p, 0]
        y = atoms[i, 1] + radius * probes[p, 1]
        z = atoms[i, 2] + radius * probes[p, 2]
        buried = False
        for k in range(near.shape[1]):
            j = near[i, k]
            if (x - atoms[j, 0]) ** 2 + (y - atoms[j, 1]) ** 2 + (z - atoms[j, 2]) ** 2 < atoms[j, 3] ** 2:
                buried = True
                break
        if not buried:
            exposed += 1
    area[i] = 4 * math.pi * radius * radius * exposed / len(probes)


def _orbital_on_grid_inputs():
    n, shape = 14, (23, 25, 27)
    shells = [uniform(1, (n, 3), 1, 6), integers(2, n, 0, 4, np.int8), uniform(3, (n, 3), 0.1, 1.5)]
    return [*shells, uniform(4, (n, 3), -1, 1), np.float32(0.28), zeros(shape)], {"grid": shape}


@workload(_orbital_on_grid_inputs)
def orbital_on_grid(centres, kinds, exponents, weights, spacing, out):
    """A molecular orbital, as a sum of contracted Gaussians of kinds s, px, py and pz."""
    k, j, i = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    total = np.float32(0)
    for s in range(len(kinds)):
        x, y, z = i * spacing - centres[s, 0], j * spacing - centres[s, 1], k * spacing - centres[s, 2]
        radial = np.float32(0)
        for p in range(exponents.shape[1]):
            radial += weights[s, p] * math.exp(-exponents[s, p] * (x * x + y * y + z * z))
        if kinds[s] == 1:
            radial *= x
        elif kinds[s] == 2:
            radial *= y
        elif kinds[s] == 3:
            radial *= z
        total += radial
    out[k, j, i] = total
