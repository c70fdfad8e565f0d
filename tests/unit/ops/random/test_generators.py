import copy
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import manycore as mc

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
DRAWS = {
    "random": lambda g, n: g.random(n),
    "random16": lambda g, n: g.random(n, np.float16),
    "random64": lambda g, n: g.random(n, np.float64),
    "normal": lambda g, n: g.normal(n, loc=0.3, scale=1.7),
    "normal16": lambda g, n: g.normal(n, np.float16),
    "normal64": lambda g, n: g.normal(n, np.float64, loc=0.3, scale=1.7),
    "integers": lambda g, n: g.integers(-(2**31), 2**30, n, np.int32),
    "wide integers": lambda g, n: g.integers(-5, 2**62, n),
}


def on_cpu(seed=1):
    return mc.Generator(seed, "cpu")


def is_even(counts):
    """A chi-squared test, at five standard deviations."""
    freedom = len(counts) - 1
    return ((counts - counts.mean()) ** 2).sum() / counts.mean() < freedom + 5 * math.sqrt(2 * freedom)


def test_every_device_gives_the_same_bits(device):
    here, there = on_cpu(2**63 + 5), mc.Generator(2**63 + 5, device)
    here.state = there.state = (2**63 + 5, 2**34 - 50)
    for name, draw in DRAWS.items():
        if device.has("float64") or not name.endswith("64"):
            result = draw(there, 203)
            assert result.device is device
            assert result.numpy().tobytes() == draw(here, 203).numpy().tobytes(), name


def test_the_number_of_threads_changes_nothing():
    results = []
    for threads in (1, 2, 3):
        with mc.settings.override(num_threads=threads):
            results.append(on_cpu().normal(1_000_003).numpy())
    assert (results[0] == results[1]).all() and (results[0] == results[2]).all()


def test_draws_are_the_numbers_that_kernels_get():
    generator = on_cpu(9)
    assert generator.random((2, 3)).numpy().ravel().tolist() == [mc.rand(9, k) for k in range(6)]
    assert generator.normal(5).numpy().tolist() == [mc.randn(9, k) for k in range(6, 11)]
    assert generator.integers(0, 2**32).numpy() == mc.randbits(9, 11)
    assert generator.state == (9, 12)


@pytest.mark.parametrize("name", DRAWS)
def test_small_draws_add_up_to_a_large_one(name):
    generator = on_cpu()
    pieces = [DRAWS[name](generator, count).numpy() for count in (1, 0, 2, 7, 301, 1, 5000, 4999, 4101)]
    assert (np.concatenate(pieces) == DRAWS[name](on_cpu(), 14412).numpy()).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_is_even_and_below_one(dtype):
    drawn = on_cpu().random(400_000, dtype).numpy()
    assert drawn.dtype == dtype
    values = drawn.astype(np.float64)
    assert values.min() >= 0 and values.max() < 1
    assert is_even(np.bincount((values * 256).astype(int), minlength=256))
    digits = ml_dtypes.finfo(dtype).nmant + 1
    assert set(values * 2.0**digits % 2) == {0, 1}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal_has_the_right_distribution(dtype):
    values = (on_cpu().normal(200_000, dtype, loc=3, scale=0.5).numpy().astype(np.float64) - 3) / 0.5
    probabilities = 0.5 + 0.5 * np.vectorize(math.erf)(values / math.sqrt(2))
    assert is_even(np.bincount((probabilities * 200).astype(int), minlength=200))
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01
    assert dtype is np.float32 or len(set(values)) == len(values)


@pytest.mark.parametrize("count", [3 * 2**30, 3 * 2**62])
def test_integers_have_no_bias(count):
    # A remainder would double the first third, and a product without rejection every third number.
    values = on_cpu().integers(0, count, 120_000, np.uint64).numpy()
    assert is_even(np.bincount((values // (count // 3) * 3 + values % 3).astype(int), minlength=9))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integers_reach_both_ends_of_a_type(dtype):
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    for low in (least, greatest - 2):
        values = on_cpu().integers(low, low + 2, 100, dtype, endpoint=True).numpy()
        assert values.dtype == dtype and set(values.tolist()) == {low, low + 1, low + 2}
    values = on_cpu().integers(least, greatest + 1, 1000, dtype).numpy()
    assert values.min() < least + (greatest - least) / 50 and values.max() > greatest - (greatest - least) / 50


def test_integers_of_one_bound():
    assert set(on_cpu().integers(3, shape=50).numpy()) == {0, 1, 2}
    assert set(on_cpu().integers(1, shape=50).numpy()) == {0}
    assert set(on_cpu().integers(2, shape=50, dtype=bool).numpy()) == {False, True}


def test_a_generator_and_its_state_pickle():
    generator = on_cpu()
    generator.random(5)
    twins = [pickle.loads(pickle.dumps(generator)), copy.copy(generator), on_cpu(77)]
    twins[2].state = pickle.loads(pickle.dumps(generator.state))
    expected = generator.random(9).numpy()
    for twin in twins:
        assert twin.device is mc.device("cpu")
        assert (twin.random(9).numpy() == expected).all()


def test_threads_share_no_words():
    generator = on_cpu()
    with ThreadPoolExecutor(4) as pool:
        pieces = list(pool.map(lambda _: generator.random(7, np.float64).numpy(), range(200)))
    assert sorted(np.concatenate(pieces)) == sorted(on_cpu().random(1400, np.float64).numpy())


def test_without_a_seed_or_a_device():
    assert mc.Generator().state.seed != mc.Generator().state.seed
    generator = mc.Generator(1)
    with mc.device("debug") as debug:
        assert generator.random(2).device is debug


def test_seed_restarts_the_default_generators():
    generator = mc.default_generator("cpu")
    generator.random(3)
    mc.seed(5)
    assert mc.default_generator(mc.device("cpu")) is generator
    assert generator.state == mc.default_generator("debug").state == (5, 0)
    mc.seed()
    assert generator.state.seed not in (5, mc.default_generator("debug").state.seed)


def test_seed_looks_for_no_device():
    program = """
import manycore as mc
from manycore.runtime import discovery
mc.seed(3)
assert not discovery.found_devices()
assert mc.default_generator("cpu").random().numpy() == mc.rand(3, 0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda g: mc.Generator(1.5), "a seed must be an integer, not 1.5"),
        (lambda g: mc.Generator(2**64), "must fit 64 bits"),
        (lambda g: mc.seed("1"), "a seed must be an integer"),
        (lambda g: setattr(g, "state", 3), "a pair"),
        (lambda g: g.random(3, np.int32), "not int32"),
        (lambda g: g.random(-1), "-1"),
        (lambda g: g.normal(0.0, 1.0), "a shape and then a dtype"),
        (lambda g: g.normal(3, scale=-1), "at least 0"),
        (lambda g: g.normal(3, loc=10**400), "fit in a float"),
        (lambda g: g.integers(5, 5), r"no integer in \[5, 5\)"),
        (lambda g: g.integers(0, 257, 3, np.uint8), "doesn't fit uint8"),
        (lambda g: g.integers(0, 2.5), "a bound must be an integer"),
        (lambda g: g.integers(0, 2, 3, np.float32), "not float32"),
        (lambda g: g.random(100), "too few words left"),
    ],
)
def test_refusals_use_no_words(call, says):
    generator = on_cpu()
    generator.state = (1, 2**64 - 50)
    with pytest.raises(ValueError, match=says) as raised:
        call(generator)
    assert isinstance(raised.value, mc.Error)
    assert generator.state == (1, 2**64 - 50)
