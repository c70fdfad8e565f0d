"""The ten functions, with their inputs. manycore and Numba compile the same text wherever there is no signature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SIZE = 2**20
# Numba would compute in float64 with Python's own floats.
HALF, ONE, CUBIC, SLOPE = np.float32([0.5, 1, 0.044715, math.sqrt(2 / math.pi)])
CONSTANTS = {"HALF": HALF, "ONE": ONE, "CUBIC": CUBIC, "SLOPE": SLOPE}


def blend(a, b, t):
    return a + t * (b - a)


def polynomial(x):
    return ((0.25 * x + 0.75) * x - 1.5) * x - 2


def huber(a, b):
    d = abs(a - b)
    return HALF * d * d if d < ONE else d - HALF


def gelu(x):
    return HALF * x * (ONE + math.tanh(SLOPE * (x + CUBIC * x * x * x)))


def haversine(p, q, r, s):
    return 12742 * math.asin(
        math.sqrt(math.sin((r - p) / 2) ** 2 + math.cos(p) * math.cos(r) * math.sin((s - q) / 2) ** 2)
    )


def gaussian(x, y):
    return math.exp(-((x - y) ** 2) / 2)


def call_price(spot, strike, years):
    spread = 0.3 * math.sqrt(years)
    d = (math.log(spot / strike) + 0.065 * years) / spread
    paid = strike * math.exp(-0.02 * years)
    return (spot * math.erfc(-d / math.sqrt(2)) - paid * math.erfc((spread - d) / math.sqrt(2))) / 2


def escape_time(x, y):
    u = v = 0.0
    for step in range(50):
        if u * u + v * v > 4:
            return step
        u, v = u * u - v * v + x, 2 * u * v + y
    return 50


def distance(a, b):
    return np.sqrt(((a - b) ** 2).sum())


def distance_by_loops(a, b, out):
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - b[k]) ** 2
    out[0] = math.sqrt(total)


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def softmax_by_loops(x, out):
    top, total = x[0], np.float32(0)
    for k in range(len(x)):
        top = max(top, x[k])
    for k in range(len(x)):
        out[k] = math.exp(x[k] - top)
        total += out[k]
    for k in range(len(x)):
        out[k] /= total


class Entry(NamedTuple):
    function: Callable
    shapes: list[tuple[int, ...]]  # of the arguments
    dtype: str
    expression: str | None = None  # for numexpr, if it can say it
    signature: str | None = None
    by_loops: Callable | None = None  # for `guvectorize`, in which whole-array work would allocate
    result: str | None = None  # its type, if not that of the arguments
    span: tuple[float, float] = (-1.5, 1.5)

    def arguments(self, shrink: int = 1) -> list[np.ndarray]:
        uniform = np.random.default_rng(0).uniform
        shapes = ([n // shrink if n >= 1024 else n for n in shape] for shape in self.shapes)
        return [uniform(*self.span, shape).astype(self.dtype) for shape in shapes]


LINE, OUTER = (SIZE,), [(1024, 1), (1024,)]
ENTRIES = {
    entry.function.__name__: entry
    for entry in [
        Entry(blend, [LINE] * 3, "float32", "a + t * (b - a)"),
        Entry(polynomial, [LINE], "float64", "((0.25 * x + 0.75) * x - 1.5) * x - 2"),
        Entry(huber, [LINE] * 2, "float32", "where(abs(a - b) < ONE, HALF * (a - b) ** 2, abs(a - b) - HALF)"),
        Entry(gelu, [LINE], "float32", "HALF * x * (ONE + tanh(SLOPE * (x + CUBIC * x * x * x)))"),
        Entry(
            haversine,
            [LINE] * 4,
            "float64",
            "12742 * arcsin(sqrt(sin((r - p) / 2) ** 2 + cos(p) * cos(r) * sin((s - q) / 2) ** 2))",
        ),
        Entry(gaussian, OUTER, "float64", "exp(-((x - y) ** 2) / 2)"),
        Entry(call_price, [LINE] * 3, "float64", span=(0.5, 2)),
        Entry(escape_time, OUTER, "float64", result="int64"),
        Entry(distance, [(4096, 1, 16), (64, 16)], "float64", None, "(n),(n)->()", distance_by_loops),
        Entry(softmax, [(4096, 256)], "float32", None, "(n)->(n)", softmax_by_loops),
    ]
}
