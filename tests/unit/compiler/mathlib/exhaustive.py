"""Runs a float32 function of one operand on every bit pattern, in both modes, and finds where it is worst.

The reference is NumPy's function in float64, or PyTorch's where NumPy has none or a slow one. Its own error is about
2**-28 ULP of float32. It is computed once for both modes, and for both signs where the true function is odd or even.
"""

import functools
import math

import numpy as np

import manycore as mc
from tests.unit.compiler.mathlib.accuracy import LOOSE_EDGES
from tests.unit.compiler.mathlib.kernels import kernel_of

CHUNK = 2**15  # so that the arrays stay in the cache
SIGN = 2**31
ODD = ("sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf", "cbrt")
EVEN = ("cos", "cosh")
WITHIN_ONE = ("sin", "cos", "tanh", "erf")
# The sizes at which a function may turn or have a pole. Beyond 2**23, every negative float32 is a pole of gamma.
TURNING = dict.fromkeys(["sin", "cos", "tan"], (1, math.inf)) | dict.fromkeys(["gamma", "lgamma"], (0, 2**23))

TINY, ROUNDS_TO_INFINITY, TOP_HALF_OCTAVE = 2.0**-126, 2.0**128 - 2.0**103, 2.0**127.499


def error_of(result, truth, least, ceiling):
    """In ULP of the truth, or of `least` if that is greater. Infinite where a special value or a sign is wrong."""
    size = abs(truth)
    exponent = mc.bitcast(min(max(size, least), 2.0**127), np.int64) & 0x7FF << 52
    per_ulp = 2.0**23 * mc.bitcast((2 * 1023 << 52) - exponent, np.float64)
    error = abs(result - truth) * per_ulp
    same_sign = (mc.bitcast(result, np.int64) ^ mc.bitcast(truth, np.int64)) >= 0
    error = error if error == error else math.inf
    error = 0.0 if (size >= ROUNDS_TO_INFINITY) & (abs(result) == math.inf) else error
    error = error if same_sign & (abs(result) <= ceiling) else math.inf
    return 0.0 if (truth != truth) & (result != result) else error


@mc.kernel
def compare(errors, results, truths, sign, least, ceiling, loose):
    i = mc.global_id(0)
    truth, fast = truths[i] * sign, float(results[1, i])
    errors[0, i] = np.float32(error_of(float(results[0, i]), truth, least, ceiling))
    excused = (fast == math.inf) & (truth > TOP_HALF_OCTAVE) | (fast == 0) & (abs(truth) < TINY)
    errors[1, i] = np.float32(0.0 if loose & excused else error_of(fast, truth, least, ceiling))


def reference_of(name):
    """A function of float64 operands and the array to fill."""
    if name == "rsqrt":
        return lambda x, out: np.reciprocal(np.sqrt(x, out), out)
    if name == "gamma":
        return functools.partial(_gamma, reference_of("lgamma"))
    if name not in ("sin", "cos", "erf", "erfc", "lgamma"):
        return getattr(np, name)
    import torch

    torch.set_num_threads(1)
    return lambda x, out: getattr(torch, name)(torch.from_numpy(x), out=torch.from_numpy(out))


def _gamma(lgamma, x, out):
    lgamma(x, out)
    np.exp(out, out)
    if np.signbit(x[0]):
        below = np.floor(x)
        out[(np.floor(below / 2) * 2 != below) | (x == 0)] *= -1
        out[(below == x) & (x != 0)] = np.nan


class Truths:
    """The right results for one chunk after another."""

    def __init__(self, name):
        self.reference = reference_of(name)
        self.turning = TURNING.get(name, (0, 0))
        self.operands, self.values, self.ends = np.empty(CHUNK), np.empty(CHUNK), np.empty(2)

    def compute(self, x):
        if not self.turning[0] <= abs(x[0]) < self.turning[1]:
            # A monotonic function that is the same at both ends is constant, and references are slow out there.
            self.reference(x[:: CHUNK - 1].astype(np.float64), self.ends)
            first, last = self.ends.tolist()
            if first == last or (first != first and last != last):
                self.values.fill(first)
                return
        self.operands[:] = x
        self.reference(self.operands, self.values)


def chunks(reach=None):
    """The bits of each chunk's least size: for every float32, or for those from 2**-reach to 2**reach."""
    first, last = (0, SIGN) if reach is None else np.float32([2.0**-reach, 2.0**reach]).view(np.uint32).tolist()
    return range(first, last, CHUNK)


def worst(name, starts):
    """For each mode, the greatest error and its operand, over both signs."""
    truths, kernels = Truths(name), [kernel_of(name, fast) for fast in (False, True)]
    steps, bits = np.arange(CHUNK, dtype=np.uint32), np.empty(CHUNK, np.uint32)
    x, (results, errors) = bits.view(np.float32), np.empty((2, 2, CHUNK), np.float32)
    ceiling, loose = 1.0 if name in WITHIN_ONE else math.inf, name in LOOSE_EDGES
    found = [(-1.0, None)] * 2
    with np.errstate(all="ignore"):
        for start in starts:
            for negative in (False, True):
                np.add(steps, start + negative * SIGN, bits)
                if not (negative and name in ODD + EVEN):
                    truths.compute(x)
                for kernel, out in zip(kernels, results, strict=True):
                    kernel(out, x, grid=CHUNK, device="cpu")
                sign = -1.0 if negative and name in ODD else 1.0
                least = 1.0 if negative and name == "lgamma" else TINY
                compare(errors, results, truths.values, sign, least, ceiling, loose, grid=CHUNK, device="cpu")
                for mode, n in enumerate(errors.view(np.int32).argmax(axis=1)):
                    if errors[mode, n] > found[mode][0]:
                        found[mode] = errors[mode, n], x[n]
    return found
