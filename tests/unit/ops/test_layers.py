import numpy as np
import pytest

import manycore as mc
from tests.unit.ops import references
from tests.unit.ops.floats import assert_close, dtype, exact, matches, normal, seeded  # noqa: F401
from tests.unit.ops.references import causal_softmax, pack_awq, random_sample, rms_norm, rope, topk_router
from tests.unit.ops.samples import assert_same, whole

# ruff: noqa: F811


@pytest.fixture
def length(size):
    """Of a row that fills a large group several times, and leaves some over."""
    return min(size, 1100)


def test_rms_norm(dtype, length):
    matches(mc.ops.rms_norm, rms_norm, lambda: (normal(3, length, dtype=dtype, scale=300), normal(length)), dtype)


def test_causal_softmax(dtype, length):
    matches(mc.ops.causal_softmax, causal_softmax, lambda: [normal(2, 3, length, dtype=dtype, scale=3)], dtype)


@pytest.mark.parametrize("pairing", ["interleaved", "halves"])
def test_rope(dtype, pairing):
    def make():
        tables = (normal(9, 18, dtype=dtype, scale=0.3) for _ in range(2))
        return normal(2, 3, 2, 36, dtype=dtype), mc.asarray([[8, 0, 3], [1, 1, 2]], np.int32), *tables, pairing

    matches(mc.ops.rope, rope, make, dtype)


def test_random_sample(dtype, length):
    uniform = mc.asarray([0, 0.31, 0.62, 0.93], np.float32)
    for options in [(1.0, None, 1.0), (0.8, 20, 0.7), (0.3, 20, 2.0), (1.0, 1, 1.0)]:
        logits = normal(4, length, dtype=dtype, scale=2)
        assert_same(
            mc.ops.random_sample(logits, uniform, *options), random_sample(exact(logits), exact(uniform), *options)
        )


def test_topk_router(dtype):
    for _ in range(2):
        args = normal(3, 64, dtype=dtype), normal(64, scale=0.3), 8, 2.5
        (weights, experts), expected = mc.ops.topk_router(*args), topk_router(*map(exact, args))
        assert_same(experts, expected[1])
        assert_close(weights, expected[0], np.float64 if dtype == np.float64 else np.float32)


def test_dequantize_awq(dtype):
    for seed in range(2):
        values, zeros = np.split(np.random.default_rng(seed).integers(0, 16, (8, 152)), [6])
        scales = normal(2, 152, dtype=dtype)
        expected = (values - zeros.repeat(3, 0)) * exact(scales).repeat(3, 0)
        values, zeros = (mc.asarray(pack_awq(each)) for each in (values, zeros))
        assert_close(mc.ops.dequantize_awq(values, scales, zeros), expected, dtype)


def test_strided_and_in_place(size):
    tables = normal(5, 3), normal(5, 3)
    for name, rest in [("rms_norm", [normal(3, 6)]), ("causal_softmax", []), ("rope", [mc.asarray([4, 0]), *tables])]:
        for _ in range(2):
            x = normal(12, 2, 5).transpose(1, 2, 0)[:, 3:0:-1, ::2]
            expected = getattr(references, name)(exact(x), *map(exact, rest))
            assert getattr(mc.ops, name)(x, *rest, out=x) is x
            assert_close(x, expected)


@pytest.mark.parametrize("shape", [(1,), (0, 4), (4, 0), (2, 3, 1), (2, 1, 3, 7)], ids=str)
def test_rms_norm_shapes(shape, watched):
    matches(mc.ops.rms_norm, rms_norm, lambda: (normal(*shape), None, 0.5))


def test_out_may_overlap_any_operand(watched):
    x = normal(4, 4)
    expected = rms_norm(exact(x), exact(x[0]))
    assert_close(mc.ops.rms_norm(x, x[0], out=x), expected)
    expected = causal_softmax(exact(x))
    assert_close(mc.ops.causal_softmax(x, out=x.T), expected)


