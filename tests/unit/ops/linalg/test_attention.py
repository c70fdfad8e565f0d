import numpy as np
import pytest

import manycore as mc
from manycore.ops.jobs import Job
from manycore.ops.linalg import attention_kernels
from tests.unit.ops.linalg.references import BFLOAT16, assert_close, attention_of, check_attention, normal, on_host
from tests.unit.ops.samples import on_few_devices


def generate(dtype, place, steps, heads=(6, 2), dim=20):
    """Feeds one sequence through a cache, so many positions at a time."""
    total = sum(steps)
    fused = normal(total, heads[0] + 2 * heads[1], dim, dtype=dtype).transpose(1, 0, 2)
    cuts = heads[0], sum(heads)
    q, k, v = np.split(fused, cuts)
    expected, fused = attention_of(q, k, v), place(fused)
    caches = [place(np.full((heads[1], total + 2, dim), np.nan, dtype)) for _ in range(2)]
    pos = 0
    for count in steps:
        new = fused[:, pos : pos + count]
        result = mc.ops.attention(new[: cuts[0]], new[cuts[0] : cuts[1]], new[cuts[1] :], *caches, pos)
        assert_close(result, expected[pos : pos + count], dtype)
        pos += count
    for cache, written in zip(map(on_host, caches), (k, v), strict=True):
        np.testing.assert_array_equal(cache[:, :total], written)
        assert np.isnan(cache[:, total:]).all()


@pytest.mark.parametrize(("dtype", "place"), [(np.float32, mc.asarray), (BFLOAT16, np.array)])
def test_a_cache_on_every_device(compiled, dtype, place):
    for _ in range(2):  # the second calls are replayed
        generate(dtype, place, [100, 1, 1, 7, 3])


def test_other_floats_on_every_device(compiled):
    for dtype in [np.float16, np.float64][: 1 + compiled.has("float64")]:
        q, k, v = (normal(*shape, dtype=dtype) for shape in [(2, 2, 19, 8), (2, 2, 40, 8), (2, 2, 40, 35)])
        check_attention(q, k, v, causal=False, scale=0.7)


def test_kernels_stay_in_bounds_and_do_not_race(watched):
    generate(np.float32, mc.asarray, [9, 1], heads=(2, 1), dim=3)


@pytest.mark.parametrize("queries", [1, 33])
@pytest.mark.parametrize("keys", [33, 96, 97, 300])
def test_edges_of_blocks(cpu, queries, keys):
    check_attention(normal(4, queries, 64), normal(2, keys, 64), normal(2, keys, 64))


@pytest.mark.parametrize("queries", [1, 40])
def test_huge_scores_do_not_overflow(compiled, queries):
    q, k, v = np.ones((1, queries, 20), np.float32), np.zeros((1, 200, 20), np.float32), normal(1, 200, 20)
    k[0, :, 0] = -1e30
    k[0, 150, 0], k[0, :100, 0], k[0, 199, 0] = 1e30, -np.inf, 1e35 if queries > 1 else 0
    np.testing.assert_allclose(mc.ops.attention(q, k, v)[0, 0], v[0, 150], 1e-6)


