"""The `math` module and NumPy's scalar functions, within OpenCL's error bounds."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import FLOATS, HALVES, LINE, WIDE_FLOATS, between, edges, noise, pairs, table


def bounds(dtype, **ulps):
    """The oracle's own error is added: it rounds a float64 result of the C library."""
    if dtype in HALVES:
        return dict.fromkeys(ulps, 1)
    return {name: bound + (0.5 if dtype == np.float32 else 2) for name, bound in ulps.items()}


def arguments(dtype):
    random = np.random.default_rng(0)
    spread = random.standard_normal(120) * 10.0 ** random.integers(-6, 4, 120)
    landmarks = [math.pi / 2, math.pi, 1e4, 1e15, 0.999, 1.001, 10.0, 88.5, 89.5, -87.0, -100.0, 709.5, -740.0]
    with np.errstate(all="ignore"):
        return np.concatenate([edges(dtype), np.array([*spread, *landmarks]).astype(dtype), noise(dtype, 40) / 8])


def exponentials(x, within2, within3, within5):
    i = mc.global_id(0)
    a = x[i]
    within2[0, i] = math.log1p(a)
    within2[1, i] = math.cbrt(a)
    within2[2, i] = mc.rsqrt(a)
    within3[0, i] = math.exp(a)
    within3[1, i] = math.exp2(a)
    within3[2, i] = math.expm1(a)
    within3[3, i] = math.log(a)
    within3[4, i] = math.log2(a)
    within3[5, i] = math.log10(a)
    within5[0, i] = math.tanh(a)
    within5[1, i] = math.atanh(a)


@case("ieee", each=FLOATS)
def exponential(trial, dtype):
    x = arguments(dtype)
    outputs = (table(x.size, dtype, 6) for _ in range(3))
    trial.agrees(exponentials, x, *outputs, grid=x.size, ulps=bounds(dtype, within2=2, within3=3, within5=5))


def angles(x, within4, within5):
    i = mc.global_id(0)
    a = x[i]
    within4[0, i] = math.sin(a)
    within4[1, i] = math.cos(a)
    within4[2, i] = math.asin(a)
    within4[3, i] = math.acos(a)
    within4[4, i] = math.sinh(a)
    within4[5, i] = math.cosh(a)
    within4[6, i] = math.asinh(a)
    within4[7, i] = math.acosh(a)
    within4[8, i] = math.radians(a)
    within5[0, i] = math.tan(a)
    within5[1, i] = math.atan(a)


@case("ieee", each=WIDE_FLOATS)
def trigonometric(trial, dtype):
    x = arguments(dtype)
    outputs = table(x.size, dtype, 9), table(x.size, dtype, 2)
    trial.agrees(angles, x, *outputs, grid=x.size, ulps=bounds(dtype, within4=4, within5=5))


def special_functions(x, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = math.erf(a)
    out[1, i] = math.erfc(a)
    if not a < -30:
        out[2, i] = math.gamma(a)
    # No relative bound holds near lgamma's zeros.
    out[3, i] = math.lgamma(abs(a) + 4)


@case("ieee", each=WIDE_FLOATS)
def special(trial, dtype):
    x = arguments(dtype)
    trial.agrees(special_functions, x, table(x.size, dtype, 4), grid=x.size, ulps=bounds(dtype, out=20))


def two_operands(x, y, exact, within6, within16):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    exact[0, i] = math.fmod(a, b)
    exact[1, i] = math.remainder(a, b)
    exact[2, i] = math.nextafter(a, b)
    within6[0, i] = math.atan2(a, b)
    within6[1, i] = math.hypot(a, b)
    within16[0, i] = math.pow(a, b)


@case("ieee", each=WIDE_FLOATS)
def binary(trial, dtype):
    x, y = pairs(dtype)
    outputs = (table(x.size, dtype, 3) for _ in range(3))
    trial.agrees(two_operands, x, y, *outputs, grid=x.size, ulps=bounds(dtype, within6=6, within16=16))


def exact_functions(x, y, out, truth):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    # Which of two zeros these give is left open by NumPy, so adding zero makes them one.
    out[0, i] = np.minimum(a, b) + 0
    out[1, i] = np.maximum(a, b) + 0
    out[2, i] = np.fmin(a, b) + 0
    out[3, i] = np.fmax(a, b) + 0
    out[4, i] = np.sign(a) + 0
    out[5, i] = np.sqrt(a)
    out[6, i] = np.abs(a)
    out[7, i] = np.square(a)
    out[8, i] = np.negative(a)
    out[9, i] = np.add(a, b)
    out[10, i] = np.divide(a, b)
    out[11, i] = math.fabs(a)
    out[12, i] = mc.fma(a, b, -(a * b))
    out[13, i] = mc.fma(a, b, 1.0)
    if b == b:
        out[14, i] = math.copysign(a, b)
        out[15, i] = np.copysign(a, b)
        truth[0, i] = np.signbit(b)
    truth[1, i] = math.isnan(a)
    truth[2, i] = math.isinf(a)
    truth[3, i] = math.isfinite(a)
    truth[4, i] = np.isnan(a)
    truth[5, i] = np.isinf(a)
    truth[6, i] = np.isfinite(a)
    truth[7, i] = np.logical_and(a, b)
    truth[8, i] = np.logical_not(a)
    truth[9, i] = a == math.inf or a < -np.pi


@case("ieee", each=FLOATS)
def exact(trial, dtype):
    x, y = pairs(dtype)
    trial.agrees(exact_functions, x, y, table(x.size, dtype, 16), table(x.size, bool, 10), grid=x.size)


def numpy_functions(x, y, out):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    out[0, i] = np.exp(a)
    out[1, i] = np.log(a)
    out[2, i] = np.log1p(a)
    out[3, i] = np.sin(a)
    out[4, i] = np.cos(a)
    out[5, i] = np.tanh(a)
    out[6, i] = np.arcsin(a)
    out[7, i] = np.arctan(a)
    out[8, i] = np.arctan2(a, b)
    out[9, i] = np.hypot(a, b)
    out[10, i] = np.power(a, b)
    out[11, i] = np.clip(a, -0.5, 0.25)
    out[12, i] = math.log(abs(a) + 2, 3)


@case("ieee")
def numpy_names(trial):
    x, y = noise(np.float32, LINE, 1) / 8, noise(np.float32, LINE, 2) / 8
    trial.agrees(numpy_functions, x, y, table(LINE, np.float32), grid=LINE, ulps=20)


def result_types(narrow, small, whole, out):
    i = mc.global_id(0)
    out[0, i] = math.sqrt(narrow[i])
    out[1, i] = math.sqrt(narrow[i]) * 0.1
    out[2, i] = math.sqrt(float(narrow[i]))
    out[3, i] = math.sqrt(i)
    out[4, i] = math.sqrt(whole[i])
    out[5, i] = math.sqrt(small[i])
    out[6, i] = math.sqrt(i) * narrow[i]
    out[7, i] = np.sqrt(i) * narrow[i]
    out[8, i] = np.sqrt(whole[i])
    out[9, i] = np.sqrt(small[i])
    out[10, i] = np.sqrt(np.int16(small[i]))
    out[11, i] = math.fabs(narrow[i]) / 3
    out[12, i] = math.copysign(0.1, narrow[i])
    out[13, i] = math.pi * narrow[i]


@case("ieee float16 float64")
def types_of_results(trial):
    narrow, small, whole = abs(noise(np.float32, LINE)), between(0, 200, LINE, np.uint8), between(0, 10**6, LINE)
    trial.agrees(result_types, narrow, small, whole, table(LINE, float), grid=LINE)
