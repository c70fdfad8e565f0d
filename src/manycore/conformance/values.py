"""Element types, and the values that cases feed to kernels."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from manycore import dtypes

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
SIGNED: tuple[DType, ...] = tuple(np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
UNSIGNED: tuple[DType, ...] = tuple(np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
INTEGERS = SIGNED + UNSIGNED
HALVES: tuple[DType, ...] = (np.dtype(np.float16), dtypes.bfloat16())
WIDE_FLOATS: tuple[DType, ...] = (np.dtype(np.float32), np.dtype(np.float64))
FLOATS = HALVES + WIDE_FLOATS
COMPLEX: tuple[DType, ...] = (np.dtype(np.complex64), np.dtype(np.complex128))
REALS = (BOOL, *INTEGERS, *FLOATS)
ELEMENTS = REALS + COMPLEX

# Ragged, and wide enough that vector code has an interior as well as borders.
LINE = 203
PLANE = (11, 139)


def features_of(dtype: DType) -> frozenset[str]:
    """What a device needs for arrays of `dtype`."""
    if dtype in HALVES:
        return frozenset({"float16"})
    if dtype.name in ("float64", "complex128"):
        return frozenset({"float64"})
    return frozenset({"int64"} if dtype.name in ("int64", "uint64") else ())


def is_float(dtype: DType) -> bool:
    return dtype in FLOATS


def edges(dtype: Any) -> Array:
    """The values of a type at which operations go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, -1, -2, -7, limits.bits - 1, limits.bits, 100, 200, -129, 256, 40_000]
        large = [2**24 + 1, 2**31 - 1, 2**31, -(2**31) - 1, 2**32 + 5, 2**53 + 1, 2**63]
        ends = [limits.min, limits.min + 1, limits.max - 1, limits.max]
        return np.array(sorted({n for n in small + large + ends if limits.min <= n <= limits.max}), dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.5, -3.0, np.inf, np.nan]
        return np.array([complex(real, imaginary) for real in parts for imaginary in parts[1:]], dtype)
    info = ml_dtypes.finfo(dtype)
    extremes = [float(number) for number in (info.smallest_subnormal, info.smallest_normal, info.max, 1 + info.eps)]
    positive = [0.0, 0.1, 0.5, 1.0, 2.0, 2.5, 7.5, 3000.0, np.inf, *extremes]
    return np.array([*positive, *(-number for number in positive), np.nan], dtype)


def conversion_edges(dtype: DType) -> Array:
    """`edges`, with the values on either side of where other types end or round."""
    if dtype.kind == "b":
        return np.resize(edges(dtype), 67)
    if dtype.kind in "iu":
        # Just past a tie of each float type: a conversion through another float type rounds these the wrong way.
        whole_ties = [
            2**11 + 1,
            2**11 + 3,
            65519,
            65520,
            2**24 + 3,
            2**30 + 2**6 + 1,
            2**60 + 2**36 + 1,
            2**63 + 2**39 + 1,
        ]
        fitting = [n for tie in whole_ties for n in (tie, -tie) if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max]
        return np.concatenate([edges(dtype), np.array(fitting, dtype), noise(dtype, 50)])
    if dtype.kind == "c":
        return np.concatenate([edges(dtype), noise(dtype, 50)])
    ends = [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0, 1)]
    below = [2.0**bits * (1 - 2.0**-digits) for bits in (31, 32, 63, 64) for digits in (24, 53)]
    ties = [1 + 2.0**-digits + tail for digits in (11, 24) for tail in (0, 2.0**-40)]
    others = [0.49999997, 0.9, 1.5, 3.5, 65519.9, 65520.0, 2.0**-25, 1.5 * 2.0**-24, 1e-40, 3e9, 1e30, 1e300]
    with np.errstate(all="ignore"):
        numbers = np.array(ends + below + ties + others).astype(dtype)
    return np.concatenate([edges(dtype), numbers, -numbers])


def noise(dtype: Any, shape: Any, seed: int = 0) -> Array:
    """Integers of the type's whole range, or floats of ordinary size that use every bit."""
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    real, imaginary = (random.standard_normal(shape) * 8 for _ in range(2))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def between(low: int, high: int, shape: Any, dtype: Any = np.int32, seed: int = 0) -> Array:
    """Whole numbers from `low` up to, but not including, `high`."""
    return np.asarray(np.random.default_rng(seed).integers(low, high, shape)).astype(dtype)


def pairs(left: Any, right: Any = None) -> tuple[Array, Array]:
    """Each edge value of one type against each of another, or of the same, and then some noise."""
    right = left if right is None else right
    grid = np.meshgrid(edges(left), edges(right), indexing="ij")
    return np.concatenate([grid[0].ravel(), noise(left, 75, 1)]), np.concatenate([grid[1].ravel(), noise(right, 75, 2)])


def blank(shape: Any, dtype: Any = np.int32) -> Array:
    """An output, filled so that a missing store of zero shows."""
    return np.full(shape, 77).astype(dtype)


def table(shape: int | tuple[int, ...], dtype: Any = np.int32, rows: int = 32) -> Array:
    """An output with a row for each of a kernel's results. Rows to spare must stay as they are."""
    return blank((rows, *np.atleast_1d(shape)), dtype)
