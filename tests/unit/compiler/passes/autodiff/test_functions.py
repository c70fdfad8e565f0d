"""The derivative of each function of numbers, above all where its code has a special case."""

import cmath
import math

import ml_dtypes
import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from manycore.compiler import ir, mathlib
from tests.unit.compiler.passes.autodiff.support import Mapping, differences, noise, of_rows

OWN = {"rsqrt": mc.rsqrt}
ANY, POSITIVE, SMALL = (-2.3, -0.6, 0.0, 0.4, 1.7), (0.2, 1.0, 3.7), (-0.8, 0.0, 0.3)
POINTS = {
    **dict.fromkeys(("log", "log2", "log10", "rsqrt", "cbrt"), POSITIVE),
    **dict.fromkeys(("log1p", "asin", "acos", "atanh"), SMALL),
    **dict.fromkeys(("gamma", "lgamma"), (-3.4, -0.5, 0.3, 1.0, 1.4616, 6.5)),
    "acosh": (1.2, 9.0),
}
PAIRS = ((0.7, 2.0), (2.6, -1.1), (5.0, 0.0001 + 1 / 3))


def together(functions, device="cpu"):
    """One kernel for all, which takes a fraction of the time to compile. Each has a column of its own."""

    def kernel(x, out):
        i = mc.global_id(0)
        for k, function in enumerate(functions):
            out[i, k] = function(x[i, k])

    return Mapping(mc.kernel(kernel, float32=device != "cpu"), (len(functions),), device)


def check_together(cases, dtype=np.float64, order=1):
    rows = max(map(len, cases.values()))
    x = np.array([[points[row % len(points)] for points in cases.values()] for row in range(rows)], dtype)
    together(tuple(cases)).check(x, order)


def of_arity(arity):
    return [name for name, count in mathlib.FUNCTIONS.items() if count == arity]


def test_every_operation_that_gives_a_float_has_a_derivative_or_is_known_to_have_none():
    floats = {"float", "number", "real", "any", "number?", "real?", "any?"}
    lacking = {
        name
        for name, opcode in ir.opcodes.TABLE.items()
        if opcode.result in floats and opcode.level is not ir.opcodes.Level.VECTOR and not opcode.derivative
    }
    steps, handled = {"floor", "ceil", "trunc", "rint"}, {"argument", "bitcast", "math", "call", "result"}
    assert lacking == steps | handled | {"sentinel", "shuffle_xor", "shuffle_up"}  # which no derived program has


@pytest.mark.extended
def test_functions_of_one_number_to_the_second_order():
    check_together({OWN.get(name) or getattr(math, name): POINTS.get(name, ANY) for name in of_arity(1)}, order=2)


@pytest.mark.extended
def test_functions_of_two_numbers_to_the_second_order():
    functions = (*(getattr(math, name) for name in of_arity(2)), math.copysign, np.mod, np.floor_divide)
    together(tuple(lambda x, f=f: f(x[0], x[1]) for f in functions)).check(
        np.repeat(np.array(PAIRS)[:, None], len(functions), 1), order=2
    )


@pytest.mark.extended
def test_special_cases_of_real_functions():
    cases = {
        lambda x: np.logaddexp(x, 0.0): (0.0, 0.5),
        lambda x: np.logaddexp2(1.0, x): (1.0, -3.0),
        lambda x: np.sinc(x): (0.0, 0.4),
        lambda x: math.copysign(math.tanh(math.copysign(x, 1)), x): (0.0, -0.0, -1.0),
        lambda x: math.frexp(x)[0]: (0.3, -77.0),
        lambda x: math.ldexp(x, 3): (0.0, 1.5),
        lambda x: math.modf(x)[0]: (0.0, -2.5),
        lambda x: math.fsum((x, x * x, 1e-20)): (0.0, 1.5),
        lambda x: np.sign(x) * x**4 + round(x + 0.3, 1): (0.0, 1.01),
        lambda x: np.interp(x, (0.0, 1.0, 2.0), (0.0, 2.0, 4.0)): (1.0, 0.5),
    }
    check_together(cases, order=2)


ON_THE_AXES = (1, 1j, complex(-0.0, -1), 1 + 1j, 0.8 - 0.8j, 2.5, 0.3 + 2j)
AND_ZERO = (0, *ON_THE_AXES)


