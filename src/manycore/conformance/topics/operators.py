"""Every operator on every element type, at its edge values."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import COMPLEX, FLOATS, INTEGERS, LINE, between, edges, noise, pairs, table


def compare(a, b, i, truth):
    truth[0, i] = a == b
    truth[1, i] = a != b
    truth[2, i] = a < b
    truth[3, i] = a <= b
    truth[4, i] = a > b
    truth[5, i] = a >= b
    truth[6, i] = not a < b
    truth[7, i] = not a
    truth[8, i] = 0 < a <= b
    truth[9, i] = bool(a) and bool(b)


def integer_operators(x, y, out, truth):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    compare(a, b, i, truth)
    out[0, i] = a + b
    out[1, i] = a - b
    out[2, i] = a * b
    out[3, i] = a & b
    out[4, i] = a | b
    out[5, i] = a ^ b
    out[6, i] = a << b
    out[7, i] = a >> b
    out[8, i] = -a
    out[9, i] = +a
    out[10, i] = ~a
    out[11, i] = abs(a)
    out[12, i] = min(a, b)
    out[13, i] = max(a, b)
    out[14, i] = a and b
    out[15, i] = a or b
    out[16, i] = a.bit_count()
    out[17, i] = (a + b) >> 1
    out[18, i] = a * b < a
    out[19, i] = np.minimum(a, b) - np.maximum(a, b)
    out[20, i] = np.sign(a)
    if b != 0:
        out[21, i] = a // b
        out[22, i] = a % b
        out[23, i], out[24, i] = divmod(a, b)
    if b >= 0:
        out[25, i] = a**b
        out[26, i] = pow(a, b & 3)


@case(each=INTEGERS)
def integers(trial, dtype):
    x, y = pairs(dtype)
    # A wider output shows a result that wasn't wrapped to its own type.
    wide = dtype if dtype.itemsize >= 4 else np.int32
    trial.agrees(integer_operators, x, y, table(x.size, wide), table(x.size, bool), grid=x.size)


def with_uniform_integers(x, divisor, count, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = a // divisor
    out[1, i] = a % divisor
    out[2, i] = a << count
    out[3, i] = a >> count
    out[4, i] = a // 1
    out[5, i] = a // 2
    out[6, i] = a // 7
    out[7, i] = a // 64
    out[8, i] = a % 1
    out[9, i] = a % 8
    out[10, i] = a % 10
    out[11, i] = a * 3 + 100
    out[12, i] = 5 - a
    out[13, i] = a << 3
    out[14, i] = a << 70
    out[15, i] = a >> 7
    out[16, i] = a >> 64
    out[17, i] = a**0
    out[18, i] = a**2
    out[19, i] = a**5
    out[20, i] = a < 1000
    out[21, i] = a > -1000
    out[22, i] = a == -1
    out[23, i] = a < 2**40


@case(each=INTEGERS)
def integers_with_constants(trial, dtype):
    x = np.concatenate([edges(dtype), noise(dtype, 60)])
    for divisor in edges(dtype)[edges(dtype) != 0][::2]:
        trial.agrees(with_uniform_integers, x, divisor, divisor, table(x.size, dtype), grid=x.size)


def by_negative_constants(narrow, x, out):
    i = mc.global_id(0)
    for row, a in enumerate((narrow[i], x[i], int(x[i]), i - 100)):
        out[0, row, i] = a // -1
        out[1, row, i] = a // -4
        out[2, row, i] = a // -7
        out[3, row, i] = a % -1
        out[4, row, i] = a % -4
        out[5, row, i] = a % -7
        out[6, row, i] = a & -8


@case("int64")
def negative_divisors(trial):
    narrow, x = np.resize(edges(np.int8), LINE), np.resize(edges(np.int32), LINE)
    trial.agrees(by_negative_constants, narrow, x, table((4, LINE), np.int64, 7), grid=LINE)


def bool_operators(x, y, out, truth):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    compare(a, b, i, truth)
    out[0, i] = a + b
    out[1, i] = a * b
    out[2, i] = a & b
    out[3, i] = a | b
    out[4, i] = a ^ b
    out[5, i] = ~a
    out[6, i] = abs(a)
    out[7, i] = min(a, b)
    out[8, i] = max(a, b)
    out[9, i] = np.logical_xor(a, b)
    # Python's own bools are integers, and NumPy's are not.
    p, q = bool(a), bool(b)
    out[10, i] = p + q
    out[11, i] = p - q
    out[12, i] = -p
    out[13, i] = p & q
    out[14, i] = p ^ q
    out[15, i] = p << 3
    out[16, i] = p + b
    out[17, i] = (i > 3) + (i > 5)
    out[18, i] = a + np.int8(127)


@case()
def bools(trial):
    x, y = pairs(bool)
    trial.agrees(bool_operators, x, y, table(x.size), table(x.size, bool), grid=x.size)


def float_operators(x, y, out, truth):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    compare(a, b, i, truth)
    out[0, i] = a + b
    out[1, i] = a - b
    out[2, i] = a * b
    out[3, i] = a / b
    out[4, i] = -a
    out[5, i] = +a
    out[6, i] = abs(a)
    out[7, i] = min(a, b)
    out[8, i] = max(a, b)
    out[9, i] = a and b
    out[10, i] = a or b
    out[11, i] = math.sqrt(a)
    # Nothing is fused, reordered or simplified.
    out[12, i] = a * b + a
    out[13, i] = a * a - b * b
    out[14, i] = (a + b) - b
    out[15, i] = (a + 0.1) + 0.2
    out[16, i] = a / 3
    out[17, i] = a / 4
    out[18, i] = 1 / a
    out[19, i] = a + 0.0
    out[20, i] = 0.0 - a
    out[21, i] = a * 0
    out[22, i] = a - a
    out[23, i] = a / a
    out[24, i] = a * 0.1
    out[25, i] = 1 / math.sqrt(a)


@case("ieee", each=FLOATS)
def floats(trial, dtype):
    x, y = pairs(dtype)
    wide = dtype if dtype.itemsize >= 4 else np.float32
    trial.agrees(float_operators, x, y, table(x.size, wide), table(x.size, bool), grid=x.size)


def float_division(x, y, out, power):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    out[0, i] = a // b
    out[1, i] = a % b
    out[2, i], out[3, i] = divmod(a, b)
    out[4, i] = a % 1
    out[5, i] = a // -2.0
    power[0, i] = a**b
    power[1, i] = a**2
    power[2, i] = a**3
    power[3, i] = a**-1
    power[4, i] = a**0
    power[5, i] = abs(a) ** 0.5
    power[6, i] = 2**a


@case("ieee", each=FLOATS)
def float_remainders_and_powers(trial, dtype):
    x, y = pairs(dtype)
    ulps = {"power": 17 if dtype.itemsize >= 4 else 1}
    trial.agrees(float_division, x, y, table(x.size, dtype, 6), table(x.size, dtype, 7), grid=x.size, ulps=ulps)


def exact_complex_operators(x, y, out, part, truth):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    out[0, i] = a + b
    out[1, i] = a - b
    out[2, i] = -a
    out[3, i] = +a
    out[4, i] = a.conjugate()
    out[5, i] = np.conj(a)
    out[6, i] = a + 1j
    out[7, i] = a.real
    out[8, i] = a if i % 2 else b
    part[0, i] = a.real
    part[1, i] = a.imag
    truth[0, i] = a == b
    truth[1, i] = a != b
    truth[2, i] = bool(a)
    truth[3, i] = np.isnan(a)


def rounded_complex_operators(x, y, out, part):
    i = mc.global_id(0)
    a, b = x[i], y[i]
    out[0, i] = a * b
    out[1, i] = a / b
    out[2, i] = a * 0.1
    out[3, i] = a / b.real
    out[4, i] = 1 / a
    out[5, i] = a * (2 - 1j)
    out[6, i] = a**2
    out[7, i] = a**3
    out[8, i] = (a * 1e30) / (b * 1e30)
    part[0, i] = abs(a)
    part[1, i] = abs(a * 1e30)


@case("ieee", each=COMPLEX)
def complex_numbers(trial, dtype):
    x, y = pairs(dtype)
    outputs = table(x.size, dtype, 9), table(x.size, x.real.dtype, 2), table(x.size, bool, 4)
    trial.agrees(exact_complex_operators, x, y, *outputs, grid=x.size)
    x, y = noise(dtype, LINE, 1), noise(dtype, LINE, 2)
    trial.agrees(rounded_complex_operators, x, y, table(LINE, dtype), table(LINE, x.real.dtype), grid=LINE, ulps=8)


def python_integer_operators(x, y, out, truth):
    i = mc.global_id(0)
    a, b = int(x[i]), int(y[i])
    compare(a, b, i, truth)
    out[0, i] = np.int64(a + b)
    out[1, i] = np.int64(a - b)
    out[2, i] = np.int64(a * b)
    out[3, i] = np.int64((a & b) - (a | b) + (a ^ 5))
    out[4, i] = np.int64(-a)
    out[5, i] = ~a
    out[6, i] = abs(a | 1)
    out[7, i] = min(a, b, 5)
    out[8, i] = max(a, b, -5)
    out[9, i] = a.bit_count()
    out[10, i] = np.int64(round(a) + math.floor(b))  # noqa: RUF057
    if b:
        out[13, i] = np.int64(a // b)
        out[14, i] = a % b
        if b != -1:
            out[15, i], out[16, i] = divmod(a, b)
    if b >= 0:
        out[17, i] = np.int64(a << b % 200)
        out[18, i] = a >> b
        out[19, i] = np.int64(a ** (b % 200))


@case("int64")
def python_integers(trial):
    x, y = pairs(np.int64)
    trial.agrees(python_integer_operators, x, y, table(x.size, np.int64), table(x.size, bool), grid=x.size)


def python_float_operators(x, y, out, power, truth):
    i = mc.global_id(0)
    a, b = float(x[i]), float(y[i])
    compare(a, b, i, truth)
    out[0, i] = a + b
    out[1, i] = a - b
    out[2, i] = a * b + 0.1
    out[3, i] = a / b
    out[4, i] = a // b
    out[5, i] = a % b
    out[6, i] = min(a, b)
    out[7, i] = max(a, b)
    out[8, i] = (i + 0.5) / 7
    out[9, i] = i / 3
    out[10, i] = i / (i % 3)
    out[11, i] = a * np.float32(0.1)
    power[0, i] = a**b


@case("ieee float64")
def python_floats(trial):
    x, y = pairs(np.float64)
    outputs = table(x.size, float, 12), table(x.size, float, 1), table(x.size, bool)
    trial.agrees(python_float_operators, x, y, *outputs, grid=x.size, ulps={"power": 17})


def python_complex_operators(scale, x, y, out):
    i = mc.global_id(0)
    a, b = complex(x[i], y[i]), complex(i, 1)
    out[0, i] = a + b
    out[1, i] = a * b - scale
    out[2, i] = a * scale.conjugate()
    out[3, i] = complex(a.imag)
    out[4, i] = a * np.float32(0.5)
    out[5, i] = i * 1j
    out[6, i] = a == b


@case("float64")
def python_complex_numbers(trial):
    x, y = between(-9, 9, LINE, float, 1), between(1, 9, LINE, float, 2)
    trial.agrees(python_complex_operators, 2 - 3j, x, y, table(LINE, complex), grid=LINE, ulps=1)


def integers_against_floats(x, y, truth):
    i = mc.global_id(0)
    compare(int(x[i]), float(y[i]), i, truth)


@case("ieee int64 float64")
def python_compares_ints_with_floats_exactly(trial):
    whole = edges(np.int64)
    x, y = (side.ravel() for side in np.meshgrid(whole, [*whole.astype(float), 0.5, -np.inf, np.inf, np.nan]))
    trial.agrees(integers_against_floats, x, y, table(x.size, bool), grid=x.size)
