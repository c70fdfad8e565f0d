"""Operators on every device, and the registry that chooses their implementations. Each is loaded on first use."""

from typing import TYPE_CHECKING

from manycore.ops import catalogue, registry
from manycore.ops.registry import Implementation, implementations, register, unregister

if TYPE_CHECKING:
    from manycore.ops.compression import compress
    from manycore.ops.histograms import histogram
    from manycore.ops.layers.comparing import equal, greater, greater_equal, less, less_equal, not_equal
    from manycore.ops.layers.copying import rearrange
    from manycore.ops.layers.normalizing import causal_softmax, rms_norm
    from manycore.ops.layers.pointwise import add, clip, mul, relu, softplus, sub, swiglu
    from manycore.ops.layers.quantized import dequantize_awq
    from manycore.ops.layers.rotary import rope
    from manycore.ops.layers.routing import topk_router
    from manycore.ops.layers.sampling import random_sample
    from manycore.ops.linalg.attending import attention
    from manycore.ops.linalg.convolution import conv
    from manycore.ops.linalg.matrices import gemm
    from manycore.ops.reductions import argmax, argmin, max, min, sum
    from manycore.ops.scans import cumsum
    from manycore.ops.sorting import argsort, sort
else:

    def __getattr__(name):
        operator = None if name.startswith("_") else registry.find(name)
        if operator is None:
            raise AttributeError(f"there is no operator {name!r}. The operators are {', '.join(registry.names())}")
        if name in catalogue.MODULES:  # any other may be unregistered
            globals()[name] = operator
        return operator

    def __dir__():
        return sorted({*__all__, *registry.names()})


__all__ = [
    "Implementation",
    "add",
    "argmax",
    "argmin",
    "argsort",
    "attention",
    "causal_softmax",
    "clip",
    "compress",
    "conv",
    "cumsum",
    "dequantize_awq",
    "equal",
    "gemm",
    "greater",
    "greater_equal",
    "histogram",
    "implementations",
    "less",
    "less_equal",
    "max",
    "min",
    "mul",
    "not_equal",
    "random_sample",
    "rearrange",
    "register",
    "relu",
    "rms_norm",
    "rope",
    "softplus",
    "sort",
    "sub",
    "sum",
    "swiglu",
    "topk_router",
    "unregister",
]