@pytest.mark.extended
@pytest.mark.parametrize(
    "cases",
    [
        {np.exp: AND_ZERO, np.expm1: AND_ZERO, np.log: ON_THE_AXES, np.log1p: AND_ZERO, cmath.sqrt: ON_THE_AXES},
        {np.sin: AND_ZERO, cmath.cos: AND_ZERO, np.tanh: AND_ZERO, np.sign: ON_THE_AXES},
        {
            lambda z: z**1 + z**2 + z**5: AND_ZERO,
            lambda z: (z + 2) / z.conjugate() + abs(z): ON_THE_AXES,
            lambda z: (0.5 + 1j) ** z: AND_ZERO,
            lambda z: cmath.rect(z.real, z.imag): AND_ZERO,
        },
    ],
    ids=["exponential", "trigonometric", "powers"],
)
def test_complex_functions_on_and_off_the_axes(cases):
    check_together(cases, np.complex128)


def dead_sides(x):
    chosen = np.where(x > 0, np.sqrt(x) + x * np.log(x), 2 * x)
    return chosen + (math.log(x) if x > 0 else x) + np.where(x != 0, 1 / x, x)


def test_a_side_that_is_not_taken_gives_no_nan(device):
    mapping, x = Mapping(of_rows(dead_sides, float32=True), device=device), np.array([-1, 0, 1], np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(mapping.forward(x, np.ones_like(x))[1], [2, 4, 1.5], rtol=1e-5)
        np.testing.assert_allclose(mapping.reverse(x, np.ones_like(x)), [2, 4, 1.5], rtol=1e-5)


def test_a_zero_change_stays_zero_at_an_infinite_slope():
    mapping, x, v = Mapping(of_rows(math.sqrt)), np.zeros(2), np.array([0.0, 1.0])
    assert mapping.forward(x, v)[1].tolist() == mapping.reverse(x, v).tolist() == [0, math.inf]


def test_the_second_derivative_survives_a_zero_cotangent():
    mapping, x = Mapping(of_rows(lambda x: math.sin(x) ** 2)), np.zeros(1)
    assert mapping.second(x, np.ones(1), np.ones(1)).tolist() == [2]


@pytest.mark.extended
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_slope_of_16_bit_floats_is_rounded_once(dtype):
    """The slope, 1e6, is too large for a float16."""
    mapping = Mapping(of_rows(lambda x: 1 / x))
    x, v = np.array([2.0**-10], dtype), np.array([2.0**-12], dtype)
    assert mapping.forward(x, v)[1].tolist() == mapping.reverse(x, v).tolist() == [-256]


@pytest.mark.extended
@pytest.mark.parametrize("function", [xp.asinh, xp.atanh])
def test_inverse_functions_of_complex_numbers_on_the_axes(function):
    z = np.array([0, 0.5, -0.5, 0.5j, complex(-0.0, -0.5), 0.3 + 0.2j])
    v = noise(z, 0)
    np.testing.assert_allclose(
        mc.jvp(function, (z,), (v,))[1], differences(lambda z: np.asarray(function(z)), z, v), rtol=1e-6
    )


def test_softplus_has_its_slopes_at_both_zeros():
    slope = mc.grad(lambda x: mc.ops.softplus(x).sum())
    assert np.array_equal(mc.jvp(slope, (np.array([0.0, -0.0]),), (np.ones(2),)), [[0.5, 0.5], [0.25, 0.25]])


# Each has a kink at 0 and its slope there: the true one, or the mean of those on both sides.
KINKS = {
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))): 0.5,
    lambda x: np.maximum(0, x) - np.maximum(-x, 0): 1,
    lambda x: np.minimum(x, 3 * x) + np.fmax(x, 3 * x): 4,
    lambda x: np.maximum(1 - abs(x + 1), 0) + np.maximum(1 - abs(x), 0) + np.maximum(1 - abs(x - 1), 0): 0,
    lambda x: np.where(x > 0, x, 0) + np.where(x > 0, 0, np.expm1(x)): 1,
    lambda x: np.clip(x + 1, -1, 1): 0.5,
}


def test_kinks_that_cancel_in_a_kernel(device):
    cases = KINKS | {lambda x: max(x, 0.0) + min(0.0, math.expm1(x)) + math.fabs(x): 1}
    mapping, x = together(tuple(cases), device), np.array([[0.0], [-0.0]], np.float32).repeat(len(cases), 1)
    for found in (mapping.forward(x, np.ones_like(x))[1], mapping.reverse(x, np.ones_like(x))):
        np.testing.assert_allclose(found, [[*cases.values()]] * 2, atol=1e-6)


@pytest.mark.extended
def test_the_namespace_takes_kinks_as_kernels_do():
    for function, slope in (KINKS | {mc.ops.relu: 0.5, lambda x: xp.linalg.norm(x, 1): 0}).items():
        assert mc.grad(lambda x, f=function: f(x).sum())(np.array([0.0, -0.0])).tolist() == [slope] * 2
