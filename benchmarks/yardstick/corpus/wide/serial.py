"""Whole algorithms in one work-item, written as loop nests."""

import numpy as np
from inputs import integers, uniform, workload, zeros


def _error_diffusion_inputs():
    shape = (601, 799)
    return [integers(1, shape, 0, 256, np.int16), zeros(shape, np.uint8)], {"grid": 1}


@workload(_error_diffusion_inputs)
def error_diffusion(grey, out):
    """Floyd-Steinberg dithering, which uses `grey` to carry the errors."""
    rows, cols = grey.shape
    for y in range(rows):
        for x in range(cols):
            level = 255 if grey[y, x] >= 128 else 0
            error = int(grey[y, x]) - level
            out[y, x] = level
            if x + 1 < cols:
                grey[y, x + 1] += (7 * error) >> 4
            if y + 1 < rows:
                if x > 0:
                    grey[y + 1, x - 1] += (3 * error) >> 4
                grey[y + 1, x] += (5 * error) >> 4
                if x + 1 < cols:
                    grey[y + 1, x + 1] += error >> 4


def _lasso_descent_inputs():
    n, features = 1003, 120
    data = [uniform(1, (features, n), -1, 1, np.float64), uniform(2, n, -3, 3, np.float64)]
    return [*data, 12.0, 15, zeros(features, np.float64)], {"grid": 1}


@workload(_lasso_descent_inputs)
def lasso_descent(columns, residual, penalty, sweeps, weights):
    """Cyclic coordinate descent for the lasso, keeping the residual up to date."""
    features, n = columns.shape
    for _ in range(sweeps):
        for j in range(features):
            dot, norm = 0.0, 0.0
            for i in range(n):
                dot += columns[j, i] * residual[i]
                norm += columns[j, i] ** 2
            rho = dot + norm * weights[j]
            new = (max(rho - penalty, 0.0) + min(rho + penalty, 0.0)) / norm
            change = new - weights[j]
            if change != 0:
                for i in range(n):
                    residual[i] -= change * columns[j, i]
                weights[j] = new


def _prime_sieve_inputs():
    return [zeros(2000003, np.uint8), zeros(150000, np.int32)], {"grid": 1}


@workload(_prime_sieve_inputs)
def prime_sieve(composite, primes):
    """The sieve of Eratosthenes, and then the list of primes."""
    n, p = len(composite), 2
    while p * p < n:
        if composite[p] == 0:
            for multiple in range(p * p, n, p):
                composite[multiple] = 1
        p += 1
    count = 0
    for k in range(2, n):
        if composite[k] == 0:
            primes[count] = k
            count += 1


def _gray_scott_steps_inputs():
    shape = (2, 131, 157)
    return [uniform(1, shape, 0.5, 1), uniform(2, shape, 0, 0.3), 80], {"grid": 1}


@workload(_gray_scott_steps_inputs)
def gray_scott_steps(u, v, steps):
    """Steps of reaction and diffusion, between the two planes of each field."""
    _, rows, cols = u.shape
    for step in range(steps):
        a, b = step % 2, 1 - step % 2
        for i in range(1, rows - 1):
            for j in range(1, cols - 1):
                p, q = u[a, i, j], v[a, i, j]
                du = u[a, i - 1, j] + u[a, i + 1, j] + u[a, i, j - 1] + u[a, i, j + 1] - 4 * p
                dv = v[a, i - 1, j] + v[a, i + 1, j] + v[a, i, j - 1] + v[a, i, j + 1] - 4 * q
                u[b, i, j] = p + 0.16 * du - p * q * q + 0.035 * (1 - p)
                v[b, i, j] = q + 0.08 * dv + p * q * q - 0.095 * q


def _prim_spanning_tree_inputs():
    n = 1001
    weights = uniform(1, (n, n), 1, 100)
    return [weights + weights.T, np.full(n, 1e9, np.float32), zeros(n, np.uint8), zeros(n, np.int32)], {"grid": 1}


@workload(_prim_spanning_tree_inputs)
def prim_spanning_tree(weights, cost, done, parent):
    """The minimum spanning tree of a dense graph."""
    n, latest = len(cost), 0
    for v in range(n):
        cost[v], done[v] = 1e9, 0
    cost[0] = 0
    for _ in range(n - 1):
        done[latest] = 1
        best, nearest = np.float32(1e30), 0
        for v in range(n):
            if done[v]:
                continue
            if weights[latest, v] < cost[v]:
                cost[v] = weights[latest, v]
                parent[v] = latest
            if cost[v] < best:
                best, nearest = cost[v], v
        latest = nearest


def _isotonic_regression_inputs():
    n = 250001
    y = np.linspace(0, 40, n) + uniform(1, n, -1, 1, np.float64)
    return [y, zeros(n, np.float64), zeros(n, np.int32), zeros(n, np.float64)], {"grid": 1}


@workload(_isotonic_regression_inputs)
def isotonic_regression(y, means, sizes, fit):
    """The nearest rising sequence, by pooling adjacent violators on a stack."""
    top = 0
    for i in range(len(y)):
        mean, size = y[i], 1
        while top > 0 and means[top - 1] > mean:
            top -= 1
            mean = (mean * size + means[top] * sizes[top]) / (size + sizes[top])
            size += sizes[top]
        means[top], sizes[top] = mean, size
        top += 1
    start = 0
    for block in range(top):
        for i in range(start, start + sizes[block]):
            fit[i] = means[block]
        start += sizes[block]
