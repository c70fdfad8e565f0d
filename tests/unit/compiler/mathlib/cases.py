"""Operands for each maths function: seeded samples of its whole domain, and the places where it is hardest."""

import itertools
import math

import mpmath
import numpy as np

from manycore.compiler.mathlib import FUNCTIONS

# Where a function does most of its work. Others get (-4, 4).
SPANS = {
    "log": (0, 4),
    "log2": (0, 4),
    "log10": (0, 4),
    "log1p": (-1, 2),
    "asin": (-1, 1),
    "acos": (-1, 1),
    "atanh": (-1, 1),
    "acosh": (1, 4),
    "gamma": (-30, 30),
    "lgamma": (-30, 30),
}


def edges(dtype):
    """The special values, the ends of the format, and small round numbers with their neighbours."""
    info = np.finfo(dtype)
    ends = [0, np.inf, np.nan, info.smallest_subnormal, info.tiny / 2, info.tiny, info.max, info.max / 2]
    round_numbers = np.array([0.5, 1, 1.5, 2, 3, 2.0**info.nmant, 2.0 ** (info.nmant + 1)], dtype)
    values = np.concatenate([np.array(ends, dtype), around(round_numbers, 1)])
    return np.concatenate([values, -values])


def around(values, reach):
    """Each positive value and its `reach` neighbours on either side."""
    bits = values.view(f"i{values.itemsize}")
    return (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).ravel().view(values.dtype)


def nearest_to_right_angles(dtype):
    """For each exponent, floats that are nearest to a multiple of pi / 2, found by continued fractions."""
    info = np.finfo(dtype)
    found = []
    with mpmath.workprec(info.maxexp + 256):
        for exponent in range(-info.nmant, info.maxexp - info.nmant):
            rest = mpmath.ldexp(2 / mpmath.pi, exponent)
            previous, best = 0, 1
            while True:
                rest = 1 / mpmath.frac(rest)
                following = int(rest) * best + previous
                if following >= 2 ** (info.nmant + 1):
                    break
                previous, best = best, following
            found.append(math.ldexp(best, exponent))
    return np.array(found, dtype)


def operands(name, dtype, count):
    """One array for each operand, of `count` samples and then the hard cases."""
    random = np.random.default_rng([count, *name.encode()])
    with np.errstate(all="ignore"):
        make = _singles if FUNCTIONS[name] == 1 else _pairs
        return tuple(
            np.concatenate(column).astype(dtype) for column in zip(*make(name, dtype, count, random), strict=True)
        )


def _any_bits(dtype, count, random):
    values = np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isnan(values), np.nan, values)


def _any_scale(count, random, low, high):
    return random.choice([-1, 1], count) * 2 ** random.uniform(low, high, count)


def _singles(name, dtype, count, random):
    info = np.finfo(dtype)
    share = count // 6
    least, most = info.minexp - info.nmant, info.maxexp
    yield (_any_bits(dtype, share, random),)
    yield (_any_scale(share, random, -info.nmant - 4, info.nmant + 4),)
    yield (random.uniform(*SPANS.get(name, (-4, 4)), 2 * share),)
    yield (random.choice([-1, 1, 2], share) + _any_scale(share, random, -info.nmant, 0),)
    reach = {"exp2": -least + 2, "erfc": math.sqrt(-least), "gamma": most / 3, "tanh": 20}.get(name, -least * 0.7)
    yield (random.uniform(-reach, reach, share),)
    yield (edges(dtype),)
    limits = np.array([most, most + 1, most - 0.5, -info.minexp, -least, 1 - least], dtype)
    limits = around(np.concatenate([limits, (limits * np.float64(math.log(2))).astype(dtype)]), 2)
    yield (np.concatenate([limits, -limits]),)
    if name in ("sin", "cos", "tan"):
        yield (nearest_to_right_angles(dtype),)
        yield (np.arange(-200, 200) * (math.pi / 2),)
    if name in ("gamma", "lgamma"):
        poles = around(np.arange(1, 200, 3, dtype=dtype), 1)
        yield (np.concatenate([poles, -poles]),)


def _pairs(name, dtype, count, random):
    info = np.finfo(dtype)
    share = count // 5
    yield tuple(np.array(list(itertools.product(edges(dtype), repeat=2))).T)
    yield _any_bits(dtype, share, random), _any_bits(dtype, share, random)
    yield _any_scale(share, random, -20, 20), _any_scale(share, random, -6, 6)
    if name == "pow":
        # Exponents that spread the results over the whole range, for bases far from 1 and near it.
        near_one = 1 + _any_scale(share, random, -info.nmant, -1)
        for x in (abs(_any_bits(dtype, share // 2, random)), near_one, random.uniform(0.5, 2, share)):
            yield x, random.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, x.size) / np.log2(x)
        yield random.uniform(-10, 10, share // 2), random.integers(-30, 30, share // 2)
    else:
        x = _any_bits(dtype, share, random)
        yield x, x * _any_scale(share, random, -info.nmant - 4, 4)
        yield random.uniform(-4, 4, share), random.uniform(-4, 4, share)
        y = random.integers(1, 1000, share) / random.choice([1, 10], share)
        yield y * random.integers(-2000, 2000, share) / 2, y
