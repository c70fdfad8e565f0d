"""Runs one piece of array code on NumPy and on `manycore.numpy`, and compares all that comes of it."""

import warnings

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

import manycore as mc
import manycore.numpy as xp

ERRORS = (np.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError, ZeroDivisionError)


def seeded(examples):
    phases = (Phase.generate, Phase.shrink)
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=phases,
    )


def telling(dtype):
    """The values of a type at which functions go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([n for n in (low, low + 1, -7, -1, 0, 1, 2, 3, 8, 25, 64, high - 1, high) if n >= low], dtype)
    limits = np.finfo(dtype)
    sizes = (0, limits.tiny, 1e-3, 0.5, 1, 1.5, 2.5, 30, limits.max, np.inf)
    reals = np.array([*sizes, *(-float(size) for size in sizes), np.nan], limits.dtype)
    return reals if dtype.kind == "f" else np.stack(np.meshgrid(reals, reals), -1).view(dtype).ravel()


def arrays(dtypes, shapes=None, special=True):
    """Arrays of few values, so that some repeat and sums are exact, with any strides."""

    @st.composite
    def strategy(draw):
        dtype = np.dtype(draw(st.sampled_from(dtypes.split())))
        shape = draw(hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5) if shapes is None else shapes)
        random = np.random.default_rng(draw(st.integers(0, 999)))
        values = random.integers(-4, 5, shape) + (1j * random.integers(-2, 3, shape) if dtype.kind == "c" else 0)
        values = np.array(values).astype(dtype)
        if special and dtype.kind != "b" and draw(st.booleans()):
            odd = [np.nan, np.nan, np.inf, -np.inf] if dtype.kind in "fc" else telling(dtype)
            values = np.where(random.random(shape) < 0.25, random.choice(odd, shape), values).astype(dtype)
        return draw(st.sampled_from([np.asarray, np.asarray, fortran, backwards]))(values)

    return strategy()


def fortran(x):
    return x.copy("F")


def backwards(x):
    return np.repeat(x[..., ::-1], 2, -1)[..., ::-2] if x.ndim else x


def to_device(value, device):
    """Keeps an array's order and direction."""
    if type(value) is not np.ndarray:
        return type(value)(to_device(each, device) for each in value) if type(value) in (list, tuple) else value
    if value.ndim and value.strides[-1] < 0:
        return mc.asarray(np.repeat(value[..., ::-1], 2, -1), device=device)[..., ::-2]
    return mc.asarray(value, order="K", device=device)


def assert_alike(found, expected, ulps, device):
    if isinstance(expected, tuple | list):
        assert isinstance(found, tuple if isinstance(expected, tuple) else list) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, ulps, device)
        return
    if not isinstance(expected, np.ndarray | np.generic):
        assert type(found) is type(expected) and found == expected
        return
    assert isinstance(found, mc.Array) and found.device is device
    found, expected = found.numpy(), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc" or not ulps:
        np.testing.assert_array_equal(found, expected)
        return
    limits, wide = np.finfo(expected.dtype), np.result_type(expected.dtype, np.float64)
    with np.errstate(all="ignore"):
        rtol, atol = ulps * float(limits.eps), ulps * float(limits.tiny)
        np.testing.assert_allclose(found.astype(wide), expected.astype(wide), rtol=rtol, atol=atol)


def agree(code, *arguments, device="cpu", ulps=0):
    """`code(namespace, *arguments)` gives NumPy's values, types and shapes, or raises NumPy's class of error."""
    device = mc.device(device)
    fresh = [to_device(arguments, device) for _ in range(2)]  # the second call is a trace's
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = code(np, *arguments)
    except ERRORS as error:
        with device, pytest.raises(next(kind for kind in ERRORS if isinstance(error, kind))) as caught:
            code(xp, *fresh[0])
            device.default_stream.synchronize()
        assert isinstance(caught.value, mc.Error)
        return
    for ours in fresh:
        with device:
            assert_alike(code(xp, *ours), expected, ulps, device)
