"""The operators that NumPy lacks, written in NumPy. test_torch.py holds these to PyTorch's results."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * weight + bias


def top_k(x, k, axis=-1, largest=True):
    with np.errstate(invalid="ignore"):
        ranks = np.unique(x if x.dtype.kind in "biu" else x.astype(float), return_inverse=True)[1]
    indices = np.argsort(-ranks if largest else ranks, axis, stable=True).take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def descending(x):
    """The order that sorts the last axis from high to low. Equal values keep their order."""
    return np.argsort(-x, stable=True)


def relu(x):
    return np.maximum(x, 0)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def swiglu(up, gate):
    return up * (gate * sigmoid(gate))


def rms_norm(x, weight=None, eps=1e-5):
    mean_square = np.square(x).sum(-1, keepdims=True) / max(x.shape[-1], 1)
    return x / np.sqrt(mean_square + eps) * (1 if weight is None else weight)


def causal_softmax(x):
    queries, keys = x.shape[-2:]
    return softmax(np.where(np.tri(queries, keys, keys - queries, dtype=bool), x, -np.inf))


def rope(x, positions, sin, cos, pairing="interleaved"):
    half = x.shape[-1] // 2
    real, imaginary = np.s_[0::2, 1::2] if pairing == "interleaved" else np.s_[:half, half:]
    turned = (x[..., real] + 1j * x[..., imaginary]) * (cos + 1j * sin)[positions][..., None, :]
    result = np.empty_like(x)
    result[..., real], result[..., imaginary] = turned.real, turned.imag
    return result


def random_sample(logits, uniform, top_p=1.0, top_k=None, temperature=1.0):
    order = descending(logits)
    sums = softmax(np.take_along_axis(logits, order, -1) / temperature).cumsum(-1)[..., :top_k]
    goal = np.minimum(sums[..., -1], top_p) * uniform
    return np.take_along_axis(order, (sums < goal[..., None]).sum(-1, keepdims=True), -1)[..., 0]


def topk_router(logits, bias, top_k, scale, groups=8, top_groups=4, normalize=True):
    scores = (sigmoid(logits) + (0 if bias is None else bias)).reshape(*logits.shape[:-1], groups, -1)
    places = descending(np.sort(scores)[..., -2:].sum(-1)).argsort()
    allowed = np.where(places[..., None] < top_groups, scores, -np.inf).reshape(logits.shape)
    experts = descending(allowed)[..., :top_k]
    weights = np.take_along_axis(sigmoid(logits), experts, -1)
    return scale * (weights / weights.sum(-1, keepdims=True) if normalize else weights), experts.astype(np.int32)


def pack_awq(values):
    """Eight numbers of 4 bits to a word, in AWQ's order."""
    words = values.reshape(len(values), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]] << np.arange(0, 32, 4)
    return words.sum(-1).astype(np.uint32).view(np.int32)


def dequantize_awq(weights, scales, zeros):
    def unpacked(words):
        return (words[..., None] >> 4 * np.array([0, 4, 1, 5, 2, 6, 3, 7]) & 15).reshape(len(words), -1)

    group = len(weights) // len(scales)
    return (unpacked(weights) - unpacked(zeros).repeat(group, 0)) * scales.repeat(group, 0)


def conv(x, w, bias=None, stride=1, padding=0, dilation=1):
    rank, groups = x.ndim - 2, x.shape[1] // w.shape[1]
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    reach = dilation * (np.array(w.shape[2:]) - 1)
    total = reach if padding == "same" else 2 * np.broadcast_to(0 if padding == "valid" else padding, rank)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(total // 2, total - total // 2, strict=True)])
    windows = sliding_window_view(padded, reach + 1, tuple(range(2, x.ndim)))
    windows = windows[..., *(slice(None, None, step) for step in (*stride, *dilation))]
    summed = [1, *range(-rank, 0)]  # the channels, and the axes of a filter
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    result = np.concatenate([np.tensordot(inputs, filters, (summed, summed)) for inputs, filters in pairs], -1)
    return np.moveaxis(result + (0 if bias is None else bias), -1, 1)


def attention(q, k, v, causal=True, scale=None, mask=None, lengths=None):
    k, v = (each.repeat(q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask.astype(float)
    queries, keys = scores.shape[-2:]
    is_seen = np.tri(queries, keys, keys - queries if causal else keys, dtype=bool)
    if lengths is not None:
        is_seen = is_seen & (np.arange(keys) < np.asarray(lengths)[..., None, None, None])
    scores = np.where(is_seen, scores, -np.inf)
    is_blind = np.isneginf(scores).all(-1, keepdims=True)
    return (softmax(np.where(is_blind, 0, scores)) * ~is_blind @ v).swapaxes(-2, -3)
