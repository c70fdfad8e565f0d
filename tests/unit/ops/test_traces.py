"""A call that fits the trace of an earlier one runs no Python, and gives what Python would."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import manycore as mc
from manycore.ops import registry
from manycore.runtime.traces import calls, tracing
from tests.unit.ops.samples import assert_same, whole

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.fixture
def planned(monkeypatch):
    """A list that grows at each call that is left to Python."""
    names, dispatch = [], registry.Operator._dispatch

    def count(operator, /, *args, **keywords):
        names.extend([] if tracing.is_tracing() else [operator.name])
        return dispatch(operator, *args, **keywords)

    monkeypatch.setattr(registry.Operator, "_dispatch", count)
    registry.forget()
    return names


@pytest.mark.parametrize("place", [mc.asarray, np.array])
def test_a_trace_takes_its_own_arrays(place, planned):
    expected = [whole((4, 8), seed=seed) for seed in range(3)]
    results = [mc.ops.sub(place(x)[1:, ::-1], place(x)[0]) for x in expected]
    for found, x in zip(results, expected, strict=True):
        assert_same(found, x[1:, ::-1] - x[0])
    assert len(planned) == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.complex64])
def test_a_float_operand_may_vary(dtype, planned):
    x = whole(5, dtype)
    for number in (1.0, 0.1, -0.0, np.inf):
        assert_same(mc.ops.sub(number, mc.asarray(x)), number - x)
    assert len(planned) == 1


def test_one_float_given_twice_is_two_operands():
    x, bound = whole(9), 2.0
    for low, high in [(bound, bound), (-1.0, 3.0), (0.5, bound)]:
        assert_same(mc.ops.clip(x, low, high), x.clip(low, high))
        assert_same(mc.ops.clip(x, low, max=bound), x.clip(low, bound))


def test_the_uniform_number_may_vary_and_is_still_checked():
    logits, one = mc.zeros(4, np.float32), 1.0
    assert [mc.ops.random_sample(logits, number, one).item() for number in (one, 0.1, 0.6)] == [3, 0, 2]
    with pytest.raises(mc.LaunchError, match="from 0 to 1"):
        mc.ops.random_sample(logits, 1.5, one)


def test_each_difference_is_heeded():
    x = whole((4, 4))
    others = [1, True, 1.0, 2, 0.0, -0.0, 1j, np.float32(1), np.float32(2), np.float64(1), x, x.T, x[:1], x.view("i4")]
    for other in others * 2:
        found, expected = mc.ops.mul(x, other), x * other
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())
    for _ in range(2):
        assert_same(mc.ops.sub(a=x, b=x.T), x - x.T)
        assert_same(mc.ops.sub(b=x, a=x.T), x.T - x)


@pytest.mark.parametrize("place", [mc.asarray, np.array])
def test_overlaps_are_part_of_a_call(place):
    for start in (400, 200, 196, 204, 0) * 2:
        expected = whole(600)
        found = place(expected)
        mc.ops.sub(found[200:400], 1, out=found[start : start + 200])
        expected[start : start + 200] = expected[200:400] - 1
        assert_same(found, expected)


def test_out_is_returned_itself():
    x = mc.zeros(4)
    for out in (x, x[:], x, x[:]):
        assert mc.ops.sub(x, 1, out=out) is out


def test_a_read_only_out_is_refused_every_time():
    out = np.zeros(4)
    mc.ops.sub(1, 2, out=out)
    out.flags.writeable = False
    with pytest.raises(mc.LaunchError, match="read-only"):
        mc.ops.sub(1, 2, out=out)


def test_host_arrays_follow_the_current_device():
    x = whole(4)
    for spec in ("cpu", "debug", "cpu", "debug"):
        with mc.device(spec), mc.profile() as profile:
            assert_same(mc.ops.sub(x, 1), x - 1)
        assert {str(record.device) for record in profile.records if record.kind == "kernel"} == {spec}


def test_a_trace_follows_the_current_stream():
    x = mc.zeros(100_000, np.float32)
    for _ in range(5):
        with mc.Stream():
            x -= 1
        x -= 1
    assert_same(x, np.full(100_000, -10, np.float32))


def test_a_registration_takes_effect_at_once():
    x = mc.zeros(4)
    assert_same(x - 1, np.full(4, -1.0))
    answers = iter([NotImplemented, "mine"])
    function = mc.ops.register("sub")(lambda a, b: next(answers))
    try:
        assert_same(x - 1, np.full(4, -1.0))
        assert x - 1 == "mine"
    finally:
        mc.ops.unregister("sub", function)
    assert_same(x - 1, np.full(4, -1.0))


@pytest.mark.parametrize("place", [mc.asarray, np.array])
def test_no_array_is_kept(place, planned):
    for _ in range(2):
        x = place(whole((2, 3)))
        references = [weakref.ref(x), weakref.ref(mc.ops.sub(x, x))]
        del x
        gc.collect()
        assert [reference() for reference in references] == [None, None]


def test_an_int_operand_may_vary_and_is_still_checked(planned):
    x = mc.zeros(1, np.int16)
    for number in range(200):
        x -= number
    assert x.item() == -sum(range(200)) and len(planned) == 1
    with pytest.raises(mc.LaunchError, match="doesn't fit int16"):
        x -= 2**20
    assert [(x < bound).item() for bound in (0, 2**20, -(2**20), -(2**15))] == [True, True, False, False]


def test_traces_are_bounded(monkeypatch):
    monkeypatch.setattr(calls, "MAX_TRACES", 4)
    registry.forget()
    for ndim in range(1, 30):
        assert mc.ops.sum(np.ones((1,) * ndim)) == 1
    assert len(mc.ops.sum._traces) == 4


def test_lengths_that_stop_fitting_are_refused():
    for length in (3, 4):
        mc.ops.sub(whole(length), whole(length))
    with pytest.raises(mc.LaunchError, match="broadcast together"):
        mc.ops.sub(whole(3), whole(4))
    assert mc.ops.max(whole(3)) == whole(3).max()
    with pytest.raises(mc.LaunchError, match="empty axis"):
        mc.ops.max(whole(0))


# Each takes a maker of arrays, and a length or a number that changes from call to call.
CALLS = {
    "add": lambda new, n: mc.ops.add(new(n, 3), new(3)),
    "add to itself": lambda new, n: mc.ops.add(x := new(n), n / 7, out=x),
    "add to a shift": lambda new, n: mc.ops.add((x := new(n + 1))[1:], 1, out=x[:-1]),
    "add backwards": lambda new, n: mc.ops.add(new(n), n, out=new(n)[::-1]),
    "clip": lambda new, n: mc.ops.clip(new(n), -n / 50, max=np.float32(n / 50)),
    "softplus": lambda new, n: mc.ops.softplus(new(n), n / 9 + 1),
    "rearrange": lambda new, n: mc.ops.rearrange(new(n, 20).T),
    "sum": lambda new, n: mc.ops.sum(new(n)),
    "sum of columns": lambda new, n: mc.ops.sum(new(n, 17), axis=0, initial=n),
    "sum where": lambda new, n: mc.ops.sum((x := new(4, n))[:, ::-1], (0, 1), where=x[0] > 0),
    "argmax": lambda new, n: mc.ops.argmax(new(2, n).T),
    "cumsum": lambda new, n: mc.ops.cumsum(new(n)),
    "argsort": lambda new, n: mc.ops.argsort(new(n, 2), axis=0),
    "rms_norm": lambda new, n: mc.ops.rms_norm(new(2, n), new(n), n * 1e-3),
    "causal_softmax": lambda new, n: mc.ops.causal_softmax(new(n, n + 1)),
    "random_sample": lambda new, n: mc.ops.random_sample(new(n + 1), n / 500, 1 - n / 500, n + 1, n / 9 + 1),
    "softmax": lambda new, n: mc.ops.softmax(new(n, n + 1)),
    "layer_norm": lambda new, n: mc.ops.layer_norm(new(2, n), None, new(n), n / 100),
    "top_k": lambda new, n: mc.ops.top_k(new(2, 2 * n), n // 9)[1],
    "topk_router": lambda new, n: mc.ops.topk_router(new(n, 16), scale=n / 3)[0],
    "gemm": lambda new, n: mc.ops.gemm(new(n, 4), new(4, n), new(n), alpha=n / 2, beta=n),
    "conv": lambda new, n: mc.ops.conv(new(1, 2, n + 2), new(2, 2, 3)),
    "attention": lambda new, n: mc.ops.attention(*(new(1, 1, 4) for _ in "qkv"), *new(2, 1, 200, 4), n),
}


@pytest.mark.parametrize("place", [mc.asarray, np.array])
@pytest.mark.parametrize("name", CALLS)
def test_a_few_traces_serve_all_lengths_and_numbers(name, place, planned, monkeypatch):
    def call(n):
        normal = np.random.default_rng(n).standard_normal
        result = np.asarray(CALLS[name](lambda *shape: place(normal(shape, np.float32)), n))
        return result.shape, result.dtype, result.tobytes()

    lengths = [*range(1, 140), *range(139, 0, -3)]
    found = [call(n) for n in lengths]
    assert len(planned) <= 10
    monkeypatch.setattr(tracing, "trace", lambda *_: None)
    registry.forget()
    assert found == [call(n) for n in lengths]


def test_a_product_may_have_many_leading_axes():
    a = np.full((1,) * 40 + (2, 2), 3.0)
    for _ in range(2):
        assert_same(mc.ops.gemm(a, a), np.full(a.shape, 18.0))


def test_an_operator_pickles():
    assert pickle.loads(pickle.dumps(mc.ops.sub)) is mc.ops.sub


def test_a_trace_tells_overlap_from_equal_offsets_on_each_device(device, planned):
    for length in (5, 6, 7):
        x, expected = mc.asarray(whole(length + 1), device=device), whole(length + 1)
        apart = mc.zeros(length + 1, np.float32, device=device)
        for out in (apart, x):
            mc.ops.sub(x[:-1], length, out=out[1:])
            assert_same(out[1:], expected[:-1] - length)
    assert len(planned) == 2


def test_a_trace_takes_tensors_and_keeps_their_rules(torch, planned):
    for length in (3, 4, 5):
        x, out = torch.arange(float(length)), torch.empty(length)
        assert mc.ops.sub(x, x[0], out=out) is out and out._version and torch.equal(out, x)
    assert len(planned) == 1
    for given, why in ((x.clone().requires_grad_(), "gradient"), (torch._neg_view(x), "resolve_neg")):
        with pytest.raises(mc.LaunchError, match=why):
            mc.ops.sub(given, x[0], out=out)
    with pytest.raises(mc.LaunchError, match="expanded"):
        mc.ops.sub(x, x[0], out=out[:1].expand(5))
