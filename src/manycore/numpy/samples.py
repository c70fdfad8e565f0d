"""Statistics and calculus of sampled values: weighted means, covariances, slopes, areas and convolutions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from manycore.errors import ArgumentError, ArgumentTypeError, DivisionFault
from manycore.numpy import elementwise, joining, products, reductions, shapes
from manycore.numpy.creation import positions
from manycore.numpy.datatypes import floating, result_type
from manycore.numpy.functions import as_type, composite, converted, mapped, new, number
from manycore.numpy.shapes import part
from manycore.ops import axes, elements
from manycore.ops.arithmetic import working_type
from manycore.ops.elementwise.mapping import is_number
from manycore.ops.jobs import Buffer, element_type


def _per_weight(total: Any, weight: Any) -> Any:
    if weight == 0:
        raise DivisionFault("the weights of average sum to zero")
    return total / weight


def _laid_along(weights: Buffer, a: Buffer, axis: Any) -> Buffer:
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise ArgumentTypeError(f"weights of shape {weights.shape} need an `axis` of the shape {a.shape}")
    named = shapes.listed_axes(axis, a.ndim)
    if weights.shape != tuple(a.shape[each] for each in named):
        raise ArgumentError(f"weights of shape {weights.shape} don't fit axis {axis} of the shape {a.shape}")
    return shapes.moveaxis(weights[(..., *[None] * (a.ndim - len(named)))], [*range(len(named))], named)


@composite("a weights")
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return reductions.mean(a, axis, keepdims=keepdims)
    weights, dtype = _laid_along(weights, a, axis), result_type(floating(a.dtype), weights)
    total = reductions.sum(elementwise.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims)
    return mapped(_per_weight, dtype, total, reductions.sum(weights, axis, dtype, keepdims=keepdims))


@composite("m y")
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, *, dtype: Any = None) -> Any:
    given = [m] if y is None else [m, y]
    if any(x.ndim > 2 or not x.size for x in given):
        raise ArgumentError(f"cov needs vectors or matrices with elements, not the shapes {[x.shape for x in given]}")
    dtype = result_type(*given, np.float64) if dtype is None else element_type(dtype)
    rows = [shapes.atleast_2d(as_type(x, dtype)) for x in given]
    if not rowvar:
        rows = [rows[0] if m.ndim == 1 else rows[0].T, *(x if len(x) == 1 else x.T for x in rows[1:])]
    x = rows[0] if y is None else joining.concat(rows)
    gaps = elementwise.subtract(x, reductions.mean(x, 1, keepdims=True))
    freedom = max(x.shape[1] - (int(not bias) if ddof is None else operator.index(ddof)), 0)
    return shapes.squeeze(elementwise.divide(products.matmul(gaps, products.conjugated(gaps).T), freedom))


def _correlation(covariance: Any, first: Any, second: Any) -> Any:
    r = covariance / np.sqrt(first.real) / np.sqrt(second.real)
    if r.dtype.kind == "c":
        return r.dtype.type(complex(np.clip(r.real, -1, 1), np.clip(r.imag, -1, 1)))
    return np.clip(r, -1, 1)


@composite("x y")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return elementwise.divide(c, c)
    variances = shapes.diagonal(c)
    return mapped(_correlation, c.dtype, c, variances[:, None], variances)


# Calculus


def _slope(after: Any, before: Any, span: Any, dtype: Any) -> Any:
    return (dtype.type(after) - dtype.type(before)) / span


@composite("f")
def _slopes(f: Buffer, spacing: Any, axis: int) -> Buffer:
    if f.dtype.kind == "b":
        raise ArgumentTypeError("bools have no gradient")
    if f.shape[axis] < 2:
        raise ArgumentError(f"a gradient needs two elements along axis {axis}, and the shape is {f.shape}")
    result = new(f, f.shape, floating(f.dtype))
    working = working_type(result.dtype)
    inside, first, last = ((1, -1), (2,), (0, -2), 2), ((0, 1), (1, 2), (0, 1), 1), ((-1,), (-1,), (-2, -1), 1)
    for own, after, before, steps in (inside, first, last):
        out, *ends = (part(x, axis, *bounds) for x, bounds in ((result, own), (f, after), (f, before)))
        mapped(_slope, result.dtype, *ends, number(steps * float(spacing), working), working, out=out)
    return result


def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    """Central differences, and one-sided ones at the ends. One number spaces all axes, or there is one for each."""
    named = range(shapes.ndim(f)) if axis is None else shapes.listed_axes(axis, shapes.ndim(f))
    spacings = spacings if len(spacings) > 1 else (spacings or (1,)) * len(named)
    if len(spacings) != len(named) or any(shapes.ndim(each) or result_type(each).kind == "c" for each in spacings):
        raise ArgumentTypeError(f"gradient takes one real number as the spacing, or one for each of {len(named)} axes")
    found = tuple(_slopes(f, float(spacing), each) for spacing, each in zip(spacings, named, strict=True))
    return found[0] if len(found) == 1 else found


def _area(y: Buffer, widths: Any, axis: Any) -> Buffer:
    place = axes.read_axis(axis, y.ndim)
    heights = elementwise.add(part(y, place, 1), part(y, place, 0, -1))
    return reductions.sum(elementwise.divide(elementwise.multiply(widths, heights), 2.0), axis)


_area_by_number, _area_by_array = (composite(arrays)(_area) for arrays in ("y", "y widths"))


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    if x is not None and shapes.ndim(x) == 1:
        dx = reductions.diff(x)[(..., *[None] * (shapes.ndim(y) - 1 - axes.read_axis(axis, shapes.ndim(y))))]
    elif x is not None:
        dx = reductions.diff(x, axis=axis)
    return (_area_by_number if is_number(dx) else _area_by_array)(y, dx, axis)


def _horner(p: Any, x: Any) -> Any:
    at, total = p.dtype.type(x), p.dtype.type(0)
    for coefficient in p:
        total = total * at + coefficient
    return total


@composite("p x")
def polyval(p: Any, x: Any) -> Any:
    """The coefficient of the highest power comes first."""
    if p.ndim != 1 or not p.size:
        raise ArgumentError(f"polyval needs a vector of coefficients, not the shape {p.shape}")
    dtype = result_type(p, x)
    return mapped(_horner, dtype, as_type(p, dtype), x, cores=(1,))


# Convolutions


def _overlap(a: Any, v: Any, place: Any, start: Any, dtype: Any) -> Any:
    """The sum of the products where the last element of `v` lies over element `start + place` of `a`."""
    shift = start + place - (len(v) - 1)
    low, high = max(-shift, 0), min(len(v), len(a) - shift)
    return elements.cast((a[shift + low : shift + high] * v[low:high]).sum(), dtype)


def _slide(a: Buffer, v: Buffer, mode: str, leans_right: bool) -> Buffer:
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ArgumentError(f"a convolution needs two vectors with elements, not the shapes {a.shape} and {v.shape}")
    short, long = sorted((len(a), len(v)))
    extents = {
        "full": (0, long + short - 1),
        "same": ((short - 1 + leans_right) // 2, long),
        "valid": (short - 1, long - short + 1),
    }
    if not isinstance(mode, str) or mode not in extents:
        raise ArgumentError(f"`mode` must be one of {tuple(extents)}, not {mode!r}")
    (start, length), dtype = extents[mode], result_type(a, v)
    a, v = as_type(a, working_type(dtype)), converted(v, working_type(dtype))
    return mapped(_overlap, dtype, a, v, positions(a, length), start, dtype, cores=(1, 1))


@composite("a v")
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _slide(shapes.atleast_1d(a), shapes.atleast_1d(v)[::-1], mode, False)


@composite("a v")
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _slide(a, products.conjugated(v), mode, bool(v.size > a.size))
