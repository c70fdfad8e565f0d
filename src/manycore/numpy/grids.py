"""Arrays of indices and of coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.errors import ArgumentError, ArgumentTypeError, ValueFault
from manycore.numpy import creation, elementwise, indexing, joining, shapes
from manycore.numpy.datatypes import result_type
from manycore.numpy.functions import as_type, composite, mapped, store
from manycore.ops.jobs import Buffer, element_type


def _crossed(lines: list[Buffer]) -> tuple[Buffer, ...]:
    """Views that each have an axis of their own."""
    return tuple(line[(*[None] * n, ..., *[None] * (len(lines) - 1 - n))] for n, line in enumerate(lines))


def _grid(lines: list[Buffer], dtype: Any, sparse: bool) -> Any:
    if sparse:
        return _crossed(lines)
    result = creation.empty((len(lines), *map(len, lines)), dtype)
    for plane, line in zip(result, _crossed(lines), strict=True):
        store(plane, line)
    return result


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lengths = shapes.broadcast_shapes(tuple(dimensions))
    return _grid([creation.arange(length, dtype=dtype) for length in lengths], dtype, sparse)


def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **keywords: Any) -> Any:
    return function(*indices(shape, dtype), **keywords)


def _read_range(key: Any) -> tuple[Any, Any, Any]:
    if not isinstance(key, slice) or key.stop is None:
        raise ArgumentTypeError(f"a grid is indexed by slices that have an end, not by {key!r}")
    parts = (0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step)
    start, stop, step = (each if isinstance(each, int | float | complex) else np.asarray(each)[()] for each in parts)
    if step == 0 and not np.iscomplexobj(step):
        raise ArgumentError("the step of a grid can't be zero")
    return start, stop, step


def _line(start: Any, stop: Any, step: Any, dtype: Any) -> Buffer:
    if np.iscomplexobj(step):
        count = int(abs(step))
        step = (stop - start) / float(count - 1) if count != 1 else abs(step)
    elif (count := math.ceil((stop - start) / step)) < 0:
        raise ArgumentError(f"steps of {step} don't lead from {start} to {stop}")
    return elementwise.add(elementwise.multiply(creation.arange(count, dtype=dtype), step), start)


class Grid:
    """`mgrid` and `ogrid`. An imaginary step is a number of points, of which the last is the slice's end."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        ranges = [*map(_read_range, key if isinstance(key, tuple) else [key])]
        dtype = result_type(0, *(abs(n) if np.iscomplexobj(n) else n for each in ranges for n in each))
        if isinstance(key, tuple):
            return _grid([_line(*each, dtype) for each in ranges], dtype, self._sparse)
        return _line(*ranges[0], dtype) if np.iscomplexobj(ranges[0][2]) else creation.arange(*ranges[0])


mgrid, ogrid = Grid(sparse=False), Grid(sparse=True)


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: Any = None) -> Any:
    if shapes.ndim(base):
        raise ArgumentError(f"logspace takes one base, not an array of the shape {shapes.shape(base)}")
    powers = elementwise.power(base, creation.linspace(start, stop, num, endpoint))
    return powers if dtype is None else as_type(powers, element_type(dtype))


@composite(waits=True)
def ix_(*lines: Any) -> tuple[Any, ...]:
    """Indices that choose each combination of the lines' elements. It waits only for masks."""
    if any(line.ndim != 1 for line in lines):
        raise ArgumentError(f"ix_ needs vectors, not the shapes {[line.shape for line in lines]}")
    return _crossed(
        [indexing.flatnonzero(x) if x.dtype == bool or (x.dtype.kind == "f" and not x.size) else x for x in lines]
    )


@composite("a", waits=True)
def argwhere(a: Any) -> Any:
    return joining.stack(indexing.nonzero(shapes.atleast_1d(a)), 1)[:, : a.ndim]


def _inside(index: Any, size: Any) -> Any:
    if not 0 <= np.int64(index) < size:
        raise ValueFault(f"index {index} is out of range for {size} elements")
    return np.int64(index)


@composite("indices")
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    if indices.dtype.kind not in "biu":
        raise ArgumentTypeError(f"indices must be integers, not {indices.dtype}")
    lengths = shapes.broadcast_shapes(shape)
    if (size := math.prod(lengths)) >= 2**63 or (not lengths and indices.ndim):
        raise ArgumentError(f"indices of the shape {indices.shape} can't be unravelled into {lengths}")
    return indexing.coordinates(mapped(_inside, np.int64, indices, size), tuple(max(n, 1) for n in lengths))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Any, ...]:
    return indexing.nonzero(creation.triu(creation.ones((n, n if m is None else m), bool), k))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Any, ...]:
    return indexing.nonzero(creation.tril(creation.ones((n, n if m is None else m), bool), k))
