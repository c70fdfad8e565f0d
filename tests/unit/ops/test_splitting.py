"""The results of calls that a GPU shares among more groups than they have rows. test_filling.py counts the groups.

Reductions, scans, sorts and norms are cut at the lengths that their own tests use.
"""

import numpy as np
import pytest

import manycore as mc
from manycore.ops import registry, tuning
from tests.unit.ops import references
from tests.unit.ops.conftest import TINY
from tests.unit.ops.floats import assert_close, exact, matches, normal, seeded  # noqa: F401
from tests.unit.ops.samples import BFLOAT16, assert_same, whole

pytestmark = [pytest.mark.extended, pytest.mark.parametrize("device_spec", ["debug", "vulkan"])]


@pytest.fixture
def length(device, monkeypatch):
    """Of a row that is cut, with some left over. The debug device checks indices, races and unwritten memory."""
    registry.forget()
    if device.backend == "debug":
        monkeypatch.setattr(tuning, "of", lambda _: TINY._replace(lanes=2, iterations=4, groups=32))
    with device:
        yield 67 if device.backend == "debug" else 60_001
    registry.forget()


def kernels_of(operator, *args, **keywords):
    with mc.profile() as profile:
        result = operator(*args, **keywords)
    return result, {record.name for record in profile.records}


def test_sampling(length):
    uniform, tied = mc.asarray([0.31, 0.93], np.float32), whole((2, length)) // 4
    tied[:, ::3], tied[:, 1] = -np.inf, np.finfo(np.float32).min
    for logits, *options in [(normal(2, length, scale=4), 0.8, 20, 0.7), (mc.asarray(tied), 1.0, None, 1.0)]:
        found, kernels = kernels_of(mc.ops.random_sample, logits, uniform, *options)
        assert "draw_from_tiles" in kernels
        assert_same(found, references.random_sample(exact(logits), exact(uniform), *options))


def test_sampling_at_the_edges(length):
    rows, last = np.zeros((6, length), np.float32), length - 1
    rows[0, [9, last]], rows[1, [3, 40, last]] = np.inf, (np.inf, np.nan, np.nan)
    rows[2:5], rows[3, [20, 50]], rows[4, [1, 2]] = -np.inf, (2, 1), (-3e38, 3e38)
    assert mc.ops.random_sample(mc.asarray(rows), mc.ones(6, np.float32)).tolist() == [9, 40, 0, 50, 2, last]
    assert mc.ops.random_sample(mc.asarray(rows), top_k=1).tolist() == [9, 40, 0, 20, 2, 0]


def test_causal_softmax(length):
    matches(mc.ops.causal_softmax, references.causal_softmax, lambda: [normal(2, 1, length)])
    x = exact(normal(2, 3, length)).astype(np.float32)
    x[0, 0, -1] = x[1, 0, 0] = np.nan
    expected = references.causal_softmax(exact(np.nan_to_num(x)))
    expected[1, 0, :-2] = np.nan
    assert_close(mc.ops.causal_softmax(x := mc.asarray(x)), expected)
    assert_close(mc.ops.causal_softmax(x, out=x), expected)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 9), (9, 9)])
def test_products_and_their_gradients(length, rows, columns):
    depth = min(length + 4, 5003)
    a, b, c = whole((rows, depth)) // 4, whole((depth, columns), seed=1) // 4, whole((rows, columns))
    found, kernels = kernels_of(mc.ops.gemm, *map(mc.asarray, (a, b, c)), alpha=2, beta=3)
    assert "finish_product" in kernels
    assert_same(found, 2 * a @ b + 3 * c)
    if rows == 2:
        gradient = mc.grad(lambda a: mc.ops.sum(mc.ops.gemm(a, mc.asarray(b))))(mc.asarray(a))
        assert_same(gradient, np.ones_like(c) @ b.T)


def test_pieces_of_a_product_are_added_before_they_are_rounded(length):
    a = np.ones(min(length, 5003), BFLOAT16)
    a[[0, -1]] = 4096, -4096
    assert_same(mc.ops.gemm(a, np.ones_like(a)), np.array(len(a) - 2, BFLOAT16))


def test_convolutions(length):
    channels = min(length // 9, 67)
    x, w, bias = whole((1, channels, 4)), whole((9, channels, 3 if length < 99 else 5), seed=1), whole(9)
    found, kernels = kernels_of(mc.ops.conv, *map(mc.asarray, (x, w, bias)), padding=1)
    assert "finish_product" in kernels
    assert_same(found, references.conv(x, w, bias, padding=1).astype(np.float32))


def test_gradients_of_rows(length):
    x, weights = normal(1, length), normal(1, length)
    found = mc.grad(lambda x: mc.ops.sum(mc.ops.causal_softmax(x) * weights))(x)
    shares = references.softmax(exact(x))
    assert_close(found, shares * (exact(weights) - (shares * exact(weights)).sum()))
