"""Arithmetic and activations, element by element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.ops import checks
from manycore.ops.elementwise.promotion import Promoting
from manycore.ops.registry import traceable


def _sum(a: Any, b: Any) -> Any:
    return a + b


def _difference(a: Any, b: Any) -> Any:
    return a - b


def _product(a: Any, b: Any) -> Any:
    return a * b


def _clipped(x: Any, low: Any, high: Any) -> Any:
    if low is not None:
        x = np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _rectified(x: Any) -> Any:
    return np.maximum(x, x.dtype.type(0))


def _softplus(x: Any, beta: Any, inverse: Any, threshold: Any) -> Any:
    scaled = x * beta
    size = scaled if scaled >= 0 else -scaled  # at zero both take one side, for the second derivative
    smooth = ((scaled if scaled >= 0 else 0) + np.log1p(np.exp(-size))) * inverse
    return x if scaled > threshold else smooth


def _gelu(x: Any) -> Any:
    return 0.5 * x * math.erfc(x * -math.sqrt(0.5))  # `1 + erf` would lose the digits of the negative tail


def _gelu_by_tanh(x: Any) -> Any:
    return x / (1 + np.exp(-math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)))


def _swiglu(up: Any, gate: Any) -> Any:
    return up * (gate / (1 + np.exp(-gate)))


@traceable
def add(a: Any, b: Any, out: Any = None) -> Any:
    """`a + b`, as in NumPy."""
    with Promoting("add", "biufc", out, a=a, b=b) as job:
        return job.compute(_sum)


@traceable
def sub(a: Any, b: Any, out: Any = None) -> Any:
    """`a - b`, as in NumPy."""
    with Promoting("sub", "iufc", out, a=a, b=b) as job:
        return job.compute(_difference)


@traceable
def mul(a: Any, b: Any, out: Any = None) -> Any:
    """`a * b`, as in NumPy."""
    with Promoting("mul", "biufc", out, a=a, b=b) as job:
        return job.compute(_product)


@traceable
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """`a` held between two bounds, each a number, an array or None. A NaN in any of the three gives NaN."""
    with Promoting("clip", "biuf", out, a=a, min=min, max=max) as job:
        if job.dtype.kind in "iu":  # as in NumPy, a bound that binds nothing needn't fit the type
            limits = np.iinfo(job.dtype)
            if isinstance(min, int) and min < limits.min:
                job.operands["min"] = None
            if isinstance(max, int) and max > limits.max:
                job.operands["max"] = None
        return job.compute(_clipped)


@traceable
def relu(x: Any, out: Any = None) -> Any:
    """`max(x, 0)`, and NaN for NaN."""
    with Promoting("relu", "biuf", out, x=x) as job:
        return job.compute(_rectified)


@traceable
def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0, *, out: Any = None) -> Any:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`."""
    with Promoting("softplus", "f", out, x=x) as job:
        beta, threshold = checks.real(job.name, "beta", beta), checks.real(job.name, "threshold", threshold)
        if not 0 < abs(beta) < math.inf:
            raise ArgumentError(f"`beta` of {job.name} must be finite and not zero, but it is {beta}")
        return job.compute(_softplus, beta, 1 / beta, threshold)


@traceable
def gelu(x: Any, approximate: str = "none", *, out: Any = None) -> Any:
    """`x * (1 + erf(x / sqrt(2))) / 2`, or GPT-2's approximation of it if `approximate` is "tanh"."""
    with Promoting("gelu", "f", out, x=x) as job:
        if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
            raise ArgumentError(f'`approximate` of {job.name} must be "none" or "tanh", not {approximate!r}')
        return job.compute(_gelu if approximate == "none" else _gelu_by_tanh)


@traceable
def swiglu(up: Any, gate: Any, *, out: Any = None) -> Any:
    """`up * gate * sigmoid(gate)`."""
    with Promoting("swiglu", "f", out, up=up, gate=gate) as job:
        return job.compute(_swiglu)
