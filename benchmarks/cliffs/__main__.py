"""Times ordinary code that suits gangs of work-items badly, against PyTorch and Numba on one thread."""

import argparse
import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

import manycore as mc
from benchmarks import timing
from benchmarks.places import PEERS_PYTHON, ROOT
from benchmarks.processes import environment

SETTLING_SECONDS, TURN_SECONDS, TURNS = 3, 0.1, 3
Call = Callable[[], object]


def strided_sum(x, out):
    total = np.float32(0)
    for k in range(mc.global_id(0), len(x), mc.grid_size(0)):
        total += x[k]
    total = mc.group_sum(total)
    if mc.local_id(0) == 0:
        out[mc.group_id(0)] = total


def strided_sum_by_while(x, out):
    total, k = np.float32(0), mc.global_id(0)
    while k < len(x):
        total += x[k]
        k += mc.grid_size(0)
    total = mc.group_sum(total)
    if mc.local_id(0) == 0:
        out[mc.group_id(0)] = total


def dot(a, b):
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def sliced_products(a, b, n, out):
    i = mc.global_id(0)
    out[i] = dot(a[i, :n], b[:n])


def cholesky(a, lower):
    for i in range(len(a)):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(total) if i == j else total / lower[j, j]


def layer_norm_backward(dy, x, mean, scale, weight, dx, dweight, dbias):
    row, n = mc.global_id(0), x.shape[1]
    plain = weighted = np.float32(0)
    for k in range(n):
        g = dy[row, k] * weight[k]
        plain += g
        weighted += g * (x[row, k] - mean[row]) * scale[row]
    for k in range(n):
        normed = (x[row, k] - mean[row]) * scale[row]
        dx[row, k] = scale[row] * (dy[row, k] * weight[k] - (plain + normed * weighted) / n)
        mc.atomic_add(dweight, k, dy[row, k] * normed)
        mc.atomic_add(dbias, k, dy[row, k])


def block_product(a, b, out):
    i, j = 16 * mc.global_id(0), 16 * mc.global_id(1)
    total = np.zeros((16, 16), np.float32)
    for k in range(0, a.shape[1], 16):
        total += a[i : i + 16, k : k + 16] @ b[k : k + 16, j : j + 16]
    out[i : i + 16, j : j + 16] = total


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def ours(function, *arguments, **geometry) -> Call:
    return partial(mc.kernel(fastmath=True)(function), *arguments, device="cpu", **geometry)


def against_torch_sum(function) -> tuple[Call, Call]:
    import torch

    x, out = normal(4_000_000), np.zeros(64, np.float32)
    run = ours(function, x, out, grid=64 * 256, group=256)
    run()
    np.testing.assert_allclose(out.sum(), x.sum(dtype=np.float64), atol=1)
    return run, partial(torch.sum, torch.from_numpy(x))


def against_torch_layer_norm() -> tuple[Call, Call]:
    import torch

    dy, x, weight = normal(1024, 768), normal(1025, 768)[1:], normal(768)
    tensors = [torch.from_numpy(array) for array in (dy, x, weight)]
    _, mean, scale = torch.native_layer_norm(tensors[1], [768], tensors[2], tensors[2], 1e-5)
    backward = torch.ops.aten.native_layer_norm_backward
    theirs = partial(backward, *tensors[:2], [768], mean, scale, tensors[2], tensors[2], [True] * 3)
    results = np.zeros_like(x), np.zeros_like(weight), np.zeros_like(weight)
    run = ours(layer_norm_backward, dy, x, mean.numpy()[:, 0], scale.numpy()[:, 0], weight, *results, grid=len(x))
    run()
    for result, wanted in zip(results, theirs(), strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-2)
    return run, theirs


def against_torch_mm() -> tuple[Call, Call]:
    import torch

    a, b, out = normal(512, 512), normal(513, 512)[1:], np.zeros((512, 512), np.float32)
    run = ours(block_product, a, b, out, grid=(32, 32))
    run()
    np.testing.assert_allclose(out, a @ b, atol=1e-2)
    return run, partial(torch.mm, torch.from_numpy(a), torch.from_numpy(b))


def against_numba_dot() -> tuple[Call, str]:
    a, b, out = normal(4000, 256), normal(256), np.zeros(4000, np.float32)
    run = ours(sliced_products, a, b, 200, out, grid=len(a))
    run()
    np.testing.assert_allclose(out, a[:, :200] @ b[:200], atol=1e-3)
    return run, "sliced_products"


def against_numba_cholesky() -> tuple[Call, str]:
    root = normal(400, 400, dtype=np.float64)
    a, lower = root @ root.T + 400 * np.eye(400), np.zeros((400, 400))
    run = ours(cholesky, a, lower, grid=1)
    run()
    np.testing.assert_allclose(lower, np.linalg.cholesky(a), atol=1e-9)
    return run, "cholesky"


CLIFFS: dict[str, Callable[[], tuple[Call, Call | str]]] = {
    "sum_by_for": partial(against_torch_sum, strided_sum),
    "sum_by_while": partial(against_torch_sum, strided_sum_by_while),
    "slices": against_numba_dot,
    "cholesky": against_numba_cholesky,
    "layer_norm_backward": against_torch_layer_norm,
    "block_product": against_torch_mm,
}


def best(call: Call | str) -> float:
    """A name stands for a function of `benchmarks.peers.numba_cliffs`."""
    if callable(call):
        return min(timing.samples(call, TURN_SECONDS))
    command = [PEERS_PYTHON, "-m", "benchmarks.peers.numba_cliffs", call]
    return float(subprocess.run(command, cwd=ROOT, env=environment(), check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    import torch

    parser = argparse.ArgumentParser("python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(CLIFFS)} (all)")
    names = parser.parse_args().names or list(CLIFFS)
    if unknown := set(names) - set(CLIFFS):
        sys.exit(f"There is no case called {', '.join(sorted(unknown))}.")
    torch.set_num_threads(1)
    mc.settings.num_threads = 1
    print(f"{'ms':22}{'first':>8}{'settled':>8}{'peer':>8}{'times the peer':>16}")
    for name in names:
        with mc.settings.override(tune=False):
            run, peer = CLIFFS[name]()
            first = best(run)
        timing.samples(run, SETTLING_SECONDS)
        settled, theirs = map(min, zip(*((best(run), best(peer)) for _ in range(TURNS)), strict=True))
        print(f"{name:22}{1e3 * first:8.3f}{1e3 * settled:8.3f}{1e3 * theirs:8.3f}{settled / theirs:16.2f}", flush=True)


if __name__ == "__main__":
    main()
