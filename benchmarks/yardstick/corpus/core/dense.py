"""Dense linear algebra: products with vectors, triangles, and batches of small matrices."""

import math

import numpy as np
from inputs import uniform, workload, zeros

import manycore as mc

ORDER = 8


def _transposed_gemv_inputs():
    a = uniform(1, (2100, 1900), -1, 1, np.float64)
    return [a, uniform(2, 2100, dtype=np.float64), zeros(1900, np.float64)], {"grid": 1900}


@workload(_transposed_gemv_inputs)
def transposed_gemv(a, x, y):
    """y = A^T x, a column to each item."""
    j = mc.global_id(0)
    total = np.float64(0)
    for i in range(a.shape[0]):
        total += a[i, j] * x[i]
    y[j] = total


def _syr2k_inputs():
    n, m = 400, 200
    arguments = [uniform(1, (n, m), -1, 1), uniform(2, (n, m), -1, 1), uniform(3, (n, n)), 1.5, 0.5]
    return arguments, {"grid": (n, n)}


@workload(_syr2k_inputs)
def syr2k(a, b, c, alpha, beta):
    """The lower triangle of C = alpha (A B^T + B A^T) + beta C."""
    i = mc.global_id(0)
    j = mc.global_id(1)
    if j > i:
        return
    total = np.float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[j, k] + b[i, k] * a[j, k]
    c[i, j] = alpha * total + beta * c[i, j]


def _pivoted_solve_inputs():
    n = 20000
    order = np.argsort(uniform(3, (n, ORDER)), axis=1)
    a = uniform(1, (n, ORDER, ORDER), -1, 1, np.float64) + 6 * np.eye(ORDER)[order]
    return [a, uniform(2, (n, ORDER), -1, 1, np.float64), zeros((n, ORDER), np.float64)], {"grid": n}


@workload(_pivoted_solve_inputs)
def pivoted_solve(a, b, x):
    """Gaussian elimination with partial pivoting, a small system to each item."""
    m = mc.local((ORDER, ORDER), np.float64)
    v = mc.local(ORDER, np.float64)
    s = mc.global_id(0)
    for i in range(ORDER):
        v[i] = b[s, i]
        for j in range(ORDER):
            m[i, j] = a[s, i, j]
    for k in range(ORDER):
        pivot = k
        for i in range(k + 1, ORDER):
            if abs(m[i, k]) > abs(m[pivot, k]):
                pivot = i
        if pivot != k:
            for j in range(k, ORDER):
                m[k, j], m[pivot, j] = m[pivot, j], m[k, j]
            v[k], v[pivot] = v[pivot], v[k]
        for i in range(k + 1, ORDER):
            factor = m[i, k] / m[k, k]
            for j in range(k + 1, ORDER):
                m[i, j] -= factor * m[k, j]
            v[i] -= factor * v[k]
    for i in range(ORDER - 1, -1, -1):
        total = v[i]
        for j in range(i + 1, ORDER):
            total -= m[i, j] * v[j]
        v[i] = total / m[i, i]
        x[s, i] = v[i]


def _tensor_eigenvalues_inputs():
    n = 200000
    a = uniform(1, (n, 3, 3), -1, 1)
    tensors = a @ a.transpose(0, 2, 1) + 0.05 * np.eye(3, dtype=np.float32)
    return [np.ascontiguousarray(tensors), zeros((n, 3)), zeros(n)], {"grid": n}


@workload(_tensor_eigenvalues_inputs)
def tensor_eigenvalues(t, values, anisotropy):
    """Closed-form eigenvalues of symmetric 3x3 tensors, and their fractional anisotropy."""
    i = mc.global_id(0)
    xy, xz, yz = t[i, 0, 1], t[i, 0, 2], t[i, 1, 2]
    mean = (t[i, 0, 0] + t[i, 1, 1] + t[i, 2, 2]) / 3
    xx, yy, zz = t[i, 0, 0] - mean, t[i, 1, 1] - mean, t[i, 2, 2] - mean
    spread = xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)
    p = math.sqrt(spread / 6)
    det = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = math.acos(min(max(det / (2 * p**3), -1.0), 1.0)) / 3
    large = mean + 2 * p * math.cos(angle)
    small = mean + 2 * p * math.cos(angle + 2 * math.pi / 3)
    middle = 3 * mean - large - small
    values[i, 0] = small
    values[i, 1] = middle
    values[i, 2] = large
    anisotropy[i] = math.sqrt(1.5 * spread / (small * small + middle * middle + large * large))
