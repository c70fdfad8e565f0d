"""Prints the seconds that Numba takes for a case of `benchmarks.cliffs`."""

import math
import sys
from functools import partial

import numba
import numpy as np

from benchmarks import timing

compiled = numba.njit(fastmath=True, error_model="numpy")


@compiled
def dot(a, b):
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@compiled
def sliced_products(a, b, n, out):
    for i in range(len(a)):
        out[i] = dot(a[i, :n], b[:n])


@compiled
def cholesky(a, lower):
    for i in range(len(a)):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(total) if i == j else total / lower[j, j]


if __name__ == "__main__":
    ones = partial(np.ones, dtype=np.float32)
    calls = {
        "sliced_products": partial(sliced_products, ones((4000, 256)), ones(256), 200, ones(4000)),
        "cholesky": partial(cholesky, 1 + 400 * np.eye(400), np.zeros((400, 400))),
    }
    calls[sys.argv[1]]()
    print(min(timing.samples(calls[sys.argv[1]], 0.1)))
