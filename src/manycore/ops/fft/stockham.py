"""Stockham's transform, for lengths with small prime factors. Each factor is one pass from one array to another.

A pass splits each transform of `radix * count` elements into `radix` transforms of `count`, and interleaves them. So it
reads (outer, radix, count, inner) and writes (outer, count, radix, inner), and the last pass leaves all in order.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from manycore import lang
from manycore.ops.arithmetic import DType
from manycore.ops.fft import tables
from manycore.ops.fft.butterflies import Signs, transformed
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg.steps import fused

# The radices that are unrolled, in the order in which they are taken, with the heights that `transformed` needs.
_HEIGHTS = {16: 4, 8: 4, 12: 4, 10: 5, 9: 3, 6: 3, 7: 7, 5: 5, 4: 4, 3: 3, 2: 2, 1: 1}
_LARGE_PRIMES = (11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61)
_LEAST_LANES = 8
_FEW = 64  # elements, up to which all passes loop: that is one kernel to compile, in place of one for each radix


def radices(length: int) -> list[int] | None:
    """The radix of each pass, or None if the length has too large a prime factor."""
    found = []
    for radix in (*_HEIGHTS, *_LARGE_PRIMES):
        while radix > 1 and length % radix == 0:
            found.append(radix)
            length //= radix
    return (found or [1]) if length == 1 else None


@fused
def pass_unrolled(
    source: Any, target: Any, twiddles: Any, signs: Signs, along: lang.Const[int], radix: lang.Const[Any]
) -> None:
    """An item makes a whole butterfly. The arrays have the radix's axis first. `along` is the count's in the grid."""
    item, (height, roots) = (lang.global_id(0), lang.global_id(1), lang.global_id(2)), radix
    found = transformed((*[signs.read(source[j][item]) for j in range(len(roots))],), height, roots)
    for k, z in enumerate(found):
        target[k][item] = signs.written(z if twiddles is None or k == 0 else z * twiddles[k - 1, item[along]])


@fused
def pass_in_a_loop(source: Any, target: Any, twiddles: Any, signs: Signs, along: lang.Const[int], roots: Any) -> None:
    """An item makes outputs k and `radix - k` of a butterfly, which share their products."""
    radix, outputs = len(roots), len(roots) // 2 + 1
    k, item = lang.global_id(0) % outputs, (lang.global_id(0) // outputs, lang.global_id(1), lang.global_id(2))
    even, odd, exponent = signs.read(source[0][item]), source.dtype.type(0), 0
    if radix % 2 == 0:
        middle = signs.read(source[radix // 2][item])
        even += -middle if k % 2 else middle
    for j in range(1, (radix + 1) // 2):
        exponent = exponent + k if exponent + k < radix else exponent + k - radix
        one, other, root = signs.read(source[j][item]), signs.read(source[radix - j][item]), roots[exponent]
        even += even.dtype.type((one.real + other.real) * root.real, (one.imag + other.imag) * root.real)
        odd += odd.dtype.type((other.imag - one.imag) * root.imag, (one.real - other.real) * root.imag)
    if k == 0:
        target[0][item] = signs.written(even)
    else:
        for place, z in ((k, even + odd), (radix - k, even - odd)):
            target[place][item] = signs.written(z if twiddles is None else z * twiddles[place - 1, item[along]])


def _twiddles(_: DType, radix: int, count: int) -> Any:
    return tables.roots(np.arange(1, radix)[:, None] * np.arange(count), radix * count)


def _roots(_: DType | None, order: int) -> Any:
    return tables.roots(np.arange(order), order)


@functools.cache
def _unrolled(radix: int) -> tuple[int, tuple[complex, ...]]:
    return _HEIGHTS[radix], tuple(_roots(None, radix).tolist())


def _run_pass(job: Job, source: Buffer, target: Buffer, radix: int, count: int, signs: Signs) -> None:
    sizes = len(source), count, source.size // (len(source) * radix * count)
    is_small = source.size <= _FEW
    last = 2 if is_small else next((axis for axis in (2, 1, 0) if sizes[axis] >= _LEAST_LANES), 2)
    order = (*(axis for axis in range(3) if axis != last), last)
    source = source.reshape(sizes[0], radix, *sizes[1:]).transpose(1, *((0, 2, 3)[axis] for axis in order))
    target = target.reshape(*sizes[:2], radix, sizes[2]).transpose(2, *((0, 1, 3)[axis] for axis in order))
    twiddles = None if count == 1 else tables.table(job, _twiddles, source.dtype, radix, count)
    arguments, (first, *rest) = (source, target, twiddles, signs, order.index(1)), source.shape[1:]
    if radix in _HEIGHTS and not is_small:
        job.launch(pass_unrolled, *arguments, _unrolled(radix), grid=(first, *rest))
    else:
        roots = tables.table(job, _roots, source.dtype, radix)
        job.launch(pass_in_a_loop, *arguments, roots, grid=(first * (radix // 2 + 1), *rest))


def transform(job: Job, source: Buffer, out: Buffer, factors: list[int], signs: Signs) -> None:
    """Along the middle of three axes. `out` is C-ordered, and apart from `source`."""
    spare = job.scratch(out.shape, out.dtype) if len(factors) > 1 else None
    count, one = out.shape[1], signs.given.dtype.type(1)
    for number, radix in enumerate(factors):
        later, count = len(factors) - 1 - number, count // radix
        target = spare if later % 2 else out
        own = Signs(one if number else signs.given, *((one, one) if later else signs[1:]))
        _run_pass(job, source, target, radix, count, own)
        source = target
