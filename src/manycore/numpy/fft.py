"""The standard's `fft` extension, with NumPy's arguments and its two-dimensional forms."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import creation, delegation, joining, shapes
from manycore.numpy.datatypes import floating, real_type
from manycore.numpy.functions import Call, as_type, composite, mapped, new, traced
from manycore.ops.arithmetic import working_type
from manycore.ops.axes import around, read_axis
from manycore.ops.fft import transforms
from manycore.ops.jobs import Buffer, element_type

# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on

COMPLEX, FROM_REAL, TO_REAL = range(3)


def _whole(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"{name} must be an int, not {value!r}")
    return operator.index(value)


def _length(n: Any) -> int:
    if (n := _whole("the length of a transform", n)) < 1:
        raise ArgumentError(f"a transform needs at least one point, not {n}")
    return int(n)


def _scale(norm: Any, length: int, is_inverse: bool) -> float:
    if not isinstance(norm, str | None) or norm not in (None, "backward", "ortho", "forward"):
        raise ArgumentError(f'`norm` must be "backward", "ortho" or "forward", not {norm!r}')
    return 1 / math.sqrt(length) if norm == "ortho" else 1 / length if is_inverse != (norm == "forward") else 1.0


@traced
def along(x: Buffer, n: Any, axis: Any, norm: Any, kind: int, is_inverse: bool) -> Buffer:
    axis = read_axis(axis, x.ndim)
    if kind == FROM_REAL and x.dtype.kind == "c":
        raise ArgumentTypeError(f"a transform of real numbers can't take {x.dtype}")
    given = x.shape[axis]
    length = _length(n if n is not None else 2 * (given - 1) if kind == TO_REAL else given)
    scale, real = _scale(norm, length, is_inverse), real_type(floating(x.dtype))
    dtype = dtypes.promoted(working_type(real), complex)
    shape = (*x.shape[:axis], length // 2 + 1 if kind == FROM_REAL else length, *x.shape[axis + 1 :])
    result = new(x, shape, working_type(real) if kind == TO_REAL else dtype)
    if result.size:
        lines, out = x.reshape(around(x.shape, axis)), result.reshape(around(shape, axis))
        with Call("fft", x) as job:
            if kind == COMPLEX:
                transforms.complex_to_complex(job, lines, out, is_inverse, scale)
            elif kind == FROM_REAL:
                transforms.real_to_complex(job, lines, out, length, is_inverse, scale)
            else:
                transforms.complex_to_real(job, lines, out, dtype, is_inverse, scale)
    return as_type(result, real) if kind == TO_REAL else result


def _of_one_axis(name: str, kind: int, is_inverse: bool, summary: str) -> Any:
    def body(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Any:
        return along(x, n, axis, norm, kind, is_inverse)

    body.__name__ = body.__qualname__ = name
    body.__doc__ = f"{summary} `n` is the number of points, to which the input is cut or padded with zeros."
    return composite()(body)


def _lengths_and_axes(x: Buffer, s: Any, axes: Any) -> list[tuple[Any, int]]:
    """A length is None if it is left to the array's."""
    if not all(isinstance(each, tuple | list | range | np.ndarray | None) for each in (s, axes)):
        raise ArgumentTypeError(f"`s` and `axes` must be sequences of ints, not {s!r} and {axes!r}")
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ArgumentError(f"`s` and `axes` must be equally long, not {s} and {axes}")
    numbers = [read_axis(axis, x.ndim) for axis in axes]
    lengths = [None] * len(axes) if s is None else s
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in zip(lengths, numbers, strict=True)]


def _of_several_axes(name: str, kind: int, is_inverse: bool, default: tuple[int, int] | None = None) -> Any:
    def body(x: Any, /, s: Any = None, axes: Any = default, norm: str | None = "backward", out: Any = None) -> Any:
        steps = [(n, axis, COMPLEX) for n, axis in _lengths_and_axes(x, s, axes)]
        if not steps and kind != COMPLEX:
            raise ArgumentError(f"{name} needs at least one axis")
        steps[-1:] = [(*last[:2], kind) for last in steps[-1:]]
        for n, axis, own in steps if kind == TO_REAL else reversed(steps):
            x = along(x, n, axis, norm, own, is_inverse)
        return x

    body.__name__ = body.__qualname__ = name
    body.__doc__ = f"`{name[:-1]}` along the last of `axes`, and a complex transform along each of the others."
    return composite()(body)


fft = _of_one_axis("fft", COMPLEX, False, "The discrete Fourier transform.")
ifft = _of_one_axis("ifft", COMPLEX, True, "The inverse of `fft`.")
rfft = _of_one_axis("rfft", FROM_REAL, False, "The first half of the transform of real numbers.")
irfft = _of_one_axis("irfft", TO_REAL, True, "The inverse of `rfft`.")
hfft = _of_one_axis("hfft", TO_REAL, False, "The real transform of a Hermitian signal, given its first half.")
ihfft = _of_one_axis("ihfft", FROM_REAL, True, "The inverse of `hfft`.")
fftn, fft2 = _of_several_axes("fftn", COMPLEX, False), _of_several_axes("fft2", COMPLEX, False, (-2, -1))
ifftn, ifft2 = _of_several_axes("ifftn", COMPLEX, True), _of_several_axes("ifft2", COMPLEX, True, (-2, -1))
rfftn, rfft2 = _of_several_axes("rfftn", FROM_REAL, False), _of_several_axes("rfft2", FROM_REAL, False, (-2, -1))
irfftn, irfft2 = _of_several_axes("irfftn", TO_REAL, True), _of_several_axes("irfft2", TO_REAL, True, (-2, -1))


def _frequency(k: Any, first_negative: Any, n: Any, step: Any) -> Any:
    return step.dtype.type(k if k < first_negative else k - n) * step


def _frequencies(n: int, count: int, first_negative: int, d: Any, dtype: Any, device: Any) -> Any:
    dtype = element_type(np.float64 if dtype is None else dtype)
    if working_type(dtype).kind != "f":
        raise ArgumentTypeError(f"frequencies need a real float type, not {dtype}")
    with np.errstate(divide="ignore"):
        step = working_type(dtype).type(np.divide(1.0, n * float(d)))
    return mapped(_frequency, dtype, creation.counters(count, device), first_negative, n, step)


def fftfreq(n: int, d: float = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    n = _length(n)
    return _frequencies(n, n, (n + 1) // 2, d, dtype, device)


def rfftfreq(n: int, d: float = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
    """The frequency of each element of `rfft`."""
    n = _length(n)
    return _frequencies(n, n // 2 + 1, n, d, dtype, device)


def _shifted(x: Buffer, axes: Any, sign: int) -> Buffer:
    named = range(x.ndim) if axes is None else axes if shapes.ndim(axes) else [axes]
    numbers = tuple(read_axis(axis, x.ndim) for axis in named)
    return joining.roll(x, tuple(sign * int(x.shape[axis] // 2) for axis in numbers), numbers)


@composite()
def fftshift(x: Any, /, axes: Any = None) -> Any:
    """Moves the frequency 0 to the middle."""
    return _shifted(x, axes, 1)


@composite()
def ifftshift(x: Any, /, axes: Any = None) -> Any:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


def _by_numpy(function: Any) -> delegation.Rule:
    return delegation.Maker(lambda n, d: function(_length(n), d), "n d", counted="n", computes=True)


delegation.install(globals(), {"fftfreq": _by_numpy(np.fft.fftfreq), "rfftfreq": _by_numpy(np.fft.rfftfreq)})
