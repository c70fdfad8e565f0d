"""Gradients of the kernels that reverse mode most easily gets wrong, against derivatives in closed form.

Each kernel's last array is its result, whose cotangent is `W`, or `ROWS` for a table.
"""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import between

ITEMS, WIDTH = 37, 5


def positive(shape, seed):
    return between(5, 13, shape, np.float32, seed) / 8


def zeros(*shape):
    return np.zeros((ITEMS, *shape), np.float32)


X, Y, W = (positive(ITEMS, seed) for seed in (1, 2, 3))
TABLE, ROWS = positive((ITEMS, WIDTH), 4), positive((ITEMS, WIDTH), 5)
COUNTS = between(0, WIDTH + 1, ITEMS, seed=6)
COUNTED = np.arange(WIDTH) < COUNTS[:, None]


def use_after_a_loop(x, table, counts, out):
    i = mc.global_id(0)
    scale, total = x[i] * x[i], np.float32(1)
    for k in range(counts[i]):
        total += table[i, k]
    out[i] = scale / total


@case()
def values_from_before_and_after_a_loop_of_unknown_length(trial):
    total = 1 + (TABLE * COUNTED).sum(axis=1)
    right = {"x": W * 2 * X / total, "table": COUNTED * (-W * X**2 / total**2)[:, None]}
    trial.differentiates(use_after_a_loop, X, TABLE, COUNTS, zeros(), grid=ITEMS, cotangent=W, gradients=right)


def multiply_up(table, counts, out):
    i = mc.global_id(0)
    product = np.float32(1)
    for k in range(counts[i]):
        product *= table[i, k]
    out[i] = product


@case()
def a_product_with_zeros_in_it(trial):
    table = TABLE * (between(0, 6, TABLE.shape, seed=7) > 0)
    factors = np.where(COUNTED, table, 1)
    others = np.stack([np.delete(factors, k, axis=1).prod(axis=1) for k in range(WIDTH)], axis=1)
    right = {"table": COUNTED * W[:, None] * others}
    trial.differentiates(multiply_up, table, COUNTS, zeros(), grid=ITEMS, cotangent=W, gradients=right)


def scale_in_place(x, y, out):
    i = mc.global_id(0)
    out[i] *= x[i]
    out[i] /= y[i]
    x[i] = 0
    out[i] *= out[i]


@case()
def elements_that_are_read_and_then_overwritten(trial):
    start = TABLE[:, 0].copy()
    square = W * (start * X / Y) ** 2
    right = {"x": 2 * square / X, "y": -2 * square / Y, "out": 2 * square / start}
    trial.differentiates(scale_in_place, X, Y, start, grid=ITEMS, cotangent=W, gradients=right)


def pick_the_best(x, table, out):
    i = mc.global_id(0)
    best = np.float32(0)
    for k in range(table.shape[1]):
        if table[i, k] > 1.25:
            continue
        if table[i, k] < 0.75:
            break
        if x[i] * table[i, k] > best:
            best = x[i] * table[i, k]
    out[i] = best


@case()
def a_maximum_with_continue_and_break(trial):
    seen = TABLE * (TABLE <= 1.25) * np.cumprod(TABLE >= 0.75, axis=1)
    is_best = (np.arange(WIDTH) == seen.argmax(axis=1)[:, None]) & (seen > 0)
    right = {"x": W * seen.max(axis=1), "table": is_best * (W * X)[:, None]}
    trial.differentiates(pick_the_best, X, TABLE, zeros(), grid=ITEMS, cotangent=W, gradients=right)


def turn_by_parts(x, counts, out):
    i = mc.global_id(0)
    cosine, sine = np.float32(1), np.float32(0)
    for outer in range(counts[i]):
        for _ in range(outer + 1):
            c, s = math.cos(x[i]), math.sin(x[i])
            cosine, sine = cosine * c - sine * s, sine * c + cosine * s
    out[i] = sine


@case()
def nested_loops_of_unknown_length(trial):
    turns = COUNTS * (COUNTS + 1) // 2
    right = {"x": W * turns * np.cos(turns * X)}
    trial.differentiates(turn_by_parts, X, COUNTS, zeros(), grid=ITEMS, cotangent=W, gradients=right, float32=True)