def test_softmax_ignores_what_is_masked(size):
    inf, nan = np.inf, np.nan
    x = mc.asarray([[[5, nan, inf], [-inf, 1e30, 3e38], [-3e38, -3e38, -3e38]], [[1, 2, 3]] * 2 + [[1, nan, 3]]], "f4")
    matches(mc.ops.causal_softmax, causal_softmax, lambda: [x])


def test_host_arrays(size):
    x, weight = normal(3, 8).numpy(), normal(8).numpy()
    matches(mc.ops.rms_norm, rms_norm, lambda: (x + normal(3, 8).numpy(), weight))


def test_tensors(size, torch):
    x, weight = normal(3, 8).numpy(), normal(8).numpy()
    result = mc.ops.rms_norm(torch.tensor(x), torch.tensor(weight))
    assert_close(result.numpy(), rms_norm(exact(x), exact(weight)))


@pytest.mark.parametrize("position", [-1, 5, 2**32])
def test_a_position_beyond_the_tables(position, size):
    with pytest.raises(mc.KernelError, match=f"position {position}, but its tables have 5 rows"):
        mc.ops.rope(normal(1, 1, 2), mc.asarray([position]), normal(5, 1), normal(5, 1)).numpy()


@pytest.mark.extended
@pytest.mark.parametrize("options", [(1.0, None, 1.0), (1.0, 7, 9.0), (0.45, 30, 3.0), (1.0, 12, 1e30)], ids=str)
def test_sampling_among_ties_and_masked_tokens(options, size):
    logits = whole((23, 30)) // 4
    logits[:, ::3], logits[:, 1] = -np.inf, np.finfo(np.float32).min
    uniform = np.linspace(0.003, 0.997, 23, dtype=np.float32)
    found = mc.ops.random_sample(mc.asarray(logits), mc.asarray(uniform), *options)
    assert_same(found, random_sample(exact(logits), exact(uniform), *options))


def test_top_p_counts_the_logits_that_top_k_drops(size):
    logits = np.full((1, 300), 0.9, np.float32)
    logits[:, :257], logits[:, :10] = 1, np.linspace(4, 3, 10)  # the shortlist has a place in every round
    uniform = np.float32([0.99])
    found = mc.ops.random_sample(mc.asarray(logits), mc.asarray(uniform), 0.25, 16)
    assert_same(found, random_sample(exact(logits), exact(uniform), 0.25, 16))


def test_the_end_of_the_range_draws_no_impossible_token(cpu):
    """Two sums of the same weights may round differently, so that the search falls short of its goal."""
    logits = np.random.default_rng(0).normal(size=(1000, 300)).astype(np.float32)
    logits[:, ::7] = -np.inf
    least = np.where(np.isfinite(logits), logits, np.inf).argmin(-1)
    assert_same(mc.ops.random_sample(logits, 1.0), least)


def test_sampling_at_the_edges(size):
    inf, nan = np.inf, np.nan
    rows = mc.asarray([[0, inf, inf], [1, 9, nan], [-inf, -inf, -inf], [-inf, 2, 1], [3e38, -3e38, 0]], np.float32)
    assert mc.ops.random_sample(rows, 1.0).numpy().tolist() == [1, 2, 0, 2, 0]
    for options in ({"temperature": 0}, {"top_p": 0}, {"top_k": 1}):
        assert mc.ops.random_sample(rows, **options).numpy().tolist() == [1, 2, 0, 1, 0]
    assert mc.ops.random_sample(np.float32([7]), 0.5) == 0


def test_sampling_draws_its_own_numbers(cpu):
    shares = np.float32([0.1, 0.6, 0.3])
    logits = mc.asarray(np.tile(np.log(shares), (20_000, 1)))
    mc.seed(1)
    first, second = (mc.ops.random_sample(logits).numpy() for _ in range(2))
    mc.seed(1)
    assert_same(mc.ops.random_sample(logits), first)
    assert (first != second).any()
    np.testing.assert_allclose(np.bincount(first) / len(first), shares, atol=0.015)


