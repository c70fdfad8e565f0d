"""What a kernel says about its own derivative, and what has none."""

import math
import sys

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.passes.autodiff.support import Mapping, of_rows

X, ONES = np.array([0.5, -2, 3], np.float32), np.ones(3, np.float32)
LIMIT = 1.0
TABLE = np.ones(1, np.float32)


@mc.custom_vjp
def clipping(x, y):
    return x * y


clipping.defvjp(lambda x, y: (clipping(x, y), (x, y)), lambda kept, g: (min(g * kept[1], LIMIT), None))


@mc.custom_vjp
def scaled(v, factor, count):
    return v * factor, count, v.sum()


def scaled_back(kept, cotangents):
    (factor, count), (of_vector, _, of_sum) = kept, cotangents
    return of_vector[::-1] * count + of_sum, of_vector[count % 2] * factor, None


scaled.defvjp(lambda v, factor, count: (scaled(v, factor, count), (factor, count)), scaled_back)


def test_stop_gradient_takes_numbers_tuples_and_arrays(device):
    def function(x):
        a, (b, n) = mc.stop_gradient((x, (x, 2)))
        v = np.array((x, x))
        stopped = mc.stop_gradient(v)
        v[0] = 0
        return x * a + b * n + stopped[0] + v[1]

    value, tangent = Mapping(of_rows(function), device=device).forward(X, ONES)
    assert (value.tolist(), tangent.tolist()) == ((X * X + 4 * X).tolist(), (X + 1).tolist())
    assert Mapping(of_rows(function), device=device).value(X).tolist() == value.tolist()


def test_a_rule_need_not_be_linear_and_follows_its_globals(device, monkeypatch):
    mapping = Mapping(of_rows(lambda x: 2 * clipping(x, x), float32=True), device=device)
    assert mapping.value(X).tolist() == (2 * X * X).tolist()
    assert mapping.reverse(X, ONES).tolist() == [1, -4, 1]
    if device.backend == "cpu":
        monkeypatch.setattr(sys.modules[__name__], "LIMIT", 2.0)
        assert mapping.reverse(X, ONES).tolist() == [1, -4, 2]


def test_a_rule_takes_vectors_integers_and_several_results():
    def function(x):
        total = x * 0
        for count in range(1, int(abs(x)) + 2):
            v, _, added = scaled(np.array((x, 10 * x)), x, count)
            total += v[0] + added
        return total

    expected = [sum(10 * count + 11 + x * (count % 2 == 0) for count in range(1, int(abs(x)) + 2)) for x in X]
    assert Mapping(of_rows(function)).reverse(X, ONES).tolist() == expected


def test_a_complex_cotangent_means_what_it_does_in_jax():
    square = mc.custom_vjp(lambda z: z * z)
    square.defvjp(lambda z: (z * z, z), lambda z, g: (2 * z * g,))
    z, w = np.array([1 + 2j]), np.array([3 - 1j])
    assert Mapping(of_rows(square)).reverse(z, w) == Mapping(of_rows(lambda z: z * z)).reverse(z, w)


def with_rule(backward):
    helper = mc.custom_vjp(lambda x: math.sin(x))
    helper.defvjp(lambda x: (math.sin(x), x), backward)
    return lambda x: helper(x)


def test_a_rule_with_a_wrong_result_is_refused():
    with pytest.raises(mc.CompileError, match=r"backward rule .* where a tuple of 1 is needed"):
        Mapping(of_rows(with_rule(lambda x, g: g))).value(X)


def test_a_rule_that_reads_an_array_is_refused():
    with pytest.raises(mc.CompileError, match="reads a global array"):
        Mapping(of_rows(with_rule(lambda x, g: (g * TABLE[0],)))).reverse(X, ONES)


def test_a_helper_without_a_rule_is_refused_only_where_a_gradient_passes():
    helper = mc.custom_vjp(lambda x: x * x)
    assert Mapping(of_rows(lambda x: x * helper(mc.stop_gradient(x)))).forward(X, ONES)[1].tolist() == (X * X).tolist()
    with pytest.raises(mc.CompileError, match="no rule yet"):
        Mapping(of_rows(lambda x: helper(x))).reverse(X, ONES)


def test_a_helper_with_a_rule_may_not_store():
    @mc.custom_vjp
    def put(out, x):
        out[0] = x

    with pytest.raises(mc.CompileError, match="can't change an array"):
        Mapping(mc.kernel(lambda x, out: put(out, x[0]))).value(X[:1])


def by_rule(x, out):
    out[0] = clipping(x[0], x[0])


def by_bits(x, out):
    out[0] = mc.bitcast(mc.bitcast(x[0], np.int32) + 1, np.float32)


def by_bits_as_a_number(x, out):
    out[0] = mc.bitcast(x[0], np.int32) * 1e-7


def by_swapping(x, out):
    mc.atomic_cas(out, 0, 0.0, x[0])


def by_keeping_the_largest(x, out):
    mc.atomic_max(out, 0, x[0])


def by_the_old_total(x, out):
    out[0] = mc.atomic_add(x, 0, 1.0)


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (by_rule, "forward mode can't go through"),
        (by_bits, "the bits of a tracked number"),
        (by_bits_as_a_number, "the bits of a tracked number"),
        (by_swapping, "mc.atomic_cas has no derivative"),
        (by_keeping_the_largest, "mc.atomic_max has no derivative"),
        (by_the_old_total, "depends on the order"),
    ],
)
def test_what_has_no_derivative_is_refused_at_its_line(function, problem):
    with pytest.raises(mc.CompileError, match=problem) as caught:
        Mapping(mc.kernel(function)).forward(X[:1], ONES[:1])
    assert f'{__file__}", line {function.__code__.co_firstlineno + 1}\n' in str(caught.value)


def test_bits_may_decide_a_branch_or_an_index():
    def function(x):
        low = mc.bitcast(x, np.int32) >> 31 & 1
        return np.array((x, 2 * x))[low] + (x if np.signbit(x) else 0) + int(x)

    assert Mapping(of_rows(function)).forward(X, ONES)[1].tolist() == [1, 3, 1]
