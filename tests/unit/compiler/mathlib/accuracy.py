"""The error bounds, and how an error is measured."""

import ctypes
import ctypes.util
import functools

import mpmath
import numpy as np

import manycore as mc
from manycore.compiler.mathlib import FUNCTIONS
from tests.unit.compiler.mathlib import cases

# In ULP. They are OpenCL's, which has none for lgamma.
BOUNDS = {
    **dict.fromkeys(["fmod", "remainder", "nextafter"], 0),
    **dict.fromkeys(["log1p", "cbrt", "rsqrt"], 2),
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10"], 3),
    **dict.fromkeys(["sin", "cos", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "hypot"], 4),
    **dict.fromkeys(["tan", "atan", "tanh", "atanh"], 5),
    "atan2": 6,
    **dict.fromkeys(["erf", "erfc", "gamma", "lgamma", "pow"], 16),
}
FAST_BOUND = 16
LOOSE_EDGES = ("exp", "exp2", "expm1", "hypot")  # under fastmath, these are right only for ordinary numbers

_EXACT = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "lgamma": lambda x: mpmath.loggamma(x).real,
    "pow": mpmath.power,
}
_LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def bound(name, fast):
    return FAST_BOUND if fast and BOUNDS[name] else BOUNDS[name]


class Reference:
    """The right results. C's float64 functions give those of float32 and the special values; mpmath gives the rest."""

    def __init__(self, name, operands):
        self.name = name
        self.operands = operands
        info = np.finfo(operands[0].dtype)
        with np.errstate(all="ignore"):
            self.wide = _in_float64(name, operands)
            self.rounded = self.wide.astype(info.dtype)
        size = np.clip(np.nan_to_num(abs(self.wide)), float(info.tiny), float(info.max))
        if name == "lgamma":  # it has zeros at irrational negative numbers, so there its error is absolute
            size = np.where(operands[0] < 0, np.maximum(size, 1), size)
        self.ulp = np.ldexp(1.0, np.frexp(size)[1] - 1 - info.nmant)

        self.correction = np.zeros_like(self.wide)  # from `wide` to the truth, in ULP
        if info.bits == 64 and BOUNDS[name]:
            exact = _EXACT.get(name) or getattr(mpmath, name)
            regular = np.all([np.isfinite(column) & (column != 0) for column in (*operands, self.wide)], axis=0)
            with mpmath.workprec(120):
                for n in np.flatnonzero(regular):
                    truth = exact(*(mpmath.mpf(float(column[n])) for column in operands))
                    self.correction[n] = (truth - float(self.wide[n])) / float(self.ulp[n])

    def errors(self, results, fast=False, device="cpu"):
        """In ULP; infinite where a special value or a sign is wrong."""
        with np.errstate(all="ignore"):
            errors = abs((results - self.wide) / self.ulp - self.correction)
        errors[np.isnan(errors) | (np.signbit(results) != np.signbit(self.wide))] = np.inf
        errors[np.isinf(self.rounded) & (results == self.rounded)] = 0
        errors[np.isnan(self.wide) & np.isnan(results)] = 0
        info = np.finfo(results.dtype)
        if "ieee" not in mc.device(device).features:
            for column in (*self.operands, self.wide):
                errors[(column != 0) & (abs(column) < info.tiny)] = 0
        if fast and (self.name in LOOSE_EDGES or device != "cpu"):
            # Ordinary numbers can be squared. The results of exponentials and powers count almost to the ends.
            limit = np.sqrt(info.max) / 4
            ordinary = [(abs(column) < limit) & (abs(column) > 1 / limit) for column in self.operands]
            ordinary.append((abs(self.wide) < info.max / 2) & (abs(self.wide) > 2 * info.tiny))
            errors[~np.all(ordinary, axis=0)] = 0
        return errors

    def worst(self, results, fast=False, device="cpu"):
        """The greatest error, and words that say where it is."""
        errors = self.errors(results, fast, device)
        n = errors.argmax()
        call = f"{self.name}({', '.join(repr(column[n]) for column in self.operands)})"
        return errors[n], f"{call} gave {results[n]!r}, not {self.wide[n]!r}"


@functools.cache
def sampled(name, dtype, count):
    return Reference(name, cases.operands(name, dtype, count))


def _in_float64(name, operands):
    if name == "nextafter":
        return np.nextafter(*operands).astype(np.float64)
    columns = [column.astype(np.float64) for column in operands]
    if name == "rsqrt":
        return 1 / np.sqrt(*columns)
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * FUNCTIONS[name])
    function = prototype(("tgamma" if name == "gamma" else name, _LIBM))
    return np.array(list(map(function, *(column.tolist() for column in columns))))
