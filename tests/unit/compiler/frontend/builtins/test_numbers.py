"""The operations of several steps, against CPython and NumPy."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import manycore as mc
from manycore.compiler import frontend, ir, runner
from tests.unit.compiler.support import agrees, load, run_in_python, translate

SPECIAL = [0.0, -0.0, 0.5, -1.0, 1.0, 2.5, -7.25, 1e-3, 300.0, math.inf, -math.inf, math.nan]


def integers(count, seed=0):
    """Of every length, and many next to a tie between two floats."""
    random = np.random.default_rng(seed)
    plain = random.integers(-(2**63), 2**63, count) >> random.integers(0, 63, count)
    ties = (2 * random.integers(2**23, 2**24, count) + 1 << random.integers(0, 38, count)) + random.integers(
        -2, 3, count
    )
    return np.concatenate([plain, ties, -ties, [0, 1, -1, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]])


def columns(tmp_path, expressions, a, b, dtype, convert=""):
    """A kernel that stores each expression of `x` and `y`, with its arguments."""
    stores = "".join(f" out[{number}, i] = {expression}\n" for number, expression in enumerate(expressions))
    head = f"def kernel(a, b, out):\n i = mc.global_id(0)\n x, y = {convert}(a[i]), {convert}(b[i])\n"
    return load(tmp_path, head + stores).kernel, a, b, np.zeros((len(expressions), len(a)), dtype)


def pairs(values, dtype):
    with np.errstate(all="ignore"):
        return np.array(list(itertools.product(values, values))).astype(dtype).T.copy()


def test_python_ints_are_divided_and_rounded_exactly(tmp_path):
    a, b = integers(300), integers(300, 1)
    b[b == 0] = 3
    expressions = ["x / y", "x / 3", "np.float32(x)", "np.float32(0) + x"]
    agrees(*columns(tmp_path, expressions, a, b, float, "int"), grid=len(a))


@pytest.mark.parametrize("n", [3, 2**60 + 2**36 + 1, -(2**60 + 3 * 2**36 - 1)])
def test_an_int_argument_meets_float32(n):
    def kernel(n, a):
        total = 0.0
        for k in range(len(a)):
            if k:
                total += a[k] * n
        a[0] = total
        a[1] = n

    agrees(kernel, n, np.ones(2, np.float32), grid=1)


def test_python_ints_and_floats_compare_exactly(tmp_path):
    a = np.concatenate([integers(100), [5] * len(SPECIAL)])
    b = np.concatenate([integers(100).astype(float), SPECIAL])
    sides = [("int(x)", "float(y)"), ("float(y)", "int(x)"), ("int(x)", "2.0**53"), ("4.5", "int(x)")]
    sides += [("float(y)", "2**53 + 1"), ("2**63 - 1", "float(y)"), ("10**400", "float(y)"), ("int(x)", "2**70")]
    expressions = [f"{left} {symbol} {right}" for left, right in sides for symbol in ("<", "<=", "==")]
    agrees(*columns(tmp_path, expressions, a, b, bool), grid=len(a))


def test_functions_of_ints(tmp_path):
    a, b = integers(60)[:-1], integers(60, 1)[:-1]
    b[b == 0] = 7
    expressions = [
        *("math.gcd(x, y, 360)", "math.gcd(x, y)", "math.lcm(x >> 33, y >> 33)", "math.isqrt(abs(x))"),
        *("math.isqrt((x >> 32) ** 2)", "math.isqrt(abs((x >> 32) ** 2 - 1))", "x.bit_length()", "x.bit_count()"),
        *("pow(x, abs(y) >> 40, y)", "round(x >> 1, -(y % 5))", "round(x % 1000 * 5, -1)", "math.factorial(x % 21)"),
        *("math.comb(x % 67, y % 40)", "math.perm(x % 30, y % 12)", "math.prod((x % 9, y % 9), start=2)"),
    ]
    agrees(*columns(tmp_path, expressions, a, b, int, "int"), grid=len(a))


def test_round_to_digits(tmp_path):
    random = np.random.default_rng(0)
    a = np.concatenate([np.arange(-300, 300) / 200, np.arange(100) * 25.0, random.normal(size=200) * 1e15, SPECIAL])
    b = random.integers(-3, 5, len(a))
    expressions = ["round(float(x), 2)", "round(float(x), int(y))", "round(x, int(y))", "np.round(np.float32(x), 1)"]
    agrees(*columns(tmp_path, expressions, a, b, float), grid=len(a))


def test_exact_sums(tmp_path):
    a, b = pairs([1e16, -1e16, 1.0, 2.0**-53, 2.0**-106, -(2.0**-106), 0.1, 3.0], float)
    expressions = ["math.fsum((x, y, 1.0, -x))", "math.fsum((x, 1.0, y))", "sum((x, y, 1.0, -x))"]
    agrees(*columns(tmp_path, expressions, a, b, float, "float"), grid=len(a))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_exact_functions_of_floats(tmp_path, dtype):
    limits = np.finfo(dtype)
    a, b = pairs([*SPECIAL, limits.max, limits.smallest_subnormal * 3, -limits.smallest_normal], dtype)
    expressions = [
        *("np.frexp(x)[0]", "np.frexp(x)[1]", "np.modf(x)[0]", "np.modf(x)[1]", "np.ldexp(x, i - 112)"),
        *("np.ldexp(x, i % 5 - 3)", "np.ldexp(x, (i - 112) * 19)", "np.heaviside(x, y)", "np.sign(x)", "np.signbit(x)"),
        *("np.isclose(x, y, atol=0.6)", "np.isclose(x, y, equal_nan=True)", "np.nan_to_num(x)", "np.isposinf(x)"),
        *("np.nextafter(x, y) + 0", "np.square(x)", "np.reciprocal(x)", "np.logical_xor(x, y)"),
        *("np.fmax(x, y) + 0", "np.clip(x, -2, y) + 0", "np.where(x, y, 3)", "x.is_integer()", "np.spacing(x)"),
    ]
    agrees(*columns(tmp_path, expressions, a, b, dtype), grid=len(a))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_ufuncs_of_integers(tmp_path, dtype):
    a, b = pairs([1, 2, 6, 45, 127, -127, -1, -6], dtype)
    expressions = [
        *("np.fmod(x, y)", "np.gcd(x, y)", "np.lcm(x, y)", "np.sign(x)", "np.floor(x)", "np.bitwise_count(x)"),
        *("np.clip(x, -1, 300)", "np.sqrt(abs(x))", "np.divmod(x, y)[1]", "np.less(x, 300)", "np.negative(x)"),
        *("np.round(abs(x) // 2, -1)", "np.left_shift(x, y)", "np.minimum(x, 5)", "np.add(1, 2) * x", "np.abs(x)"),
    ]
    agrees(*columns(tmp_path, expressions, a, b, float), grid=len(a))


def close(kernel, a, b, out, tolerance):
    expected = out.copy()
    run_in_python(kernel, a, b, expected, grid=len(a))
    mc.kernel(kernel)(a, b, out, grid=len(a), device="cpu")
    for number, (result, wanted) in enumerate(zip(out, expected, strict=True)):
        finite = np.isfinite(wanted)
        assert_allclose(result[finite], wanted[finite], rtol=tolerance, err_msg=f"expression {number}")
        for part in (np.real, np.imag):
            assert_allclose(
                part(result[~finite]), part(wanted[~finite]), rtol=tolerance, err_msg=f"expression {number}"
            )


def test_inexact_functions_of_floats(tmp_path):
    a, b = pairs(SPECIAL, float)
    expressions = [
        *("np.logaddexp(x, y)", "np.logaddexp2(x, y)", "math.hypot(x, y, 2)", "math.dist((x, 1), (y, 2))"),
        *("math.degrees(x)", "np.deg2rad(x)", "math.ulp(x)", "np.sinc(x / 7)", "np.angle(x)", "x**-3", "x**0.5"),
        *("math.isclose(x, y, rel_tol=0.6)", "np.float_power(x, 2)"),
    ]
    close(*columns(tmp_path, expressions, a, b, float), 1e-14)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_functions_of_complex_numbers(tmp_path, dtype):
    limits = np.finfo(dtype)
    parts = [*SPECIAL[:8], 0.6, 0.8, 25.0, math.log(limits.max) + 0.2, *SPECIAL[-3:]]
    a = np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    extreme = [limits.max, -limits.max, limits.smallest_subnormal * 5, 1.0]
    b = np.resize(np.array([complex(*pair) for pair in itertools.product(extreme, extreme)], dtype), len(a))
    expressions = [f"np.{name}(x)" for name in ("exp", "log", "sqrt", "log10", "sign", "conj", "angle", "rint")]
    expressions += ["np.log(y)", "np.sqrt(y)"]
    expressions += [f"abs(np.{name}(x).real) + 0j" for name in ("sin", "cos", "sinh", "cosh")]
    expressions += [f"np.{name}(x) if np.isfinite(x) else 0" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")]
    close(*columns(tmp_path, expressions, a, b, dtype), 16 * limits.eps)


def test_cmath_and_complex_powers(tmp_path):
    a, b = pairs([1 + 2j, -0.5 + 0.1j, 3, -2, 0.5j, 7], complex)
    expressions = ["x**y", "x**-2", "x**5", "np.power(x, y)", "cmath.sqrt(x)", "cmath.rect(*cmath.polar(x))", "x / y"]
    expressions += ["np.expm1(x)", "np.log1p(x)", "np.exp2(x)"]
    close(*columns(tmp_path, expressions, a, b, complex, "complex"), 1e-14)


def test_constants_keep_their_bits_until_they_meet_a_number(tmp_path):
    a = integers(5).view(np.uint64)
    expressions = [
        "x * 0x9E3779B97F4A7C15",
        "x % (2**64 - 59)",
        "x & (1 << 64) - 1",
        "int(x >> 40) * 2**-3 + 2**70 / 2**68",
    ]
    agrees(*columns(tmp_path, expressions, a, a, np.uint64), grid=len(a))


def test_float32_leaves_no_float64():
    def kernel(a, n, out):
        i = mc.global_id(0)
        out[i] = (i + 0.5) / n + a[i] / 3 + np.sqrt(a[i]) + math.sin(i) + round(i / 7, 1) + (i < n / 2) + abs(i * 1j)

    program = translate(kernel, np.zeros(1, np.int32), 3, np.zeros(1, np.float32), float32=True).program
    assert not [op for op in ir.operations(program.body) if op.result and op.result.type is ir.F64]


def test_fastmath_spares_the_exact_steps():
    def kernel(a, b):
        a[0] = (a[1] * a[2]) % a[3]
        b[0] = a[0]

    program = runner.lower(translate(kernel, np.zeros(4), np.zeros(1, ml_dtypes.bfloat16), fastmath=True).program)
    floats = [op for op in ir.operations(program.body) if op.result and op.result.type.is_float and op.code != "load"]
    assert [op.code for op in floats if op.relaxed] == ["mul"]


def test_a_function_of_numbers():
    def scaled(x, y, *, fast=False):
        return x * y if fast else x // y

    program = frontend.translate_function(scaled, (ir.I32, ir.I32), {"fast": True, "unused": 1})
    ir.verify(program)
    assert [op.code for op in ir.operations(program.body)] == ["argument", "argument", "mul"]
    assert [value.type for value in program.body.results] == [ir.I32]


def test_plain_python_fma_rounds_once():
    assert mc.fma(0.1, 10.0, -1.0) == 2.0**-54
    third = np.float32(1 + 2.0**-12)
    assert mc.fma(third, third, np.float32(2.0**-60)) == np.float32(1 + 2.0**-11 + 2.0**-23)
    assert type(mc.rsqrt(np.float16(4))) is np.float16
    assert mc.bitcast(1.0, np.int64) == 0x3FF << 52
