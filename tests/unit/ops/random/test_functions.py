"""`mc.rand` and its kin on the CPU. The conformance suite holds every other device to the same bits."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import manycore as mc
from manycore.conformance.topics.random_numbers import KNOWN_ANSWERS
from manycore.lang import philox


@pytest.mark.parametrize("line", KNOWN_ANSWERS)
def test_known_answers_in_plain_python(line):
    words = np.array([int(word, 16) for word in line.split()], np.uint32)
    number, stream, seed = words[:6].view(np.uint64)
    assert philox.block(seed, number, stream) == tuple(words[6:])


def test_an_index_counts_the_words_of_the_blocks():
    assert [mc.randbits(0, index) for index in range(4)] == [int(word, 16) for word in KNOWN_ANSWERS[0].split()[6:]]
    for one, four in ((mc.rand, mc.rand4), (mc.randn, mc.randn4), (mc.randbits, mc.randbits4)):
        assert tuple(one(7, 4 * 2**40 + k) for k in range(4)) == four(7, 2**40)


def test_every_bit_of_seed_and_index_counts():
    powers = [2**bit for bit in range(64)]
    words = {mc.randbits(0, 0), *(mc.randbits(n, 0) for n in powers), *(mc.randbits(0, n) for n in powers)}
    assert len(words) == 129
    assert mc.randbits(-1, np.int8(-2)) == mc.randbits(2**64 - 1, np.uint64(2**64 - 2))


def test_types():
    assert [type(f(1, 2)) for f in (mc.rand, mc.randn, mc.randbits)] == [np.float32, np.float32, np.uint32]
    with pytest.raises(TypeError, match="float"):
        mc.rand(0.5, 1)


def test_uniform_is_below_one_for_every_word():
    @mc.kernel(fastmath=True)
    def extremes(least, greatest):
        i = mc.global_id(0)
        low, high = np.float32(2), np.float32(-1)
        for top in range(2**16):
            value = philox.uniform(np.uint32(top) << 16 | np.uint32(i))
            low, high = min(low, value), max(high, value)
        least[i], greatest[i] = low, high

    least, greatest = np.empty((2, 2**16), np.float32)
    extremes(least, greatest, grid=2**16, device="cpu")
    assert least.min() == 0
    assert greatest.max() == np.nextafter(np.float32(1), 0)


def test_normal_is_the_inverse_of_the_distribution():
    @mc.kernel
    def convert(words, out):
        i = mc.global_id(0)
        out[i] = philox.normal(words[i])

    tail = np.geomspace(1, 2**31 - 1, 20_000).astype(np.uint32)
    words = np.concatenate([tail - 1, 2**31 - tail, np.arange(0, 2**31, 100_003, dtype=np.uint32)])
    positive, negative = np.empty((2, len(words)), np.float32)
    convert(words, positive, grid=len(words), device="cpu")
    convert(words | np.uint32(2**31), negative, grid=len(words), device="cpu")
    exact = np.array([-NormalDist().inv_cdf((word + 0.5) / 2**32) for word in words.tolist()])
    assert (abs(positive - exact) <= 1e-7 + np.spacing(positive)).all()
    assert (negative == -positive).all()
    assert math.isclose(positive.max(), 6.338, abs_tol=1e-3)


def test_a_generator_in_a_kernel_is_refused_with_a_hint():
    generator = mc.Generator(1)

    @mc.kernel
    def draws(out):
        out[0] = generator.random()

    with pytest.raises(mc.CompileError, match=r"mc\.rand\(seed, index\)"):
        draws(np.zeros(1), grid=1)
