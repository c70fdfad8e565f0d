"""The NumPy references, which the operators are held to, compute what PyTorch does."""

import itertools

import numpy as np
import pytest

from tests.unit.ops import references
from tests.unit.ops.samples import whole

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def agree(reference, theirs, *arguments, **keywords):
    with np.errstate(all="ignore"):
        found = reference(*arguments, **keywords)
    expected = theirs(*(torch.tensor(each) if isinstance(each, np.ndarray) else each for each in arguments), **keywords)
    for ours, wanted in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
        np.testing.assert_allclose(ours, wanted.numpy(), 1e-12, 1e-13, strict=True)


def causal_mask(queries, keys):
    return torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)


def test_elementwise():
    values = [np.nan, np.inf, -np.inf, 0, 1, -0.3, -80, 100, -1e9]
    x, y, z = np.array(list(itertools.product(values, repeat=3))).T
    agree(np.clip, torch.clamp, x, y, z)
    agree(references.relu, torch.relu, x)
    agree(references.softplus, functional.softplus, x)
    agree(references.softplus, functional.softplus, normal(99), 2.5, 1.0)
    agree(references.swiglu, lambda up, gate: up * functional.silu(gate), x, y)


def test_rms_norm():
    agree(references.rms_norm, lambda x, w, eps: torch.rms_norm(x, w.shape, w, eps), normal(3, 9), normal(9), 0.1)


def test_layer_norm_gelu_and_top_k():
    x = normal(3, 9)
    agree(references.layer_norm, lambda x, w, b: torch.layer_norm(x, w.shape, w, b), x, x[0], x[1])
    agree(references.gelu, functional.gelu, x)
    x[1, 4] = np.nan
    for largest in (True, False):
        agree(references.top_k, torch.topk, x, 2, 0, largest)


def test_causal_softmax():
    x = normal(2, 3, 5)
    x[0, 0, 4], x[0, 1, 0], x[1, 2, 1] = np.nan, -np.inf, np.nan
    agree(references.causal_softmax, lambda x: x.masked_fill(~causal_mask(3, 5), -torch.inf).softmax(-1), x)


@pytest.mark.parametrize("pairing", ["interleaved", "halves"])
def test_rope(pairing):
    def rope(x, positions, sin, cos, pairing):
        pairs = x.unflatten(-1, (-1, 2)) if pairing == "interleaved" else x.unflatten(-1, (2, -1)).mT
        turned = torch.view_as_complex(pairs.contiguous()) * torch.complex(cos, sin)[positions].unsqueeze(-2)
        pairs = torch.view_as_real(turned)
        return (pairs if pairing == "interleaved" else pairs.mT).flatten(-2)

    agree(references.rope, rope, normal(2, 3, 2, 8), np.array([[8, 0, 3], [1, 1, 2]]), *normal(2, 9, 4), pairing)


@pytest.mark.parametrize("options", [(1.0, None, 1.0), (0.8, 20, 0.7), (0.3, 20, 2.0), (1.0, 1, 1.0)], ids=str)
def test_random_sample(options):
    def random_sample(logits, uniform, top_p, top_k, temperature):
        ranked, order = logits.sort(descending=True, stable=True)
        sums = (ranked / temperature).softmax(-1).cumsum(-1)[..., :top_k]
        goal = sums[..., -1].clamp(max=top_p) * uniform
        return order.gather(-1, torch.searchsorted(sums.contiguous(), goal[..., None]))[..., 0]

    for logits in (normal(23, 30), whole((23, 30), float) // 4):
        agree(references.random_sample, random_sample, logits, np.linspace(0, 0.997, 23), *options)


@pytest.mark.parametrize("options", [(1, 4, True), (12, 5, True), (3, 2, False)], ids=str)
def test_topk_router(options):
    def topk_router(logits, bias, top_k, scale, groups, top_groups, normalize):
        scores = (logits.sigmoid() + bias).unflatten(-1, (groups, -1))
        merits = scores.topk(min(2, scores.shape[-1])).values.sum(-1)
        places = merits.argsort(descending=True, stable=True).argsort()
        allowed = scores.masked_fill(places[..., None] >= top_groups, -torch.inf).flatten(-2)
        experts = allowed.argsort(descending=True, stable=True)[..., :top_k]
        weights = logits.sigmoid().gather(-1, experts)
        return scale * (weights / weights.sum(-1, keepdim=True) if normalize else weights), experts.int()

    for logits, bias in [(normal(9, 12), normal(12)), (whole((2, 3, 12), float) // 4, 0)]:
        agree(references.topk_router, topk_router, logits, bias, 5, 1.5, *options)


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 6, 19, 23), (14, 3, 3, 2), {"stride": (1, 2), "padding": (2, 1), "dilation": (2, 1)}),
        ((1, 4, 30), (6, 4, 4), {"padding": "same", "dilation": 3}),
        ((3, 2, 4), (6, 2, 4), {"padding": "valid"}),
        ((1, 1, 2), (1, 1, 3), {"padding": 4, "stride": 3}),
        ((2, 4, 3, 9, 20), (4, 2, 2, 3, 2), {"padding": (1, 0, 1), "stride": (1, 2, 1)}),
        ((0, 2, 4), (6, 2, 4), {}),
    ],
)
def test_conv(x, w, options):
    def conv(*arguments, **options):
        return getattr(functional, f"conv{len(x) - 2}d")(*arguments, groups=x[1] // w[1], **options)

    agree(references.conv, conv, normal(*x), normal(*w), normal(w[0]), **options)


@pytest.mark.parametrize(("causal", "scale"), [(True, None), (False, 0.7)])
def test_attention(causal, scale):
    def attention(q, k, v, causal, scale):
        mask = causal_mask(3, 7) if causal else None
        return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True).transpose(-2, -3)

    agree(references.attention, attention, normal(2, 6, 3, 8), normal(2, 2, 7, 8), normal(2, 2, 7, 5), causal, scale)