def two_layers(table, matrix, out):
    i = mc.global_id(0)
    hidden = mc.local(WIDTH, np.float32)
    for row in range(len(matrix)):
        hidden[row] = 0
        for column in range(matrix.shape[1]):
            hidden[row] += matrix[row, column] * table[i, column]
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            out[i, row] += matrix[row, column] * hidden[column] ** 2


@case()
def dense_layers_in_a_local_array(trial):
    matrix = positive((WIDTH, WIDTH), 8) - 1
    hidden = TABLE @ matrix.T
    back = 2 * hidden * (ROWS @ matrix)
    right = {"table": back @ matrix, "matrix": ROWS.T @ hidden**2 + back.T @ TABLE}
    trial.differentiates(two_layers, TABLE, matrix, zeros(WIDTH), grid=ITEMS, cotangent=ROWS, gradients=right)


def grow(x, y, out):
    i = mc.global_id(0)
    value, steps = x[i], 0
    while steps < 40 * i:
        value *= 1 + y[i] / 1024
        steps += 1
    out[i] = value


@case()
def a_while_loop_of_over_a_thousand_iterations(trial):
    steps, factor = 40 * np.arange(ITEMS), 1 + Y.astype(np.float64) / 1024
    right = {"x": W * factor**steps, "y": W * X * steps * factor ** (steps - 1) / 1024}
    trial.differentiates(grow, X, Y, zeros(), grid=ITEMS, cotangent=W, gradients=right)


def sweep(x, out):
    i = mc.global_id(0)
    for k in range(out.shape[1] - 2, -1, -1):
        out[i, k] += x[i] * out[i, k + 1]


@case()
def a_recurrence_through_memory(trial):
    gaps = np.arange(WIDTH) - np.arange(WIDTH)[:, None]
    powers = (gaps >= 0) * X[:, None, None] ** gaps  # how much of element j is in element k
    right = {
        "x": np.einsum("ik,ikj,ij->i", ROWS, gaps * powers, TABLE) / X,
        "out": np.einsum("ik,ikj->ij", ROWS, powers),
    }
    trial.differentiates(sweep, X, TABLE, grid=ITEMS, cotangent=ROWS, gradients=right)


def add_between_loops(x, y, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for _ in range(2):
        for k in range(len(y)):
            total += y[k]
        total += x[i]
        for _ in range(3):
            mc.atomic_add(out, i // 2, x[i])
    mc.atomic_add(out, i, total)


@case()
def sums_in_loops_side_by_side(trial):
    right = {"x": 2 * W + 6 * W[np.arange(ITEMS) // 2], "y": 2 * W.sum()}
    trial.differentiates(add_between_loops, X, Y, zeros(), grid=ITEMS, cotangent=W, gradients=right)


def guard_a_root(x, out):
    i = mc.global_id(0)
    out[i] = np.sqrt(x[i]) if x[i] > 0 else x[i]
    out[i] += np.where(x[i] > 0, np.log(x[i]), 0)


@case()
def no_nan_from_a_branch_that_is_not_taken(trial):
    x, safe = X - 1, np.where(X > 1, X - 1, 1)
    right = {"x": W * np.where(x > 0, 0.5 / np.sqrt(safe) + 1 / safe, 1)}
    trial.differentiates(guard_a_root, x, zeros(), grid=ITEMS, cotangent=W, gradients=right)


def overwrite_components(x, y, out):
    i = mc.global_id(0)
    vector = np.array((x[i], y[i]))
    vector[0] *= vector[1]
    vector[1] = vector[0] * vector[1]
    vector *= vector[0]
    out[i] = vector.sum()


@case()
def components_of_a_vector_that_are_overwritten(trial):
    right = {"x": W * 2 * X * (Y**2 + Y**3), "y": W * X**2 * (2 * Y + 3 * Y**2)}
    trial.differentiates(overwrite_components, X, Y, zeros(), grid=ITEMS, cotangent=W, gradients=right)
