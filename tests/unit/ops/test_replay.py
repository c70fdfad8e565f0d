"""A call like an earlier one repeats its steps. These check that no other call does."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import manycore as mc
from manycore.ops import jobs
from tests.unit.ops.samples import assert_same, whole

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.fixture
def planned(monkeypatch):
    """A list that grows at each call that isn't a replay."""
    calls, enter = [], jobs.Job.__enter__
    monkeypatch.setattr(jobs.Job, "__enter__", lambda job: calls.append(job.name) or enter(job))
    mc.ops.sub.forget()
    return calls


@pytest.mark.parametrize("place", [mc.asarray, np.array])
def test_a_replay_takes_its_own_arrays(place, planned):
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


def test_each_difference_makes_a_new_plan():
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


def test_a_replay_follows_the_current_stream():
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


def test_scripts_are_bounded():
    x = mc.zeros(1)
    for number in range(600):
        x -= number
    assert x.item() == -sum(range(600))
    assert len(mc.ops.sub._scripts) <= 512


def test_an_operator_pickles():
    assert pickle.loads(pickle.dumps(mc.ops.sub)) is mc.ops.sub
