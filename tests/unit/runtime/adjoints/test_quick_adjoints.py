"""Gradients by each of the quicker ways that an adjoint can take."""

import operator

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def pulled(kernel, x, cotangent, *others, grid):
    def launch(x):
        kernel(x, y := xp.zeros(cotangent.shape, x.dtype), *map(mc.asarray, others), grid=grid)
        return y

    return mc.vjp(launch, mc.asarray(x))[1](cotangent)[0].numpy()


@mc.kernel
def pick(x, y, places):
    y[mc.global_id(0)] = x[places[mc.global_id(0)]]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_scattered_adjoints_go_to_the_shadow_and_to_copies(threads, dtype):
    places, expected = np.random.default_rng(0).integers(-500, 500, 100_000), np.zeros(500, dtype)
    cotangent = numbers(len(places)) * dtype(1 + 2j if dtype is np.complex64 else 1)
    np.add.at(expected, places, cotangent)
    with mc.settings.override(num_threads=threads):
        found = pulled(pick, np.ones(500, dtype), cotangent, places, grid=len(places))
    np.testing.assert_array_equal(found, expected)


def test_copies_of_one_field_leave_the_other_fields_bits_alone():
    records = np.zeros(500, np.dtype([("narrow", np.float32), ("wide", np.float64)], align=True))
    places = np.arange(100_000) % 500
    wide = np.full(500, 0x3FF00000_7F800001).view(np.float64)  # as a float32, its low half is a signalling NaN

    def both(records):
        pick(records["narrow"], y := xp.zeros(len(places), np.float32), mc.asarray(places), grid=len(places))
        return y, records["wide"].copy()

    with mc.settings.override(num_threads=3):
        (found,) = mc.vjp(both, records)[1]((np.ones(len(places), np.float32), wide))
    np.testing.assert_array_equal(found["narrow"], 200)
    np.testing.assert_array_equal(found["wide"], wide)


@pytest.mark.parametrize(("compare", "shift"), [(operator.lt, -3), (operator.ge, 50)])
def test_a_gather_over_a_triangle(compare, shift):
    @mc.kernel
    def triangle(x, y):
        i, j = mc.global_id(0), mc.global_id(1)
        if compare(i + shift, j):
            total = np.float32(0)
            for k in range(x.shape[1]):
                total += x[i, k] * x[j, k]
            y[i, j] = total

    x, cotangent = numbers(70, 9), numbers(70, 70, seed=1)
    taken = cotangent * compare(np.arange(70)[:, None] + shift, np.arange(70))
    np.testing.assert_array_equal(pulled(triangle, x, cotangent, grid=(70, 70)), (taken + taken.T) @ x)


@mc.kernel
def repeat_own(x, y, counts):
    i = mc.global_id(0)
    own = x[i]
    for k in range(counts[i]):
        y[i] += (own * np.array((k, 1), np.float32)).sum()


def test_loads_leave_a_loop_only_if_their_elements_exist():
    counts, cotangent = np.arange(40) % 7, numbers(40)
    expected = cotangent[:, None] * np.stack([counts * (counts - 1) // 2, counts], axis=1)
    np.testing.assert_array_equal(pulled(repeat_own, numbers(40, 2), cotangent, counts, grid=40), expected)
    assert not pulled(repeat_own, numbers(40, 0), cotangent, 0 * counts, grid=40).size


@mc.kernel
def square(x):
    x[mc.global_id(0)] *= x[mc.global_id(0)]


def test_launches_that_share_an_adjoint_have_their_own_journals():
    def power(x):
        for _ in range(4):
            square(x, grid=len(x))
        return x

    for x in (np.linspace(0.5, 1.5, 9), np.linspace(-1, 2, 9)):
        _, pullback = mc.vjp(power, x)
        for _ in range(2):
            np.testing.assert_allclose(pullback(np.ones(9))[0], 16 * x**15)


@mc.kernel
def recur(x, y, rows, counts):
    i, state = mc.global_id(0), np.float32(1)
    for _ in range(counts[i]):
        for k in range(6):
            state = 1 - state + x[rows[i], k] * (k == 2) + x[i - len(y), 5 - k] * (k == 1)
    y[i] = state


def test_a_row_that_a_loop_adds_to_again_and_again():
    counts, cotangent = np.arange(40) % 3, numbers(40)
    rows, expected = np.arange(40) % 5, np.zeros((40, 6), np.float32)
    np.add.at(expected[:, 2], rows, -counts * cotangent)
    expected[:, 4] = counts * cotangent
    np.testing.assert_array_equal(pulled(recur, numbers(40, 6), cotangent, rows, counts, grid=40), expected)
    assert not pulled(recur, numbers(3, 2), cotangent, rows, 0 * counts, grid=40).any()
