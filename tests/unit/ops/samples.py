"""Awkward arrays, and the comparison of an operator with NumPy's function of the same name."""

import warnings

import ml_dtypes
import numpy as np
import pytest

import manycore as mc

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
NAMES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128"
DTYPES = [*map(np.dtype, NAMES.split()), BFLOAT16]
# For tests that compile many kernels, which takes long on the drivers that run GPU code on the CPU.
on_few_devices = pytest.mark.parametrize("device_spec", ["cpu", "opencl", "cuda", "hip"])
on_the_cpu = pytest.mark.parametrize("device_spec", ["cpu"])


def whole(shape, dtype=np.float32, seed=0):
    """Small whole numbers, which have many ties and exact sums in any order."""
    numbers = np.random.default_rng(seed).integers(-9, 10, (2, *np.atleast_1d(shape).astype(int)))
    return np.asarray(numbers[0] + 1j * numbers[1] if np.dtype(dtype).kind == "c" else numbers[0]).astype(dtype)


def awkward(length, dtype, seed=0):
    """Any bits at all, among repeats of the type's special values."""
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return random.random(length) < 0.5
    if dtype.kind == "c":
        return awkward(2 * length, f"f{dtype.itemsize // 2}", seed).view(dtype)
    if dtype.kind in "iu":
        special = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    else:
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1]).astype(dtype)
    bits = np.frombuffer(random.bytes(length * dtype.itemsize), dtype)
    return np.where(random.random(length) < 0.4, random.choice(special, length), bits)


def on_host(array):
    return array.numpy() if isinstance(array, mc.Array) else array


def assert_same(found, expected):
    found, expected = np.asarray(on_host(found)), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype == BFLOAT16:
        found, expected = widened(found), widened(expected)
    if found.dtype.kind == "c":
        np.testing.assert_array_equal(found.imag, expected.imag)
    np.testing.assert_array_equal(found.real, expected.real)


def widened(array):
    with np.errstate(invalid="ignore"):
        return array.astype(np.float32)


def reference(name, *args, **keywords):
    if name in ("sort", "argsort"):
        keywords["stable"] = True
    with warnings.catch_warnings(action="ignore"):
        return getattr(np, name)(*map(on_host, args), **{key: on_host(value) for key, value in keywords.items()})


def agrees(name, *args, **keywords):
    expected, found = reference(name, *args, **keywords), getattr(mc.ops, name)(*args, **keywords)
    for mine, theirs in zip(found, expected, strict=True) if name == "histogram" else [(found, expected)]:
        assert_same(mine, theirs)
        assert type(mine) is (mc.Array if any(isinstance(each, mc.Array) for each in args) else type(theirs))
