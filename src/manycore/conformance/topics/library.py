"""The rest of `math`, `cmath`, NumPy and the built-ins, and things other than functions that can be called."""

import cmath
import functools
import math
from typing import NamedTuple

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import COMPLEX, LINE, WIDE_FLOATS, between, edges, noise, table


def count_and_divide(x, out):
    i = mc.global_id(0)
    a = int(x[i])
    out[0, i] = math.gcd(a, i)
    out[1, i] = math.lcm(a, i)
    out[2, i] = math.isqrt(abs(a) * i)
    out[3, i] = math.factorial(i % 21) // 3
    out[4, i] = math.comb(i % 40, abs(a) % 9)
    out[5, i] = math.perm(i % 20, 3)
    out[6, i] = math.prod((a, a % 1000, -7, i)) // 3
    out[7, i] = sum((a, i, 3), 1)
    out[8, i] = a.bit_length()
    out[9, i] = pow(a, i, 1009)
    out[10, i] = round(a, -2)
    out[11, i] = any((a > 0, i > 100)) + 2 * all((a > 0, i > 100))
    out[12, i] = x[i].astype(np.uint8)
    out[13, i] = x[i].item() * 2**31
    out[14, i] = np.where(a > 0, np.uint8(i), np.int8(-1)) * 300
    out[15, i] = np.clip(x[i], -5, i)
    out[16, i] = np.floor_divide(x[i], 7) + np.mod(x[i], -7) + np.fmod(x[i], 7)
    out[17, i] = (np.uint8(i), np.int16(1))[i % 2] * 3


@case("int64")
def integers(trial):
    trial.agrees(count_and_divide, noise(np.int32, LINE), table(LINE, np.int64, 18), grid=LINE)


def take_floats_apart(x, exact, close):
    i = mc.global_id(0)
    a, b = x[i], x[-1 - i]
    exact[0, i], exact[1, i] = math.frexp(a)
    exact[2, i], exact[3, i] = math.modf(a)
    exact[4, i] = math.ldexp(a, i - 100)
    exact[5, i] = math.ulp(a)
    exact[6, i] = math.isclose(a, b, rel_tol=0.5)
    exact[7, i] = a.astype(np.int8)
    exact[8, i] = np.nan_to_num(a)
    exact[9, i] = np.where(a > b, a, 0.1)
    exact[10, i] = np.round(a)
    if abs(a) < 1e4 and abs(b) < 1e4:
        exact[11, i] = round(a, 1)
        exact[12, i] = a.is_integer()
        close[0, i] = math.fsum((a, 0.25, -a))
        close[1, i] = math.dist((a, 1.0), (b, 3.0))
        close[2, i] = math.hypot(a, b, 2)
        close[3, i] = math.degrees(a)


@case("ieee", each=WIDE_FLOATS)
def floats(trial, dtype):
    x = np.concatenate([edges(dtype), noise(dtype, 150)])
    outputs = table(x.size, dtype, 13), table(x.size, dtype, 4)
    trial.agrees(take_floats_apart, x, *outputs, grid=x.size, ulps={"close": 8})


def complex_functions(x, out):
    i = mc.global_id(0)
    z = x[i]
    out[0, i] = cmath.exp(z)
    out[1, i] = cmath.sqrt(z)
    out[2, i] = cmath.log(z * 100)
    out[3, i] = cmath.sin(z)
    out[4, i] = cmath.phase(z)
    out[5, i] = cmath.rect(z.real, z.imag)
    out[6, i] = cmath.polar(z)[0]
    out[7, i] = np.exp(z)
    out[8, i] = np.sqrt(z)
    out[9, i] = np.angle(z)


@case("ieee", each=COMPLEX)
def complex_numbers(trial, dtype):
    trial.agrees(complex_functions, noise(dtype, LINE), table(LINE, dtype, 10), grid=LINE, ulps=16)


class Interval(NamedTuple):
    low: int
    high: int

    @property
    def byte(self):
        return np.uint8(self.high - self.low)

    def clamp(self, value):
        return min(max(value, self.low), self.high)


class Lookup:
    def __init__(self, entries):
        self.entries = entries

    def __call__(self, key):
        return np.int8(self.entries[key % len(self.entries)] * 100)


def weigh(weight, value, bias=0):
    return np.int8(weight * value + bias)


def total_of(first, *rest):
    return first + sum(rest)


def width_of(value):
    if isinstance(value, np.ndarray):
        return 1000
    return 8 if type(value) is int else value.dtype.itemsize


LOOKUP = Lookup(np.arange(5, dtype=np.int32))
TRIPLE = functools.partial(weigh, 3, bias=1)
NEGATE = lambda value: np.uint8(-value)  # noqa: E731


def call_other_things(x, function, out):
    i = mc.global_id(0)
    span = Interval(-i, i)
    out[0, i] = span.byte
    out[1, i] = span.clamp(x[i])
    out[2, i] = span._replace(low=3).clamp(0)
    out[3, i] = LOOKUP(i) + LOOKUP.entries[-1]
    out[4, i] = TRIPLE(i)
    out[5, i] = NEGATE(i)
    out[6, i] = function(np.float32(x[i]) / 4)
    out[7, i] = total_of(*span, x[i], 1)
    out[8, i] = width_of(x) + width_of(i) + width_of(x[i])


@case()
def callables(trial):
    for function in (math.floor, np.uint8):
        trial.agrees(call_other_things, between(-99, 99, LINE), function, table(LINE, rows=9), grid=LINE)
