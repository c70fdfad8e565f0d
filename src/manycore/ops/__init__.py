"""Operators on every device, and the registry that chooses their implementations. Each is loaded on first use."""

from typing import TYPE_CHECKING

from manycore.ops import catalogue, fft, nn, random, reduce, registry
from manycore.ops.registry import Implementation, implementations, register, unregister

if TYPE_CHECKING:
    from manycore.ops.elementwise.comparisons import equal, greater, greater_equal, less, less_equal, not_equal
    from manycore.ops.elementwise.copies import rearrange
    from manycore.ops.elementwise.pointwise import add, clip, gelu, mul, relu, softplus, sub, swiglu
    from manycore.ops.linalg.attention import attention
    from manycore.ops.linalg.convolution import conv
    from manycore.ops.linalg.matrices import gemm
    from manycore.ops.nn.normalization import causal_softmax, layer_norm, rms_norm, softmax
    from manycore.ops.nn.quantization import dequantize_awq
    from manycore.ops.nn.rotary import rope
    from manycore.ops.nn.routing import topk_router
    from manycore.ops.random.sampling import random_sample
    from manycore.ops.reduce.compression import compress
    from manycore.ops.reduce.histograms import histogram
    from manycore.ops.reduce.reductions import argmax, argmin, max, min, sum
    from manycore.ops.reduce.scans import cumsum
    from manycore.ops.sorting.selection import top_k
    from manycore.ops.sorting.sorts import argsort, sort
else:
    del fft, nn, random, reduce  # users may give these folders' names to operators of their own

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
    "gelu",
    "gemm",
    "greater",
    "greater_equal",
    "histogram",
    "implementations",
    "layer_norm",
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
    "softmax",
    "softplus",
    "sort",
    "sub",
    "sum",
    "swiglu",
    "top_k",
    "topk_router",
    "unregister",
]
