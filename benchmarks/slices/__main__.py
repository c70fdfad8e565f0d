"""Times kernels written with slices against the same in loops: `python -m benchmarks.slices`."""

import argparse
import math
import sys
from collections.abc import Callable
from time import process_time
from typing import Any, NamedTuple

import numpy as np

import manycore as mc
from benchmarks.vectors import in_turns

TARGET = 1.1
COMPILE_TARGET = 0.3


def axpy(x, y, out):
    i = mc.global_id(0)
    out[i] = 2 * x[i] + y[i]


def axpy_in_loops(x, y, out):
    i = mc.global_id(0)
    for k in range(x.shape[1]):
        out[i, k] = 2 * x[i, k] + y[i, k]


def row_sum(x, out):
    i = mc.global_id(0)
    out[i] = x[i].sum()


def row_sum_in_loops(x, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for k in range(x.shape[1]):
        total += x[i, k]
    out[i] = total


def row_dot(x, w, out):
    i = mc.global_id(0)
    out[i] = x[i] @ w


def row_dot_in_loops(x, w, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for k in range(x.shape[1]):
        total += x[i, k] * w[k]
    out[i] = total


def layer_norm(x, w, out):
    i = mc.global_id(0)
    row = x[i] - x[i].mean()
    out[i] = row / np.sqrt((row * row).mean() + 1e-5) * w


def layer_norm_in_loops(x, w, out):
    i, n = mc.global_id(0), x.shape[1]
    total = squares = np.float32(0)
    for k in range(n):
        total += x[i, k]
    mean = total / n
    for k in range(n):
        squares += (x[i, k] - mean) * (x[i, k] - mean)
    scale = np.sqrt(squares / n + 1e-5)
    for k in range(n):
        out[i, k] = (x[i, k] - mean) / scale * w[k]


def softmax(x, out):
    i = mc.global_id(0)
    powers = np.exp(x[i] - x[i].max())
    out[i] = powers / powers.sum()


def softmax_in_loops(x, out):
    i, n = mc.global_id(0), x.shape[1]
    most, total = x[i, 0], np.float32(0)
    for k in range(n):
        most = np.maximum(most, x[i, k])
    for k in range(n):
        total += np.exp(x[i, k] - most)
    for k in range(n):
        out[i, k] = np.exp(x[i, k] - most) / total


def stencil(x, out):
    i = mc.global_id(0)
    out[i] = 0.25 * (x[i, 1:-1] + x[i + 2, 1:-1] + x[i + 1, :-2] + x[i + 1, 2:])


def stencil_in_loops(x, out):
    i = mc.global_id(0)
    for k in range(out.shape[1]):
        out[i, k] = 0.25 * (x[i, k + 1] + x[i + 2, k + 1] + x[i + 1, k] + x[i + 1, k + 2])


def nearest(x, centres, out):
    i = mc.global_id(0)
    out[i] = ((centres - x[i]) ** 2).sum(axis=1).argmin()


def nearest_in_loops(x, centres, out):
    i = mc.global_id(0)
    least, found = np.float32(math.inf), 0
    for c in range(len(centres)):
        total = np.float32(0)
        for k in range(x.shape[1]):
            total += (centres[c, k] - x[i, k]) ** 2
        if total < least:
            least, found = total, c
    out[i] = found


def product(x, m, out):
    i = mc.global_id(0)
    out[i] = x[i] @ m


def product_in_loops(x, m, out):
    i = mc.global_id(0)
    for j in range(m.shape[1]):
        out[i, j] = 0
    for k in range(m.shape[0]):
        for j in range(m.shape[1]):
            out[i, j] += x[i, k] * m[k, j]


def sparse(starts, columns, values, x, out):
    i = mc.global_id(0)
    first, last = starts[i], starts[i + 1]
    out[i] = values[first:last] @ x[columns[first:last]]


def sparse_in_loops(starts, columns, values, x, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * x[columns[k]]
    out[i] = total


def window(x, taps, out):
    i = mc.global_id(0)
    out[i] = x[i : i + len(taps)] @ taps


def window_in_loops(x, taps, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for k in range(len(taps)):
        total += x[i + k] * taps[k]
    out[i] = total


def matrices(a: mc.Array[np.float32, (None, 16, 16)], b: mc.Array[np.float32, (None, 16, 16)], out):
    i = mc.global_id(0)
    out[i] = a[i] @ b[i]


def matrices_in_loops(a, b, out):
    i = mc.global_id(0)
    for row in range(16):
        for column in range(16):
            total = np.float32(0)
            for k in range(16):
                total += a[i, row, k] * b[i, k, column]
            out[i, row, column] = total


def stiffness(b: mc.Array[np.float32, (None, 6, 24)], d: mc.Array[np.float32, (6, 6)], out):
    i = mc.global_id(0)
    out[i] = b[i].T @ (d @ b[i])


class Pair(NamedTuple):
    slices: Callable[..., None]
    loops: Callable[..., None]
    arguments: tuple[Any, ...]  # the last is the output, with a row for each work-item


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def pairs(rows: int, columns: int) -> list[Pair]:
    random, x, w = np.random.default_rng(0), normal(rows, columns), normal(columns)
    starts = np.cumsum(random.integers(0, 40, 8 * rows + 1), dtype=np.int32)
    entries = random.integers(0, 8 * rows, starts[-1], np.int32), normal(starts[-1])
    return [
        Pair(axpy, axpy_in_loops, (x, x + 1, x.copy())),
        Pair(row_sum, row_sum_in_loops, (x, normal(rows))),
        Pair(row_dot, row_dot_in_loops, (x, w, normal(rows))),
        Pair(layer_norm, layer_norm_in_loops, (x, w, x.copy())),
        Pair(softmax, softmax_in_loops, (x, x.copy())),
        Pair(stencil, stencil_in_loops, (x, normal(rows - 2, columns - 2))),
        Pair(nearest, nearest_in_loops, (normal(rows, 48), normal(32, 48), normal(rows))),
        Pair(product, product_in_loops, (x, normal(columns, 96), normal(rows, 96))),
        Pair(sparse, sparse_in_loops, (starts, *entries, normal(8 * rows), normal(8 * rows))),
        Pair(window, window_in_loops, (normal(64 * rows + 30), normal(31), normal(64 * rows))),
        Pair(matrices, matrices_in_loops, (normal(rows, 16, 16), normal(rows, 16, 16) + 1, normal(rows, 16, 16))),
    ]


def launches(pair: Pair, fastmath: bool) -> list[Callable[[], None]]:
    """Of the kernel with slices and of that in loops, whose results differ only by the order of their sums."""
    out, found, results = pair.arguments[-1], [], []
    for function in (pair.slices, pair.loops):
        kernel = mc.kernel(function, fastmath=fastmath)
        found.append(lambda kernel=kernel: kernel(*pair.arguments, grid=len(out), device="cpu"))
        out[...] = np.nan
        found[-1]()
        results.append(out.copy())
    if not np.allclose(*results, rtol=1e-3, atol=1e-3):
        sys.exit(f"{pair.slices.__name__} gives other results in loops")
    return found


def compile_time(function: Callable[..., None], *arguments: np.ndarray) -> float:
    """The least CPU time of three compiles. `inspect` bypasses the caches."""
    times = []
    for _ in range(3):
        start = process_time()
        mc.kernel(function).inspect(*arguments, grid=len(arguments[0]), target="cpu")
        times.append(process_time() - start)
    return min(times)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.slices", description=__doc__)
    parser.add_argument("names", nargs="*", help="the kernels to time (all)")
    parser.add_argument("--seconds", type=float, default=2, help="for each pair of kernels (2)")
    parser.add_argument("--rows", type=int, default=2000, help="(2,000)")
    parser.add_argument("--columns", type=int, default=500, help="(500)")
    options = parser.parse_args(arguments)
    print(f"| Kernel | Time | Against loops (at most {TARGET}) | With `fastmath` | Against loops |\n|{'---|' * 5}")
    for pair in pairs(options.rows, options.columns):
        if not options.names or pair.slices.__name__ in options.names:
            found = (in_turns(launches(pair, fastmath), options.seconds) for fastmath in (False, True))
            cells = (f"{time * 1e3:.2f} ms | {ratio:.2f}{', missed' * (ratio > TARGET)}" for time, ratio in found)
            print(f"| {pair.slices.__name__} | {' | '.join(cells)} |")
    if not options.names:
        square = compile_time(matrices, *(normal(8, 16, 16) for _ in range(3)))
        print(f"\nCompiling a 16 by 16 `@`: {square:.2f} s (at most {COMPILE_TARGET})")
        element = compile_time(stiffness, normal(8, 6, 24), normal(6, 6), normal(8, 24, 24))
        print(f"Compiling a 24 by 24 element matrix: {element:.2f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
