"""Quadrants on the CPU, where a launch returns when the kernel is done."""

from functools import partial
from importlib import metadata

import quadrants

from benchmarks.peers import taichi_kernels

version = partial(metadata.version, "quadrants")
variants = partial(taichi_kernels.variants, quadrants)
