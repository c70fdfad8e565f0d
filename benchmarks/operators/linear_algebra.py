"""`gemm` and `attention` at the shapes of SmolLM2-135M, and `conv` at those of a speech and a vision model."""

from functools import partial

import ml_dtypes
from torch.nn import functional

import manycore as mc
from benchmarks.operators.case import Case, normal

PROMPT, CONTEXT = 128, 512
HEADS, KEY_HEADS, DIM = 9, 3, 64


def narrow(*shape, seed=0):
    ours, theirs = normal(*shape, seed=seed)
    return ours.astype(ml_dtypes.bfloat16), theirs.bfloat16()


def linear(phase, rows, inputs, outputs, make=normal):
    (x, x_torch), (w, w_torch) = make(rows, inputs), make(outputs, inputs, seed=1)
    ours, theirs = partial(mc.ops.gemm, x, w.T), partial(functional.linear, x_torch, w_torch)
    return Case("gemm", f"{phase}, {rows} x {inputs} x {outputs}, {x.dtype}", ours, theirs, tolerance(x))


def attention(phase, queries, keys, make=normal):
    """Both write the new keys and values to their caches, and give (queries, heads, dim)."""
    q, q_torch = make(HEADS, queries, DIM)
    (k, k_torch), (v, v_torch) = (make(KEY_HEADS, queries, DIM, seed=seed) for seed in (1, 2))
    (k_cache, keys_torch), (v_cache, values_torch) = (make(KEY_HEADS, keys, DIM, seed=seed) for seed in (3, 4))
    # With one query, the heads that share keys can stand as queries, which is much faster in PyTorch.
    stacked = q_torch[None] if queries > 1 else q_torch.view(1, KEY_HEADS, -1, DIM)
    batched, pos = (stacked, keys_torch[None], values_torch[None]), keys - queries
    new_keys, new_values = keys_torch[:, pos:], values_torch[:, pos:]

    def theirs():
        new_keys.copy_(k_torch)
        new_values.copy_(v_torch)
        result = functional.scaled_dot_product_attention(*batched, is_causal=queries > 1, enable_gqa=queries > 1)
        return result[0].transpose(0, 1) if queries > 1 else result.reshape(1, HEADS, DIM)

    ours = partial(mc.ops.attention, q, k, v, k_cache, v_cache, pos)
    return Case("attention", f"{phase}, {queries} x {keys}, {q.dtype}", ours, theirs, tolerance(q))


def conv(label, x_shape, w_shape, **options):
    ours, theirs = zip(normal(*x_shape), normal(*w_shape), normal(w_shape[0]), strict=True)
    convolve = getattr(functional, f"conv{len(x_shape) - 2}d")
    return Case("conv", label, partial(mc.ops.conv, *ours, **options), partial(convolve, *theirs, **options))


def tolerance(array):
    return 1e-4 if array.itemsize == 4 else 2e-2


def cases():
    for inputs, outputs in [(576, 960), (576, 3072), (1536, 576)]:
        yield linear("prefill", PROMPT, inputs, outputs)
    for inputs, outputs in [(576, 960), (1536, 576), (576, 49152)]:
        yield linear("decode", 1, inputs, outputs)
    yield linear("prefill", PROMPT, 576, 3072, narrow)
    yield linear("decode", 1, 576, 49152, narrow)
    for make in (normal, narrow):
        yield attention("prefill", CONTEXT, CONTEXT, make)
        yield attention("decode", 1, CONTEXT, make)
    yield conv("speech, 80 x 3000 by 384 x 3", (1, 80, 3000), (384, 80, 3), padding=1)
    yield conv("depthwise, 1536 x 512 by 4", (1, 1536, 512), (1536, 1, 4), padding=3, groups=1536)
    yield conv("image, 64 x 56 x 56 by 64 x 3 x 3", (1, 64, 56, 56), (64, 64, 3, 3), padding=1)
