"""Each operator once against NumPy. An operator that has no row here fails. The other files go into detail."""

import numpy as np
import pytest

import manycore as mc
from manycore.ops import registry
from tests.unit.ops import references
from tests.unit.ops.floats import assert_close, exact
from tests.unit.ops.samples import assert_same, whole

X, Y = whole((4, 16)) / 4, whole((4, 16), seed=1) / 4
HEADS = X.reshape(2, 2, 16)
NIBBLES = references.pack_awq(np.arange(96).reshape(6, 16) % 13)

# For each operator, its reference and the arguments of both.
CALLS = {
    **{name: (getattr(np, name), X) for name in ("sum", "min", "max", "argmin", "argmax", "cumsum", "sort")},
    **{name: (getattr(np, name), X, Y) for name in ("equal", "not_equal", "less", "less_equal")},
    **{name: (getattr(np, name), X, Y) for name in ("greater", "greater_equal", "add")},
    "argsort": (lambda x: np.argsort(x, stable=True), X),
    "attention": (references.attention, HEADS / 2, HEADS[:1], Y.reshape(2, 2, 16)[:1]),
    "causal_softmax": (references.causal_softmax, X),
    "clip": (np.clip, X, -1, 0.5),
    "compress": (np.compress, Y.ravel() > 0, X),
    "conv": (references.conv, HEADS, Y[:, :6].reshape(4, 2, 3)),
    "dequantize_awq": (references.dequantize_awq, NIBBLES[:4], X[:2], NIBBLES[4:]),
    "gelu": (references.gelu, X),
    "gemm": (np.matmul, X, Y.T),
    "histogram": (np.histogram, X, 4),
    "layer_norm": (references.layer_norm, X, Y[0], Y[1]),
    "mul": (np.multiply, X, Y),
    "random_sample": (references.random_sample, X, np.float32([0.1, 0.4, 0.6, 0.9])),
    "rearrange": (np.copy, X.T),
    "relu": (references.relu, X),
    "rms_norm": (references.rms_norm, X, Y[0]),
    "rope": (references.rope, HEADS, np.array([3, 0]), Y[:, :8], Y[:, 8:]),
    "softmax": (references.softmax, X),
    "softplus": (references.softplus, X),
    "sub": (np.subtract, X, Y),
    "swiglu": (references.swiglu, X, Y),
    "top_k": (references.top_k, X, 3),
    "topk_router": (references.topk_router, X, Y[0] / 7, 3, 2.5),
}


@pytest.mark.parametrize("name", registry.names())
def test_matches_numpy(name, cpu):
    assert name in CALLS, f"add mc.ops.{name} to CALLS"
    reference, *arguments = CALLS[name]
    results = getattr(mc.ops, name)(*arguments), reference(*map(exact, arguments))
    for found, expected in zip(*results, strict=True) if isinstance(results[1], tuple) else [results]:
        (assert_close if expected.dtype.kind == "f" else assert_same)(found, expected)


@pytest.mark.parametrize("name", CALLS)
def test_tensors_give_tensors(name, cpu, torch):
    operator, (_, *arguments) = getattr(mc.ops, name), CALLS[name]
    tensors = [torch.tensor(each) if isinstance(each, np.ndarray) else each for each in arguments]
    for _ in range(2):  # the second time by the traces, which must tell the two kinds apart
        results = operator(*tensors), operator(*arguments)
        for found, expected in zip(*results, strict=True) if isinstance(results[1], tuple) else [results]:
            assert type(found) is torch.Tensor and isinstance(expected, np.ndarray | np.generic)
            assert_same(found.numpy(), expected)
