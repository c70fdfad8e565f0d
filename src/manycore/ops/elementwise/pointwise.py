"""Arithmetic and activations, element by element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.ops import checks
from manycore.ops.elementwise.mapping import Mapping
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
    smooth = (np.maximum(scaled, 0) + np.log1p(np.exp(-abs(scaled)))) * inverse
    return x if scaled > threshold else smooth


def _swiglu(up: Any, gate: Any) -> Any:
    return up * (gate / (1 + np.exp(-gate)))


def start(name: str, kinds: str, out: Any, **operands: Any) -> Mapping:
    """Makes an operator's job, and refuses types whose NumPy letter is not among `kinds`."""
    for key, operand in operands.items():
        if operand is None and key not in ("min", "max"):
            raise ArgumentError(f"`{key}` of mc.ops.{name} must be an array or a number, not None")
    job = Mapping(name, out, **operands)
    if checks.kind_of(job.dtype) not in kinds:
        raise job.refusal({"f": "floats", "biuf": "real numbers", "iufc": "numbers other than bools"}[kinds])
    return job


@traceable
def add(a: Any, b: Any, out: Any = None) -> Any:
    """`a + b`, as in NumPy."""
    with start("add", "biufc", out, a=a, b=b) as job:
        return job.apply(_sum)


@traceable
def sub(a: Any, b: Any, out: Any = None) -> Any:
    """`a - b`, as in NumPy."""
    with start("sub", "iufc", out, a=a, b=b) as job:
        return job.apply(_difference)


@traceable
def mul(a: Any, b: Any, out: Any = None) -> Any:
    """`a * b`, as in NumPy."""
    with start("mul", "biufc", out, a=a, b=b) as job:
        return job.apply(_product)


@traceable
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """`a` held between two bounds, each a number, an array or None. A NaN in any of the three gives NaN."""
    with start("clip", "biuf", out, a=a, min=min, max=max) as job:
        if job.dtype.kind in "iu":  # as in NumPy, a bound that binds nothing needn't fit the type
            limits = np.iinfo(job.dtype)
            if isinstance(min, int) and min < limits.min:
                job.operands["min"] = None
            if isinstance(max, int) and max > limits.max:
                job.operands["max"] = None
        return job.apply(_clipped)


@traceable
def relu(x: Any, out: Any = None) -> Any:
    """`max(x, 0)`, and NaN for NaN."""
    with start("relu", "biuf", out, x=x) as job:
        return job.apply(_rectified)


@traceable
def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0, *, out: Any = None) -> Any:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`."""
    with start("softplus", "f", out, x=x) as job:
        beta, threshold = checks.real(job.name, "beta", beta), checks.real(job.name, "threshold", threshold)
        if not 0 < abs(beta) < math.inf:
            raise ArgumentError(f"`beta` of {job.name} must be finite and not zero, but it is {beta}")
        return job.apply(_softplus, beta, 1 / beta, threshold)


@traceable
def swiglu(up: Any, gate: Any, *, out: Any = None) -> Any:
    """`up * gate * sigmoid(gate)`."""
    with start("swiglu", "f", out, up=up, gate=gate) as job:
        return job.apply(_swiglu)
