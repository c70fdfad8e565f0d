"""Applies a function of numbers to each element of arrays, in plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

_F = TypeVar("_F", bound=Callable[..., Any])


def each(function: Callable[..., Any], arrays: dict[int, Any], given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """An array of the results, or a tuple of arrays. `arrays` stand for the arguments of these numbers."""
    operands, results = [*given, *named.values()], []
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    # Where there is no element, one step still gives the type.
    columns = [np.ones(1, a.dtype) if 0 in shape else np.broadcast_to(a, shape).flat for a in arrays.values()]
    for row in zip(*columns, strict=True):
        for number, element in zip(arrays, row, strict=True):
            operands[number] = element
        results.append(function(*operands[: len(given)], **dict(zip(named, operands[len(given) :], strict=True))))
    if isinstance(results[0], tuple):
        made = (np.resize(np.array(column), shape)[()] for column in zip(*results, strict=True))
        return tuple.__new__(type(results[0]), made)
    return np.resize(np.array(results), shape)[()]


def elementwise(function: _F) -> _F:
    """Lets `function` take arrays too, as it does in a kernel."""

    @functools.wraps(function)
    def broadcasting(*given: Any, **named: Any) -> Any:
        operands = enumerate((*given, *named.values()))
        arrays = {n: np.asarray(x) for n, x in operands if isinstance(x, np.ndarray | tuple)}
        return each(function, arrays, given, named) if arrays else function(*given, **named)

    return cast(_F, broadcasting)
