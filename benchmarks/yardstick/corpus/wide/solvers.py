"""Numerical solvers: relaxation, multigrid and eigenvalues."""

import numpy as np
from inputs import uniform, workload, zeros

import manycore as mc


def _red_black_sor_inputs():
    fields = [uniform(s, (803, 1001), 0.5, 2, np.float64) for s in (1, 2, 3)]
    return [*fields, 1.7, 1], {"grid": (801, 500)}


@workload(_red_black_sor_inputs)
def red_black_sor(u, k, source, omega, colour):
    """Over-relaxes the cells of one colour in place, for a conductivity that varies."""
    i = mc.global_id(0) + 1
    j = 2 * mc.global_id(1) + 1 + (i + colour) % 2
    if j >= u.shape[1] - 1:
        return
    north, south = k[i, j] + k[i - 1, j], k[i, j] + k[i + 1, j]
    west, east = k[i, j] + k[i, j - 1], k[i, j] + k[i, j + 1]
    total = north * u[i - 1, j] + south * u[i + 1, j] + west * u[i, j - 1] + east * u[i, j + 1]
    u[i, j] += omega * ((total + 2 * source[i, j]) / (north + south + west + east) - u[i, j])


def _multigrid_restrict_inputs():
    return [uniform(1, (129, 129, 129), -1, 1), zeros((65, 65, 65))], {"grid": (63, 63, 63)}


@workload(_multigrid_restrict_inputs)
def multigrid_restrict(fine, coarse):
    """Full weighting of a residual onto a grid of half the resolution."""
    i, j, k = mc.global_id(0) + 1, mc.global_id(1) + 1, mc.global_id(2) + 1
    total = np.float32(0)
    for a in range(-1, 2):
        for b in range(-1, 2):
            for c in range(-1, 2):
                total += (8 >> (abs(a) + abs(b) + abs(c))) * fine[2 * i + a, 2 * j + b, 2 * k + c]
    coarse[i, j, k] = total / 64


def _sturm_bisection_inputs():
    n = 171
    return [uniform(1, n, -2, 2, np.float64), uniform(2, n - 1, 0.1, 1, np.float64), 4.0, zeros(n, np.float64)], {
        "grid": n
    }


@workload(_sturm_bisection_inputs)
def sturm_bisection(diagonal, off, bound, eigenvalues):
    """Each eigenvalue of a symmetric tridiagonal matrix, by bisection on Sturm counts."""
    k = mc.global_id(0)
    low, high = -bound, bound
    while high - low > 1e-9:
        mid = 0.5 * (low + high)
        q = diagonal[0] - mid
        below = 1 if q < 0 else 0
        for i in range(1, len(diagonal)):
            if q == 0:
                q = 1e-30
            q = diagonal[i] - mid - off[i - 1] ** 2 / q
            if q < 0:
                below += 1
        if below > k:
            high = mid
        else:
            low = mid
    eigenvalues[k] = 0.5 * (low + high)
