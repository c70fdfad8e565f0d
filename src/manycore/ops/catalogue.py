"""The module under `manycore.ops` that defines each built-in operator."""

_OPERATORS_OF = {
    "reduce.compression": "compress",
    "reduce.histograms": "histogram",
    "elementwise.comparisons": "equal greater greater_equal less less_equal not_equal",
    "elementwise.copies": "rearrange",
    "nn.normalization": "causal_softmax layer_norm rms_norm softmax",
    "elementwise.pointwise": "add clip gelu mul relu softplus sub swiglu",
    "nn.quantization": "dequantize_awq",
    "nn.rotary": "rope",
    "nn.routing": "topk_router",
    "random.sampling": "random_sample",
    "linalg.attention": "attention",
    "linalg.convolution": "conv",
    "linalg.matrices": "gemm",
    "reduce.reductions": "argmax argmin max min sum",
    "reduce.scans": "cumsum",
    "sorting.selection": "top_k",
    "sorting.sorts": "argsort sort",
}

MODULES = {name: f"manycore.ops.{module}" for module, names in _OPERATORS_OF.items() for name in names.split()}
