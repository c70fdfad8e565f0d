"""Derives the constants and polynomials of the maths functions, and rewrites `mathlib/constants`.

Run `python tools/derive_constants.py [float32] [float64]`.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from mpmath import mp, mpf
from remez import Curve, evaluate, fit, rounded

FOLDER = Path(__file__).resolve().parents[1] / "src/manycore/compiler/mathlib/constants"

mp.prec = 640  # the weights of the highest coefficients span hundreds of bits
LN2 = mp.log(2)


class Format:
    def __init__(self, name: str) -> None:
        self.name = name
        self.info = np.finfo(name)
        self.bits = self.info.bits
        self.precision = self.info.nmant + 1
        self.bias = self.info.maxexp - 1
        self.single = self.bits == 32
        self.erf_limit = 4 if self.single else 6  # erf rounds to 1 from here on
        self.erfc_limit = 10.25 if self.single else 27.5  # erfc rounds to 0 from here on
        self.stirling_from = 15 if self.single else 24  # below, the factorials are exact in this format

    def number(self, value: mpf) -> float:
        return float(rounded(mpf(value), self.precision))

    def pattern(self, value: mpf) -> int:
        return int(np.array(self.number(value), self.name).view(f"uint{self.bits}"))

    def parts(self, value: mpf, *widths: int) -> tuple[float, ...]:
        """Positive numbers that add up to `value`: one of each width in bits, then the rest."""
        parts = []
        for width in widths:
            mantissa, exponent = mp.frexp(value)
            parts.append(mp.ldexp(mp.floor(mp.ldexp(mantissa, width)), exponent - width))
            value -= parts[-1]
        return tuple(map(self.number, (*parts, value)))


@dataclass
class Polynomial:
    """P, as `formula` uses it. `weight` turns an error in P into the relative error of the result."""

    name: str
    formula: str
    target: Curve
    weight: Curve
    interval: tuple[mpf, mpf]
    tolerance: float  # in roundings: units of 2**-precision
    fast_tolerance: float | None = None  # of a second polynomial, for fastmath


def tan_below(f: Format) -> tuple[float, ...]:
    """The denominator of a Pade approximant to tan(r) / r in r**2, highest power first."""
    degree = 2 if f.single else 4
    series = mp.taylor(mp.tan, 0, 4 * degree + 1)[1::2]
    _, below = mp.pade(series, degree, degree)
    return tuple(map(f.number, reversed(below)))


def numbers(f: Format) -> Iterator[tuple[str, object, str]]:
    """The name, value and meaning of each constant."""
    mantissa = f.precision - 1
    exponent_bits = f.bits - f.precision
    yield "BITS", f.bits, ""
    yield "MANTISSA_BITS", mantissa, "without the leading one"
    yield "BIAS", f.bias, ""
    yield "TINY", float(f.info.tiny), "the least normal number"
    yield "ROUNDER", 1.5 * 2**mantissa, "adding it leaves a whole number in the low bits"
    yield "SQRT_HALF_BITS", f.pattern(mp.sqrt(0.5)), ""

    yield "LN2", f.number(LN2), ""
    yield "LN2_PARTS", f.parts(LN2, f.precision - exponent_bits - 1), "the first times an exponent is exact"
    yield "LOG10_2_PARTS", f.parts(mp.log10(2), f.precision - exponent_bits - 1), "likewise"
    yield "LOG2_E", f.number(1 / LN2), ""
    yield "LOG10_E", f.number(1 / mp.log(10)), ""
    yield "TWO_THIRDS_PARTS", f.parts(mpf(2) / 3, f.precision), ""
    yield "CBRT_2", f.number(mp.cbrt(2)), ""

    yield "PI", f.number(mp.pi), ""
    yield "INVERSE_PI", f.number(1 / mp.pi), ""
    yield "FUSED_PI_PARTS", f.parts(mp.pi, f.precision, f.precision), ""
    yield "FUSED_ANGLE_LIMIT", 2.0 ** (18 if f.single else 40), "how far those parts reach"
    angle_bits, short_parts = (13, 4) if f.single else (24, 3)
    yield "SHORT_PI_PARTS", f.parts(mp.pi, *[f.precision - angle_bits] * short_parts), ""
    yield "SHORT_ANGLE_LIMIT", 2.0**angle_bits, "how far their products are exact"
    count = (f.bias + 1) // f.bits + 3
    with mp.workprec(count * f.bits + 64):
        digits = int(mp.ldexp(1 / mp.pi, count * f.bits))
    words = (digits >> n * f.bits & (1 << f.bits) - 1 for n in reversed(range(count)))
    yield "INVERSE_PI_WORDS", (0, *words), "1 / pi in base 2**BITS"

    yield "TAN_BELOW", tan_below(f), "a polynomial: see TAN_ABOVE"

    yield "ERF_LIMIT", float(f.erf_limit), "erf rounds to 1 from here on"
    yield "ERFC_LIMIT", f.erfc_limit, "erfc rounds to 0 from here on"
    yield "STIRLING_FROM", float(f.stirling_from), ""
    yield "GAMMA_LIMIT", 50.0 if f.single else 200.0, "gamma overflows beyond it, and underflows beyond its negative"
    yield "SQRT_TWO_PI", f.number(mp.sqrt(2 * mp.pi)), ""
    yield "LOG_SQRT_TWO_PI", f.number(mp.log(2 * mp.pi) / 2), ""


def exponentials(f: Format) -> Iterator[Polynomial]:
    reach = LN2 / 2 * 1.001
    around = (-reach, reach)
    yield Polynomial("EXP", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), around, 1.8, 10)
    yield Polynomial(
        "EXP2", "2**r = 1 + r P(r)", lambda r: (2**r - 1) / r, lambda r: r / 2**r, (mpf(-0.5), mpf(0.5)), 1.8, 10
    )
    yield Polynomial(
        "EXPM1",
        "expm1(r) = r + r**2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        around,
        0.3,
        9,
    )
    yield odd("SINH", mp.sinh, reach, 0.3)
    yield Polynomial(
        "COSH",
        "cosh(r) = 1 + z P(z), z = r**2",
        lambda z: (mp.cosh(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        (mpf(0), reach**2),
        0.2,
    )


def logarithms(f: Format) -> Iterator[Polynomial]:
    def quotient_tail(z: mpf) -> mpf:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    mantissas = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
    squares = (mpf(0), (3 - mp.sqrt(8)) ** 2)
    formula = "log((1 + s) / (1 - s)) = 2 s + s z P(z), z = s**2"
    if f.single:
        yield Polynomial(
            "LOG",
            "log1p(u) = u + u**2 P(u)",
            lambda u: (mp.log1p(u) - u) / u**2,
            lambda u: u**2 / mp.log1p(u),
            mantissas,
            0.6,
            8,
        )
        yield Polynomial("WIDE_LOG", formula, quotient_tail, lambda z: z / 2, squares, 0.02)
    else:
        yield Polynomial("LOG", formula, quotient_tail, lambda z: z / 2, squares, 0.5, 8)
        yield Polynomial(
            "WIDE_LOG",
            "log((1 + s) / (1 - s)) = 2 s + 2/3 s z + s z**2 P(z), z = s**2",
            lambda z: (quotient_tail(z) - mpf(2) / 3) / z,
            lambda z: z**2 / 2,
            squares,
            0.001,
        )
    yield Polynomial(
        "CBRT",
        "cbrt(1 + u) = P(u), to a third of the precision",
        lambda u: mp.cbrt(1 + u),
        lambda u: 1 / mp.cbrt(1 + u),
        mantissas,
        2.0 ** (f.precision - f.precision // 3 - 2),
    )


def odd(name: str, function: Curve, reach: mpf, tolerance: float, fast_tolerance: float | None = None) -> Polynomial:
    """For an odd function whose slope at 0 is 1."""

    def ratio(z: mpf) -> mpf:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    formula = f"{name.lower()}(r) = r + r z P(z), z = r**2"
    interval = (mpf(0), reach**2)
    return Polynomial(
        name, formula, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), interval, tolerance, fast_tolerance
    )


def circular(f: Format) -> Iterator[Polynomial]:
    # The multiple of pi to take from a large angle is picked with a rounded 1 / pi, so the rest can overshoot.
    slack = 1.02 if f.single else 1.001
    yield odd("SIN", mp.sin, mp.pi / 2 * slack, 0.5)
    below = tan_below(f)[::-1]
    tangent = odd("TAN_ABOVE", lambda r: mp.tan(r) * evaluate(below, r**2), mp.pi / 4 * slack, 0.4)
    yield replace(tangent, formula="tan(r) = (r + r z P(z)) / TAN_BELOW(z), z = r**2")
    yield odd("ASIN", mp.asin, mpf(0.5), 0.3, 4)
    yield odd("ATAN", mp.atan, mpf(1), 0.6, 8)


def special(f: Format) -> Iterator[Polynomial]:
    def root(x: mpf) -> mpf:
        return mp.root(mp.erfc(x), 8)

    yield Polynomial(
        "ERF",
        "erfc(x) = (1 - x P(x) / 8)**8",
        lambda x: 8 * (1 - root(x)) / x,
        # The floor keeps erf rounding to 1 at the limit.
        lambda x: x * max(root(x) ** 7, 50 * root(mpf(f.erf_limit)) ** 7) / mp.erf(x),
        (mpf(0), mpf(f.erf_limit)),
        4,
    )

    def scaled_erfc(t: mpf) -> mpf:
        x = 2 * t / (1 - t)
        return mp.erfc(x) * mp.exp(x**2) / (1 - t)

    yield Polynomial(
        "ERFC",
        "erfc(x) = exp(-x**2) (1 - t) (1 + t P(t - 1/2)), t = x / (x + 2)",
        lambda u: (scaled_erfc(u + 0.5) - 1) / (u + 0.5),
        lambda u: (u + 0.5) / scaled_erfc(u + 0.5),
        (mpf(-0.5), f.erfc_limit / mpf(f.erfc_limit + 2) - 0.5),
        1.5,
    )
    half = (mpf(-0.5), mpf(0.5))
    yield Polynomial(
        "GAMMA",
        "gamma(2 + u) = 1 + u P(u)",
        lambda u: (mp.gamma(2 + u) - 1) / u,
        lambda u: u / mp.gamma(2 + u),
        half,
        0.5,
    )
    yield Polynomial(
        "LGAMMA",
        "lgamma(2 + u) = u P(u)",
        lambda u: mp.loggamma(2 + u) / u,
        lambda u: u / mp.loggamma(2 + u),
        half,
        0.5,
    )

    def stirling(z: mpf) -> mpf:
        x = 1 / mp.sqrt(z)
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    yield Polynomial(
        "STIRLING",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x**2) / x",
        stirling,
        mp.sqrt,
        (mpf(0), 1 / mpf(f.stirling_from) ** 2),
        0.2,
    )


def assignment(name: str, value: object, comment: str = "") -> str:
    remark = f"  # {comment}" if comment else ""
    if isinstance(value, tuple):
        return f"{name} = ({remark}\n" + "".join(f"    {item!r},\n" for item in value) + ")"
    return f"{name} = {value!r}{remark}"


def module(f: Format) -> Iterator[str]:
    yield f'"""The constants of {f.name}. Written by tools/derive_constants.py: change that, not this.\n'
    yield "Polynomials have their highest power first. Their errors are relative, in roundings (2**-precision)."
    yield '"""\n\nimport numpy as np\n'
    yield f"Float = np.{f.name}\nSigned = np.int{f.bits}\nUnsigned = np.uint{f.bits}\n"
    for name, value, comment in numbers(f):
        yield assignment(name, value, comment)
    rounding = mp.ldexp(1, -f.precision)
    for p in (*exponentials(f), *logarithms(f), *circular(f), *special(f)):
        yield f"\n# {p.formula}"
        for name, tolerance in ((p.name, p.tolerance), (f"FAST_{p.name}", p.fast_tolerance)):
            if tolerance is not None:
                coefficients, error = fit(p.target, p.weight, *p.interval, tolerance * rounding, f.precision)
                yield assignment(name, tuple(map(float, coefficients[::-1])), f"error {float(error / rounding):.3g}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("float32", "float64"):
        (FOLDER / f"{name}.py").write_text("\n".join(module(Format(name))) + "\n")