@pytest.mark.parametrize(
    "options",
    [{"groups": 1}, {"groups": 12, "top_groups": 5}, {"groups": 3, "top_groups": 2, "normalize": False}],
    ids=str,
)
def test_routing_among_ties(options, watched):
    logits = mc.asarray(whole((2, 3, 12)) // 4)
    out = mc.empty((5, 2, 3), np.float32).transpose(1, 2, 0), mc.empty((2, 3, 5), np.int64)
    weights, experts = topk_router(exact(logits), None, 5, 1.5, **options)
    found = mc.ops.topk_router(logits, None, 5, 1.5, **options, out=out)
    assert found[0] is out[0] and found[1] is out[1]
    assert_same(out[1], experts.astype(np.int64))
    assert_close(out[0], weights)


def test_routing_never_repeats_an_expert(size):
    logits = mc.asarray([[np.nan] * 64, [-np.inf] * 64], np.float32)
    _, experts = mc.ops.topk_router(logits, mc.full(64, -np.inf, np.float32))
    assert experts.numpy().tolist() == [list(range(8))] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mc.ops.rms_norm(normal(2, 3), normal(2)), r"`x` is float32 \(2, 3\), `weight` is float32 \(2,\)"),
        (lambda: mc.ops.rms_norm([1, 2]), r"float32.*`x` is int64 \(2,\)"),
        (lambda: mc.ops.rms_norm(normal(2), eps=-1), "`eps`.*at least 0"),
        (lambda: mc.ops.causal_softmax(normal(3, 2)), r"no more queries than keys.*\(3, 2\)"),
        (lambda: mc.ops.rope(normal(1, 1, 3), [0], normal(1, 1), normal(1, 1)), r"dim / 2.*\(1, 1, 3\)"),
        (lambda: mc.ops.rope(normal(1, 1, 2), [0.0], normal(1, 1), normal(1, 1)), "integer positions.*float64"),
        (lambda: mc.ops.rope(normal(1, 1, 2), [0], normal(1, 1), normal(1, 1), "neox"), "halves"),
        (lambda: mc.ops.random_sample(normal(2, 0)), r"tokens.*\(2, 0\)"),
        (lambda: mc.ops.random_sample(normal(2, 3), normal(3)), r"broadcast to \(2,\)"),
        (lambda: mc.ops.random_sample(normal(3), 1.5), "`uniform`.*from 0 to 1"),
        (lambda: mc.ops.random_sample(normal(3), top_k=0), "`top_k`"),
        (lambda: mc.ops.random_sample(normal(3), temperature=np.nan), "`temperature`"),
        (lambda: mc.ops.topk_router(normal(1, 60)), r"8 equal groups.*\(1, 60\)"),
        (lambda: mc.ops.topk_router(np.broadcast_to(np.float32(0), 2**31)), r"at most 2\*\*30 experts"),
        (lambda: mc.ops.topk_router(normal(1, 8)), "at least 8 experts"),
        (lambda: mc.ops.topk_router(normal(1, 64), out=normal(1, 8)), "pair"),
        (lambda: mc.ops.dequantize_awq(normal(2, 1), normal(1, 8), normal(1, 1)), "32-bit integers"),
        (
            lambda: mc.ops.dequantize_awq(np.zeros((3, 1), "i4"), normal(2, 8), np.zeros((2, 1), "i4")),
            "divide the rows",
        ),
    ],
)
def test_mistakes(call, message, cpu):
    with pytest.raises(mc.LaunchError, match=message):
        call()


def test_sums_over_a_very_long_row():
    x = np.full(2**24 + 5, 1.1, np.float32)
    with mc.device("cpu"):
        np.testing.assert_allclose(mc.ops.rms_norm(x, eps=0.0)[::9973], 1, rtol=2e-5)
        x[0] = 2
        np.testing.assert_allclose(mc.ops.causal_softmax(x[None]).sum(dtype=np.float64), 1, rtol=2e-5)
