"""Enlarges a workload, whose sizes suit one core, until its grid fills a GPU.

A size is an integer literal of the function that makes the inputs. All its occurrences there grow together.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from benchmarks.yardstick.inputs import Specimen

H100_THREADS = 132 * 2048
MOST_BYTES = 2**30  # which also keeps the translation's 32-bit indices in range
_SIZES = range(16, 2**26)  # smaller numbers are seeds, axes and the lengths of vectors, and larger ones hash


class Bulk(NamedTuple):
    items: int
    bytes: int


def enlarged(workload: Specimen, items: int) -> Specimen:
    """The workload with at least so many work-items, or as near as one size and `MOST_BYTES` can bring it."""
    start = _bulk(workload)
    if start is None or start.items >= items:
        return workload
    trials = {size: _bulk(_scaled(workload, size, 2)) for size in sorted(set(_sizes(workload.inputs.__code__)))}
    growing = {size: bulk for size, bulk in trials.items() if bulk and bulk.items > start.items}
    if not growing:
        return workload
    size = min(growing, key=lambda size: growing[size].bytes / growing[size].items)
    doublings = math.ceil(math.log(items / start.items, growing[size].items / start.items))
    # An array that is small at first may come to be the largest, and grow with the square.
    best, before, bulk = workload, start, growing[size]
    for doubling in range(1, doublings + 1):
        best = _scaled(workload, size, 2**doubling)
        if doubling == doublings or bulk.bytes * bulk.bytes / before.bytes > MOST_BYTES:
            break
        if (larger := _bulk(_scaled(workload, size, 2 ** (doubling + 1)))) is None:
            break
        before, bulk = bulk, larger
    return best


def _bulk(workload: Specimen) -> Bulk | None:
    """None if the sizes don't go together."""
    try:
        arguments, geometry = workload.inputs()
    except (ValueError, LookupError, ArithmeticError, AssertionError):
        return None
    if np.any(np.mod(geometry["grid"], geometry.get("group", 1))):
        return None
    return Bulk(int(np.prod(geometry["grid"])), max(1, sum(getattr(each, "nbytes", 0) for each in arguments)))


def _sizes(thing: Any) -> Iterator[int]:
    if type(thing) is int and thing in _SIZES:
        yield thing
    elif isinstance(thing, CodeType | tuple):
        for part in getattr(thing, "co_consts", thing):
            yield from _sizes(part)


def _scaled(workload: Specimen, size: int, factor: int) -> Specimen:
    def scale(thing: Any) -> Any:
        if isinstance(thing, CodeType):
            return thing.replace(co_consts=scale(thing.co_consts))
        if isinstance(thing, tuple):
            return tuple(map(scale, thing))
        return thing * factor if type(thing) is int and thing == size else thing

    make = workload.inputs
    inputs = FunctionType(scale(make.__code__), make.__globals__, None, make.__defaults__, make.__closure__)
    return replace(workload, inputs=inputs)
