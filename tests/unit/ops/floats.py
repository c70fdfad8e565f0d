"""Compares an operator with what NumPy computes in float64."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops.samples import BFLOAT16, on_host

FLOATS = [np.dtype(np.float32), np.dtype(np.float16), BFLOAT16, np.dtype(np.float64)]
# A 16-bit result is rounded once, so it is within half a place.
_TOLERANCES = dict(zip(FLOATS, (4e-6, 2**-11 + 4e-6, 2**-8 + 4e-6, 1e-14), strict=True))
_random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded():
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture(params=FLOATS, ids=str)
def dtype(request, size):
    if request.param == np.float64 and not mc.current_device().has("float64"):
        pytest.skip("the device has no float64")
    return request.param


def normal(*shape, dtype=np.float32, scale=1):
    """New numbers at each call."""
    return mc.asarray((_random.standard_normal(shape) * scale).astype(dtype))


def exact(value):
    """An array's numbers on the host, at full width. Any other value is given back."""
    if not isinstance(value, mc.Array | np.ndarray):
        return value
    elements = on_host(value)
    return elements.astype(np.int64 if elements.dtype.kind in "biu" else np.float64)


def assert_close(found, expected, dtype=np.float32):
    found, dtype = on_host(found), np.dtype(dtype)
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    least = 1e-14 if dtype == np.float64 else 1e-6
    np.testing.assert_allclose(found.astype(np.float64), expected, _TOLERANCES[dtype], least)


def matches(operator, reference, make, dtype=np.float32):
    """`make` gives new arguments. It is called twice, since a second call runs a trace."""
    for _ in range(2):
        args = make()
        with np.errstate(all="ignore"):
            expected = reference(*map(exact, args))
        assert_close(operator(*args), expected, dtype)
