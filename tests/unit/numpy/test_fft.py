import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from manycore.ops.fft import tables
from tests.unit.numpy.oracle import agree, backwards, to_device
from tests.unit.ops.samples import on_few_devices

extended = pytest.mark.extended


def signal(shape, dtype):
    parts = np.random.default_rng(0).standard_normal((2, *np.atleast_1d(shape))) * 9
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def check(name, x, *options, device="cpu", roundings=3):
    """The error is the norm of the difference from NumPy's widest result, in roundings of that result's norm."""
    function = getattr(np.fft, name)
    expected, exact = function(x, *options), function(x.astype(np.result_type(x, np.longdouble)), *options)
    for _ in range(2):  # the second call is a trace's
        found = getattr(xp.fft, name)(to_device(x, device), *options).numpy()
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.linalg.norm(found - exact) <= roundings * np.finfo(found.dtype).eps * np.linalg.norm(exact)


def test_a_real_signal_and_back():
    check("rfft", signal((2, 12), np.float32))
    check("irfft", signal((2, 7), np.complex64))


@extended
def test_every_radix_and_large_primes():
    for length in (2 * 61 * 11, 16 * 9 * 7, 12 * 5, 30, 6, 8 * 67):
        check("ifft" if length % 3 else "fft", signal((length, 8 + 64 // length), np.complex128), None, 0)
    for length in (*range(1, 20), 67, 134):
        check("rfft", signal(length, np.float64))
        check("irfft", signal(length // 2 + 1, np.complex128), length)


@extended
@on_few_devices
def test_on_devices(device):
    for length in (8 * 11,):
        check("fft", signal((3, length), np.complex64), device=device)
    check("irfft2", signal((2, 5), np.complex64), device=device)
    check("rfft", signal((3, 67), np.float32), device=device)


@extended
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_lengths_and_norms_stay_in_bounds(name):
    x = backwards(signal((2, 5), np.float32 if name in ("rfft", "ihfft") else np.complex64))
    for n, axis, norm in [(None, -1, None), (3, 1, "ortho"), (12, 1, "forward"), (11, 0, "backward"), (1, 0, None)]:
        check(name, x, n, axis, norm, device="debug")


@extended
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn", "fft2", "ifft2", "rfft2", "irfft2"])
def test_several_axes(name):
    x = signal((2, 4, 4), np.float64 if name[0] == "r" else np.complex128)
    for options in [(), (None, (2, 1), "ortho"), ((4, -1), (0, 1)), ([2, 4], [1, 1])]:
        check(name, x, *options)


@extended
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16])
def test_types(dtype):
    for name in ("fft", "rfft", "irfft"):
        check(name, np.arange(4).astype(dtype), 4)


def test_empty_arrays_and_errors():
    x = np.ones((0, 4))
    for name, *options in [("fft",), ("irfft",), ("fft", 0), ("fft", None, 0), ("rfft", 1.5), ("fft", 4, 1, "both")]:
        agree(lambda xp, x: getattr(xp.fft, name)(x, *options), x)  # noqa: B023
    agree(lambda xp, x: xp.fft.fft(x, 2, 0), x)
    agree(lambda xp, x: xp.fft.rfft(x), x + 0j)
    agree(lambda xp, x: xp.fft.irfft(x), np.ones(1, complex))
    agree(lambda xp, x: xp.fft.fftn(x, (2,), (0, 1)), x)


@extended
def test_a_nan_spoils_only_its_own_line():
    x = signal((9, 67), np.complex64)
    x[4, 5] = np.nan
    for length in (16, 67):
        assert (np.isnan(xp.fft.fft(x, length)) == (np.arange(9) == 4)[:, None]).all()


def test_frequencies_and_shifts():
    for n in (1, 4, 5):
        agree(lambda xp, n: (xp.fft.fftfreq(n, 0.3), xp.fft.rfftfreq(n)), n)
    for axes in (None, 1, (0,)):
        agree(lambda xp, x, axes: (xp.fft.fftshift(x, axes), xp.fft.ifftshift(x, axes)), signal((3, 4), float), axes)


@extended
def test_a_graph_keeps_its_tables(monkeypatch):
    for name, value in [("_kept", {}), ("_FEW_TABLES", 1), ("_FEW_BYTES", 0)]:
        monkeypatch.setattr(tables, name, value)
    x = mc.zeros((3, 67), np.complex64, device="cpu")
    with mc.capture("cpu") as graph:
        y = xp.fft.fft(x)
    assert len(tables._kept) <= 2
    x[...] = signal(x.shape, x.dtype)
    graph.replay()
    np.testing.assert_array_equal(y.numpy(), np.fft.fft(x).numpy())
