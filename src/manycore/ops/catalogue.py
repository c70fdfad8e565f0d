"""The module under `manycore.ops` that defines each built-in operator. None is named like an operator."""

_OPERATORS_OF = {
    "compression": "compress",
    "histograms": "histogram",
    "layers.comparing": "equal greater greater_equal less less_equal not_equal",
    "layers.copying": "rearrange",
    "layers.normalizing": "causal_softmax rms_norm",
    "layers.pointwise": "add clip mul relu softplus sub swiglu",
    "layers.quantized": "dequantize_awq",
    "layers.rotary": "rope",
    "layers.routing": "topk_router",
    "layers.sampling": "random_sample",
    "linalg.attending": "attention",
    "linalg.convolution": "conv",
    "linalg.matrices": "gemm",
    "reductions": "argmax argmin max min sum",
    "scans": "cumsum",
    "sorting": "argsort sort",
}

MODULES = {name: f"manycore.ops.{module}" for module, names in _OPERATORS_OF.items() for name in names.split()}
