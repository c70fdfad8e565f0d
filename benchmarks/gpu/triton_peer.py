"""The workloads that suit Triton. It works on tiles, so its algorithms are its own."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from benchmarks.catalogue import Launch
from benchmarks.gpu.driver import Gpu, Variants
from benchmarks.gpu.torch_peer import tensors
from benchmarks.workloads import BLOCK


@triton.jit
def triad(a, x, y, out, n, ITEMS: tl.constexpr):
    i = tl.program_id(0) * ITEMS + tl.arange(0, ITEMS)
    tl.store(out + i, tl.load(x + i, i < n) + a * tl.load(y + i, i < n), i < n)


@triton.jit
def normal_cdf(d):
    k = 1.0 / (1.0 + 0.2316419 * tl.abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * tl.exp(-0.5 * d * d) * poly
    return tl.where(d > 0, 1.0 - tail, tail)


@triton.jit
def black_scholes(rate, vol, spot, strike, years, out, n, ITEMS: tl.constexpr):
    i = tl.program_id(0) * ITEMS + tl.arange(0, ITEMS)
    s, k, t = tl.load(spot + i, i < n), tl.load(strike + i, i < n), tl.load(years + i, i < n)
    spread = vol * tl.sqrt(t)
    d1 = (tl.log(s / k) + (rate + 0.5 * vol * vol) * t) / spread
    tl.store(out + i, s * normal_cdf(d1) - k * tl.exp(-rate * t) * normal_cdf(d1 - spread), i < n)


@triton.jit
def stencil(u, out, rows, cols, ITEMS: tl.constexpr):
    i, j = tl.program_id(1), tl.program_id(0) * ITEMS + tl.arange(0, ITEMS)
    inside = (i > 0) & (i < rows - 1) & (j > 0) & (j < cols - 1)
    at = u + i * cols + j
    total = tl.load(at, inside) + tl.load(at - cols, inside) + tl.load(at + cols, inside)
    tl.store(out + i * cols + j, 0.2 * (total + tl.load(at - 1, inside) + tl.load(at + 1, inside)), inside)


@triton.jit
def block_sum(x, out, n, WIDTH: tl.constexpr, ITEMS: tl.constexpr):
    rows = tl.program_id(0) * (ITEMS // WIDTH) + tl.arange(0, ITEMS // WIDTH)
    i = rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(out + rows, tl.sum(tl.load(x + i, i < n), 1), rows * WIDTH < n)


_KERNELS = {"triad": triad, "black_scholes": black_scholes, "stencil": stencil, "block_sum": block_sum}


def variants(gpu: Gpu, launch: Launch, arguments: list[Any]) -> Variants:
    if launch.name not in _KERNELS:
        return
    torch.cuda.set_device(gpu.ordinal)
    *outer, last = grid = launch.axes("grid")
    constants = {"WIDTH": BLOCK} if launch.name == "block_sum" else {}
    for items in (512, 1024, 2048):
        programs = (triton.cdiv(last, items), *outer)
        run = _KERNELS[launch.name][programs]
        yield f"{items} items", partial(run, *tensors(arguments), *grid, ITEMS=items, **constants)