@pytest.mark.parametrize(("queries", "keys"), [(5, 100), (150, 150), (70, 230)])
@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_what_is_hidden_never_reaches_the_result(compiled, queries, keys, dtype):
    q, k, v = (normal(*shape, 20, dtype=dtype) for shape in [(2, queries), (1, keys), (1, keys)])
    expected = mc.ops.attention(q, k, v)
    for clean in (1, queries // 2, queries - 1):
        for poison in (np.nan, np.inf):
            bad_k, bad_v, first = k.copy(), v.copy(), keys - queries + clean
            bad_k[:, first + 1 :], bad_v[:, first:] = poison, poison
            found = mc.ops.attention(q, bad_k, bad_v)
            np.testing.assert_array_equal(found[:clean], expected[:clean])
            assert not np.isfinite(found[clean:]).any()


@pytest.mark.parametrize("queries", [1, 17])
def test_the_longest_keys_and_values(compiled, queries):
    for dtype in [np.float32, np.float64][: 1 + compiled.has("float64")]:
        check_attention(*(normal(1, length, 4096, dtype=dtype) for length in (queries, 20, 20)), scale=1e-3)
    with pytest.raises(mc.LaunchError, match="1 to 4096"):
        mc.ops.attention(*[normal(1, 1, 4097)] * 3)


def test_overlaps(cpu):
    q, k_cache, v_cache = normal(2, 20, 20), normal(2, 30, 20), normal(2, 30, 20)
    k, v = v_cache[:, 3:23], k_cache[:, 6:26]
    keys, values = np.concatenate([k_cache[:, :5], k], 1), np.concatenate([v_cache[:, :5], v], 1)
    expected, out = attention_of(q, keys, values), q.reshape(20, 2, 20)
    assert mc.ops.attention(q, k, v, k_cache, v_cache, 5, out=out) is out
    assert_close(out, expected, np.float32)


def test_caches_may_be_narrow_tensors(cpu, torch):
    q, k, v = normal(2, 1, 20), normal(1, 1, 20), normal(1, 1, 20)
    caches = torch.randn(2, 1, 9, 20, dtype=torch.bfloat16)
    result = mc.ops.attention(q, k, v, *caches, 4)
    assert torch.equal(caches[1, :, 4:5], torch.from_numpy(v).bfloat16())
    assert_close(result.numpy(), attention_of(q, *caches[:, :, :5].float().numpy()), np.float32)


def test_extra_memory_is_linear(cpu, monkeypatch):
    sizes, scratch = [], Job.scratch
    monkeypatch.setattr(Job, "scratch", lambda *args: (array := scratch(*args), sizes.append(array.nbytes))[0])
    x = mc.asarray(normal(1, 4096, 20, dtype=BFLOAT16))
    mc.ops.attention(x, x, x)
    assert x.nbytes <= sum(sizes) <= 5 * x.nbytes


def check_masks(queries, keys, dim):
    q, k, v = normal(3, 2, queries, dim), normal(3, 1, keys, dim), normal(3, 1, keys, dim)
    shown, lengths = normal(3, 2, queries, keys) > 0, np.int16([keys // 2, 0, 999])
    shown[0, 1, 0], shown[..., 1], shown[2, 0, :, : keys - 2] = False, False, False
    added = np.where(shown, normal(queries, keys), -np.inf).astype(np.float16)
    bad_k, bad_v = k.copy(), v.copy()
    bad_k[:, :, 1], bad_v[:, :, 1], bad_k[0, :, keys // 2 :], bad_v[0, :, keys // 2 :] = np.nan, np.inf, np.inf, np.nan
    for options in [{"mask": shown}, {"mask": added, "causal": False}]:
        found = mc.ops.attention(q, bad_k, bad_v, lengths=lengths, **options)
        assert_close(found, attention_of(q, k, v, lengths=lengths, **options), np.float32)


@pytest.mark.extended
@pytest.mark.parametrize("queries", [1, 70])
@on_few_devices
def test_masks_and_lengths(compiled, queries):
    check_masks(queries, 203 if queries > 1 else 403, 20)


@pytest.mark.extended
def test_masks_stay_in_bounds_and_do_not_race(watched, monkeypatch):
    monkeypatch.setattr(attention_kernels, "_MOST_UNCUT", 2)
    check_masks(1, 5, 2)


def test_masks_match_pytorch(cpu, torch):
    q, k, v = (torch.from_numpy(normal(2, 2, length, 8)) for length in (20, 30, 30))
    lowest = torch.zeros(2, 1, 1, 30)
    lowest[0, ..., 9:] = lowest[1] = torch.finfo(torch.float32).min
    for mask in (lowest, lowest == 0):
        expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)
        torch.testing.assert_close(mc.ops.attention(q, k, v, causal=False, mask=mask), expected)


@pytest.mark.extended
@on_few_devices
def test_a_position_for_each_sequence(compiled):
    queries = 3
    q, k, v, pos = normal(3, 4, queries, 20), *normal(2, 3, 2, queries, 20), np.int32([0, 120 - queries, 7])
    caches = normal(2, 3, 2, 120, 20)
    alone, on_device = caches.copy(), mc.asarray(caches)
    expected = [mc.ops.attention(q[n], k[n], v[n], *alone[:, n], int(pos[n])) for n in range(3)]
    for each in (caches, on_device):
        assert_close(mc.ops.attention(q, k, v, *each, pos), expected, np.float32)
        np.testing.assert_array_equal(on_host(each), alone)
    with pytest.raises(mc.KernelError, match=f"holds {121 - queries}, but the caches have room only from 0 to"):
        mc.ops.attention(q, k, v, *on_device, pos + 1).numpy()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mask": np.ones((3, 4), bool)}, r"broadcast to \(4, 3, 3\)"),
        ({"mask": np.ones((3, 3), int)}, "bools or floats"),
        ({"lengths": [1, 2]}, r"broadcast to \(\)"),
        ({"lengths": 1.5}, "`lengths` to hold integers"),
        ({"pos": np.array(0)}, "caches"),
    ],
)
def test_errors_of_masks_and_lengths(options, words):
    with pytest.raises(mc.LaunchError, match=words):
        mc.ops.attention(Q, K, K, **options)


Q, K, CACHE = normal(4, 3, 8), normal(2, 3, 8), normal(2, 5, 8)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((Q[0], K, K), r"`q` is float32 \(3, 8\), `k` is float32 \(2, 3, 8\)"),
        ((Q[:3], K, K), "as many query heads"),
        ((Q, K[..., :4], K), "as long as the queries"),
        ((Q, K, K[:, :2]), "a value for each key"),
        ((Q, K[:, :2], K[:, :2]), "a key for each query"),
        ((Q, *[np.broadcast_to(K[:, :1], (2, 2**30 + 1, 8))] * 2), "at most 1,073,741,824 keys"),
        ((Q, K, K.astype(np.int32)), "`v` is int32"),
        ((Q, K, K, CACHE, CACHE.copy(), 3), r"room for 6 positions.*\(2, 5, 8\)"),
        ((Q, K, K, CACHE[:1], CACHE.copy()), "caches with the heads"),
        ((Q, K, K, CACHE, CACHE.copy(), -1), "`pos`.*not -1"),
        ((Q, K, K, CACHE, CACHE[:]), "share no element"),
        ((Q, K, K, CACHE, CACHE[::-1]), "share no element"),
        ((Q, K, K, CACHE), "`v_cache`.*must be an array"),
        ((Q, K, K, np.broadcast_to(CACHE, CACHE.shape), CACHE), "`k_cache`.*writable"),
        ((Q, K, K, None, None, 1), "caches for a `pos`"),
    ],
)
def test_errors_show_shapes_and_types_and_change_nothing(arguments, words):
    before = CACHE.copy()
    with pytest.raises(mc.LaunchError, match=words):
        mc.ops.attention(*arguments)
    np.testing.assert_array_equal(CACHE, before)
