"""Parallel primitives with NumPy's meaning, on every device, and the registry that chooses their implementations."""

from typing import TYPE_CHECKING

from manycore.ops import registry
from manycore.ops.compression import compress
from manycore.ops.histograms import histogram
from manycore.ops.reductions import argmax, argmin, max, min, sum
from manycore.ops.registry import Implementation, implementations, register, unregister
from manycore.ops.scans import cumsum
from manycore.ops.sorting import argsort, sort

if not TYPE_CHECKING:

    def __getattr__(name):
        """An operator that was registered under a new name."""
        if name not in registry.names():
            raise AttributeError(f"there is no operator {name!r}. The operators are {', '.join(registry.names())}")
        return registry.dispatcher(name)

    def __dir__():
        return sorted({*__all__, *registry.names()})


__all__ = [
    "Implementation",
    "argmax",
    "argmin",
    "argsort",
    "compress",
    "cumsum",
    "histogram",
    "implementations",
    "max",
    "min",
    "register",
    "sort",
    "sum",
    "unregister",
]
